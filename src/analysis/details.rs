//! An entry's figures beside its throughput. None of them is ranked.

use hdrhistogram::Histogram;

use super::difference::distinct;
use super::entry::Entry;
use crate::judge::{check_lag, histogram, latency_of};
use crate::model::*;

/// Neighbouring steps of a longer timeline are joined.
const MOST_SLICES: usize = 90;

/// Where a search ended: the highest rate that holds lies between its two ends.
pub struct Bracket {
    pub held: u64,
    /// The lowest rate that the database did not hold.
    pub failed: Option<u64>,
    /// In its place, the rate at which the harness lagged too much to tell.
    pub lagged: Option<u64>,
    pub p99_limit_us: u64,
}

pub struct SweepPoint {
    /// The offered rate, or in a closed loop the clients.
    pub load: u64,
    pub per_second: f64,
    pub latency: Latency,
    pub sustained: bool,
}

/// A stretch of the measured phase, in seconds from its start.
#[derive(Debug, PartialEq)]
pub struct TimeSlice {
    pub start: f64,
    pub end: f64,
    pub per_second: f64,
    pub mean_us: Option<f64>,
}

impl Entry<'_> {
    /// The mean of something that every repetition of a qualified case has.
    pub fn mean(&self, of: impl Fn(&Repetition) -> Option<f64>) -> Option<f64> {
        let values: Vec<f64> = self.repetitions().map(of).collect::<Option<_>>()?;
        (self.result().status == Status::Qualified && !values.is_empty())
            .then(|| values.iter().sum::<f64>() / values.len() as f64)
    }

    /// The median latency of an empty request to the driver.
    pub fn hop_us(&self) -> Option<f64> {
        self.mean(|r| Some(r.driver.as_ref()?.hop_us as f64))
    }

    /// What a step that measures no operations took.
    pub fn step_seconds(&self) -> Option<f64> {
        self.mean(|r| r.seconds.index.or(r.seconds.verify).filter(|_| r.operations.is_empty()))
    }

    pub fn recall(&self) -> Option<f64> {
        self.mean(|r| r.recall.as_ref()?.recall)
    }

    /// An index's search parameter, with each value that a repetition chose.
    pub fn efforts(&self) -> Option<(&str, Vec<u32>)> {
        let all = || self.repetitions().filter_map(|repetition| repetition.recall.as_ref());
        Some((all().next()?.parameter.as_ref()?, distinct(all().filter_map(|found| found.effort))))
    }

    /// Some databases build their index as they load.
    pub fn seconds_to_search(&self) -> Option<f64> {
        self.recall().and(self.mean(|r| Some(r.seconds.load? + r.seconds.index.unwrap_or(0.0))))
    }

    /// The CPUs that all nodes together kept busy while measuring.
    pub fn server_cpus(&self) -> Option<f64> {
        self.mean(|r| Some(of_nodes(r, |node| node.cpu_seconds)? / r.seconds.measure?))
    }

    pub fn server_us_per_operation(&self) -> Option<f64> {
        Some(1e6 * self.server_cpus()? / self.total.as_ref()?.per_second.mean)
    }

    pub fn client_cpus(&self) -> Option<f64> {
        self.mean(|r| Some(r.clients.cpu_seconds? / r.seconds.measure?))
    }

    /// What all nodes together held when measuring ended.
    pub fn server_memory_bytes(&self) -> Option<f64> {
        self.mean(|r| of_nodes(r, |node| Some(node.memory_bytes? as f64)))
    }

    pub fn server_written_bytes(&self) -> Option<f64> {
        self.mean(|r| of_nodes(r, |node| Some(node.disk_written_bytes? as f64)))
    }

    /// What the nodes' files took after the load.
    pub fn stored_bytes(&self) -> Option<f64> {
        let first = self.repetitions().find_map(|repetition| repetition.stored_bytes);
        first.filter(|_| self.result().status == Status::Qualified).map(|bytes| bytes as f64)
    }

    /// With the building of indexes, and whatever the server then had left to do.
    pub fn load_seconds(&self) -> Option<f64> {
        self.mean(|r| {
            Some(r.seconds.load? + r.seconds.index.unwrap_or(0.0) + r.seconds.settle.unwrap_or(0.0))
        })
    }

    pub fn faults(&self) -> impl Iterator<Item = &Fault> {
        self.repetitions().filter_map(|repetition| repetition.fault.as_ref())
    }

    pub fn lost_writes(&self) -> Option<u64> {
        self.faults().filter_map(|fault| fault.lost).reduce(u64::saturating_add)
    }

    pub fn unavailable_seconds(&self) -> Option<f64> {
        self.mean(|r| r.fault.as_ref()?.unavailable_seconds)
    }

    pub fn bracket(&self) -> Option<Bracket> {
        let CaseResult { search, parameters, .. } = self.result();
        let search = search.as_ref().filter(|_| self.total.is_some())?;
        let lagged = |trial: &&RateTrial| check_lag(&trial.repetition, parameters).is_err();
        Some(Bracket {
            held: search.rate?,
            failed: search.ceiling().filter(|trial| !lagged(trial)).map(|trial| trial.rate),
            lagged: search.ceiling().filter(lagged).map(|trial| trial.rate),
            p99_limit_us: parameters.pace?.p99_limit_us?,
        })
    }

    /// Its own, and those of a search's other trials.
    pub fn sweep_points(&self) -> Vec<SweepPoint> {
        let work = self.result().work();
        let Some(total) = &self.total else { return Vec::new() };
        let own = total.latency.clone().map(|latency| SweepPoint {
            load: work.pace.map_or(work.clients.into(), |pace| pace.rate),
            per_second: total.per_second.mean,
            latency,
            sustained: self.open.as_ref().is_none_or(|open| open.sustained),
        });
        let trials = self.result().search.iter().flat_map(|search| &search.trials);
        // Where the harness lagged, the latency is not the database's.
        let judged = trials.filter(|trial| check_lag(&trial.repetition, &work).is_ok());
        let tried = judged.filter_map(|RateTrial { rate, repetition, .. }| {
            Some(SweepPoint {
                load: *rate,
                per_second: repetition.operations.values().filter_map(|kind| kind.per_second).sum(),
                latency: latency_of(repetition).ok()?,
                sustained: repetition.open.as_ref()?.sustained,
            })
        });
        tried.chain(own).collect()
    }

    fn histogram(&self, kind: Option<&str>) -> Option<Histogram<u64>> {
        let all = self.operations(kind).filter_map(|done| histogram::decode(&done.histogram).ok());
        all.reduce(|a, b| a + b).filter(|merged| self.total.is_some() && !merged.is_empty())
    }

    /// Of one kind of operation, or of all.
    pub fn least_and_mean_us(&self, kind: Option<&str>) -> Option<(u64, f64)> {
        self.histogram(kind).map(|merged| (merged.min(), merged.mean()))
    }

    /// For each `n`, the microseconds that all but one operation in `n` stayed within. It ends where
    /// fewer than ten samples would lie beyond.
    pub fn tail(&self, one_in: &[u64]) -> Vec<(u64, u64)> {
        let Some(merged) = self.histogram(None) else { return Vec::new() };
        let count = merged.len();
        let at = |n: u64| {
            let mut seen = 0;
            merged.iter_recorded().find_map(|bucket| {
                seen += bucket.count_at_value();
                (seen >= count - count / n).then(|| (n, bucket.value_iterated_to()))
            })
        };
        one_in.iter().filter(|n| count / **n >= 10).filter_map(|n| at(*n)).collect()
    }

    /// Each statement of a script, across the repetitions.
    pub fn statements(&self) -> Vec<StatementTime> {
        let mut repetitions = self.repetitions().filter(|_| self.total.is_some());
        let mut all = repetitions.next().map_or(Vec::new(), |first| first.statements.clone());
        for repetition in repetitions {
            for (sum, more) in all.iter_mut().zip(&repetition.statements) {
                let us = |time: &StatementTime| time.mean_us.unwrap_or(0.0) * time.count as f64;
                let total_us = us(sum) + us(more);
                sum.count = sum.count.saturating_add(more.count);
                sum.max_us = sum.max_us.max(more.max_us);
                sum.mean_us = sum.max_us.map(|_| total_us / sum.count as f64);
            }
        }
        all
    }

    /// What the HTTP target saw while workflows were measured.
    pub fn traffic(&self) -> Option<Traffic> {
        let each = self.repetitions().filter_map(|r| r.workflow.as_ref()?.http.get("measure"));
        each.copied().reduce(|a, b| Traffic {
            requests: a.requests.saturating_add(b.requests),
            request_bytes: a.request_bytes.saturating_add(b.request_bytes),
            response_bytes: a.response_bytes.saturating_add(b.response_bytes),
            new_connections: a.new_connections.saturating_add(b.new_connections),
            peak_concurrency: a.peak_concurrency.max(b.peak_concurrency),
            errors: a.errors.saturating_add(b.errors),
        })
    }

    pub fn measured_seconds(&self) -> f64 {
        self.repetitions().filter_map(|repetition| repetition.seconds.measure).sum()
    }
}

