//! The clients' wait events, and the server's statistics of its log, its cache and its checkpoints.
//!
//! Any role may read all of it: the waits are those of its own sessions.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use tokio_postgres::{Row, Statement};

use super::connection::{PgConnection, PgServers};
use crate::database::Monitor;
use crate::database::conventions::counters;
use crate::model::Counter::{self, *};
use crate::model::{Counters, WAITS};

/// Under the view `pg_stat_activity`, which also joins two catalogues.
const CLIENTS: &str = "SELECT pid FROM pg_stat_get_activity(NULL) WHERE application_name = $1";
/// Asking keeps a client from its CPU for a moment, and so leaves its session idle. The server
/// therefore looks a little later.
const WAIT_EVENTS: &str = "SELECT wait_event_type, wait_event
    FROM pg_stat_get_activity((SELECT NULL::int FROM pg_sleep(0.001 + random() / 1000)))
    WHERE pid = ANY($1) AND state <> 'disabled'";
const TABLES: &str = "SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = $1 AND relkind IN ('r', 'm')";
const SIZES: &str = "SELECT sum(pg_total_relation_size(id))::float8,
    pg_size_bytes(current_setting('shared_buffers'))::float8 FROM unnest($1::oid[]) id";

/// Each total, with the first and the last version that have it there. `$1` is our tables.
#[rustfmt::skip]
const TOTALS: [(Counter, [i32; 2], &str); 15] = [
    (LogBytes, [12, 99], "CASE WHEN NOT pg_is_in_recovery() THEN pg_current_wal_insert_lsn() - '0/0' END"),
    (LogRecords, [14, 99], "wal_records FROM pg_stat_wal"),
    (LogFlushes, [14, 17], "wal_sync FROM pg_stat_wal"),
    (LogFlushes, [18, 99], "sum(fsyncs) FROM pg_stat_io WHERE object = 'wal'"),
    (Checkpoints, [12, 16], "checkpoints_timed + checkpoints_req FROM pg_stat_bgwriter"),
    (Checkpoints, [17, 99], "num_timed + num_requested FROM pg_stat_checkpointer"),
    (CheckpointPages, [12, 16], "buffers_checkpoint FROM pg_stat_bgwriter"),
    (CheckpointPages, [17, 99], "buffers_written FROM pg_stat_checkpointer"),
    (PageReads, [12, 15], "blks_hit + blks_read FROM pg_stat_database WHERE datname = current_database()"),
    (PageReads, [16, 17], "sum(hits + reads) FROM {queries}"),
    // From 18 on, one of its `reads` may be of many pages.
    (PageReads, [18, 99], "sum(hits + read_bytes / current_setting('block_size')::int) FROM {queries}"),
    (PageMisses, [12, 15], "blks_read FROM pg_stat_database WHERE datname = current_database()"),
    (PageMisses, [16, 17], "sum(reads) FROM {queries}"),
    (PageMisses, [18, 99], "sum(read_bytes) / current_setting('block_size')::int FROM {queries}"),
    (Compactions, [12, 99], "sum(pg_stat_get_autovacuum_count(id)) FROM unnest($1::oid[]) id"),
];
const QUERIES: &str = "pg_stat_io WHERE object = 'relation' AND backend_type IN ('client backend', 'background worker')";

pub struct PgMonitor {
    admin: PgConnection,
    clients: Vec<i32>,
    tables: Vec<u32>,
    wait_events: Statement,
    totals: Statement,
    /// The columns of that.
    columns: Vec<Counter>,
}

pub async fn open(servers: &PgServers, namespace: &str) -> Result<PgMonitor> {
    let admin = servers.admin(0).await?;
    // Each statement is planned once, and none stays behind another session's lock.
    admin
        .batch_execute(
            "SET plan_cache_mode = force_generic_plan; SET jit = off; SET statement_timeout = '3s'",
        )
        .await?;
    let version = "SELECT current_setting('server_version_num')::int / 10000";
    let version: i32 = admin.query_one(version, &[]).await?.try_get(0)?;
    let totals = TOTALS.iter().filter(|(_, [first, last], _)| (first..=last).contains(&&version));
    let columns = Vec::from_iter(totals.clone().map(|(.., sql)| format!("(SELECT {sql})::float8")));
    Ok(PgMonitor {
        clients: admin.query(CLIENTS, &[&namespace]).await?.iter().map(|row| row.get(0)).collect(),
        tables: admin.query(TABLES, &[&namespace]).await?.iter().map(|row| row.get(0)).collect(),
        wait_events: admin.prepare(WAIT_EVENTS).await?,
        totals: admin
            .prepare(&format!("SELECT {}", columns.join(", ")).replace("{queries}", QUERIES))
            .await?,
        columns: totals.map(|total| total.0).collect(),
        admin,
    })
}

/// Absent while the server waits for the client. Version 17 changed the case of some names.
fn wait(kind: Option<&str>, event: &str) -> Option<Counter> {
    let Some(kind) = kind else { return Some(Running) };
    Some(match (kind, event.to_lowercase().as_str()) {
        ("Client", _) => return None,
        ("Lock", "transactionid" | "tuple" | "spectoken") => RowLockWait,
        // It is held only while a file grows.
        ("Lock", "extend") => OtherWait,
        ("Lock", _) => LockWait,
        ("IPC", "syncrep") => ReplicationWait,
        // The lock is held by whoever flushes for all.
        (
            _,
            "walwrite" | "walwritelock" | "walsync" | "walinitwrite" | "walinitsync"
            | "commitdelay",
        ) => FlushWait,
        (
            _,
            "datafileread"
            | "datafileprefetch"
            | "aioiocompletion"
            | "aioiouringexecution"
            | "bufferio",
        ) => DiskReadWait,
        _ => OtherWait,
    })
}

fn numbers(row: &Row, columns: &[Counter]) -> Counters {
    counters(columns.iter().enumerate().map(|(at, counter)| (*counter, row.get(at))))
}

#[async_trait(?Send)]
impl Monitor for PgMonitor {
    async fn counters(&mut self) -> Result<Counters> {
        Ok(numbers(&self.admin.query_one(&self.totals, &[&self.tables]).await?, &self.columns))
    }

    async fn waits(&mut self) -> Result<Counters> {
        let mut all = Counters::new();
        for row in self.admin.query(&self.wait_events, &[&self.clients]).await? {
            if all.is_empty() {
                all.extend(WAITS.map(|(counter, _)| (counter, 0.0)));
            }
            if let Some(wait) =
                wait(row.try_get(0)?, row.try_get::<_, Option<&str>>(1)?.unwrap_or_default())
            {
                *all.entry(wait).or_default() += 1.0;
            }
        }
        Ok(all)
    }

    /// A session reports its numbers at most once a second, and before it ends.
    async fn closing(&mut self) -> Result<Counters> {
        while !self.waits().await?.is_empty() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        let mut all = self.counters().await?;
        let sizes = self.admin.query_one(SIZES, &[&self.tables]).await?;
        all.extend(numbers(&sizes, &[DataBytes, CacheBytes]));
        Ok(all)
    }
}
