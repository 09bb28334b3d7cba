//! One queue with competing consumers. Each client publishes, receives and acknowledges, in turn.

mod api;
mod case;
mod ledger;
mod writer;

pub use api::*;
pub(super) use case::shape;
pub use case::workload;
