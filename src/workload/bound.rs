//! A family bound to a database, with the database's type erased.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use super::writer::{FaultNode, Writer};
use super::{Case, Store};
use crate::measure::Progress;
use crate::model::{Parameters, Storage};

pub struct Workload {
    pub store: Box<dyn AnyStore>,
    pub storage: Storage,
    /// The copies that can be read back, the primary first.
    pub copies: Vec<String>,
    pub is_on_jvm: bool,
    /// The kinds of write whose answers do not wait for the cell's guarantee.
    pub unconfirmed: Vec<String>,
    /// The first node, where the family can write through a fault.
    pub fault_node: Option<Arc<dyn FaultNode>>,
}

#[async_trait(?Send)]
pub trait AnyStore {
    /// Builds a case's oracle. Touches no server.
    async fn case(&self, parameters: &Parameters, progress: &Progress) -> Result<Arc<dyn Case>>;
    /// A writer in a new namespace, for the quorum control.
    async fn canary(&self, namespace: &str) -> Result<Box<dyn Writer>>;
    async fn connections(&self, namespace: &str) -> Result<u32>;
    async fn remove(&self, namespace: &str) -> Result<()>;
}

struct Bound<S, B, W> {
    store: Arc<S>,
    build: B,
    canary: W,
}

impl Workload {
    pub fn new<S: Store, C: Case + 'static>(
        storage: Storage,
        store: impl Into<Arc<S>>,
        build: impl AsyncFn(Arc<S>, &Parameters, &Progress) -> Result<C> + 'static,
        canary: impl AsyncFn(&S, &str) -> Result<Box<dyn Writer>> + 'static,
    ) -> Workload {
        let store = store.into();
        Workload {
            storage,
            copies: store.copies(),
            is_on_jvm: S::JVM,
            unconfirmed: Vec::new(),
            fault_node: None,
            store: Box::new(Bound { store, build, canary }),
        }
    }
}

#[async_trait(?Send)]
impl<S: Store, C: Case + 'static, B, W> AnyStore for Bound<S, B, W>
where
    B: AsyncFn(Arc<S>, &Parameters, &Progress) -> Result<C>,
    W: AsyncFn(&S, &str) -> Result<Box<dyn Writer>>,
{
    async fn case(&self, parameters: &Parameters, progress: &Progress) -> Result<Arc<dyn Case>> {
        Ok(Arc::new((self.build)(self.store.clone(), parameters, progress).await?))
    }

    async fn canary(&self, namespace: &str) -> Result<Box<dyn Writer>> {
        (self.canary)(&self.store, namespace).await
    }

    async fn connections(&self, namespace: &str) -> Result<u32> {
        self.store.connections(namespace).await
    }

    async fn remove(&self, namespace: &str) -> Result<()> {
        self.store.remove(namespace).await
    }
}
