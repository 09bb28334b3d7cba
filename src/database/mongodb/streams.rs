//! Streams as one collection, whose key refuses a revision that is taken.

use anyhow::Result;
use bson::spec::BinarySubtype;
use bson::{Binary, RawDocument, RawDocumentBuf, rawdoc};

use super::collections::{Collections, MongoClient};
use super::errors::has_number;
use crate::model::Storage;
use crate::workload::stream::{Events, PAGE, Place, StreamClient, StreamStore, Visit};

const DUPLICATE_KEY: i32 = 11000;

/// Keys compare field by field, so the one index that a collection must have serves the reads too.
fn key(at: Place) -> RawDocumentBuf {
    rawdoc! { "stream": at.stream as i64, "revision": at.revision as i64 }
}

fn encode(at: Place, bytes: Vec<u8>) -> RawDocumentBuf {
    rawdoc! { "_id": key(at), "body": Binary { subtype: BinarySubtype::Generic, bytes } }
}

fn decode(event: &RawDocument) -> Result<(Place, &[u8])> {
    let key = event.get_document("_id")?;
    let at =
        Place { stream: key.get_i64("stream")? as u64, revision: key.get_i64("revision")? as u64 };
    Ok((at, event.get_binary("body")?.bytes))
}

impl StreamStore for Collections {
    type Client = MongoClient;

    fn storage(&self) -> Storage {
        Storage::served("collection of events, with stream and revision as _id", &["B-tree on _id"])
            .with_note("a stale append is refused as a duplicate key")
    }

    async fn load(&self, namespace: &str, events: Events<'_>) -> Result<()> {
        let events = events.map(|(at, body)| Ok(encode(at, body)));
        self.fill(namespace, rawdoc! { "create": namespace }, events).await
    }

    async fn connect(&self, namespace: &str) -> Result<MongoClient> {
        self.client(namespace).await
    }

    async fn scan(&self, namespace: &str, copy: usize, visit: Visit<'_>) -> Result<()> {
        self.each(namespace, copy, |event| decode(event).map(|(at, body)| visit(at, body))).await
    }
}

impl StreamClient for MongoClient {
    async fn append(&mut self, at: Place, body: &[u8]) -> Result<bool> {
        match self.insert(encode(at, body.into())).await {
            Err(error) if has_number(&error, DUPLICATE_KEY) => Ok(false),
            inserted => Ok(inserted? == 1),
        }
    }

    async fn read(&mut self, from: Place) -> Result<Vec<(u64, Vec<u8>)>> {
        let next = Place { stream: from.stream + 1, revision: 0 };
        let find = rawdoc! {
            "find": self.collection.as_str(),
            "filter": { "_id": { "$gte": key(from), "$lt": key(next) } },
            "sort": { "_id": 1 },
            "limit": PAGE as i32,
        };
        self.rows(find, |event| decode(event).map(|(at, body)| (at.revision, body.into()))).await
    }
}
