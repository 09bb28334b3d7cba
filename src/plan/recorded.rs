//! A stranger's plan is run only if the user's own options could have made it. So its sizes are
//! bounded, its names are safe as paths, and a case does the work that its name says.

use anyhow::{Context, Result, ensure};

use super::cases::is_custom;
use super::cells::{check_company, distinct, planned};
use super::contender::check_name;
use super::{settings, user_work};
use crate::database::Registry;
use crate::model::*;

/// The plan has been verified, and so has passed `judge::check_plan`.
pub fn check_recorded(plan: &Plan, registry: &Registry) -> Result<Vec<PlannedCell>> {
    let cells =
        plan.cells.iter().map(|cell| check_cell(cell, registry)).collect::<Result<Vec<_>>>();
    let cells = distinct(cells.context("the recorded plan cannot be run")?, PlannedCell::folder);
    ensure!(cells.len() == plan.cells.len(), "the recorded plan has a cell twice");
    ensure!(
        cells.iter().all(|cell| !cell.is_baseline() || cell.tuning.is_none()),
        "the recorded plan has a tuned baseline"
    );
    let late = |pair: &[PlannedCell]| pair[0].shares_servers(&pair[1]) && pair[1].cell.is_session();
    ensure!(!cells.windows(2).any(late), "the recorded plan has a session after another cell");
    check_company(&cells, plan.interleaved).map(|()| cells)
}

/// What a plan would have a server do that its publisher wrote. Either can run any program.
pub fn foreign_code(plan: &Plan) -> Option<&'static str> {
    let has_code = |case: &PlannedCase| {
        case.parameters
            .scripts
            .as_ref()
            .is_some_and(|own| !own.files.is_empty() || own.setup.is_some())
    };
    let scripts = plan.cells.iter().flat_map(|cell| &cell.cases).any(has_code);
    let settings = plan
        .cells
        .iter()
        .filter_map(|cell| cell.tuning.as_ref())
        .any(|tuning| !tuning.settings.is_empty());
    [(scripts, "SQL scripts"), (settings, "server settings")]
        .into_iter()
        .find_map(|(has, what)| has.then_some(what))
}

fn check_cell(cell: &PlannedCell, registry: &Registry) -> Result<PlannedCell> {
    let database = registry.named(cell.database())?;
    ensure!(cell.database() == database.name(), "a target is misspelt");
    ensure!(!cell.cases.is_empty(), "a cell has no case");
    cell.cases.iter().try_for_each(|case| check_case(&cell.cell, case))?;
    if let Some(recorded) = &cell.tuning {
        settings::tuning(database, recorded.settings.clone())?;
    }
    check_name(&cell.target)?;
    let PlannedCell { gap, cases, .. } = planned(database, &cell.cell, cell.cases.clone())?;
    Ok(PlannedCell { gap, cases, runtime: None, ..cell.clone() })
}

fn check_case(cell: &Cell, PlannedCase { case, parameters, .. }: &PlannedCase) -> Result<()> {
    let is_file = parameters.schedule == YCSB_FILE;
    ensure!(
        !is_file || user_work::is_file_case(case),
        "a case does not do the work that its name says"
    );
    ensure!(
        parameters.custom || !is_custom(cell.family, parameters),
        "{case} departs from its profile and is not marked custom"
    );
    Ok(())
}
