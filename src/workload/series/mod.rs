//! Time series with ties, gaps and disorder: appends, ranges, latest points and aggregates.

mod api;
mod case;
mod oracle;

pub use api::*;
pub(super) use case::shape;
pub use case::workload;
