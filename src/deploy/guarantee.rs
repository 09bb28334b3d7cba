//! Keeps a cell's guarantees in step with its facts.

use anyhow::{Context, Result, ensure};

use crate::database::Observation;
use crate::judge;
use crate::model::CellRecord;

/// The record with what the server says now. Fails if that changes its guarantees.
pub fn confirm(record: &CellRecord, observed: Observation) -> Result<CellRecord> {
    let mut updated = record.clone();
    updated.server = Some(observed.server);
    updated.membership = Some(observed.members);
    updated.durability = Some(observed.durability);
    let now = judge::guarantees(&updated).context("no guarantee")?;
    ensure!(
        record.guarantees.as_ref().is_none_or(|earlier| *earlier == now),
        "the guarantee changed during the cell: writes are now {} ({})",
        now.write,
        now.basis
    );
    updated.guarantees = Some(now);
    Ok(updated)
}

/// Records the first reason to doubt the guarantee. Returns whether this is the first.
pub fn doubt(record: &mut CellRecord, why: &str) -> bool {
    let is_first = record.guarantee_doubt.is_none();
    if is_first {
        record.guarantee_doubt = Some(why.into());
        record.guarantees = judge::guarantees(record);
    }
    is_first
}
