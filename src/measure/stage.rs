//! A run of numbered operations that all clients start together.

use std::time::Duration;

use super::split::Split;

#[derive(Clone, Debug)]
pub struct Stage {
    pub purpose: Purpose,
    /// The kinds of operation, as `Client::prepare` numbers them.
    pub kinds: Vec<String>,
    /// Where a time or a signal ends the stage, the most that it may make.
    pub operations: u64,
    pub split: Split,
    pub driven: Loop,
    /// How long an operation may take.
    pub timeout: Duration,
    /// Whether each kind has clients of its own, and so a time of its own.
    pub lanes: bool,
    pub raw_samples: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// Operations on identities of their own, which leave nothing behind.
    Rehearse,
    /// Reads of the real data.
    Warm,
    Measure,
}

#[derive(Clone, Debug)]
pub enum Loop {
    Counted,
    /// Each client stops at the end of the group in which the time is up.
    Timed(Duration),
    /// Clients go on after an error, as they must during a fault.
    Tolerant,
    Open(Pacing),
}

#[derive(Clone, Debug)]
pub struct Pacing {
    /// Arrivals a second.
    pub rate: u64,
    /// How long an arrival may wait for a client.
    pub backlog: Duration,
    /// How many arrivals there are of each kind.
    pub planned: Vec<u64>,
}

impl Stage {
    /// A measured, counted loop.
    pub fn new(kinds: &[impl AsRef<str>], operations: u64, timeout: Duration) -> Stage {
        Stage {
            purpose: Purpose::Measure,
            kinds: kinds.iter().map(|kind| kind.as_ref().into()).collect(),
            operations,
            split: Split::Interleaved { group: 1 },
            driven: Loop::Counted,
            timeout,
            lanes: false,
            raw_samples: false,
        }
    }

    pub fn pacing(&self) -> Option<&Pacing> {
        if let Loop::Open(pacing) = &self.driven { Some(pacing) } else { None }
    }
}

impl Pacing {
    /// From the first arrival.
    pub fn due(&self, number: u64) -> Duration {
        Duration::new(number / self.rate, (number % self.rate * 1_000_000_000 / self.rate) as u32)
    }

    /// The first arrival that has not waited too long at `now`.
    pub fn oldest(&self, now: Duration) -> u64 {
        (now.saturating_sub(self.backlog).as_nanos() * u128::from(self.rate))
            .div_ceil(1_000_000_000) as u64
    }
}
