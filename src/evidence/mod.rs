//! Provenance, and the writing, signing and verifying of runs and cohorts.

mod boundary;
mod bundle;
mod cohort;
mod disk;
mod fault;
mod figures;
mod folder;
mod gather;
mod key;
mod machine;
mod open;
mod provenance;
mod session;
mod signers;
mod verify;

pub use boundary::Boundary;
pub use bundle::Bundle;
pub use cohort::{Evidence, open, write as write_cohort};
pub use folder::Folder;
pub use gather::gather;
pub use key::Key;
pub use machine::machine;
pub use provenance::provenance;
pub use signers::{Signers, read_small};
pub use verify::{Problems, Verification, Verified, verify};

const COHORT: &str = "cohort.json";
const PLAN: &str = "plan.json";
const MANIFEST: &str = "manifest.json";
const SIGNER: &str = "signer.pub";
const PROGRESS: &str = "progress";

/// The time, in RFC 3339 and UTC.
pub fn now() -> String {
    humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string()
}

fn is_cohort(root: &std::path::Path) -> bool {
    [COHORT, &signature_of(COHORT)].iter().any(|name| root.join(name).exists())
}

fn signature_of(path: &str) -> String {
    format!("{path}.sig")
}

/// Where a file's new signature waits while the file is replaced.
fn next_signature_of(path: &str) -> String {
    format!("{path}.sig.next")
}

fn lock_path(name: &str) -> String {
    format!("images/{name}.lock")
}

/// Whether the manifest lists a file.
fn is_listed(path: &str) -> bool {
    path != PROGRESS && path != MANIFEST && path != signature_of(MANIFEST)
}
