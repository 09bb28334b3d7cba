//! Streams as one table, whose key refuses a revision that is taken.

use anyhow::Result;

use super::files::{Files, SqliteClient, WRITERS};
use crate::model::Storage;
use crate::workload::stream::{Events, PAGE, Place, StreamClient, StreamStore, Visit};

const APPEND: &str = "INSERT INTO events VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
const READ: &str = "SELECT revision, body FROM events WHERE stream = ?1 AND revision >= ?2 ORDER BY revision LIMIT ?3";

impl StreamStore for Files {
    type Client = SqliteClient;

    fn storage(&self) -> Storage {
        Storage::embedded(
            "table (stream, revision, body blob)",
            &["unique B-tree on stream and revision"],
        )
        .with_note(WRITERS)
    }

    async fn load(&self, namespace: &str, events: Events<'_>) -> Result<()> {
        let create = "CREATE TABLE events (stream INTEGER, revision INTEGER, body BLOB NOT NULL, PRIMARY KEY (stream, revision))";
        let rows = events.map(|(at, body)| (at.stream, at.revision, body));
        self.fill(namespace, create, APPEND, rows).await
    }

    async fn connect(&self, namespace: &str) -> Result<SqliteClient> {
        self.client(namespace).await
    }

    async fn scan(&self, namespace: &str, _copy: usize, visit: Visit<'_>) -> Result<()> {
        self.each_row(namespace, "SELECT * FROM events", |row| {
            let at = Place { stream: row.get(0)?, revision: row.get(1)? };
            visit(at, row.get_ref(2)?.as_bytes()?);
            Ok(())
        })
        .await
    }
}

impl StreamClient for SqliteClient {
    async fn append(&mut self, at: Place, body: &[u8]) -> Result<bool> {
        Ok(self.write(APPEND, (at.stream, at.revision, body)).await? == 1)
    }

    async fn read(&mut self, from: Place) -> Result<Vec<(u64, Vec<u8>)>> {
        self.rows(READ, (from.stream, from.revision, PAGE), |row| row.try_into())
    }
}
