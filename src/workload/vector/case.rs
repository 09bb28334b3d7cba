//! A vector case: its load, its index, the efforts to try and its readback.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;

use super::oracle::Oracle;
use super::space::{FIRST, MOVED, Space};
use super::stored::{hash, is_nearly};
use super::sweep::{Efforts, rising, sweep};
use super::work::{KINDS, Work, shape};
use super::worker::Worker;
use super::{Item, Method, Query, Search, Vector, VectorClient, VectorStore};
use crate::judge::check_readback;
use crate::measure::{ClientPool, Happened, Progress, WriteOutcomes};
use crate::model::*;
use crate::workload::case::QuestionOrder;
use crate::workload::readback::ReadbackChecker;
use crate::workload::writer::{Writer, writer};
use crate::workload::{Case, Trial, Workload};

/// A graph may lose every way to a vector that it holds, but not to more than one in so many.
const UNREACHABLE_ONE_IN: usize = 100;

struct VectorCase<S> {
    store: Arc<S>,
    parameters: Parameters,
    work: Work,
    oracle: Arc<Oracle>,
    /// What this repetition's sweep chose.
    effort: Mutex<Option<u32>>,
}

pub fn workload<S: VectorStore>(store: S) -> Workload {
    Workload::new(store.storage(), store, VectorCase::new, canary::<S>)
}

async fn canary<S: VectorStore>(store: &S, namespace: &str) -> Result<Box<dyn Writer>> {
    let (space, vectors) = (Space::generated(0), Vectors::USUAL);
    let items = (1..=vectors.least_records()).map(|id| space.item(id, FIRST));
    store.load(namespace, vectors, items).await?;
    let search = Search {
        method: Method::Exact,
        vectors,
        effort: None,
        filtered: false,
        updated: true,
        private: false,
    };
    let mut client = store.connect(namespace, search).await?;
    Ok(writer(async move |id, _| client.replace(&space.item(id, MOVED)).await))
}

impl<S: VectorStore> VectorCase<S> {
    async fn new(store: Arc<S>, parameters: &Parameters, progress: &Progress) -> Result<Self> {
        let work = Work::of(parameters)?;
        let oracle = Oracle::new(Space::of(parameters, work.vectors)?, work, progress).await.into();
        Ok(VectorCase { store, parameters: parameters.clone(), work, oracle, effort: None.into() })
    }

    fn effort(&self) -> Option<u32> {
        *self.effort.lock().expect("no holder can panic")
    }

    fn search(&self, effort: Option<u32>) -> Search {
        let (method, effort) = match effort {
            Some(EXACT_EFFORT) => (Method::Exact, None),
            _ => (self.work.method, effort),
        };
        let Work { vectors, filtered, moving, .. } = self.work;
        let private = self.parameters.data.is_some();
        Search { method, vectors, effort, filtered, updated: moving > 0, private }
    }

    async fn pool(&self, at: &Trial, effort: Option<u32>) -> Result<ClientPool> {
        let search = self.search(effort);
        let order = QuestionOrder::new(self.work.questions, self.parameters.seed, at);
        let store = self.store.clone();
        let oracle = self.oracle.clone();
        let open = async move |at: &Trial| {
            let client = store.connect(&at.namespace, search).await?;
            Ok(Worker::new(client, oracle.clone(), order, search.method))
        };
        at.connect(S::BLOCKING, open).await
    }

    fn efforts(&self) -> Option<Efforts> {
        if self.work.method == Method::Exact {
            return None;
        }
        let (parameter, most) = self.store.effort(self.search(None), self.work.items);
        // A graph search keeps no more hits than it has candidates.
        let least = if self.work.method == Method::Hnsw { self.work.vectors.k } else { 1 };
        let exact = (self.work.filtered && S::FILTERS_EXACTLY).then_some(EXACT_EFFORT);
        let limits = &INVENTORY.specialised;
        // Each moved vector may leave a dead entry, which takes a candidate's place.
        let wear = self.work.moving as f64 / self.work.items as f64;
        Some(Efforts {
            parameter,
            rising: exact.into_iter().chain(rising(least, most)).collect(),
            operations: self.parameters.operations.min(limits.sweep_operations),
            aim: limits.least_recall + limits.recall_margin + wear,
        })
    }

