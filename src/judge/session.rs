//! A session is a sequence of cases in one namespace, each of which needs some earlier ones.

use anyhow::{Result, bail, ensure};

use super::records::check_readback;
use crate::model::{CaseResult, CellRecord, Inventory, Repetition, Status, Step};

fn step_of(result: &CaseResult) -> Option<&'static Step> {
    Inventory::of_method(result.method_version).family(result.cell.family).step(&result.case)
}

/// Why a step cannot follow the `earlier` ones. Any other case stands alone.
pub fn unmet_prerequisite<'a>(
    step: &CaseResult,
    earlier: impl IntoIterator<Item = &'a CaseResult>,
) -> Option<String> {
    let needs = &step_of(step)?.needs;
    earlier.into_iter().find_map(|CaseResult { case, status, repetitions, .. }| {
        if status.is_failure() && needs.contains(case) {
            return Some(format!("it needs {case}, which is {status}"));
        }
        (*status == Status::Failed && !repetitions.iter().all(left_the_data_whole))
            .then(|| format!("the data is not known to be whole since {case} failed"))
    })
}

/// An operation that fails is followed by a readback.
fn left_the_data_whole(pass: &Repetition) -> bool {
    let has_erred = pass.total(|kind| kind.acknowledged) < pass.total(|kind| kind.attempted);
    (!has_erred || pass.readback.is_some())
        && pass.final_readbacks().all(|readback| check_readback(readback).is_ok())
}

/// Fails unless a step did all of its work. Any other case passes.
pub fn check_step(record: &CellRecord, result: &CaseResult, earlier: &[CaseResult]) -> Result<()> {
    let Some(step) = step_of(result) else { return Ok(()) };
    ensure!(record.earlier_cells.is_empty(), "its session did not have the servers first");
    if let Some(unmet) = unmet_prerequisite(result, earlier) {
        bail!(unmet);
    }
    let has_lanes = step.lanes > 1;
    let is_indexed = earlier.iter().any(|c| c.case == "index" && c.status == Status::Qualified);
    for pass in &result.repetitions {
        for (kind, done) in &pass.operations {
            let is_whole = Some(done.outcomes.acknowledged) == result.parameters.lane;
            ensure!(done.lane_seconds.is_some() == has_lanes, "{kind} is timed in the wrong way");
            ensure!(!has_lanes || is_whole, "{kind} is not one whole lane");
        }
        let searches = pass.readback.as_ref().and_then(|readback| readback.searches);
        match result.case.as_str() {
            "index" => ensure!(pass.seconds.index.is_some(), "the build has no time"),
            "verify" => ensure!(!is_indexed || searches > Some(0), "search was not checked"),
            _ => {}
        }
    }
    Ok(())
}
