//! Where a target's server comes from when the user gives none.

use anyhow::{Result, bail};

use super::sources::Source;
use crate::database::{Database, Registry, Stock};
use crate::evidence::Bundle;
use crate::model::{Gap, PlannedCell};

/// Nothing is set where its lock has the server. Fails if there is no server to be had.
pub fn stock_source(database: &dyn Database, bundle: Option<&Bundle>) -> Result<Source> {
    let name = database.name();
    let stock = Source { is_stock: true, ..Source::default() };
    Ok(match database.topology().map(|nodes| (nodes.stock(), nodes.program())) {
        None | Some((Stock::Pinned, _)) => Source::default(),
        Some((Stock::Programs(folder), _)) => Source { programs: Some(folder), ..stock },
        Some((Stock::Image(image), _)) => Source { image: Some(image), ..stock },
        Some((Stock::Unpackaged, program)) => match bundle.and_then(|bundle| bundle.programs(name))
        {
            Some(folder) => Source { programs: Some(folder), ..stock },
            None => bail!(
                "no package has a server of {name}, so give yours: --programs DIR with `{program}` in it, --image REF or --url URL"
            ),
        },
    })
}

/// Why this build of dbassay has no server for a cell.
pub fn stock_gap(registry: &Registry, cell: &PlannedCell) -> Result<Option<Gap>> {
    let bundle = Bundle::current()?;
    let name = cell.database();
    let is_compiled = registry.lock_of(cell)?.is_some_and(|lock| lock.compiled.is_some());
    Ok(if stock_source(registry.of(cell)?, bundle.as_ref()).is_err() {
        Some(Gap::unavailable(format!(
            "no package has a server of {name}, and this build of dbassay brings none"
        )))
    } else {
        let reason = format!("the server of {name} must be compiled, and no bundle has it");
        (is_compiled && bundle.is_some()).then(|| Gap::unavailable(reason))
    })
}
