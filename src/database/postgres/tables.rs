//! What all families share. A namespace is a schema.

use std::error::Error;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::types::ToSql;

use super::connection::{PgConnection, PgServers};
use super::row::Row;
use crate::database::Endpoints;
use crate::model::QueryPlan;
use crate::workload::Store;

/// Tells a row of `pg_stat_activity` from every other that there has been.
pub const BACKEND: &str = "pid || ' ' || extract(epoch FROM backend_start)";
/// Tables that dropping a schema would take, whole or a column of them, and that are not its own.
const ENTANGLED: &str = "
    WITH ours AS (SELECT oid, nspowner FROM pg_namespace WHERE nspname = $1)
    SELECT count(*) FROM ours, pg_class c WHERE relkind IN ('r', 'p') AND relpersistence <> 't' AND
    CASE WHEN relnamespace = ours.oid THEN NOT pg_has_role(nspowner, relowner, 'MEMBER')
    ELSE c.oid IN (
        SELECT attrelid FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
        WHERE typnamespace IN (SELECT oid FROM ours)
        UNION SELECT inhrelid FROM pg_inherits JOIN pg_class p ON p.oid = inhparent
        WHERE p.relnamespace IN (SELECT oid FROM ours)) END";

pub struct Tables(pub PgServers);

pub type Converted<T> = Result<T, Box<dyn Error + Sync + Send>>;
pub type CopyValue<'a> = Box<dyn ToSql + Sync + 'a>;

impl Tables {
    pub fn at(endpoints: &Endpoints) -> Result<Tables> {
        PgServers::at(endpoints).map(Tables)
    }

