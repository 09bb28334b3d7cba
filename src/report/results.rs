//! The closing table of a run.

use std::collections::BTreeSet;

use super::findings::{self, NamedEntry};
use super::limits;
use super::table::{row, table};
use super::words::{self, counted, joined};
use crate::analysis::{self, Entry, phase_seconds};
use crate::model::{CaseResult, CellRecord, Flag, WriteGuarantee, printable};

pub fn results(cells: &[(CellRecord, Vec<CaseResult>)]) -> String {
    let entries: Vec<Vec<Entry>> = cells.iter().map(Entry::of_cell).collect();
    let mut text = String::new();
    for ((record, cases), entries) in cells.iter().zip(&entries) {
        text += &cell(record, cases, entries);
    }
    printable(&(text + &legend(&Vec::from_iter(entries.iter().flatten()))))
}

/// What a run ends in, where it has asked how much a server can take.
pub fn capacities(entries: &[Entry]) -> String {
    let lines = limits::capacities(&analysis::capacities(entries));
    let end = if lines.is_empty() { "" } else { "\n" };
    words::lines(lines.into_iter().map(|line| line + ".")) + end
}

/// The marks and flags that occur, and an empty line.
pub fn legend(entries: &[&Entry]) -> String {
    let flags: BTreeSet<Flag> = entries.iter().flat_map(|entry| entry.flags()).collect();
    let flags = flags.into_iter().map(|flag| [flag.name(), flag.advice()]);
    let notes: Vec<_> =
        findings::legend(entries).into_iter().map(Vec::from).chain(flags.map(row)).collect();
    table(&notes, 0..0) + if notes.is_empty() { "" } else { "\n" }
}

fn cell(record: &CellRecord, cases: &[CaseResult], entries: &[Entry]) -> String {
    let rows = entries.iter().map(|entry| NamedEntry {
        name: &entry.result().case,
        entry,
        rank: None,
        standing: None,
    });
    let rows: Vec<NamedEntry> = rows.collect();
    let mut text = heading(record, entries);
    text.extend(findings::tables("case", &rows).iter().map(|table| table.aligned() + "\n"));

    let mut lines: Vec<String> = rows.iter().flat_map(findings::sentences).collect();
    let phases =
        phase_seconds(record, cases).into_iter().map(|(phase, took)| format!("{phase} {took:.1}"));
    lines.extend(joined(phases, ", ").map(|phases| format!("seconds: {phases}")));
    // Cases that ended for one reason are named together.
    let ended: Vec<_> =
        cases.iter().filter_map(|case| Some((case, case.reason.as_ref()?))).collect();
    for group in ended.chunk_by(|a, b| (a.0.status, a.1) == (b.0.status, b.1)) {
        let names = match group {
            [_, _, ..] if group.len() == cases.len() => "all cases".into(),
            _ => group.iter().map(|(case, _)| case.case.as_str()).collect::<Vec<_>>().join(", "),
        };
        lines.push(format!("{names} {}: {}", group[0].0.status, group[0].1));
    }
    let untold =
        record.errors.iter().filter(|error| !ended.iter().any(|(_, why)| why.contains(*error)));
    lines.extend(untold.map(|error| format!("error: {error}")));
    text.extend(lines.iter().map(|line| format!("  {line}\n")));
    text + "\n"
}

fn heading(record: &CellRecord, entries: &[Entry]) -> String {
    let facts = [
        Some(format!("{} {}", record.target, record.cell)),
        words::server(record),
        record.runtime.map(|mode| format!("runtime {mode}")),
        (!record.hosts.is_empty()).then(|| counted(record.hosts.len(), "separate host")),
        record.tuning.as_ref().map(|tuning| format!("tuned: {}", tuning.changes().join(", "))),
        words::writes(record).map(|writes| format!("writes {writes}")),
    ];
    let mut text = joined(facts.into_iter().flatten(), " · ").unwrap_or_default() + "\n";
    let unknown = record.guarantees.iter().filter(|found| found.write == WriteGuarantee::Unknown);
    text.extend(unknown.map(|found| format!("  the guarantee is unknown: {}\n", found.basis)));
    text.extend(words::untested(record).map(|why| format!("  no flush control: {why}\n")));
    let Some(sizes) = record.runtime.and(words::sizes(&Vec::from_iter(entries))) else {
        return text;
    };
    text += &format!("  {sizes}\n");
    if let Some(storage) = &record.storage {
        let indexes = storage.indexes.join(", ");
        let trips = storage.round_trips_per_operation;
        text +=
            &format!("  {}; index: {indexes}; round trips an operation: {trips}\n", storage.form);
    }
    text + "\n"
}
