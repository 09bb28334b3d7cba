//! One case in full: its tables, its charts, what the servers used, and the query plans.

use maud::{Markup, html};

use super::activity::activity;
use super::card::about;
use super::chart::swatch;
use super::page::table;
use super::plots::plots;
use super::recall::labelled_sweeps;
use super::view::{SiteView, anchor};
use crate::analysis::{Contest, Standing};
use crate::report::conclusions::{standing, verdicts};
use crate::report::findings::{self, NamedEntry};
use crate::report::table::{Field, Table, number, text};
use crate::report::words::{self, bytes, mean_microseconds};

pub fn case(view: &SiteView, contest: &Contest) -> Markup {
    let mut rows = named(contest);
    // Contenders have their verdicts on the first sheet, and no rank.
    let is_ranked = view.versus().is_none();
    for row in rows.iter_mut().filter(|_| !is_ranked) {
        row.rank = None;
        row.standing = None;
    }
    html! {
        section.case id=(anchor(contest)) {
            header {
                h3 { (contest.cell) " " (contest.case) }
                @if let Some(about) = about(contest) { p { (about) } }
            }
            @if is_ranked { @for verdict in verdicts(contest) { p.verdict { (verdict) } } }
            @for each in findings::tables("target", &rows) { (table(&each)) }
            @for line in notes(&rows) { p.key { (line) } }
            ul.legend { @for row in contest.measured() { li { (swatch(view.style(row))) (row.name) } } }
            (labelled_sweeps(view, contest))
            div.charts { (plots(view, contest)) }
            @if contest.measured().count() > 0 {
                p.key {
                    "Over time, each repetition is a line. Below are means over the measured phases, "
                    "of all nodes together; memory is read at their end, without the page cache."
                }
                (table(&resources(contest)))
            }
            @for row in contest.measured() { (activity(view, row)) }
            (plans(contest))
            p.key {
                "Signed originals:"
                @for row in &contest.rows {
                    @for part in &row.entry.parts {
                        " " a href=(view.original(part)) {
                            (row.name) @if row.entry.parts.len() > 1 { " (run " (part.run + 1) ")" }
                        }
                    }
                }
            }
        }
    }
}

pub fn named<'a>(contest: &'a Contest<'a>) -> Vec<NamedEntry<'a>> {
    let several = contest.groups().count() > 1;
    let of = |row: &'a Standing<'a>| {
        let group = row.group.filter(|_| several).map(|group| format!(" in group {}", group + 1));
        let standing = match (standing(row), row.caveats.first()) {
            (_, Some(caveat)) => {
                let bound = words::bound(&row.entry).map(|bound| format!("{bound}; "));
                Some(format!("{}not ranked: {}", bound.unwrap_or_default(), caveat.name))
            }
            ((words, Some(interval)), _) => Some(format!("{words} ({interval})")),
            ((words, None), _) => row.rank.and(Some(words)),
        };
        let rank = row.rank.map(|rank| format!("{rank}{}", group.unwrap_or_default()));
        NamedEntry { name: &row.name, entry: &row.entry, rank, standing }
    };
    contest.rows.iter().map(of).collect()
}

/// What follows a case's tables.
pub fn notes(rows: &[NamedEntry]) -> Vec<String> {
    let legend = findings::legend(&Vec::from_iter(rows.iter().map(|row| row.entry)));
    let legend = legend.into_iter().map(|[mark, meaning]| format!("{mark} – {meaning}"));
    rows.iter().flat_map(findings::sentences).chain(legend).collect()
}

fn resources(contest: &Contest) -> Table {
    let metered = |head, size: Option<f64>, show: fn(f64) -> String| Field {
        size,
        ..number(head, size.map(show))
    };
    let observed = |head, size, show| {
        let field = metered(head, size, show);
        Field { value: field.value.or(Some("not observed".into())), ..field }
    };
    let cpus: fn(f64) -> String = |cpus| format!("{cpus:.2}");
    let line = |Standing { name, entry, .. }: &Standing| {
        [
            text("target", name.clone()),
            observed("server CPUs busy", entry.server_cpus(), cpus),
            observed("server CPU an operation", entry.server_us_per_operation(), mean_microseconds),
            observed("server memory", entry.server_memory_bytes(), bytes),
            observed("written to disk", entry.server_written_bytes(), bytes),
            observed("client CPUs busy", entry.client_cpus(), cpus),
            number("recall", entry.recall().map(|recall| format!("{recall:.3}"))),
            metered("load and index build", entry.seconds_to_search(), words::seconds),
        ]
    };
    contest.measured().map(line).collect()
}

fn plans(contest: &Contest) -> Markup {
    html! {
        @for row in &contest.rows {
            @for (query, plan) in &row.entry.result().query_plans {
                details {
                    summary {
                        "Query plan of " (row.name) " for " (query) ": "
                        @if plan.uses_index { "uses an index" } @else { b { "uses no index" } }
                    }
                    pre { (plan.text) }
                }
            }
        }
    }
}
