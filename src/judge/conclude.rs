//! A case's status, and all that comes with it.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};

use super::flags::flags;
use super::gate::withhold_figures;
use super::guarantee::may_replicate;
use super::power_cut::{check_copies, check_flushes};
use super::records::record_counts;
use super::repetition::{check_lag, check_repetition};
use super::search::check_search;
use super::session::check_step;
use super::summary::summarise;
use crate::model::{CaseResult, CellRecord, Flag, Mode, Status};

pub const UNREPLICATED: &str =
    "a write was acknowledged while both followers were frozen, so replication is asynchronous";

/// Gives a measured case its summary, record counts and flags, or says why it does not qualify.
/// `earlier` are the cases before it in its cell.
pub fn qualify(record: &CellRecord, result: &mut CaseResult, earlier: &[CaseResult]) -> Result<()> {
    let planned = result.parameters.repetitions as usize;
    let done = result.repetitions.len();
    let is_enough = done >= planned || result.parameters.rounds;
    ensure!(is_enough && done > 0, "it has {done} repetitions of {planned}");
    if let Some(searches) = result.searches() {
        return qualify_searches(record, result, searches);
    }
    let work = result.work();
    let is_fault = work.fault().is_some();
    ensure!(record.guarantees.is_some(), "its cell has no `guarantees`");
    check_flushes(record)?;
    check_replication(record).context(match is_fault {
        true => "nothing was lost this time, but",
        false => "its cell did not show replicated writes",
    })?;
    if work.is_search() {
        let search = result.search.as_ref().context("its `search` is null")?;
        check_search(result, search)?;
        for trial in &search.trials {
            check_repetition(result, &result.parameters.at_rate(trial.rate), &trial.repetition)
                .with_context(|| format!("at {} a second", trial.rate))?;
        }
    }
    for (number, repetition) in (1..).zip(&result.repetitions) {
        let check = || {
            check_repetition(result, &work, repetition)?;
            check_lag(repetition, &work)?;
            if let Some(cut) = repetition.fault.as_ref().filter(|_| work.cuts_power()) {
                check_copies(record, cut.acknowledged, cut.writes_by_copies.as_deref())?;
            }
            let is_timed = repetition.seconds.measure.is_some() && !is_fault;
            ensure!(
                repetition.driver.is_some() == (is_timed && record.target_file.is_some()),
                "its `driver` does not go with its cell's `target_file`"
            );
            let read = repetition.final_readbacks().count();
            let is_whole = read == 0 || read >= result.cell.nodes || is_fault;
            ensure!(
                is_whole || is_excused(record, "repetitions.copies"),
                "a copy was not read back"
            );
            Ok(())
        };
        check().with_context(|| format!("repetition {number}"))?;
    }
    check_step(record, result, earlier)?;
    withhold_figures(result);
    let has_figures = work.operations > 0 && !result.cell.is_gate();
    result.summary = has_figures.then(|| summarise(&result.repetitions)).transpose()?;
    result.records = record_counts(result);
    result.flags = flags(record, result);
    result.status = Status::Qualified;
    result.reason = None;
    Ok(())
}

fn qualify_searches(
    record: &CellRecord,
    result: &mut CaseResult,
    searches: Vec<CaseResult>,
) -> Result<()> {
    let mut flags = BTreeSet::new();
    for (number, mut search) in (1..).zip(searches) {
        qualify(record, &mut search, &[]).with_context(|| format!("round {number}"))?;
        flags.extend(search.flags);
    }
    result.summary = Some(summarise(&result.repetitions)?);
    result.records = None;
    result.flags = flags.into_iter().collect();
    result.status = Status::Qualified;
    result.reason = None;
    Ok(())
}

/// Takes away whatever only a qualified case may have.
pub fn disqualify(result: &mut CaseResult, is_tuned: bool, status: Status, reason: &str) {
    withhold_figures(result);
    result.summary = None;
    result.flags = is_tuned.then_some(Flag::Tuned).into_iter().collect();
    result.status = status;
    result.reason = Some(reason.into());
}

/// Fails unless a cell of three nodes has shown that a write needs two.
pub fn check_replication(record: &CellRecord) -> Result<()> {
    let Some(guarantees) = record.guarantees.as_ref().filter(|_| record.cell.is_replicated())
    else {
        return Ok(());
    };
    match &record.quorum_control {
        Some(control) => ensure!(!control.acknowledged_while_frozen, UNREPLICATED),
        None => ensure!(is_excused(record, "quorum_control"), "its `quorum_control` is null"),
    }
    ensure!(
        may_replicate(record),
        "replication is asynchronous: writes are {} ({}), and {} needs them flushed on two nodes",
        guarantees.write,
        guarantees.basis,
        record.cell
    );
    Ok(())
}

/// Only a user's server cannot be frozen, and may have followers that cannot be reached.
fn is_excused(record: &CellRecord, field: &str) -> bool {
    record.runtime == Some(Mode::Url) && record.null_reasons.contains_key(field)
}
