//! Whole JSON documents by key: the `doc` and `ingest` families, on which the others build.

mod api;
pub(super) mod case;
mod cycle;
pub(super) mod mix;
pub(super) mod schedule;
pub(super) mod session;
pub(super) mod worker;
pub(super) mod writer;

pub use api::{DocumentClient, DocumentStore};
pub use case::{DocumentCase, workload};
pub(super) use case::{shape, shape_with_optional_queries};
pub(super) use mix::enough_records;
