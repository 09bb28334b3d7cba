//! `cohort.json`: the runs of one plan's jobs, brought together.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Cell, Flag, Latency, Profile, Provenance, Spread, Status};

/// All but the time and the label follows from the runs, and the verifier derives it again.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Cohort {
    pub format: u32,
    pub created_at: String,
    pub label: Option<String>,
    pub method_version: u32,
    pub plan_sha256: String,
    /// Whether the jobs ran outside CI.
    pub local: bool,
    /// Null in a local cohort.
    pub workflow: Option<WorkflowRun>,
    /// The build that all runs share. Its `ci` is null.
    pub provenance: Provenance,
    pub jobs: Vec<CohortJob>,
    /// The targets that passed the heavy-load gate. Empty unless the plan requires it.
    #[serde(default)]
    pub gates: Vec<String>,
    /// Every planned case.
    pub cases: Vec<CohortCase>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkflowRun {
    pub repository: String,
    pub workflow: String,
    pub run: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CohortJob {
    /// Its run is in `runs/<name>`.
    pub name: String,
    pub run: String,
    /// Of the workflow run. Above 1, the job was run again. Null in a local cohort.
    pub attempt: Option<String>,
    /// The fingerprint of the key that signed the run.
    pub signer: String,
    pub manifest_sha256: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CohortCase {
    pub job: String,
    pub target: String,
    pub cell: Cell,
    pub case: String,
    pub profile: Profile,
    pub status: Status,
    pub reason: Option<String>,
    pub flags: Vec<Flag>,
    /// Null where the case has no summary, as is the latency.
    pub per_second: Option<Spread>,
    pub latency_us: Option<Latency>,
}
