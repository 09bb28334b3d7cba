//! B held against A, case by case, and the gate that CI puts on the outcome.

use std::collections::BTreeSet;

use super::conditions::noteworthy;
use super::{Difference, Entry, Ratio};
use crate::model::{CaseResult, Cell, Flag, Status};

pub struct Pair<'a> {
    pub cell: &'a Cell,
    pub case: &'a str,
    pub targets: [&'a str; 2],
    /// A side is absent if it lacks the case, or has several results that could not be pooled.
    pub sides: [Option<&'a Entry<'a>>; 2],
    pub finding: Finding,
    /// B's speed over A's, repetition by repetition, if they took turns. It may have no verdict.
    pub paired: Option<Ratio>,
    /// How the sides differ in ways that bar nothing.
    pub notes: BTreeSet<String>,
}

pub enum Finding {
    /// B's speed over A's.
    Compared(Ratio),
    NotComparable(String),
    Failed(String),
    /// A has a throughput, and B has none.
    Missing(String),
    /// A has no throughput to hold B to, through no failure.
    NoBaseline(String),
}

/// For each two targets, every case that either side has and that is wanted.
pub fn pairs<'a>(
    sides: [&'a [Entry<'a>]; 2],
    targets: &[[&'a str; 2]],
    wanted: impl Fn(&CaseResult) -> bool,
) -> Vec<Pair<'a>> {
    let mut pairs: Vec<Pair> = Vec::new();
    for &targets in targets {
        let of = |side: usize| {
            sides[side].iter().filter(move |entry| entry.result().target == targets[side])
        };
        for result in of(0).chain(of(1)).map(Entry::result).filter(|result| wanted(result)) {
            let (cell, case) = (&result.cell, result.case.as_str());
            if pairs.iter().any(|p| (p.targets, p.cell, p.case) == (targets, cell, case)) {
                continue;
            }
            let same = |entry: &&Entry| entry.result().cell == *cell && entry.result().case == case;
            let found = [0, 1].map(|side| of(side).filter(same).collect::<Vec<_>>());
            let sides = found.each_ref().map(|all| all.first().copied().filter(|_| all.len() == 1));
            let (finding, notes) = (find(&found), notes(sides));
            let paired = sides[1].zip(sides[0]).and_then(|(b, a)| b.paired_with(a));
            pairs.push(Pair { cell, case, targets, sides, finding, paired, notes });
        }
    }
    pairs
}

impl Pair<'_> {
    pub fn is_with_itself(&self) -> bool {
        let runs = |side: usize| self.sides[side].iter().flat_map(|entry| &entry.parts);
        self.targets[0] == self.targets[1]
            && runs(0).any(|a| runs(1).any(|b| a.result.run == b.result.run))
    }
}

fn find(found: &[Vec<&Entry>; 2]) -> Finding {
    let named = || ["A", "B"].into_iter().zip(found);
    let failure = |(side, all): (&str, &Vec<&Entry>)| {
        all.iter().flat_map(|entry| &entry.parts).find_map(|part| {
            if part.result.status.is_failure() {
                return Some(ending(side, part.result));
            }
            part.record.errors.first().map(|error| format!("an error in {side}'s cell: {error}"))
        })
    };
    if let Some(reason) = named().find_map(failure) {
        return Finding::Failed(reason);
    }
    if let Some((side, _)) = named().find(|(_, all)| all.len() > 1) {
        return Finding::NotComparable(format!(
            "the runs of {side} differ in build, work, conditions or flags, and cannot be pooled"
        ));
    }
    let figure = |side: usize| {
        let name = ["A", "B"][side];
        let entry = found[side].first().ok_or(format!("not in {name}"))?;
        entry.speed().map(|speed| (entry, speed)).ok_or_else(|| ending(name, entry.result()))
    };
    match (figure(0), figure(1)) {
        (Err(why), _) => Finding::NoBaseline(why),
        (_, Err(why)) => Finding::Missing(why),
        (Ok((a, bottom)), Ok((b, top))) => {
            let mut all: Vec<String> = a.unlike(b).into_iter().map(|found| found.detail).collect();
            // Pairs meet the same drift, and run the same script.
            let (paired, shared) =
                (b.paired_with(a), [Flag::DiskDrift.name(), Flag::Unchecked.name()]);
            for unfit in a.unfit().into_iter().chain(b.unfit()) {
                let is_excused = paired.is_some() && shared.contains(&&*unfit.name);
                if !is_excused && !all.contains(&unfit.name) {
                    all.push(unfit.name);
                }
            }
            for (name, other, lead) in
                [("A", "B", a.least_lead_over(b)), ("B", "A", b.least_lead_over(a))]
            {
                all.extend(
                    lead.map(|lead| format!("{name} is at least {lead:.2}× as fast as {other}")),
                );
            }
            if all.is_empty() {
                Finding::Compared(paired.unwrap_or(Ratio::of(&top, &bottom)))
            } else {
                Finding::NotComparable(all.join("; "))
            }
        }
    }
}

fn ending(side: &str, result: &CaseResult) -> String {
    match (result.status, &result.reason) {
        (Status::Qualified, _) | (_, None) => "this step measures no operations".into(),
        (status, Some(reason)) => format!("{status} in {side}: {reason}"),
    }
}

fn notes(sides: [Option<&Entry>; 2]) -> BTreeSet<String> {
    let [Some(a), Some(b)] = sides.map(|side| side.filter(|entry| entry.rate().is_some())) else {
        return BTreeSet::new();
    };
    let (a, b) = (a.record(), b.record());
    let build = Difference::of("runner", &a.provenance.binary_sha256, &b.provenance.binary_sha256);
    let all = noteworthy(a, b).into_iter().chain(build);
    let news = all.filter(|difference| difference.what != "server" || a.target == b.target);
    news.map(|difference| difference.against()).collect()
}

/// Whether B holds up against A. What could not be checked does not pass.
pub struct Gate {
    pub percent: f64,
    /// Empty if it passed.
    pub objections: Vec<String>,
    /// The cases that pass, although their interval reaches beyond the threshold.
    pub doubts: Vec<String>,
}

impl Gate {
    pub fn of(pairs: &[Pair], percent: f64) -> Gate {
        let least = 1.0 - percent / 100.0;
        let (mut objections, mut doubts) = (Vec::new(), Vec::new());
        for pair in pairs {
            let name = format!("{} {} {}", pair.targets[1], pair.cell, pair.case);
            let objection = match &pair.finding {
                Finding::Compared(ratio) => match ratio.interval(ratio.confidence) {
                    Some([_, high]) if high < least => format!("is more than {percent}% slower"),
                    Some([low, _]) if low >= least => continue,
                    _ => {
                        doubts.push(name);
                        continue;
                    }
                },
                Finding::NotComparable(_) => "is not comparable".into(),
                Finding::Failed(_) => "failed".into(),
                Finding::Missing(_) => "has a figure only in A".into(),
                Finding::NoBaseline(_) => continue,
            };
            objections.push(format!("{name} {objection}"));
        }
        if !pairs.iter().any(|pair| matches!(pair.finding, Finding::Compared(_))) {
            objections.push("nothing was comparable".into());
        }
        Gate { percent, objections, doubts }
    }
}
