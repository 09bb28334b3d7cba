//! Starts, freezes, kills, samples and removes nodes, without knowing what they are.

pub mod cpus;
#[cfg_attr(not(feature = "servers"), path = "no_docker.rs")]
mod docker;
mod log;
mod names;
mod node;
mod owner;
mod process;
mod procfs;
mod scratch;
mod signals;
mod streams;

use anyhow::Result;
use futures_util::future::join_all;

pub use docker::{ContainerOptions, Engine, EngineUrl, containers};
pub use names::{cache_folder, default_data_folder, random_hex};
pub use node::{Network, Node, NodeLimits, Runtime, Slot, node_name};
use owner::Cleaned;
pub use owner::Liveness;
pub use process::Processes;
pub use procfs::{field, memory_kills};
pub use scratch::Scratch;
pub use signals::{GRACE, Signals, graceful};
pub use streams::{STDERR, STDOUT};

/// Removes what runs that are sure to be dead left behind.
pub async fn clean(engines: impl IntoIterator<Item = &Engine>) -> Result<Cleaned> {
    // Containers first: they may be writing to a scratch folder.
    let mut parts = join_all(engines.into_iter().map(Engine::remove_orphans)).await;
    parts.push(scratch::remove_orphans().await);
    let mut all = Cleaned::default();
    for part in parts {
        let Cleaned { removed, spared } = part?;
        all.removed.extend(removed);
        all.spared.extend(spared);
    }
    Ok(all)
}
