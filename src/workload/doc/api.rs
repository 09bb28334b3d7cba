//! What an adapter implements for this family.

use anyhow::Result;

use crate::model::Storage;
use crate::workload::{Fields, Store};

/// One connection to one namespace. A write returns the number of records that the server's
/// acknowledgement says it affected.
#[allow(async_fn_in_trait, reason = "a client stays on the thread that opened it")]
pub trait DocumentClient: 'static {
    /// The driver's own form of a document, so that decoding it is not timed.
    type Found;

    async fn read(&mut self, id: u64) -> Result<Option<Self::Found>>;
    async fn create(&mut self, id: u64, json: &str) -> Result<u64>;
    async fn update(&mut self, id: u64, json: &str) -> Result<u64>;
    async fn delete(&mut self, id: u64) -> Result<u64>;
    fn fields(found: &Self::Found) -> Result<Fields<'_>>;
    /// The document's text, if the database gives back what it was sent. The right bytes then
    /// need no parsing.
    fn verbatim(_found: &Self::Found) -> Option<&[u8]> {
        None
    }
}

/// The unmeasured side of keeping documents in a database.
#[allow(async_fn_in_trait, reason = "no future leaves its thread")]
pub trait DocumentStore: Store {
    type Client: DocumentClient;

    /// How the documents are kept, for the report.
    fn storage(&self) -> Storage;
    /// Makes a new namespace and fills it, by any bulk path.
    async fn load(
        &self,
        namespace: &str,
        records: impl Iterator<Item = (u64, String)>,
    ) -> Result<()>;
    async fn connect(&self, namespace: &str) -> Result<Self::Client>;
    /// Streams what a copy holds, in any order, once it has caught up with the primary.
    async fn scan(
        &self,
        namespace: &str,
        copy: usize,
        visit: impl FnMut(u64, Result<Fields>),
    ) -> Result<()>;
    /// After a fault: streams what the first node holds just now, whatever its role.
    #[doc(hidden)]
    async fn salvage(&self, namespace: &str, visit: impl FnMut(u64, Result<Fields>)) -> Result<()> {
        self.scan(namespace, 0, visit).await
    }
}
