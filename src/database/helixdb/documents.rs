//! Documents as text in a property of a node.

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;

use super::server::{BATCH, HelixClient, HelixServer, RESENT};
use super::traversal::{KEY, Traversal};
use crate::model::Storage;
use crate::workload::Fields;
use crate::workload::doc::{DocumentClient, DocumentStore};

const DOC: &str = "doc";

#[derive(Deserialize)]
pub struct DocumentNode {
    key: u64,
    doc: String,
}

impl DocumentStore for HelixServer {
    type Client = HelixClient;

    fn storage(&self) -> Storage {
        Storage::served("a node with the JSON text in a property", &["unique, on its key"])
            .with_note(RESENT)
    }

    async fn load(
        &self,
        namespace: &str,
        records: impl Iterator<Item = (u64, String)>,
    ) -> Result<()> {
        let rows = records.map(|(id, json)| json!({ KEY: id, DOC: json }));
        self.fill(namespace, &[DOC], BATCH, rows).await.map(drop)
    }

    async fn connect(&self, namespace: &str) -> Result<HelixClient> {
        self.client(namespace).await
    }

    async fn scan(
        &self,
        namespace: &str,
        _copy: usize,
        mut visit: impl FnMut(u64, Result<Fields>),
    ) -> Result<()> {
        let each = |page: Vec<DocumentNode>| {
            page.iter().for_each(|node| visit(node.key, HelixClient::fields(node)))
        };
        self.each(namespace, BATCH, |nodes| nodes.values(&[KEY, DOC]), each).await
    }
}

impl DocumentClient for HelixClient {
    type Found = DocumentNode;

    async fn read(&mut self, id: u64) -> Result<Option<DocumentNode>> {
        let mut found: Vec<_> = self.ask(self.node(id).values(&[KEY, DOC])).await?;
        Ok(found.pop())
    }

    async fn create(&mut self, id: u64, json: &str) -> Result<u64> {
        let properties =
            json!([[KEY, { "value": { "i64": id } }], [DOC, { "value": { "string": json } }]]);
        let add =
            Traversal::start("add_n", json!({ "label": self.label, "properties": properties }));
        self.write(&[add.just("count")]).await
    }

    async fn update(&mut self, id: u64, json: &str) -> Result<u64> {
        self.write(&[self.node(id).set(DOC, json!({ "string": json }))]).await
    }

    /// A drop gives nothing back, so the same transaction counts first.
    async fn delete(&mut self, id: u64) -> Result<u64> {
        self.write(&[self.node(id).just("count"), self.node(id).just("drop")]).await
    }

    fn fields(found: &DocumentNode) -> Result<Fields<'_>> {
        Fields::parse(found.doc.as_bytes())
    }

    fn verbatim(found: &DocumentNode) -> Option<&[u8]> {
        Some(found.doc.as_bytes())
    }
}
