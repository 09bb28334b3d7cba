//! One loop over starts of the servers, cells, cases and repetitions, and one `match` on the load.
//! It names no database.

mod case;
mod cell;
mod fault;
mod flush_control;
mod hop;
mod repetition;
mod reproduction;
mod rounds;
mod schedule;
mod search;
mod survivors;

use std::cell::RefCell;
use std::mem::take;
use std::time::Duration;

use anyhow::{Error, Result};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio_util::sync::CancellationToken;

use self::cell::CellRun;
use self::rounds::{Watcher, after_round};
use self::schedule::{Start, schedule};
use crate::deploy::{Clock, Deployment, Needs, RunContext, claim_machine};
use crate::evidence::Folder;
use crate::measure::Progress;
use crate::model::{CaseResult, CellRecord, Mode, Plan, Status};
use crate::plan::Setup;
use crate::runtime::graceful;

/// After a signal. Removal takes seconds; this is for an engine that has stopped answering.
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(45);

/// What a run came to. `errors` are those that no signed file could take.
#[derive(Default)]
pub struct RunOutcome {
    pub cells: Vec<(CellRecord, Vec<CaseResult>)>,
    pub errors: Vec<Error>,
    pub is_sealed: bool,
}

/// The removal of a database, which a signal or an error puts off until the run is sealed.
type Removal<'a> = LocalBoxFuture<'a, Result<()>>;

impl RunOutcome {
    pub fn failed(&self) -> bool {
        let failed = |(record, cases): &(CellRecord, Vec<CaseResult>)| {
            !record.errors.is_empty() || cases.iter().any(|case| case.status.is_failure())
        };
        !self.errors.is_empty() || self.cells.iter().any(failed)
    }
}

/// Runs the plan and seals the folder. Whatever happens, what was started is removed.
pub async fn execute(
    setup: &Setup<'_>,
    plan: &Plan,
    mut folder: Folder,
    progress: &Progress,
    stop: &CancellationToken,
    watcher: Watcher<'_>,
) -> RunOutcome {
    folder.hurry_after(stop);
    let run = RunContext {
        setup,
        plan,
        progress,
        output: folder.root().into(),
        stop,
        clock: Clock::default(),
    };
    let _lock = match stop.run_until_cancelled(claim_machine(&run)).await.transpose() {
        Ok(lock) => lock,
        Err(error) => return RunOutcome { errors: vec![error], ..RunOutcome::default() },
    };
    let folder = RefCell::new(folder);
    let mut cells: Vec<_> =
        plan.cells.iter().map(|cell| CellRun::new(&run, cell, &folder)).collect();
    let mut put_off = Vec::new();
    let mut saved = Ok(());
    let starts = schedule(plan);
    for round in starts.chunk_by(|a, b| plan.versus.is_none() || a.round() == b.round()) {
        let began = run.clock.seconds();
        for start in round {
            if saved.is_ok() {
                saved = serve(&run, start, &mut cells, &mut put_off).await;
            }
        }
        if let Some(number) = round[0].round().filter(|_| plan.versus.is_some() && saved.is_ok()) {
            after_round(&run, number, began, &mut cells, watcher);
        }
    }
    let cells: Vec<_> = cells.into_iter().filter_map(CellRun::into_results).collect();
    let mut folder = folder.into_inner();
    let saved = saved.and_then(|()| reproduction::sign_verdict(&run, &cells, &mut folder));
    let mut errors = Vec::from_iter(saved.and_then(|()| folder.seal(plan)).err());
    let is_sealed = errors.is_empty();
    // After a signal the evidence comes first: a CI runner follows up with SIGKILL.
    for removal in put_off {
        errors.extend(graceful(stop, REMOVAL_TIMEOUT, removal).await.err());
    }
    RunOutcome { cells, errors, is_sealed }
}

