//! Holds what a signed file states against what its own facts give. Each error names the field.

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::Value;

use super::conclude::{disqualify, qualify};
use super::facts::{check_outcomes, check_phases, check_times};
use super::figures::derive_figures;
use super::guarantee::check_guarantees;
use super::limit::name_limits;
use super::power_cut::check_planned_control;
use super::search::holds;
use crate::model::*;

pub fn check_cell(plan: &Plan, cell: &PlannedCell, record: &CellRecord) -> Result<()> {
    ensure!(record.run == plan.run, "belongs to another run than the plan");
    ensure!(
        (&record.target, &record.cell, record.runtime) == (&cell.target, &cell.cell, cell.runtime),
        "is not the planned cell"
    );
    ensure!(record.database == cell.database, "has another `database` than the plan");
    ensure!(record.target_file == cell.target_file, "has another `target_file` than the plan");
    ensure!(record.tuning == cell.tuning, "has another tuning than the plan");
    ensure!(
        record.provenance.without_image() == plan.provenance,
        "has another provenance than the plan"
    );
    check_planned_control(plan, record)?;
    check_guarantees(plan.method_version, record)
}

/// `earlier` are the sound results before it in its cell.
pub fn check_case(
    plan: &Plan,
    cell: &PlannedCell,
    case: &PlannedCase,
    record: Option<&CellRecord>,
    stated: &CaseResult,
    earlier: &[CaseResult],
) -> Result<()> {
    check_identity(plan, cell, case, record, stated)?;
    let done = stated.repetitions.len();
    let planned = stated.parameters.repetitions;
    let most = plan.most_repetitions(&stated.parameters);
    ensure!(done <= most as usize, "has {done} repetitions of {planned}");
    match stated.searches() {
        Some(searches) => {
            ensure!(stated.search.is_none(), "has a `search` outside its rounds");
            for (number, search) in (1..).zip(&searches) {
                check_measured(search).with_context(|| format!("round {number}"))?;
            }
        }
        None => check_measured(stated)?,
    }

    let mut derived = stated.clone();
    record.inspect(|record| name_limits(record, &mut derived));
    if stated.status == Status::Qualified {
        let record = record.context("its cell has no sound cell.json");
        record
            .and_then(|record| qualify(record, &mut derived, earlier))
            .context("its `status` is marked qualified")?;
    } else {
        let status = stated.status;
        ensure!(stated.summary.is_none(), "has a summary but is {status} by its `status`");
        let reason =
            stated.reason.as_ref().with_context(|| format!("is {status} without a reason"))?;
        disqualify(&mut derived, cell.tuning.is_some(), status, reason);
    }
    follows("", stated, &derived)?;
    // Earlier methods numbered turns otherwise, and a gate keeps neither turns nor times.
    if plan.method_version >= 3 && !stated.cell.is_gate() {
        check_turns(plan, cell, stated)?;
        check_phases(stated)?;
    }
    Ok(())
}

fn check_measured(stated: &CaseResult) -> Result<()> {
    let work = stated.work();
    for (number, repetition) in (1..).zip(&stated.repetitions) {
        check_figures(stated, &work, repetition).with_context(|| match work.is_search() {
            true => format!("repetition {number}, at its search.rate"),
            false => format!("repetition {number}"),
        })?;
    }
    ensure!(stated.search.is_none() || work.is_search(), "has a `search` that was not planned");
    for RateTrial { rate, holds: held, repetition } in stated.search.iter().flat_map(|s| &s.trials)
    {
        check_figures(stated, &stated.parameters.at_rate(*rate), repetition)
            .and_then(|()| follows("holds", held, &holds(stated, *rate, repetition)))
            .with_context(|| format!("search.trials at {rate} a second"))?;
    }
    Ok(())
}

fn check_identity(
    plan: &Plan,
    cell: &PlannedCell,
    case: &PlannedCase,
    record: Option<&CellRecord>,
    stated: &CaseResult,
) -> Result<()> {
    ensure!(stated.run == plan.run, "belongs to another run than the plan");
    let planned = (&cell.target, &cell.cell, &case.case, plan.method_version);
    let found = (&stated.target, &stated.cell, &stated.case, stated.method_version);
    ensure!(found == planned, "is not the planned case");
    follows("parameters", &stated.parameters, &case.parameters)
        .context("is not the planned case")?;
    ensure!(
        stated.provenance.without_image() == plan.provenance,
        "has another provenance than the plan"
    );
    ensure!(
        record.is_none_or(|record| record.provenance == stated.provenance),
        "has another image than its cell"
    );
    let is_gap = stated.status.is_gap();
    ensure!(
        cell.gap_of(case).map(|gap| gap.status) == is_gap.then_some(stated.status),
        "its `status` is {}, against the plan",
        stated.status
    );
    Ok(())
}

fn check_turns(plan: &Plan, cell: &PlannedCell, stated: &CaseResult) -> Result<()> {
    let is_own = |place: usize| plan.cells[place].folder() == cell.folder();
    let case = cell.cases.iter().position(|case| case.case == stated.case);
    let group = plan.groups().find(|group| group.clone().any(is_own));
    let turns = group.into_iter().flat_map(|group| plan.turns(group));
    let mut own = turns
        .filter(|turn| case.is_some_and(|case| turn.cases.contains(&case)) && is_own(turn.cell));
    for (number, repetition) in (1..).zip(&stated.repetitions) {
        follows("turn", &repetition.turn, &own.next().map(|turn| turn.number))
            .with_context(|| format!("repetition {number}"))?;
    }
    Ok(())
}

fn check_figures(result: &CaseResult, work: &Parameters, stated: &Repetition) -> Result<()> {
    check_outcomes(stated)?;
    ensure!(stated.search.is_none(), "has a `search` that was not planned");
    if result.cell.is_gate() {
        return Ok(());
    }
    let mut derived = stated.clone();
    derive_figures(&mut derived, work)?;
    // The first results of method 1 have neither.
    if result.method_version == 1 && stated.min_us.is_none() && stated.mean_us.is_none() {
        derived.min_us = None;
        derived.mean_us = None;
    }
    check_times(&derived, work)?;
    follows("", stated, &derived)
}

pub fn follows<T: Serialize>(name: &str, stated: &T, derived: &T) -> Result<()> {
    match first_difference(name, &serde_json::to_value(stated)?, &serde_json::to_value(derived)?) {
        Some(difference) => bail!(difference),
        None => Ok(()),
    }
}

fn first_difference(path: &str, stated: &Value, derived: &Value) -> Option<String> {
    match (stated, derived) {
        (Value::Object(stated), Value::Object(derived)) if stated.keys().eq(derived.keys()) => {
            derived.iter().find_map(|(key, value)| {
                first_difference(&format!("{path}.{key}"), &stated[key], value)
            })
        }
        (Value::Array(stated), Value::Array(derived)) if stated.len() == derived.len() => stated
            .iter()
            .zip(derived)
            .find_map(|(stated, derived)| first_difference(path, stated, derived)),
        // Another C library's trigonometry may differ in the last digits.
        _ if derived.is_f64()
            && stated
                .as_f64()
                .zip(derived.as_f64())
                .is_some_and(|(a, b)| (a - b).abs() <= 1e-9 * b.abs().max(1.0)) =>
        {
            None
        }
        _ => (stated != derived).then(|| {
            let path = path.trim_start_matches('.');
            let [stated, derived] = [stated, derived].map(Value::to_string);
            format!("{path} is {stated:.200}, where the recorded facts give {derived:.200}")
        }),
    }
}
