//! Between two rounds of `versus`: ends the cases that are known, and all when the budget is spent.

use super::cell::CellRun;
use crate::analysis::{Answer, Entry};
use crate::deploy::RunContext;

/// With fewer there is no interval, so these run whatever they take.
const LEAST_ROUNDS: u32 = 2;

/// Is shown what is known after a round.
pub type Watcher<'a> = &'a dyn Fn(u32, &Answer);

pub fn after_round(run: &RunContext, round: u32, began: f64, cells: &mut [CellRun], show: Watcher) {
    if run.stop.is_cancelled() || cells.iter().all(CellRun::is_done) {
        return;
    }
    let so_far: Vec<_> = cells.iter().map(CellRun::so_far).collect();
    let entries = Entry::of_run(run.plan, &so_far);
    let Some(answer) = Answer::of(run.plan, &entries) else { return };
    show(round, &answer);
    let Some(budget) = answer.versus.budget_seconds else { return };
    let spent = run.clock.seconds();
    // The next round is taken to be as long as this one.
    let is_spent = round >= LEAST_ROUNDS && spent + (spent - began) > budget;
    let known = answer.known_after(round as usize);
    for cell in cells {
        cell.conclude(|result| is_spent || known.contains(&(&result.cell, &result.case)));
    }
}
