//! Records as BSON with the key as `_id`, and a compound index for each query.

use anyhow::{Context, Result};
use bson::raw::{CString, cstr};
use bson::{RawArrayBuf, RawBson, RawDocumentBuf, rawdoc};

use super::collections::{Collections, MongoClient};
use super::connection::documents_in;
use super::convert::{to_bson, to_json, with_members};
use crate::model::{QueryPlan, Storage};
use crate::workload::rows::*;

pub struct MongoRowClient {
    client: MongoClient,
    queries: Vec<Query>,
}

/// Adds a field by its path.
fn with(
    mut document: RawDocumentBuf,
    path: &[String],
    value: impl Into<RawBson>,
) -> Result<RawDocumentBuf> {
    document.append(CString::try_from(path.join("."))?, value.into());
    Ok(document)
}

fn index_key(fields: &[&Field]) -> Result<RawDocumentBuf> {
    fields.iter().try_fold(rawdoc! {}, |key, field| with(key, &field.path, 1))
}

fn find_command(collection: &str, query: &Query, value: &str) -> Result<RawDocumentBuf> {
    let value = to_bson(value)?;
    let condition = match (query.is_range, query.is_descending) {
        (false, _) => value,
        (true, false) => rawdoc! { "$gte": value }.into(),
        (true, true) => rawdoc! { "$lte": value }.into(),
    };
    let filter = with(rawdoc! {}, &query.field.path, condition)?;
    // A first batch would otherwise end at 101 records.
    let mut find = rawdoc! { "find": collection, "filter": filter, "batchSize": i32::MAX };
    if let Some(field) = query.sorted_by() {
        let direction = if query.is_descending { -1 } else { 1 };
        find.append(cstr!("sort"), with(rawdoc! {}, &field.path, direction)?);
    }
    find.append(cstr!("limit"), query.limit as i64);
    // In another query's index, an update of that one's order could carry a record past the cursor.
    find.append(cstr!("hint"), index_key(&query.fields())?);
    Ok(find)
}

impl RowStore for Collections {
    type Client = MongoRowClient;

    fn storage(&self) -> Storage {
        Storage::served("collection of BSON documents, with the key as _id", &["B-tree on _id"])
            .with_note("an update of a field is a $set")
    }

    async fn load(&self, namespace: &str, _: &Layout, rows: Rows<'_>) -> Result<()> {
        let documents = rows.map(|(key, json)| with_members(rawdoc! { "_id": key }, &json));
        self.fill(namespace, rawdoc! { "create": namespace }, documents).await
    }

    async fn index(&self, namespace: &str, layout: &Layout) -> Result<()> {
        let mut indexes = RawArrayBuf::new();
        for (name, fields) in layout.indexes() {
            indexes.push(rawdoc! { "name": name, "key": index_key(&fields)? });
        }
        let create = rawdoc! { "createIndexes": namespace, "indexes": indexes };
        self.loader(namespace).await?.write(create).await.map(drop)
    }

    async fn connect(&self, namespace: &str, layout: &Layout) -> Result<MongoRowClient> {
        Ok(MongoRowClient {
            client: self.client(namespace).await?,
            queries: layout.queries.clone(),
        })
    }

    async fn explain(&self, namespace: &str, query: &Query, value: &str) -> Result<QueryPlan> {
        self.plan_of(find_command(namespace, query, value)?).await?.context("there is no plan")
    }

    async fn scan(&self, namespace: &str, _: &Layout, copy: usize, visit: Visit<'_>) -> Result<()> {
        self.each(namespace, copy, |document| {
            visit(document.get_str("_id").unwrap_or_default(), to_json(document));
            Ok(())
        })
        .await
    }
}

impl MongoRowClient {
    /// An answer of over 16 MiB takes further round trips.
    async fn list(&self, mut find: RawDocumentBuf, field: Option<&str>) -> Result<Listed> {
        if let Some(field) = field {
            find.append(cstr!("projection"), with(rawdoc! {}, &[field.into()], 1)?);
        }
        let mut batches = Vec::new();
        let keep = |batch| {
            batches.push(batch);
            Ok(())
        };
        self.client.connection.batches(&self.client.collection, find, keep).await?;
        Ok(Box::new(move || {
            let mut found = Vec::new();
            for batch in &batches {
                for document in documents_in(batch)? {
                    let document = document?;
                    found.push((document.get_str("_id")?.into(), to_json(document)?));
                }
            }
            Ok(found)
        }))
    }
}

impl RowClient for MongoRowClient {
    type Encoded = RawDocumentBuf;

    fn encode(&self, key: &str, write: Write) -> Result<RawDocumentBuf> {
        let collection = self.client.collection.as_str();
        let id = rawdoc! { "_id": key };
        let change = match write {
            Write::Insert(json) => {
                return Ok(
                    rawdoc! { "insert": collection, "documents": [with_members(id, &json)?] },
                );
            }
            Write::Delete => {
                return Ok(rawdoc! { "delete": collection, "deletes": [{ "q": id, "limit": 1 }] });
            }
            Write::Replace(json) => with_members(rawdoc! {}, &json)?,
            Write::Update { plain, field } => {
                let mut set = with_members(rawdoc! {}, &plain)?;
                if let Some((path, value)) = field {
                    set = with(set, &path, to_bson(&value)?)?;
                }
                rawdoc! { "$set": set }
            }
        };
        Ok(rawdoc! { "update": collection, "updates": [{ "q": id, "u": change }] })
    }

    async fn write(&mut self, command: RawDocumentBuf) -> Result<u64> {
        self.client.write(command).await
    }

    async fn get(&mut self, key: &str, field: Option<&str>) -> Result<Found> {
        let collection = self.client.collection.as_str();
        let find = rawdoc! { "find": collection, "filter": { "_id": key }, "limit": 1, "singleBatch": true };
        let listed = self.list(find, field).await?;
        Ok(Box::new(move || Ok(listed()?.pop().map(|(_, json)| json))))
    }

    async fn range(&mut self, from: &str, count: u64, field: Option<&str>) -> Result<Listed> {
        let find = rawdoc! {
            "find": self.client.collection.as_str(),
            "filter": { "_id": { "$gte": from } },
            "sort": { "_id": 1 },
            "limit": count as i64,
            "batchSize": i32::MAX,
            "singleBatch": true,
        };
        self.list(find, field).await
    }

    async fn find(&mut self, query: usize, value: &str) -> Result<Listed> {
        self.list(find_command(&self.client.collection, &self.queries[query], value)?, None).await
    }
}
