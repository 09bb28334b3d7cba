//! Vectors through pgvector.

use std::fmt::Debug;

use anyhow::{Context, Result};
use bytes::{BufMut, BytesMut};
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};

use super::connection::{PgConnection, PgServers};
use super::tables::{Converted, CopyValue, Tables, explain, outline};
use super::wire::{Statement, Wire};
use crate::model::{Metric, QueryPlan, Storage, Vectors};
use crate::workload::vector::*;

/// Where pgvector's type and operators are.
const SCHEMA: &str =
    "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'";
/// Iterative scans came with 0.8.
const USABLE: &str =
    "SELECT FROM pg_extension WHERE extname = 'vector' AND extversion !~ '^0[.][0-7][.]'";
/// More than HNSW needs beside each vector while it builds.
const BUILD_BYTES: u64 = 1024;
/// Within a container's shared memory.
const MOST_BUILD_BYTES: u64 = 900 << 20;

pub struct PgVectorClient {
    connection: Wire,
    nearest: Statement,
    replace: Statement,
}

/// dbassay installs no extension on a user's server, where it touches only a schema of its own.
pub async fn missing(servers: &PgServers) -> Result<Option<String>> {
    let found = servers.admin(0).await?.query_opt(USABLE, &[]).await?;
    let reason =
        "the database does not have pgvector 0.8 or newer; CREATE EXTENSION vector adds it";
    Ok(found.is_none().then(|| reason.into()))
}

async fn schema(connection: &PgConnection) -> Result<String> {
    Ok(connection.query_opt(SCHEMA, &[]).await?.context("pgvector is not installed")?.get(0))
}

/// What pgvector's manual advises. The two rules meet at a million rows.
fn lists(search: Search, items: u64) -> u64 {
    // Eight give a sweep its six points. The usual case keeps the index that its results have had.
    let least = if search.vectors == Vectors::USUAL && !search.private { 2 } else { 8 };
    (items / 1000).min(items.isqrt()).clamp(least, 32_768)
}

/// The `maintenance_work_mem` that a build can use.
fn build_bytes(search: Search, items: u64) -> u64 {
    let each = search.vectors.bytes() + BUILD_BYTES;
    // IVFFlat fails without room for a sample of 10,000 or more, each with a bound for every list.
    let lists = lists(search, items);
    let sample = (50 * lists).max(10_000) * (each + 4 * lists) + 3 * lists * each;
    let least = if search.method == Method::IvfFlat { sample } else { 0 };
    (items * each).max(least).min(MOST_BUILD_BYTES)
}

/// The operator, and the class of an index that serves it.
fn operator(metric: Metric) -> (&'static str, &'static str) {
    match metric {
        Metric::Cosine => ("<=>", "vector_cosine_ops"),
        Metric::L2 => ("<->", "vector_l2_ops"),
        Metric::Dot => ("<#>", "vector_ip_ops"),
    }
}

/// The planner misjudges which index serves a filter better, so the sweep tries both. Each `+ 0`
/// hides the other one from it.
fn statement(namespace: &str, search: Search) -> String {
    let plain = format!("embedding {} $1", operator(search.vectors.metric).0);
    let (distance, filter) = match (search.filtered, search.method) {
        (false, _) => (plain, ""),
        (true, Method::Exact) => (format!("({plain}) + 0"), "WHERE category = $2"),
        (true, _) => (plain, "WHERE category + 0 = $2"),
    };
    let k = search.vectors.k;
    format!(
        "SELECT id, {distance} AS distance FROM {namespace}.vectors {filter} ORDER BY distance LIMIT {k}"
    )
}

fn parameters<'a>(
    vector: &'a Binary<&Vector>,
    category: &'a Option<i32>,
) -> Vec<&'a (dyn ToSql + Sync)> {
    [vector as _].into_iter().chain(category.iter().map(|category| category as _)).collect()
}

impl Tables {
    /// Its settings end with it.
    async fn searcher(&self, application: &str, search: Search) -> Result<PgConnection> {
        let connection = self.0.connect(0, application).await?;
        // The clients keep the CPUs busy already, and starting workers costs more than a scan.
        let mut settings = format!(
            "SET max_parallel_workers_per_gather = 0; SET search_path = {};",
            schema(&connection).await?
        );
        if let Some(effort) = search.effort {
            settings += &format!("SET {} = {effort};", self.effort(search, 0).0);
        }
        // The case is about an index, also where the planner would rather scan the table.
        if search.effort.is_some() || search.filtered {
            settings += "SET enable_seqscan = off;";
        }
        // A filter, dead rows or a small list would otherwise leave an answer short.
        settings += match search.method {
            Method::Hnsw if search.filtered || search.updated => {
                "SET hnsw.iterative_scan = relaxed_order"
            }
            Method::IvfFlat => "SET ivfflat.iterative_scan = relaxed_order",
            _ => "",
        };
        connection.batch_execute(&settings).await?;
        Ok(connection)
    }
}

impl VectorStore for Tables {
    type Client = PgVectorClient;
    const FILTERS_EXACTLY: bool = true;

