//! One target's figures in one case, pooled from the runs that measured it alike.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

use super::conditions::{Caveat, ONE_REPETITION, caveats, differences, open_loop_caveats};
use super::difference::classes;
use super::part::RunPart;
use crate::evidence::Verified;
use crate::judge::{latency_of, spread, summarise};
use crate::model::*;

#[derive(Clone, Default)]
pub struct Entry<'a> {
    /// Never empty.
    pub parts: Vec<RunPart<'a>>,
    /// Of all kinds of operation together. Absent unless it qualified and measured operations.
    pub total: Option<Performance>,
    pub kinds: BTreeMap<&'a str, Performance>,
    pub open: Option<OpenSummary>,
    /// Why its figure cannot be held against another.
    pub(super) caveats: Vec<Caveat>,
    /// What it is judged by, the higher the better: its throughput, or at an offered rate the
    /// inverse of its p99.
    pub(super) speed: Option<Spread>,
    /// The same in each repetition.
    pub(super) speeds: Vec<f64>,
    /// Of each repetition, in microseconds.
    pub(super) p99s: Vec<f64>,
}

/// Across all repetitions.
#[derive(Clone)]
pub struct Performance {
    /// Its interval never reaches below zero. A search has a bracket in its place.
    pub per_second: Spread,
    /// Absent if overload left nothing of this kind acknowledged.
    pub latency: Option<Latency>,
    pub outcomes: Outcomes,
    /// Whether it ran beside other lanes' writes.
    pub is_lane: bool,
}

/// Every result of the runs, in the order of their plans.
pub fn entries<'a>(runs: &[&'a Verified]) -> Result<Vec<Entry<'a>>> {
    pooled(apart(runs)?.into_iter().flatten().map(|entry| entry.parts[0]).collect())
}

/// The same for each run, with nothing pooled.
pub(super) fn apart<'a>(runs: &[&'a Verified]) -> Result<Vec<Vec<Entry<'a>>>> {
    let mut seen = BTreeSet::new();
    let of_run = |(run, Verified { plan, cells, .. }): (usize, &'a Verified)| {
        // Pooled with itself, a run would seem perfectly steady.
        let id = one_line(&plan.run);
        ensure!(seen.insert(&plan.run), "run {id} is given twice; name each run once");
        let mut entries = Entry::of_run(plan, cells);
        entries.iter_mut().for_each(|entry| entry.parts[0].run = run);
        Ok(entries)
    };
    runs.iter().copied().enumerate().map(of_run).collect()
}

pub(super) fn pooled<'a>(parts: Vec<RunPart<'a>>) -> Result<Vec<Entry<'a>>> {
    let pool = |parts: Vec<RunPart<'a>>| {
        let mut summary = parts[0].result.summary.clone();
        if parts.len() > 1 && summary.is_some() {
            let all = parts.iter().flat_map(|part| part.result.repetitions.clone());
            summary = Some(summarise(&all.collect::<Vec<_>>())?);
        }
        Ok(Entry::new(parts, summary))
    };
    classes(parts, may_pool).into_iter().map(pool).collect()
}

fn may_pool(first: &RunPart, other: &RunPart) -> bool {
    let a = first.result;
    let b = other.result;
    first.sizes() == other.sizes()
        && (&a.target, &a.cell, &a.case) == (&b.target, &b.cell, &b.case)
        && (a.status, &a.reason, a.summary.is_some()) == (b.status, &b.reason, b.summary.is_some())
        && a.provenance.binary_sha256 == b.provenance.binary_sha256
        && first.server_version() == other.server_version()
        && first.revision == other.revision
        && can_be_pooled(first)
        && first.p99_us == other.p99_us
        && first.record.tuning == other.record.tuning
        && first.record.target_file == other.record.target_file
        && caveats(first) == caveats(other)
        && differences(first, other).is_empty()
}

pub(super) fn can_be_pooled(part: &RunPart) -> bool {
    // Nothing shows that two of a user's servers are one.
    part.record.runtime != Some(Mode::Url)
        // Each search has a bracket of its own.
        && part.result.search.is_none()
        // Its intervals allow for how that one run came to stop.
        && !part.result.parameters.rounds
}

impl<'a> Entry<'a> {
    /// A cell's results, each on its own.
    pub fn of_cell((record, results): &'a (CellRecord, Vec<CaseResult>)) -> Vec<Entry<'a>> {
        let parts = RunPart::of_cell(record, results).into_iter();
        parts.map(|part| Entry::new(vec![part], part.result.summary.clone())).collect()
    }

    /// Those of one run, which need not have ended.
    pub fn of_run(plan: &'a Plan, cells: &'a [(CellRecord, Vec<CaseResult>)]) -> Vec<Entry<'a>> {
        let mut entries: Vec<Entry> = cells.iter().flat_map(Entry::of_cell).collect();
        entries.iter_mut().for_each(|entry| entry.parts[0] = entry.parts[0].planned(plan));
        entries
    }

