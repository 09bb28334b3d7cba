//! What an adapter implements for this family.

use anyhow::Result;

use crate::model::Storage;
use crate::workload::Store;

pub struct Delivery<R> {
    pub body: Vec<u8>,
    /// What acknowledges it.
    pub receipt: R,
}

pub trait QueueClient: 'static {
    type Receipt;

    /// Returns the messages that the server has confirmed to be in the queue.
    async fn publish(&mut self, body: &[u8]) -> Result<u64>;
    /// Takes a message that no other client holds. As each client has published first, there is one.
    async fn receive(&mut self) -> Result<Option<Delivery<Self::Receipt>>>;
    /// Removes a received message. Returns the messages that this affected.
    async fn acknowledge(&mut self, receipt: &Self::Receipt) -> Result<u64>;
}

pub trait QueueStore: Store {
    type Client: QueueClient;
    /// Whether the answer to `acknowledge` waits for all that the answer to `publish` does.
    const CONFIRMS_ACKNOWLEDGEMENTS: bool = true;

    fn storage(&self) -> Storage;
    /// Makes a new namespace with an empty queue.
    async fn create(&self, namespace: &str) -> Result<()>;
    async fn connect(&self, namespace: &str) -> Result<Self::Client>;
    /// The messages that a copy holds, received or not, once it has caught up with the primary.
    async fn held(&self, namespace: &str, copy: usize) -> Result<u64>;
}
