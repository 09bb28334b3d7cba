//! Graphs through a driver.

use anyhow::Result;

use super::protocol::{Request, Vertex};
use super::store::{BATCH, DriverClient, DriverStore};
use crate::model::Storage;
use crate::workload::graph::{DEPTH, GraphClient, GraphStore, Vertices, Visit, Walk};

impl GraphStore for DriverStore {
    type Walker = DriverClient;

    fn graph_storage(&self) -> Storage {
        self.storage.clone()
    }

    async fn load_graph(&self, namespace: &str, vertices: Vertices<'_>) -> Result<()> {
        let items = vertices.map(|(id, edges)| Vertex { id, edges });
        self.fill(namespace, Request::GraphInit, |items| Request::GraphLoad { items }, BATCH, items)
            .await
    }

    async fn walker(&self, namespace: &str) -> Result<DriverClient> {
        self.client(namespace).await
    }

    async fn scan_graph(&self, namespace: &str, copy: usize, visit: Visit<'_>) -> Result<()> {
        let each = |Vertex { id, edges }| visit(id, Ok(edges));
        self.each(namespace, copy, Request::GraphScan, true, each).await
    }
}

impl GraphClient for DriverClient {
    async fn walk(&mut self, walk: Walk, id: u64) -> Result<Vec<u64>> {
        let request = match walk {
            Walk::Neighbors => Request::GraphNeighbors { id },
            Walk::Traverse => Request::GraphTraverse { id, depth: DEPTH },
        };
        self.connection.ask(&request).await
    }
}
