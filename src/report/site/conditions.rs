//! What each target promised, how it kept the data, and what it ran on.

use maud::{Markup, html};

use super::page::{facts, table};
use super::view::SiteView;
use crate::analysis::{Contest, distinct};
use crate::model::{CellRecord, FlushOutcome, Host, Limits};
use crate::report::table::{Field, Table, microseconds, text};
use crate::report::words::{self, counted, joined, listed};

/// A row for each cell's record, without repeats.
fn of_records<const N: usize>(
    contests: &[Contest],
    row: fn(&CellRecord) -> Option<[Field; N]>,
) -> Table {
    let parts = contests.iter().flat_map(|c| &c.rows).flat_map(|row| &row.entry.parts);
    let mut records: Vec<&CellRecord> = parts.map(|part| part.record).collect();
    records.sort_by_key(|record| (record.cell.nodes, &record.target));
    distinct(records.into_iter().filter_map(row)).into_iter().collect()
}

pub fn guarantees(contests: &[Contest]) -> Table {
    of_records(contests, |record| {
        Some([
            text("target", record.target.clone()),
            text("nodes", record.cell.nodes.to_string()),
            text("server", words::server(record).unwrap_or_default()),
            text("runtime", record.runtime?.to_string()),
            text("writes", words::writes(record)?),
            text("reads", record.guarantees.as_ref()?.read.to_string()),
            text("quorum control", quorum(record).to_owned()),
            text("flush control", flushes(record).to_owned()),
        ])
    })
}

fn quorum(record: &CellRecord) -> &'static str {
    match &record.quorum_control {
        Some(control) if control.acknowledged_while_frozen => "FAILED",
        Some(_) => "passed",
        None if record.cell.is_replicated() => "not run",
        None => "does not apply",
    }
}

fn flushes(record: &CellRecord) -> &'static str {
    match record.flush_outcome() {
        FlushOutcome::Passed => "passed",
        FlushOutcome::Failed => "FAILED",
        FlushOutcome::NotRun => "not run",
    }
}

pub fn guarantees_and_flags(view: &SiteView, contests: &[Contest]) -> Markup {
    let flags = flag_lines(contests);
    html! {
        section #guarantees {
            h2 { "Guarantees" }
            p {
                "What an acknowledged write promises, read back from each server. In the quorum "
                "control both followers are frozen, and a write must then go unacknowledged. In the "
                "flush control, servers like the measured ones lose power, and must still have every "
                "acknowledged write. A guarantee that passed it is tested."
            }
            (table(&guarantees(contests)))
        }
        @if !flags.is_empty() {
            section #flags {
                h2 { "Flags" }
                @if view.versus().is_none() {
                    p { "A tuned result is ranked only against its baseline. Every other flag but the short window bars a result from a ranking, except that targets which took turns share a drifting disk and an unchecked script." }
                }
                (facts(flags.into_iter().map(|(name, text)| (name, Some(text)))))
            }
        }
    }
}

pub fn storage(cell: &[Contest]) -> Markup {
    let rows = of_records(cell, |record| {
        let storage = record.storage.as_ref()?;
        Some([
            text("target", record.target.clone()),
            text("form", storage.form.clone()),
            text("indexes", storage.indexes.join("; ")),
            text("round trips", storage.round_trips_per_operation.to_string()),
            text("note", storage.note.clone().unwrap_or_default()),
        ])
    });
    html! {
        @if !rows.0.is_empty() { section.prose { h2 { "Storage in " (cell[0].cell) } (table(&rows)) } }
    }
}

/// Each flag that a figure carries, with its meaning and the targets that have it.
pub fn flag_lines(contests: &[Contest]) -> Vec<(&'static str, String)> {
    let entries = || contests.iter().flat_map(|c| &c.rows).map(|row| &row.entry);
    let flags = distinct(entries().flat_map(|entry| entry.flags())).into_iter();
    let lines = flags.map(|flag| {
        let flagged = || entries().filter(|entry| entry.flags().contains(&flag));
        let targets = listed(flagged().map(|entry| &entry.result().target));
        let results = counted(flagged().count(), "result");
        (flag.name(), format!("{results} of {targets}: {}", flag.advice()))
    });
    lines.collect()
}

