//! A stream case: its load and its readback.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use super::schedule::{GROUP, Schedule, id, place};
use super::worker::{KINDS, VERSION, Worker};
use super::{Place, StreamClient, StreamStore};
use crate::measure::{ClientPool, Progress, WriteOutcomes};
use crate::model::{Parameters, Readback};
use crate::workload::corpus::{Fields, Record};
use crate::workload::readback::{ReadbackChecker, record_hashes};
use crate::workload::writer::{Writer, writer};
use crate::workload::{Case, Shape, Trial, Workload};

struct StreamCase<S> {
    store: Arc<S>,
    schedule: Schedule,
}

pub fn workload<S: StreamStore>(store: S) -> Workload {
    let build = async |store, parameters: &Parameters, _: &Progress| {
        Ok(StreamCase { store, schedule: Schedule::new(parameters)? })
    };
    Workload::new(store.storage(), store, build, canary::<S>)
}

pub fn shape(parameters: &Parameters) -> Result<Shape> {
    let shape = Shape::new(KINDS, parameters, Schedule::new(parameters)?.records());
    Ok(if shape.writes { shape.in_groups_of(GROUP) } else { shape })
}

async fn canary<S: StreamStore>(store: &S, namespace: &str) -> Result<Box<dyn Writer>> {
    store.load(namespace, &mut std::iter::empty()).await?;
    let mut client = store.connect(namespace).await?;
    Ok(writer(async move |stream, body| {
        client.append(Place { stream, revision: 1 }, body.bytes()).await.map(u64::from)
    }))
}

#[async_trait(?Send)]
impl<S: StreamStore> Case for StreamCase<S> {
    async fn load(&self, at: &Trial) -> Result<()> {
        let mut record = Record::default();
        let mut events = self.schedule.loaded().map(|place| {
            at.progress.advance();
            (place, record.fill(self.schedule.seed, id(place), VERSION).bytes().to_vec())
        });
        self.store.load(&at.namespace, &mut events).await
    }

    async fn connect(self: Arc<Self>, at: &Trial) -> Result<ClientPool> {
        let open = async move |at: &Trial| {
            Ok(Worker::new(self.store.connect(&at.namespace).await?, self.schedule, at.repetition))
        };
        at.connect(S::BLOCKING, open).await
    }

    fn kind(&self, at: &Trial, number: u64) -> usize {
        self.schedule.operation(at.repetition, number).kind as usize
    }

    async fn readback(&self, at: &Trial, copy: usize, writes: &WriteOutcomes) -> Result<Readback> {
        let schedule = self.schedule;
        let versions =
            |id| schedule.exists(place(id), |n| writes.of(n)).states(None, Some(VERSION));
        let mut checker =
            ReadbackChecker::new("record", schedule.highest_id(writes.end()), &at.progress);
        let mut visit = |place, body: &[u8]| {
            checker.visit_record(schedule.seed, id(place), Fields::parse(body), versions)
        };
        self.store.scan(&at.namespace, copy, &mut visit).await?;
        Ok(checker.finish(|id| record_hashes(schedule.seed, id, versions(id))).await)
    }
}
