//! Single writes outside any schedule, for the quorum control and for faults.

use anyhow::Result;
use async_trait::async_trait;

use super::corpus::{Fields, Record};

/// One connection, whose writes are just like the measured ones.
#[async_trait(?Send)]
pub trait Writer {
    /// Ids count from 1. Returns the records that the acknowledgement says were written.
    async fn write(&mut self, id: u64, record: &Record) -> Result<u64>;
}

#[async_trait(?Send)]
impl<F: AsyncFnMut(u64, &Record) -> Result<u64>> Writer for F {
    async fn write(&mut self, id: u64, record: &Record) -> Result<u64> {
        self(id, record).await
    }
}

pub fn writer(write: impl AsyncFnMut(u64, &Record) -> Result<u64> + 'static) -> Box<dyn Writer> {
    Box::new(write)
}

pub type Visit<'a> = &'a mut dyn FnMut(u64, Result<Fields>);

/// One node as a fault sees it, whether it keeps documents or a queue.
#[async_trait(?Send)]
pub trait FaultNode: Send + Sync {
    async fn create(&self, namespace: &str) -> Result<()>;
    async fn connect(&self, namespace: &str) -> Result<Box<dyn Writer>>;
    /// Streams what the node holds.
    async fn salvage(&self, namespace: &str, visit: Visit<'_>) -> Result<()>;
    /// Whether `salvage` takes the records away, from all nodes at once.
    fn drains(&self) -> bool;
}
