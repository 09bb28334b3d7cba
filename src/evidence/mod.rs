//! Provenance, and the writing, signing and verifying of runs, cohorts and sites.

mod boundary;
mod bundle;
mod cohort;
mod disk;
mod folder;
mod gather;
mod key;
mod limits;
mod machine;
mod names;
mod provenance;
mod signers;
mod site;
mod verification;
mod verifier;
mod verify;

pub use boundary::{Boundary, ForeignText};
pub use bundle::Bundle;
pub use cohort::write as write_cohort;
pub use disk::{read_small, read_small_bytes};
pub use folder::Folder;
pub use gather::gather;
pub use key::Key;
pub use limits::{LARGEST_FILE, LARGEST_RUN, MOST_RUNS};
pub use machine::machine;
pub use names::{EVIDENCE, FINDING, SITE, now};
pub use provenance::provenance;
pub use signers::Signers;
pub use site::{open, write as write_site};
pub use verification::{Problems, Verification, Verified};
pub use verify::verify;