    fn storage(&self) -> Storage {
        Storage::served("table (id bigint PRIMARY KEY, category int, embedding vector(dimensions))", &[&format!(
                    "the case's own: HNSW (m {HNSW_LINKS}, ef_construction {HNSW_BUILD_EFFORT}), or IVFFlat with a list for 1,000 rows, up to their square root"
                ), "in filtered, B-tree on category"]).with_note("all but exact have enable_seqscan off, and all but exact and hnsw scan iteratively; filtered goes through HNSW or the B-tree, whichever the sweep finds faster")
    }

    fn effort(&self, search: Search, items: u64) -> (&'static str, u32) {
        match search.method {
            Method::IvfFlat => ("ivfflat.probes", lists(search, items) as u32),
            _ => ("hnsw.ef_search", 1000),
        }
    }

    async fn load(
        &self,
        namespace: &str,
        Vectors { dimensions, .. }: Vectors,
        items: impl Iterator<Item = Item>,
    ) -> Result<()> {
        let admin = self.0.admin(0).await?;
        if self.0.are_ours {
            admin.batch_execute("CREATE EXTENSION IF NOT EXISTS vector").await?;
        }
        let vector = format!("{}.vector({dimensions})", schema(&admin).await?);
        let definition =
            format!("(id bigint PRIMARY KEY, category int NOT NULL, embedding {vector} NOT NULL)");
        let row = |item: Item| -> [CopyValue; 3] {
            [
                Box::new(item.id as i64),
                Box::new(item.category as i32),
                Box::new(Binary(item.vector)),
            ]
        };
        self.fill(namespace, "vectors", &definition, items.map(row)).await
    }

    async fn index(&self, namespace: &str, search: Search, items: u64) -> Result<()> {
        let admin = self.builder().await?;
        // As pgvector advises, the build gets room for its graph, up to the size of the cache.
        let room = "SELECT set_config('maintenance_work_mem', greatest(
                pg_size_bytes(current_setting('maintenance_work_mem')),
                least(pg_size_bytes(current_setting('shared_buffers')) * 3 / 4, $1::bigint)) / 1024 || 'kB', false)";
        // A parallel build takes it all as shared memory, of which a user's server may have less.
        if self.0.are_ours {
            admin.execute(room, &[&(build_bytes(search, items) as i64)]).await?;
        }
        let (kind, options) = match search.method {
            Method::IvfFlat => ("ivfflat", format!("lists = {}", lists(search, items))),
            _ => ("hnsw", format!("m = {HNSW_LINKS}, ef_construction = {HNSW_BUILD_EFFORT}")),
        };
        let class = operator(search.vectors.metric).1;
        let column = format!("embedding {}.{class}", schema(&admin).await?);
        let create = format!(
            "CREATE INDEX by_embedding ON {namespace}.vectors USING {kind} ({column}) WITH ({options})"
        );
        if search.filtered {
            let create = format!("CREATE INDEX by_category ON {namespace}.vectors (category)");
            admin.batch_execute(&create).await?;
        }
        Ok(admin.batch_execute(&create).await?)
    }

    async fn connect(&self, namespace: &str, search: Search) -> Result<PgVectorClient> {
        let mut connection = self.searcher(namespace, search).await?.into_wire().await?;
        let replace = format!("UPDATE {namespace}.vectors SET embedding = $2 WHERE id = $1");
        Ok(PgVectorClient {
            nearest: connection.prepare(&statement(namespace, search)).await?,
            replace: connection.prepare(&replace).await?,
            connection,
        })
    }

    async fn explain(
        &self,
        namespace: &str,
        search: Search,
        query: &Query,
    ) -> Result<Option<QueryPlan>> {
        let vector = Binary(&query.vector);
        let category = query.category.map(|category| category as i32);
        let connection = self.searcher("dbassay", search).await?;
        let (sql, parameters) = (statement(namespace, search), parameters(&vector, &category));
        match search.private {
            true => outline(&connection, &sql, &parameters).await.map(Some),
            false => explain(&connection, &sql, &parameters).await,
        }
    }

    async fn scan(&self, namespace: &str, _: u32, copy: usize, visit: Visit<'_>) -> Result<()> {
        let query = format!("SELECT id, category, embedding::real[] FROM {namespace}.vectors");
        self.each_row(copy, &query, |row| {
            let item = (row.try_get::<i32>(1)? as u64, row.try_get(2)?);
            visit(row.unsigned(0)?, Ok(item));
            Ok(())
        })
        .await
    }
}

impl VectorClient for PgVectorClient {
    async fn nearest(&mut self, query: &Query) -> Result<Vec<Hit>> {
        let vector = Binary(&query.vector);
        let category = query.category.map(|category| category as i32);
        let rows = self.connection.query(&self.nearest, &parameters(&vector, &category)).await?;
        rows.iter().map(|row| Ok(Hit { id: row.unsigned(0)?, distance: row.try_get(1)? })).collect()
    }

    async fn replace(&mut self, item: &Item) -> Result<u64> {
        self.connection.write(&self.replace, &[&(item.id as i64), &Binary(&item.vector)]).await
    }
}

/// On the wire, a `vector` is its length, two unused bytes and its components.
#[derive(Debug)]
struct Binary<V>(V);

impl<V: AsRef<[f32]> + Debug> ToSql for Binary<V> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        let components = self.0.as_ref();
        out.put_u16(components.len() as u16);
        out.put_u16(0);
        components.iter().for_each(|component| out.put_f32(*component));
        Ok(IsNull::No)
    }

    /// An extension's type has no fixed number.
    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
