//! Vectors as points, with the category in the payload.

use anyhow::Result;
use reqwest::Method as Verb;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::collections::{BATCH, Collection, Collections, Points};
use crate::model::{Metric, Storage, Vectors};
use crate::workload::vector::*;

pub struct QdrantVectorClient {
    collection: Collection,
    search: Search,
    /// All of a search but its vector and its filter.
    options: String,
}

#[derive(Serialize, Deserialize)]
struct VectorPoint {
    id: u64,
    vector: Vector,
    payload: Payload,
}

#[derive(Serialize, Deserialize)]
struct Payload {
    category: u64,
    /// For the cosine the server keeps only a vector's direction.
    #[serde(skip_serializing_if = "Option::is_none")]
    length: Option<f64>,
}

#[derive(Deserialize)]
struct Scored {
    id: u64,
    score: f64,
}

fn point(Item { id, category, vector }: &Item, metric: Metric) -> Result<String> {
    let length = (metric == Metric::Cosine).then(|| length(vector));
    let payload = Payload { category: *category, length };
    Ok(serde_json::to_string(&VectorPoint { id: *id, vector: vector.clone(), payload })?)
}

impl VectorStore for Collections {
    type Client = QdrantVectorClient;
    const FILTERS_EXACTLY: bool = true;
    const NORMALISES: bool = true;

    fn storage(&self) -> Storage {
        let hnsw =
            format!("the case's own: HNSW (m {HNSW_LINKS}, ef_construct {HNSW_BUILD_EFFORT})");
        Storage::served(
            "points with a category in the payload",
            &[&hnsw, "in filtered, an index on category"],
        )
        .with_note("vectors travel as JSON; for the cosine, the payload also has the length")
    }

    fn effort(&self, search: Search, _: u64) -> (&'static str, u32) {
        ("hnsw_ef", (8 * search.vectors.k).max(1000))
    }

    async fn load(
        &self,
        namespace: &str,
        vectors: Vectors,
        items: impl Iterator<Item = Item>,
    ) -> Result<()> {
        let distance = match vectors.metric {
            Metric::Cosine => "Cosine",
            Metric::L2 => "Euclid",
            Metric::Dot => "Dot",
        };
        let settings = json!({
            "vectors": { "size": vectors.dimensions, "distance": distance },
            // No index until one is asked for.
            "optimizers_config": { "indexing_threshold": 0 },
        });
        let points = items.map(|item| point(&item, vectors.metric));
        self.fill(namespace, settings, batch(vectors.dimensions, BATCH), points).await
    }

    async fn index(&self, namespace: &str, search: Search, items: u64) -> Result<()> {
        let admin = self.on(0, namespace)?;
        let change =
            async |change: Value| admin.api.call::<bool>(Verb::PATCH, &admin.path, change).await;
        let threshold =
            |kilobytes: u32| json!({ "optimizers_config": { "indexing_threshold": kilobytes } });
        let mut hnsw = json!({ "m": HNSW_LINKS, "ef_construct": HNSW_BUILD_EFFORT });
        if search.filtered {
            // Before the graph, which then gets links within each category.
            admin
                .index("category", json!({ "type": "integer", "lookup": true, "range": false }))
                .await?;
        } else {
            // The least. A segment below the default of 10 MB would be scanned.
            hnsw["full_scan_threshold"] = 10.into();
        }
        change(json!({ "hnsw_config": hnsw })).await?;
        // A segment of under 1 KiB gets no index.
        let is_indexed = |state: &Value| {
            let count = |name: &str| state[name].as_u64().unwrap_or(0);
            items.saturating_sub(count("indexed_vectors_count")) * search.vectors.bytes()
                < 1024 * count("segments_count")
        };
        change(threshold(1)).await?;
        self.wait_for_rest(namespace, is_indexed).await?;
        // The default again, or every few moved vectors would start a build.
        change(threshold(10_000)).await?;
        self.wait_for_rest(namespace, is_indexed).await
    }

    async fn connect(&self, namespace: &str, search: Search) -> Result<QdrantVectorClient> {
        let params = search.effort.map_or(json!({ "exact": true }), |ef| json!({ "hnsw_ef": ef }));
        let options = format!(r#""limit":{},"params":{params}"#, search.vectors.k);
        Ok(QdrantVectorClient { collection: self.client(namespace).await?, search, options })
    }

    async fn scan(
        &self,
        namespace: &str,
        dimensions: u32,
        copy: usize,
        visit: Visit<'_>,
    ) -> Result<()> {
        let each = |VectorPoint { id, mut vector, payload }| {
            if let Some(scale) = payload.length.map(|sent| sent / length(&vector)) {
                vector
                    .iter_mut()
                    .for_each(|component| *component = (f64::from(*component) * scale) as f32);
            }
            visit(id, Ok((payload.category, vector)))
        };
        self.each(namespace, copy, batch(dimensions, BATCH), each).await
    }
}

impl VectorClient for QdrantVectorClient {
    async fn nearest(&mut self, query: &Query) -> Result<Vec<Hit>> {
        let filter = |value| {
            format!(r#","filter":{{"must":[{{"key":"category","match":{{"value":{value}}}}}]}}"#)
        };
        let filter = query.category.map(filter).unwrap_or_default();
        let body = format!(
            r#"{{"query":{},{}{filter}}}"#,
            serde_json::to_string(&query.vector)?,
            self.options
        );
        let found: Points<Scored> = self.collection.post("points/query", body).await?;
        let distance = |score: f64| match self.search.vectors.metric {
            Metric::Cosine => 1.0 - score,
            Metric::L2 => score,
            Metric::Dot => -score,
        };
        Ok(found
            .points
            .into_iter()
            .map(|Scored { id, score }| Hit { id, distance: distance(score) })
            .collect())
    }

    async fn replace(&mut self, item: &Item) -> Result<u64> {
        self.collection.upsert(&point(item, self.search.vectors.metric)?).await
    }
}
