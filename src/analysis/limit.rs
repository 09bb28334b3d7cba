//! What limits a case, from what limited its repetitions.

use super::difference::{distinct, grouped};
use super::entry::Entry;
use crate::model::{Limit, LimitKind, RateTrial, Repetition, Search};

pub struct Cause {
    /// Its shares are means.
    pub limit: Limit,
    /// Where no kind has a majority: those that the repetitions have.
    pub rivals: Vec<LimitKind>,
    /// The rate of the trial in which a search saw it, if there was one search.
    pub rate: Option<u64>,
}

impl Cause {
    pub fn is_known(&self) -> bool {
        self.limit.kind != LimitKind::Unknown
    }
}

impl Entry<'_> {
    /// The case's own, or in rounds one for each.
    pub(super) fn searches(&self) -> impl Iterator<Item = &Search> {
        self.result()
            .search
            .iter()
            .chain(self.repetitions().filter_map(|round| round.search.as_ref()))
    }

    /// That of most of its repetitions. After a search, that of the rates that did not hold.
    pub fn cause(&self) -> Option<Cause> {
        self.total.as_ref()?;
        let trials = Vec::from_iter(self.searches().filter_map(telling_trial));
        let rate = if let [only] = trials[..] { Some(only.rate) } else { None };
        match trials.is_empty() {
            true => pooled(self.repetitions()),
            false => Some(Cause { rate, ..pooled(trials.iter().map(|trial| &trial.repetition))? }),
        }
    }
}

/// Just above the rate found, a few slow requests fail a trial, and nothing need be saturated.
fn telling_trial(search: &Search) -> Option<&RateTrial> {
    let is_unknown = |trial: &RateTrial| {
        trial.repetition.limit.as_ref().is_none_or(|limit| limit.kind == LimitKind::Unknown)
    };
    search
        .trials
        .iter()
        .filter(|trial| !trial.holds)
        .min_by_key(|trial| (is_unknown(trial), trial.rate))
}

fn pooled<'a>(repetitions: impl Iterator<Item = &'a Repetition>) -> Option<Cause> {
    let all: Vec<&Limit> = repetitions.map(|done| done.limit.as_ref()).collect::<Option<_>>()?;
    let most = |alike: fn(&&Limit, &&Limit) -> bool, among: &[&'a Limit]| {
        grouped(among.iter().copied(), alike).into_iter().max_by_key(Vec::len)
    };
    let of_kind = most(|a, b| a.kind == b.kind, &all)?;
    if 2 * of_kind.len() <= all.len() {
        let limit = Limit { kind: LimitKind::Unknown, evidence: None, ..mean(&all) };
        return Some(Cause {
            limit,
            rivals: distinct(all.iter().map(|limit| limit.kind)),
            rate: None,
        });
    }
    let limit = mean(&most(|a, b| a.evidence == b.evidence, &of_kind)?);
    Some(Cause { limit, rivals: Vec::new(), rate: None })
}

/// The first, with the mean of each share that all have.
fn mean(limits: &[&Limit]) -> Limit {
    let shares = limits[0].shares.keys().filter_map(|share| {
        let sum: Option<f64> = limits.iter().map(|limit| limit.shares.get(share)).sum();
        Some((*share, sum? / limits.len() as f64))
    });
    Limit { shares: shares.collect(), ..*limits[0] }
}
