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

/// Those that the target has. A server of the user's is neither frozen nor killed.
pub fn conformance(
    file: &Path,
    is_url: bool,
    with_faults: bool,
    registry: &Registry,
) -> Result<Vec<(Stage, Request)>> {
    let file = file.to_string_lossy();
    ensure!(is_toml(&file), "check takes a target file, whose name ends in .toml");
    let target = [Contender::of_target(&file, registry)?];
    let families = FAMILIES.into_iter().chain([Family::Ingest, Family::Open, Family::Session]);
    let on = |nodes| Vec::from_iter(families.clone().map(|family| Cell { family, nodes }));
    let faults = Cell::NODE_COUNTS.map(|nodes| Cell { family: Family::Fault, nodes });
    let all = [
        (Stage::OneNode, on(1), true),
        (Stage::ThreeNodes, on(3), !is_url),
        (Stage::Faults, faults.into(), !is_url && with_faults),
    ];
    let mut stages = Vec::new();
    for (stage, mut cells, is_wanted) in all {
        cells.retain(|cell| is_wanted && cell_gap(target[0].database, cell).is_none());
        if cells.is_empty() {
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
        stages.push((
            stage,
            Request { cells, tries_messages: stage == Stage::OneNode, ..Request::default() },
        ));
    }
    Ok(stages)
}
