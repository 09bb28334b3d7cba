//! A client at work: it builds each operation, sends it and checks the answer.

use anyhow::{Context, Result, bail, ensure};

use super::DocumentClient;
use super::mix::{FIRST_VERSION, Kind, UPDATED_VERSION};
use super::schedule::Schedule;
use crate::measure::{Client, Purpose};
use crate::workload::corpus::Record;
use crate::workload::random::Random;

/// The life of each warm-up record. Each step would show that the write before it was lost.
pub const REHEARSAL: [Kind; 4] = [Kind::Create, Kind::Update, Kind::Read, Kind::Delete];
/// Above any id of a schedule.
const FIRST_REHEARSAL_ID: u64 = 1 << 40;

pub struct Worker<C> {
    pub client: C,
    pub schedule: Schedule,
    operation: (Kind, u64),
    /// What is written, or what a read must return.
    record: Record,
}

pub enum Answer<F> {
    Found(Option<F>),
    Affected(u64),
}

impl<C> Worker<C> {
    pub fn new(client: C, schedule: Schedule) -> Self {
        Worker { client, schedule, operation: (Kind::Read, 0), record: Record::default() }
    }

    /// Builds an operation on a record, and returns its kind.
    pub fn aim(&mut self, (kind, id, version): (Kind, u64, u64)) -> usize {
        if kind != Kind::Delete {
            self.record.fill(self.schedule.seed, id, version);
        }
        self.operation = (kind, id);
        kind as usize
    }
}

impl<C: DocumentClient> Client for Worker<C> {
    type Answer = Answer<C::Found>;

    fn prepare(&mut self, purpose: Purpose, number: u64) -> usize {
        let schedule = &self.schedule;
        self.aim(match purpose {
            Purpose::Measure => schedule.operation(number),
            Purpose::Rehearse => {
                let kind = REHEARSAL[number as usize % REHEARSAL.len()];
                let version = if kind == Kind::Create { FIRST_VERSION } else { UPDATED_VERSION };
                (kind, FIRST_REHEARSAL_ID + number / REHEARSAL.len() as u64, version)
            }
            Purpose::Warm => {
                let index = Random::new(&[schedule.seed, number]).below(schedule.records().initial);
                (Kind::Read, 1 + index, FIRST_VERSION)
            }
        })
    }

    async fn send(&mut self) -> Result<Self::Answer> {
        let (kind, id) = self.operation;
        match kind {
            Kind::Read => self.client.read(id).await.map(Answer::Found),
            Kind::Create => self.client.create(id, self.record.json()).await.map(Answer::Affected),
            Kind::Update => self.client.update(id, self.record.json()).await.map(Answer::Affected),
            Kind::Delete => self.client.delete(id).await.map(Answer::Affected),
            _ => bail!("this client cannot query"),
        }
        .with_context(|| format!("record {id}"))
    }

    fn check(&mut self, answer: Self::Answer) -> Result<()> {
        let id = self.operation.1;
        match answer {
            Answer::Affected(count) => {
                ensure!(count == 1, "the write of record {id} affected {count} records");
            }
            Answer::Found(None) => bail!("record {id} is missing"),
            Answer::Found(Some(found)) if C::verbatim(&found) == Some(self.record.bytes()) => {}
            Answer::Found(Some(found)) => {
                let fields =
                    C::fields(&found).with_context(|| format!("record {id} is unreadable"))?;
                if let Some(difference) = self.record.difference(&fields) {
                    bail!("record {id} {difference}");
                }
            }
        }
        Ok(())
    }
}
