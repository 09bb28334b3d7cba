//! Checks that a result is the planned one, and that its figures follow from its counts.

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::Value;

use super::{fault, open};
use crate::judge::{check_guarantees, may_replicate};
use crate::measure::{
    decode_histogram, figures, least_and_mean, overlap, samples_agree, summarise,
};
use crate::model::{
    CaseResult, CellRecord, Flag, Mode, Outcomes, Plan, PlannedCase, PlannedCell, RecordCounts,
    Repetition, Status, Trend,
};

pub fn check_cell(plan: &Plan, cell: &PlannedCell, record: &CellRecord) -> Result<()> {
    ensure!(record.run == plan.run, "belongs to another run than the plan");
    ensure!(
        (&record.target, &record.cell, record.runtime) == (&cell.target, &cell.cell, cell.runtime),
        "is not the planned cell"
    );
    ensure!(record.tuning == cell.tuning, "has another tuning than the plan");
    ensure!(
        record.provenance.without_image() == plan.provenance,
        "has another provenance than the plan"
    );
    check_guarantees(plan.method_version, record)
}

pub fn check_case(
    plan: &Plan,
    cell: &PlannedCell,
    case: &PlannedCase,
    record: Option<&CellRecord>,
    result: &CaseResult,
) -> Result<()> {
    ensure!(result.run == plan.run, "belongs to another run than the plan");
    let planned = (&cell.target, &cell.cell, &case.case, &case.parameters, plan.method_version);
    let found =
        (&result.target, &result.cell, &result.case, &result.parameters, result.method_version);
    ensure!(found == planned, "is not the planned case");
    ensure!(
        result.provenance.without_image() == plan.provenance,
        "has another provenance than the plan"
    );
    ensure!(
        record.is_none_or(|record| record.provenance == result.provenance),
        "has another image than its cell"
    );
    let is_gap = matches!(result.status, Status::Unavailable | Status::NotImplemented);
    ensure!(
        result.parameters.lane.is_some() == result.cell.is_session(),
        "has lanes outside a session, or none in one"
    );
    ensure!(
        cell.gap_of(case).map(|gap| gap.status) == is_gap.then_some(result.status),
        "is {}, against the plan",
        result.status
    );
    let (scripts, family) = (result.parameters.scripts.as_ref(), result.cell.family.as_str());
    ensure!(
        scripts.map(|own| own.workflow.is_some())
            == ["sql", "workflow"].contains(&family).then_some(family == "workflow"),
        "has scripts outside their families, or none in one"
    );
    ensure!(
        result.flags.contains(&Flag::Tuned) == cell.tuning.is_some(),
        "is not flagged as its tuning demands"
    );
    for (number, repetition) in (1..).zip(&result.repetitions) {
        match result.cell.is_gate() {
            true => repetition
                .operations
                .iter()
                .try_for_each(|(kind, stated)| add_up(kind, stated.outcomes)),
            false => check_repetition(repetition, result.cell.is_session()),
        }
        .with_context(|| format!("repetition {number}"))?;
    }
    if result.cell.is_gate() {
        follows("the gate's result", result, &result.without_timings())?;
    }
    open::check(result)?;
    fault::check(result)?;
    if result.status == Status::Qualified {
        return check_qualified(result, record).context("is marked qualified");
    }
    ensure!(result.summary.is_none(), "has a summary but is {}", result.status);
    ensure!(result.reason.is_some(), "is {} without a reason", result.status);
    Ok(())
}

fn add_up(kind: &str, outcomes: Outcomes) -> Result<()> {
    ensure!(
        outcomes.settled() == outcomes.attempted.into(),
        "the outcomes of {kind} do not add up to its attempts"
    );
    Ok(())
}

