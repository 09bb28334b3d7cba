//! One case: its oracle, its repetitions, and the flags that its figures carry.

use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};

use super::bench::Bench;
use super::cell::Turn;
use super::probe::probe;
use super::{Run, fault, guarantee, preflight, quorum, repetition, search};
use crate::evidence::now;
use crate::measure::summarise;
use crate::model::*;
use crate::workload::{Case, Trial};

/// A result with no figures, which `measure` may fill.
pub fn blank(
    run: &Run,
    record: &CellRecord,
    case: &PlannedCase,
    status: Status,
    reason: &str,
) -> CaseResult {
    CaseResult {
        format: FORMAT,
        run: run.plan.run.clone(),
        cell: record.cell.clone(),
        target: record.target.clone(),
        case: case.case.clone(),
        method_version: run.plan.method_version,
        started_at: now(),
        status,
        reason: Some(reason.into()),
        parameters: case.parameters.clone(),
        flags: record.tuning.iter().map(|_| Flag::Tuned).collect(),
        summary: None,
        provenance: record.provenance.clone(),
        records: None,
        not_applicable: Vec::new(),
        oracle_seconds: None,
        query_plans: Default::default(),
        probe_before: None,
        probe_after: None,
        repetitions: Vec::new(),
        search: None,
    }
}

/// Runs the repetitions, or in a turn one of them, and after the last qualifies `result`. An error
/// leaves in it what was measured. A step of a session works in the `shared` namespace.
pub async fn measure(
    bench: &Bench<'_>,
    record: &CellRecord,
    shared: Option<&str>,
    turn: Option<Turn>,
    result: &mut CaseResult,
) -> Result<()> {
    let parameters = result.parameters.clone();
    let writes = match turn.filter(|_| record.cell.is_fault()) {
        Some(turn) => under_fault(bench, record, turn, result).await.map(|()| true)?,
        None => steadily(bench, record, shared, turn, result).await?,
    };
    if result.repetitions.len() < parameters.repetitions as usize {
        return Ok(());
    }
    if parameters.operations > 0 {
        result.summary = Some(summarise(&result.repetitions)?);
    }
    result.flags = flags(record, result, writes);
    result.flags.extend((!bench.database.is_real()).then_some(Flag::NoDatabase));
    (result.status, result.reason) = (Status::Qualified, None);
    Ok(())
}

async fn under_fault(
    bench: &Bench<'_>,
    record: &CellRecord,
    turn: Turn,
    result: &mut CaseResult,
) -> Result<()> {
    let mut repetition = Repetition { turn: Some(turn.number), ..Repetition::default() };
    let outcome =
        fault::run(bench, record, &result.parameters, turn.repetition, &mut repetition).await;
    result.repetitions.push(repetition);
    result.not_applicable = vec![Phase::Oracle, Phase::Index, Phase::Warmup, Phase::Cleanup];
    outcome.with_context(|| format!("repetition {}", turn.repetition))?;
    quorum::judge(record).context("nothing was lost this time, but")
}

/// Returns whether the case writes.
async fn steadily(
    bench: &Bench<'_>,
    record: &CellRecord,
    shared: Option<&str>,
    turn: Option<Turn>,
    result: &mut CaseResult,
) -> Result<bool> {
    let parameters = result.parameters.clone();
    let case = foresee(bench, &parameters, result).await?;
    let links = bench.observe().await?.links;
    if result.probe_before.is_none() {
        result.probe_before = Some(bench.step(probe(bench.deployment.data_folder())).await?);
    }
    match parameters.is_search() {
        true => search::find_rate(bench, result).await?,
        false => repeat(bench, case.as_ref(), shared, turn, result).await?,
    }
    result.probe_after = Some(bench.step(probe(bench.deployment.data_folder())).await?);

    let observed = bench.observe().await?;
    ensure!(
        !record.cell.is_replicated() || observed.links == links,
        "a follower dropped out during the case, so not all of it ran on three nodes"
    );
    guarantee::confirm(record, observed).map(|_| case.writes())
}

/// The oracle's phase.
pub async fn foresee(
    bench: &Bench<'_>,
    parameters: &Parameters,
    result: &mut CaseResult,
) -> Result<Box<dyn Case>> {
    // A session's later steps use the room that its first has asked for.
    if parameters.lane.is_none() || parameters.schedule == "load" {
        preflight::again(bench, &result.cell.family, parameters).await?;
    }
    bench.run.progress.enter(Phase::Oracle, 0, None);
    let started = Instant::now();
    let case = bench.step(bench.workload.case(parameters, bench.run.progress)).await?;
    *result.oracle_seconds.get_or_insert(0.0) += started.elapsed().as_secs_f64();
    result.records = Some(case.records());
    result.not_applicable = case.not_applicable();
    Ok(case)
}

async fn repeat(
    bench: &Bench<'_>,
    case: &dyn Case,
    shared: Option<&str>,
    turn: Option<Turn>,
    result: &mut CaseResult,
) -> Result<()> {
    let parameters = &result.parameters;
    for number in turn.map_or(1..=parameters.repetitions, |turn| turn.repetition..=turn.repetition)
    {
        let namespace = shared.map_or_else(|| bench.new_namespace(), String::from);
        let (trial, plans) =
            (Trial { repetition: number, namespace, effort: None }, &mut result.query_plans);
        let (repetition, outcome) = repetition::run(bench, case, parameters, trial, plans).await;
        let lagged = repetition.lag_fault(parameters);
        result.repetitions.push(Repetition { turn: turn.map(|turn| turn.number), ..repetition });
        outcome.with_context(|| format!("repetition {number}"))?;
        if let Some(fault) = lagged {
            bail!("repetition {number}: {fault}");
        }
    }
    Ok(())
}

