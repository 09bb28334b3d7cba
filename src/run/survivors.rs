//! Which of the acknowledged writes the nodes have after a fault, and on how many copies.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::time::sleep;

use crate::deploy::Deployed;
use crate::judge::check_copies;
use crate::measure::BitSet;
use crate::model::{CellRecord, INVENTORY, Readback};
use crate::runtime::node_name;
use crate::workload::fault::{FaultNode, Writes};

pub struct Survivors<'a> {
    pub deployed: &'a Deployed<'a>,
    pub writes: &'a Writes,
    /// The nodes' numbers, the leader first.
    pub order: &'a [usize],
    /// In that order.
    pub nodes: &'a [Arc<dyn FaultNode>],
}

impl Survivors<'_> {
    /// Each node must have every acknowledged write. Where the leader is gone, one of the others must.
    pub async fn read_back(&self, is_leader_gone: bool) -> Result<Vec<Readback>> {
        let drains = self.nodes[0].drains();
        let first = usize::from(is_leader_gone);
        let last = self.nodes.len();
        let groups: Vec<_> = match (drains, is_leader_gone) {
            (true, _) => std::iter::once(first..first + 1).collect(),
            (_, true) => std::iter::once(first..last).collect(),
            _ => (first..last).map(|node| node..node + 1).collect(),
        };
        let mut readbacks: Vec<Readback> = Vec::new();
        for group in groups {
            let nodes = &self.nodes[group.clone()];
            let read = async || self.writes.read_back(nodes, self.deployed.run.progress).await;
            let readback = match drains || last == 1 {
                true => self.deployed.step(read()).await?,
                false => {
                    let has_failed = readbacks.iter().any(|earlier| earlier.missing > 0);
                    self.settled(!has_failed, read, |found| found.missing).await?
                }
            };
            readbacks.push(Readback { copy: names(&self.order[group]), ..readback });
        }
        Ok(readbacks)
    }

    /// How many of these writes a power cut left on no copy, on one, and so on. The nodes have
    /// repaired each other since, so each is started on its disk as it was then, without the others.
    /// Where one alone cannot be read, each two are: what all three pairs have is on two at least.
    pub async fn count_copies(&self, cell: &CellRecord, ids: &[u64]) -> Result<Vec<u64>> {
        let is_alone = self.deployed.database.topology().is_some_and(|nodes| nodes.reads_alone());
        self.deployed.deployment.kill(self.order).await?;
        if is_alone {
            // A copy may rightly lack some, so it is waited for only if that decides the case.
            let counts = self.count(ids, &[&[0], &[1], &[2]], false).await?;
            if check_copies(cell, ids.len() as u64, Some(&counts)).is_ok() {
                return Ok(counts);
            }
            return self.count(ids, &[&[0], &[1], &[2]], true).await;
        }
        let by_pairs = self.count(ids, &[&[0, 1], &[1, 2], &[2, 0]], true).await?;
        Ok(vec![by_pairs[0], by_pairs[1] + by_pairs[2], by_pairs[3]])
    }

    /// The writes by the number of groups that have them.
    async fn count(&self, ids: &[u64], groups: &[&[usize]], is_patient: bool) -> Result<Vec<u64>> {
        let deployment = self.deployed.deployment;
        let mut all = Vec::new();
        for places in groups {
            let numbers = Vec::from_iter(places.iter().map(|place| self.order[*place]));
            self.deployed.step(deployment.roll_back(&numbers)).await?;
            deployment.restart(&numbers).await?;
            deployment.watch_again(&numbers);
            let mut held = BitSet::default();
            let read = async || {
                for place in *places {
                    let progress = self.deployed.run.progress;
                    self.writes.collect(&*self.nodes[*place], &mut held, progress).await?;
                }
                Ok(ids.iter().filter(|id| !held.contains(**id)).count() as u64)
            };
            let read = self.settled(is_patient, read, |missing| *missing).await;
            read.with_context(|| format!("{}, without the rest", names(&numbers)))?;
            deployment.kill(&numbers).await?;
            all.push(held);
        }
        let mut counts = vec![0; groups.len() + 1];
        ids.iter().for_each(|id| counts[all.iter().filter(|held| held.contains(*id)).count()] += 1);
        Ok(counts)
    }

    /// A node may still be starting, or applying what it has flushed, and has time while it gains.
    async fn settled<T>(
        &self,
        is_patient: bool,
        mut read: impl AsyncFnMut() -> Result<T>,
        missing: impl Fn(&T) -> u64,
    ) -> Result<T> {
        let timing = &INVENTORY.fault;
        let seconds = if is_patient { timing.settle_seconds } else { timing.glance_seconds };
        let mut deadline = Instant::now() + self.deployed.step_timeout();
        let mut least = u64::MAX;
        loop {
            let is_last = Instant::now() > deadline || self.deployed.stop.is_cancelled();
            match self.deployed.step(read()).await {
                Ok(found) if missing(&found) == 0 => return Ok(found),
                Ok(found) if missing(&found) < least => {
                    deadline = Instant::now() + self.deployed.allowing(seconds);
                    least = missing(&found);
                }
                found if is_last => return found,
                _ => sleep(Duration::from_millis(250)).await,
            }
        }
    }
}

fn names(nodes: &[usize]) -> String {
    Vec::from_iter(nodes.iter().copied().map(node_name)).join(" and ")
}