pub(super) fn check_repetition(repetition: &Repetition, is_step: bool) -> Result<()> {
    let mut acknowledged = 0;
    for (kind, stated) in &repetition.operations {
        let outcomes = stated.outcomes;
        add_up(kind, outcomes)?;
        let histogram = decode_histogram(&stated.histogram)
            .with_context(|| format!("the histogram of {kind}"))?;
        ensure!(
            histogram.len() == outcomes.acknowledged,
            "the histogram of {kind} does not hold its acknowledged operations"
        );
        let seconds = repetition.seconds.measure.unwrap_or_default();
        // Within the histogram's rounding, a lane lasts at least as long as its slowest operation.
        let slowest = histogram.max().saturating_sub(1) as f64 * 0.99e-6;
        ensure!(
            stated.lane_seconds.is_none_or(|lane| is_step && (slowest..=seconds).contains(&lane)),
            "the lane of {kind} cannot have taken that time"
        );
        let mut derived = figures(outcomes, &histogram, seconds, stated.lane_seconds);
        derived.histogram.clone_from(&stated.histogram);
        follows(kind, stated, &derived)?;
        acknowledged += u128::from(outcomes.acknowledged);
    }
    follows("overlap", &repetition.overlap, &overlap(repetition))?;
    if repetition.min_us.is_some() || repetition.mean_us.is_some() {
        follows(
            "min_us and mean_us",
            &repetition.min_us.zip(repetition.mean_us),
            &least_and_mean(repetition),
        )?;
    }
    if let Some(samples) = &repetition.samples_us {
        ensure!(
            samples_agree(repetition, samples)?,
            "the raw samples are not those of the histograms"
        );
    }
    if let Some(trend) = &repetition.trend {
        follows("trend", trend, &Trend::of(repetition, trend.memory.clone()))?;
    }
    if let Some(timeline) = &repetition.timeline {
        let last_step =
            timeline.acknowledged.len().saturating_sub(1) as f64 * timeline.step_seconds as f64;
        ensure!(
            last_step <= repetition.seconds.measure.unwrap_or_default(),
            "the timeline is longer than the measured time"
        );
    }
    let steps = repetition.timeline.iter().flat_map(|timeline| &timeline.acknowledged);
    ensure!(
        steps.copied().map(u128::from).sum::<u128>() == acknowledged,
        "the timeline does not hold the acknowledged operations"
    );
    Ok(())
}

fn check_qualified(result: &CaseResult, record: Option<&CellRecord>) -> Result<()> {
    let (planned, done) = (result.parameters.repetitions as usize, result.repetitions.len());
    ensure!(done == planned && done > 0, "it has {done} repetitions of {planned}");
    let record = record.context("its cell has no sound cell.json")?;
    ensure!(record.guarantees.is_some(), "its cell has no `guarantees`");
    if !result.cell.is_fault() {
        check_work(result, record)?;
    }
    if record.cell.is_replicated() {
        let held = match &record.quorum_control {
            Some(control) => !control.acknowledged_while_frozen,
            None => is_excused(record, "quorum_control"),
        };
        ensure!(held && may_replicate(record), "its cell did not show replicated writes");
    }
    let is_script = result.parameters.scripts.as_ref().is_some_and(|own| !own.files.is_empty());
    ensure!(
        !is_script || result.flags.contains(&Flag::Unchecked),
        "its script is not flagged as unchecked"
    );
    let has_figures = result.parameters.operations > 0 && !result.cell.is_gate();
    follows(
        "summary",
        &result.summary,
        &has_figures.then(|| summarise(&result.repetitions)).transpose()?,
    )
}

/// Only a user's server cannot be frozen, and may have followers that cannot be reached.
fn is_excused(record: &CellRecord, field: &str) -> bool {
    record.runtime == Some(Mode::Url) && record.null_reasons.contains_key(field)
}

fn check_work(result: &CaseResult, record: &CellRecord) -> Result<()> {
    let records = result.records.context("it has no record counts")?;
    let (RecordCounts { initial, added, deleted, r#final }, work) = (records, result.work());
    // A session's first step creates the base.
    let base = if result.cell.is_session() { r#final } else { initial };
    ensure!(
        base == work.records && initial.checked_add(added) == r#final.checked_add(deleted),
        "its record counts do not add up"
    );
    for (number, repetition) in (1..).zip(&result.repetitions) {
        if let Some(fault) =
            repetition.fault(&work, &records).or_else(|| repetition.lag_fault(&work))
        {
            bail!("in repetition {number}, {fault}");
        }
        let searched = repetition.recall.as_ref().map(|recall| recall.parameter.is_none());
        ensure!(
            searched == (result.cell.family == "vector").then_some(work.schedule == "exact"),
            "repetition {number} does not have the recall of its kind of search"
        );
        let read = repetition.final_readbacks().count();
        ensure!(
            read == 0 || read >= result.cell.nodes || is_excused(record, "repetitions.copies"),
            "in repetition {number}, a copy was not read back"
        );
    }
    Ok(())
}

pub(super) fn follows<T: Serialize>(name: &str, stated: &T, derived: &T) -> Result<()> {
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
        _ => (stated != derived)
            .then(|| format!("{path} is {stated}, where the counts and histograms give {derived}")),
    }
}
