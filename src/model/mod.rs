//! Plain data: what is planned, what was observed and what was measured. No I/O.
//!
//! These types are the file format. A field may be added, with a default for older files, but
//! never renamed or removed.

mod cell;
mod cohort;
mod conditions;
mod durability;
mod endurance;
mod fault;
mod foreign;
mod gate;
mod inventory;
mod names;
mod open;
mod plan;
mod provenance;
mod recall;
mod result;
mod scripts;
mod status;
mod tuning;

pub use cell::*;
pub use cohort::*;
pub use conditions::*;
pub use durability::*;
pub use endurance::*;
pub use fault::*;
pub use foreign::*;
pub use inventory::*;
pub use names::*;
pub use open::*;
pub use plan::*;
pub use provenance::*;
pub use recall::*;
pub use result::*;
pub use scripts::*;
pub use status::*;
pub use tuning::*;

/// The version of the files in a run folder.
pub const FORMAT: u32 = 1;
