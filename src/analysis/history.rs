//! One target in one case, run after run: where it changed, and which runs still speak for it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::comparison::Comparison;
use super::conditions::{ONE_REPETITION, ONE_SEARCH, TUNING, noteworthy, unequal};
use super::difference::{Difference, shown};
use super::entry::{Entry, apart, can_be_pooled, pooled};
use super::part::RunPart;
use super::ratio::Ratio;
use super::steps::{FEWEST, LEAST_NOISE, levels};
use crate::evidence::Verified;
use crate::model::{INVENTORY, Mode, Parameters, Plan};

/// Fewer runs are rather there to be compared or pooled, unless each is the same job of a plan.
const LEAST_RUNS: usize = 5;
/// Runs that cannot be pooled take a row each, and beyond so many only the last does.
const MOST_ROWS: usize = 12;

/// What many runs show.
pub struct Record<'a> {
    pub histories: Vec<History<'a>>,
    /// The results that no later run has outdated, pooled, in the order of the plans.
    pub current: Vec<Entry<'a>>,
    /// How many the others are.
    pub outdated: usize,
}

pub struct History<'a> {
    pub figure: Figure<'a>,
    /// The oldest first. Two or more have a value.
    pub moments: Vec<Moment<'a>>,
    /// The first moment of each level, and the geometric mean of its values.
    pub levels: Vec<(usize, f64)>,
    pub changes: Vec<Change>,
    /// The last moment with a value, and that over its level, where it lies far from that.
    pub stray: Option<(usize, f64)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Figure<'a> {
    Throughput,
    /// In microseconds.
    P99,
    /// Speed over that of this baseline, which met the same machine.
    Against(&'a str),
}

pub struct Moment<'a> {
    pub plan: &'a Plan,
    pub entry: Entry<'a>,
    pub value: Option<f64>,
    baseline: Option<RunPart<'a>>,
}

pub struct Change {
    /// The last moment with a value before it, and the first after it.
    pub moments: [usize; 2],
    /// The level after it over that before.
    pub ratio: Ratio,
    pub levels: [f64; 2],
    /// What else differs between those two moments, and may be the cause.
    pub differences: Vec<Difference>,
}

