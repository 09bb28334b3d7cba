//! What one repetition of a case measured.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Counter, DriverUse, Fault, Limit, NodeUse, Recall, Sample, StatementTime, Trend, WorkflowFacts,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Repetition {
    pub seconds: Seconds,
    pub clients: Clients,
    /// By kind of operation. Empty if measuring never began.
    pub operations: BTreeMap<String, Operations>,
    pub timeline: Option<Timeline>,
    /// The least and the mean latency of all kinds together, from their histograms.
    #[serde(default)]
    pub min_us: Option<u64>,
    #[serde(default)]
    pub mean_us: Option<f64>,
    /// With `--raw-samples`: each acknowledged latency, in the order in which they ended.
    #[serde(default)]
    pub samples_us: Option<Vec<u64>>,
    /// Where each repetition has servers of its own: its place among the cell's, of all targets.
    #[serde(default)]
    pub turn: Option<u32>,
    /// In a round: how much of the budget was spent when it ended.
    #[serde(default)]
    pub spent_seconds: Option<f64>,
    /// In a round of `--find-rate`: the search of which this is the trial at the rate found.
    #[serde(default)]
    pub search: Option<Search>,
    /// In a round: what the files of all nodes took after the load, their logs included.
    #[serde(default)]
    pub stored_bytes: Option<u64>,
    /// Set by `--duration`.
    #[serde(default)]
    pub trend: Option<Trend>,
    /// Set where a fault was made.
    #[serde(default)]
    pub fault: Option<Fault>,
    /// Of scripts.
    #[serde(default)]
    pub statements: Vec<StatementTime>,
    #[serde(default)]
    pub workflow: Option<WorkflowFacts>,
    /// Where the kinds run as lanes side by side: the share of the measured time in which all ran.
    #[serde(default)]
    pub overlap: Option<f64>,
    /// Set in an open loop.
    #[serde(default)]
    pub open: Option<Arrivals>,
    /// Set where vectors are searched.
    #[serde(default)]
    pub recall: Option<Recall>,
    /// Set where requests go through the driver of a target file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub driver: Option<DriverUse>,
    /// What each node used during the measured phase.
    pub servers: Option<Vec<NodeUse>>,
    /// The same as it went, with the server's own counters. The last is of the whole phase.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub activity: Vec<Sample>,
    /// Set where there is `activity`.
    #[serde(default)]
    pub limit: Option<Limit>,
    /// The primary's content before measuring.
    pub initial_readback: Option<Readback>,
    /// The primary's content after measuring.
    pub readback: Option<Readback>,
    /// Each follower's content after measuring.
    pub copies: Option<Vec<Readback>>,
}

/// A search for the highest rate that holds. The case's repetitions are those at that rate.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Search {
    /// Null if the search did not come to an end.
    pub rate: Option<u64>,
    /// Every other trial, in the order in which they ran.
    pub trials: Vec<RateTrial>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RateTrial {
    pub rate: u64,
    /// Whether it was sustained within the limits on p99 and on lag.
    pub holds: bool,
    pub repetition: Repetition,
}

