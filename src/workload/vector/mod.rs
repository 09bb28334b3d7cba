//! The nearest vectors: exactly, through an index, with a filter and under updates.

mod api;
mod case;
mod clusters;
mod distance;
mod moves;
mod neighbours;
mod oracle;
mod rows;
mod space;
mod stored;
mod sweep;
mod work;
mod worker;

pub use api::*;
pub use case::workload;
pub use distance::check_vector;
pub use distance::length;
pub use work::check_search;
pub(super) use work::{enough_records, shape};
