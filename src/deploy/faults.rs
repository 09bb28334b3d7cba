//! What a fault does to the nodes. An embedded database has one: its driver.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result};
use futures_util::future::try_join_all;

use super::deployment::{Deployment, Needs};
use crate::runtime::{Disk, Driver, node_name};

/// Marks an error that says nothing about a server's flushes.
#[derive(Debug)]
pub struct Inconclusive;

impl fmt::Display for Inconclusive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the power cut is inconclusive")
    }
}

impl Deployment {
    pub(super) fn make_disks(&mut self, scratch: &Path, needs: Needs, nodes: usize) -> Result<()> {
        for node in (0..nodes).filter(|_| needs.loses_power) {
            self.disks.push(Disk::new(scratch.join(node_name(node))).context(Inconclusive)?);
        }
        Ok(())
    }

    /// Their death is no news from now on.
    pub async fn kill(&self, nodes: &[usize]) -> Result<()> {
        self.faulted.borrow_mut().extend(nodes);
        match &self.runtime {
            Some(runtime) => {
                try_join_all(nodes.iter().map(|node| runtime.kill(*node))).await.map(drop)
            }
            None => self.embedded().map(|driver| driver.stop("the driver was killed")),
        }
    }

    pub async fn restart(&self, nodes: &[usize]) -> Result<()> {
        match &self.runtime {
            Some(runtime) => {
                try_join_all(nodes.iter().map(|node| runtime.restart(*node))).await.map(drop)
            }
            None => self.embedded()?.start().await,
        }
    }

    pub async fn set_cut(&self, node: usize, cut: bool) -> Result<()> {
        self.faulted.borrow_mut().push(node);
        self.runtime.as_ref().context("no runtime")?.set_cut(node, cut).await
    }

    /// Their death counts again.
    pub fn watch_again(&self, nodes: &[usize]) {
        self.faulted.borrow_mut().retain(|node| !nodes.contains(node));
    }

    /// So that a power cut loses nothing of the set-up.
    pub fn sync_disks(&self) -> Result<()> {
        self.disks.iter().try_for_each(Disk::sync).context(Inconclusive)
    }

    /// The requests to write that have reached the disks so far.
    pub fn disk_writes(&self) -> Result<u64> {
        self.disks.iter().map(Disk::writes).sum::<Result<_>>().context(Inconclusive)
    }

    /// The nodes must be gone. Several disks keep a snapshot, since they will repair each other.
    pub async fn cut_power(&self) -> Result<()> {
        self.disks.iter().try_for_each(Disk::cut).context(Inconclusive)?;
        for disk in &self.disks {
            disk.power_on(self.disks.len() > 1).await.context(Inconclusive)?;
        }
        Ok(())
    }

    /// Returns the disks of nodes that are gone to what the power cut left.
    pub async fn roll_back(&self, nodes: &[usize]) -> Result<()> {
        for node in nodes {
            self.disks[*node].roll_back().await.context(Inconclusive)?;
        }
        Ok(())
    }

    fn embedded(&self) -> Result<&Driver> {
        let ours = self.driver.as_deref().filter(|_| self.scratch.is_some());
        ours.context("a server that dbassay did not start is never killed")
    }
}
