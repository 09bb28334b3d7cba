//! What every family needs of a database, whatever it keeps there.

use anyhow::Result;

/// The namespaces of a database: each repetition has one of its own.
#[allow(async_fn_in_trait, reason = "no future leaves its thread")]
pub trait Store: Send + Sync + 'static {
    /// Whether the driver blocks its thread.
    const BLOCKING: bool = false;
    /// Whether the server compiles its code as it runs, and so needs a longer first warm-up.
    const JVM: bool = false;

    /// The copies that can be read back, the primary first.
    fn copies(&self) -> Vec<String>;
    /// The clients of a namespace that the server counts.
    async fn connections(&self, namespace: &str) -> Result<u32>;
    /// Succeeds also if the namespace does not exist.
    async fn remove(&self, namespace: &str) -> Result<()>;
}
