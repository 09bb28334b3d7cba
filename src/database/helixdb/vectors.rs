//! Vectors as a property of nodes.

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;

use super::server::{
    BATCH, CATEGORY, EMBEDDING, HelixClient, HelixServer, RESENT, equality_index, vector_index,
};
use super::traversal::{KEY, Traversal};
use crate::model::{Metric, Storage, Vectors};
use crate::workload::vector::*;

/// The server refuses a filtered search for more.
const MOST_FILTERED: u32 = 800;

pub struct HelixVectorClient {
    client: HelixClient,
    search: Search,
}

#[derive(Deserialize)]
struct VectorNode {
    key: u64,
    category: u64,
    embedding: Vector,
}

#[derive(Deserialize)]
struct Neighbor {
    key: u64,
    #[serde(rename = "$distance")]
    distance: f64,
}

impl VectorStore for HelixServer {
    type Client = HelixVectorClient;

    fn storage(&self) -> Storage {
        let indexes = [
            "unique, on its key",
            "HNSW, with the server's fixed m 16 and ef_construction 200",
            "in filtered, on category",
        ];
        Storage::served("nodes with a category and an array of floats", &indexes)
            .with_note(&format!("vectors travel as JSON; {RESENT}"))
    }

    /// A search has no ef. The server uses the larger of 100 and `k`, so more are sought than returned.
    fn effort(&self, search: Search, _: u64) -> (&'static str, u32) {
        let k = search.vectors.k;
        ("k", if search.filtered { MOST_FILTERED.max(k) } else { (8 * k).max(1000) })
    }

    async fn load(
        &self,
        namespace: &str,
        vectors: Vectors,
        items: impl Iterator<Item = Item>,
    ) -> Result<()> {
        let rows = items.map(|Item { id, category, vector }| json!({ KEY: id, CATEGORY: category, EMBEDDING: vector }));
        self.fill(namespace, &[CATEGORY, EMBEDDING], batch(vectors.dimensions, BATCH), rows)
            .await
            .map(drop)
    }

    async fn index(&self, namespace: &str, search: Search, _: u64) -> Result<()> {
        let admin = self.admin(namespace)?;
        if search.filtered {
            admin.create_index(equality_index(namespace, CATEGORY)).await?;
        }
        let metric = if search.vectors.metric == Metric::L2 { "euclidean" } else { "cosine" };
        admin.create_index(vector_index(namespace, search.vectors.dimensions, metric)).await
    }

    async fn connect(&self, namespace: &str, search: Search) -> Result<HelixVectorClient> {
        Ok(HelixVectorClient { client: self.client(namespace).await?, search })
    }

    async fn scan(
        &self,
        namespace: &str,
        dimensions: u32,
        _copy: usize,
        visit: Visit<'_>,
    ) -> Result<()> {
        let each = |page: Vec<VectorNode>| {
            page.into_iter().for_each(|node| visit(node.key, Ok((node.category, node.embedding))))
        };
        self.each(
            namespace,
            batch(dimensions, BATCH),
            |nodes| nodes.values(&[KEY, CATEGORY, EMBEDDING]),
            each,
        )
        .await
    }
}

impl VectorClient for HelixVectorClient {
    async fn nearest(&mut self, query: &Query) -> Result<Vec<Hit>> {
        let Search { vectors: Vectors { k, metric, .. }, effort, .. } = self.search;
        let label = &self.client.label;
        let search = json!({
            "label": label,
            "property": EMBEDDING,
            "query_vector": { "value": { "f32_array": query.vector } },
            "k": { "literal": effort.unwrap_or(k).max(k) },
        });
        let found = match query.category {
            Some(category) => Traversal::having(label, CATEGORY, category)
                .then("vector_search_nodes_within", search),
            None => Traversal::start("vector_search_nodes", search),
        };
        // Without a step between them, the planner would lower `k` to the limit.
        let nearest = found
            .just("dedup")
            .then("limit", json!({ "count": { "literal": k } }))
            .values(&[KEY, "$distance"]);
        let found: Vec<Neighbor> = self.client.ask(nearest).await?;
        // It gives the square of the one, and half of the other.
        let usual =
            |distance: f64| if metric == Metric::L2 { distance.sqrt() } else { 2.0 * distance };
        Ok(found
            .into_iter()
            .map(|Neighbor { key, distance }| Hit { id: key, distance: usual(distance) })
            .collect())
    }

    async fn replace(&mut self, item: &Item) -> Result<u64> {
        self.client
            .write(&[self.client.node(item.id).set(EMBEDDING, json!({ "f32_array": item.vector }))])
            .await
    }
}
