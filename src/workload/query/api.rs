//! What an adapter implements for this family.

use anyhow::Result;

use crate::model::{QueryPlan, Storage};
use crate::workload::doc::{DocumentClient, DocumentStore};

/// The most records that a range or a search returns.
pub const RECORD_LIMIT: usize = 10;
/// The most groups that a complex query returns.
pub const GROUP_LIMIT: usize = 5;

#[derive(Clone, Debug)]
pub enum Query {
    /// Every record whose `number` is this, in any order.
    Lookup { number: u64 },
    /// The first `RECORD_LIMIT` records whose `number` is at least this, by `number` and then id.
    Range { from: u64 },
    /// Any `RECORD_LIMIT` of the records whose `text` has all these words, unranked. A word is
    /// six lower-case letters, and matches only itself.
    Search { words: Vec<String> },
    /// The records with `from <= number < to`, grouped by `category`: the first `GROUP_LIMIT`
    /// groups, by descending count and then ascending category.
    Complex { from: u64, to: u64 },
}

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
pub struct Group {
    pub category: String,
    pub count: u64,
    /// Of the group's numbers.
    pub sum: u64,
}

pub enum Rows<F> {
    /// Whole documents.
    Records(Vec<F>),
    Groups(Vec<Group>),
}

pub trait QueryClient: DocumentClient {
    /// One request, answered wholly by the server. The namespace is indexed.
    async fn query(&mut self, query: &Query) -> Result<Rows<Self::Found>>;
}

/// The unmeasured side of querying.
pub trait QueryStore: DocumentStore<Client: QueryClient> {
    /// The storage once `index` has run.
    fn indexed_storage(&self) -> Storage;
    /// Indexes `number` and `text` in a loaded namespace, and returns when queries see every
    /// record. The server keeps the indexes up to date through later writes.
    async fn index(&self, namespace: &str) -> Result<()>;
    /// Makes every acknowledged write visible to queries, where that is not so at once.
    async fn refresh(&self, _namespace: &str) -> Result<()> {
        Ok(())
    }
    /// How the server would answer, if it can say.
    async fn explain(&self, namespace: &str, query: &Query) -> Result<Option<QueryPlan>>;
}