fn of_nodes(repetition: &Repetition, of: fn(&NodeUse) -> Option<f64>) -> Option<f64> {
    NodeUse::sum(repetition.servers.as_ref()?, of)
}

/// Where a cell's time went, a search's trials included.
pub fn phase_seconds(record: &CellRecord, cases: &[CaseResult]) -> Vec<(&'static str, f64)> {
    let trials = cases.iter().flat_map(|case| &case.search).flat_map(|search| &search.trials);
    let repetitions = cases.iter().flat_map(|case| &case.repetitions);
    let repetitions = repetitions.chain(trials.map(|trial| &trial.repetition));
    let total = |of: fn(&Seconds) -> Option<f64>| {
        repetitions.clone().filter_map(|r| of(&r.seconds)).reduce(|a, b| a + b)
    };
    let control = record.flush_control.as_ref().filter(|_| record.earlier_cells.is_empty());
    let all = [
        ("flush control", control.and_then(|control| control.seconds)),
        ("ready", record.ready_seconds),
        ("oracle", cases.iter().filter_map(|case| case.oracle_seconds).reduce(|a, b| a + b)),
        ("load", total(|seconds| seconds.load)),
        ("index", total(|seconds| seconds.index)),
        ("settle", total(|seconds| seconds.settle).filter(|seconds| *seconds >= 0.05)),
        ("sweep", total(|seconds| seconds.sweep)),
        ("warm-up", total(|seconds| seconds.warmup)),
        ("measure", total(|seconds| seconds.measure)),
        ("verify", total(|seconds| seconds.verify)),
        ("clean-up", total(|seconds| seconds.cleanup)),
    ];
    all.into_iter().filter_map(|(phase, seconds)| Some((phase, seconds?))).collect()
}

