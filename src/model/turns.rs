//! The order in which a plan's targets take turns.

use std::ops::Range;

use super::{INVENTORY, Plan, PlannedCell};

/// One repetition of one case, on servers of its own.
#[derive(Clone, Copy)]
pub struct Turn {
    /// Its cell's place in the plan.
    pub cell: usize,
    pub case: usize,
    pub repetition: u32,
    /// Among those of the cell on all targets. A gap takes no number.
    pub number: u32,
}

impl Plan {
    /// The places of the cells that take turns with each other, or else share their servers.
    pub fn groups(&self) -> impl Iterator<Item = Range<usize>> {
        let together = |a: &PlannedCell, b: &PlannedCell| {
            if self.interleaved { a.cell == b.cell } else { a.shares_servers(b) }
        };
        self.cells.chunk_by(together).scan(0, |next, cells| {
            let start = *next;
            *next += cells.len();
            Some(start..*next)
        })
    }

    /// Empty where the group shares its servers.
    pub fn turns(&self, group: Range<usize>) -> Vec<Turn> {
        let first = &self.cells[group.start];
        let mut turns = Vec::new();
        // A fault leaves the servers changed.
        if !self.interleaved && first.cases.iter().all(|case| case.parameters.fault().is_none()) {
            return turns;
        }
        let mut number = 0;
        for (case, planned) in first.cases.iter().enumerate() {
            // A plan that is being verified may state any number.
            for repetition in 1..=planned.parameters.repetitions.min(INVENTORY.bounds.repetitions) {
                // Every other round is reversed, so that a steady drift favours none.
                let mut order: Vec<usize> = group.clone().collect();
                if repetition % 2 == 0 {
                    order.reverse();
                }
                for cell in order {
                    let of = &self.cells[cell];
                    let runs = of.cases.get(case).is_some_and(|case| of.gap_of(case).is_none());
                    number += u32::from(runs);
                    turns.push(Turn { cell, case, repetition, number });
                }
            }
        }
        turns
    }
}
