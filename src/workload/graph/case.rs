//! A graph case and its clients.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;

use super::oracle::{Fingerprint, Graph, difference};
use super::{GraphClient, GraphStore, Walk};
use crate::measure::{Client, ClientPool, Progress, Purpose, WriteOutcomes};
use crate::model::{Parameters, QueryPlan, Readback, RecordCounts};
use crate::workload::case::{QuestionOrder, yield_now};
use crate::workload::doc::writer::canary;
use crate::workload::random::{Permutation, Random};
use crate::workload::readback::{ReadbackChecker, numbers_hash};
use crate::workload::shape::require_records;
use crate::workload::{Case, Shape, Trial, Workload};

const KINDS: &[&str] = &["neighbors", "traverse"];

struct GraphCase<S> {
    store: Arc<S>,
    graph: Graph,
    walk: Walk,
    /// Where each starts, and what it must find.
    questions: Vec<(u64, Fingerprint)>,
}

struct Worker<S: GraphStore> {
    client: S::Walker,
    case: Arc<GraphCase<S>>,
    order: QuestionOrder,
    question: usize,
}

pub fn workload<S: GraphStore>(store: S) -> Workload {
    Workload::new(store.graph_storage(), store, GraphCase::new, canary::<S>)
}

pub fn shape(parameters: &Parameters) -> Result<Shape> {
    require_records("a graph", parameters.records, 2)?;
    let records = RecordCounts::growing(parameters.records, 0);
    Ok(Shape { record_bytes: 160, ..Shape::new(KINDS, parameters, records) })
}

impl<S: GraphStore> GraphCase<S> {
    async fn new(store: Arc<S>, parameters: &Parameters, progress: &Progress) -> Result<Self> {
        let walk = match parameters.schedule.as_str() {
            "neighbors" => Walk::Neighbors,
            "traverse" => Walk::Traverse,
            other => bail!("graph has no case {other}"),
        };
        let graph = Graph { seed: parameters.seed, vertices: parameters.records };
        let starts = Permutation::new(graph.vertices, &mut Random::new(&[graph.seed]));
        let mut questions = Vec::new();
        for number in 0..QuestionOrder::questions(parameters.operations).min(graph.vertices) {
            let from = 1 + starts.at(number);
            questions.push((from, Fingerprint::of(&graph.reach(walk, from))));
            yield_now(number, progress).await;
        }
        Ok(GraphCase { store, graph, walk, questions })
    }
}

#[async_trait(?Send)]
impl<S: GraphStore> Case for GraphCase<S> {
    async fn load(&self, at: &Trial) -> Result<()> {
        let vertices = (1..=self.graph.vertices).map(|id| (id, self.graph.edges(id)));
        self.store.load_graph(&at.namespace, &mut vertices.inspect(|_| at.progress.advance())).await
    }

    async fn connect(self: Arc<Self>, at: &Trial) -> Result<ClientPool> {
        let order = QuestionOrder::new(self.questions.len() as u64, self.graph.seed, at);
        let open = async move |at: &Trial| {
            let client = self.store.walker(&at.namespace).await?;
            Ok(Worker { client, case: self.clone(), order, question: 0 })
        };
        at.connect(S::BLOCKING, open).await
    }

    fn kind(&self, _: &Trial, _: u64) -> usize {
        self.walk as usize
    }

    async fn readback(&self, at: &Trial, copy: usize, _: &WriteOutcomes) -> Result<Readback> {
        let edges = |id| numbers(self.graph.edges(id));
        let allowed = |id| [Some(numbers_hash(id, &edges(id))); 2];
        let mut checker = ReadbackChecker::new("vertex", self.graph.vertices, &at.progress);
        let mut visit = |id, targets: Result<Vec<u64>>| {
            let mut found = Vec::new();
            let hash = targets.map(|targets| {
                found = numbers(targets);
                numbers_hash(id, &found)
            });
            checker.visit(id, hash, allowed, || difference(&found, &edges(id)));
        };
        self.store.scan_graph(&at.namespace, copy, &mut visit).await?;
        Ok(checker.finish(allowed).await)
    }

    async fn plans(&self, at: &Trial) -> Result<BTreeMap<String, QueryPlan>> {
        let plan = self.store.explain_walk(&at.namespace, self.walk).await?;
        Ok(plan.map(|plan| (KINDS[self.walk as usize].into(), plan)).into_iter().collect())
    }
}

fn numbers(mut targets: Vec<u64>) -> Vec<i64> {
    targets.sort_unstable();
    targets.into_iter().map(|id| id as i64).collect()
}

impl<S: GraphStore> Client for Worker<S> {
    type Answer = Vec<u64>;

    fn prepare(&mut self, _: Purpose, number: u64) -> usize {
        self.question = self.order.question(number) as usize;
        self.case.walk as usize
    }

    async fn send(&mut self) -> Result<Vec<u64>> {
        self.client.walk(self.case.walk, self.case.questions[self.question].0).await
    }

    fn check(&mut self, found: Vec<u64>) -> Result<()> {
        let (from, expected) = self.case.questions[self.question];
        self.case.graph.check(self.case.walk, from, expected, found)
    }
}
