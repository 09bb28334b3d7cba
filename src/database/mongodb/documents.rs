//! Documents as BSON.

use anyhow::Result;
use bson::{RawDocumentBuf, rawdoc};

use super::collections::{Collections, MongoClient};
use super::connection::documents_in;
use super::record::{decode, encode};
use crate::model::Storage;
use crate::workload::Fields;
use crate::workload::doc::{DocumentClient, DocumentStore};

impl DocumentStore for Collections {
    type Client = MongoClient;

    fn storage(&self) -> Storage {
        let note = "the timed call includes parsing a write's JSON text and writing it as raw BSON, \
                    and copying each document that is read out of its reply; decoding that is not timed";
        Storage::served("collection of BSON documents, with the id as _id", &["B-tree on _id"])
            .with_note(note)
    }

    async fn load(
        &self,
        namespace: &str,
        records: impl Iterator<Item = (u64, String)>,
    ) -> Result<()> {
        let documents = records.map(|(_, json)| encode(&json));
        self.fill(namespace, rawdoc! { "create": namespace }, documents).await
    }

    async fn connect(&self, namespace: &str) -> Result<MongoClient> {
        self.client(namespace).await
    }

    async fn scan(
        &self,
        namespace: &str,
        copy: usize,
        mut visit: impl FnMut(u64, Result<Fields>),
    ) -> Result<()> {
        self.each(namespace, copy, |record| {
            // No record has the id 0, so one with a key of another type counts as extra.
            visit(record.get_i64("_id").unwrap_or(0) as u64, decode(record));
            Ok(())
        })
        .await
    }
}

impl DocumentClient for MongoClient {
    type Found = RawDocumentBuf;

    async fn read(&mut self, id: u64) -> Result<Option<RawDocumentBuf>> {
        let find = rawdoc! {
            "find": self.collection.as_str(),
            "filter": { "_id": id as i64 },
            "limit": 1,
            "singleBatch": true,
        };
        let batch = self.connection.answer(find).await?;
        Ok(documents_in(&batch)?.next().transpose()?.map(ToOwned::to_owned))
    }

    async fn create(&mut self, _id: u64, json: &str) -> Result<u64> {
        self.insert(encode(json)?).await
    }

    async fn update(&mut self, id: u64, json: &str) -> Result<u64> {
        let update = rawdoc! { "q": { "_id": id as i64 }, "u": encode(json)? };
        self.write(rawdoc! { "update": self.collection.as_str(), "updates": [update] }).await
    }

    async fn delete(&mut self, id: u64) -> Result<u64> {
        let delete = rawdoc! { "q": { "_id": id as i64 }, "limit": 1 };
        self.write(rawdoc! { "delete": self.collection.as_str(), "deletes": [delete] }).await
    }

    fn fields(found: &RawDocumentBuf) -> Result<Fields<'_>> {
        decode(found)
    }
}
