//! What a run of `versus` has found, while it runs and afterwards.

use super::difference::distinct;
use super::entry::Entry;
use super::gate::{Gate, limits};
use super::pairs::{CasePair, pairs};
use super::stopping::Goal;
use crate::model::{Cell, INVENTORY, Plan, Versus};

pub struct Answer<'a> {
    pub versus: &'a Versus,
    /// The baseline first.
    pub contenders: Vec<&'a str>,
    /// Case by case, each contender after the first against that.
    pub pairs: Vec<CasePair<'a>>,
    pub gate: Option<Gate>,
    /// How much of the budget is spent.
    pub seconds: f64,
}

impl<'a> Answer<'a> {
    /// Absent unless the plan is of `versus`.
    pub fn of(plan: &'a Plan, entries: &'a [Entry<'a>]) -> Option<Answer<'a>> {
        let versus = plan.versus.as_ref()?;
        let contenders = distinct(plan.cells.iter().map(|cell| cell.target.as_str()));
        let (baseline, others) = contenders.split_first()?;
        let targets: Vec<_> = others.iter().map(|other| [*baseline, *other]).collect();
        let mut pairs = pairs([entries; 2], &targets);
        let cases = distinct(pairs.iter().map(|pair| (pair.cell, pair.case)));
        pairs.sort_by_key(|pair| cases.iter().position(|case| *case == (pair.cell, pair.case)));
        let spent = entries.iter().flat_map(Entry::repetitions).filter_map(|r| r.spent_seconds);
        let gate = Gate::of(&pairs, versus.thresholds);
        Some(Answer { versus, contenders, pairs, gate, seconds: spent.fold(0.0, f64::max) })
    }

    /// The pairs of each case.
    pub fn cases(&self) -> impl Iterator<Item = &[CasePair<'a>]> {
        self.pairs.chunk_by(|a, b| (a.cell, a.case) == (b.cell, b.case))
    }

    pub fn rounds(&self) -> usize {
        self.pairs.iter().map(CasePair::rounds).max().unwrap_or(0)
    }

    /// How many rounds in all would settle a pair, at the noise seen. Absent if that cannot be told.
    pub fn rounds_needed(&self, pair: &CasePair) -> Option<usize> {
        let done = pair.rounds();
        let Ok(comparison) = &pair.comparison else { return Some(done) };
        let precision =
            Goal::Precision(self.versus.precision_percent).rounds(comparison.ratio, done);
        let limits = limits(comparison, self.versus.thresholds).into_iter();
        let sides = limits
            .filter(|_| comparison.is_fair())
            .map(|at| Goal::Side(at.least).rounds(at.ratio, done));
        sides.fold(precision, |most, needed| Some(most?.max(needed?)))
    }

    pub fn is_settled(&self, pair: &CasePair) -> bool {
        self.rounds_needed(pair) == Some(pair.rounds())
    }

    /// The cases that need no round after this one. A session's steps end together.
    pub fn known_after(&self, round: usize) -> Vec<(&'a Cell, &'a str)> {
        // After an even number, each contender has gone first as often as last. Where one has
        // failed, the others still get their figures.
        let may_end = round.is_multiple_of(2) && round >= INVENTORY.versus.least_rounds;
        let is_known = |case: &CasePair| {
            let together = |pair: &&CasePair| {
                pair.cell == case.cell && (pair.case == case.case || case.cell.is_session())
            };
            may_end && self.pairs.iter().filter(together).all(|pair| self.is_settled(pair))
        };
        self.cases()
            .map(|pairs| &pairs[0])
            .filter(|case| is_known(case))
            .map(|case| (case.cell, case.case))
            .collect()
    }
}
