//! A stranger's plan is run only if the user's own options could have made it. So its sizes are
//! bounded, its names are safe as paths, and a case does the work that its name says.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::cases::is_custom;
use super::cells::{check_company, distinct, planned};
use super::stock::stock_gap;
use super::target_file::read_target;
use super::values::is_file_case;
use super::{custom, settings, user_work, vectors};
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

/// A run never chooses a program, so each of its target files must be given again, unchanged.
pub fn attach_targets(plan: &Plan, files: &[PathBuf], registry: &Registry) -> Result<()> {
    let given = files.iter().map(|file| read_target(file, registry)).collect::<Result<Vec<_>>>()?;
    let driven = || plan.cells.iter().filter_map(|cell| Some((cell, cell.target_file.as_ref()?)));
    ensure!(given.is_empty() || driven().next().is_some(), "the run had no target file");
    if let Some((cell, then)) = driven().find(|(cell, _)| registry.of(cell).is_err()) {
        let name = one_line(cell.database());
        let namesake = given.iter().find(|file| file.name() == name).and_then(|file| file.driven());
        let now = namesake.map(|file| file.hashes()).with_context(|| {
            format!("the run used a target file for {name}, whose driver can run any program; read both, then name the file with --target")
        })?;
        let part = if now.sha256 != then.sha256 {
            "target file"
        } else if now.driver_sha256 != then.driver_sha256 {
            "driver"
        } else {
            "lock or server"
        };
        bail!("the run used another {part} for {name}");
    }
    Ok(())
}

/// Gives each case its data again, from the one of the files that has the recorded records.
pub fn attach_data(cells: &mut [PlannedCell], files: &[PathBuf]) -> Result<()> {
    ensure!(
        files.is_empty() || cells.iter().any(PlannedCell::has_data),
        "the run had no data of its publisher's"
    );
    let cases = cells.iter_mut().flat_map(|cell| &mut cell.cases).map(|case| &mut case.parameters);
    let mut done: Vec<&Parameters> = Vec::new();
    for case in cases {
        case.scripts
            .iter_mut()
            .flat_map(|scripts| &mut scripts.setup)
            .try_for_each(|setup| attach_rows(setup, files))?;
        let Some(recorded) = &case.data else { continue };
        let is_same = |other: &&&Parameters| {
            (&other.mix, other.vectors, other.records) == (&case.mix, case.vectors, case.records)
                && other
                    .data
                    .as_ref()
                    .is_some_and(|data| data.records_sha256 == recorded.records_sha256)
        };
        case.data = match done.iter().find(is_same) {
            Some(other) => other.data.clone(),
            None => Some(read_again(case, recorded, files)?),
        };
        done.push(case);
    }
    Ok(())
}

fn attach_rows(setup: &mut Script, files: &[PathBuf]) -> Result<()> {
    let Some(hash) = &setup.private_sha256 else { return Ok(()) };
    let mut given = files.iter().filter_map(|file| user_work::read_setup(file).ok());
    let found = given.find(|given| given.private_sha256 == setup.private_sha256).with_context(|| {
        let hash = one_line(hash);
        format!("the run keeps none of its set-up's rows; name the set-up with the SHA-256 {hash:.64} with --data")
    })?;
    setup.text = found.text;
    Ok(())
}

fn read_again(case: &Parameters, recorded: &Data, files: &[PathBuf]) -> Result<Data> {
    let wanted =
        format!("of {} bytes with the SHA-256 {:.64}", recorded.bytes, one_line(&recorded.sha256));
    let mut refusal = anyhow!("the run keeps none of its data; name the file {wanted} with --data");
    for file in files {
        let read = match &case.mix {
            Some(mix) => custom::read_again(file, mix),
            None => vectors::read_again(file, case),
        };
        let other = format!("--data does not have the records of the run's file, {wanted}");
        refusal = match read {
            Ok(data) if data.records_sha256 == recorded.records_sha256 => return Ok(data),
            Ok(_) => anyhow!(other),
            Err(error) => error.context(other),
        };
    }
    Err(refusal)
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
    match (scripts, settings) {
        (true, true) => Some("SQL scripts and server settings"),
        (true, false) => Some("SQL scripts"),
        (false, _) => settings.then_some("server settings"),
    }
}

fn check_cell(cell: &PlannedCell, registry: &Registry) -> Result<PlannedCell> {
    let database = registry.of(cell)?;
    ensure!(cell.database() == database.name(), "a target is misspelt");
    ensure!(!cell.cases.is_empty(), "a cell has no case");
    cell.cases.iter().try_for_each(|case| check_case(&cell.cell, case))?;
    if let Some(recorded) = &cell.tuning {
        settings::tuning(database, recorded.settings.clone())?;
    }
    check_target_name(&cell.target)?;
    let PlannedCell { gap, cases, .. } = planned(database, &cell.cell, cell.cases.clone())?;
    let unbuilt = stock_gap(registry, cell)?.filter(|_| cell.gap.is_some());
    Ok(PlannedCell { gap: gap.or(unbuilt), cases, runtime: None, ..cell.clone() })
}

fn check_case(cell: &Cell, PlannedCase { case, parameters, .. }: &PlannedCase) -> Result<()> {
    let is_file = parameters.schedule == FROM_FILE;
    ensure!(!is_file || is_file_case(case), "a case does not do the work that its name says");
    ensure!(
        parameters.custom || !is_custom(cell.family, parameters),
        "{case} departs from its profile and is not marked custom"
    );
    Ok(())
}
