//! A cell at a glance: its setting, a card for each case, and what has no rank.

use maud::{Markup, html};

use super::card::card;
use super::page::facts;
use super::source::slug;
use super::view::SiteView;
use crate::analysis::{Contest, Entry, Standing, grouped, wins};
use crate::model::{Flag, INVENTORY, Status};
use crate::report::conclusions::reasons;
use crate::report::findings::fault_note;
use crate::report::words::{self, counted, distinct, joined, listed};

/// A line for each cell, which leads to its cases.
pub fn contents(cells: &[&[Contest]]) -> Markup {
    html! {
        nav.contents aria-label="Cells" {
            @for cell in cells {
                @let wins = wins(cell).into_iter().map(|(target, won)| format!("{target} {}", won.len()));
                @let wins = joined(wins, ", ").map_or("no winner".into(), |wins| format!("fastest: {wins}"));
                a href={ "#" (slug(&cell[0].cell.to_string())) } {
                    b { (cell[0].cell) }
                    span { (counted(cell.len(), "case")) ", " (wins) }
                }
            }
        }
    }
}

/// `details` is the page that has the cases' charts, or empty for this one.
pub fn cell(view: &SiteView, cell: &[Contest], details: &str) -> Markup {
    let any = |wanted: fn(&Standing) -> bool| cell.iter().flat_map(|c| &c.rows).any(wanted);
    let exclusions = exclusions(cell);
    html! {
        section.cell id=(slug(&cell[0].cell.to_string())) {
            header { h2 { (cell[0].cell) } p { (setting(cell)) } }
            @if !details.is_empty() {
                p.key.more { a href=(details) { "Latency, timelines, server use and storage" } }
            }
            div.cards { @for contest in cell { (card(view, contest, details)) } }
            p.key {
                @if cell[0].cell.is_gate() { "The gate publishes no timings. " }
                @if let Some(note) = fault_note(cell.iter().flat_map(|c| &c.rows).map(|row| &row.entry)) {
                    "Time without an acknowledged write. Note that " (note) ". "
                }
                @if any(|row| row.entry.total.is_some() && row.entry.open.is_none()) {
                    "Operations a second: the mean, with its 95% interval as a whisker. "
                }
                @if any(|row| row.entry.bracket().is_some()) {
                    "A search's whisker runs from the rate that held to the lowest that did not. "
                }
                @if any(|row| row.entry.open.is_some()) {
                    "Latency runs from the time at which an arrival was due, so it includes any wait. "
                }
                @if any(|row| row.rank.is_some()) {
                    "Ratios are to the first in the ranking, with their 95% intervals, or stricter ones where targets took turns. "
                }
                @if any(|row| row.entry.flags().contains(&Flag::ShortWindow)) {
                    "† Short window: a repetition took under " (INVENTORY.flags.short_window_seconds) " s."
                }
            }
            @if let Some(note) = index_note(cell) { p.key { (note) } }
            @if !exclusions.is_empty() {
                h3.minor { "What has no rank or no figure, and why" }
                (facts(exclusions.iter().map(|(name, line)| (name.as_str(), Some(line.clone())))))
            }
        }
    }
}

/// What the cell's measured cases share.
pub fn setting(cell: &[Contest]) -> String {
    let rows = || cell.iter().flat_map(Contest::measured);
    let entries: Vec<&Entry> = rows().map(|row| &row.entry).collect();
    let machines = entries.iter().map(|entry| &entry.record().machine).map(|machine| {
        let cpu = machine.cpu_model.as_deref().unwrap_or("unknown CPU");
        format!("{cpu}, {}", counted(machine.physical_cores, "core"))
    });
    let writes = rows().filter_map(|row| row.rank.and(words::writes(row.entry.record())));
    let all = [
        Some(counted(cell[0].cell.nodes, "node")),
        words::sizes(&entries),
        joined(writes, " / ").map(|writes| format!("ranked writes {writes}")),
        joined(machines, " / "),
    ];
    joined(all.into_iter().flatten(), " · ").unwrap_or_default()
}

/// In a session, the writes of a target that cannot query have less to do than the others'.
pub fn index_note(cell: &[Contest]) -> Option<String> {
    let rows = &cell.iter().find(|c| c.case == "index")?.rows;
    let measured = |row: &&Standing| {
        let mut all = cell.iter().flat_map(|contest| &contest.rows);
        all.any(|other| other.name == row.name && other.entry.total.is_some())
    };
    let (with, without): (Vec<&Standing>, Vec<&Standing>) = rows
        .iter()
        .filter(measured)
        .partition(|row| row.entry.result().status == Status::Qualified);
    let names = |rows: &[&Standing]| listed(rows.iter().map(|row| &row.name));
    (!with.is_empty() && !without.is_empty()).then(|| {
let with = names(&with);
let without = names(&without);
        format!("After index, the writes of {with} also keep up secondary indexes; those of {without} do not.")
    })
}

/// For each target, every reason for a missing rank or figure, with the cases that it concerns.
pub fn exclusions(cell: &[Contest]) -> Vec<(String, String)> {
    let rows = || cell.iter().flat_map(|contest| &contest.rows);
    let mut lines = Vec::new();
    for own in grouped(rows(), |a, b| a.name == b.name) {
        let whys = distinct(own.iter().flat_map(|row| reasons(row)));
        let cases = |why: &String| {
            let concerned = own.iter().filter(|row| reasons(row).contains(why));
            Vec::from_iter(concerned.map(|row| &row.entry.result().case))
        };
        let mut said = Vec::new();
        for alike in grouped(whys.iter().cloned(), |a, b| cases(a) == cases(b)) {
            let concerned = cases(&alike[0]);
            let is_all = concerned.len() == cell.len() && cell.len() > 1;
            let concerned = if is_all { "all cases".into() } else { listed(concerned) };
            said.push(format!("{} ({concerned})", alike.join(" · ")));
        }
        let errors = own.iter().flat_map(|row| &row.entry.parts).flat_map(|p| &p.record.errors);
        let untold = errors.filter(|error| !whys.iter().any(|why| why.contains(*error)));
        said.extend(untold.map(|error| format!("error: {error}")));
        lines.extend(distinct(said).into_iter().map(|line| (own[0].name.clone(), line)));
    }
    lines
}
