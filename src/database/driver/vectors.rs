//! Vectors through a driver.

use anyhow::Result;

use super::protocol::{Neighbor, Point, Request};
use super::store::{BATCH, DriverClient, DriverStore};
use crate::model::{Storage, Vectors};
use crate::workload::vector::*;

pub struct DriverVectorClient {
    client: DriverClient,
    search: Search,
}

impl VectorStore for DriverStore {
    type Client = DriverVectorClient;
    /// The database behind the driver may.
    const NORMALISES: bool = true;

    fn storage(&self) -> Storage {
        self.storage.clone()
    }

    async fn load(
        &self,
        namespace: &str,
        Vectors { dimensions, metric, .. }: Vectors,
        items: impl Iterator<Item = Item>,
    ) -> Result<()> {
        let init = Request::VectorInit { dimensions, metric };
        let items = items.map(|Item { id, category, vector }| Point { id, category, vector });
        self.fill(
            namespace,
            init,
            |items| Request::VectorLoad { items },
            batch(dimensions, BATCH),
            items,
        )
        .await
    }

    async fn index(&self, namespace: &str, search: Search, _: u64) -> Result<()> {
        let index = Request::VectorIndex {
            metric: search.vectors.metric,
            m: HNSW_LINKS,
            ef_construction: HNSW_BUILD_EFFORT,
            filtered: search.filtered,
        };
        self.admin(namespace).await?.tell(&index).await
    }

    async fn connect(&self, namespace: &str, search: Search) -> Result<DriverVectorClient> {
        Ok(DriverVectorClient { client: self.client(namespace).await?, search })
    }

    async fn scan(&self, namespace: &str, _: u32, copy: usize, visit: Visit<'_>) -> Result<()> {
        let each = |Point { id, category, vector }| visit(id, Ok((category, vector)));
        self.each(namespace, copy, Request::VectorScan, true, each).await
    }
}

impl VectorClient for DriverVectorClient {
    async fn nearest(&mut self, Query { vector, category }: &Query) -> Result<Vec<Hit>> {
        let Search { vectors: Vectors { metric, k, .. }, effort: ef, .. } = self.search;
        let search = Request::VectorSearch { vector, metric, k, ef, category: *category };
        let found: Vec<Neighbor> = self.client.connection.ask(&search).await?;
        Ok(found.into_iter().map(|Neighbor { id, distance }| Hit { id, distance }).collect())
    }

    async fn replace(&mut self, &Item { id, category, ref vector }: &Item) -> Result<u64> {
        self.client.connection.ask(&Request::VectorUpdate { id, category, vector }).await
    }
}
