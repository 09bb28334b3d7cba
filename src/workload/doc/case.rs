//! A case of whole documents.

use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;

use super::mix::{FIRST_VERSION, Kind, writes_in_group};
use super::schedule::Schedule;
use super::worker::{REHEARSAL, Worker};
use super::writer::{DocumentNode, canary};
use super::{DocumentStore, session};
use crate::measure::{ClientPool, Progress, Split, Stage, WriteOutcomes};
use crate::model::{Load, Parameters, Phase, Readback, Repetition};
use crate::workload::corpus::{Fields, Record};
use crate::workload::readback::{ReadbackChecker, record_hashes};
use crate::workload::{Case, Feature, Shape, Trial, Workload};

pub struct DocumentCase<S> {
    pub(crate) store: Arc<S>,
    pub(crate) parameters: Parameters,
    /// The first repetition's. The others differ only in order.
    pub(crate) schedule: Schedule,
}

pub fn workload<S: DocumentStore>(store: S) -> Workload {
    let store = Arc::new(store);
    let fault_node = Some(Arc::new(DocumentNode(store.clone())) as _);
    Workload { fault_node, ..Workload::new(store.storage(), store, DocumentCase::new, canary::<S>) }
}

pub fn shape(parameters: &Parameters) -> Result<Shape> {
    let Parameters { schedule: name, operations, .. } = parameters;
    let is_counted = parameters.load() == Load::Counted;
    // A rate and a time decide an open loop's length, so there the writes are rounded down.
    if let Some((group, _)) = writes_in_group(name).ok().filter(|_| is_counted) {
        ensure!(
            operations.is_multiple_of(group),
            "{name} keeps its mix exact, so --operations must be a multiple of {group}, such as {}",
            operations.next_multiple_of(group)
        );
    }
    let schedule = Schedule::new(parameters, 1)?;
    let group = schedule.cycle.map_or(1, |cycle| cycle.group);
    let mut shape = Shape::new(Kind::NAMES, parameters, schedule.records()).in_groups_of(group);
    shape.rehearsal_group = REHEARSAL.len() as u64;
    shape.writes = schedule.mix.writes() > 0 || schedule.cycle.is_some();
    shape
        .needs
        .extend((shape.writes && parameters.timed().is_some()).then_some(Feature::TimedWrites));
    shape.needs.extend(schedule.mix.asks.contains(&Kind::Complex).then_some(Feature::Grouping));
    shape.stage.lanes = schedule.mix.lanes > 1;
    if name == "ingest" && is_counted {
        shape.stage.split = Split::Ranges;
    }
    Ok(shape)
}

/// In a family that also runs on a database that cannot query.
pub fn shape_with_optional_queries(parameters: &Parameters) -> Result<Shape> {
    let queries = parameters.schedule == "index" || Schedule::new(parameters, 1)?.mix.queries > 0;
    let mut shape = shape(parameters)?;
    shape.needs.splice(..0, queries.then_some(Feature::Queries));
    Ok(shape)
}

impl<S: DocumentStore> DocumentCase<S> {
    pub async fn new(store: Arc<S>, parameters: &Parameters, _: &Progress) -> Result<Self> {
        let schedule = Schedule::new(parameters, 1)?;
        Ok(DocumentCase { store, parameters: parameters.clone(), schedule })
    }

    /// The case's name, if it is a step of a session.
    pub(crate) fn step(&self) -> Option<&str> {
        self.parameters.is_step().then_some(&self.parameters.schedule)
    }

    async fn pool(&self, at: &Trial, schedule: Schedule) -> Result<ClientPool> {
        let store = self.store.clone();
        let open =
            async move |at: &Trial| Ok(Worker::new(store.connect(&at.namespace).await?, schedule));
        at.connect(S::BLOCKING, open).await
    }

    async fn make_up_for_mixed(&self, at: &Trial, lane: u64) -> Result<()> {
        let mix = session::writes_of_mixed(self.parameters.records, lane)?;
        let schedule = Schedule::of(mix, self.schedule.seed, 1);
        let stage = Stage { operations: schedule.operations, ..shape(&self.parameters)?.stage };
        let mut pool = self.pool(at, schedule).await?;
        let done = pool.run(stage, &mut Repetition::default(), &at.progress, &at.stop).await?;
        pool.disconnect().await;
        done.error.map_or(Ok(()), Err)
    }
}

#[async_trait(?Send)]
impl<S: DocumentStore> Case for DocumentCase<S> {
    fn skipped_phases(&self) -> Vec<Phase> {
        match self.step() {
            Some(step) => session::skipped_phases(step, &self.schedule.mix, false),
            // Only the key is indexed, as the records are loaded.
            None => vec![Phase::Index],
        }
    }

    async fn load(&self, at: &Trial) -> Result<()> {
        if let Some((session::LAST, lane)) = self.step().zip(self.parameters.lane) {
            return self.make_up_for_mixed(at, lane).await;
        }
        let mut record = Record::default();
        let records = (1..=self.schedule.records().initial).map(|id| {
            at.progress.advance();
            (id, record.fill(self.schedule.seed, id, FIRST_VERSION).json().to_owned())
        });
        self.store.load(&at.namespace, records).await
    }

    async fn connect(self: Arc<Self>, at: &Trial) -> Result<ClientPool> {
        self.pool(at, Schedule::new(&self.parameters, at.repetition)?).await
    }

    /// The order is the first repetition's, but the counts are those of any.
    fn kind(&self, _: &Trial, number: u64) -> usize {
        self.schedule.operation(number).0 as usize
    }

    async fn readback(&self, at: &Trial, copy: usize, writes: &WriteOutcomes) -> Result<Readback> {
        let schedule = Schedule::new(&self.parameters, at.repetition)?;
        let versions = |id| schedule.allowed(id, writes);
        let mut checker = ReadbackChecker::new("record", schedule.highest_id(writes), &at.progress);
        let visit =
            |id, found: Result<Fields>| checker.visit_record(schedule.seed, id, found, versions);
        self.store.scan(&at.namespace, copy, visit).await?;
        Ok(checker.finish(|id| record_hashes(schedule.seed, id, versions(id))).await)
    }
}
