//! How much a server can take: from a list of clients or of rates, or from a search.

use super::difference::grouped;
use super::entry::Entry;
use super::limit::Cause;
use crate::model::LimitKind;

/// Throughput has levelled off where more clients add less than this.
pub const LEVEL: f64 = 0.1;

#[derive(Clone, Copy, PartialEq)]
pub enum Along {
    Clients,
    Rate,
}

pub struct Capacity<'a> {
    /// One of its cases.
    pub entry: &'a Entry<'a>,
    /// Their name, without the part that varies. It may be empty.
    pub name: String,
    pub along: Along,
    /// Without one, the question is where the throughput levels off.
    pub p99_us: Option<u64>,
    /// The highest load that holds with all below it, or the first that is level.
    pub held: Option<Point>,
    /// The next that was tried.
    pub beyond: Option<Point>,
    /// What limits it, and the load at which that was seen.
    pub cause: Option<(Cause, Option<u64>)>,
}

/// One load, and what came of it.
#[derive(Clone, Copy, Default)]
pub struct Point {
    /// The clients, or the rate.
    pub load: u64,
    /// Both are absent where the case has no figures, and after a search.
    pub per_second: Option<f64>,
    /// Of the slowest kind of operation.
    pub p99_us: Option<u64>,
    pub has_few_samples: bool,
    pub is_unsustained: bool,
}

/// One for each search, and for each list of loads that asks something.
pub fn capacities<'a>(entries: impl IntoIterator<Item = &'a Entry<'a>>) -> Vec<Capacity<'a>> {
    let entries = entries.into_iter().filter(|entry| {
        let result = entry.result();
        let is_gap = result.status.is_gap();
        !is_gap && !result.parameters.is_step() && !result.cell.is_fault() && !result.cell.is_gate()
    });
    let identity = |entry: &&'a Entry<'a>| {
        let result = entry.result();
        (entry.parts[0].run, &result.target, &result.cell, sweep_name(entry))
    };
    let lists = grouped(entries.map(|entry| (identity(&entry), entry)), |a, b| a.0 == b.0);
    let of_list = |list: Vec<(_, &'a Entry<'a>)>| match list[0].1.result().parameters.is_search() {
        true => of_search(list[0].1),
        false => of_sweep(list.into_iter().map(|(_, entry)| entry).collect()),
    };
    lists.into_iter().filter_map(of_list).collect()
}

fn sweep_name(entry: &Entry) -> String {
    let result = entry.result();
    let varied = match result.parameters.offered_rate() {
        _ if result.parameters.is_search() => return result.case.clone(),
        Some(rate) => format!("rate-{rate}"),
        None => format!("clients-{}", result.parameters.clients),
    };
    let parts = result.case.rsplit_once(&varied);
    let Some((before, after)) =
        parts.filter(|(_, after)| after.is_empty() || after.starts_with('-'))
    else {
        return result.case.clone();
    };
    format!("{}{after}", before.trim_end_matches('-')).trim_start_matches('-').into()
}

fn of_search<'a>(entry: &'a Entry<'a>) -> Option<Capacity<'a>> {
    let result = entry.result();
    let point = |load| Point { load, ..Point::default() };
    let mean = |rates: Vec<u64>| {
        rates
            .iter()
            .fold(0, |sum: u64, rate| sum.saturating_add(*rate))
            .checked_div(rates.len() as u64)
    };
    let held = entry
        .total
        .as_ref()
        .and(mean(entry.searches().filter_map(|search| search.rate).collect()))?;
    let beyond = mean(entry.searches().filter_map(|search| Some(search.ceiling()?.rate)).collect());
    Some(Capacity {
        entry,
        name: result.case.clone(),
        along: Along::Rate,
        p99_us: result.parameters.pace?.p99_limit_us,
        held: Some(point(held)),
        beyond: beyond.map(point),
        cause: entry.cause().map(|cause| {
            let rate = cause.rate;
            (cause, rate)
        }),
    })
}

fn of_sweep<'a>(mut entries: Vec<&'a Entry<'a>>) -> Option<Capacity<'a>> {
    entries.sort_by_key(|entry| point(entry).load);
    let points = Vec::from_iter(entries.iter().map(|entry| point(entry)));
    let first = entries[0];
    let along = if first.is_judged_by_p99() { Along::Rate } else { Along::Clients };
    let p99_us = first.parts[0].p99_us;
    points.iter().find(|point| point.per_second.is_some())?;
    let holding = match p99_us {
        Some(_) => points
            .iter()
            .take_while(|at| !at.is_unsustained && at.p99_us.is_some() && at.p99_us <= p99_us)
            .count(),
        None if along == Along::Clients && points.len() > 1 => {
            let most = points.iter().filter_map(|at| at.per_second).fold(0.0, f64::max);
            1 + points.iter().position(|at| at.per_second >= Some(most / (1.0 + LEVEL)))?
        }
        None => return None,
    };
    // The first load beyond whose limit is known, or else the last that was measured up to there.
    let cause = |at: usize| Some((entries[at].cause()?, Some(points[at].load)));
    let nearest = if p99_us.is_some() { holding } else { holding - 1 };
    let is_level =
        p99_us.is_none() && points.get(holding).is_some_and(|at| at.per_second.is_some());
    // Where more clients were seen to add nothing, it is not for want of clients.
    let tells = |(found, _): &(Cause, _)| !(is_level && found.limit.kind == LimitKind::RoundTrip);
    let cause = |at| cause(at).filter(tells);
    let known = (nearest..points.len()).filter_map(cause).find(|(cause, _)| cause.is_known());
    Some(Capacity {
        entry: first,
        name: sweep_name(first),
        along,
        p99_us,
        held: holding.checked_sub(1).map(|at| points[at]),
        beyond: points.get(holding).copied(),
        cause: known.or_else(|| cause(nearest.min(points.len() - 1))),
    })
}

fn point(entry: &Entry) -> Point {
    let work = &entry.result().parameters;
    let latencies = entry.kinds.values().filter_map(|kind| kind.latency.as_ref());
    let slowest = latencies.max_by_key(|latency| latency.p99);
    Point {
        load: work.offered_rate().unwrap_or(work.clients.into()),
        per_second: entry.total.as_ref().map(|total| total.per_second.mean),
        p99_us: slowest.map(|latency| latency.p99),
        has_few_samples: slowest.is_some_and(|latency| latency.has_few_beyond(99)),
        is_unsustained: entry.open.as_ref().is_some_and(|open| !open.sustained),
    }
}
