//! A queue as a table, from which consumers claim rows with `SKIP LOCKED`.

use anyhow::Result;

use super::tables::Tables;
use super::wire::{Statement, Wire};
use crate::model::Storage;
use crate::workload::queue::{Delivery, QueueClient, QueueStore};

pub struct PgQueueClient {
    connection: Wire,
    publish: Statement,
    receive: Statement,
    acknowledge: Statement,
}

impl QueueStore for Tables {
    type Client = PgQueueClient;

    fn storage(&self) -> Storage {
        Storage::served(
            "table (id bigint PRIMARY KEY, claimed boolean, body bytea)",
            &["B-tree on id", "B-tree on the id of unclaimed rows"],
        )
        .with_note("an insert, an update with SKIP LOCKED and a delete, each its own transaction")
    }

    /// Others may take all the rows that a statement sees, while theirs are too new for it. So a
    /// function looks again, as a broker would wait. It gives up after about ten seconds.
    async fn create(&self, namespace: &str) -> Result<()> {
        let table = format!("{namespace}.messages");
        let create = format!(
            "CREATE SCHEMA {namespace};
             CREATE TABLE {table} (
                id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
                claimed boolean NOT NULL DEFAULT false,
                body bytea NOT NULL);
             CREATE INDEX by_turn ON {table} (id) WHERE NOT claimed;
             CREATE FUNCTION {namespace}.receive() RETURNS SETOF {table} LANGUAGE plpgsql AS $$ BEGIN
                FOR look IN 0..140 LOOP
                    RETURN QUERY UPDATE {table} SET claimed = true WHERE id = (
                        SELECT id FROM {table} WHERE NOT claimed ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
                        RETURNING *;
                    EXIT WHEN FOUND;
                    PERFORM pg_sleep(look / 1000.0);
                END LOOP;
             END $$"
        );
        Ok(self.0.admin(0).await?.batch_execute(&create).await?)
    }

    async fn connect(&self, namespace: &str) -> Result<PgQueueClient> {
        let mut connection = self.0.client(namespace).await?;
        let table = format!("{namespace}.messages");
        // Statistics call the table tiny, while its dead rows grow until the next vacuum.
        connection.simple("SET enable_seqscan = off", false).await?;
        Ok(PgQueueClient {
            publish: connection.prepare(&format!("INSERT INTO {table} (body) VALUES ($1)")).await?,
            receive: connection
                .prepare(&format!("SELECT id, body FROM {namespace}.receive()"))
                .await?,
            acknowledge: connection.prepare(&format!("DELETE FROM {table} WHERE id = $1")).await?,
            connection,
        })
    }

    async fn held(&self, namespace: &str, copy: usize) -> Result<u64> {
        let query = format!("SELECT count(*) FROM {namespace}.messages");
        Ok(self.caught_up(copy).await?.query_one(&query, &[]).await?.try_get::<_, i64>(0)? as u64)
    }
}

impl QueueClient for PgQueueClient {
    type Receipt = i64;

    async fn publish(&mut self, body: &[u8]) -> Result<u64> {
        self.connection.write(&self.publish, &[&body]).await
    }

    async fn receive(&mut self) -> Result<Option<Delivery<i64>>> {
        let row = self.connection.query_opt(&self.receive, &[]).await?;
        self.connection.warnings.unless_warned()?;
        row.map(|row| Ok(Delivery { receipt: row.try_get(0)?, body: row.try_get(1)? })).transpose()
    }

    async fn acknowledge(&mut self, id: &i64) -> Result<u64> {
        self.connection.write(&self.acknowledge, &[id]).await
    }
}
