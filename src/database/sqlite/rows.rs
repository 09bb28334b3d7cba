//! YCSB's records as JSONB, under a text key.

use anyhow::Result;

use super::files::{Files, SqliteClient, WRITERS};
use crate::model::Storage;
use crate::workload::ycsb::{
    Found, Row, RowClient, RowStore, Rows, Scanned, Visit, decoded, from_text, to_json,
};

const INSERT: &str = "INSERT INTO usertable VALUES (?1, jsonb(?2))";
/// The whole record, or the one field that `?2` names.
const SELECT: &str =
    "SELECT key, iif(?2 IS NULL, json(body), json_object(?2, body ->> ?2)) FROM usertable";

impl RowStore for Files {
    type Client = SqliteClient;

    fn storage(&self) -> Storage {
        Storage::embedded("table (key TEXT PRIMARY KEY, body JSONB blob)", &["B-tree on key"])
            .with_note(WRITERS)
    }

    async fn load(&self, namespace: &str, _: bool, rows: Rows<'_>) -> Result<()> {
        let create = "CREATE TABLE usertable (key TEXT PRIMARY KEY, body BLOB NOT NULL)";
        self.fill(namespace, create, INSERT, rows.map(|(key, row)| (key, to_json(&row)))).await
    }

    async fn connect(&self, namespace: &str, _: bool) -> Result<SqliteClient> {
        self.client(namespace).await
    }

    async fn scan(&self, namespace: &str, _copy: usize, visit: Visit<'_>) -> Result<()> {
        self.each_row(namespace, "SELECT key, json(body) FROM usertable", |row| {
            visit(row.get_ref(0)?.as_str()?, from_text(row.get_ref(1)?.as_bytes()?));
            Ok(())
        })
        .await
    }
}

impl SqliteClient {
    fn select(&self, rest: &str, parameters: impl rusqlite::Params) -> Result<Vec<(String, Row)>> {
        let found: Vec<(String, String)> =
            self.rows(&format!("{SELECT} {rest}"), parameters, |row| row.try_into())?;
        found.into_iter().map(|(key, json)| Ok((key, from_text(json.as_bytes())?))).collect()
    }
}

impl RowClient for SqliteClient {
    async fn get(&mut self, key: &str, field: Option<&str>) -> Result<Found> {
        Ok(decoded(self.select("WHERE key = ?1", (key, field))?.pop().map(|(_, row)| row)))
    }

    async fn add(&mut self, key: &str, row: &Row) -> Result<u64> {
        self.write(INSERT, (key, to_json(row))).await
    }

    async fn set(&mut self, key: &str, fields: &Row) -> Result<u64> {
        let update = "UPDATE usertable SET body = jsonb_patch(body, ?2) WHERE key = ?1";
        self.write(update, (key, to_json(fields))).await
    }

    async fn erase(&mut self, key: &str) -> Result<u64> {
        self.write("DELETE FROM usertable WHERE key = ?1", [key]).await
    }

    async fn range(&mut self, from: &str, count: u64, field: Option<&str>) -> Result<Scanned> {
        self.select("WHERE key >= ?1 ORDER BY key LIMIT ?3", (from, field, count)).map(decoded)
    }
}
