//! What a fault did to continuous writes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Stands with every result of a fault.
pub const NO_POWER_CUT: &str = "killing a process is not a power cut: what it had handed to the kernel survives, flushed or not";

/// Times are in seconds from the first write.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Fault {
    /// Those that were killed or cut off.
    pub nodes: Vec<String>,
    pub at_seconds: f64,
    /// When they were started or connected again. Null if they never were.
    pub undone_seconds: Option<f64>,
    /// From then until all nodes were back and a write was acknowledged.
    pub recovery_seconds: Option<f64>,
    /// The silences that ended after the fault, together. Null if writes never resumed.
    pub unavailable_seconds: Option<f64>,
    /// From and to: each time of a quarter of a second or more with no acknowledgement.
    pub silences: Vec<[f64; 2]>,
    pub acknowledged: u64,
    /// Sent, and neither acknowledged nor surely without effect. Such a write may be stored or not.
    pub unknown: u64,
    /// Acknowledged, and missing from a copy that should have it. Null if none was read back.
    pub lost: Option<u64>,
    pub note: String,
}
