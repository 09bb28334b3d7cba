//! Asks a server of the user's what a run would damage there, before anything is written.

use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::timeout;

use super::cells::distinct;
use super::setup::Setup;
use crate::database::{Demand, Endpoints};
use crate::model::{INVENTORY, PlannedCell};

/// Fails if the plan would harm the server. One that cannot be asked passes here: its cells
/// ask again, and then fail with evidence.
pub async fn check_hazards(setup: &Setup<'_>, cells: &[PlannedCell]) -> Result<()> {
    let Some(endpoints) = setup.options.url.clone().map(Endpoints::Url) else { return Ok(()) };
    let limit = Duration::from_secs(INVENTORY.timing.operation_seconds);
    let mut found = Vec::new();
    for cell in cells.iter().filter(|cell| cell.gap.is_none()) {
        let cases = cell.cases.iter().filter(|case| case.gap.is_none());
        let demand = Demand::of(cell.cell.family, cases.map(|case| &case.parameters).collect(), 1)?;
        let database = setup.registry.named(cell.database())?;
        let Ok(Ok(hazards)) = timeout(limit, database.hazards(&endpoints, &demand)).await else {
            break;
        };
        found.extend(hazards);
    }
    refuse_hazards("nothing was written, because the run", distinct(found, String::clone))
}

pub fn refuse_hazards(what: &str, hazards: Vec<String>) -> Result<()> {
    if hazards.is_empty() {
        return Ok(());
    }
    bail!("{what} could harm this server:\n  {}", hazards.join("\n  "))
}