    fn new(parts: Vec<RunPart<'a>>, summary: Option<Summary>) -> Entry<'a> {
        let mut entry = Entry { parts, ..Entry::default() };
        let Some(summary) = summary else { return entry };
        entry.total = Some(entry.performance(None, Some(&summary.all)));
        let kinds: BTreeSet<_> = entry.repetitions().flat_map(|r| r.operations.keys()).collect();
        for kind in kinds {
            entry.kinds.insert(kind, entry.performance(Some(kind), summary.operations.get(kind)));
        }
        entry.caveats = open_loop_caveats(&entry.result().parameters, &summary);
        entry.caveats.extend(caveats(&entry.parts[0]));
        if entry.repetitions().count() < 2 && !entry.result().parameters.rounds {
            let single = Caveat::new(ONE_REPETITION, "it has no interval; pool several runs");
            entry.caveats.push(single);
        }
        let p99 = |r: &Repetition| Some(latency_of(r).ok()?.p99.max(1) as f64);
        entry.p99s = entry.repetitions().filter_map(p99).collect();
        if let Some(tail) = entry.tail_spread().filter(|_| entry.is_judged_by_p99()) {
            let standard_deviation = tail.standard_deviation.map(|found| found / tail.mean.powi(2));
            entry.speed = Some(Spread { mean: tail.mean.recip(), standard_deviation, ..tail });
            entry.speeds = entry.p99s.iter().map(|p99| p99.recip()).collect();
        } else {
            let rate = |r: &Repetition| r.operations.values().filter_map(|o| o.per_second).sum();
            entry.speed = Some(summary.all.per_second);
            entry.speeds = entry.repetitions().map(rate).collect();
        }
        entry.open = summary.open;
        entry
    }

    /// The p99 is that of the merged histograms, and varies as the repetitions' own do.
    pub(super) fn tail_spread(&self) -> Option<Spread> {
        let mean = self.total.as_ref()?.latency.as_ref()?.p99.max(1) as f64;
        let each = spread(&self.p99s);
        let standard_deviation = each.standard_deviation.map(|found| found / each.mean * mean);
        Some(Spread { mean, standard_deviation, ..each })
    }

    fn performance(&self, kind: Option<&str>, figures: Option<&Figures>) -> Performance {
        let idle = || spread(&vec![0.0; self.repetitions().count()]);
        let mut per_second = figures.map_or_else(idle, |figures| figures.per_second.clone());
        let interval = per_second.interval_95.filter(|_| self.result().search.is_none());
        per_second.interval_95 = interval.map(|[low, high]| [low.max(0.0), high]);
        let sum = |of: fn(Outcomes) -> u64| {
            self.operations(kind).map(|done| of(done.outcomes)).fold(0, u64::saturating_add)
        };
        let outcomes = Outcomes {
            attempted: sum(|of| of.attempted),
            acknowledged: sum(|of| of.acknowledged),
            failed: sum(|of| of.failed),
            cancelled: sum(|of| of.cancelled),
            unfinished: sum(|of| of.unfinished),
            rejected: sum(|of| of.rejected),
        };
        let latency = figures.map(|figures| figures.latency_us.clone());
        let is_lane = kind.is_some() && self.operations(kind).any(|o| o.lane_seconds.is_some());
        Performance { per_second, latency, outcomes, is_lane }
    }

    pub fn result(&self) -> &'a CaseResult {
        self.parts[0].result
    }

    pub fn record(&self) -> &'a CellRecord {
        self.parts[0].record
    }

    pub(super) fn driver_sha256(&self) -> Option<&'a str> {
        self.record().target_file.as_ref().map(|file| file.driver_sha256.as_str())
    }

    pub fn repetitions(&self) -> impl Iterator<Item = &'a Repetition> {
        self.parts.iter().flat_map(|part| &part.result.repetitions)
    }

    /// Of one kind, or of all.
    pub(super) fn operations(&self, kind: Option<&str>) -> impl Iterator<Item = &'a Operations> {
        let all = self.repetitions().flat_map(|repetition| &repetition.operations);
        all.filter(move |(name, _)| kind.is_none_or(|kind| kind == *name)).map(|(_, done)| done)
    }

    /// The kinds of operation, if there are several.
    pub fn mix(&self) -> impl Iterator<Item = (&'a str, &Performance)> {
        self.kinds.iter().filter(|_| self.kinds.len() > 1).map(|(kind, found)| (*kind, found))
    }

    pub fn took_turns(&self) -> bool {
        self.parts[0].turns.is_some()
    }

    pub fn runs(&self) -> Vec<&'a str> {
        self.parts.iter().map(|part| part.result.run.as_str()).collect()
    }

    pub fn flags(&self) -> BTreeSet<Flag> {
        self.parts.iter().flat_map(|part| part.result.flags.iter().copied()).collect()
    }

    /// At an offered rate the throughput is given, and only the latency tells anything.
    pub fn is_judged_by_p99(&self) -> bool {
        self.result().parameters.offered_rate().is_some()
    }

    /// Whether the client held it back, so that its true speed is this or more.
    pub fn is_lower_bound(&self) -> bool {
        self.caveats.iter().any(|caveat| caveat.flag.is_some_and(Flag::is_lower_bound))
    }
}
