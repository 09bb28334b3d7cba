//! A cell's guarantees. Each rule gives the strongest that is sure to hold, and its basis.

mod check;
mod derive;
mod mongodb;
mod postgres;
mod redis;

pub use check::check_guarantees;
pub use derive::{guarantees, may_replicate};
pub use postgres::synchronous_standbys;
pub use redis::flushes_each_write;
