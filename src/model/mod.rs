//! Plain data: what is planned, what was observed and what was measured. No I/O, and no judgement.
//!
//! These types are the file format. A field may be added, with a default for older files, but
//! never renamed or removed.

mod cell;
mod cohort;
mod conditions;
mod data;
mod driver;
mod durability;
mod fault;
mod foreign;
mod inventory;
mod limit;
mod mix;
mod names;
mod parameters;
mod plan;
mod provenance;
mod recall;
mod repetition;
mod reproduction;
mod result;
mod scripts;
mod site;
mod trend;
mod tuning;
mod turns;
mod vectors;
mod versus;
mod vocabulary;

pub use cell::*;
pub use cohort::*;
pub use conditions::*;
pub use data::*;
pub use driver::*;
pub use durability::*;
pub use fault::*;
pub use foreign::*;
pub use inventory::*;
pub use limit::*;
pub use mix::*;
pub use names::*;
pub use parameters::*;
pub use plan::*;
pub use provenance::*;
pub use recall::*;
pub use repetition::*;
pub use reproduction::*;
pub use result::*;
pub use scripts::*;
pub use site::*;
pub use trend::*;
pub use tuning::*;
pub use turns::*;
pub use vectors::*;
pub use versus::*;
pub use vocabulary::*;

/// The version of the files in a run folder.
pub const FORMAT: u32 = 1;
