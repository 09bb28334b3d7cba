//! The runs of `dbassay check`: every case that a target file has, at a tiny size.

use std::path::Path;

use anyhow::{Result, ensure};

use super::cells::cells_of;
use super::contender::Contender;
use super::request::Request;
use super::selection::{LoadOptions, Selection};
use super::values::is_toml;
use crate::database::driver::FAMILIES;
use crate::database::{Registry, cell_gap};
use crate::model::{Cell, Family, Profile};

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// Each message, and then each case.
    OneNode,
    ThreeNodes,
    Faults,
}

/// Each stage with its run, or with the reason why it has none.
pub fn conformance(
    file: &Path,
    is_url: bool,
    with_faults: bool,
    registry: &Registry,
) -> Result<Vec<(Stage, Result<Request, String>)>> {
    let file = file.to_string_lossy();
    ensure!(is_toml(&file), "check takes a target file, whose name ends in .toml");
    let target = [Contender::of_target(&file, registry)?];
    let families = FAMILIES.into_iter().chain([Family::Ingest, Family::Open, Family::Session]);
    let on = |nodes| Vec::from_iter(families.clone().map(|family| Cell { family, nodes }));
    let faults = Cell::NODE_COUNTS.map(|nodes| Cell { family: Family::Fault, nodes });
    let theirs = is_url.then_some("a server of yours is never frozen or killed");
    let all = [
        (Stage::OneNode, on(1), None),
        (Stage::ThreeNodes, on(3), theirs),
        (Stage::Faults, faults.into(), theirs.or((!with_faults).then_some("you gave --no-faults"))),
    ];
    let mut stages = Vec::new();
    for (stage, mut cells, barred) in all {
        let gap = |cell: &Cell| cell_gap(target[0].database, cell);
        let lacked = gap(&cells[0]).map(|gap| gap.reason);
        cells.retain(|cell| gap(cell).is_none());
        if let Some(reason) = lacked.filter(|_| cells.is_empty()).or(barred.map(String::from)) {
            stages.push((stage, Err(reason)));
            continue;
        }
        let is_sized = stage != Stage::Faults;
        let has_open = cells.iter().any(|cell| cell.family == Family::Open);
        let selection = Selection {
            cells,
            profile: Some(Profile::Smoke),
            records: is_sized.then_some(240),
            operations: is_sized.then_some(40),
            repetitions: Some(1),
            clients: vec![2],
            load: LoadOptions {
                rates: Vec::from_iter(has_open.then_some(100)),
                ..Default::default()
            },
            ..Selection::default()
        };
        let cells = cells_of(&selection, &target)?;
        let tries_messages = stage == Stage::OneNode;
        stages.push((stage, Ok(Request { cells, tries_messages, ..Request::default() })));
    }
    Ok(stages)
}
