//! Single creates, for the quorum control and for faults.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use super::{DocumentClient, DocumentStore};
use crate::workload::writer::{FaultNode, Visit, Writer, writer};

pub struct DocumentNode<S>(pub Arc<S>);

pub async fn canary<S: DocumentStore>(store: &S, namespace: &str) -> Result<Box<dyn Writer>> {
    store.load(namespace, std::iter::empty()).await?;
    creator(store, namespace).await
}

async fn creator<S: DocumentStore>(store: &S, namespace: &str) -> Result<Box<dyn Writer>> {
    let mut client = store.connect(namespace).await?;
    Ok(writer(async move |id, record| client.create(id, record.json()).await))
}

#[async_trait(?Send)]
impl<S: DocumentStore> FaultNode for DocumentNode<S> {
    async fn create(&self, namespace: &str) -> Result<()> {
        self.0.load(namespace, std::iter::empty()).await
    }

    async fn connect(&self, namespace: &str) -> Result<Box<dyn Writer>> {
        creator(&*self.0, namespace).await
    }

    async fn salvage(&self, namespace: &str, visit: Visit<'_>) -> Result<()> {
        self.0.salvage(namespace, visit).await
    }

    fn drains(&self) -> bool {
        false
    }
}
