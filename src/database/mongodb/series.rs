//! Time series in a time-series collection.

use anyhow::Result;
use bson::{DateTime, RawArrayBuf, RawDocument, RawDocumentBuf, rawdoc};

use super::collections::{Collections, MongoClient};
use crate::model::{QueryPlan, Storage};
use crate::workload::series::*;

fn encode(point: Point) -> RawDocumentBuf {
    rawdoc! { "_id": point.id, "series": point.series, "at": DateTime::from_millis(point.time), "value": point.value }
}

fn point(row: &RawDocument) -> Result<Point> {
    let time = row.get_datetime("at")?.timestamp_millis();
    Ok(Point {
        id: row.get_i64("_id")?,
        series: row.get_i64("series")?,
        time,
        value: row.get_i64("value")?,
    })
}

fn window(row: &RawDocument) -> Result<Window> {
    Ok(Window {
        start: row.get_datetime("_id")?.timestamp_millis(),
        count: row.get_i32("count")?.into(),
        sum: row.get_i64("sum")?,
        min: row.get_i64("min")?,
        max: row.get_i64("max")?,
    })
}

fn command(collection: &str, Query { ask, series, from, to }: Query) -> RawDocumentBuf {
    let [from, to] = [from, to].map(DateTime::from_millis);
    let matching = rawdoc! { "$match": { "series": series, "at": { "$gte": from, "$lt": to } } };
    let rest = match ask {
        Ask::Range => vec![rawdoc! { "$sort": { "at": 1, "_id": 1 } }],
        Ask::Latest => vec![rawdoc! { "$sort": { "at": -1, "_id": -1 } }, rawdoc! { "$limit": 1 }],
        Ask::Window => vec![
            rawdoc! { "$group": {
                "_id": { "$dateTrunc": { "date": "$at", "unit": "minute", "binSize": WINDOW_MS / 60_000 } },
                "count": { "$sum": 1 },
                "sum": { "$sum": "$value" },
                "min": { "$min": "$value" },
                "max": { "$max": "$value" },
            } },
            rawdoc! { "$sort": { "_id": 1 } },
        ],
    };
    let pipeline: RawArrayBuf = [matching].into_iter().chain(rest).collect();
    rawdoc! { "aggregate": collection, "pipeline": pipeline, "cursor": { "batchSize": MOST_POINTS as i32 } }
}

impl SeriesStore for Collections {
    type Client = MongoClient;

    fn storage(&self) -> Storage {
        Storage::served(
            "time-series collection with the granularity of seconds, and the series as its metadata",
            &["the server's own on series and time, over buckets"],
        )
    }

    async fn load(&self, namespace: &str, points: impl Iterator<Item = Point>) -> Result<()> {
        let create = rawdoc! {
            "create": namespace,
            "timeseries": { "timeField": "at", "metaField": "series", "granularity": "seconds" },
        };
        self.fill(namespace, create, points.map(encode).map(Ok)).await
    }

    async fn connect(&self, namespace: &str) -> Result<MongoClient> {
        self.client(namespace).await
    }

    async fn explain(&self, namespace: &str, query: Query) -> Result<Option<QueryPlan>> {
        self.plan_of(command(namespace, query)).await
    }

    async fn scan(&self, namespace: &str, copy: usize, mut visit: impl FnMut(Point)) -> Result<()> {
        self.each(namespace, copy, |row| point(row).map(&mut visit)).await
    }
}

impl SeriesClient for MongoClient {
    async fn append(&mut self, point: Point) -> Result<u64> {
        self.insert(encode(point)).await
    }

    async fn query(&mut self, query: Query) -> Result<Rows> {
        let command = command(&self.collection, query);
        match query.ask {
            Ask::Window => self.rows(command, window).await.map(Rows::Windows),
            _ => self.rows(command, point).await.map(Rows::Points),
        }
    }
}
