//! The flush control: servers like a cell's own take writes, lose power, and must still have them.

use std::cell::OnceCell;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::fault::{self, Occasion};
use crate::deploy::{
    Deployed, Deployment, Inconclusive, Needs, RunContext, guarantee, or_death, watch,
};
use crate::judge::check_copies;
use crate::model::*;

/// Leaves in `record` the control, and what its servers said of themselves.
pub async fn run(
    run: &RunContext<'_>,
    measured: &PlannedCell,
    needs: Needs,
    deployment: &mut Deployment,
    record: &mut CellRecord,
) {
    let fault = INVENTORY.family(Family::Fault).case(FaultKind::PowerCut.name());
    let mut parameters =
        INVENTORY.usual(Family::Fault, Profile::Smoke, fault.expect("it is listed"));
    // The servers may allow no more than the measurement has.
    parameters.clients = parameters.clients.min(needs.clients);
    let case = PlannedCase { case: parameters.schedule.clone(), parameters, gap: None };
    record.cell.family = Family::Fault;
    let cell = PlannedCell { cell: record.cell.clone(), cases: vec![case], ..measured.clone() };

    let began = Instant::now();
    let mut done = Repetition::default();
    let needs = Needs { loses_power: true, ..needs };
    let tried = cut_power(run, &cell, needs, deployment, record, &mut done).await;
    let cut = done.fault.as_ref();
    // What went wrong before the cut says nothing about the flushes.
    let (outcome, reason) = match tried {
        Ok(()) => (FlushOutcome::Passed, "every acknowledged write outlasted a power cut".into()),
        Err(error) if cut.is_some() && !error.is::<Inconclusive>() => {
            (FlushOutcome::Failed, run.describe(&error) + &deployment.driver_output())
        }
        Err(error) => (FlushOutcome::NotRun, run.describe(&error)),
    };
    record.flush_control = Some(FlushControl {
        acknowledged: cut.map(|cut| cut.acknowledged),
        lost: cut.and_then(|cut| cut.lost),
        writes_by_copies: cut.and_then(|cut| cut.writes_by_copies.clone()),
        seconds: Some(began.elapsed().as_secs_f64()),
        outcome,
        ..not_run(run.plan, reason)
    });
}

pub fn not_run(plan: &Plan, reason: String) -> FlushControl {
    FlushControl { reason, required: plan.requires_flush_control(), ..FlushControl::default() }
}

async fn cut_power(
    run: &RunContext<'_>,
    cell: &PlannedCell,
    needs: Needs,
    deployment: &mut Deployment,
    record: &mut CellRecord,
    done: &mut Repetition,
) -> Result<()> {
    run.progress.enter(Phase::Ready, 0, None);
    deployment.start(run, cell, needs, record).await?;
    deployment.bind(run, cell)?;
    let deployed = Deployed::new(run, cell, deployment)?;
    let work = async {
        deployed.ready(deployed.step_timeout()).await?;
        *record = guarantee::confirm(record, deployed.observe().await?)?;
        ensure!(record.promised_copies() > 0, "the server promises no flush");
        let mut result = CaseResult {
            cell: cell.cell.clone(),
            parameters: cell.cases[0].parameters.clone(),
            ..CaseResult::default()
        };
        let kind = FaultKind::PowerCut;
        fault::run(&deployed, record, kind, Occasion::Control, &mut result, done).await?;
        let cut = done.fault.as_ref().context("no fault was made")?;
        check_copies(record, cut.acknowledged, cut.writes_by_copies.as_deref())
    };
    let death = OnceCell::new();
    tokio::select! {
        outcome = work => outcome.map_err(|error| or_death(error, &death)),
        never = watch(&deployed, &death) => match never {},
    }
}
