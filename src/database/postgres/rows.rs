//! YCSB's records as `jsonb`, under a text key.

use anyhow::Result;
use tokio_postgres::Statement;

use super::connection::PgConnection;
use super::documents::Jsonb;
use super::tables::{CopyValue, Tables};
use crate::model::Storage;
use crate::workload::ycsb::{
    Found, Row, RowClient, RowStore, Rows, Scanned, Visit, from_text, to_json,
};

/// The whole record, or the one field that `$2` names.
const BODY: &str =
    "CASE WHEN $2::text IS NULL THEN body ELSE jsonb_build_object($2, body -> $2) END";

pub struct PgRowClient {
    connection: PgConnection,
    get: Statement,
    add: Statement,
    set: Statement,
    erase: Statement,
    range: Statement,
    /// The fields of the next write.
    encoded: Jsonb<String>,
}

fn fields(row: &tokio_postgres::Row) -> Result<Row> {
    from_text(row.try_get::<_, Jsonb<&[u8]>>(0)?.0)
}

impl RowStore for Tables {
    type Client = PgRowClient;

    fn storage(&self) -> Storage {
        Storage::served("table (key text PRIMARY KEY, body jsonb)", &["B-tree on key"])
            .with_note("the server merges an update into the record")
    }

    async fn load(&self, namespace: &str, _: bool, rows: Rows<'_>) -> Result<()> {
        let row =
            |(key, row)| -> [CopyValue; 2] { [Box::new(key), Box::new(Jsonb(to_json(&row)))] };
        let columns = r#"(key text COLLATE "C" PRIMARY KEY, body jsonb NOT NULL)"#;
        self.fill(namespace, "usertable", columns, rows.map(row)).await
    }

    async fn connect(&self, namespace: &str, _: bool) -> Result<PgRowClient> {
        let connection = self.0.connect(0, namespace).await?;
        let table = format!("{namespace}.usertable");
        let prepare = async |sql: String| connection.prepare(&sql).await;
        Ok(PgRowClient {
            get: prepare(format!("SELECT {BODY} FROM {table} WHERE key = $1")).await?,
            add: prepare(format!("INSERT INTO {table} VALUES ($1, $2)")).await?,
            set: prepare(format!("UPDATE {table} SET body = body || $2 WHERE key = $1")).await?,
            erase: prepare(format!("DELETE FROM {table} WHERE key = $1")).await?,
            range: prepare(format!(
                "SELECT {BODY}, key FROM {table} WHERE key >= $1 ORDER BY key LIMIT $3"
            ))
            .await?,
            encoded: Jsonb(String::new()),
            connection,
        })
    }

    async fn scan(&self, namespace: &str, copy: usize, visit: Visit<'_>) -> Result<()> {
        self.each_row(copy, &format!("SELECT body, key FROM {namespace}.usertable"), |row| {
            visit(row.try_get(1)?, fields(row));
            Ok(())
        })
        .await
    }
}

impl RowClient for PgRowClient {
    fn encode(&mut self, fields: &Row) {
        self.encoded = Jsonb(to_json(fields));
    }

    async fn add(&mut self, key: &str, _: &Row) -> Result<u64> {
        self.connection.write(&self.add, &[&key, &self.encoded]).await
    }

    async fn set(&mut self, key: &str, _: &Row) -> Result<u64> {
        self.connection.write(&self.set, &[&key, &self.encoded]).await
    }

    async fn erase(&mut self, key: &str) -> Result<u64> {
        self.connection.write(&self.erase, &[&key]).await
    }

    async fn get(&mut self, key: &str, field: Option<&str>) -> Result<Found> {
        let row = self.connection.query_opt(&self.get, &[&key, &field]).await?;
        Ok(Box::new(move || row.as_ref().map(fields).transpose()))
    }

    async fn range(&mut self, from: &str, count: u64, field: Option<&str>) -> Result<Scanned> {
        let rows = self.connection.query(&self.range, &[&from, &field, &(count as i64)]).await?;
        Ok(Box::new(move || rows.iter().map(|row| Ok((row.try_get(1)?, fields(row)?))).collect()))
    }
}
