//! What an adapter implements for this family.

use anyhow::Result;

use crate::model::{QueryPlan, Storage};
use crate::workload::doc::DocumentStore;

/// The steps of a traversal.
pub const DEPTH: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Walk {
    /// The targets of the vertex's edges.
    Neighbors,
    /// The vertices up to `DEPTH` edges away. The start may be among them or not.
    Traverse,
}

pub trait GraphClient: 'static {
    /// Ids in any order, each once.
    async fn walk(&mut self, walk: Walk, from: u64) -> Result<Vec<u64>>;
}

pub type Vertices<'a> = &'a mut dyn Iterator<Item = (u64, Vec<u64>)>;
pub type Visit<'a> = &'a mut dyn FnMut(u64, Result<Vec<u64>>);

/// No case writes, so the quorum control writes documents.
pub trait GraphStore: DocumentStore {
    type Walker: GraphClient;

    fn graph_storage(&self) -> Storage;
    /// Makes a new namespace and fills it, by any bulk path. Every vertex has an edge.
    async fn load_graph(&self, namespace: &str, vertices: Vertices<'_>) -> Result<()>;
    async fn walker(&self, namespace: &str) -> Result<Self::Walker>;
    async fn explain_walk(&self, _namespace: &str, _walk: Walk) -> Result<Option<QueryPlan>> {
        Ok(None)
    }
    /// Streams each vertex with its edges' targets, once the copy has caught up with the primary.
    async fn scan_graph(&self, namespace: &str, copy: usize, visit: Visit<'_>) -> Result<()>;
}
