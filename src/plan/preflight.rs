//! Asks a server of the user's what a run would damage there, before anything is written.

use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::timeout;

use super::cells::distinct;
use super::setup::Setup;
use crate::database::Demand;
use crate::model::{INVENTORY, PlannedCell};

/// Fails if the plan would harm the server. One that cannot be asked passes here: its cells
/// ask again, and then fail with evidence.
pub async fn check_hazards(setup: &Setup<'_>, cells: &[PlannedCell]) -> Result<()> {
    let limit = Duration::from_secs(INVENTORY.timing.operation_seconds);
    let mut found = Vec::new();
    let mut silent = Vec::new();
    for cell in cells.iter().filter(|cell| cell.gap.is_none()) {
        let url = setup.url(&cell.target).filter(|_| !silent.contains(&&cell.target));
        let Some(endpoints) = url else { continue };
        let cases = cell.cases.iter().filter(|case| case.gap.is_none());
        let demand = Demand::of(cell.cell.family, cases.map(|case| &case.parameters).collect(), 1)?;
        let database = setup.registry.of(cell)?;
        let Ok(Ok(hazards)) = timeout(limit, database.hazards(&endpoints, &demand)).await else {
            silent.push(&cell.target);
            continue;
        };
        let is_alone = cells.iter().all(|other| other.target == cell.target);
        let whose = if is_alone { String::new() } else { format!("{}: ", cell.target) };
        found.extend(hazards.into_iter().map(|hazard| format!("{whose}{hazard}")));
    }
    refuse_hazards("nothing was written, because the run", distinct(found, String::clone))
}

pub fn refuse_hazards(what: &str, hazards: Vec<String>) -> Result<()> {
    if hazards.is_empty() {
        return Ok(());
    }
    bail!("{what} could harm this server:\n  {}", hazards.join("\n  "))
}
