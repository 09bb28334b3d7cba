//! What all families share. A namespace is a collection.

use std::time::Duration;

use anyhow::{Context, Result};
use bson::{Document, RawArrayBuf, RawDocument, RawDocumentBuf, doc, rawdoc};

use super::connection::{MongoConnection, MongoServers, documents_in};
use super::observe::applied;
use crate::database::Endpoints;
use crate::workload::Store;

/// Documents in one request of a load.
const BATCH: usize = 1000;
/// Half of what a request may hold.
const BATCH_BYTES: usize = 8 << 20;
/// Follows the namespace in the mark of a connection that writes there and is no client.
const LOADER: &str = "-loader";
const PAUSE: Duration = Duration::from_millis(50);

pub struct Collections(pub MongoServers);

pub struct MongoClient {
    pub connection: MongoConnection,
    pub collection: String,
}

impl Collections {
    pub fn at(endpoints: &Endpoints) -> Result<Collections> {
        MongoServers::at(endpoints).map(Collections)
    }

    pub async fn client(&self, namespace: &str) -> Result<MongoClient> {
        Ok(MongoClient {
            connection: self.0.connect(0, namespace).await?,
            collection: namespace.into(),
        })
    }

    pub async fn loader(&self, namespace: &str) -> Result<MongoConnection> {
        self.0.connect(0, &format!("{namespace}{LOADER}")).await
    }

    /// Runs the command that makes the collection, and fills that.
    pub async fn fill(
        &self,
        namespace: &str,
        create: RawDocumentBuf,
        documents: impl Iterator<Item = Result<RawDocumentBuf>>,
    ) -> Result<()> {
        let loader = self.loader(namespace).await?;
        let mut documents = documents.peekable();
        loader.write(create).await?;
        while documents.peek().is_some() {
            let mut batch = RawArrayBuf::new();
            for document in documents.by_ref().take(BATCH) {
                batch.push(document?);
                if batch.as_bytes().len() > BATCH_BYTES {
                    break;
                }
            }
            loader
                .write(rawdoc! { "insert": namespace, "documents": batch, "ordered": false })
                .await?;
        }
        Ok(())
    }

    /// Streams a copy's documents, once it has caught up.
    pub async fn each(
        &self,
        namespace: &str,
        copy: usize,
        mut visit: impl FnMut(&RawDocument) -> Result<()>,
    ) -> Result<()> {
        let admin = self.caught_up(copy).await?;
        let each =
            |batch: RawDocumentBuf| documents_in(&batch)?.try_for_each(|document| visit(document?));
        admin.batches(namespace, rawdoc! { "find": namespace }, each).await
    }

    /// Has every node write what it holds to its data files.
    pub async fn checkpoint(&self) -> Result<()> {
        for copy in 0..self.0.names.len() {
            self.caught_up(copy).await?.ask(doc! { "fsync": 1 }).await?;
        }
        Ok(())
    }

    async fn caught_up(&self, copy: usize) -> Result<MongoConnection> {
        let admin = self.0.admin(copy).await?;
        if copy > 0 {
            let waited = self.catch_up(&admin).await;
            waited.with_context(|| format!("{} did not catch up", self.0.names[copy]))?;
        }
        Ok(admin)
    }

    /// Waits until a follower has applied all that the primary has, which a majority need not.
    async fn catch_up(&self, follower: &MongoConnection) -> Result<()> {
        let newest = applied(&self.0.admin(0).await?).await?;
        while applied(follower).await? < newest {
            tokio::time::sleep(PAUSE).await;
        }
        Ok(())
    }
}

impl Store for Collections {
    fn copies(&self) -> Vec<String> {
        self.0.names.clone()
    }

    async fn connections(&self, namespace: &str) -> Result<u32> {
        let admin = self.0.admin(0).await?;
        let idle = doc! { "idleConnections": true };
        Ok(admin.count(idle, marked(namespace)).await? as u32)
    }

    /// A write that the server still works on when its client has gone would make the collection anew.
    async fn remove(&self, namespace: &str) -> Result<()> {
        let admin = self.0.admin(0).await?;
        let ours = marked(&format!("{namespace}({LOADER})?"));
        loop {
            let is_busy = !self.0.are_ours && admin.count(doc! {}, ours.clone()).await? > 0;
            admin.remove(namespace).await?;
            if !is_busy {
                return Ok(());
            }
            tokio::time::sleep(PAUSE).await;
        }
    }
}

/// Matches the connections whose mark fits a pattern.
fn marked(pattern: &str) -> Document {
    doc! { "clientMetadata.driver.name": { "$regex": format!("[|]{pattern}$") } }
}

impl MongoClient {
    /// A write to a missing id succeeds, with `n: 0`.
    pub async fn write(&self, command: RawDocumentBuf) -> Result<u64> {
        Ok(self.connection.write(command).await?.get_i32("n")? as u64)
    }

    pub async fn insert(&self, document: RawDocumentBuf) -> Result<u64> {
        self.write(rawdoc! { "insert": self.collection.as_str(), "documents": [document] }).await
    }

    /// The answer to a `find` or an `aggregate`.
    pub async fn rows<T>(
        &self,
        command: RawDocumentBuf,
        of: impl Fn(&RawDocument) -> Result<T>,
    ) -> Result<Vec<T>> {
        documents_in(&self.connection.answer(command).await?)?.map(|row| of(row?)).collect()
    }
}
