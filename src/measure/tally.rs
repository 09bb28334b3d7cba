//! What one thread's clients did in a stage.

use std::time::Duration;

use anyhow::{Error, anyhow};

use super::Stage;
use super::outcomes::{Sent, Settled, WriteOutcomes};
use super::progress::Counter;
use super::timeline::Steps;
use crate::judge::histogram::{self, HIGHEST_US, Histogram};
use crate::model::{Arrivals, Operations, Outcomes, Repetition};

pub struct Tally {
    kinds: Vec<Kind>,
    steps: Steps,
    counter: Counter,
    /// In a closed loop, each client's id and how far it got.
    pub settled: Vec<(u32, Settled)>,
    open: Option<Box<Open>>,
    /// When each acknowledged operation ended, and its latency.
    samples: Option<Vec<(Duration, u64)>>,
    /// When the last operation ended, from the start of the stage.
    pub elapsed: Duration,
    /// The earliest thing that went wrong, and when.
    pub error: Option<(Duration, Error)>,
}

struct Kind {
    name: String,
    outcomes: Outcomes,
    ended: Duration,
    /// Made on first use: there may be a thread for each of hundreds of clients.
    histogram: Option<Histogram>,
}

struct Open {
    service: Histogram,
    lag: Histogram,
    sent: Sent,
}

pub enum Outcome {
    Acknowledged(Duration),
    Failed(Error),
    Unfinished(Error),
}

fn microseconds(time: Duration) -> u64 {
    (time.as_secs() * 1_000_000 + u64::from(time.subsec_nanos() + 500) / 1000).max(1)
}

impl Tally {
    pub fn new(stage: &Stage, counter: Counter) -> Tally {
        let kind = |name: &String| Kind {
            name: name.clone(),
            outcomes: Outcomes::default(),
            ended: Duration::ZERO,
            histogram: None,
        };
        let open =
            || Open { service: histogram::empty(), lag: histogram::empty(), sent: Sent::default() };
        Tally {
            kinds: stage.kinds.iter().map(kind).collect(),
            steps: Steps::default(),
            counter,
            settled: Vec::new(),
            open: stage.pacing().map(|_| Box::new(open())),
            samples: stage.raw_samples.then(Vec::new),
            elapsed: Duration::ZERO,
            error: None,
        }
    }

    pub fn attempt(&mut self, kind: usize) {
        self.kinds[kind].outcomes.attempted += 1;
    }

    /// Counts the outcome of an attempt that ended at `at`. Returns whether it was acknowledged.
    pub fn settle(&mut self, kind: usize, at: Duration, outcome: Outcome) -> bool {
        self.elapsed = self.elapsed.max(at);
        self.counter.advance();
        let kind = &mut self.kinds[kind];
        kind.ended = kind.ended.max(at);
        let error = match outcome {
            Outcome::Acknowledged(latency) => {
                let us = microseconds(latency);
                let histogram = kind.histogram.get_or_insert_with(histogram::empty);
                if us <= HIGHEST_US && histogram.record(us).is_ok() {
                    kind.outcomes.acknowledged += 1;
                    self.steps.record(at, us);
                    self.samples.iter_mut().for_each(|samples| samples.push((at, us)));
                    return true;
                }
                kind.outcomes.failed += 1;
                anyhow!("its latency of {us} µs overflows the histogram")
            }
            Outcome::Failed(error) => {
                kind.outcomes.failed += 1;
                error
            }
            Outcome::Unfinished(error) => {
                kind.outcomes.unfinished += 1;
                error
            }
        };
        let name = &kind.name;
        self.counter.fail();
        self.error.get_or_insert_with(|| (at, error.context(format!("{name} failed"))));
        false
    }

    /// An attempt in an open loop.
    pub fn arrive(&mut self, kind: usize, number: u64, lag: Duration) {
        self.attempt(kind);
        if let Some(open) = &mut self.open {
            open.lag.saturating_record(microseconds(lag).min(HIGHEST_US));
            open.sent.send(number);
        }
    }

    /// Settles an arrival that was rightly answered. Returns whether it was acknowledged.
    pub fn serve(
        &mut self,
        kind: usize,
        number: u64,
        at: Duration,
        service: Duration,
        latency: Duration,
    ) -> bool {
        let acknowledged = self.settle(kind, at, Outcome::Acknowledged(latency));
        if let Some(open) = self.open.as_mut().filter(|_| acknowledged) {
            open.service.saturating_record(microseconds(service));
            open.sent.acknowledge(number);
        }
        acknowledged
    }

