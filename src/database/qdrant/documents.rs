//! Documents as the payloads of points that have no vector, and the queries of those.

use anyhow::{Result, bail};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::collections::{BATCH, Collection, Collections, Points};
use crate::model::{QueryPlan, Storage};
use crate::workload::Fields;
use crate::workload::doc::{DocumentClient, DocumentStore};
use crate::workload::query::{Query, QueryClient, QueryStore, RECORD_LIMIT, Rows};

/// The server sorts by one key, so `order` has a document's number above its id, which takes these.
const ID_BITS: u32 = 42;
/// A lookup has no limit, but a request needs one.
const MOST_MATCHES: usize = 10_000;

#[derive(Deserialize)]
pub struct DocumentPoint {
    id: u64,
    payload: Payload,
}

#[derive(Deserialize)]
struct Payload {
    doc: Box<RawValue>,
}

fn point(id: u64, json: &str, is_ordered: bool) -> Result<String> {
    let order = match is_ordered {
        true => format!(r#","order":{}"#, Fields::parse(json.as_bytes())?.number << ID_BITS | id),
        false => String::new(),
    };
    Ok(format!(r#"{{"id":{id},"vector":{{}},"payload":{{"doc":{json}{order}}}}}"#))
}

impl DocumentStore for Collections {
    type Client = Collection;

    fn storage(&self) -> Storage {
        Storage::served("the payload of a point with no vector", &["id"])
            .with_note("create and update are upserts, and no answer counts the points")
    }

    async fn load(
        &self,
        namespace: &str,
        records: impl Iterator<Item = (u64, String)>,
    ) -> Result<()> {
        let points = records.map(|(id, json)| point(id, &json, self.is_ordered));
        self.fill(namespace, json!({ "vectors": {} }), BATCH, points).await
    }

    async fn connect(&self, namespace: &str) -> Result<Collection> {
        self.client(namespace).await
    }

    async fn scan(
        &self,
        namespace: &str,
        copy: usize,
        mut visit: impl FnMut(u64, Result<Fields>),
    ) -> Result<()> {
        let each = |point: DocumentPoint| visit(point.id, Collection::fields(&point));
        self.each(namespace, copy, BATCH, each).await
    }
}

impl DocumentClient for Collection {
    type Found = DocumentPoint;

    async fn read(&mut self, id: u64) -> Result<Option<DocumentPoint>> {
        let mut found: Vec<_> =
            self.post("points", format!(r#"{{"ids":[{id}],"with_payload":true}}"#)).await?;
        Ok(found.pop())
    }

    async fn create(&mut self, id: u64, json: &str) -> Result<u64> {
        self.upsert(&point(id, json, self.is_ordered)?).await
    }

    async fn update(&mut self, id: u64, json: &str) -> Result<u64> {
        self.create(id, json).await
    }

    async fn delete(&mut self, id: u64) -> Result<u64> {
        self.write(Method::POST, "points/delete", format!(r#"{{"points":[{id}]}}"#)).await
    }

    fn fields(found: &DocumentPoint) -> Result<Fields<'_>> {
        Fields::parse(found.payload.doc.get().as_bytes())
    }
}

impl QueryStore for Collections {
    fn indexed_storage(&self) -> Storage {
        DocumentStore::storage(self).with_indexes(&[
            "integer on number",
            "integer on a key of number and id",
            "text on text",
        ])
    }

    async fn index(&self, namespace: &str) -> Result<()> {
        let admin = self.on(0, namespace)?;
        admin
            .index("doc.number", json!({ "type": "integer", "lookup": true, "range": false }))
            .await?;
        admin.index("order", json!({ "type": "integer", "lookup": false, "range": true })).await?;
        admin.index("doc.text", json!({ "type": "text", "tokenizer": "whitespace" })).await
    }

    async fn explain(&self, _: &str, _: &Query) -> Result<Option<QueryPlan>> {
        Ok(None)
    }
}

impl QueryClient for Collection {
    async fn query(&mut self, query: &Query) -> Result<Rows<DocumentPoint>> {
        let matching = |key, wanted| json!({ "must": [{ "key": key, "match": wanted }] });
        let scroll = match query {
            Query::Lookup { number } => {
                json!({ "filter": matching("doc.number", json!({ "value": number })), "limit": MOST_MATCHES })
            }
            Query::Range { from } => {
                json!({ "order_by": { "key": "order", "start_from": from << ID_BITS }, "limit": RECORD_LIMIT })
            }
            Query::Search { words } => {
                json!({ "filter": matching("doc.text", json!({ "text": words.join(" ") })), "limit": RECORD_LIMIT })
            }
            Query::Complex { .. } => bail!("Qdrant has no sum"),
        };
        let found: Points<_> = self.post("points/scroll", scroll).await?;
        Ok(Rows::Records(found.points))
    }
}
