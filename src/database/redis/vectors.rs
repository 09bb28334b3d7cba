//! Vectors in a vector set, which is an HNSW graph.

use anyhow::{Context, Result};
use redis::{Cmd, cmd, from_redis_value};
use serde_json::Value;

use super::keys::{BATCH, Keys, RedisWriter};
use crate::model::{Storage, Vectors};
use crate::workload::vector::*;

/// For `FILTER-EF`, whose default is too few candidates for a filter that keeps 1%.
const UNLIMITED: u32 = 1_000_000_000;

pub struct RedisVectorClient {
    writer: RedisWriter,
    key: String,
    search: Search,
}

fn key(namespace: &str) -> String {
    format!("{namespace}:vectors")
}

fn bytes(vector: &Vector) -> Vec<u8> {
    vector.iter().flat_map(|component| component.to_le_bytes()).collect()
}

/// By default a set would keep eight bits of each component.
fn add(key: &str, item: &Item) -> Cmd {
    let mut add = cmd("VADD");
    add.arg(key).arg("FP32").arg(bytes(&item.vector)).arg(item.id).arg("NOQUANT");
    add.arg("M").arg(HNSW_LINKS).arg("EF").arg(HNSW_BUILD_EFFORT);
    add.arg("SETATTR").arg(format!(r#"{{"category":{}}}"#, item.category));
    add
}

impl VectorStore for Keys {
    type Client = RedisVectorClient;
    const INDEXES_AS_IT_LOADS: bool = true;
    const NORMALISES: bool = true;

    fn storage(&self) -> Storage {
        Storage::served("a vector set, not quantised, with the category as an attribute", &[&format!(
                "HNSW (M {HNSW_LINKS}, EF {HNSW_BUILD_EFFORT}), which the load builds"
            )]).with_note("exact is VSIM with TRUTH; a filter has no limit on its candidates; an update is VREM and VADD in a transaction")
    }

    async fn load(
        &self,
        namespace: &str,
        Vectors { dimensions, .. }: Vectors,
        items: impl Iterator<Item = Item>,
    ) -> Result<()> {
        let key = key(namespace);
        self.fill_by(batch(dimensions, BATCH), namespace, items, |batch, items| {
            items.into_iter().for_each(|item| _ = batch.add_command(add(&key, &item)))
        })
        .await
    }

    async fn connect(&self, namespace: &str, search: Search) -> Result<RedisVectorClient> {
        Ok(RedisVectorClient { writer: self.writer(namespace).await?, key: key(namespace), search })
    }

    async fn scan(
        &self,
        namespace: &str,
        dimensions: u32,
        copy: usize,
        visit: Visit<'_>,
    ) -> Result<()> {
        let mut admin = self.caught_up(copy).await?;
        let key = key(namespace);
        let mut from = "-".to_owned();
        loop {
            let names: Vec<String> = admin
                .ask(cmd("VRANGE").arg(&key).arg(&from).arg("+").arg(batch(dimensions, BATCH)))
                .await?;
            let Some(last) = names.last() else { return Ok(()) };
            from = format!("({last}");
            let mut vectors = redis::pipe();
            let mut attributes = redis::pipe();
            for name in &names {
                vectors.cmd("VEMB").arg(&key).arg(name);
                attributes.cmd("VGETATTR").arg(&key).arg(name);
            }
            let vectors: Vec<Vec<f32>> = admin.ask_all(&vectors).await?;
            let attributes: Vec<Option<String>> = admin.ask_all(&attributes).await?;
            for ((name, vector), attributes) in names.iter().zip(vectors).zip(attributes) {
                let attributes =
                    attributes.and_then(|json| serde_json::from_str::<Value>(&json).ok());
                let category = attributes.and_then(|found| found["category"].as_u64());
                // No vector has the id 0.
                visit(
                    name.parse().unwrap_or(0),
                    category.map(|c| (c, vector)).context("it has no category"),
                );
            }
        }
    }
}

impl VectorClient for RedisVectorClient {
    async fn nearest(&mut self, query: &Query) -> Result<Vec<Hit>> {
        let mut search = cmd("VSIM");
        search.arg(&self.key).arg("FP32").arg(bytes(&query.vector));
        search.arg("WITHSCORES").arg("COUNT").arg(self.search.vectors.k);
        match self.search.effort {
            Some(effort) => search.arg("EF").arg(effort),
            None => search.arg("TRUTH"),
        };
        if let Some(category) = query.category {
            search.arg("FILTER").arg(format!(".category == {category}"));
            search.arg("FILTER-EF").arg(UNLIMITED);
        }
        let scored: Vec<(u64, f64)> = self.writer.connection.ask(&search).await?;
        // A score runs from 1 for the same direction to 0 for the opposite.
        Ok(scored
            .into_iter()
            .map(|(id, score)| Hit { id, distance: 2.0 * (1.0 - score) })
            .collect())
    }

    /// `VADD` alone would replace the vector in memory, and tell neither the log nor the replicas.
    async fn replace(&mut self, item: &Item) -> Result<u64> {
        let mut remove = cmd("VREM");
        let all = [
            &cmd("MULTI"),
            remove.arg(&self.key).arg(item.id),
            &add(&self.key, item),
            &cmd("EXEC"),
        ];
        let (removed, added): (bool, bool) = from_redis_value(self.writer.write(&all).await?)?;
        Ok((removed && added).into())
    }
}
