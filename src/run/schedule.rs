//! The order of a plan's work: each start of the servers, and what runs on it.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::deploy::Needs;
use crate::model::{Plan, PlannedCell};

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

/// One repetition of one case, on servers of its own.
#[derive(Clone, Copy)]
pub struct Turn {
    pub case: usize,
    pub repetition: u32,
    /// Among those of the cell on all targets.
    pub number: u32,
}

pub fn schedule(plan: &Plan) -> Vec<Start> {
    let together = |a: &PlannedCell, b: &PlannedCell| {
        if plan.interleaved { a.cell == b.cell } else { a.shares_servers(b) }
    };
    let mut starts = Vec::new();
    let mut next = 0;
    for cells in plan.cells.chunk_by(together) {
        let places = next..next + cells.len();
        next = places.end;
        // A fault leaves the servers changed.
        let has_fault = cells[0].cases.iter().any(|case| case.parameters.fault().is_some());
        if plan.interleaved || has_fault {
            starts.extend(turns(plan, places));
            continue;
        }
        let needs = Needs { clients: most_clients(cells), fault: None };
        let visits = places.map(|cell| Visit { cell, turn: None, is_last: true });
        starts.push(Start { visits: visits.collect(), needs, rivals: 0..0 });
    }
    starts
}

/// Targets take turns, and no two ever run at once.
fn turns(plan: &Plan, rivals: Range<usize>) -> Vec<Start> {
    let cells = &plan.cells[rivals.clone()];
    let mut starts = Vec::new();
    let mut number = 0;
    for (case, planned) in cells[0].cases.iter().enumerate() {
        let needs = Needs { clients: most_clients(cells), fault: planned.parameters.fault() };
        for repetition in 1..=planned.parameters.repetitions {
            // Every other round is reversed, so that a steady drift favours none.
            let mut order: Vec<usize> = rivals.clone().collect();
            if repetition % 2 == 0 {
                order.reverse();
            }
            for cell in order {
                let of = &plan.cells[cell];
                number += u32::from(of.gap_of(&of.cases[case]).is_none());
                let visit =
                    Visit { cell, turn: Some(Turn { case, repetition, number }), is_last: false };
                starts.push(Start { visits: vec![visit], needs, rivals: rivals.clone() });
            }
        }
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
