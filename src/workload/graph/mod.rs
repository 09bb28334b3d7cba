//! A directed graph with skewed degrees: a vertex's neighbours, and all within three steps.

mod api;
mod case;
mod oracle;

pub use api::*;
pub(super) use case::shape;
pub use case::workload;