impl<'a> Record<'a> {
    pub fn of(runs: &[&'a Verified]) -> Result<Record<'a>> {
        let mut all = apart(runs)?;
        // A reproduction judges its original's figures, and must not move them.
        for (entries, run) in all.iter_mut().zip(runs) {
            let original = run.finding.as_ref().map(|finding| &finding.original);
            if original.is_some_and(|original| runs.iter().any(|other| other.is(original))) {
                entries.clear();
            }
        }
        let mut series: Vec<Vec<Moment>> = series(runs, &all);
        series.retain(|moments| {
            let are_jobs = moments.iter().all(|of| of.plan.job.is_some());
            moments.len() >= if are_jobs { 2 } else { LEAST_RUNS }
        });
        let is_drawn = |moments: &[Moment]| moments.iter().filter_map(|of| of.value).count() > 1;
        let drawn = series.iter().filter(|moments| is_drawn(moments)).count();

        let mut histories = Vec::new();
        // By series, the runs that speak for it.
        let mut latest = BTreeMap::new();
        for moments in series {
            let parts: Vec<RunPart> = moments.iter().map(|of| of.entry.parts[0]).collect();
            let history = is_drawn(&moments).then(|| History::of(moments, drawn));
            let since = history.as_ref().and_then(|of| of.levels.last()).map_or(0, |last| last.0);
            latest.insert(series_of(&parts[0]), speaking(&parts[since..]));
            histories.extend(history);
        }
        let speaks = |part: &RunPart| {
            latest.get(&series_of(part)).is_none_or(|runs: &BTreeSet<_>| runs.contains(&part.run))
        };
        let mut current = Vec::new();
        for run in &all {
            let parts = || run.iter().map(|entry| entry.parts[0]);
            let own = Vec::from_iter(parts().filter(|part| !part.is_baseline() && speaks(part)));
            // A baseline goes with those that are held against it.
            let stays = |part: &RunPart| match part.is_baseline() {
                true => own.iter().any(|other| is_same_case(part, other)),
                false => speaks(part),
            };
            current.extend(parts().filter(stays));
        }
        let outdated = all.iter().map(Vec::len).sum::<usize>() - current.len();
        Ok(Record { histories, current: pooled(current)?, outdated })
    }
}

/// Each with the oldest first.
fn series<'a>(runs: &[&'a Verified], all: &[Vec<Entry<'a>>]) -> Vec<Vec<Moment<'a>>> {
    // A reproduction is a later run of an earlier state.
    let mut order = Vec::from_iter(runs.iter().zip(all).filter(|(run, _)| run.finding.is_none()));
    order.sort_by_key(|(run, _)| &run.plan.created_at);
    let mut places = BTreeMap::new();
    let mut series: Vec<Vec<Moment>> = Vec::new();
    for (run, entries) in order {
        for entry in entries.iter().filter(|entry| !entry.parts[0].is_baseline()) {
            let place = *places.entry(series_of(&entry.parts[0])).or_insert(series.len());
            series.resize_with(series.len().max(place + 1), Vec::new);
            series[place].push(Moment::of(&run.plan, entry, entries));
        }
    }
    series
}

fn is_same_case(a: &RunPart, b: &RunPart) -> bool {
    (&a.result.cell, &a.result.case) == (&b.result.cell, &b.result.case)
}

/// What a plan asks for, but for the server's build and the number of repetitions.
fn series_of(RunPart { record, result, turns, revision, .. }: &RunPart) -> String {
    let work = Parameters { repetitions: 0, custom: false, ..result.parameters.clone() };
    let settings = record.tuning.as_ref().map(|of| &of.settings).filter(|all| !all.is_empty());
    let baseline = turns.map(|turns| turns.baseline);
    // Only a revision says that two servers of the user's are one.
    let alone = (record.runtime == Some(Mode::Url) && revision.is_none()).then_some(&result.run);
    let server = (&result.target, record.database(), record.runtime, settings, alone);
    shown(&(server, baseline, &result.cell, &result.case, result.method_version, work))
}

/// Of one level, the runs that measured what its last one did, and with the same runner.
fn speaking(level: &[RunPart]) -> BTreeSet<usize> {
    let last = &level[level.len() - 1];
    let build = |of: &RunPart| {
        let provenance = &of.result.provenance;
        shown(&(of.revision, &of.record.tuning, &provenance.binary_sha256, &provenance.source))
    };
    let is_alike = |part: &&RunPart| {
        let versions = part.server_version().zip(last.server_version());
        build(part) == build(last) && versions.is_none_or(|(a, b)| a == b)
    };
    let alike = BTreeSet::from_iter(level.iter().filter(is_alike).map(|part| part.run));
    if can_be_pooled(last) || alike.len() <= MOST_ROWS { alike } else { [last.run].into() }
}

impl<'a> Moment<'a> {
    fn of(plan: &'a Plan, entry: &Entry<'a>, run: &[Entry<'a>]) -> Moment<'a> {
        let baseline = run.iter().find(|other| {
            other.parts[0].is_baseline() && is_same_case(&other.parts[0], &entry.parts[0])
        });
        let speed = entry.speed.as_ref().map(|speed| speed.mean);
        let value = match Figure::of(entry) {
            Figure::Throughput => speed,
            Figure::P99 => speed.map(f64::recip),
            Figure::Against(_) => {
                baseline.and_then(|baseline| Some(Comparison::of(baseline, entry)?.ratio()?.value))
            }
        };
        Moment {
            plan,
            entry: entry.clone(),
            value: value.filter(|value| value.is_normal()),
            baseline: baseline.map(|baseline| baseline.parts[0]),
        }
    }

    fn differences(&self, later: &Moment) -> Vec<Difference> {
        let between = |a: &RunPart, b: &RunPart| {
            unequal(a.record, b.record).into_iter().chain(noteworthy(a, b))
        };
        // Another build of the server is what a history is of.
        let own = between(&self.entry.parts[0], &later.entry.parts[0]);
        let own = own.filter(|found| found.what != TUNING);
        let [then, now] = [self, later].map(|of| {
            let baseline = of.baseline?;
            let changes = baseline.record.tuning.iter().flat_map(|tuning| tuning.changes());
            Some(changes.chain(baseline.server_version().cloned()).collect::<Vec<_>>())
        });
        own.chain(Difference::of("baseline", then, now)).collect()
    }
}

impl<'a> Figure<'a> {
    fn of(entry: &Entry<'a>) -> Figure<'a> {
        match entry.parts[0].turns {
            Some(turns) => Figure::Against(turns.baseline),
            None if entry.is_judged_by_p99() => Figure::P99,
            None => Figure::Throughput,
        }
    }
}

impl<'a> History<'a> {
    /// It is one of `series` that are searched for changes.
    fn of(moments: Vec<Moment<'a>>, series: usize) -> History<'a> {
        let (places, values): (Vec<usize>, Vec<f64>) =
            moments.iter().enumerate().filter_map(|(at, of)| Some((at, of.value?))).unzip();
        // Searches try the same rates, so that a steady server goes to and fro between two.
        let is_search = moments[0].entry.result().parameters.is_search();
        let noise =
            if is_search { INVENTORY.open.search_precision.ln() / 2.0 } else { LEAST_NOISE };
        let found = levels(&values, series, noise);
        let last = values.len() - 1;
        let stray = found.levels.last().filter(|_| found.ends_apart);
        let stray = stray.map(|(_, level)| (places[last], values[last] / level));
        let change = |(pair, ratio): (&[(usize, f64)], &Ratio)| {
            let [before, after] = [places[pair[1].0 - 1], places[pair[1].0]];
            Change {
                moments: [before, after],
                ratio: *ratio,
                levels: [pair[0].1, pair[1].1],
                differences: moments[before].differences(&moments[after]),
            }
        };
        let changes = found.levels.windows(2).zip(&found.steps).map(change).collect();
        let place =
            |(start, level): &(usize, f64)| (if *start == 0 { 0 } else { places[*start] }, *level);
        History {
            figure: Figure::of(&moments[0].entry),
            levels: found.levels.iter().map(place).collect(),
            changes,
            stray,
            moments,
        }
    }

    pub fn can_show_a_change(&self) -> bool {
        self.moments.iter().filter_map(|moment| moment.value).count() >= FEWEST
    }

    /// What counts against its values, each with the number of runs that it concerns.
    pub fn caveats(&self) -> BTreeMap<&str, usize> {
        let mut counts = BTreeMap::new();
        for caveat in self.moments.iter().flat_map(|moment| &moment.entry.caveats) {
            *counts.entry(caveat.name.as_str()).or_default() += 1;
        }
        // The runs are its repetitions.
        counts.remove(ONE_REPETITION);
        counts.remove(ONE_SEARCH);
        counts
    }
}
