//! What is signed of a database that a target file adds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The hashes of a target file and of what it names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TargetFile {
    /// Of what the file says, not of its bytes.
    pub sha256: String,
    pub driver_sha256: String,
    /// Of its lock and its programs. Null if it has neither.
    pub server_sha256: Option<String>,
}

/// What the driver cost in one repetition.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DriverUse {
    /// The median latency of an empty request, with as many clients as the case has.
    pub hop_us: u64,
    /// Of those requests, by all clients together.
    pub hops_per_second: f64,
    /// Of the driver's processes, during the measured phase.
    pub cpu_seconds: Option<f64>,
}
