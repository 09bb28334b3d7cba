//! B held against A. Rankings, `compare`, `versus` and `reproduce` all take their verdict here.

use super::conditions::{Caveat, contenders_differences, differences};
use super::difference::distinct;
use super::entry::Entry;
use super::ratio::Ratio;
use super::stopping::is_alike;
use crate::model::{Flag, INVENTORY, vocabulary};

#[derive(Clone)]
pub struct Comparison {
    /// B's speed over A's, whether or not it deserves a verdict.
    pub(super) ratio: Ratio,
    /// B's p99 over A's. Searches have none, since they end at different rates.
    pub(super) p99: Option<Ratio>,
    /// Whether they took turns, so that the ratio is of repetitions side by side.
    pub is_paired: bool,
    /// How A's work and conditions differ from B's, so that there is no verdict.
    pub differences: Vec<Caveat>,
    /// Those of A and those of B that count against the other.
    pub(super) caveats: [Vec<Caveat>; 2],
    /// Set between the contenders of one run of `versus`.
    pub contenders: Option<Contenders>,
}

/// What would bar a ranking, and between contenders only stands beside the verdict.
#[derive(Clone)]
pub struct Contenders {
    pub precision_percent: f64,
    /// Each with the side that it concerns, or none for a difference.
    pub caveats: Vec<(Option<usize>, Caveat)>,
    /// Whether the true ratio may lie below its interval, and whether above.
    pub is_open: [bool; 2],
}

vocabulary! {
    /// How the true ratio relates to one that the client had a part in.
    Bound {
        AtLeast = "at-least",
        AtMost = "at-most",
    }
}

vocabulary! {
    /// What B is.
    Verdict {
        Faster = "faster",
        Slower = "slower",
        /// Within the precision that `versus` was asked for.
        Alike = "alike",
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
        let unpaired_p99 = Ratio::of(&b.tail_spread()?, &a.tail_spread()?);
        let paired = paired_ratio(a, b, |entry| &entry.speeds);
        // Pairs meet the same drift, and run the same script.
        let is_shared = |caveat: &Caveat| {
            paired.is_some() && matches!(caveat.flag, Some(Flag::DiskDrift | Flag::Unchecked))
        };
        let own = |entry: &Entry| entry.caveats.iter().filter(|c| !is_shared(c)).cloned().collect();
        let p99 = paired_ratio(a, b, |entry| &entry.p99s).unwrap_or(unpaired_p99);
        let is_search = a.result().parameters.is_search();
        // Searches try the same rates, so steady servers end on the same one each time.
        let slack =
            if is_search && paired.is_some() { INVENTORY.open.search_precision } else { 1.0 };
        Some(Comparison {
            ratio: Ratio { slack, ..paired.unwrap_or(unpaired) },
            p99: (!is_search).then_some(p99),
            is_paired: paired.is_some(),
            differences: differences(&a.parts[0], &b.parts[0]),
            caveats: [own(a), own(b)],
            contenders: None,
        })
    }

    /// The same, but by the rules of `versus` if the two were contenders. No ranking uses those.
    pub fn head_to_head(a: &Entry, b: &Entry) -> Option<Comparison> {
        let strict = Comparison::of(a, b)?;
        let versus = a.parts[0].turns.and_then(|turns| turns.versus).filter(|_| strict.is_paired);
        let Some(versus) = versus else { return Some(strict) };
        let [bars, others] = contenders_differences(&a.parts[0], &b.parts[0]);
        let mut caveats: Vec<_> = others.into_iter().map(|found| (None, found)).collect();
        for (side, entry) in [a, b].into_iter().enumerate() {
            let own = entry.caveats.iter().filter(|caveat| caveat.flag != Some(Flag::DiskDrift));
            caveats.extend(own.map(|caveat| (Some(side), caveat.clone())));
        }
        // Arrivals that were turned away are in no p99, which then flatters.
        let sheds = |entry: &Entry| entry.open.as_ref().is_some_and(|open| !open.sustained);
        // One driver adds the same to both, as one client library does.
        let shares_driver = a.driver_sha256() == b.driver_sha256();
        let is_bound = |entry: &Entry| {
            let mut flags = entry.caveats.iter().filter_map(|caveat| caveat.flag);
            flags.any(|flag| flag.is_lower_bound() && !(shares_driver && flag == Flag::Driver))
        };
        let is_open = [is_bound(a) || sheds(b), is_bound(b) || sheds(a)];
        Some(Comparison {
            differences: bars,
            caveats: Default::default(),
            contenders: Some(Contenders {
                precision_percent: versus.precision_percent,
                caveats,
                is_open,
            }),
            ..strict
        })
    }

    pub fn is_fair(&self) -> bool {
        self.differences.is_empty() && self.caveats.iter().all(Vec::is_empty)
    }

    /// Targets that took turns get one even without a verdict.
    pub fn ratio(&self) -> Option<Ratio> {
        (self.is_fair() || self.is_paired).then_some(self.ratio)
    }

    /// B's p99 over A's, wherever there is a ratio.
    pub fn p99_ratio(&self) -> Option<Ratio> {
        self.ratio().and(self.p99)
    }

    /// Whether the true ratio may lie below its interval, and whether above.
    pub fn is_open(&self) -> [bool; 2] {
        self.contenders.as_ref().map_or([false; 2], |found| found.is_open)
    }

    pub fn bound(&self) -> Option<Bound> {
        match self.is_open() {
            [false, true] => Some(Bound::AtLeast),
            [true, false] => Some(Bound::AtMost),
            _ => None,
        }
    }

    pub fn verdict(&self) -> Verdict {
        let precision = self.contenders.as_ref().map(|found| found.precision_percent);
        match (self.ratio.interval(), self.is_open()) {
            _ if !self.is_fair() => Verdict::NotComparable,
            (Some([low, _]), [false, _]) if low > 1.0 => Verdict::Faster,
            (Some([_, high]), [_, false]) if high < 1.0 => Verdict::Slower,
            (Some(ends), [false, false]) if precision.is_some_and(|p| is_alike(ends, p)) => {
                Verdict::Alike
            }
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

/// A round that a signal cut short has no pair, and is left out.
fn paired_ratio(a: &Entry, b: &Entry, of: for<'a> fn(&'a Entry) -> &'a [f64]) -> Option<Ratio> {
    let comparisons = a.parts.iter().map(|part| Some(part.turns?.comparisons)).min()??;
    let ratios: Vec<f64> = of(a).iter().zip(of(b)).map(|(a, b)| b / a).collect();
    (a.runs() == b.runs()).then(|| match a.result().parameters.rounds {
        true => Ratio::of_rounds(&ratios, comparisons),
        false => Ratio::paired(ratios.into_iter(), comparisons),
    })
}
