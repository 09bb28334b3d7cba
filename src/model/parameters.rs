//! The work of a case, and the load that drives it.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Data, FaultKind, Mix, Profile, Scripts, Vectors};

/// The schedule of a case that comes from a property file or a workload file.
pub const FROM_FILE: &str = "file";

/// Everything that decides the work of a case.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Parameters {
    /// The family's schedule of operations.
    pub schedule: String,
    pub profile: Profile,
    /// Whether an option changed what the profile prescribes.
    pub custom: bool,
    pub seed: u64,
    /// Records loaded before measuring, or a session's base. A search adds what a rate needs.
    pub records: u64,
    pub operations: u64,
    pub clients: u32,
    pub repetitions: u32,
    /// Whether the repetitions are rounds of `versus`, which may end before the last.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rounds: bool,
    /// For how long the data is read before measuring, if not for the profile's time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warmup_us: Option<u64>,
    /// In a session, the operations of one lane, which is also the size of a group of records.
    #[serde(default)]
    pub lane: Option<u64>,
    /// Set in an open loop, whose operations are its arrivals.
    #[serde(default)]
    pub pace: Option<Pace>,
    /// From `--duration`. A closed loop then goes on past its `operations` until it is over.
    #[serde(default)]
    pub duration_us: Option<u64>,
    /// Whether every latency is kept.
    #[serde(default)]
    pub raw_samples: bool,
    /// Set in `sql` and `workflow`.
    #[serde(default)]
    pub scripts: Option<Scripts>,
    /// Set in `ycsb`: every property that decides the work, but for the sizes and the seed.
    #[serde(default)]
    pub ycsb: Option<BTreeMap<String, String>>,
    /// Set in `custom`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mix: Option<Mix>,
    /// Set where the records or the vectors are the user's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Data>,
    /// Set in `vector`, where the search is not the usual one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vectors: Option<Vectors>,
}

/// Arrivals on a fixed schedule, whether or not earlier ones have returned.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pace {
    /// Arrivals a second. A search starts from it.
    pub rate: u64,
    /// An arrival that has waited longer than this for a client is rejected.
    pub backlog_us: u64,
    /// A repetition whose lag at p99 is above this does not qualify.
    pub lag_limit_us: u64,
    /// Set in a search for the highest rate that is sustained within this latency at p99.
    pub p99_limit_us: Option<u64>,
}

/// How a case is driven, whatever its workload.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Load {
    /// A closed loop, for a number of operations.
    Counted,
    /// A closed loop, for a time.
    Timed(Duration),
    Open(Pace),
    /// Open loops at one rate after another.
    Search(Pace),
    /// Writes that go on while nodes are killed, cut off or lose power.
    Fault(FaultKind),
}

impl Parameters {
    pub fn load(&self) -> Load {
        let fault = FaultKind::ALL.iter().find(|kind| kind.name() == self.schedule);
        match (fault, self.pace, self.duration_us) {
            (Some(&kind), ..) => Load::Fault(kind),
            (_, Some(pace), _) if pace.p99_limit_us.is_some() => Load::Search(pace),
            (_, Some(pace), _) => Load::Open(pace),
            (_, _, Some(us)) => Load::Timed(Duration::from_micros(us)),
            (None, None, None) => Load::Counted,
        }
    }

    /// Set where a closed loop runs for a time.
    pub fn timed(&self) -> Option<Duration> {
        if let Load::Timed(time) = self.load() { Some(time) } else { None }
    }

    /// Set where the throughput is given, and so only the latency tells anything.
    pub fn offered_rate(&self) -> Option<u64> {
        if let Load::Open(pace) = self.load() { Some(pace.rate) } else { None }
    }

    pub fn fault(&self) -> Option<FaultKind> {
        if let Load::Fault(kind) = self.load() { Some(kind) } else { None }
    }

    pub fn cuts_power(&self) -> bool {
        self.fault() == Some(FaultKind::PowerCut)
    }

    pub fn is_search(&self) -> bool {
        matches!(self.load(), Load::Search(_))
    }

    /// Whether the case works on what earlier cases of its cell left in one namespace.
    pub fn is_step(&self) -> bool {
        self.lane.is_some()
    }

    /// For how long arrivals are scheduled.
    pub fn window_seconds(&self) -> Option<f64> {
        self.pace.map(|pace| self.operations as f64 / pace.rate as f64)
    }

    /// The same time at another rate.
    pub fn at_rate(&self, rate: u64) -> Parameters {
        let Some(pace) = self.pace else { return self.clone() };
        let scaled = u128::from(self.operations) * u128::from(rate) / u128::from(pace.rate.max(1));
        let operations = u64::try_from(scaled).unwrap_or(u64::MAX).max(1);
        Parameters { operations, pace: Some(Pace { rate, ..pace }), ..self.clone() }
    }
}
