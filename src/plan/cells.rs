//! From what the user selected to every cell intended.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Error, Result, ensure};

use super::bounds::{check_bounds, check_breadth};
use super::cases::{entries, is_custom, variants};
use super::contender::Contender;
use super::selection::{Selection, Turns};
use super::values::{file_case, ycsb_case};
use super::{secrets, settings, user_work};
use crate::database::{Database, Registry, case_gap, cell_gap, query_gap};
use crate::model::*;
use crate::workload;

/// The selected cells of the targets, after those of a stock baseline. No runtime is chosen yet.
pub fn select(
    selection: &Selection,
    targets: &[String],
    baseline: Option<&str>,
    registry: &Registry,
) -> Result<Vec<PlannedCell>> {
    let names = expand_all(targets, registry);
    let contenders = names.iter().map(|name| Contender::of_target(name, registry));
    let contenders: Vec<Contender> = contenders.collect::<Result<_>>()?;
    let mut contenders =
        distinct(contenders, |of| format!("{} {:?}", of.name, hashes(of.database)));
    ensure!(
        distinct(contenders.clone(), |of| of.name.clone()).len() == contenders.len(),
        "two targets have one name; `dbassay versus` tells them apart"
    );
    ensure!(
        selection.settings.is_empty() || contenders.len() == 1,
        "settings are of one database, so name one --target"
    );
    settings::check_once(&selection.settings)?;
    contenders.iter_mut().for_each(|of| of.settings.extend(selection.settings.clone()));
    if let Some(stock) = baseline.map(|name| Contender::of_target(name, registry)).transpose()? {
        contenders.insert(0, Contender { name: stock.name.clone() + BASELINE, ..stock });
    }
    cells_of(selection, &contenders)
}

/// With the names that `all` stands for in its place.
pub(super) fn expand_all(targets: &[String], registry: &Registry) -> Vec<String> {
    let names = |name: &String| match name.trim().eq_ignore_ascii_case("all") {
        true => registry.all().map(|database| database.name().into()).collect(),
        false => vec![name.clone()],
    };
    targets.iter().flat_map(names).collect()
}

pub(super) fn cells_of(
    selection: &Selection,
    contenders: &[Contender],
) -> Result<Vec<PlannedCell>> {
    selection.check()?;
    let named = named_cases(selection)?;
    let named = Vec::from_iter(named.iter().map(String::as_str));

    // Cells with one node count share their servers, which a session must have to itself first.
    let mut ordered = distinct(selection.cells.iter().collect(), ToString::to_string);
    ordered.sort_by_key(|cell| (cell.nodes, !cell.is_session(), cell.is_fault()));
    let stems = |cell: &&Cell| {
        let workloads = match cell.family {
            Family::Ycsb => selection.user_work.ycsb_workloads().count(),
            Family::Custom => selection.user_work.workload_files().count(),
            _ => 0,
        };
        Ok((cell.family, (entries(selection, cell, &named)?.len() + workloads).max(1)))
    };
    check_breadth(selection, contenders, &ordered.iter().map(stems).collect::<Result<Vec<_>>>()?)?;
    let work = ordered.into_iter().map(|cell| Ok((cell, cases(selection, cell, &named)?)));
    let work: Vec<_> = work.collect::<Result<_>>()?;

    let mut cells = Vec::new();
    for &Contender { ref name, database, ref version, ref settings, ref setup } in contenders {
        let tuning = settings::tuning(database, settings.clone())?;
        for (cell, cases) in &work {
            let mut cases = cases.clone();
            if cell.is_gate() && named.is_empty() && query_gap(database).is_none() {
                cases.retain(|case| case.parameters.schedule == "gate");
            }
            setup.iter().try_for_each(|path| user_work::attach_setup(path, &mut cases))?;
            cells.push(PlannedCell {
                target: name.clone(),
                database: (database_of(name, None) != database.name())
                    .then(|| database.name().into()),
                version: version.clone(),
                tuning: tuning.clone(),
                ..planned(database, cell, cases)?
            });
        }
    }
    if selection.turns != Turns::None {
        cells.sort_by_key(|planned| work.iter().position(|(cell, _)| **cell == planned.cell));
    }
    check_company(&cells, selection.turns != Turns::None).map(|()| cells)
}

/// What the cases of each `--workload` are named after.
fn workload_stems(selection: &Selection) -> impl Iterator<Item = String> {
    selection.user_work.workloads.iter().map(|given| {
        ycsb_case(given).map_or_else(|| file_case(Path::new(given)), |entry| entry.name.clone())
    })
}

