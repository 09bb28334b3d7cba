//! A vector case: its load, its index, the efforts to try and its readback.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;

use super::oracle::Oracle;
use super::space::{FIRST, MOVED, Space};
use super::sweep::{Efforts, sweep};
use super::worker::{KINDS, ROUND, Worker, is_move};
use super::{Method, NEAREST, Query, Search, VectorClient, VectorStore};
use crate::judge::check_readback;
use crate::measure::{ClientPool, Happened, Progress, WriteOutcomes};
use crate::model::*;
use crate::workload::case::QuestionOrder;
use crate::workload::readback::{Hash, ReadbackChecker, numbers_hash};
use crate::workload::shape::require_records;
use crate::workload::writer::{Writer, writer};
use crate::workload::{Case, Feature, Shape, Trial, Workload};

/// Each is about half as much again as the last.
const EFFORTS: [u32; 20] =
    [1, 2, 3, 4, 6, 8, 10, 14, 20, 28, 40, 56, 80, 110, 160, 220, 320, 450, 640, 1000];
/// A graph may lose every way to a vector that it holds, but not to more than one in so many.
const UNREACHABLE_ONE_IN: usize = 100;

struct VectorCase<S> {
    store: Arc<S>,
    parameters: Parameters,
    method: Method,
    oracle: Arc<Oracle>,
    /// What this repetition's sweep chose.
    effort: Mutex<Option<u32>>,
}

/// A case's method, whether it filters, and how many vectors it moves.
fn work(parameters: &Parameters) -> Result<(Method, bool, u64)> {
    Ok(match parameters.schedule.as_str() {
        "exact" => (Method::Exact, false, 0),
        "hnsw" => (Method::Hnsw, false, 0),
        "ivfflat" => (Method::IvfFlat, false, 0),
        "filtered" => (Method::Hnsw, true, 0),
        "mixed" => (Method::Hnsw, false, parameters.operations / ROUND),
        other => bail!("vector has no case {other}"),
    })
}

pub fn workload<S: VectorStore>(store: S) -> Workload {
    Workload::new(store.storage(), store, VectorCase::new, canary::<S>)
}

/// At most one vector in ten moves.
pub fn enough_records(parameters: &Parameters) -> u64 {
    work(parameters).map_or(0, |(.., moving)| 10 * moving)
}

pub fn shape(parameters: &Parameters) -> Result<Shape> {
    let (method, _, moving) = work(parameters)?;
    let least = enough_records(parameters).max(NEAREST as u64);
    require_records(&parameters.schedule, parameters.records, least)?;
    Ok(Shape {
        record_bytes: 512,
        writes: moving > 0,
        needs: (method == Method::IvfFlat).then_some(Feature::IvfFlat),
        ..Shape::new(KINDS, parameters, RecordCounts::growing(parameters.records, 0))
    })
}

async fn canary<S: VectorStore>(store: &S, namespace: &str) -> Result<Box<dyn Writer>> {
    let space = Space::new(0);
    store.load(namespace, (1..=NEAREST as u64).map(|id| space.item(id, FIRST))).await?;
    let search = Search { method: Method::Exact, effort: None, filtered: false, updated: true };
    let mut client = store.connect(namespace, search).await?;
    Ok(writer(async move |id, _| client.replace(&space.item(id, MOVED)).await))
}

impl<S: VectorStore> VectorCase<S> {
    async fn new(store: Arc<S>, parameters: &Parameters, progress: &Progress) -> Result<Self> {
        let (method, filtered, moving) = work(parameters)?;
        let space = Space::new(parameters.seed);
        let questions = QuestionOrder::questions(parameters.operations);
        let oracle = Oracle::new(space, parameters.records, moving, filtered, questions, progress);
        let oracle = Arc::new(oracle.await);
        Ok(VectorCase {
            store,
            parameters: parameters.clone(),
            method,
            oracle,
            effort: None.into(),
        })
    }

    fn effort(&self) -> Option<u32> {
        *self.effort.lock().expect("no holder can panic")
    }

    fn search(&self, effort: Option<u32>) -> Search {
        let (method, effort) = match effort {
            Some(EXACT_EFFORT) => (Method::Exact, None),
            _ => (self.method, effort),
        };
        Search { method, effort, filtered: self.oracle.filtered, updated: self.oracle.moving > 0 }
    }

    async fn pool(&self, at: &Trial, effort: Option<u32>) -> Result<ClientPool> {
        let search = self.search(effort);
        let order = QuestionOrder::new(self.oracle.questions(), self.parameters.seed, at);
        let store = self.store.clone();
        let oracle = self.oracle.clone();
        let open = async move |at: &Trial| {
            let client = store.connect(&at.namespace, search).await?;
            Ok(Worker::new(client, oracle.clone(), order, search.method))
        };
        at.connect(S::BLOCKING, open).await
    }

    fn efforts(&self) -> Option<Efforts> {
        if self.method == Method::Exact {
            return None;
        }
        let (parameter, most) = self.store.effort(self.method, self.oracle.items);
        // A graph search keeps no more hits than it has candidates.
        let least = if self.method == Method::Hnsw { NEAREST as u32 } else { 1 };
        let rising = EFFORTS.into_iter().filter(|effort| (least..most).contains(effort));
        let exact = (self.oracle.filtered && S::FILTERS_EXACTLY).then_some(EXACT_EFFORT);
        let limits = &INVENTORY.specialised;
        // Each moved vector may leave a dead entry, which takes a candidate's place.
        let wear = self.oracle.moving as f64 / self.oracle.items as f64;
        Some(Efforts {
            parameter,
            rising: exact.into_iter().chain(rising).chain([most]).collect(),
            operations: self.oracle.questions().min(limits.sweep_operations),
            aim: limits.least_recall + limits.recall_margin + wear,
        })
    }

