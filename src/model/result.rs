//! `<case>.json`: what was measured.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Cell, Flag, Latency, Parameters, Phase, Provenance, Repetition, Search, Status, foreign,
};

/// One case on one target. What was not measured is null, never 0.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct CaseResult {
    pub format: u32,
    pub run: String,
    pub cell: Cell,
    pub target: String,
    pub case: String,
    pub method_version: u32,
    pub started_at: String,
    pub status: Status,
    pub reason: Option<String>,
    pub parameters: Parameters,
    pub flags: Vec<Flag>,
    /// Across repetitions. Null unless qualified, and for a step that measures no operations.
    pub summary: Option<Summary>,
    pub provenance: Provenance,
    /// The records that the schedule starts from and must end with. Null where the clock decides.
    pub records: Option<RecordCounts>,
    /// Phases that this case does not have. Their seconds are null.
    pub not_applicable: Vec<Phase>,
    pub oracle_seconds: Option<f64>,
    /// How the server answers each kind of query, where it can say.
    #[serde(default)]
    pub query_plans: BTreeMap<String, QueryPlan>,
    pub probe_before: Option<Probe>,
    pub probe_after: Option<Probe>,
    pub repetitions: Vec<Repetition>,
    /// Set by `--find-rate`.
    #[serde(default)]
    pub search: Option<Search>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RecordCounts {
    pub initial: u64,
    pub added: u64,
    pub deleted: u64,
    pub r#final: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct QueryPlan {
    /// Whether a secondary index finds the records.
    pub uses_index: bool,
    /// In the server's own words. On data of the user's, only its steps and indexes.
    pub text: String,
}

/// The state of the machine beside a case.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Probe {
    /// Flushed 4 KiB writes a second on the data's filesystem, from their median time.
    pub flushes_per_second: Option<f64>,
    /// Over the last minute.
    pub load_average: f64,
}

/// The same across repetitions, from their merged histograms.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OpenSummary {
    pub sustained: bool,
    pub service_us: Latency,
    pub lag_us: Latency,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    /// All kinds of operation together.
    #[serde(flatten)]
    pub all: Figures,
    pub operations: BTreeMap<String, Figures>,
    /// Set in an open loop.
    #[serde(default)]
    pub open: Option<OpenSummary>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Figures {
    pub acknowledged: u64,
    pub per_second: Spread,
    /// From the merged histograms of all repetitions.
    pub latency_us: Latency,
}

/// A figure across repetitions.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Spread {
    pub count: usize,
    pub mean: f64,
    pub min: f64,
    pub max: f64,
    /// Null for a single repetition, as is the interval.
    pub standard_deviation: Option<f64>,
    /// Student's 95% interval of the mean.
    pub interval_95: Option<[f64; 2]>,
}

impl CaseResult {
    pub fn name(&self) -> String {
        format!("{} {} {}", self.target, self.cell, self.case)
    }

    /// Set where each round is a search of its own: each as if it were the whole case.
    pub fn searches(&self) -> Option<Vec<CaseResult>> {
        let blank =
            (self.parameters.rounds && self.parameters.is_search()).then(|| self.blank_search())?;
        let apart = |round: &Repetition| {
            let mut round = round.clone();
            let search = round.search.take();
            let has_ended = search.as_ref().is_some_and(|search| search.rate.is_some());
            let repetitions = has_ended.then_some(round).into_iter().collect();
            CaseResult { search, repetitions, ..blank.clone() }
        };
        Some(self.repetitions.iter().map(apart).collect())
    }

    /// What such a round begins as.
    pub fn blank_search(&self) -> CaseResult {
        let parameters = Parameters { rounds: false, repetitions: 1, ..self.parameters.clone() };
        CaseResult { parameters, records: None, repetitions: Vec::new(), ..self.clone() }
    }

    /// The parameters of its repetitions, which after a search are those of the rate found.
    pub fn work(&self) -> Parameters {
        let found = self.search.as_ref().and_then(|search| search.rate);
        let Some(rate) = found else { return self.parameters.clone() };
        let records = self.records.map_or(self.parameters.records, |counts| counts.initial);
        Parameters { records, ..self.parameters.at_rate(rate) }
    }
}

impl QueryPlan {
    /// Of a text that may quote a query's values.
    pub fn quoted(uses_index: bool, text: &str) -> QueryPlan {
        QueryPlan { uses_index, text: foreign(text) }
    }

    /// Of the names of steps and indexes, the outermost first. Those of our indexes begin with `by_`.
    pub fn outline(steps: &[String]) -> QueryPlan {
        let text = steps.join("\n");
        QueryPlan { uses_index: text.contains(" by_"), text }
    }
}

impl RecordCounts {
    /// Of a case that deletes nothing.
    pub fn growing(initial: u64, added: u64) -> RecordCounts {
        RecordCounts { initial, added, deleted: 0, r#final: initial + added }
    }
}
