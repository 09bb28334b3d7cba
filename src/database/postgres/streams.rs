//! Streams as one table, whose key refuses a revision that is taken.

use anyhow::Result;

use super::tables::{CopyValue, Tables};
use super::wire::{Statement, Wire};
use crate::model::Storage;
use crate::workload::stream::{Events, PAGE, Place, StreamClient, StreamStore, Visit};

const COLUMNS: &str =
    "(stream bigint, revision bigint, body bytea NOT NULL, PRIMARY KEY (stream, revision))";

pub struct PgStreamClient {
    connection: Wire,
    append: Statement,
    read: Statement,
}

impl StreamStore for Tables {
    type Client = PgStreamClient;

    fn storage(&self) -> Storage {
        Storage::served(
            "table (stream bigint, revision bigint, body bytea)",
            &["unique B-tree on stream and revision"],
        )
        .with_note("an append is an insert that does nothing on a conflict")
    }

    async fn load(&self, namespace: &str, events: Events<'_>) -> Result<()> {
        let row = |(at, body): (Place, Vec<u8>)| -> [CopyValue; 3] {
            [Box::new(at.stream as i64), Box::new(at.revision as i64), Box::new(body)]
        };
        self.fill(namespace, "events", COLUMNS, events.map(row)).await
    }

    async fn connect(&self, namespace: &str) -> Result<PgStreamClient> {
        let mut connection = self.0.client(namespace).await?;
        let append =
            format!("INSERT INTO {namespace}.events VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
        let read = format!(
            "SELECT revision, body FROM {namespace}.events WHERE stream = $1 AND revision >= $2 ORDER BY revision LIMIT {PAGE}"
        );
        Ok(PgStreamClient {
            append: connection.prepare(&append).await?,
            read: connection.prepare(&read).await?,
            connection,
        })
    }

    async fn scan(&self, namespace: &str, copy: usize, visit: Visit<'_>) -> Result<()> {
        let query = format!("SELECT stream, revision, body FROM {namespace}.events");
        self.each_row(copy, &query, |row| {
            let at = Place { stream: row.unsigned(0)?, revision: row.unsigned(1)? };
            visit(at, row.try_get(2)?);
            Ok(())
        })
        .await
    }
}

impl StreamClient for PgStreamClient {
    async fn append(&mut self, at: Place, body: &[u8]) -> Result<bool> {
        let stream = at.stream as i64;
        let revision = at.revision as i64;
        Ok(self.connection.write(&self.append, &[&stream, &revision, &body]).await? == 1)
    }

    async fn read(&mut self, from: Place) -> Result<Vec<(u64, Vec<u8>)>> {
        let stream = from.stream as i64;
        let rows = self.connection.query(&self.read, &[&stream, &(from.revision as i64)]).await?;
        rows.iter().map(|row| Ok((row.unsigned(0)?, row.try_get(1)?))).collect()
    }
}
