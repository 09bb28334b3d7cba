//! Nodes as Docker containers: on a private network of one engine, or each on an engine of its own.

mod container;
mod containers;
mod engine;
mod hosts;
mod network;
mod remote;
mod usage;

pub use containers::containers;
pub use engine::Engine;
pub use remote::EngineUrl;