pub fn time_slices(repetition: &Repetition) -> Vec<TimeSlice> {
    let (Some(timeline), Some(seconds)) = (&repetition.timeline, repetition.seconds.measure) else {
        return Vec::new();
    };
    let length = timeline.acknowledged.len();
    let step = timeline.step_seconds as f64;
    let starts = (0..length).step_by(length.div_ceil(MOST_SLICES).max(1));
    // A sliver at the end would give a wild rate, so it goes with the step before it.
    let starts = starts.filter(|at| *at == 0 || seconds - *at as f64 * step >= step / 2.0);
    let edges: Vec<usize> = starts.chain([length]).collect();
    let slice = |edge: &[usize]| {
        let counts = || (edge[0]..edge[1]).map(|at| (at, timeline.acknowledged[at] as f64));
        let mean = |at: usize| timeline.mean_us.get(at).copied().flatten().unwrap_or(0) as f64;
        let count: f64 = counts().map(|(_, count)| count).sum();
        let total_us: f64 = counts().map(|(at, count)| count * mean(at)).sum();
        let start = edge[0] as f64 * step;
        let end = if edge[1] == length { seconds } else { edge[1] as f64 * step };
        let mean_us = (count > 0.0).then(|| total_us / count);
        (end > start).then(|| TimeSlice { start, end, per_second: count / (end - start), mean_us })
    };
    edges.windows(2).filter_map(slice).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::verify;

    fn slices(acknowledged: Vec<u64>, seconds: f64) -> Vec<TimeSlice> {
        let mean_us = vec![Some(10); acknowledged.len()];
        let timeline = Timeline { step_seconds: 1, acknowledged, mean_us, max_us: Vec::new() };
        let mut repetition = Repetition { timeline: Some(timeline), ..Repetition::default() };
        repetition.seconds.measure = Some(seconds);
        time_slices(&repetition)
    }

    #[test]
    fn a_partial_last_step_is_no_drop_and_a_stall_is_one() {
        let rates = |all: Vec<TimeSlice>| all.iter().map(|at| at.per_second).collect::<Vec<_>>();
        assert_eq!(rates(slices(vec![100, 0, 100, 50], 3.5)), [100.0, 0.0, 100.0, 100.0]);
        assert_eq!(rates(slices(vec![100, 100, 25], 2.25)), [100.0, 100.0]);
        assert_eq!(rates(slices(vec![7; 900], 900.0)), [7.0; MOST_SLICES]);
        let stalled = slices(vec![0, 4], 2.0);
        assert_eq!([stalled[0].mean_us, stalled[1].mean_us], [None, Some(10.0)]);
    }

    #[test]
    fn the_tail_agrees_with_the_summary_and_ends_with_the_samples() {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/1");
        let found = verify(folder.as_ref(), None).unwrap();
        let entry = &Entry::of_cell(&found.verified().unwrap().cells[0])[0];
        // Of its 40 operations, only two lie beyond the 95th percentile.
        let median = entry.result().summary.as_ref().unwrap().all.latency_us.p50;
        assert_eq!(entry.tail(&[2, 20]), [(2, median)]);
    }
}
