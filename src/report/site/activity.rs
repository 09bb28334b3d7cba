//! What one target's server did in a case: its cache, its checkpoints, and its counters over time.

use maud::{Markup, html};

use super::chart::{Line, STYLES, brief, swatch};
use super::plots::{MIB, over_time, timeline};
use super::view::SiteView;
use crate::analysis::{Standing, moments, rates, share_of};
use crate::model::{Counter, Mode, Repetition, Sample, Share};
use crate::report::limits::{background, cache, doing, log_cost, percent};

/// With fewer there is no curve.
const LEAST_SAMPLES: usize = 3;
/// A line that stays below this share of its chart's highest is not drawn.
const LEAST_SHARE: f64 = 0.02;

pub fn activity(view: &SiteView, row: &Standing) -> Markup {
    let entry = &row.entry;
    let notes = cache(entry.cache())
        .into_iter()
        .chain(log_cost(entry))
        .chain(background(entry.background()).filter(|_| entry.writes()));
    let notes = Vec::from_iter(notes);
    // The first of those in which most happened.
    let events = |done: &Repetition| marks(done).len();
    let all = Vec::from_iter((1..).zip(entry.repetitions()));
    let drawn = all.iter().rev().filter(|(_, done)| done.activity.len() >= LEAST_SAMPLES);
    let drawn = drawn
        .filter(|(_, done)| done.servers.is_some() || done.counter(Counter::Checkpoints).is_some());
    let drawn = drawn.max_by_key(|(_, done)| events(done));
    html! {
        @if !notes.is_empty() || drawn.is_some() {
            h4 { "Inside " (row.name) }
            @for note in notes { p.note { (note[..1].to_uppercase()) (note[1..]) "." } }
            @if entry.record().runtime == Some(Mode::Url) {
                p.key { "Counts of the log, the cache and the CPU include what others did on this server meanwhile." }
            }
        }
        @if let Some((number, done)) = drawn {
            div.charts { (charts(view, row, done)) }
            @if all.len() > 1 { p.key { "These are of repetition " (number) "." } }
        }
    }
}

/// Only the first of each kind has its word.
fn marks(done: &Repetition) -> Vec<(f64, &'static str)> {
    let kinds = [(Counter::Checkpoints, "checkpoint"), (Counter::Compactions, "compaction")];
    let mut all = Vec::new();
    for (counter, word) in kinds {
        let words = std::iter::once(word).chain(std::iter::repeat(""));
        all.extend(moments(done, counter).into_iter().zip(words));
    }
    all.sort_by_key(|(_, word)| word.is_empty());
    all
}

fn charts(view: &SiteView, row: &Standing, done: &Repetition) -> Markup {
    let draw = |title, unit, label, named: Vec<(&str, Vec<[f64; 2]>)>| {
        let top = |points: &[[f64; 2]]| points.iter().map(|point| point[1]).fold(0.0, f64::max);
        let least = LEAST_SHARE * named.iter().map(|(_, points)| top(points)).fold(0.0, f64::max);
        let named = named.into_iter().filter(|(_, points)| top(points) > least).take(STYLES);
        let line = |(place, (name, points)): (usize, (&str, _))| Line {
            name: name.into(),
            style: (view.style(row) + place) % STYLES,
            points,
        };
        let lines = Vec::from_iter(named.enumerate().map(line));
        html! {
            @if !lines.is_empty() {
                div {
                    (over_time(title, unit, label, &lines, marks(done)))
                    ul.legend { @for line in &lines { li { (swatch(line.style)) (line.name) } } }
                }
            }
        }
    };
    let shares =
        Share::ALL.iter().map(|share| (doing(*share), share_of(row.entry.record(), done, *share)));
    let flow = |name, of: fn(&Sample) -> Option<f64>| {
        (name, rates(done, |sample| Some(of(sample)? / MIB)))
    };
    let flows = vec![
        flow("log", |sample| sample.counter(Counter::LogBytes)),
        flow("written", |sample| sample.of_nodes(|node| Some(node.disk_written_bytes? as f64))),
        flow("read", |sample| sample.of_nodes(|node| Some(node.disk_read_bytes? as f64))),
    ];
    let count = |name, counter| (name, rates(done, |sample| sample.counter(counter)));
    let counts = vec![
        ("operations", timeline(done, |slice| Some(slice.per_second)).unwrap_or_default()),
        count("log flushes", Counter::LogFlushes),
        count("cache misses", Counter::PageMisses),
    ];
    let during = done.activity.iter().filter(|sample| Some(sample.seconds) < done.seconds.measure);
    let memory = during.filter_map(|sample| {
        Some([sample.seconds, sample.of_nodes(|node| Some(node.memory_bytes? as f64))? / MIB])
    });
    html! {
        (draw("Where the time went", "of the CPUs, or of all clients", percent, shares.collect()))
        (draw("Work over time", "a second", brief, counts))
        (draw("Log and disk", "MiB a second", brief, flows))
        (draw("Server memory over time", "MiB", brief, vec![("without the page cache", memory.collect())]))
    }
}
