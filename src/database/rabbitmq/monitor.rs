//! What our queue's Raft log says of itself. The node's own statistics are 5 s old, and have
//! nothing of that log.

use anyhow::Result;
use async_trait::async_trait;

use super::broker::Broker;
use crate::database::Monitor;
use crate::database::conventions::counters;
use crate::model::{Counter, Counters};

pub struct QueueMonitor {
    broker: Broker,
    queue: String,
    /// Where the latest snapshot is in the log, and how often that has changed.
    snapshot: Option<serde_json::Value>,
    snapshots: f64,
}

pub fn open(broker: Broker, namespace: &str) -> QueueMonitor {
    QueueMonitor { broker, queue: namespace.into(), snapshot: None, snapshots: 0.0 }
}

#[async_trait(?Send)]
impl Monitor for QueueMonitor {
    async fn counters(&mut self) -> Result<Counters> {
        let Some(leader) = self.broker.replicas(&self.queue).await?.into_iter().next() else {
            return Ok(Counters::new());
        };
        if self
            .snapshot
            .replace(leader.snapshot.clone())
            .is_some_and(|before| before != leader.snapshot)
        {
            self.snapshots += 1.0;
        }
        Ok(counters([
            (Counter::LogRecords, leader.written.as_f64()),
            (Counter::Checkpoints, Some(self.snapshots)),
        ]))
    }

    async fn closing(&mut self) -> Result<Counters> {
        Ok(Counters::new())
    }
}
