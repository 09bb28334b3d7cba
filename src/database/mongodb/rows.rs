//! YCSB's records as BSON, with the key as `_id`.

use anyhow::{Context, Result};
use mongodb::bson::raw::CString;
use mongodb::bson::{RawDocument, RawDocumentBuf, rawdoc};

use super::collections::{Collections, MongoClient};
use crate::model::Storage;
use crate::workload::ycsb::{Found, Row, RowClient, RowStore, Rows, Scanned, Visit, decoded};

fn with_fields(mut document: RawDocumentBuf, row: &Row) -> Result<RawDocumentBuf> {
    for (name, value) in row {
        document.append(CString::try_from(name.as_str())?, value.as_str());
    }
    Ok(document)
}

fn fields(document: &RawDocument) -> Result<Row> {
    let mut row = Row::new();
    for element in document {
        let (name, value) = element?;
        if name.as_str() != "_id" {
            row.push((name.as_str().into(), value.as_str().context("a field is no text")?.into()));
        }
    }
    Ok(row)
}

impl RowStore for Collections {
    type Client = MongoClient;

    fn storage(&self) -> Storage {
        Storage::served("collection of BSON documents, with the key as _id", &["B-tree on _id"])
            .with_note("an update is a $set")
    }

    async fn load(&self, namespace: &str, _: bool, rows: Rows<'_>) -> Result<()> {
        let documents = rows.map(|(key, row)| with_fields(rawdoc! { "_id": key }, &row));
        self.fill(namespace, rawdoc! { "create": namespace }, documents).await
    }

    async fn connect(&self, namespace: &str, _: bool) -> Result<MongoClient> {
        self.client(namespace).await
    }

    async fn scan(&self, namespace: &str, copy: usize, visit: Visit<'_>) -> Result<()> {
        self.each(namespace, copy, |document| {
            visit(document.get_str("_id").unwrap_or_default(), fields(document));
            Ok(())
        })
        .await
    }
}

impl MongoClient {
    async fn find(
        &self,
        mut find: RawDocumentBuf,
        field: Option<&str>,
    ) -> Result<Vec<(String, Row)>> {
        if let Some(field) = field {
            let mut projection = RawDocumentBuf::new();
            projection.append(CString::try_from(field)?, 1);
            find.append(CString::try_from("projection")?, projection);
        }
        self.rows(find, |document| Ok((document.get_str("_id")?.into(), fields(document)?))).await
    }
}

impl RowClient for MongoClient {
    async fn get(&mut self, key: &str, field: Option<&str>) -> Result<Found> {
        let find = rawdoc! { "find": self.collection.as_str(), "filter": { "_id": key }, "limit": 1, "singleBatch": true };
        Ok(decoded(self.find(find, field).await?.pop().map(|(_, row)| row)))
    }

    async fn add(&mut self, key: &str, row: &Row) -> Result<u64> {
        self.insert(with_fields(rawdoc! { "_id": key }, row)?).await
    }

    async fn set(&mut self, key: &str, fields: &Row) -> Result<u64> {
        let update = rawdoc! { "q": { "_id": key }, "u": { "$set": with_fields(RawDocumentBuf::new(), fields)? } };
        self.write(rawdoc! { "update": self.collection.as_str(), "updates": [update] }).await
    }

    async fn erase(&mut self, key: &str) -> Result<u64> {
        let delete = rawdoc! { "q": { "_id": key }, "limit": 1 };
        self.write(rawdoc! { "delete": self.collection.as_str(), "deletes": [delete] }).await
    }

    async fn range(&mut self, from: &str, count: u64, field: Option<&str>) -> Result<Scanned> {
        let find = rawdoc! {
            "find": self.collection.as_str(),
            "filter": { "_id": { "$gte": from } },
            "sort": { "_id": 1 },
            "limit": count as i64,
            "batchSize": i32::MAX,
            "singleBatch": true,
        };
        self.find(find, field).await.map(decoded)
    }
}
