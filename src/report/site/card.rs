//! One case at a glance: its verdict, and a bar for each target.

use maud::{Markup, html};

use super::view::{SiteView, anchor};
use crate::analysis::{Comparison, Contest, Entry, Standing};
use crate::model::{Flag, INVENTORY, Parameters, printable};
use crate::report::conclusions::{reasons, standing, verdicts};
use crate::report::table::{count, microseconds};
use crate::report::words::{self, joined};

/// A figure that is set aside may be this many times the highest ranked one before its bar is cut.
const OVERSHOOT: f64 = 1.5;

/// The throughput, or at an offered rate the p99.
#[derive(Default)]
struct Bar {
    length: f64,
    whisker: Option<[f64; 2]>,
    value: String,
    about_whisker: Option<String>,
}

impl Bar {
    fn of(entry: &Entry) -> Option<Bar> {
        let total = entry.total.as_ref()?;
        if entry.is_judged_by_p99() {
            let latency = total.latency.as_ref()?;
            let value = words::percentile(latency, 99);
            return Some(Bar { length: latency.p99 as f64, value, ..Bar::default() });
        }
        let bracket =
            entry.bracket().and_then(|ends| Some([ends.held as f64, ends.failed? as f64]));
        let about_bracket =
            entry.bracket().map(|ends| format!("highest rate {}", words::bracket(ends)));
        Some(Bar {
            length: total.per_second.mean,
            whisker: bracket.or(total.per_second.interval_95),
            value: words::throughput(entry, total),
            about_whisker: about_bracket
                .or(words::rate_interval(total).map(|ends| format!("95% interval {ends}"))),
        })
    }

    fn draw(&self, scale: f64) -> Markup {
        let at = |value: f64| format!("{:.1}%", (99.0 * value / scale).clamp(0.0, 99.0));
        let label = self.about_whisker.as_deref().unwrap_or("no interval");
        html! {
            svg.bar role="img" aria-label=(label) {
                title { (label) }
                rect y="2" height="12" rx="2" width=(at(self.length)) {}
                @if self.length > scale {
                    svg.cut x="88%" { path d="M4 0h5l-4 16h-5z" {} }
                } @else if let Some([low, high]) = self.whisker {
                    line x1=(at(low)) x2=(at(high)) y1="8" y2="8" {}
                    @for end in [low, high].into_iter().filter(|end| *end <= scale) {
                        line x1=(at(end)) x2=(at(end)) y1="4.5" y2="11.5" {}
                    }
                }
            }
        }
    }
}

pub fn card(view: &SiteView, contest: &Contest, details: &str) -> Markup {
    let highest = |wanted: fn(&Standing) -> bool| {
        let bars =
            contest.rows.iter().filter(|row| wanted(row)).filter_map(|row| Bar::of(&row.entry));
        // One wild interval must not flatten every bar.
        let reach =
            |bar: Bar| bar.whisker.map_or(bar.length, |ends| ends[1].min(bar.length * 1.25));
        bars.map(reach).reduce(f64::max)
    };
    let groups = contest.groups().count();
    let limit = highest(|row| row.rank.is_some() || row.entry.is_lower_bound());
    let limit = limit.filter(|_| groups > 0).map_or(f64::MAX, |most| most * OVERSHOOT);
    let scale = highest(|_| true).unwrap_or(1.0).min(limit);
    html! {
        article.card {
            header {
                h3 { a href={ (details) "#" (anchor(contest)) } { (contest.case) } }
                @if let Some(about) = about(contest) { p title=(about) { (about) } }
                @if let Some(row) = contest.measured().next() {
                    span.unit { @if row.entry.is_judged_by_p99() { "p99, less is better" } @else { "ops/s" } }
                }
            }
            @for verdict in verdicts(contest) { p.verdict { (verdict) } }
            @for rows in contest.rows.chunk_by(|a, b| a.group == b.group) {
                @match rows[0].group {
                    Some(group) if groups > 1 => p.divider { "Ranked apart (" (apart(contest, group).unwrap_or_default()) ")" },
                    None if groups > 0 => p.divider { "Not ranked" },
                    _ => {},
                }
                ul.rows { @for row in rows { (line(view, row, scale)) } }
            }
        }
    }
}

/// What sets a group apart from the first, or the first from the second.
fn apart(contest: &Contest, group: usize) -> Option<String> {
    let first_of = |group| contest.groups().nth(group).map(|rows| &rows[0].entry);
    let other = if group == 0 { 1 } else { 0 };
    joined(Comparison::of(first_of(group)?, first_of(other)?)?.reasons(), "; ")
}

fn line(view: &SiteView, row: &Standing, scale: f64) -> Markup {
    let entry = &row.entry;
    let (standing, interval) = standing(row);
    let is_short = entry.flags().contains(&Flag::ShortWindow);
    let why = joined(reasons(row), "\n").map(|text| printable(&text));
    html! {
        li.{ "s" (view.style(row)) }.won[row.is_winner].aside[!row.caveats.is_empty()] {
            span.rank { @if let Some(rank) = row.rank { (rank) } }
            span.name { (row.name) }
            @if let Some(bar) = Bar::of(entry) {
                (bar.draw(scale))
                span.value { (bar.value) sup title=[is_short.then_some(Flag::ShortWindow.name())] { @if is_short { "†" } } }
            } @else {
                span.blank {}
                span.value { (entry.step_seconds().or(entry.unavailable_seconds()).map_or("–".into(), words::seconds)) sup {} }
            }
            span.standing.failure[entry.result().status.is_failure()] title=[why] {
                (standing)
                @if let Some(interval) = interval { " " small { "(" (interval) ")" } }
            }
        }
    }
}

/// The inventory's description, with the sizes filled in, unless a later method made the case.
pub fn about(contest: &Contest) -> Option<String> {
    let first = contest.rows[0].entry.result();
    if let Some(limit) = first.parameters.pace.and_then(|pace| pace.p99_limit_us) {
        return Some(format!(
            "the highest rate that held with a p99 within {}",
            microseconds(limit)
        ));
    }
    let sizes = |of: &Parameters| (of.records, of.lane.unwrap_or(of.operations));
    let (records, operations) = sizes(&first.parameters);
    let same = contest.rows.iter().map(|row| row.entry.result()).all(|result| {
        result.method_version <= INVENTORY.method_version
            && sizes(&result.parameters) == (records, operations)
    });
    let family = same.then(|| INVENTORY.family(contest.cell.family))?;
    if let Some(pace) = first.parameters.pace {
        return Some(format!("{} arrivals at {} a second", count(operations), count(pace.rate)));
    }
    if let Some(time) = first.parameters.timed() {
        return Some(format!("for {}", humantime::format_duration(time)));
    }
    let case = family.cases.iter().find(|case| case.name == contest.case)?;
    Some(words::with_sizes(&case.about, first))
}
