//! All targets in one case: those that are equals are ranked, and the rest stand beside them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::comparison::{Comparison, Verdict};
use super::conditions::{Caveat, differences};
use super::difference::{classes, distinct, grouped};
use super::entry::Entry;
use super::ratio::Ratio;
use crate::model::{Cell, INVENTORY};

pub struct Contest<'a> {
    pub cell: &'a Cell,
    pub case: &'a str,
    /// Each group of equals, the largest first and each by speed; then the rest, by name.
    pub rows: Vec<Standing<'a>>,
}

pub struct Standing<'a> {
    /// The target, and its run if the target has several rows.
    pub name: String,
    pub entry: Entry<'a>,
    /// The group of equals in which it is ranked.
    pub group: Option<usize>,
    /// One more than the number of equals that are sure to be faster.
    pub rank: Option<usize>,
    /// The group's highest speed over this one. Absent for that one itself.
    pub behind: Option<Ratio>,
    /// Whether it is sure to be faster than all its equals, and cannot be outrun.
    pub is_winner: bool,
    /// By a lower bound that is above it, or by an equal whose true speed is not known.
    pub may_be_outrun: bool,
    /// Why its figure has no rank.
    pub caveats: Vec<Caveat>,
    /// For a lower bound that is ahead of all its equals: the fastest of them, and the least lead.
    pub lead: Option<(String, f64)>,
    /// Where targets took turns: the baseline, and this one held against it.
    pub against_baseline: Option<(String, Comparison)>,
}

/// Cells in the inventory's order, and their cases in the order in which they first appear.
pub fn contests<'a>(mut entries: Vec<Entry<'a>>) -> Vec<Contest<'a>> {
    entries.sort_by_key(|entry| {
        let Cell { family, nodes } = &entry.result().cell;
        (INVENTORY.families.iter().take_while(|known| known.name != *family).count(), *nodes)
    });
    let cells = classes(entries, |a, b| a.result().cell == b.result().cell).into_iter();
    let cases = cells.flat_map(|cell| classes(cell, |a, b| a.result().case == b.result().case));
    cases.map(Contest::of).collect()
}

/// The cases that each target won, the target with most first.
pub fn wins<'a>(contests: &[Contest<'a>]) -> Vec<(&'a str, Vec<&'a str>)> {
    let mut wins: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for contest in contests {
        for target in distinct(contest.winners().map(|row| &row.entry.result().target)) {
            wins.entry(target).or_default().push(contest.case);
        }
    }
    let mut wins = Vec::from_iter(wins);
    wins.sort_by_key(|(_, cases)| Reverse(cases.len()));
    wins
}

impl<'a> Contest<'a> {
    fn of(mut entries: Vec<Entry<'a>>) -> Contest<'a> {
        // So that the order in which runs are named decides nothing.
        entries.sort_by_key(|entry| (entry.total.is_none(), &entry.result().target));
        let first = entries[0].result();
        let matrix = Matrix::of(&entries);
        let names: Vec<String> = entries.iter().map(|entry| name(entry, &entries)).collect();
        let groups = matrix.groups();
        let mut rows = Vec::new();
        for (row, entry) in entries.iter().enumerate() {
            let group = groups.iter().position(|members| members.contains(&row));
            let equals = group.map_or(&[][..], |group| &groups[group]);
            let is_faster = |a: usize, b: usize| matrix.pair(a, b).verdict() == Verdict::Faster;
            let fastest = equals.first().copied().filter(|fastest| *fastest != row);
            let is_ahead =
                equals.first() == Some(&row) && equals[1..].iter().all(|&a| is_faster(a, row));
            let may_be_outrun = group.is_some() && matrix.may_be_outrun(row);
            let is_aside = group.is_none() && entry.total.is_some();
            let baseline = matrix.baseline_of(row);
            rows.push(Standing {
                name: names[row].clone(),
                group,
                rank: group.map(|_| 1 + equals.iter().filter(|&&b| is_faster(row, b)).count()),
                behind: fastest.map(|fastest| matrix.pair(row, fastest).ratio),
                is_winner: is_ahead && !may_be_outrun,
                may_be_outrun,
                caveats: if is_aside { matrix.caveats(row, &groups) } else { Vec::new() },
                lead: matrix.lead(row).map(|(over, least)| (names[over].clone(), least)),
                against_baseline: baseline.and_then(|a| {
                    Some((names[a].clone(), Comparison::head_to_head(&entries[a], entry)?))
                }),
                entry: entry.clone(),
            });
        }
        rows.sort_by(|a, b| match (a.group, b.group) {
            (Some(x), Some(y)) => x.cmp(&y).then(speed(&b.entry).total_cmp(&speed(&a.entry))),
            (x, y) => x.is_none().cmp(&y.is_none()),
        });
        Contest { cell: &first.cell, case: &first.case, rows }
    }

    /// Each group has two rows or more.
    pub fn groups(&self) -> impl Iterator<Item = &[Standing<'a>]> {
        self.rows.chunk_by(|a, b| a.group == b.group).filter(|rows| rows[0].group.is_some())
    }

    pub fn winners(&self) -> impl Iterator<Item = &Standing<'a>> {
        self.rows.iter().filter(|row| row.is_winner)
    }

