//! Whether what outlasted a power cut is what the guarantee promises.

use anyhow::{Context, Result, bail, ensure};

use crate::model::{CellRecord, FlushChoice, FlushOutcome, Mode, Plan};

/// Whether a record's flush control is one that its plan can have led to.
pub fn check_planned_control(plan: &Plan, record: &CellRecord) -> Result<()> {
    let Some(control) = &record.flush_control else {
        ensure!(plan.flush_control.is_none(), "its `flush_control` is null");
        return Ok(());
    };
    ensure!(
        control.required == plan.requires_flush_control(),
        "`flush_control.required` is not that of the plan"
    );
    let may_run = plan.flush_control.is_some_and(|choice| choice != FlushChoice::Off)
        && record.runtime.is_some_and(|mode| mode != Mode::Url);
    ensure!(
        may_run || control.outcome == FlushOutcome::NotRun,
        "its `flush_control` is {}, where none can have run",
        control.outcome
    );
    Ok(())
}

/// Fails if the cell's flushes were disproved, or had to be tested and were not.
pub fn check_flushes(record: &CellRecord) -> Result<()> {
    let Some(control) = &record.flush_control else { return Ok(()) };
    match control.outcome {
        FlushOutcome::Failed => bail!("the flush control failed: {}", control.reason),
        FlushOutcome::NotRun if control.required && record.promised_copies() > 0 => {
            bail!("the flush control is required, and was not run: {}", control.reason)
        }
        FlushOutcome::NotRun => Ok(()),
        FlushOutcome::Passed => {
            let acknowledged = control.acknowledged.filter(|count| *count > 0);
            let acknowledged = acknowledged.filter(|_| control.lost == Some(0));
            let acknowledged =
                acknowledged.context("its `flush_control` has passed, but not by its counts")?;
            check_copies(record, acknowledged, control.writes_by_copies.as_deref())
                .context("its `flush_control` does not bear out its guarantee")
        }
    }
}

/// `writes_by_copies` are of the `acknowledged` writes, or of those among them before the cut.
pub fn check_copies(
    record: &CellRecord,
    acknowledged: u64,
    writes_by_copies: Option<&[u64]>,
) -> Result<()> {
    if !record.cell.is_replicated() {
        ensure!(writes_by_copies.is_none(), "has `writes_by_copies` on one node");
        return Ok(());
    }
    let counts = writes_by_copies.context("its `writes_by_copies` are null")?;
    let sum = |counts: &[u64]| counts.iter().copied().fold(0, u64::saturating_add);
    let all = sum(counts);
    ensure!(
        (3..=4).contains(&counts.len()) && (1..=acknowledged).contains(&all),
        "its `writes_by_copies` are not of its writes"
    );
    let write = record.guarantees.as_ref().context("its cell has no `guarantees`")?.write;
    let due = write.copies().clamp(1, counts.len() - 1);
    let short = sum(&counts[..due]);
    let fewer = ["no copy", "fewer than two copies", "fewer than three copies"][due - 1];
    ensure!(
        short == 0,
        "{short} of {all} acknowledged writes survived on {fewer}, where writes are {write}"
    );
    Ok(())
}
