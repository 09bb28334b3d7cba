//! Single messages, for the quorum control and for faults.

use std::cell::RefCell;
use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use futures_util::future::try_join_all;

use super::{QueueClient, QueueStore};
use crate::workload::Fields;
use crate::workload::writer::{FaultNode, Visit, Writer, writer};

/// Each message that is taken from a queue waits for a flush, which consumers can share.
const CONSUMERS: usize = 32;

pub struct QueueNode<S>(pub Arc<S>);

pub async fn canary<S: QueueStore>(store: &S, namespace: &str) -> Result<Box<dyn Writer>> {
    store.create(namespace).await?;
    publisher(store, namespace).await
}

async fn publisher<S: QueueStore>(store: &S, namespace: &str) -> Result<Box<dyn Writer>> {
    let mut client = store.connect(namespace).await?;
    Ok(writer(async move |_, record| client.publish(record.bytes()).await))
}

#[async_trait(?Send)]
impl<S: QueueStore> FaultNode for QueueNode<S> {
    async fn create(&self, namespace: &str) -> Result<()> {
        self.0.create(namespace).await
    }

    async fn connect(&self, namespace: &str) -> Result<Box<dyn Writer>> {
        publisher(&*self.0, namespace).await
    }

    async fn salvage(&self, namespace: &str, visit: Visit<'_>) -> Result<()> {
        let visit = RefCell::new(visit);
        let drain = async || {
            let mut client = self.0.connect(namespace).await?;
            while let Some(delivery) = client.receive().await? {
                let found = Fields::parse(&delivery.body);
                visit.borrow_mut()(found.as_ref().map_or(0, |fields| fields.id), found);
                ensure!(client.acknowledge(&delivery.receipt).await? == 1, "a message did not go");
            }
            // It stays until all are done, since leaving could put its last message back.
            Ok(client)
        };
        try_join_all((0..CONSUMERS).map(|_| drain())).await.map(drop)
    }

    fn drains(&self) -> bool {
        true
    }
}
