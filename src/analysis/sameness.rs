//! Whether two runs of a case did the same work.

use std::collections::BTreeSet;

use super::entry::Entry;
use crate::model::{Mix, MixKind, Repetition, vocabulary};

vocabulary! {
    /// Of counts, or of digests.
    Sameness {
        Identical = "identical",
        Different = "DIFFERENT",
        /// They differ, as two honest runs of this work may.
        NotFixed = "not fixed",
        /// The case has none.
        Absent = "none",
    }
}

/// Of the counts, and of the digests.
pub fn sameness(then: &Entry, now: &Entry) -> [Sameness; 2] {
    let pairs = || then.repetitions().zip(now.repetitions());
    let counts = |r: &Repetition| {
        r.operations.iter().map(|(kind, o)| (kind.clone(), o.outcomes)).collect::<Vec<_>>()
    };
    let digests = |r: &Repetition| {
        let all = r.initial_readback.iter().chain(r.final_readbacks());
        all.map(|readback| readback.actual_digest.clone()).collect::<BTreeSet<_>>()
    };
    // Timing decides which arrivals an overloaded database takes, where a search ends, how far a
    // timed case gets, what a fault hits, and which write to a hot key is the last.
    let parameters = &then.result().parameters;
    let by_timing = parameters.is_search()
        || parameters.timed().is_some()
        || then.faults().next().is_some()
        || then.open.iter().chain(&now.open).any(|open| !open.sustained);
    let overwrites = parameters.ycsb.iter().flatten().any(|(name, share)| {
        ["updateproportion", "readmodifywriteproportion"].contains(&name.as_str()) && share != "0"
    });
    // And so which records a delete must pass over.
    let is_contended = |mix: &Mix| mix.has(MixKind::Update) || mix.has(MixKind::Delete);
    let overwrites = overwrites || parameters.mix.as_ref().is_some_and(is_contended);
    let judge = |same, may_differ| match (same, may_differ) {
        (true, _) => Sameness::Identical,
        (false, true) => Sameness::NotFixed,
        (false, false) => Sameness::Different,
    };
    let same_counts = then.result().records == now.result().records
        && pairs().all(|(a, b)| counts(a) == counts(b));
    let of_counts = judge(same_counts, by_timing);
    if pairs().all(|(a, b)| digests(a).is_empty() && digests(b).is_empty()) {
        return [of_counts, Sameness::Absent];
    }
    [of_counts, judge(pairs().all(|(a, b)| digests(a) == digests(b)), by_timing || overwrites)]
}
