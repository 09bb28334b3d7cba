//! `plan.json`: every case intended, fixed before anything starts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    BASELINE, Cell, FlushChoice, INVENTORY, Mode, Original, Parameters, Profile, Provenance,
    Status, TargetFile, Tuning, Versus, database_of,
};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    pub format: u32,
    pub run: String,
    pub method_version: u32,
    pub created_at: String,
    pub label: Option<String>,
    /// Of the database under test, as `--revision` gave it.
    #[serde(default)]
    pub revision: Option<String>,
    /// Set by `reproduce`. A case may then have more repetitions than planned.
    #[serde(default)]
    pub reproduces: Option<Original>,
    /// Null unless the run is a job of a plan file.
    #[serde(default)]
    pub job: Option<Job>,
    /// Whether the targets take turns, a repetition each. The first is the others' reference.
    #[serde(default)]
    pub interleaved: bool,
    /// Set where they do so in rounds, until the answer is known.
    #[serde(default)]
    pub versus: Option<Versus>,
    /// Null in runs from before that control.
    #[serde(default)]
    pub flush_control: Option<FlushChoice>,
    /// From `--p99`. It changes no work, only the question that the results answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub p99_us: Option<u64>,
    pub limits: LimitOptions,
    pub provenance: Provenance,
    pub cells: Vec<PlannedCell>,
}

/// A run's place in a cohort.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Job {
    pub name: String,
    /// Of the cases that the plan file asks for, not of its bytes.
    pub plan_sha256: String,
    /// Every job of the plan, so that a cohort cannot leave one out unseen.
    pub jobs: Vec<String>,
}

/// A job and its work.
pub struct PlannedJob {
    pub job: Job,
    pub images: Vec<String>,
    /// Set where the plan file says so.
    pub flush_control: Option<FlushChoice>,
    pub cells: Vec<PlannedCell>,
}

/// The limits that were asked for. Null leaves the choice to dbassay.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct LimitOptions {
    pub client_cpus: Option<Vec<usize>>,
    pub server_cpus: Option<Vec<usize>>,
    pub node_memory_bytes: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PlannedCell {
    pub target: String,
    /// Set where the target's name is not that of its database.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub database: Option<String>,
    /// Set where a pinned version was asked for, as in `postgres@17`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Set where a target file adds the database.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_file: Option<TargetFile>,
    pub cell: Cell,
    /// Null for a gap, where nothing runs.
    pub runtime: Option<Mode>,
    pub gap: Option<Gap>,
    /// Null for the stock server.
    #[serde(default)]
    pub tuning: Option<Tuning>,
    pub cases: Vec<PlannedCase>,
}

/// Why a cell or a case has no figures on a target, through no failure.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Gap {
    pub status: Status,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PlannedCase {
    /// Unique in its cell, and the name of its file.
    pub case: String,
    pub parameters: Parameters,
    /// Set where the target runs the cell, but not this case.
    #[serde(default)]
    pub gap: Option<Gap>,
}

impl Plan {
    /// Whether a server will hold data of the user's.
    pub fn has_data(&self) -> bool {
        self.cells.iter().any(PlannedCell::has_data)
    }

    /// A reproduction may add repetitions, unless each is a turn or a part of a search.
    pub fn most_repetitions(&self, of: &Parameters) -> u32 {
        let is_fixed = self.interleaved || of.is_step() || of.is_search() || of.fault().is_some();
        if self.reproduces.is_none() || is_fixed {
            return of.repetitions;
        }
        let most = of.repetitions.saturating_mul(INVENTORY.reproduce.repetitions_factor);
        most.min(INVENTORY.bounds.repetitions).max(of.repetitions)
    }

    pub fn requires_flush_control(&self) -> bool {
        self.flush_control == Some(FlushChoice::On)
    }

    /// Whether its figures, or the gate's load, need the machine to themselves.
    pub fn is_exclusive(&self) -> bool {
        self.cells.iter().any(|cell| cell.cell.is_gate() || !cell.is_smoke())
    }
}

impl Gap {
    pub fn unavailable(reason: impl Into<String>) -> Gap {
        Gap { status: Status::Unavailable, reason: reason.into() }
    }
}

impl PlannedCell {
    /// Its name in the registry.
    pub fn database(&self) -> &str {
        database_of(&self.target, self.database.as_deref())
    }

    pub fn has_data(&self) -> bool {
        let is_private = |of: &Parameters| {
            let mut setups = of.scripts.iter().flat_map(|scripts| &scripts.setup);
            of.data.is_some() || setups.any(|setup| setup.private_sha256.is_some())
        };
        self.cases.iter().any(|case| is_private(&case.parameters))
    }

    pub fn is_smoke(&self) -> bool {
        self.cases.iter().all(|case| case.parameters.profile == Profile::Smoke)
    }

    /// Whether the two have servers that are set up alike.
    pub fn has_servers_like(&self, other: &PlannedCell) -> bool {
        (&self.target, self.cell.nodes) == (&other.target, other.cell.nodes)
    }

    pub fn is_baseline(&self) -> bool {
        self.target.ends_with(BASELINE) && !self.cases.iter().any(|case| case.parameters.rounds)
    }

    pub fn folder(&self) -> String {
        format!("{}/{}", self.target, self.cell.folder())
    }

    /// Whether the two, run one after the other, use one start of the servers.
    pub fn shares_servers(&self, next: &PlannedCell) -> bool {
        self.has_servers_like(next) && !self.cell.is_fault() && !next.cell.is_fault()
    }

    /// Why a case has no figures here, through no failure.
    pub fn gap_of<'a>(&'a self, case: &'a PlannedCase) -> Option<&'a Gap> {
        self.gap.as_ref().or(case.gap.as_ref())
    }

    pub fn record_path(&self) -> String {
        format!("{}/cell.json", self.folder())
    }

    pub fn case_path(&self, case: &PlannedCase) -> String {
        format!("{}/{}.json", self.folder(), case.case)
    }
}
