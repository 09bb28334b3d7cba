//! Streams of events: appends that name the revision they expect, and reads in order.

mod api;
mod case;
mod schedule;
mod worker;

pub use api::*;
pub(super) use case::shape;
pub use case::workload;
