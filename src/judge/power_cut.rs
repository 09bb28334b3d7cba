//! Whether what outlasted a power cut is what the guarantee promises.

use anyhow::{Context, Result, ensure};

use crate::model::CellRecord;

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
