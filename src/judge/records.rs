//! Whether the copies hold what the operations leave. A kind of operation means the same in every
//! family.

use anyhow::{Result, bail, ensure};

use crate::model::{
    CaseResult, Family, Inventory, Outcomes, Parameters, Readback, RecordCounts, Repetition,
};

const ADDING: [&str; 5] = ["create", "insert", "append", "publish", "cycle"];
const DELETING: [&str; 3] = ["delete", "acknowledge", "cycle"];
const REPLACING: [&str; 2] = ["update", "read-modify-write"];

/// A script may write, whatever it is called.
pub fn writes(repetition: &Repetition, parameters: &Parameters) -> bool {
    parameters.scripts.is_some() || repetition.operations.keys().any(|kind| is_write(kind))
}

pub fn is_write(kind: &str) -> bool {
    ADDING.iter().chain(&DELETING).chain(&REPLACING).any(|write| *write == kind)
}

pub fn check_readback(readback: &Readback) -> Result<()> {
    let counts = [
        (readback.missing, "missing"),
        (readback.extra, "extra"),
        (readback.duplicate, "duplicate"),
        (readback.altered, "altered"),
    ];
    let found = counts.iter().filter(|(count, _)| *count > 0);
    let found: Vec<String> = found.map(|(count, what)| format!("{count} {what}")).collect();
    let copy = &readback.copy;
    if !found.is_empty() {
        bail!("readback of {copy} found {} ({})", found.join(", "), readback.examples.join("; "));
    }
    ensure!(
        readback.expected_digest == readback.actual_digest,
        "readback of {copy} gave another digest than the oracle"
    );
    Ok(())
}

/// How many records the operations with one outcome add, and how many they delete.
fn changes(family: Family, repetition: &Repetition, outcome: fn(&Outcomes) -> u64) -> [u64; 2] {
    let count = |kinds: &[&str]| {
        let all = repetition.operations.iter();
        let wanted = all.filter(|(name, _)| kinds.is_empty() || kinds.contains(&name.as_str()));
        wanted.map(|(_, kind)| outcome(&kind.outcomes)).fold(0, u64::saturating_add)
    };
    match family {
        Family::Sql => [0, 0],
        // Each leaves an instance.
        Family::Workflow => [count(&[]), 0],
        _ => [count(&ADDING), count(&DELETING)],
    }
}

fn initial(result: &CaseResult, repetition: &Repetition) -> u64 {
    let family = Inventory::of_method(result.method_version).family(result.cell.family);
    let planned = result.parameters.records;
    match &repetition.initial_readback {
        _ if family.step(&result.case).is_some_and(|step| step.loads) => 0,
        Some(loaded) if result.parameters.is_search() => loaded.records.max(planned),
        _ => planned,
    }
}

/// What the schedule starts from and ends with, unless the clock decides that.
pub fn record_counts(result: &CaseResult) -> Option<RecordCounts> {
    let first = result.repetitions.first().filter(|_| result.parameters.fault().is_none())?;
    let initial = initial(result, first);
    let [added, deleted] = changes(result.cell.family, first, |outcomes| outcomes.attempted);
    if result.parameters.timed().is_some() {
        return (added == deleted).then(|| RecordCounts::growing(initial, 0));
    }
    let r#final = initial.saturating_add(added).saturating_sub(deleted);
    Some(RecordCounts { initial, added, deleted, r#final })
}

pub fn check_records(result: &CaseResult, repetition: &Repetition) -> Result<()> {
    let family = result.cell.family;
    let initial = initial(result, repetition);
    let [added, deleted] = changes(family, repetition, |outcomes| outcomes.acknowledged);
    let [may_add, may_delete] = changes(family, repetition, |outcomes| outcomes.unfinished);
    let sure = initial.saturating_add(added).saturating_sub(deleted);
    let possible = sure.saturating_sub(may_delete)..=sure.saturating_add(may_add);

    let finals = repetition.final_readbacks().map(|readback| (readback, sure, possible.clone()));
    let before =
        repetition.initial_readback.iter().map(|found| (found, initial, initial..=initial));
    for (readback, wanted, possible) in finals.chain(before) {
        check_readback(readback)?;
        let Readback { copy, records, .. } = readback;
        ensure!(possible.contains(records), "{copy} holds {records} records, not {wanted}");
    }
    Ok(())
}
