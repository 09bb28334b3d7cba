//! What `dbassay check` tells the author of a target file.

use super::words::{counted, distinct, listed};
use crate::model::{CaseResult, CellRecord, Status, WriteGuarantee};
use crate::plan::Stage;

fn title(stage: Stage) -> &'static str {
    match stage {
        Stage::OneNode => "One node",
        Stage::ThreeNodes => "Three nodes",
        Stage::Faults => "Faults",
    }
}

pub fn untried(stage: Stage, reason: &str) -> String {
    format!("{}: not tried, since {reason}.\n", title(stage))
}

/// What has passed, or else the first thing that has not.
pub fn stage(stage: Stage, cells: &[(CellRecord, Vec<CaseResult>)]) -> String {
    let title = title(stage);
    let cases =
        || cells.iter().flat_map(|(record, cases)| cases.iter().map(move |case| (record, case)));
    let failed = cases().find(|(_, case)| case.status == Status::Failed);
    if let Some((record, case)) =
        failed.or_else(|| cases().find(|(_, case)| case.status.is_failure()))
    {
        let reason = case.reason.as_deref().unwrap_or_default();
        return format!(
            "{title}: failed.\n\nMend this next: {}\n  {reason}\n",
            advice(stage, record, case)
        );
    }
    let mut errors = cells.iter().flat_map(|(record, _)| &record.errors);
    if let Some(error) = errors.next() {
        return format!(
            "{title}: failed.\n\nMend this next: the run did not end cleanly.\n  {error}\n"
        );
    }
    let Some((first, _)) = cells.first() else { return String::new() };
    let qualified = cases().filter(|(_, case)| case.status == Status::Qualified).count();
    let families = listed(distinct(cells.iter().map(|(record, _)| record.cell.family)));
    let passed = match stage {
        Stage::OneNode => format!(
            "each message is answered rightly, and {} of {families} qualified",
            counted(qualified, "case")
        ),
        Stage::ThreeNodes => format!(
            "a write waits for a second node, and {} qualified on every copy",
            counted(qualified, "case")
        ),
        Stage::Faults => {
            format!("no acknowledged write was lost in {}", counted(qualified, "fault"))
        }
    };
    let mut text = format!("{title}: {passed}.\n");
    text += &match first.guarantees.as_ref().map(|of| of.write).filter(|_| stage != Stage::Faults) {
        Some(WriteGuarantee::Unknown) => {
            "  The driver cannot tell whether writes are flushed.\n".into()
        }
        Some(write) => format!("  By the driver's word, writes are {write}.\n"),
        None => String::new(),
    };
    for reason in distinct(cases().filter_map(|(_, case)| case.reason.as_deref())) {
        let left = cases().filter(|(_, case)| case.reason.as_deref() == Some(reason));
        let names = listed(distinct(left.map(|(_, case)| &case.case)));
        text += &format!("  Not tried: {names}, since {reason}.\n");
    }
    text
}

/// By how far the cell came.
fn advice(stage: Stage, record: &CellRecord, case: &CaseResult) -> String {
    let is_asynchronous =
        record.quorum_control.as_ref().is_some_and(|of| of.acknowledged_while_frozen);
    match stage {
        _ if record.network_path.is_none() => {
            "the driver must listen on the Unix socket in $DBASSAY_SOCKET.".into()
        }
        _ if record.server.is_none() => {
            "the server must start, and the driver answer `connect`, `setup` and `describe`.".into()
        }
        _ if is_asynchronous => {
            "the driver must answer a write only once a second node has flushed it.".into()
        }
        _ if case.parameters.cuts_power()
            && case.repetitions.iter().any(|of| of.fault.is_some()) =>
        {
            "a write must outlast a power cut on as many nodes as `flushed_copies` says.".into()
        }
        Stage::OneNode if record.ready_seconds.is_none() => {
            "a message got an error or a wrong answer.".into()
        }
        _ if record.ready_seconds.is_none() => {
            "on three nodes a write must wait for two, and go on after the followers were frozen."
                .into()
        }
        _ => format!("the case {} of {} does not qualify.", case.case, case.cell),
    }
}
