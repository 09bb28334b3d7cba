//! YCSB's records in a table without a schema, with the key as the record's id.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::server::{BATCH, SurrealClient, SurrealServer};
use crate::model::Storage;
use crate::workload::ycsb::{
    Found, Row, RowClient, RowStore, Rows, Scanned, Visit, decoded, from_json, to_json,
};

const RECORD: &str = "type::record('usertable', $key)";

/// A key is letters and digits, so JSON gives its id as `usertable:key`, with no quoting.
fn keyed(mut record: Value) -> (String, Result<Row>) {
    let id = record.as_object_mut().and_then(|fields| fields.remove("id")).unwrap_or_default();
    let key = id.as_str().and_then(|id| id.strip_prefix("usertable:")).unwrap_or_default();
    (key.into(), from_json(record))
}

impl RowStore for SurrealServer {
    type Client = SurrealClient;

    fn storage(&self) -> Storage {
        Storage::served(
            "records of a schemaless table, with the key as their id",
            &["the record id"],
        )
        .with_note("an update is a MERGE")
    }

    async fn load(&self, namespace: &str, _: bool, rows: Rows<'_>) -> Result<()> {
        let records = rows.map(|(key, mut row)| {
            row.push(("id".into(), key));
            to_json(&row)
        });
        let insert = "INSERT INTO usertable $rows RETURN NONE";
        self.fill(namespace, "DEFINE TABLE usertable", insert, records).await
    }

    async fn connect(&self, namespace: &str, _: bool) -> Result<SurrealClient> {
        self.client(namespace).await
    }

    async fn scan(&self, namespace: &str, _copy: usize, visit: Visit<'_>) -> Result<()> {
        let mut admin = self.admin(namespace).await?;
        let mut from = "usertable";
        let mut last = None;
        loop {
            let select = format!("SELECT * FROM {from} LIMIT {BATCH}");
            let records: Vec<Value> = admin.query(&select, json!({ "key": last.take() })).await?;
            for (key, row) in records.into_iter().map(keyed) {
                visit(&key, row);
                last = Some(key);
            }
            let Some(key) = &last else { return Ok(()) };
            anyhow::ensure!(
                key.starts_with("user"),
                "there is an extra record, whose id is not one of ours"
            );
            from = "type::record('usertable', $key>..)";
        }
    }
}

impl SurrealClient {
    async fn select(
        &mut self,
        from: &str,
        key: &str,
        field: Option<&str>,
    ) -> Result<Vec<(String, Row)>> {
        let fields = field.map_or("*".into(), |field| format!("id, `{field}`"));
        let select = format!("SELECT {fields} FROM {from}");
        let records: Vec<Value> = self.connection.query(&select, json!({ "key": key })).await?;
        records
            .into_iter()
            .map(keyed)
            .map(|(key, row)| Ok((key, row.context("it is not a record")?)))
            .collect()
    }

    async fn store(&mut self, statement: &str, key: &str, row: &Row) -> Result<u64> {
        self.connection
            .write(statement, format!(r#"{{"key":"{key}","row":{}}}"#, to_json(row)))
            .await
    }
}

impl RowClient for SurrealClient {
    async fn get(&mut self, key: &str, field: Option<&str>) -> Result<Found> {
        Ok(decoded(self.select(RECORD, key, field).await?.pop().map(|(_, row)| row)))
    }

    async fn add(&mut self, key: &str, row: &Row) -> Result<u64> {
        self.store(&format!("CREATE {RECORD} CONTENT $row RETURN id"), key, row).await
    }

    async fn set(&mut self, key: &str, fields: &Row) -> Result<u64> {
        self.store(&format!("UPDATE {RECORD} MERGE $row RETURN id"), key, fields).await
    }

    async fn erase(&mut self, key: &str) -> Result<u64> {
        self.store(&format!("DELETE {RECORD} WHERE id RETURN $before.id"), key, &Row::new()).await
    }

    async fn range(&mut self, from: &str, count: u64, field: Option<&str>) -> Result<Scanned> {
        let records = format!("type::record('usertable', $key..) LIMIT {count}");
        self.select(&records, from, field).await.map(decoded)
    }
}
