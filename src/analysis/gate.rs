//! The thresholds that CI puts on a comparison. What could not be ruled out does not pass.

use super::comparison::{Comparison, Verdict};
use super::entry::Entry;
use super::pairs::CasePair;
use super::ratio::Ratio;
use crate::model::{Status, Thresholds};

pub struct Gate {
    pub thresholds: Thresholds,
    /// The regressions that are sure, and the cases that failed or are missing.
    pub objections: Vec<String>,
    /// Where the results cannot tell.
    pub doubts: Vec<String>,
}

/// A ratio in which higher is better, and the least that it may be.
pub(super) struct Limit {
    pub ratio: Ratio,
    pub least: f64,
    /// What B is, if it is below that.
    breach: String,
}

pub(super) fn limits(comparison: &Comparison, thresholds: Thresholds) -> Vec<Limit> {
    let speed = thresholds.percent.map(|percent| Limit {
        ratio: comparison.ratio,
        least: 1.0 - percent / 100.0,
        breach: format!("more than {percent}% slower"),
    });
    let p99 = thresholds.p99_percent.zip(comparison.p99).map(|(percent, p99)| Limit {
        ratio: p99.inverse(),
        least: 1.0 / (1.0 + percent / 100.0),
        breach: format!("more than {percent}% higher at p99"),
    });
    speed.into_iter().chain(p99).collect()
}

/// It may be the baseline's, and must not be laid at the other's door.
fn failure(pair: &CasePair) -> String {
    let has_failed =
        |entry: &&Entry| entry.result().status.is_failure() || !entry.record().errors.is_empty();
    let failed = pair.sides.into_iter().flatten().find(has_failed).map(Entry::result);
    let target = failed.map_or(pair.targets[1], |result| &result.target);
    let is_cancelled = failed.is_some_and(|result| result.status == Status::Cancelled);
    let how = if is_cancelled { "was cancelled" } else { "failed" };
    format!("{target} {} {} {how}", pair.cell, pair.case)
}

impl Gate {
    /// Absent without a threshold.
    pub fn of(pairs: &[CasePair], thresholds: Thresholds) -> Option<Gate> {
        if !thresholds.are_set() {
            return None;
        }
        let mut gate = Gate { thresholds, objections: Vec::new(), doubts: Vec::new() };
        for pair in pairs {
            let name = pair.name();
            match (pair.verdict, &pair.comparison) {
                (Verdict::Failed, _) => gate.objections.push(failure(pair)),
                (Verdict::Missing, _) => {
                    gate.objections.push(format!("{name} has no figure, and its baseline has one"))
                }
                (Verdict::NotComparable, _) => {
                    gate.doubts.push(format!("{name} is not comparable"))
                }
                (_, Ok(comparison)) => gate.weigh(&name, comparison),
                (_, Err(_)) => {}
            }
        }
        if !pairs.iter().any(|pair| pair.comparison.as_ref().is_ok_and(Comparison::is_fair)) {
            gate.doubts.push("nothing was comparable".into());
        }
        gate.objections.dedup();
        Some(gate)
    }

    fn weigh(&mut self, name: &str, comparison: &Comparison) {
        if self.thresholds.p99_percent.is_some() && comparison.p99.is_none() {
            self.doubts.push(format!("{name} is a search, which has no ratio of p99s"));
        }
        for Limit { ratio, least, breach } in limits(comparison, self.thresholds) {
            match (ratio.interval(), comparison.is_open()) {
                (Some([_, high]), [_, false]) if high < least => {
                    self.objections.push(format!("{name} is {breach}"))
                }
                (Some([low, _]), [false, _]) if low >= least => {}
                _ => self.doubts.push(format!("{name} may be {breach}")),
            }
        }
    }

    pub fn exit_status(&self) -> u8 {
        match (self.objections.is_empty(), self.doubts.is_empty()) {
            (false, _) => 1,
            (true, false) => 3,
            (true, true) => 0,
        }
    }
}
