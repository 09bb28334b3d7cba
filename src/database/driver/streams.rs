//! Streams through a driver. A body is ASCII, and travels as a string.

use anyhow::Result;

use super::protocol::{Event, Request, Revision};
use super::store::{BATCH, DriverClient, DriverStore};
use crate::model::Storage;
use crate::workload::stream::{Events, PAGE, Place, StreamClient, StreamStore, Visit};

impl StreamStore for DriverStore {
    type Client = DriverClient;

    fn storage(&self) -> Storage {
        self.storage.clone()
    }

    async fn load(&self, namespace: &str, events: Events<'_>) -> Result<()> {
        let items = events.map(|(Place { stream, revision }, body)| Event {
            stream,
            revision,
            body: String::from_utf8_lossy(&body).into(),
        });
        self.fill(
            namespace,
            Request::StreamInit,
            |items| Request::StreamLoad { items },
            BATCH,
            items,
        )
        .await
    }

    async fn connect(&self, namespace: &str) -> Result<DriverClient> {
        self.client(namespace).await
    }

    async fn scan(&self, namespace: &str, copy: usize, visit: Visit<'_>) -> Result<()> {
        let each =
            |Event { stream, revision, body }| visit(Place { stream, revision }, body.as_bytes());
        self.each(namespace, copy, Request::StreamScan, true, each).await
    }
}

impl StreamClient for DriverClient {
    async fn append(&mut self, Place { stream, revision }: Place, body: &[u8]) -> Result<bool> {
        let body = String::from_utf8_lossy(body);
        self.connection.ask(&Request::StreamAppend { stream, revision, body }).await
    }

    async fn read(&mut self, Place { stream, revision }: Place) -> Result<Vec<(u64, Vec<u8>)>> {
        let events: Vec<Revision> =
            self.connection.ask(&Request::StreamRead { stream, revision, limit: PAGE }).await?;
        Ok(events.into_iter().map(|event| (event.revision, event.body.into_bytes())).collect())
    }
}
