//! The heavy-load gate passes or fails. Its files keep counts and digests, and no timing.

use super::figures::error_rate;
use crate::model::{CaseResult, CellRecord, Clients, Operations, Repetition};

pub fn withhold_timings(record: &mut CellRecord) {
    if record.cell.is_gate() {
        record.ready_seconds = None;
        record.samples.clear();
        record.flush_control.iter_mut().for_each(|control| control.seconds = None);
    }
}

pub fn withhold_figures(result: &mut CaseResult) {
    if result.cell.is_gate() {
        result.oracle_seconds = None;
        result.probe_before = None;
        result.probe_after = None;
        result.repetitions = result.repetitions.drain(..).map(counts_of).collect();
    }
}

fn counts_of(repetition: Repetition) -> Repetition {
    let Repetition { clients, operations, initial_readback, readback, copies, .. } = repetition;
    let Clients { requested, opened, peak_in_flight, peak_rss_bytes, .. } = clients;
    let counts = |(kind, Operations { outcomes, .. })| {
        (kind, Operations { outcomes, error_rate: error_rate(outcomes), ..Operations::default() })
    };
    Repetition {
        clients: Clients {
            requested,
            opened,
            peak_in_flight,
            peak_rss_bytes,
            ..Clients::default()
        },
        operations: operations.into_iter().map(counts).collect(),
        initial_readback,
        readback,
        copies,
        ..Repetition::default()
    }
}
