//! Queries: `find` through a compound or a text index, and an aggregation pipeline.

use anyhow::Result;
use bson::{RawDocument, RawDocumentBuf, rawdoc};

use super::collections::{Collections, MongoClient};
use crate::model::{QueryPlan, Storage};
use crate::workload::doc::DocumentStore;
use crate::workload::query::{
    GROUP_LIMIT, Group, Query, QueryClient, QueryStore, RECORD_LIMIT, Rows,
};

impl QueryStore for Collections {
    fn indexed_storage(&self) -> Storage {
        self.storage().with_indexes(&[
            "B-tree on (number, _id)",
            "text index on text, with no stemming and no stop words",
        ])
    }

    async fn index(&self, namespace: &str) -> Result<()> {
        let create = rawdoc! {
            "createIndexes": namespace,
            "indexes": [
                { "name": "by_number", "key": { "number": 1, "_id": 1 } },
                { "name": "by_text", "key": { "text": "text" }, "default_language": "none" },
            ],
        };
        self.loader(namespace).await?.write(create).await.map(drop)
    }

    async fn explain(&self, namespace: &str, query: &Query) -> Result<Option<QueryPlan>> {
        self.plan_of(command(namespace, query)).await
    }
}

impl QueryClient for MongoClient {
    async fn query(&mut self, query: &Query) -> Result<Rows<RawDocumentBuf>> {
        let command = command(&self.collection, query);
        match query {
            Query::Complex { .. } => self.rows(command, group).await.map(Rows::Groups),
            _ => self.rows(command, |row| Ok(row.to_owned())).await.map(Rows::Records),
        }
    }
}

fn command(collection: &str, query: &Query) -> RawDocumentBuf {
    match query {
        Query::Lookup { number } => rawdoc! {
            "find": collection,
            "filter": { "number": *number as i64 },
            // A first batch would otherwise end at 101 records.
            "batchSize": i32::MAX,
        },
        Query::Range { from } => rawdoc! {
            "find": collection,
            "filter": { "number": { "$gte": *from as i64 } },
            "sort": { "number": 1, "_id": 1 },
            "limit": RECORD_LIMIT as i32,
        },
        Query::Search { words } => {
            // Bare words are alternatives, and quoted ones must all be there.
            let search = match &words[..] {
                [word] => word.clone(),
                _ => format!("\"{}\"", words.join("\" \"")),
            };
            rawdoc! {
                "find": collection,
                "filter": { "$text": { "$search": search } },
                "limit": RECORD_LIMIT as i32,
            }
        }
        Query::Complex { from, to } => rawdoc! {
            "aggregate": collection,
            "pipeline": [
                { "$match": { "number": { "$gte": *from as i64, "$lt": *to as i64 } } },
                { "$group": { "_id": "$category", "count": { "$sum": 1 }, "sum": { "$sum": "$number" } } },
                { "$sort": { "count": -1, "_id": 1 } },
                { "$limit": GROUP_LIMIT as i32 },
            ],
            "cursor": {},
        },
    }
}

fn group(row: &RawDocument) -> Result<Group> {
    Ok(Group {
        category: row.get_str("_id")?.into(),
        count: row.get_i32("count")? as u64,
        sum: row.get_i64("sum")? as u64,
    })
}
