//! The order in which a plan's targets take turns.

use std::ops::Range;

use super::{INVENTORY, Plan, PlannedCell};

/// One repetition of some cases, on servers of its own.
#[derive(Clone)]
pub struct Turn {
    /// Its cell's place in the plan.
    pub cell: usize,
    pub cases: Range<usize>,
    pub repetition: u32,
    /// Among those planned for the cell on all targets. A gap takes no number.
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
        let has_faults = first.cases.iter().any(|case| case.parameters.fault().is_some());
        if !self.interleaved && !has_faults {
            return turns;
        }
        // A round is cheap because its cases share a start.
        let together = if self.versus.is_some() && !has_faults { first.cases.len() } else { 1 };
        for (case, planned) in first.cases.iter().enumerate().step_by(together.max(1)) {
            // A plan that is being verified may state any number.
            for repetition in 1..=planned.parameters.repetitions.min(INVENTORY.bounds.repetitions) {
                // Every other round is reversed, so that a steady drift favours none.
                let mut order: Vec<usize> = group.clone().collect();
                if repetition % 2 == 0 {
                    order.reverse();
                }
                let turn =
                    |cell| Turn { cell, cases: case..case + together, repetition, number: 0 };
                turns.extend(order.into_iter().map(turn));
            }
        }
        if self.versus.is_some() {
            turns.sort_by_key(|turn| turn.repetition);
        }
        let mut number = 0;
        for turn in &mut turns {
            let of = &self.cells[turn.cell];
            let case = of.cases.get(turn.cases.start);
            number += u32::from(case.is_some_and(|case| of.gap_of(case).is_none()));
            turn.number = number;
        }
        turns
    }
}