/// All of a `cell.json` that a reader may want.
pub fn record(record: &CellRecord, original: &str) -> Markup {
    let machine = &record.machine;
    let hardware = format!(
        "{}, {}, {}, {}{}",
        machine.cpu_model.as_deref().unwrap_or("unknown CPU"),
        counted(machine.physical_cores, "core"),
        counted(machine.logical_cpus, "thread"),
        words::bytes(machine.memory_bytes as f64),
        if machine.hypervisor { ", virtual" } else { "" },
    );
    let system = machine.operating_system.iter().chain([&machine.kernel]).cloned();
    let runtime =
        record.runtime.iter().map(|m| m.to_string()).chain(record.runtime_version.clone());
    let members = record.membership.iter().flatten().map(|member| {
        let state = member.state.iter().map(|state| format!(" ({state})")).collect::<String>();
        format!("{} {}{state}", member.name, member.role)
    });
    let sizing =
        record.sizing.iter().map(|s| format!("{} = {} ({})", s.setting, s.value, s.source));
    let settings = record.server.iter().flat_map(|server| &server.settings);
    let unobserved = record.null_reasons.iter().map(|(field, why)| format!("{field}: {why}"));
    let guarantees = record.guarantees.as_ref();
    let all = [
        ("Server", record.server.as_ref().map(|server| server.version.clone())),
        ("Guarantee", guarantees.map(|g| format!("{}, from {}", g.write, g.basis))),
        ("Members", joined(members, ", ")),
        ("Quorum control", Some(quorum(record).into())),
        (
            "Flush control",
            record.flush_control.as_ref().map(|of| format!("{}: {}", of.outcome, of.reason)),
        ),
        ("Earlier on these servers", joined(&record.earlier_cells, ", ")),
        ("Tuning", record.tuning.as_ref().map(|tuning| tuning.changes().join("\n"))),
        ("Machine", Some(hardware)),
        ("Hosts", joined(record.hosts.iter().map(host), "\n")),
        ("System", joined(system, ", kernel ")),
        ("Runtime", joined(runtime, ": ")),
        ("Network", record.network_path.clone()),
        ("Filesystem", record.filesystem.clone()),
        ("Limits", limits(&record.limits)),
        ("Sizing", joined(sizing, "\n")),
        ("Settings", joined(settings.map(|(name, value)| format!("{name} = {value}")), "; ")),
        ("Target file", record.target_file.as_ref().map(|file| file.sha256.clone())),
        ("Driver", record.target_file.as_ref().map(|file| file.driver_sha256.clone())),
        ("Image", record.provenance.image_digest.clone()),
        ("Lock", record.provenance.lock_sha256.clone()),
        ("Not observed", joined(unobserved, "\n")),
        ("Errors", joined(&record.errors, "\n")),
    ];
    html! {
        details open[!record.errors.is_empty()] {
            summary { (record.target) " " (record.cell) }
            (facts(all))
            p { a href=(original) { "The signed original" } }
        }
    }
}

fn host(host: &Host) -> String {
    let trips = host
        .round_trip_us
        .iter()
        .filter_map(|(peer, us)| Some(format!("{} to {peer}", microseconds((*us)?))));
    let facts = [
        Some(format!("{} by {}", host.engine, host.transport)),
        host.logical_cpus.map(|cpus| format!("{cpus} CPUs")),
        host.memory_bytes.map(|bytes| words::bytes(bytes as f64)),
        host.kernel.as_ref().map(|kernel| format!("kernel {kernel}")),
    ];
    let facts: Vec<String> = facts.into_iter().flatten().chain(trips).collect();
    format!("{}: {}", host.node, facts.join(", "))
}

fn limits(limits: &Limits) -> Option<String> {
    let all = [
        limits.client_cpus.as_ref().map(|cpus| format!("client CPUs {cpus:?}")),
        limits.server_cpus.as_ref().map(|cpus| format!("server CPUs {cpus:?}")),
        limits.node_memory_bytes.map(|bytes| format!("{} a node", words::bytes(bytes as f64))),
    ];
    joined(all.into_iter().flatten(), ", ")
}
