//! A user's pgbench scripts: reading them, and running them on a connection.

mod api;
mod case;
mod dump;
mod expression;
mod functions;
mod names;
mod prepared;
mod script;
mod session;
mod statement;
#[cfg(test)]
mod tests;
mod value;

pub use api::*;
pub(super) use case::shape;
pub use case::workload;
pub use dump::holds_rows;
pub(super) use prepared::{Prepared, usual_scripts};
pub(super) use session::Session;
pub use statement::{dollar_tag, name_length, texts};