    /// Makes a schema with a table, which the rest of `definition` may add to, and fills that.
    pub async fn fill<const COLUMNS: usize>(
        &self,
        namespace: &str,
        table: &str,
        definition: &str,
        rows: impl Iterator<Item = [CopyValue<'static>; COLUMNS]>,
    ) -> Result<()> {
        let admin = self.0.admin(0).await?;
        let table = format!("{namespace}.{table}");
        let create = format!("CREATE SCHEMA {namespace}; CREATE TABLE {table} {definition}");
        admin.batch_execute(&create).await?;
        let all = admin.prepare(&format!("SELECT * FROM {table}")).await?;
        let types: Vec<_> = all.columns().iter().map(|column| column.type_().clone()).collect();
        let sink = admin.copy_in(&format!("COPY {table} FROM STDIN (FORMAT binary)")).await?;
        let mut writer = pin!(BinaryCopyInWriter::new(sink, &types));
        for row in rows {
            writer.as_mut().write(&row.each_ref().map(Box::as_ref)).await?;
        }
        // Otherwise autovacuum would do this during the measurement. An empty table is left
        // alone: statistics that say so would fix a sequential scan into the prepared statements.
        if writer.finish().await? > 0 {
            admin.batch_execute(&format!("VACUUM (ANALYZE) {table}")).await?;
        }
        Ok(())
    }

    /// A connection whose long statement ends when it is dropped, so that the schema can go too.
    pub async fn builder(&self) -> Result<PgConnection> {
        let admin = self.0.admin(0).await?;
        // Not every version and platform has this.
        let _ = admin.batch_execute("SET client_connection_check_interval = '500ms'").await;
        Ok(admin)
    }

    /// Streams a query's rows from a copy, once that has caught up.
    pub async fn each_row(
        &self,
        copy: usize,
        query: &str,
        mut visit: impl FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        let mut wire = self.caught_up(copy).await?.into_wire().await?;
        let statement = wire.prepare(query).await?;
        wire.each(&statement, &[], |row| visit(&row)).await.map(drop)
    }

    /// Those of a namespace's clients of which `condition` holds. No other session is asked it.
    pub async fn count_clients(&self, namespace: &str, condition: &str) -> Result<u32> {
        let backends: Vec<String> = {
            let all = self.0.backends.lock().expect("no holder can panic");
            all.iter()
                .filter(|(of, _)| of == namespace)
                .map(|(_, backend)| backend.clone())
                .collect()
        };
        let query = format!(
            "SELECT count(*) FILTER (WHERE {condition}) FROM pg_stat_activity
                 WHERE application_name = $1 OR {BACKEND} = ANY($2)"
        );
        let admin = self.0.admin(0).await?;
        Ok(admin.query_one(&query, &[&namespace, &backends]).await?.get::<_, i64>(0) as u32)
    }

    /// Writes out what a load has left, on every node, or that would go on while measuring.
    pub async fn checkpoint(&self) -> Result<()> {
        for server in 0..self.0.names.len() {
            self.caught_up(server).await?.batch_execute("CHECKPOINT").await?;
        }
        Ok(())
    }

    pub async fn caught_up(&self, copy: usize) -> Result<PgConnection> {
        let admin = self.0.admin(copy).await?;
        if copy > 0 {
            let waited = self.catch_up(&admin).await;
            waited.with_context(|| format!("{} did not catch up", self.0.names[copy]))?;
        }
        Ok(admin)
    }

    /// Waits until a standby has applied all that the primary has flushed.
    async fn catch_up(&self, standby: &PgConnection) -> Result<()> {
        let primary = self.0.admin(0).await?;
        let flushed: String =
            primary.query_one("SELECT pg_current_wal_flush_lsn()::text", &[]).await?.get(0);
        let query = "SELECT pg_last_wal_replay_lsn() >= $1::text::pg_lsn WHERE pg_is_in_recovery()";
        loop {
            match standby.query_opt(query, &[&flushed]).await?.and_then(|row| row.get(0)) {
                Some(true) => return Ok(()),
                Some(false) => tokio::time::sleep(Duration::from_millis(50)).await,
                None => bail!("it is not a standby"),
            }
        }
    }
}

/// The indexes that serve queries have names that begin with `by_`.
pub async fn explain(
    connection: &PgConnection,
    sql: &str,
    parameters: &[&(dyn ToSql + Sync)],
) -> Result<Option<QueryPlan>> {
    let rows = connection.query(&format!("EXPLAIN (COSTS OFF) {sql}"), parameters).await?;
    // A line may hold a whole vector.
    let lines = rows.iter().map(|row| format!("{:.160}", row.get::<_, &str>(0)));
    let text = lines.collect::<Vec<_>>().join("\n");
    Ok(Some(QueryPlan::quoted(text.contains(" by_"), &text)))
}

/// The same without the conditions, which quote the parameters.
pub async fn outline(
    connection: &PgConnection,
    sql: &str,
    parameters: &[&(dyn ToSql + Sync)],
) -> Result<QueryPlan> {
    // This format escapes a line break in a value, so no value can pass for a field.
    let rows = connection.query(&format!("EXPLAIN (FORMAT YAML) {sql}"), parameters).await?;
    let mut steps: Vec<String> = Vec::new();
    for line in rows.iter().flat_map(|row| row.get::<_, &str>(0).lines()) {
        let field = line.trim_start_matches([' ', '-']).split_once(": ");
        match (field.map(|(name, value)| (name, value.trim_matches('"'))), steps.last_mut()) {
            (Some(("Node Type", node)), _) => steps.push(node.into()),
            (Some(("Index Name", index)), Some(step)) => *step += &format!(" using {index}"),
            _ => {}
        }
    }
    Ok(QueryPlan::outline(&steps))
}

impl Store for Tables {
    fn copies(&self) -> Vec<String> {
        self.0.names.clone()
    }

    async fn connections(&self, namespace: &str) -> Result<u32> {
        self.count_clients(namespace, "true").await
    }

    async fn remove(&self, namespace: &str) -> Result<()> {
        let admin = self.0.admin(0).await?;
        if !self.0.are_ours {
            let entangled: i64 = admin.query_one(ENTANGLED, &[&namespace]).await?.get(0);
            ensure!(
                entangled == 0,
                "tables that are not dbassay's are in the schema or depend on it, and would be damaged"
            );
        }
        Ok(admin.batch_execute(&format!("DROP SCHEMA IF EXISTS {namespace} CASCADE")).await?)
    }
}