/// The database starts with the first visit that needs it, and goes with the last. An error means
/// that evidence could not be written.
async fn serve<'a>(
    run: &'a RunContext<'a>,
    start: &Start,
    cells: &mut [CellRun<'_>],
    put_off: &mut Vec<Removal<'a>>,
) -> Result<()> {
    for visit in start.visits.iter().filter(|_| !run.stop.is_cancelled()) {
        let cell = &mut cells[visit.cell];
        if cell.awaits_flush_control() && cell.has_work(visit.turn.as_ref()) {
            test_flushes(run, visit.cell, start.needs, cells, put_off).await;
        }
    }
    let mut deployment = Deployment::default();
    let mut saved = Ok(());
    for (place, visit) in start.visits.iter().enumerate() {
        let later = &start.visits[place + 1..];
        let cell = &mut cells[visit.cell];
        if !run.stop.is_cancelled() && cell.has_work(visit.turn.as_ref()) {
            let lost = cell.visit(&mut deployment, start.needs, visit.turn.as_ref()).await;
            // On a full disk this fails, and succeeds below once the nodes' data is gone.
            let is_full = cell.save_cases().is_err();
            if let Some(cause) = &lost {
                let reason = format!("the database was lost earlier: {cause}");
                later.iter().for_each(|next| cells[next.cell].close(Status::NotRun, &reason));
            }
            let is_last = !later.iter().any(|next| cells[next.cell].has_work(next.turn.as_ref()));
            if (is_full || is_last)
                && let Some(error) = remove(run, take(&mut deployment), put_off).await
            {
                cells[visit.cell].record.errors.push(error);
                // What is left would run beside the next turn, unless it is only a namespace.
                let is_borrowed = run.plan.cells[visit.cell].runtime == Some(Mode::Url);
                for rival in
                    start.rivals.clone().filter(|rival| !is_borrowed || *rival == visit.cell)
                {
                    cells[rival].stop(Status::NotRun, "earlier servers could not be removed");
                }
            }
        }
        if visit.is_last {
            saved = cells[visit.cell].end();
        }
        if saved.is_err() {
            break;
        }
    }
    put_off.extend((!deployment.is_empty()).then(|| deployment.remove(run.progress).boxed_local()));
    saved
}

/// Once for all cells whose servers are set up like this one's, and outside the budget.
async fn test_flushes<'a>(
    run: &'a RunContext<'a>,
    place: usize,
    needs: Needs,
    cells: &mut [CellRun<'_>],
    put_off: &mut Vec<Removal<'a>>,
) {
    let planned = &run.plan.cells[place];
    tracing::info!("{} {}, flush control", planned.target, planned.cell);
    let spent = run.clock.seconds();
    let mut deployment = Deployment::default();
    let mut tested = cells[place].record.clone();
    flush_control::run(run, planned, needs, &mut deployment, &mut tested).await;
    let logs = deployment.logs().await;
    let left = remove(run, deployment, put_off).await;
    run.clock.excuse(Duration::from_secs_f64((run.clock.seconds() - spent).max(0.0)));
    for (cell, other) in cells.iter_mut().zip(&run.plan.cells) {
        if cell.awaits_flush_control()
            && other.has_servers_like(planned)
            && !run.stop.is_cancelled()
        {
            cell.take_flush_control(&tested, &logs);
        }
    }
    if let Some(error) = left {
        cells[place].record.errors.push(error);
        let reason = "earlier servers could not be removed";
        cells.iter_mut().for_each(|cell| cell.stop(Status::NotRun, reason));
    }
}

/// Returns what went wrong, if anything did before a signal.
async fn remove<'a>(
    run: &'a RunContext<'a>,
    deployment: Deployment,
    put_off: &mut Vec<Removal<'a>>,
) -> Option<String> {
    let mut removal = deployment.remove(run.progress).boxed_local();
    let removed = run.stop.run_until_cancelled(&mut removal).await;
    put_off.extend(removed.is_none().then_some(removal));
    removed?.err().map(|error| run.describe(&error))
}