impl Search {
    /// The lowest trial that did not hold, which decides the result as much as the rate found.
    pub fn ceiling(&self) -> Option<&RateTrial> {
        self.trials.iter().filter(|trial| !trial.holds).min_by_key(|trial| trial.rate)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Seconds {
    pub load: Option<f64>,
    pub index: Option<f64>,
    /// Letting the server finish what the load left it to do.
    #[serde(default)]
    pub settle: Option<f64>,
    /// Finding the search parameter of an approximate index.
    #[serde(default)]
    pub sweep: Option<f64>,
    /// Connecting and warming up.
    pub warmup: Option<f64>,
    pub measure: Option<f64>,
    /// Both readbacks.
    pub verify: Option<f64>,
    pub cleanup: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Clients {
    pub requested: u32,
    /// As the server counted them, or the handles opened on an embedded database.
    pub opened: Option<u32>,
    pub peak_in_flight: Option<u32>,
    pub threads: Option<u32>,
    /// Of the client threads, during the measured phase.
    pub cpu_seconds: Option<f64>,
    pub busiest_thread_cpu_seconds: Option<f64>,
    /// Of the whole runner, with its progress and its watch on the nodes, during the same phase.
    #[serde(default)]
    pub runner_cpu_seconds: Option<f64>,
    /// Of the whole runner, since it started.
    pub peak_rss_bytes: Option<u64>,
    #[serde(default)]
    pub lost: Option<LostTime>,
}

/// The part of a measured phase in which the client could not run, by cause.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LostTime {
    /// Other programs had its CPUs while it waited for one.
    pub starved_seconds: f64,
    /// Its control group had used up its quota.
    pub throttled_seconds: f64,
    /// The whole runner stood still, for half a second or more at a time.
    pub paused_seconds: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Outcomes {
    /// The sum of the other five.
    pub attempted: u64,
    /// Answered in time, and rightly.
    pub acknowledged: u64,
    /// Answered with an error, or wrongly.
    pub failed: u64,
    /// In flight when the run was stopped, or an arrival that was not sent by then.
    pub cancelled: u64,
    /// Not answered in time. Such a write may still have happened.
    pub unfinished: u64,
    /// Turned away before it was sent.
    pub rejected: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Operations {
    #[serde(flatten)]
    pub outcomes: Outcomes,
    /// The share of attempted operations that were not acknowledged.
    pub error_rate: Option<f64>,
    /// For a lane, which runs beside other lanes' writes: the time from the start to its end.
    #[serde(default)]
    pub lane_seconds: Option<f64>,
    /// Acknowledged operations over the lane's seconds, or else the measured seconds.
    pub per_second: Option<f64>,
    pub latency_us: Option<Latency>,
    /// Microseconds of acknowledged operations: HdrHistogram V2, deflated, base64.
    pub histogram: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Latency {
    pub p50: u64,
    pub p95: u64,
    pub p99: u64,
    pub max: u64,
    /// The percentiles with fewer than ten samples beyond them.
    pub few_samples: Vec<String>,
}

impl Latency {
    pub fn has_few_beyond(&self, percent: u8) -> bool {
        self.few_samples.contains(&format!("p{percent}"))
    }
}

/// The measured phase in equal steps, by when operations ended. The last step may be partial.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Timeline {
    pub step_seconds: u64,
    pub acknowledged: Vec<u64>,
    pub mean_us: Vec<Option<u64>>,
    pub max_us: Vec<Option<u64>>,
}

/// What one copy held, against what it should.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Readback {
    pub copy: String,
    pub records: u64,
    pub missing: u64,
    pub extra: u64,
    pub duplicate: u64,
    /// With the wrong content, an old version included.
    pub altered: u64,
    /// The first few differences, in words.
    pub examples: Vec<String>,
    pub expected_digest: String,
    pub actual_digest: String,
    /// The searches that showed an index to reflect the writes: at the end of a session, and after
    /// vectors have moved.
    #[serde(default)]
    pub searches: Option<u64>,
}

/// The parts of an open loop's latency, which itself runs from the scheduled time.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Arrivals {
    /// Whether all were acknowledged, at no less than 95% of the offered rate.
    pub sustained: bool,
    /// From sending to the answer, of acknowledged operations.
    pub service_us: Option<Latency>,
    pub service_histogram: String,
    /// How much later than it could have the harness sent, of all that it sent.
    pub lag_us: Option<Latency>,
    pub lag_histogram: String,
}

impl Outcomes {
    /// The five outcomes added up, wide enough for any file's numbers.
    pub fn settled(&self) -> u128 {
        let all = [self.acknowledged, self.failed, self.cancelled, self.unfinished, self.rejected];
        all.into_iter().map(u128::from).sum()
    }
}

impl Repetition {
    /// Of the whole measured phase.
    pub fn counter(&self, counter: Counter) -> Option<f64> {
        self.activity.last()?.counter(counter)
    }

    /// The final readbacks: the primary's, then the followers'.
    pub fn final_readbacks(&self) -> impl Iterator<Item = &Readback> {
        self.readback.iter().chain(self.copies.iter().flatten())
    }

    /// One outcome across all kinds, wide enough for any file's numbers.
    pub fn total(&self, outcome: fn(&Outcomes) -> u64) -> u128 {
        self.operations.values().map(|kind| u128::from(outcome(&kind.outcomes))).sum()
    }
}
