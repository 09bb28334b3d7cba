//! The ten nearest vectors by cosine: exactly, through an index, with a filter and under updates.

mod api;
mod case;
mod moves;
mod oracle;
mod space;
mod sweep;
mod worker;

pub use api::*;
pub use case::workload;
pub(super) use case::{enough_records, shape};
