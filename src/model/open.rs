//! The open loop in a plan and in a result: the pace of arrivals, and how they fared.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Latency, Parameters, Repetition};

/// The least share of the offered rate that a sustained one achieves.
const SUSTAINED_SHARE: f64 = 0.95;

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

/// The parts of an open loop's latency, which itself runs from the scheduled time.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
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

/// The same across repetitions, from their merged histograms.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OpenSummary {
    pub sustained: bool,
    pub service_us: Latency,
    pub lag_us: Latency,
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

impl Parameters {
    pub fn is_search(&self) -> bool {
        self.pace.is_some_and(|pace| pace.p99_limit_us.is_some())
    }

    /// Set where the throughput is given, and so only the latency tells anything.
    pub fn offered_rate(&self) -> Option<u64> {
        self.pace.filter(|_| !self.is_search()).map(|pace| pace.rate)
    }

    /// For how long arrivals are scheduled.
    pub fn window_seconds(&self) -> Option<f64> {
        self.pace.map(|pace| self.operations as f64 / pace.rate as f64)
    }

    /// The same time at another rate, on more records if its updates need them.
    pub fn at_rate(&self, rate: u64) -> Parameters {
        let Some(pace) = self.pace else { return self.clone() };
        let scaled = u128::from(self.operations) * u128::from(rate) / u128::from(pace.rate.max(1));
        let operations = u64::try_from(scaled).unwrap_or(u64::MAX).max(1);
        let records = self.records.max(records_for(operations));
        Parameters { operations, records, pace: Some(Pace { rate, ..pace }), ..self.clone() }
    }
}

/// One arrival in twenty updates a record of its own, and as many records are left to read.
pub fn records_for(arrivals: u64) -> u64 {
    arrivals / 10
}

impl Repetition {
    pub fn is_sustained(&self, parameters: &Parameters) -> bool {
        let all = self.operations.values().map(|kind| u128::from(kind.outcomes.acknowledged));
        let times = self.seconds.measure.zip(parameters.window_seconds());
        all.sum::<u128>() == parameters.operations.into()
            && times.is_some_and(|(measured, window)| measured * SUSTAINED_SHARE <= window)
    }

    /// Why the harness, and not the database, decided an open loop's latency.
    pub fn lag_fault(&self, parameters: &Parameters) -> Option<String> {
        let (lag, limit) =
            (self.open.as_ref()?.lag_us.as_ref()?.p99, parameters.pace?.lag_limit_us);
        (lag > limit).then(|| {
            format!(
                "the harness fell behind its schedule: its lag was {lag} µs at p99, and {limit} are \
                 allowed; lower the rate, or give the client more or quieter CPUs"
            )
        })
    }
}
