//! Documents as JSONB in a table keyed by row id.

use anyhow::Result;
use rusqlite::OptionalExtension;

use super::files::{Files, SqliteClient, WRITERS};
use crate::model::Storage;
use crate::workload::Fields;
use crate::workload::doc::{DocumentClient, DocumentStore};

pub const CREATE: &str = "CREATE TABLE documents (id INTEGER PRIMARY KEY, body BLOB NOT NULL)";
pub const INSERT: &str = "INSERT INTO documents VALUES (?1, jsonb(?2))";

impl DocumentStore for Files {
    type Client = SqliteClient;

    fn storage(&self) -> Storage {
        Storage::embedded("table (id INTEGER PRIMARY KEY, body JSONB blob)", &["row id"])
            .with_note(WRITERS)
    }

    async fn load(
        &self,
        namespace: &str,
        records: impl Iterator<Item = (u64, String)>,
    ) -> Result<()> {
        self.fill(namespace, CREATE, INSERT, records).await
    }

    async fn connect(&self, namespace: &str) -> Result<SqliteClient> {
        self.client(namespace).await
    }

    async fn scan(
        &self,
        namespace: &str,
        _copy: usize,
        mut visit: impl FnMut(u64, Result<Fields>),
    ) -> Result<()> {
        self.each_row(namespace, "SELECT id, json(body) FROM documents", |row| {
            visit(row.get::<_, i64>(0)? as u64, Fields::parse(row.get_ref(1)?.as_bytes()?));
            Ok(())
        })
        .await
    }
}

impl DocumentClient for SqliteClient {
    type Found = String;

    async fn read(&mut self, id: u64) -> Result<Option<String>> {
        let mut statement =
            self.connection.prepare_cached("SELECT json(body) FROM documents WHERE id = ?1")?;
        Ok(statement.query_row([id], |row| row.get(0)).optional()?)
    }

    async fn create(&mut self, id: u64, json: &str) -> Result<u64> {
        self.write(INSERT, (id, json)).await
    }

    async fn update(&mut self, id: u64, json: &str) -> Result<u64> {
        self.write("UPDATE documents SET body = jsonb(?2) WHERE id = ?1", (id, json)).await
    }

    async fn delete(&mut self, id: u64) -> Result<u64> {
        self.write("DELETE FROM documents WHERE id = ?1", [id]).await
    }

    fn fields(found: &String) -> Result<Fields<'_>> {
        Fields::parse(found.as_bytes())
    }

    fn verbatim(found: &String) -> Option<&[u8]> {
        Some(found.as_bytes())
    }
}
