//! What a fault did to continuous writes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::FaultKind;

impl FaultKind {
    /// What it does not show. It stands with each result.
    pub fn note(self) -> &'static str {
        match self {
            FaultKind::PowerCut => {
                "a power cut here loses the page cache, but no drive's own cache, and tears no page"
            }
            _ => {
                "killing a process is not a power cut: what it had handed to the kernel survives, flushed or not"
            }
        }
    }
}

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
    /// After a power cut on three nodes: how many of the writes that were acknowledged before it
    /// survived on no copy, on one, and so on. The last number also counts those on more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub writes_by_copies: Option<Vec<u64>>,
    pub note: String,
}
