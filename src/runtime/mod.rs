//! Starts, freezes, kills, samples and removes nodes, without knowing what they are.

pub mod cpus;
mod disk;
#[cfg_attr(not(feature = "servers"), path = "no_docker.rs")]
mod docker;
mod driver;
mod ioctl;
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

pub use disk::Disk;
pub use docker::{Engine, EngineUrl, containers};
pub use driver::{Driver, DriverCommand};
pub use names::{cache_folder, default_data_folder, random_hex};
pub use node::{ContainerOptions, Network, Node, NodeLimits, Runtime, Slot, node_name};
use owner::Leftover;
pub use owner::Liveness;
pub use process::Processes;
pub use procfs::{device_flushes, field, memory_kills};
pub use scratch::{Scratch, allocated_bytes};
pub use signals::{GRACE, Signals, graceful};
pub use streams::{STDERR, STDOUT};

/// Removes what runs that are sure to be dead left behind.
pub async fn clean(engines: impl IntoIterator<Item = &Engine>) -> Result<Vec<Leftover>> {
    // Containers first: they may be writing to a scratch folder.
    let mut parts = join_all(engines.into_iter().map(Engine::remove_orphans)).await;
    parts.push(scratch::remove_orphans().await);
    Ok(parts.into_iter().collect::<Result<Vec<_>>>()?.concat())
}
