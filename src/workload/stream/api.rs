//! What an adapter implements for this family.

use anyhow::Result;

use crate::model::Storage;
use crate::workload::Store;

/// The events in one read.
pub const PAGE: u64 = 10;

/// Where an event is. A stream's revisions count from 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    pub stream: u64,
    pub revision: u64,
}

pub trait StreamClient: 'static {
    /// Writes an event at the revision after the one that the writer expects to be the last.
    /// Returns false if the server refused, because that revision is taken.
    async fn append(&mut self, at: Place, body: &[u8]) -> Result<bool>;
    /// Up to `PAGE` revisions with their bodies, from this one on, in the server's order.
    async fn read(&mut self, from: Place) -> Result<Vec<(u64, Vec<u8>)>>;
}

pub type Events<'a> = &'a mut dyn Iterator<Item = (Place, Vec<u8>)>;
pub type Visit<'a> = &'a mut dyn FnMut(Place, &[u8]);

pub trait StreamStore: Store {
    type Client: StreamClient;

    fn storage(&self) -> Storage;
    /// Makes a new namespace and fills it, by any bulk path. A stream's events come in order.
    async fn load(&self, namespace: &str, events: Events<'_>) -> Result<()>;
    async fn connect(&self, namespace: &str) -> Result<Self::Client>;
    /// Streams what a copy holds, in any order, once it has caught up with the primary.
    async fn scan(&self, namespace: &str, copy: usize, visit: Visit<'_>) -> Result<()>;
}
