//! What an adapter implements for this family.

use std::time::Duration;

use anyhow::Result;

use crate::model::WorkflowFacts;
use crate::workload::sql::{SqlClient, SqlStore};

/// The workflows that come with dbassay.
pub enum Graph {
    SelectOne,
    Post { url: String, body: String, multipart: bool, timeout_seconds: u64 },
}

pub enum Ending {
    Completed,
    /// With the status that it had by the deadline, or reached after it.
    TimedOut(String),
    /// Its status, and its nodes' errors.
    Failed(String),
}

pub struct Instance {
    pub status: String,
    /// JSON.
    pub output: Option<String>,
}

pub trait WorkflowClient: SqlClient {
    /// Returns the instance's id, once that is committed.
    async fn start(&mut self, graph: &Graph, label: &str) -> Result<String>;
    /// Polls on the server, so that the network adds one round trip however long it takes.
    async fn wait(
        &mut self,
        id: &str,
        label: &str,
        timeout: Duration,
        poll_ms: u32,
    ) -> Result<Ending>;
}

pub trait WorkflowStore: SqlStore<Client: WorkflowClient> {
    async fn describe(&self) -> Result<WorkflowFacts>;
    /// Adds what `wait` needs to a namespace's schema.
    async fn equip(&self, namespace: &str) -> Result<()>;
    /// Makes a client one of dbassay's own, which a role's stricter isolation would fail.
    async fn adopt(&self, client: &mut Self::Client) -> Result<()>;
    /// Fails, with advice, if it shows that a workflow cannot call this machine's loopback.
    async fn check_loopback(&self) -> Result<()>;
    /// How to let it, for when a trial call has failed.
    fn loopback_advice(&self) -> &'static str;
    async fn each_instance(&self, label: &str, visit: impl FnMut(Instance)) -> Result<()>;
    /// Cancels the unfinished instances with these labels, and fails if any goes on.
    async fn cancel(&self, labels: &[String]) -> Result<()>;
}