    /// Searches for each moved vector at its new place, and if need be again at the highest effort.
    async fn reflects(&self, at: &Trial, moved: &[u64]) -> Result<()> {
        let mut missed = moved.to_vec();
        for effort in [self.effort(), Some(self.store.effort(self.search(None), self.work.items).1)]
        {
            let mut client = self.store.connect(&at.namespace, self.search(effort)).await?;
            for id in take(&mut missed) {
                let query = Query { vector: self.oracle.space.vector(id, MOVED), category: None };
                let hits = client.nearest(&query).await?;
                missed.extend(self.oracle.passes_over(id, &query, &hits)?.then_some(id));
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
        let builds_index = self.work.method != Method::Exact && !S::INDEXES_AS_IT_LOADS;
        if builds_index { Vec::new() } else { vec![Phase::Index] }
    }

    async fn load(&self, at: &Trial) -> Result<()> {
        self.oracle.moves.clear();
        self.oracle.take_found(false);
        let items = (1..=self.work.items).map(|id| self.oracle.space.item(id, FIRST));
        let items = items.inspect(|_| at.progress.advance());
        self.store.load(&at.namespace, self.work.vectors, items).await
    }

    async fn index(&self, at: &Trial) -> Result<()> {
        self.store.index(&at.namespace, self.search(None), self.work.items).await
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
        self.work.moved_by(number).is_some().into()
    }

    async fn findings(&self, _: &Trial, record: &mut Repetition) -> Result<()> {
        let searches = record.recall.get_or_insert_default();
        searches.counts = self.oracle.take_found(true);
        searches.recall = Some(searches.counts.recall());
        Ok(())
    }

    async fn readback(&self, at: &Trial, copy: usize, writes: &WriteOutcomes) -> Result<Readback> {
        let (space, Work { items, moving, round, vectors, .. }) = (&self.oracle.space, self.work);
        let moved = |id| if id <= moving { writes.of(id * round - 1) } else { Happened::No };
        let sent = |id| moved(id).states(FIRST, MOVED).map(|version| space.item(id, version));
        let allowed = |id| sent(id).map(|item| Some(hash(&item)));
        let mut checker = ReadbackChecker::new("vector", items, &at.progress);
        let mut visit = |id, found: Result<(u64, Vector)>| {
            let found = found.map(|(category, vector)| {
                let found = Item { id, category, vector };
                // It counts as what was sent, so that every database has the same digest.
                let meant = (S::NORMALISES && (1..=items).contains(&id)).then(|| sent(id));
                let meant = meant.into_iter().flatten().find(|sent| is_nearly(&found, sent));
                hash(&meant.unwrap_or(found))
            });
            checker.visit(id, found, allowed, || "is stale or altered".into());
        };
        self.store.scan(&at.namespace, vectors.dimensions, copy, &mut visit).await?;
        let mut readback = checker.finish(allowed).await;
        let ids: Vec<u64> = (1..=moving).filter(|id| moved(*id) == Happened::Yes).collect();
        if copy == 0 && !ids.is_empty() && check_readback(&readback).is_ok() {
            self.reflects(at, &ids).await.context("after the updates")?;
            readback.searches = Some(ids.len() as u64);
        }
        Ok(readback)
    }

    async fn plans(&self, at: &Trial) -> Result<BTreeMap<String, QueryPlan>> {
        if self.work.method == Method::Exact {
            return Ok(BTreeMap::new());
        }
        let query = self.oracle.space.query(0, self.work.filtered);
        let plan = self.store.explain(&at.namespace, self.search(self.effort()), &query).await?;
        Ok(plan.map(|plan| (KINDS[0].into(), plan)).into_iter().collect())
    }
}
