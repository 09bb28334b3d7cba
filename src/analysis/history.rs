//! One target in one case, run after run: where it changed, and which runs still speak for it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::comparison::Comparison;
use super::conditions::{noteworthy, unequal};
use super::difference::{Difference, shown};
use super::entry::{Entry, apart, can_be_pooled, pooled};
use super::part::RunPart;
use super::ratio::Ratio;
use super::steps::levels;
use crate::evidence::Verified;
use crate::model::{Parameters, Plan};

/// Fewer runs are rather there to be compared or pooled, unless each is the same job of a plan.
const LEAST_RUNS: usize = 5;

/// What many runs show.
pub struct Record<'a> {
    pub histories: Vec<History<'a>>,
    /// The results that no later run has outdated, pooled, in the order of the plans.
    pub current: Vec<Entry<'a>>,
}

pub struct History<'a> {
    pub figure: Figure<'a>,
    /// The oldest first. Two or more have a value.
    pub moments: Vec<Moment<'a>>,
    /// The first moment of each level, and the geometric mean of its values.
    pub levels: Vec<(usize, f64)>,
    pub changes: Vec<Change>,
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
        let all = apart(runs)?;
        let mut order: Vec<usize> = (0..runs.len()).collect();
        order.sort_by_key(|run| &runs[*run].plan.created_at);
        // A reproduction is a later run of an earlier state.
        order.retain(|run| runs[*run].finding.is_none());
        let job = |run: usize| runs[run].plan.job.as_ref().map(|job| &job.name);
        let newest_of_job: BTreeMap<_, _> = order.iter().map(|run| (job(*run), *run)).collect();

        let mut places = BTreeMap::new();
        let mut series: Vec<Vec<Moment>> = Vec::new();
        for &run in &order {
            for entry in &all[run] {
                let place = *places.entry(series_of(&entry.parts[0])).or_insert(series.len());
                series.resize_with(series.len().max(place + 1), Vec::new);
                series[place].push(Moment::of(&runs[run].plan, entry, &all[run]));
            }
        }
        let is_long = |moments: &[Moment]| {
            moments.len()
                >= if moments.iter().all(|of| of.plan.job.is_some()) { 2 } else { LEAST_RUNS }
        };
        let is_drawn = |moments: &[Moment]| {
            is_long(moments) && moments.iter().filter(|of| of.value.is_some()).count() > 1
        };
        let drawn = series.iter().filter(|moments| is_drawn(moments)).count();

        let mut histories = Vec::new();
        // By series: whether it is long, and the runs in it that are outdated.
        let mut ends = Vec::new();
        for moments in series {
            let parts: Vec<RunPart> = moments.iter().map(|of| of.entry.parts[0]).collect();
            let newest = parts[parts.len() - 1];
            let is_long = is_long(&moments);
            let history = is_drawn(&moments).then(|| History::of(moments, drawn));
            let since = history.as_ref().and_then(|of| of.levels.last()).map_or(0, |last| last.0);
            // Its job has run since, under a plan without it.
            let is_dropped =
                job(newest.run).is_some() && newest_of_job[&job(newest.run)] != newest.run;
            let is_outdated = |(at, part): &(usize, &RunPart)| {
                is_long && (is_dropped || *at < since || !speaks_for(part, &newest))
            };
            let outdated = parts.iter().enumerate().filter(is_outdated).map(|(_, part)| part.run);
            ends.push((is_long, BTreeSet::from_iter(outdated)));
            histories.extend(history);
        }
        let is_current = |part: &RunPart| {
            places.get(&series_of(part)).is_none_or(|place| {
                let (is_long, outdated) = &ends[*place];
                !outdated.contains(&part.run) && !(*is_long && runs[part.run].finding.is_some())
            })
        };
        let parts = all.iter().flatten().map(|entry| entry.parts[0]).filter(is_current);
        Ok(Record { histories, current: pooled(parts.collect())? })
    }
}

/// What a plan asks for, but for the server's build and the number of repetitions.
fn series_of(RunPart { record, result, turns, .. }: &RunPart) -> String {
    let work = Parameters { repetitions: 0, custom: false, ..result.parameters.clone() };
    let settings = record.tuning.as_ref().map(|of| &of.settings).filter(|all| !all.is_empty());
    let baseline = turns.map(|turns| turns.baseline);
    let server = (&result.target, record.database(), record.runtime, settings);
    shown(&(server, baseline, &result.cell, &result.case, result.method_version, work))
}

/// Whether both measure one build with one runner, in a way that lets them be pooled.
fn speaks_for(part: &RunPart, newest: &RunPart) -> bool {
    let build = |of: &RunPart| {
        let provenance = &of.result.provenance;
        shown(&(of.revision, &of.record.tuning, &provenance.binary_sha256, &provenance.source))
    };
    let versions = part.server_version().zip(newest.server_version());
    part.run == newest.run
        || can_be_pooled(part)
            && part.turns.is_none()
            && build(part) == build(newest)
            && versions.is_none_or(|(a, b)| a == b)
}

impl<'a> Moment<'a> {
    fn of(plan: &'a Plan, entry: &Entry<'a>, run: &[Entry<'a>]) -> Moment<'a> {
        let own = entry.result();
        let turns = entry.parts[0].turns;
        let baseline = run.iter().find(|other| {
            let other = other.result();
            turns.is_some_and(|turns| other.target == turns.baseline && other.target != own.target)
                && (&other.cell, &other.case) == (&own.cell, &own.case)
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
        let own = own.filter(|found| found.what != "tuning");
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
        let found = levels(&values, series);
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
            moments,
        }
    }

    /// What counts against its values, each with the number of runs that it concerns.
    pub fn caveats(&self) -> BTreeMap<&str, usize> {
        let mut counts = BTreeMap::new();
        for caveat in self.moments.iter().flat_map(|moment| &moment.entry.caveats) {
            *counts.entry(caveat.name.as_str()).or_default() += 1;
        }
        // The runs are its repetitions.
        counts.remove("one repetition");
        counts.remove("one search");
        counts
    }
}
