//! What the server did while it was measured: for each operation, and over time.

use super::entry::Entry;
use crate::judge::{server_cpus, writes};
use crate::model::{CellRecord, Counter, Repetition, Sample, Share, WAITS};

pub struct Cache {
    /// Of the data, and of the cache.
    pub bytes: Option<[f64; 2]>,
    /// The share of the requests for a page that the cache could not serve.
    pub missed: Option<f64>,
}

/// What the server did beside the requests, in all repetitions together.
pub struct Background {
    pub checkpoints: Option<u64>,
    pub compactions: Option<u64>,
    /// Whether a checkpoint wrote anything, whenever it began.
    pub has_written: bool,
}

impl Entry<'_> {
    fn counted(&self, counter: Counter) -> Option<f64> {
        self.mean(|done| done.counter(counter))
    }

    pub fn writes(&self) -> bool {
        self.repetitions().any(|done| writes(done, &self.result().parameters))
    }

    /// Only of a case that writes: in any other, the log is someone else's.
    pub fn per_operation(&self, counter: Counter) -> Option<f64> {
        let operations =
            self.mean(|done| Some(done.total(|outcomes| outcomes.acknowledged) as f64))?;
        Some(self.counted(counter)? / operations).filter(|each| each.is_finite() && self.writes())
    }

    pub fn cache(&self) -> Cache {
        let bytes = self.counted(Counter::DataBytes).zip(self.counted(Counter::CacheBytes));
        let pages = self.counted(Counter::PageMisses).zip(self.counted(Counter::PageReads));
        Cache {
            bytes: bytes.map(Into::into),
            missed: pages
                .filter(|(_, all)| *all > 0.0)
                .map(|(missed, all)| (missed / all).min(1.0)),
        }
    }

    pub fn background(&self) -> Background {
        let all = |counter| {
            Some((self.counted(counter)? * self.repetitions().count() as f64).round() as u64)
        };
        Background {
            checkpoints: all(Counter::Checkpoints),
            compactions: all(Counter::Compactions),
            has_written: all(Counter::CheckpointPages) > Some(0),
        }
    }
}

/// Each step between two samples, and by how much a total grew in it.
fn growth(done: &Repetition, of: impl Fn(&Sample) -> Option<f64>) -> Vec<([f64; 2], f64)> {
    let mut before = [0.0, 0.0];
    let seen = done.activity.iter().filter_map(|sample| Some([sample.seconds, of(sample)?]));
    let step = |now: [f64; 2]| {
        let then = std::mem::replace(&mut before, now);
        ([then[0], now[0]], (now[1] - then[1]).max(0.0))
    };
    seen.map(step).collect()
}

/// How fast a total grew, at the middle of each step. A sliver at the end would give a wild rate.
pub fn rates(done: &Repetition, of: impl Fn(&Sample) -> Option<f64>) -> Vec<[f64; 2]> {
    let steps = growth(done, of).into_iter().filter(|([from, to], _)| to - from >= 0.5);
    steps.map(|([from, to], more)| [(from + to) / 2.0, more / (to - from)]).collect()
}

/// The middle of each step in which a count rose.
pub fn moments(done: &Repetition, counter: Counter) -> Vec<f64> {
    let steps = growth(done, |sample| sample.counter(counter)).into_iter();
    steps.filter(|(_, more)| *more > 0.0).map(|([from, to], _)| (from + to) / 2.0).collect()
}

/// A share over time: of the server's CPUs, or of all clients' time.
pub fn share_of(record: &CellRecord, done: &Repetition, share: Share) -> Vec<[f64; 2]> {
    let wait = WAITS.iter().find(|wait| wait.1 == share).map(|wait| wait.0);
    let clients = f64::from(done.clients.requested);
    let seconds = |sample: &Sample| match share {
        Share::ServerCpu => {
            let of_nodes =
                sample.of_nodes(|node| node.cpu_seconds).map(|cpu| cpu / server_cpus(record));
            of_nodes.or_else(|| Some(sample.counter(Counter::Cpu)? / done.counter(Counter::Cpus)?))
        }
        Share::Flush if done.counter(Counter::FlushWait).is_none() => {
            sample.counter(Counter::Flushing).or(sample.counter(Counter::FlushingForWrites))
        }
        _ => Some(sample.counter(wait?)? / clients),
    };
    let mut points = rates(done, seconds);
    // The last step may have had no sample of the waits.
    points.pop_if(|_| wait.is_some() && done.counter(Counter::WaitSamples).is_some());
    points.into_iter().map(|[at, share]| [at, share.min(1.0)]).collect()
}
