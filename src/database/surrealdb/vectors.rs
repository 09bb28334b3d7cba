//! Vectors as arrays in records.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::connection::key;
use super::server::{BATCH, SurrealClient, SurrealServer};
use crate::model::{Metric, QueryPlan, Storage, Vectors, revealed};
use crate::workload::vector::*;

pub struct SurrealVectorClient {
    client: SurrealClient,
    statement: String,
}

#[derive(Deserialize)]
struct Neighbor {
    id: Value,
    distance: f64,
}

fn distance(metric: Metric) -> &'static str {
    match metric {
        Metric::Cosine => "COSINE",
        Metric::L2 => "EUCLIDEAN",
        Metric::Dot => "INNER_PRODUCT",
    }
}

fn statement(search: Search) -> String {
    let k = search.vectors.k;
    let how =
        search.effort.map_or(distance(search.vectors.metric).into(), |effort| effort.to_string());
    let filter = if search.filtered { "AND category = $category" } else { "" };
    format!(
        "SELECT id, vector::distance::knn() AS distance FROM item WHERE embedding <|{k}, {how}|> $vector {filter}"
    )
}

fn variables(query: &Query) -> Value {
    json!({ "vector": query.vector.as_slice(), "category": query.category })
}

/// Each line of a plan begins with its step, and the rest may quote the query.
fn outline(plan: QueryPlan) -> QueryPlan {
    let step = |line: &str| {
        let name = line.split_whitespace().next()?;
        let index = ["by_embedding", "by_category"].into_iter().find(|index| line.contains(index));
        let index = index.map(|index| format!(" using {index}")).unwrap_or_default();
        name.chars().all(|c| c.is_ascii_alphabetic()).then(|| format!("{name}{index}"))
    };
    QueryPlan::outline(&Vec::from_iter(revealed(&plan.text).lines().filter_map(step)))
}

impl VectorStore for SurrealServer {
    type Client = SurrealVectorClient;

    fn storage(&self) -> Storage {
        Storage::served(
            "records with a category and an array of floats",
            &[
                &format!("the case's own: HNSW of F32 (M {HNSW_LINKS}, EFC {HNSW_BUILD_EFFORT})"),
                "in filtered, an index on category",
            ],
        )
        .with_note("vectors travel as JSON")
    }

    async fn load(
        &self,
        namespace: &str,
        Vectors { dimensions, .. }: Vectors,
        items: impl Iterator<Item = Item>,
    ) -> Result<()> {
        let row = |item: Item| {
            json!({ "id": item.id, "category": item.category, "embedding": item.vector.as_slice() })
                .to_string()
        };
        let insert = "INSERT INTO item $rows RETURN NONE";
        self.fill_by(
            batch(dimensions, BATCH),
            namespace,
            "DEFINE TABLE item",
            insert,
            items.map(row),
        )
        .await
    }

    async fn index(&self, namespace: &str, search: Search, _: u64) -> Result<()> {
        let (dimensions, distance) = (search.vectors.dimensions, distance(search.vectors.metric));
        let mut define = format!(
            "DEFINE INDEX by_embedding ON item FIELDS embedding
             HNSW DIMENSION {dimensions} DIST {distance} TYPE F32 M {HNSW_LINKS} EFC {HNSW_BUILD_EFFORT}"
        );
        if search.filtered {
            // The server filters through an index only if the field has a type.
            define += "; DEFINE FIELD category ON item TYPE int;
                       DEFINE INDEX by_category ON item FIELDS category";
        }
        self.admin(namespace).await?.query::<Value>(&define, "{}").await.map(drop)
    }

    async fn connect(&self, namespace: &str, search: Search) -> Result<SurrealVectorClient> {
        Ok(SurrealVectorClient {
            client: self.client(namespace).await?,
            statement: statement(search),
        })
    }

    async fn explain(
        &self,
        namespace: &str,
        search: Search,
        query: &Query,
    ) -> Result<Option<QueryPlan>> {
        let plan = self.plan(namespace, &statement(search), variables(query)).await?;
        Ok(if search.private { plan.map(outline) } else { plan })
    }

    async fn scan(
        &self,
        namespace: &str,
        dimensions: u32,
        _copy: usize,
        visit: Visit<'_>,
    ) -> Result<()> {
        self.each_by(batch(dimensions, BATCH), namespace, "*", "item", |id, row| {
            let vector = Vec::deserialize(&row["embedding"]).ok();
            visit(id, row["category"].as_u64().zip(vector).context("it is no item"))
        })
        .await
    }
}

impl VectorClient for SurrealVectorClient {
    async fn nearest(&mut self, query: &Query) -> Result<Vec<Hit>> {
        let rows: Vec<Neighbor> =
            self.client.connection.query(&self.statement, variables(query)).await?;
        Ok(rows.into_iter().map(|row| Hit { id: key(&row.id), distance: row.distance }).collect())
    }

    async fn replace(&mut self, item: &Item) -> Result<u64> {
        let update = "UPDATE type::record('item', $id) SET embedding = $vector RETURN id";
        self.client
            .connection
            .write(update, json!({ "id": item.id, "vector": item.vector.as_slice() }))
            .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outline_has_steps_and_indexes_and_no_component() {
        let text = "Project [ctx: Db]\n  KnnScan [index: by_embedding, vector: [0.25f,\n0.5f ]]";
        let plan = outline(QueryPlan::quoted(true, text));
        assert_eq!((&*plan.text, plan.uses_index), ("Project\nKnnScan using by_embedding", true));
    }
}