    /// Searches for each moved vector at its new place, and if need be again at the highest effort.
    async fn reflects(&self, at: &Trial, moved: &[u64]) -> Result<()> {
        let mut missed = moved.to_vec();
        for effort in [self.effort(), Some(self.store.effort(self.method, self.oracle.items).1)] {
            let mut client = self.store.connect(&at.namespace, self.search(effort)).await?;
            for id in take(&mut missed) {
                let query = Query { vector: self.oracle.space.vector(id, MOVED), category: None };
                let hits = client.nearest(&query).await?;
                self.oracle.distances(&query, &hits, self.oracle.moves.now())?;
                missed.extend(hits.iter().all(|hit| hit.id != id).then_some(id));
                at.progress.advance();
            }
        }
        ensure!(
            missed.len() <= moved.len() / UNREACHABLE_ONE_IN,
            "the index is stale: it does not find {} of {} moved vectors, such as {}",
            missed.len(),
            moved.len(),
            missed[0]
        );
        Ok(())
    }
}

#[async_trait(?Send)]
impl<S: VectorStore> Case for VectorCase<S> {
    fn skipped_phases(&self) -> Vec<Phase> {
        let builds_index = self.method != Method::Exact && !S::INDEXES_AS_IT_LOADS;
        if builds_index { Vec::new() } else { vec![Phase::Index] }
    }

    async fn load(&self, at: &Trial) -> Result<()> {
        self.oracle.moves.clear();
        self.oracle.take_found(false);
        let items = (1..=self.oracle.items).map(|id| self.oracle.space.item(id, FIRST));
        self.store.load(&at.namespace, items.inspect(|_| at.progress.advance())).await
    }

    async fn index(&self, at: &Trial) -> Result<()> {
        self.store.index(&at.namespace, self.search(None), self.oracle.items).await
    }

    async fn sweep(self: Arc<Self>, at: &Trial, record: &mut Repetition) -> Result<()> {
        let Some(efforts) = self.efforts() else { return Ok(()) };
        at.progress.enter(Phase::Warmup, at.repetition, None);
        let connect = async |effort| self.pool(at, Some(effort)).await;
        let recall = record.recall.insert(Recall::default());
        let chosen =
            sweep(connect, &self.oracle, &shape(&self.parameters)?, at, &efforts, recall).await?;
        *self.effort.lock().expect("no holder can panic") = Some(chosen);
        Ok(())
    }

    async fn connect(self: Arc<Self>, at: &Trial) -> Result<ClientPool> {
        self.pool(at, self.effort()).await
    }

    fn kind(&self, _: &Trial, number: u64) -> usize {
        is_move(&self.oracle, number).into()
    }

    async fn findings(&self, _: &Trial, record: &mut Repetition) -> Result<()> {
        let searches = record.recall.get_or_insert_default();
        searches.counts = self.oracle.take_found(true);
        searches.recall = Some(searches.counts.recall());
        Ok(())
    }

    async fn readback(&self, at: &Trial, copy: usize, writes: &WriteOutcomes) -> Result<Readback> {
        let Oracle { space, items, moving, .. } = &*self.oracle;
        let moved = |id| if id <= *moving { writes.of(id * ROUND - 1) } else { Happened::No };
        let allowed = |id| {
            let of = |version| hash(id, space.category(id), &space.vector(id, version)).ok();
            moved(id).states(FIRST, MOVED).map(of)
        };
        let mut checker = ReadbackChecker::new("vector", *items, &at.progress);
        let mut visit = |id, found: Result<(u64, Vec<f32>)>| {
            let found = found.and_then(|(category, vector)| hash(id, category, &vector));
            checker.visit(id, found, allowed, || "is stale or altered".into());
        };
        self.store.scan(&at.namespace, copy, &mut visit).await?;
        let mut readback = checker.finish(allowed).await;
        let ids: Vec<u64> = (1..=*moving).filter(|id| moved(*id) == Happened::Yes).collect();
        if copy == 0 && !ids.is_empty() && check_readback(&readback).is_ok() {
            self.reflects(at, &ids).await.context("after the updates")?;
            readback.searches = Some(ids.len() as u64);
        }
        Ok(readback)
    }

    async fn plans(&self, at: &Trial) -> Result<BTreeMap<String, QueryPlan>> {
        if self.method == Method::Exact {
            return Ok(BTreeMap::new());
        }
        let query = self.oracle.space.query(0, self.oracle.filtered);
        let plan = self.store.explain(&at.namespace, self.search(self.effort()), &query).await?;
        Ok(plan.map(|plan| (KINDS[0].into(), plan)).into_iter().collect())
    }
}

/// A server that keeps a direction and a length gives each component back nearly whole.
fn hash(id: u64, category: u64, vector: &[f32]) -> Result<Hash> {
    let is_whole = vector.iter().all(|component| (component - component.round()).abs() < 0.01);
    ensure!(is_whole, "a component is no whole number");
    let components = vector.iter().map(|component| component.round() as i64);
    Ok(numbers_hash(id, &components.chain([category as i64]).collect::<Vec<_>>()))
}
