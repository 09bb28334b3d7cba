//! What `reproduce` adds to a run: repetitions where noise prevents a verdict, and that verdict.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::case;
use crate::analysis::{Reproduction, is_too_noisy};
use crate::deploy::{Deployed, RunContext};
use crate::evidence::{FINDING, Folder};
use crate::judge;
use crate::model::{CaseResult, CellRecord};

/// `planned` is how long the case's repetitions have taken. A further one is taken to be like them.
pub async fn add_repetitions(
    deployed: &Deployed<'_>,
    record: &CellRecord,
    planned: Duration,
    result: &mut CaseResult,
) -> Result<()> {
    let RunContext { setup, plan, stop, .. } = deployed.run;
    let Some(rerun) = &setup.rerun else { return Ok(()) };
    let each = planned / result.parameters.repetitions;
    for number in result.parameters.repetitions + 1..=plan.most_repetitions(&result.parameters) {
        let mut so_far = result.clone();
        if each > rerun.budget.get()
            || judge::qualify(record, &mut so_far, &[]).is_err()
            || !is_too_noisy(&rerun.original, plan, &(record.clone(), vec![so_far]))
        {
            break;
        }
        tracing::info!("too noisy for a verdict, so repetition {number} is added");
        let began = Instant::now();
        let measured = case::measure(deployed, record, None, None, number..=number, result).await;
        // The earlier repetitions outlast a signal, unless this one has already gone wrong.
        let done = number as usize - 1;
        if measured.is_err()
            && stop.is_cancelled()
            && !result.repetitions[done..].iter().any(judge::has_erred)
        {
            result.repetitions.truncate(done);
            break;
        }
        measured?;
        rerun.budget.set(rerun.budget.get().saturating_sub(began.elapsed()));
    }
    Ok(())
}

pub fn sign_verdict(
    run: &RunContext,
    cells: &[(CellRecord, Vec<CaseResult>)],
    folder: &mut Folder,
) -> Result<()> {
    let Some(rerun) = &run.setup.rerun else { return Ok(()) };
    let found = Reproduction::of(&rerun.original, run.plan, cells);
    folder.sign(FINDING, &found.finding(&rerun.original, run.plan))
}
