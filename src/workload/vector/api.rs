//! What an adapter implements for this family.

use anyhow::Result;

use crate::model::{QueryPlan, Storage, Vectors};
use crate::workload::Store;

/// Every HNSW index is built alike: the links of a node, and the candidates weighed for them.
pub const HNSW_LINKS: u32 = 16;
pub const HNSW_BUILD_EFFORT: u32 = 64;

pub type Vector = Vec<f32>;

pub struct Item {
    pub id: u64,
    pub category: u64,
    pub vector: Vector,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Exact,
    Hnsw,
    IvfFlat,
}

/// How all of a client's searches are made.
#[derive(Clone, Copy, Debug)]
pub struct Search {
    pub method: Method,
    pub vectors: Vectors,
    /// The value of the index's search parameter. An exact search has none.
    pub effort: Option<u32>,
    /// Whether each search names a category.
    pub filtered: bool,
    /// Whether vectors are replaced meanwhile.
    pub updated: bool,
    /// Whether the vectors are the user's, so that no plan may quote one.
    pub private: bool,
}

pub struct Query {
    pub vector: Vector,
    pub category: Option<u64>,
}

pub struct Hit {
    pub id: u64,
    /// One less the cosine, the Euclidean distance or the negated product, as the server worked it out.
    pub distance: f64,
}

pub trait VectorClient: 'static {
    /// `k` hits in any order. With a filter there may be fewer.
    async fn nearest(&mut self, query: &Query) -> Result<Vec<Hit>>;
    /// Gives an item a new vector. Returns the items that the acknowledgement says it affected.
    async fn replace(&mut self, item: &Item) -> Result<u64>;
}

/// How many vectors a bulk request may carry, so that wide ones do not fill the memory.
pub fn batch(dimensions: u32, most: usize) -> usize {
    ((1 << 17) / dimensions as usize).min(most)
}

pub type Visit<'a> = &'a mut dyn FnMut(u64, Result<(u64, Vector)>);

pub trait VectorStore: Store {
    type Client: VectorClient;
    /// Whether the load builds the index, so that there is no `index`.
    const INDEXES_AS_IT_LOADS: bool = false;
    /// Whether a filtered search can be `Exact` too. It then is, if the sweep finds that faster.
    const FILTERS_EXACTLY: bool = false;
    /// Whether it keeps a direction and a length, and so gives components back only nearly.
    const NORMALISES: bool = false;

    fn storage(&self) -> Storage;
    /// The name of an index's search parameter, and its highest useful value.
    fn effort(&self, search: Search, _items: u64) -> (&'static str, u32) {
        ("EF", (8 * search.vectors.k).max(1000))
    }
    /// Makes a new namespace and fills it, by any bulk path.
    async fn load(
        &self,
        namespace: &str,
        vectors: Vectors,
        items: impl Iterator<Item = Item>,
    ) -> Result<()>;
    /// For a filtered search, the category is indexed too, where the server can do that.
    async fn index(&self, _namespace: &str, _search: Search, _items: u64) -> Result<()> {
        Ok(())
    }
    async fn connect(&self, namespace: &str, search: Search) -> Result<Self::Client>;
    async fn explain(
        &self,
        _namespace: &str,
        _search: Search,
        _query: &Query,
    ) -> Result<Option<QueryPlan>> {
        Ok(None)
    }
    /// Streams each id with its category and vector, once the copy has caught up with the primary.
    async fn scan(
        &self,
        namespace: &str,
        dimensions: u32,
        copy: usize,
        visit: Visit<'_>,
    ) -> Result<()>;
}
