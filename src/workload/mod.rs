//! What is done to a database, and what it must answer. Knows no driver and times nothing.
//!
//! A family's folder has its client traits in `api.rs`, and its `shape` and `Case` in `case.rs`.

mod bound;
mod case;
mod corpus;
pub mod custom;
pub mod doc;
mod errors;
mod families;
pub mod fault;
pub mod graph;
pub mod query;
pub mod queue;
mod random;
mod readback;
pub mod rows;
pub mod series;
mod shape;
pub mod sql;
mod store;
pub mod stream;
pub mod vector;
pub mod workflow;
mod writer;
pub mod ycsb;

pub use bound::Workload;
pub use case::{Case, Trial};
pub use corpus::{Fields, Record};
pub use errors::{NoEffect, TwoErrors, first_and_then};
pub use families::{shape, usual, with_enough_records};
#[cfg(test)]
pub use random::Random;
pub use shape::{Feature, Shape};
pub use store::Store;