    /// The rows that have a throughput.
    pub fn measured(&self) -> impl Iterator<Item = &Standing<'a>> {
        self.rows.iter().filter(|row| row.entry.total.is_some())
    }

    /// Whether a figure that is not comparable is better than a winner's.
    pub fn has_better_than_winner(&self) -> bool {
        let best = self.rows.iter().map(|row| speed(&row.entry)).fold(0.0, f64::max);
        self.winners().any(|winner| speed(&winner.entry) < best)
    }
}

impl Standing<'_> {
    /// Whether the first of its group is sure to be faster.
    pub fn is_beaten(&self) -> bool {
        self.behind.is_some_and(|ratio| ratio.sure_lead().is_some())
    }
}

fn speed(entry: &Entry) -> f64 {
    entry.speed.as_ref().map_or(0.0, |speed| speed.mean)
}

fn name(entry: &Entry, all: &[Entry]) -> String {
    let target = &entry.result().target;
    match all.iter().filter(|other| other.result().target == *target).count() {
        1 => target.clone(),
        _ => format!("{target} (run {})", entry.parts[0].run + 1),
    }
}

/// The entries that have a speed, which come first. Two are held against each other only when
/// that can decide something, since most pairs of many runs have nothing in common.
struct Matrix<'a> {
    entries: &'a [Entry<'a>],
    /// For each, in order, those with the same work and conditions. It is one of them itself.
    peers: Vec<Vec<usize>>,
}

impl<'a> Matrix<'a> {
    fn of(entries: &'a [Entry<'a>]) -> Matrix<'a> {
        let entries = &entries[..entries.partition_point(|entry| entry.total.is_some())];
        let mut peers = vec![Vec::new(); entries.len()];
        for (b, later) in entries.iter().map(|entry| &entry.parts[0]).enumerate() {
            for (a, earlier) in entries[..b].iter().map(|entry| &entry.parts[0]).enumerate() {
                if earlier.sizes() == later.sizes() && differences(earlier, later).is_empty() {
                    peers[a].push(b);
                    peers[b].push(a);
                }
            }
            peers[b].push(b);
        }
        Matrix { entries, peers }
    }

    fn pair(&self, a: usize, b: usize) -> Comparison {
        Comparison::of(&self.entries[a], &self.entries[b]).expect("both have a speed")
    }

    fn are_peers(&self, a: usize, b: usize) -> bool {
        self.peers[a].binary_search(&b).is_ok()
    }

    fn groups(&self) -> Vec<Vec<usize>> {
        let is_fair = |&a: &usize, &b: &usize| self.are_peers(a, b) && self.pair(a, b).is_fair();
        let mut groups = grouped(0..self.entries.len(), is_fair);
        groups.retain(|group| group.len() > 1);
        groups.sort_by_key(|group| Reverse(group.len()));
        for group in &mut groups {
            group.sort_by(|&a, &b| speed(&self.entries[b]).total_cmp(&speed(&self.entries[a])));
        }
        groups
    }

    fn may_be_outrun(&self, row: usize) -> bool {
        let own = speed(&self.entries[row]);
        let mut bounds = self.entries.iter().enumerate().filter(|(_, of)| of.is_lower_bound());
        bounds.any(|(a, bound)| {
            speed(bound) > own || self.are_peers(a, row) && self.pair(a, row).is_only_bounded(0)
        })
    }

    fn lead(&self, row: usize) -> Option<(usize, f64)> {
        let peers = self.peers.get(row).filter(|_| self.entries[row].is_lower_bound())?;
        let pairs = peers.iter().map(|&over| (over, self.pair(row, over)));
        let equals = pairs.filter(|(_, comparison)| comparison.is_only_bounded(0));
        let leads = equals.map(|(over, comparison)| Some((over, comparison.least_lead(0)?)));
        leads.collect::<Option<Vec<_>>>()?.into_iter().min_by(|a, b| a.1.total_cmp(&b.1))
    }

    fn baseline_of(&self, row: usize) -> Option<usize> {
        let run = self.entries.get(row)?.parts[0].run;
        let is_baseline = |a: usize| self.entries[a].parts[0].is_baseline();
        let is_sound = |a: usize| self.entries[a].record().errors.is_empty();
        let is_paired = |a: usize| self.pair(row, a).is_paired && is_sound(a) && is_sound(row);
        let is_of_run = |a: usize| self.entries[a].parts[0].run == run;
        (0..self.entries.len())
            .find(|&a| a != row && is_of_run(a) && is_baseline(a) && is_paired(a))
    }

    /// Differences are told against the ranked, or else against the commonest conditions.
    fn caveats(&self, row: usize, groups: &[Vec<usize>]) -> Vec<Caveat> {
        let others = (0..self.entries.len()).filter(|other| *other != row);
        let usual = || others.max_by_key(|&b| (self.peers[b].len(), self.are_peers(row, b)));
        let Some(reference) = groups.first().map(|group| group[0]).or_else(usual) else {
            return self.entries[row].caveats.clone();
        };
        let Comparison { differences, caveats: [own, _], .. } = self.pair(row, reference);
        let mut caveats = [differences, own].concat();
        if caveats.is_empty() {
            caveats.push(Caveat::new("no equal", "no other figure is fit to compare"));
        }
        caveats
    }
}