fn flags(record: &CellRecord, result: &CaseResult, writes: bool) -> Vec<Flag> {
    let limits = &INVENTORY.flags;
    let ceiling = result.search.as_ref().and_then(Search::ceiling);
    let lagged = ceiling.is_some_and(|t| t.repetition.lag_fault(&result.parameters).is_some());
    let windows = || {
        let all = result.repetitions.iter().chain(ceiling.map(|trial| &trial.repetition));
        // A fault has no speed for the client or a short window to spoil.
        let all = all.filter(|repetition| repetition.fault.is_none());
        all.filter_map(|r| Some((r.seconds.measure?, &r.clients)))
    };
    let busy = windows().any(|(seconds, clients)| {
        clients.busiest_thread_cpu_seconds > Some(seconds * limits.client_bound_share)
    });
    let starved = windows().any(|(seconds, clients)| {
        let most = (seconds * limits.starved_share).max(limits.starved_seconds);
        clients.lost.is_some_and(|lost| {
            lost.paused_seconds > 0.0 || lost.starved_seconds + lost.throttled_seconds > most
        })
    });
    let rate = |probe: &Option<Probe>| probe.as_ref()?.flushes_per_second;
    let drift =
        rate(&result.probe_before).zip(rate(&result.probe_after)).map(|(a, b)| (a / b).max(b / a));
    // An embedded database works in the client's threads, so their being busy says nothing.
    let separate = record.runtime != Some(Mode::Embedded);
    let all = [
        (Flag::ClientBound, separate && busy || lagged),
        (Flag::ClientStarved, starved),
        (Flag::DiskDrift, writes && drift.is_some_and(|drift| drift > limits.disk_drift_ratio)),
        (Flag::Tmpfs, record.is_in_memory()),
        (Flag::DebugBuild, cfg!(debug_assertions)),
        (Flag::DebugServer, record.server.as_ref().is_some_and(|server| server.debug_build)),
        (Flag::Emulated, record.machine.emulated),
        (Flag::ShortWindow, windows().any(|(seconds, _)| seconds < limits.short_window_seconds)),
        (Flag::Tuned, record.tuning.is_some()),
        (
            Flag::Unchecked,
            result.parameters.scripts.as_ref().is_some_and(|own| !own.files.is_empty()),
        ),
    ];
    all.into_iter().filter_map(|(flag, raised)| raised.then_some(flag)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn raised(change: impl Fn(&mut CellRecord, &mut CaseResult)) -> Vec<Flag> {
        raised_if(true, change)
    }

    fn raised_if(writes: bool, change: impl Fn(&mut CellRecord, &mut CaseResult)) -> Vec<Flag> {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/1/postgres/doc-rf3");
        let read = |name| std::fs::read(format!("{folder}/{name}.json")).unwrap();
        let mut record: CellRecord = serde_json::from_slice(&read("cell")).unwrap();
        let mut result: CaseResult = serde_json::from_slice(&read("mixed-crud")).unwrap();
        result.probe_after = result.probe_before.clone();
        result
            .repetitions
            .iter_mut()
            .for_each(|repetition| repetition.seconds.measure = Some(60.0));
        change(&mut record, &mut result);
        flags(&record, &result, writes)
            .into_iter()
            .filter(|flag| *flag != Flag::DebugBuild)
            .collect()
    }

    fn drift(result: &mut CaseResult) {
        *result.probe_after.as_mut().unwrap().flushes_per_second.as_mut().unwrap() /= 3.0;
    }

    #[test]
    fn each_condition_raises_its_flag() {
        assert_eq!(raised(|_, _| {}), []);
        assert_eq!(
            raised(|_, r| r.repetitions[0].clients.busiest_thread_cpu_seconds = Some(55.0)),
            [Flag::ClientBound]
        );
        let stopped_by_the_client = |_: &mut CellRecord, result: &mut CaseResult| {
            let mut repetition = result.repetitions[0].clone();
            repetition.clients.busiest_thread_cpu_seconds = Some(55.0);
            let trials = vec![RateTrial { rate: 2000, holds: false, repetition }];
            result.search = Some(Search { rate: Some(1900), trials });
        };
        assert_eq!(raised(stopped_by_the_client), [Flag::ClientBound]);
        let lost = |starved_seconds, throttled_seconds, paused_seconds| {
            let lost = Some(LostTime { starved_seconds, throttled_seconds, paused_seconds });
            raised(|_, r| r.repetitions[0].clients.lost = lost)
        };
        assert_eq!(lost(3.0, 2.0, 0.0), []);
        assert_eq!([lost(3.0, 4.0, 0.0), lost(0.0, 0.0, 1.0)], [[Flag::ClientStarved]; 2]);
        assert_eq!(raised(|_, r| drift(r)), [Flag::DiskDrift]);
        assert_eq!(raised(|c, _| c.filesystem = Some("tmpfs".into())), [Flag::Tmpfs]);
        assert_eq!(
            raised(|c, _| c.server.as_mut().unwrap().debug_build = true),
            [Flag::DebugServer]
        );
        assert_eq!(raised(|c, _| c.machine.emulated = true), [Flag::Emulated]);
        assert_eq!(
            raised(|_, r| r.repetitions[1].seconds.measure = Some(9.0)),
            [Flag::ShortWindow]
        );
    }

    #[test]
    fn drift_does_not_concern_a_case_that_only_reads() {
        assert_eq!(raised_if(false, |_, r| drift(r)), []);
    }
}