fn named_cases(selection: &Selection) -> Result<Vec<String>> {
    let entries = selection.cells.iter().flat_map(|cell| &INVENTORY.family(cell.family).cases);
    let stems = Vec::from_iter(workload_stems(selection));
    let known = entries.map(|entry| entry.name.clone()).chain(stems.clone());
    let known = distinct(known.collect(), String::clone);
    let find = |typed: &String| {
        // A workload may also be named as its file is.
        let as_file = Some(file_case(Path::new(typed.trim()))).filter(|name| stems.contains(name));
        lookup("case", typed, &known, |name| name).cloned().or_else(|why| as_file.ok_or(why))
    };
    selection.cases.iter().map(find).collect::<Result<_, _>>().map_err(Error::msg)
}

/// Whether a case is `stem`, at whatever rate and count of clients.
fn is_variant(PlannedCase { case, parameters, .. }: &PlannedCase, stem: &str) -> bool {
    let plain = &INVENTORY.family(Family::Ycsb).cases[0];
    let is_named =
        |by_rate, by_clients| *case == plain.case_name(stem, parameters, by_rate, by_clients);
    case.starts_with(stem)
        && [false, true].iter().any(|&rate| is_named(rate, false) || is_named(rate, true))
}

fn cases(selection: &Selection, cell: &Cell, named: &[&str]) -> Result<Vec<PlannedCase>> {
    ensure!(!cell.is_gate() || cell.is_replicated(), GATE_ALONE);
    let entries = entries(selection, cell, named)?.into_iter();
    let mut cases =
        entries.flat_map(|entry| variants(selection, cell.family, entry, &entry.name)).collect();
    user_work::attach(selection, cell.family, &mut cases)?;
    for stem in workload_stems(selection) {
        if !named.is_empty() && !named.contains(&stem.as_str()) {
            cases.retain(|case| !is_variant(case, &stem));
        }
    }
    ensure!(!cases.is_empty(), "--case names no case of {cell}");
    for PlannedCase { parameters, .. } in &mut cases {
        parameters.custom = is_custom(cell.family, parameters);
    }
    Ok(distinct(cases, |case| case.case.clone()))
}

const GATE_ALONE: &str =
    "the heavy-load gate runs only when it is named alone: --cell heavy/rf3, on one --target";

/// Refuses cells that cannot be in one run.
pub(super) fn check_company(cells: &[PlannedCell], interleaved: bool) -> Result<()> {
    ensure!(cells.len() == 1 || !cells.iter().any(|cell| cell.cell.is_gate()), GATE_ALONE);
    if !interleaved {
        return Ok(());
    }
    for together in cells.chunk_by(|a, b| a.cell == b.cell) {
        let work = |cell: &PlannedCell| {
            let mut all = Vec::from_iter(cell.cases.iter().map(|case| case.parameters.clone()));
            // A contender may have a set-up script of its own.
            let scripts = all.iter_mut().filter(|of| of.rounds).flat_map(|of| &mut of.scripts);
            scripts.for_each(|scripts| scripts.setup = None);
            all
        };
        let cell = &together[0].cell;
        let first = work(&together[0]);
        ensure!(together.len() > 1, "--interleave needs two targets or more");
        ensure!(
            together.iter().all(|other| work(other) == first),
            "the targets of {cell} do not have the same work"
        );
        ensure!(
            first.iter().all(|of| of.rounds)
                || !cell.is_session()
                    && !cell.is_fault()
                    && !first.iter().any(Parameters::is_search),
            "a session, a fault and --find-rate have no repetitions to pair, so they take neither --baseline nor --interleave; use `dbassay versus`"
        );
    }
    Ok(())
}

pub fn distinct<T>(mut items: Vec<T>, key: impl Fn(&T) -> String) -> Vec<T> {
    let mut seen = BTreeSet::new();
    items.retain(|item| seen.insert(key(item)));
    items
}

fn hashes(database: &dyn Database) -> Option<TargetFile> {
    database.driven().map(|file| file.hashes().clone())
}

/// Fails unless the cases can be run at all. Where only this database cannot, that is a gap.
pub(super) fn planned(
    database: &dyn Database,
    cell: &Cell,
    mut cases: Vec<PlannedCase>,
) -> Result<PlannedCell> {
    for PlannedCase { parameters, gap, .. } in &mut cases {
        check_bounds(cell.family, parameters)?;
        workload::shape(cell.family, parameters)?;
        parameters.scripts.iter().try_for_each(secrets::check_scripts)?;
        *gap = case_gap(database, cell.family, parameters);
    }
    Ok(PlannedCell {
        target: database.name().into(),
        database: None,
        version: None,
        target_file: hashes(database),
        cell: cell.clone(),
        runtime: None,
        gap: cell_gap(database, cell),
        tuning: None,
        cases,
    })
}