    /// Settles an arrival that got no answer, which under overload is no error.
    pub fn give_up(&mut self, kind: usize, at: Duration) {
        self.elapsed = self.elapsed.max(at);
        self.kinds[kind].outcomes.unfinished += 1;
        self.counter.advance();
    }

    /// Counts whatever is still in flight at `at` as cancelled.
    pub fn cancel(&mut self, at: Duration) {
        self.elapsed = self.elapsed.max(at);
        for Kind { outcomes, .. } in &mut self.kinds {
            outcomes.cancelled += outcomes.attempted - outcomes.settled() as u64;
        }
    }

    /// Gives an outcome to each of the arrivals, `planned` by kind, that no client sent.
    pub fn turn_away(&mut self, planned: &[u64], stopped: bool) {
        for (Kind { outcomes, .. }, &planned) in self.kinds.iter_mut().zip(planned) {
            let unsent = planned.saturating_sub(outcomes.attempted);
            outcomes.attempted += unsent;
            *(if stopped { &mut outcomes.cancelled } else { &mut outcomes.rejected }) += unsent;
        }
    }

    pub fn was_cut_short(&self) -> bool {
        self.kinds.iter().any(|kind| kind.outcomes.failed + kind.outcomes.cancelled > 0)
    }

    pub fn merge(&mut self, other: Tally) {
        self.steps.merge(&other.steps);
        self.settled.extend(other.settled);
        if let Some((ours, theirs)) = self.samples.as_mut().zip(other.samples) {
            ours.extend(theirs);
        }
        self.elapsed = self.elapsed.max(other.elapsed);
        self.error = self.error.take().into_iter().chain(other.error).min_by_key(|(at, _)| *at);
        if let Some((ours, theirs)) = self.open.as_mut().zip(other.open) {
            ours.service += theirs.service;
            ours.lag += theirs.lag;
            ours.sent.merge(theirs.sent);
        }
        for (ours, theirs) in self.kinds.iter_mut().zip(other.kinds) {
            ours.ended = ours.ended.max(theirs.ended);
            ours.outcomes.attempted += theirs.outcomes.attempted;
            ours.outcomes.acknowledged += theirs.outcomes.acknowledged;
            ours.outcomes.failed += theirs.outcomes.failed;
            ours.outcomes.cancelled += theirs.outcomes.cancelled;
            ours.outcomes.unfinished += theirs.outcomes.unfinished;
            ours.outcomes.rejected += theirs.outcomes.rejected;
            if let Some(theirs) = theirs.histogram {
                *ours.histogram.get_or_insert_with(histogram::empty) += theirs;
            }
        }
    }

    /// Records the counts and histograms, from which `judge` derives the figures.
    pub fn record(mut self, stage: &Stage, record: &mut Repetition) -> WriteOutcomes {
        record.seconds.measure = Some(self.elapsed.as_secs_f64());
        record.timeline = Some(self.steps.timeline());
        for kind in self.kinds.into_iter().filter(|kind| kind.outcomes.attempted > 0) {
            let operations = Operations {
                outcomes: kind.outcomes,
                lane_seconds: stage.lanes.then_some(kind.ended.as_secs_f64()),
                histogram: histogram::encode(&kind.histogram.unwrap_or_else(histogram::empty)),
                ..Operations::default()
            };
            record.operations.insert(kind.name, operations);
        }
        record.samples_us = self.samples.map(|mut samples| {
            samples.sort_unstable();
            samples.into_iter().map(|(_, us)| us).collect()
        });
        if let Some(open) = self.open {
            record.open = Some(Arrivals {
                service_histogram: histogram::encode(&open.service),
                lag_histogram: histogram::encode(&open.lag),
                ..Arrivals::default()
            });
            return WriteOutcomes::Open(open.sent);
        }
        self.settled.sort_by_key(|(id, _)| *id);
        let clients = self.settled.into_iter().map(|(_, settled)| settled).collect();
        WriteOutcomes::Closed { split: stage.split, operations: stage.operations, clients }
    }
}
