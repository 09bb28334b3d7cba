//! Time series as one table of points.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;

use super::connection::PgServers;
use super::row::Row;
use super::tables::{CopyValue, Tables, explain};
use super::wire::{Statement, Wire};
use crate::model::{QueryPlan, Storage};
use crate::workload::series::*;

pub struct PgSeriesClient {
    connection: Wire,
    append: Statement,
    /// In the order of `Ask`.
    queries: Vec<Statement>,
}

pub async fn missing(servers: &PgServers) -> Result<Option<String>> {
    let query = "SELECT FROM pg_proc WHERE proname = 'date_bin'";
    let found = servers.admin(0).await?.query(query, &[]).await?;
    Ok(found.is_empty().then(|| "the server has no date_bin, which came with PostgreSQL 14".into()))
}

fn statement(namespace: &str, ask: Ask) -> String {
    let points = format!("FROM {namespace}.points WHERE series = $1 AND at >= $2 AND at < $3");
    match ask {
        Ask::Range => format!("SELECT * {points} ORDER BY at, id"),
        Ask::Latest => format!("SELECT * {points} ORDER BY at DESC, id DESC LIMIT 1"),
        Ask::Window => format!(
            "SELECT date_bin('{WINDOW_MS} ms', at, 'epoch'), count(*), sum(value)::bigint, min(value), max(value)
             {points} GROUP BY 1 ORDER BY 1"
        ),
    }
}

fn time(ms: i64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(ms as u64)
}

fn milliseconds(row: &Row, column: usize) -> Result<i64> {
    Ok(row.try_get::<SystemTime>(column)?.duration_since(UNIX_EPOCH)?.as_millis() as i64)
}

fn point(row: &Row) -> Result<Point> {
    Ok(Point {
        id: row.try_get(0)?,
        series: row.try_get(1)?,
        time: milliseconds(row, 2)?,
        value: row.try_get(3)?,
    })
}

fn window(row: &Row) -> Result<Window> {
    let number = |column| row.try_get(column);
    Ok(Window {
        start: milliseconds(row, 0)?,
        count: number(1)?,
        sum: number(2)?,
        min: number(3)?,
        max: number(4)?,
    })
}

impl SeriesStore for Tables {
    type Client = PgSeriesClient;

    fn storage(&self) -> Storage {
        Storage::served(
            "table (id bigint, series bigint, at timestamptz, value bigint)",
            &["B-tree on series, at and id, which includes value"],
        )
    }

    async fn load(&self, namespace: &str, points: impl Iterator<Item = Point>) -> Result<()> {
        let definition = format!(
            "(id bigint NOT NULL, series bigint NOT NULL, at timestamptz NOT NULL, value bigint NOT NULL);
             CREATE INDEX by_time ON {namespace}.points (series, at, id) INCLUDE (value)"
        );
        let row = |point: Point| -> [CopyValue; 4] {
            [
                Box::new(point.id),
                Box::new(point.series),
                Box::new(time(point.time)),
                Box::new(point.value),
            ]
        };
        self.fill(namespace, "points", &definition, points.map(row)).await
    }

    async fn connect(&self, namespace: &str) -> Result<PgSeriesClient> {
        let mut connection = self.0.client(namespace).await?;
        let queries = connection.prepare_all(Ask::ALL.map(|ask| statement(namespace, ask))).await?;
        let append = format!("INSERT INTO {namespace}.points VALUES ($1, $2, $3, $4)");
        Ok(PgSeriesClient { append: connection.prepare(&append).await?, queries, connection })
    }

    async fn explain(&self, namespace: &str, query: Query) -> Result<Option<QueryPlan>> {
        let admin = self.0.admin(0).await?;
        let sql = statement(namespace, query.ask);
        explain(&admin, &sql, &[&query.series, &time(query.from), &time(query.to)]).await
    }

    async fn scan(&self, namespace: &str, copy: usize, mut visit: impl FnMut(Point)) -> Result<()> {
        self.each_row(copy, &format!("SELECT * FROM {namespace}.points"), |row| {
            point(row).map(&mut visit)
        })
        .await
    }
}

impl SeriesClient for PgSeriesClient {
    async fn append(&mut self, point: Point) -> Result<u64> {
        self.connection
            .write(&self.append, &[&point.id, &point.series, &time(point.time), &point.value])
            .await
    }

    async fn query(&mut self, Query { ask, series, from, to }: Query) -> Result<Rows> {
        let rows = self
            .connection
            .query(&self.queries[ask as usize], &[&series, &time(from), &time(to)])
            .await?;
        match ask {
            Ask::Window => rows.iter().map(window).collect::<Result<_>>().map(Rows::Windows),
            _ => rows.iter().map(point).collect::<Result<_>>().map(Rows::Points),
        }
    }
}
