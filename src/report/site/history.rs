//! Each case over time, with its changes marked.

use maud::{Markup, html};

use super::chart::{Axis, brief, brief_microseconds, grid};
use super::source::SiteRun;
use crate::analysis::{Figure, History};
use crate::report::history::{
    caveats, changes, figure_name, headline, moment_name, name, percent, value,
};
use crate::report::words::{counted, sizes};

pub const PAGE: &str = "history.html";
/// The front page has no more charts than this.
pub const FEW: usize = 4;

const ACROSS: [f64; 2] = [70.0, 650.0];
const UP: [f64; 2] = [196.0, 22.0];
/// Names along the bottom.
const NAMES: usize = 5;

const METHOD: &str = "Each dot is a run, in the order of their starts, and each line the mean of a \
    level. A change is marked once a level has held for three runs and is beyond their noise; its \
    interval is a 95% one, and its place may be off by a run or two. A cross has no figure.";

/// With the charts of up to `most` cases, first those that changed.
pub fn section(runs: &[SiteRun], histories: &[History], most: usize, is_headline: bool) -> Markup {
    let mut shown: Vec<&History> = histories.iter().collect();
    shown.sort_by_key(|history| changes(history).is_empty());
    let sentences: Vec<String> = histories.iter().flat_map(changes).collect();
    html! {
        section.history #history {
            @if !is_headline {
                h2 { "History" }
                @if sentences.is_empty() { p.verdict { (headline(histories)) "." } }
            }
            @for sentence in &sentences { p.verdict { (sentence) } }
            div.charts { @for history in shown.iter().take(most) { (chart(runs, history)) } }
            p.key {
                (METHOD)
                @if shown.len() > most { a href=(PAGE) { "All " (counted(shown.len(), "case")) } }
                a href="history.csv" { "CSV" }
            }
        }
    }
}

fn chart(runs: &[SiteRun], history: &History) -> Markup {
    let History { figure, moments, levels, changes, .. } = history;
    let (x, y) = axes(history);
    let at = |moment: f64| x.place(moment, ACROSS);
    let half = (at(1.0) - at(0.0)) / 2.0;
    let edge = |moment: usize| (at(moment.min(moments.len() - 1) as f64) - half).round();
    let ends = levels.iter().skip(1).map(|(start, _)| edge(*start)).chain([ACROSS[1] + 6.0]);
    let radius = if moments.len() > 150 { 1.2 } else { 2.8 };
    let work = sizes(&[&moments[moments.len() - 1].entry]);
    html! {
        figure.labelled.s0 {
            figcaption { b { (name(history)) } " " (figure_name(*figure)) @if let Some(work) = work { " · " (work) } }
            svg.chart viewBox="0 0 700 222" role="img" aria-label=(name(history)) {
                (grid(&x, &y, ACROSS, UP))
                @for ((start, level), end) in levels.iter().zip(ends) {
                    path.level d={ "M" (edge(*start).max(ACROSS[0] - 6.0)) " " (y.place(*level, UP)) "H" (end) } {}
                }
                @for (number, change) in changes.iter().enumerate() {
                    @let edge = edge(change.moments[1]);
                    @let (anchor, dx) = if edge > ACROSS[1] - 150.0 { ("end", -4) } else { ("start", 4) };
                    g.mark {
                        line x1=(edge) x2=(edge) y1=(UP[0]) y2="2" {}
                        text x=(edge) y=(12 + 13 * (number % 2)) dx=(dx) text-anchor=(anchor) {
                            (percent(change.ratio.value)) " at " (short(moment_name(&moments[change.moments[1]])))
                        }
                    }
                }
                @for (place, moment) in (0..).map(f64::from).zip(moments) {
                    @let status = || moment.entry.result().status.to_string();
                    a href=(runs[moment.entry.parts[0].run].page) {
                        title { (moment_name(moment)) ": " (moment.value.map_or_else(status, |found| value(*figure, found))) }
                        @match moment.value {
                            Some(found) => circle.marker cx=(at(place)) cy=(y.place(found, UP)) r=(radius) {},
                            None => path.lacking d={ "M" (at(place)) " " (UP[0]) "m-3-3l6 6m0-6l-6 6" } {},
                        }
                    }
                }
            }
            @if let Some(caveats) = caveats(history) { p.key { (caveats) } }
        }
    }
}

fn axes(History { figure, moments, .. }: &History) -> (Axis, Axis) {
    let last = moments.len() - 1;
    let count = NAMES.min(moments.len());
    let named = (0..count).map(|tick| tick * last / (count - 1));
    let x =
        Axis::with_ticks(named.map(|at| (at as f64, short(moment_name(&moments[at])))).collect());
    let values = || moments.iter().filter_map(|moment| moment.value);
    let label = if *figure == Figure::P99 { brief_microseconds } else { brief };
    // Never so close that a little noise would fill the chart.
    let least = 0.9 * values().fold(f64::MAX, f64::min);
    (x, Axis::between(least, values().fold(0.0, f64::max), label))
}

fn short(name: String) -> String {
    if name.chars().count() > 17 { format!("{name:.16}…") } else { name }
}
