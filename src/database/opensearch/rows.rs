//! YCSB's records as the `_source` of an index.

use anyhow::{Result, bail};
use reqwest::Method;
use serde_json::json;

use super::answers::SearchHit;
use super::indexes::{IndexClient, Indexes};
use crate::model::{INVENTORY, Storage};
use crate::workload::ycsb::{
    Found, Row, RowClient, RowStore, Rows, Scanned, Visit, decoded, from_json, from_text, to_json,
};

pub const NO_SCAN: &str = "a search sees only what was refreshed, so a scan could not be current";

impl RowStore for Indexes {
    type Client = IndexClient;

    fn storage(&self) -> Storage {
        let note = "an update is a partial document, which the server itself merges again after a conflict";
        crate::workload::doc::DocumentStore::storage(self).with_note(note)
    }

    async fn load(&self, namespace: &str, _: bool, rows: Rows<'_>) -> Result<()> {
        let records = rows.map(|(key, row)| (json!({ "_id": key }), to_json(&row)));
        self.fill(namespace, json!({}), records).await
    }

    async fn connect(&self, namespace: &str, _: bool) -> Result<IndexClient> {
        self.client(namespace).await
    }

    async fn scan(&self, namespace: &str, copy: usize, visit: Visit<'_>) -> Result<()> {
        self.each_hit(namespace, copy, |SearchHit { id, source }| {
            visit(&id, from_json(source));
            Ok(())
        })
        .await
    }
}

impl RowClient for IndexClient {
    async fn get(&mut self, key: &str, field: Option<&str>) -> Result<Found> {
        let only = field.map(|field| format!("&_source_includes={field}")).unwrap_or_default();
        self.source(key, &only).await?.map(|json| from_text(&json)).transpose().map(decoded)
    }

    async fn add(&mut self, key: &str, row: &Row) -> Result<u64> {
        self.add_new(key, to_json(row)).await
    }

    /// Without the retries, two updates of a hot key would fail one of them.
    async fn set(&mut self, key: &str, fields: &Row) -> Result<u64> {
        let path =
            format!("{}/_update/{key}?retry_on_conflict={}", self.index, INVENTORY.bounds.clients);
        let body = format!(r#"{{"doc":{},"detect_noop":false}}"#, to_json(fields));
        self.write(Method::POST, &path, body, "updated").await
    }

    async fn erase(&mut self, key: &str) -> Result<u64> {
        self.remove(key).await
    }

    async fn range(&mut self, _: &str, _: u64, _: Option<&str>) -> Result<Scanned> {
        bail!(NO_SCAN)
    }
}
