//! The search for the highest rate that is sustained within a limit on p99.

use anyhow::{Result, bail, ensure};

use super::figures::is_sustained;
use super::repetition::check_lag;
use super::summary::latency_of;
use crate::model::{CaseResult, Inventory, Repetition, Search};

#[derive(Debug, PartialEq)]
pub enum Next {
    Try(u64),
    Found(u64),
    NoneHolds,
}

struct Range {
    first: u64,
    least: u64,
    most: u64,
    precision: f64,
    /// How often the rate found must have held.
    repetitions: usize,
}

/// Whether a search may count on this rate.
pub fn holds(result: &CaseResult, rate: u64, trial: &Repetition) -> bool {
    let work = result.parameters.at_rate(rate);
    let limit = work.pace.and_then(|pace| pace.p99_limit_us);
    let mut kinds = trial.operations.values().filter_map(|kind| kind.latency_us.as_ref());
    // Before method 3, only all kinds together had to keep the limit.
    let each_keeps_it = result.method_version < 3 || kinds.all(|kind| Some(kind.p99) <= limit);
    is_sustained(trial, &work)
        && check_lag(trial, &work).is_ok()
        && each_keeps_it
        && latency_of(trial).is_ok_and(|all| Some(all.p99) <= limit)
}

/// `tried` are the rates so far, each with whether it held.
pub fn next_rate(result: &CaseResult, tried: &[(u64, bool)]) -> Next {
    let rules = Inventory::of_method(result.method_version);
    let first = result.parameters.pace.map_or(1, |pace| pace.rate).clamp(1, rules.bounds.rate);
    let arrivals = result.parameters.operations.max(1);
    let range = Range {
        first,
        least: (rules.open.search_least_arrivals * first).div_ceil(arrivals).min(first),
        most: rules.bounds.rate.min(rules.bounds.operations * first / arrivals),
        precision: rules.open.search_precision,
        repetitions: result.parameters.repetitions as usize,
    };
    range.next(tried)
}

/// Plays a finished search again, so that no trial can be left out, added or moved.
pub fn check_search(result: &CaseResult, search: &Search) -> Result<()> {
    let mut trials = search.trials.iter().peekable();
    let mut repetitions = result.repetitions.iter();
    let mut tried = Vec::new();
    while let Next::Try(rate) = next_rate(result, &tried) {
        let trial = match trials.next_if(|trial| trial.rate == rate) {
            Some(trial) => Some(&trial.repetition),
            None => repetitions.next().filter(|_| search.rate == Some(rate)),
        };
        let Some(trial) = trial else { bail!("search.rate and search.trials leave out {rate}") };
        tried.push((rate, holds(result, rate, trial)));
    }
    ensure!(
        search.rate.map(Next::Found) == Some(next_rate(result, &tried))
            && trials.next().is_none()
            && repetitions.next().is_none(),
        "search.rate is not the rate that its trials lead to"
    );
    Ok(())
}

impl Range {
    /// Doubles until a rate fails, bisects, and repeats the best. One failure rules a rate out,
    /// with all above it.
    fn next(&self, tried: &[(u64, bool)]) -> Next {
        let rates = |held| tried.iter().filter(move |trial| trial.1 == held).map(|trial| trial.0);
        let high = rates(false).min();
        let low = rates(true).filter(|rate| high.is_none_or(|high| *rate < high)).max();
        let far = |low: u64, high: u64| high as f64 > low as f64 * self.precision;
        match (low, high) {
            (None, None) => Next::Try(self.first),
            (None, Some(high)) if high <= self.least => Next::NoneHolds,
            (None, Some(high)) => Next::Try((high / 2).max(self.least)),
            (Some(low), None) if low < self.most => Next::Try((low * 2).min(self.most)),
            (Some(low), Some(high)) if far(low, high) && high - low > 1 => {
                Next::Try((low * high).isqrt().max(low + 1))
            }
            (Some(low), _) if rates(true).filter(|r| *r == low).count() < self.repetitions => {
                Next::Try(low)
            }
            (Some(low), _) => Next::Found(low),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn search(mut holds: impl FnMut(u64) -> bool) -> (Next, Vec<(u64, bool)>) {
        let range = Range { first: 1000, least: 10, most: 100_000, precision: 1.1, repetitions: 3 };
        let mut tried = Vec::new();
        while let Next::Try(rate) = range.next(&tried) {
            tried.push((rate, holds(rate)));
            assert!(tried.len() < 100);
        }
        (range.next(&tried), tried)
    }

    #[test]
    fn the_rate_found_is_just_below_the_true_one_and_held_three_times() {
        for truth in [10, 11, 333, 999, 1000, 1001, 27_182, 99_999] {
            let (Next::Found(rate), tried) = search(|rate| rate <= truth) else { panic!() };
            assert!(rate <= truth && rate * 11 >= truth * 10, "{rate} for {truth}");
            assert_eq!(tried.iter().filter(|trial| **trial == (rate, true)).count(), 3);
            assert!(tried.len() <= 14, "{tried:?}");
        }
        assert_eq!(search(|_| true).0, Next::Found(100_000));
        assert_eq!(search(|_| false).0, Next::NoneHolds);
    }

    #[test]
    fn a_rate_that_held_by_luck_is_given_up() {
        let mut lucky = true;
        let (found, _) = search(|rate| rate <= 3000 || rate == 4000 && std::mem::take(&mut lucky));
        assert!(matches!(found, Next::Found(2727..=3000)), "{found:?}");
    }
}
