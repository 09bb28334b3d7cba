//! YCSB's CoreWorkload: records of named fields under text keys, with every value checked.

mod api;
mod case;
mod history;
mod keys;
mod oracle;
mod properties;
mod spec;
#[cfg(test)]
mod tests;
mod worker;

pub use api::*;
pub use case::workload;
pub(super) use case::{enough_records, shape};
pub(super) use properties::usual_properties;
pub use properties::{Properties, builtin, pairs};
pub use spec::scans;
