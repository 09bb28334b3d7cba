//! A graph as a document for each vertex, traversed by `$graphLookup`.

use anyhow::{Context, Result};
use bson::{RawArrayBuf, RawDocument, rawdoc};

use super::collections::{Collections, MongoClient};
use crate::model::Storage;
use crate::workload::graph::{DEPTH, GraphClient, GraphStore, Vertices, Visit, Walk};

fn targets(vertex: &RawDocument) -> Result<Vec<u64>> {
    let ids = vertex.get_array("to")?.into_iter();
    ids.map(|id| Ok(id?.as_i64().context("an edge's target is no id")? as u64)).collect()
}

impl GraphStore for Collections {
    type Walker = MongoClient;

    fn graph_storage(&self) -> Storage {
        Storage::served(
            "a document for each vertex, with an array of its edges' targets",
            &["B-tree on _id"],
        )
        .with_note("a traversal looks up all but the last step, and groups those vertices' targets")
    }

    async fn load_graph(&self, namespace: &str, vertices: Vertices<'_>) -> Result<()> {
        let vertex = |(id, targets): (u64, Vec<u64>)| {
            let targets: RawArrayBuf = targets.into_iter().map(|id| id as i64).collect();
            Ok(rawdoc! { "_id": id as i64, "to": targets })
        };
        self.fill(namespace, rawdoc! { "create": namespace }, vertices.map(vertex)).await
    }

    async fn walker(&self, namespace: &str) -> Result<MongoClient> {
        self.client(namespace).await
    }

    async fn scan_graph(&self, namespace: &str, copy: usize, visit: Visit<'_>) -> Result<()> {
        self.each(namespace, copy, |vertex| {
            visit(vertex.get_i64("_id").unwrap_or(0) as u64, targets(vertex));
            Ok(())
        })
        .await
    }
}

impl GraphClient for MongoClient {
    async fn walk(&mut self, walk: Walk, from: u64) -> Result<Vec<u64>> {
        let collection = self.collection.as_str();
        let start = rawdoc! { "_id": from as i64 };
        let command = match walk {
            Walk::Neighbors => {
                rawdoc! { "find": collection, "filter": start, "limit": 1, "singleBatch": true }
            }
            Walk::Traverse => rawdoc! {
                "aggregate": collection,
                "pipeline": [
                    { "$match": start },
                    // Its depth 0 is the start.
                    { "$graphLookup": {
                        "from": collection, "startWith": "$_id", "connectFromField": "to",
                        "connectToField": "_id", "as": "near", "maxDepth": DEPTH as i32 - 1,
                    } },
                    { "$project": { "_id": 0, "to": "$near.to" } },
                    { "$unwind": "$to" },
                    { "$unwind": "$to" },
                    { "$group": { "_id": null, "to": { "$addToSet": "$to" } } },
                ],
                "cursor": {},
            },
        };
        Ok(self.rows(command, targets).await?.concat())
    }
}
