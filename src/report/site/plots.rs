//! The charts of one case.

use maud::{Markup, html};

use super::chart::{Axis, Line, brief, brief_microseconds, chart};
use super::recall::against_recall;
use super::view::SiteView;
use crate::analysis::{Contest, Standing, TimeSlice, time_slices};
use crate::model::{FaultKind, Repetition};

pub const MIB: f64 = 1048576.0;

/// Each as the one operation in so many that is slower.
const PERCENTILES: [(u64, &str); 6] =
    [(2, "p50"), (10, "p90"), (20, "p95"), (100, "p99"), (1000, "p99.9"), (10_000, "p99.99")];

pub fn plots(view: &SiteView, contest: &Contest) -> Markup {
    let each = |points: fn(&Repetition) -> Option<Vec<[f64; 2]>>| {
        let mut lines = Vec::new();
        for row in contest.measured() {
            for (number, repetition) in (1..).zip(row.entry.repetitions()) {
                let name = format!("{}, repetition {number}", row.name);
                let points = points(repetition).filter(|points| !points.is_empty());
                lines.extend(points.map(|points| Line { name, style: view.style(row), points }));
            }
        }
        lines
    };
    let sweeps = each(|r| {
        Some(r.recall.as_ref()?.sweep.iter().map(|at| [at.recall, at.per_second]).collect())
    });
    let rates = each(|r| timeline(r, |slice| Some(slice.per_second)));
    let latencies = each(|r| timeline(r, |slice| slice.mean_us));
    // Earlier results have these samples, and no activity.
    let memory = each(|r| {
        let samples = r.trend.as_ref().filter(|_| r.activity.is_empty())?.memory.iter();
        Some(samples.filter_map(|at| Some([at.seconds, at.servers_bytes? as f64 / MIB])).collect())
    });
    html! {
        @if sweeps.len() > 1 { (against_recall(&sweeps)) }
        @if contest.measured().count() > 0 { (by_percentile(view, contest)) }
        (over_time("Throughput over time", "ops/s", brief, &rates, Vec::new()))
        (over_time("Latency over time", "mean", brief_microseconds, &latencies, Vec::new()))
        (over_time("Server memory over time", "MiB", brief, &memory, Vec::new()))
        @for row in &contest.rows {
            @for chart in row.entry.repetitions().filter_map(|r| fault(view, row, r)) { (chart) }
        }
    }
}

pub fn timeline(
    repetition: &Repetition,
    height: fn(&TimeSlice) -> Option<f64>,
) -> Option<Vec<[f64; 2]>> {
    Some(match time_slices(repetition).as_slice() {
        [only] => vec![[only.start, height(only)?], [only.end, height(only)?]],
        all => all.iter().filter_map(|at| Some([(at.start + at.end) / 2.0, height(at)?])).collect(),
    })
}

pub fn over_time(
    title: &str,
    unit: &str,
    label: fn(f64) -> String,
    lines: &[Line],
    marks: Vec<(f64, &'static str)>,
) -> Markup {
    let times = lines.iter().flat_map(|line| &line.points).map(|point| point[0]);
    let Some(longest) = times.reduce(f64::max) else { return html! {} };
    let mut x = Axis::linear(longest, |seconds| format!("{} s", brief(seconds)));
    x.marks = marks;
    chart(title, unit, &x, &Axis::fitting(lines, label), lines)
}

fn fault(view: &SiteView, row: &Standing, repetition: &Repetition) -> Option<Markup> {
    let fault = repetition.fault.as_ref()?;
    // As steps, so that a gap has upright edges.
    let slices = time_slices(repetition).into_iter();
    let points = slices.flat_map(|at| [[at.start, at.per_second], [at.end, at.per_second]]);
    let line = Line { name: row.name.clone(), style: view.style(row), points: points.collect() };
    let words = match row.entry.result().parameters.fault()? {
        FaultKind::Partition => ["cut off", "connected"],
        FaultKind::PowerCut => ["power cut", "restarted"],
        _ => ["killed", "restarted"],
    };
    let marks = [fault.at_seconds].into_iter().chain(fault.undone_seconds).zip(words).collect();
    Some(over_time(&row.name, "writes acknowledged a second", brief, &[line], marks))
}

fn by_percentile(view: &SiteView, contest: &Contest) -> Markup {
    let line = |row: &Standing| {
        let tail = row.entry.tail(&PERCENTILES.map(|(one_in, _)| one_in));
        let points = tail.into_iter().map(|(n, us)| [(n as f64).log10(), us as f64]).collect();
        Line { name: row.name.clone(), style: view.style(row), points }
    };
    let lines: Vec<Line> = contest.measured().map(line).collect();
    let reached = lines.iter().map(|line| line.points.len()).max().unwrap_or(0);
    // There is no room for the name of p95, and the axis always goes as far as p99.
    let ticks = PERCENTILES[..reached.max(4)].iter().filter(|(_, name)| *name != "p95");
    let x =
        Axis::with_ticks(ticks.map(|(n, name)| ((*n as f64).log10(), (*name).into())).collect());
    chart("Latency by percentile", "all repetitions", &x, &Axis::of_latencies(&lines), &lines)
}
