//! Documents as records of a table without a schema. A document's id is its record's.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use super::connection::key;
use super::server::{SurrealClient, SurrealServer};
use crate::model::Storage;
use crate::workload::Fields;
use crate::workload::doc::{DocumentClient, DocumentStore};

/// Gives a record the id that its document was written with.
pub fn document(mut record: Value) -> Value {
    if let Some(id) = record.get_mut("id") {
        *id = key(id).into();
    }
    record
}

impl DocumentStore for SurrealServer {
    type Client = SurrealClient;

    fn storage(&self) -> Storage {
        Storage::served("records of a schemaless table", &["the record id"]).with_note(
            "SurrealQL with variables, as JSON; the timed call includes parsing the answer",
        )
    }

    async fn load(
        &self,
        namespace: &str,
        records: impl Iterator<Item = (u64, String)>,
    ) -> Result<()> {
        let rows = records.map(|(_, json)| json);
        self.fill(namespace, "DEFINE TABLE doc", "INSERT INTO doc $rows RETURN NONE", rows).await
    }

    async fn connect(&self, namespace: &str) -> Result<SurrealClient> {
        self.client(namespace).await
    }

    async fn scan(
        &self,
        namespace: &str,
        _copy: usize,
        mut visit: impl FnMut(u64, Result<Fields>),
    ) -> Result<()> {
        self.each(namespace, "*", "doc", |id, record| {
            visit(id, SurrealClient::fields(&document(record)))
        })
        .await
    }
}

impl DocumentClient for SurrealClient {
    type Found = Value;

    async fn read(&mut self, id: u64) -> Result<Option<Value>> {
        let select = "SELECT * FROM type::record('doc', $id)";
        let mut found: Vec<Value> =
            self.connection.query(select, format!(r#"{{"id":{id}}}"#)).await?;
        Ok(found.pop().map(document))
    }

    async fn create(&mut self, _id: u64, json: &str) -> Result<u64> {
        self.connection
            .write("CREATE doc CONTENT $body RETURN id", format!(r#"{{"body":{json}}}"#))
            .await
    }

    async fn update(&mut self, _id: u64, json: &str) -> Result<u64> {
        let update = "UPDATE type::record('doc', $body.id) CONTENT $body RETURN id";
        self.connection.write(update, format!(r#"{{"body":{json}}}"#)).await
    }

    async fn delete(&mut self, id: u64) -> Result<u64> {
        let delete = "DELETE type::record('doc', $id) WHERE version RETURN $before.id";
        self.connection.write(delete, format!(r#"{{"id":{id}}}"#)).await
    }

    fn fields(found: &Value) -> Result<Fields<'_>> {
        Fields::deserialize(found).context("it is not a record")
    }
}
