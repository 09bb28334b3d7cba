//! Writes that go on through a fault, each of a new record, and the readback that follows.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::readback::{ReadbackChecker, record_hashes};
pub use super::writer::FaultNode;
use super::writer::Writer;
use super::{Fields, NoEffect, Record, Shape};
use crate::measure::{BitSet, Client, Happened, Loop, Progress, Purpose};
use crate::model::{INVENTORY, Parameters, Readback, RecordCounts};

pub fn shape(parameters: &Parameters) -> Shape {
    let mut shape = Shape::new(&["create"], parameters, RecordCounts::growing(0, 0));
    shape.writes = true;
    shape.stage.operations = u64::MAX;
    shape.stage.driven = Loop::Tolerant;
    shape.stage.timeout = Duration::from_secs(INVENTORY.fault.operation_seconds);
    shape
}

#[derive(Clone)]
pub struct Writes(Arc<Ledger>);

struct Ledger {
    seed: u64,
    namespace: String,
    /// The nodes that may come to take writes, the leader first.
    nodes: Vec<Arc<dyn FaultNode>>,
    /// For each write that was sent, by id from 1.
    sent: Mutex<Vec<Happened>>,
    /// The highest id that was acknowledged.
    highest: AtomicU64,
    /// The first error that a write was answered with.
    refusal: OnceLock<String>,
}

pub struct FaultWriter {
    writes: Writes,
    node: usize,
    /// Given back only by a write that was acknowledged. Any other leaves the connection in doubt.
    connection: Option<Box<dyn Writer>>,
    record: Record,
}

impl Writes {
    pub fn new(seed: u64, namespace: &str, nodes: Vec<Arc<dyn FaultNode>>) -> Writes {
        let namespace = namespace.into();
        let sent = Mutex::default();
        let highest = 0.into();
        Writes(Arc::new(Ledger { seed, namespace, nodes, sent, highest, refusal: OnceLock::new() }))
    }

    pub async fn client(&self) -> Result<FaultWriter> {
        let connection = Some(self.0.nodes[0].connect(&self.0.namespace).await?);
        Ok(FaultWriter { writes: self.clone(), node: 0, connection, record: Record::default() })
    }

    fn outcomes(&self) -> MutexGuard<'_, Vec<Happened>> {
        self.0.sent.lock().expect("no holder can panic")
    }

    pub fn sent(&self) -> u64 {
        self.outcomes().len() as u64
    }

    pub fn refusal(&self) -> Option<&String> {
        self.0.refusal.get()
    }

    pub fn count(&self, happened: Happened) -> u64 {
        self.outcomes().iter().filter(|outcome| **outcome == happened).count() as u64
    }

    /// The ids of those that have been acknowledged so far.
    pub fn acknowledged(&self) -> Vec<u64> {
        let outcomes = self.outcomes();
        (1..).zip(&*outcomes).filter(|(_, of)| **of == Happened::Yes).map(|(id, _)| id).collect()
    }

    /// Adds the id of each record that the node has, as it was written.
    pub async fn collect(
        &self,
        node: &dyn FaultNode,
        held: &mut BitSet,
        progress: &Progress,
    ) -> Result<()> {
        let sent = 1..=self.sent();
        let mut written = Record::default();
        let mut visit = |id: u64, found: Result<Fields>| {
            progress.advance();
            let is_whole =
                |found: Fields| written.fill(self.0.seed, id, 1).difference(&found).is_none();
            if sent.contains(&id) && !held.contains(id) && found.is_ok_and(is_whole) {
                held.insert(id);
            }
        };
        node.salvage(&self.0.namespace, &mut visit).await
    }

    /// Whether any write after the first `sent` has been acknowledged.
    pub fn went_on_after(&self, sent: u64) -> bool {
        self.0.highest.load(Relaxed) > sent
    }

    /// Holds what these nodes have between them against the acknowledgements.
    pub async fn read_back(
        &self,
        nodes: &[Arc<dyn FaultNode>],
        progress: &Progress,
    ) -> Result<Readback> {
        let sent = self.outcomes().clone();
        let allowed = |id: u64| sent[id as usize - 1].states(None, Some(1));
        let mut checker = ReadbackChecker::new("record", sent.len() as u64, progress);
        // By id, the last node that had it.
        let mut holder = vec![None; sent.len() + 1];
        for (place, node) in (0u8..).zip(nodes) {
            let mut visit = |id: u64, found: Result<Fields>| {
                let earlier = holder.get_mut(id as usize).and_then(|holder| holder.replace(place));
                if earlier.is_none_or(|earlier| earlier == place) {
                    checker.visit_record(self.0.seed, id, found, allowed);
                } else {
                    progress.advance();
                }
            };
            node.salvage(&self.0.namespace, &mut visit).await?;
        }
        Ok(checker.finish(|id| record_hashes(self.0.seed, id, allowed(id))).await)
    }
}

impl Client for FaultWriter {
    type Answer = (u64, Box<dyn Writer>);

    fn prepare(&mut self, _: Purpose, _: u64) -> usize {
        0
    }

    /// After an error, it first connects to the next node.
    async fn send(&mut self) -> Result<Self::Answer> {
        let Ledger { seed, namespace, nodes, refusal, .. } = &*self.writes.0;
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => {
                self.node = (self.node + 1) % nodes.len();
                nodes[self.node].connect(namespace).await?
            }
        };
        let id = {
            let mut sent = self.writes.outcomes();
            sent.push(Happened::Maybe);
            sent.len() as u64
        };
        let error = match connection.write(id, self.record.fill(*seed, id, 1)).await {
            Ok(1) => return Ok((id, connection)),
            Ok(stored) => anyhow!("the write of record {id} affected {stored} records"),
            Err(error) => error,
        };
        if error.is::<NoEffect>() {
            self.writes.outcomes()[id as usize - 1] = Happened::No;
        }
        refusal.get_or_init(|| format!("{error:#}"));
        Err(error)
    }

    fn check(&mut self, (id, connection): Self::Answer) -> Result<()> {
        self.writes.outcomes()[id as usize - 1] = Happened::Yes;
        self.writes.0.highest.fetch_max(id, Relaxed);
        self.connection = Some(connection);
        Ok(())
    }
}
