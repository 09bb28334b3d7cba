//! The order of a plan's work: each start of the servers, and what runs on it.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::deploy::Needs;
use crate::model::{Plan, PlannedCell, Turn};

pub struct Start {
    pub visits: Vec<Visit>,
    pub needs: Needs,
    /// The cells that take turns with it.
    pub rivals: Range<usize>,
}

pub struct Visit {
    /// Its place in the plan.
    pub cell: usize,
    /// Absent where all of the cell's cases run.
    pub turn: Option<Turn>,
    /// Whether the cell ends with it.
    pub is_last: bool,
}

impl Start {
    pub fn round(&self) -> Option<u32> {
        Some(self.visits.first()?.turn.as_ref()?.repetition)
    }
}

pub fn schedule(plan: &Plan) -> Vec<Start> {
    let mut starts = Vec::new();
    for group in plan.groups() {
        let turns = plan.turns(group.clone());
        let clients = most_clients(&plan.cells[group.clone()]);
        if turns.is_empty() {
            let visits = group.map(|cell| Visit { cell, turn: None, is_last: false }).collect();
            let needs = Needs { clients, fault: None, loses_power: false };
            starts.push(Start { visits, needs, rivals: 0..0 });
            continue;
        }
        for turn in turns {
            let case = &plan.cells[turn.cell].cases[turn.cases.start].parameters;
            let needs = Needs { clients, fault: case.fault(), loses_power: case.cuts_power() };
            let rivals = if plan.versus.is_some() { 0..plan.cells.len() } else { group.clone() };
            let visits = vec![Visit { cell: turn.cell, turn: Some(turn), is_last: false }];
            starts.push(Start { visits, needs, rivals });
        }
    }
    // A round goes through all cells, so that they share the budget.
    if plan.versus.is_some() {
        starts.sort_by_key(Start::round);
    }
    let mut ended = BTreeSet::new();
    for visit in starts.iter_mut().rev().flat_map(|start| &mut start.visits) {
        visit.is_last = ended.insert(visit.cell);
    }
    starts
}

fn most_clients(cells: &[PlannedCell]) -> u32 {
    let cases = cells.iter().filter(|cell| cell.gap.is_none()).flat_map(|cell| &cell.cases);
    cases.map(|case| case.parameters.clients).max().unwrap_or(1)
}
