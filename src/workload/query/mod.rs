//! The `query` family: finding documents by their fields, through secondary indexes.

mod api;
mod case;
mod oracle;
mod worker;

pub use api::*;
pub use case::workload;
