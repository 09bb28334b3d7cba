//! Durable workflows. An operation starts one instance, commits, and waits until it has completed.

mod api;
mod case;
mod target;
mod worker;

pub use api::*;
pub use case::workload;
pub(super) use case::{shape, usual_scripts};
