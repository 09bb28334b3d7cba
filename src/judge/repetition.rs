//! Whether one repetition may count.

use anyhow::{Context, Result, bail, ensure};

use super::records::{check_readback, check_records, writes};
use crate::model::*;

/// `work` is the case's parameters, or in a search those of one rate.
pub fn check_repetition(result: &CaseResult, work: &Parameters, done: &Repetition) -> Result<()> {
    let family = Inventory::of_method(result.method_version).family(result.cell.family);
    let kinds = family.case_of(work).map(|case| &case.kinds).filter(|kinds| !kinds.is_empty());
    for kind in done.operations.keys() {
        ensure!(
            kinds.is_none_or(|all| all.contains(kind)),
            "{kind} is not among the case's operations"
        );
    }
    if work.fault().is_some() {
        return check_survival(done);
    }
    check_operations(work, done)?;
    ensure!(
        work.operations == 0 || done.clients.opened == Some(work.clients),
        "the server did not see {} connections",
        work.clients
    );
    match result.cell.family {
        // A script has no oracle, and so nothing is read back.
        Family::Sql => return Ok(()),
        Family::Workflow => check_traffic(work, done)?,
        Family::Vector => check_recall(result, done)?,
        _ => {}
    }
    // A step starts from the last readback, and needs its own only if it writes or is the last.
    let needs_final = !work.is_step() || work.schedule == "verify" || writes(done, work);
    ensure!(
        (work.is_step() || done.initial_readback.is_some())
            && (!needs_final || done.readback.is_some()),
        "a readback is absent"
    );
    check_records(result, done)
}

/// Whether a repetition that a signal cut short had already shown a wrong or a missing answer.
pub fn has_erred(done: &Repetition) -> bool {
    let mut readbacks = done.initial_readback.iter().chain(done.final_readbacks());
    let mut trials = done.search.iter().flat_map(|search| &search.trials);
    // In an open loop overload is a finding, and under a fault writes may fail.
    let late = if done.open.is_some() { 0 } else { done.total(|outcomes| outcomes.unfinished) };
    done.fault.is_none() && done.total(|outcomes| outcomes.failed) + late > 0
        || readbacks.any(|readback| check_readback(readback).is_err())
        || trials.any(|trial| has_erred(&trial.repetition))
}

/// Fails if the harness, and not the database, decided an open loop's latency.
pub fn check_lag(done: &Repetition, work: &Parameters) -> Result<()> {
    let lag = done.open.as_ref().and_then(|open| open.lag_us.as_ref());
    let Some((lag, pace)) = lag.zip(work.pace) else { return Ok(()) };
    ensure!(
        lag.p99 <= pace.lag_limit_us,
        "the harness fell behind its schedule: its lag was {} µs at p99, and {} are allowed; \
         lower the rate, or give the client more or quieter CPUs",
        lag.p99,
        pace.lag_limit_us
    );
    Ok(())
}

fn check_operations(work: &Parameters, done: &Repetition) -> Result<()> {
    let is_open = work.pace.is_some();
    for (kind, Operations { outcomes, .. }) in &done.operations {
        // In an open loop, overload is a finding.
        let overload = outcomes.unfinished.saturating_add(outcomes.rejected);
        let excused = if is_open { overload } else { 0 };
        ensure!(
            outcomes.acknowledged.saturating_add(excused) == outcomes.attempted,
            "not every {kind} was acknowledged"
        );
    }
    if let Some(time) = work.timed() {
        ensure!(done.seconds.measure >= Some(time.as_secs_f64()), "it ended before its time");
        return Ok(());
    }
    let attempted = done.total(|outcomes| outcomes.attempted);
    let counted = if is_open { "accounted for" } else { "acknowledged" };
    ensure!(
        attempted == work.operations.into(),
        "{attempted} operations were {counted}, of {} planned",
        work.operations
    );
    Ok(())
}

fn check_recall(result: &CaseResult, done: &Repetition) -> Result<()> {
    let searches = done.recall.as_ref().filter(|searches| {
        searches.recall.is_some()
            && searches.parameter.is_none() == (result.parameters.schedule == "exact")
    });
    let searches = searches.context("it does not have the recall of its kind of search")?;
    let is_exact = searches.parameter.is_none() || searches.effort == Some(EXACT_EFFORT);
    let rules = Inventory::of_method(result.method_version);
    let least = if is_exact { 1.0 } else { rules.specialised.least_recall };
    let recall = searches.counts.recall();
    ensure!(recall <= 1.0, "the recall does not follow from its counts");
    ensure!(recall >= least, "the recall is {recall:.4}, below {least}");
    Ok(())
}

/// Each workflow that calls the HTTP target does so once.
fn check_traffic(work: &Parameters, done: &Repetition) -> Result<()> {
    let facts = done.workflow.as_ref().context("pg_durable is not described")?;
    if facts.http.is_empty() && !work.schedule.starts_with("http") {
        return Ok(());
    }
    let each = work.scripts.as_ref().map_or(0, |scripts| scripts.warmup_per_client);
    let warmed = u128::from(each) * u128::from(work.clients);
    let completed = done.total(|outcomes| outcomes.acknowledged);
    let unfinished = done.total(|outcomes| outcomes.unfinished);
    for (phase, due, unsure) in [("warmup", warmed, 0), ("measure", completed, unfinished)] {
        let Traffic { requests, errors, .. } = facts.http.get(phase).copied().unwrap_or_default();
        ensure!(
            (due..=due + unsure).contains(&requests.into()) && errors == 0,
            "{due} workflows made {requests} HTTP requests, with {errors} errors"
        );
    }
    Ok(())
}

/// Under a fault any write may fail, but none that was acknowledged may be lost.
fn check_survival(done: &Repetition) -> Result<()> {
    let Some(&Fault { acknowledged, lost: Some(lost), .. }) = done.fault.as_ref() else {
        bail!("no fault was made, or nothing was read back");
    };
    ensure!(acknowledged > 0, "no write was acknowledged");
    let whole = done.final_readbacks().try_for_each(check_readback);
    if lost > 0 {
        return whole.context(format!("{lost} of {acknowledged} acknowledged writes were lost"));
    }
    whole?;
    ensure!(
        done.final_readbacks().all(|copy| copy.records >= acknowledged),
        "a copy holds fewer records than were acknowledged"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_excuses_what_it_cancelled_and_no_wrong_answer() {
        let erred = |change: fn(&mut Repetition)| {
            let file = include_str!("../../tests/formats/1/postgres/doc-rf3/mixed-crud.json");
            let mut done = serde_json::from_str::<CaseResult>(file).unwrap().repetitions.remove(0);
            change(&mut done);
            has_erred(&done)
        };
        assert!(!erred(|done| done.operations.get_mut("read").unwrap().outcomes.cancelled = 1));
        assert!(erred(|done| done.operations.get_mut("read").unwrap().outcomes.failed = 1));
        assert!(erred(|done| done.operations.get_mut("read").unwrap().outcomes.unfinished = 1));
        assert!(erred(|done| done.copies.as_mut().unwrap()[1].missing = 1));
    }
}
