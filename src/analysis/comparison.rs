//! B held against A. Rankings, `compare`, paired runs and `reproduce` all take their verdict here.

use super::conditions::{Caveat, differences};
use super::difference::distinct;
use super::entry::Entry;
use super::ratio::Ratio;
use crate::model::{Flag, vocabulary};

#[derive(Clone)]
pub struct Comparison {
    /// B's speed over A's, whether or not it deserves a verdict.
    pub(super) ratio: Ratio,
    /// Whether they took turns, so that the ratio is of repetitions side by side.
    pub is_paired: bool,
    /// How A's work and conditions differ from B's.
    pub differences: Vec<Caveat>,
    /// Those of A and those of B that count against the other.
    pub(super) caveats: [Vec<Caveat>; 2],
}

vocabulary! {
    /// What B is.
    Verdict {
        Faster = "faster",
        Slower = "slower",
        Inconclusive = "inconclusive",
        NotComparable = "not-comparable",
        Failed = "failed",
        /// A has a throughput, and B has none.
        Missing = "missing",
        /// A has no throughput to hold B to, through no failure.
        WithoutBaseline = "without-baseline",
    }
}

impl Comparison {
    /// Absent unless both have a speed.
    pub fn of(a: &Entry, b: &Entry) -> Option<Comparison> {
        let unpaired = Ratio::of(b.speed.as_ref()?, a.speed.as_ref()?);
        let paired = paired_ratio(a, b);
        // Pairs meet the same drift, and run the same script.
        let is_shared = |caveat: &Caveat| {
            paired.is_some() && matches!(caveat.flag, Some(Flag::DiskDrift | Flag::Unchecked))
        };
        let own = |entry: &Entry| entry.caveats.iter().filter(|c| !is_shared(c)).cloned().collect();
        Some(Comparison {
            ratio: paired.unwrap_or(unpaired),
            is_paired: paired.is_some(),
            differences: differences(&a.parts[0], &b.parts[0]),
            caveats: [own(a), own(b)],
        })
    }

    pub fn is_fair(&self) -> bool {
        self.differences.is_empty() && self.caveats.iter().all(Vec::is_empty)
    }

    /// Targets that took turns get one even without a verdict.
    pub fn ratio(&self) -> Option<Ratio> {
        (self.is_fair() || self.is_paired).then_some(self.ratio)
    }

    pub fn verdict(&self) -> Verdict {
        match self.ratio.interval() {
            _ if !self.is_fair() => Verdict::NotComparable,
            Some([low, _]) if low > 1.0 => Verdict::Faster,
            Some([_, high]) if high < 1.0 => Verdict::Slower,
            _ => Verdict::Inconclusive,
        }
    }

    /// Why it is not comparable.
    pub fn reasons(&self) -> Vec<String> {
        let differences = self.differences.iter().map(|difference| difference.detail.clone());
        distinct(differences.chain(self.caveats.iter().flatten().map(|caveat| caveat.name.clone())))
    }

    /// Whether the client held that side back, and nothing else is amiss. A is 0, and B is 1.
    pub(super) fn is_only_bounded(&self, side: usize) -> bool {
        let is_bound = |caveat: &Caveat| caveat.flag.is_some_and(Flag::is_lower_bound);
        self.differences.is_empty()
            && self.caveats[1 - side].is_empty()
            && !self.caveats[side].is_empty()
            && self.caveats[side].iter().all(is_bound)
    }

    /// At least how many times as fast that side is, if it is a lower bound and ahead even so.
    pub fn least_lead(&self, side: usize) -> Option<f64> {
        let ratio = if side == 0 { self.ratio.inverse() } else { self.ratio };
        self.is_only_bounded(side).then(|| ratio.sure_lead())?
    }
}

fn paired_ratio(a: &Entry, b: &Entry) -> Option<Ratio> {
    let comparisons = a.parts.iter().map(|part| Some(part.turns?.comparisons)).min()??;
    let ratios = a.speeds.iter().zip(&b.speeds).map(|(a, b)| b / a);
    (a.runs() == b.runs()).then(|| Ratio::paired(ratios, comparisons))
}
