//! Two sets of results, case by case.

use std::collections::BTreeSet;

use super::comparison::{Comparison, Verdict};
use super::conditions::noteworthy;
use super::difference::distinct;
use super::entry::Entry;
use super::ratio::Ratio;
use crate::model::{CaseResult, Cell, Status};

const SIDES: [&str; 2] = ["A", "B"];

pub struct CasePair<'a> {
    pub cell: &'a Cell,
    pub case: &'a str,
    pub targets: [&'a str; 2],
    /// A side is absent if it lacks the case, or has several results that could not be pooled.
    pub sides: [Option<&'a Entry<'a>>; 2],
    pub verdict: Verdict,
    /// Or why there is none.
    pub comparison: Result<Comparison, String>,
    /// How the sides differ in ways that bar nothing.
    pub notes: BTreeSet<String>,
}

/// For each two targets, every case that either side has.
pub fn pairs<'a>(sides: [&'a [Entry<'a>]; 2], targets: &[[&'a str; 2]]) -> Vec<CasePair<'a>> {
    let mut pairs = Vec::new();
    for &targets in targets {
        let of = |side: usize| {
            sides[side].iter().filter(move |entry| entry.result().target == targets[side])
        };
        let results = of(0).chain(of(1)).map(Entry::result);
        for (cell, case) in distinct(results.map(|result| (&result.cell, result.case.as_str()))) {
            let same = |entry: &&Entry| entry.result().cell == *cell && entry.result().case == case;
            let found = [0, 1].map(|side| of(side).filter(same).collect::<Vec<_>>());
            let sides = found.each_ref().map(|all| all.first().copied().filter(|_| all.len() == 1));
            let (verdict, comparison) = match compare(&found) {
                Ok(comparison) => (comparison.verdict(), Ok(comparison)),
                Err((verdict, why)) => (verdict, Err(why)),
            };
            let both = sides[0].zip(sides[1]).filter(|_| comparison.is_ok());
            let notes = both.iter().flat_map(|(a, b)| noteworthy(&a.parts[0], &b.parts[0]));
            let notes = notes.map(|difference| difference.against()).collect();
            pairs.push(CasePair { cell, case, targets, sides, verdict, comparison, notes });
        }
    }
    pairs
}

impl CasePair<'_> {
    pub fn ratio(&self) -> Option<Ratio> {
        self.comparison.as_ref().ok()?.ratio()
    }

    /// B's target, with the cell and the case.
    pub(super) fn name(&self) -> String {
        format!("{} {} {}", self.targets[1], self.cell, self.case)
    }

    pub fn p99_ratio(&self) -> Option<Ratio> {
        self.comparison.as_ref().ok()?.p99_ratio()
    }

    /// The repetitions that both sides have.
    pub fn rounds(&self) -> usize {
        let count = |side: &Option<&Entry>| side.map_or(0, |entry| entry.repetitions().count());
        self.sides.iter().map(count).min().unwrap_or(0)
    }

    pub fn is_paired(&self) -> bool {
        self.comparison.as_ref().is_ok_and(|comparison| comparison.is_paired)
    }

    pub fn is_with_itself(&self) -> bool {
        let [a, b] = self.sides.map(|side| side.map(Entry::runs).unwrap_or_default());
        self.targets[0] == self.targets[1] && a.iter().any(|run| b.contains(run))
    }
}

fn compare(found: &[Vec<&Entry>; 2]) -> Result<Comparison, (Verdict, String)> {
    for (side, entries) in SIDES.into_iter().zip(found) {
        for part in entries.iter().flat_map(|entry| &entry.parts) {
            if part.result.status.is_failure() {
                return Err((Verdict::Failed, ending(side, part.result)));
            }
            if let Some(error) = part.record.errors.first() {
                return Err((Verdict::Failed, format!("an error in {side}'s cell: {error}")));
            }
        }
    }
    if let Some((side, _)) = SIDES.into_iter().zip(found).find(|(_, all)| all.len() > 1) {
        let why = "differ in build, work, conditions or flags, and cannot be pooled";
        return Err((Verdict::NotComparable, format!("the runs of {side} {why}")));
    }
    let a = found[0].first().ok_or((Verdict::WithoutBaseline, "not in A".into()))?;
    if a.total.is_none() {
        return Err((Verdict::WithoutBaseline, ending("A", a.result())));
    }
    let b = found[1].first().ok_or((Verdict::Missing, "not in B".into()))?;
    Comparison::head_to_head(a, b).ok_or_else(|| (Verdict::Missing, ending("B", b.result())))
}

fn ending(side: &str, result: &CaseResult) -> String {
    match (result.status, &result.reason) {
        (Status::Qualified, _) | (_, None) => "this case measures no throughput".into(),
        (status, Some(reason)) => format!("{status} in {side}: {reason}"),
    }
}
