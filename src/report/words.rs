//! The answer in words, the same on a page, in Markdown and in a terminal.

use std::collections::{BTreeMap, BTreeSet};

use super::table::count;
use crate::analysis::{Contest, Entry, Lead, Place, Ratio, Row};
use crate::model::{CaseResult, CellRecord, EXACT_EFFORT, Flag, Repetition, Spread, Status};

/// The most wins that the headline names one by one.
const NAMED_WINS: usize = 4;

pub fn rate(per_second: f64) -> String {
    if per_second < 100.0 { format!("{per_second:.1}") } else { count(per_second.round() as u64) }
}

/// A case's throughput, marked if it is only a lower bound.
pub fn throughput(case: &CaseResult, per_second: f64) -> String {
    // At an offered rate, it is the latency that the client spoils.
    let is_bound = case.parameters.offered_rate().is_none()
        && case.flags.iter().any(|flag| flag.is_lower_bound());
    format!("{}{}", if is_bound { "≥" } else { "" }, rate(per_second))
}

/// How the database's own figure relates to one that the client held back: a throughput, or at an
/// offered rate a p99.
pub fn bound(entry: &Entry) -> Option<&'static str> {
    let bound = if entry.offered_rate().is_some() { "at most" } else { "at least" };
    entry.is_lower_bound().then_some(bound)
}

/// Few repetitions can give an interval that reaches below zero, where no throughput lies.
pub fn rate_interval(spread: &Spread) -> Option<String> {
    spread.interval_95.map(|[low, high]| format!("{}–{}", rate(low.max(0.0)), rate(high)))
}

pub fn factor(value: f64) -> String {
    let decimals = [99.95, 9.995, 0.0995].into_iter().filter(|edge| value < *edge).count();
    format!("{value:.decimals$}")
}

pub fn factor_interval(ratio: &Ratio) -> String {
    let range = |[low, high]: [f64; 2]| format!("{}–{}", factor(low), factor(high));
    ratio.interval(ratio.confidence).map(range).unwrap_or_default()
}

/// `95% interval`, or the stricter one of a run with several paired comparisons.
pub fn interval_name(ratio: Option<&Ratio>) -> String {
    format!("{}% interval", (ratio.map_or(0.95, |ratio| ratio.confidence) * 1e4).round() / 100.0)
}

pub fn bytes(bytes: f64) -> String {
    let units = [(30, "GiB"), (20, "MiB")].into_iter();
    let (shift, unit) =
        { units }.find(|unit| bytes >= f64::from(1 << unit.0)).unwrap_or((10, "KiB"));
    let value = bytes / f64::from(1 << shift);
    format!("{value:.*} {unit}", usize::from(value < 9.95))
}

pub fn counted(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", count(number as u64), if number == 1 { "" } else { "s" })
}

/// `a`, `a and b`, `a, b and c`.
pub fn listed(items: &[impl AsRef<str>]) -> String {
    let items: Vec<&str> = items.iter().map(AsRef::as_ref).collect();
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// Without repeats, in the order of first appearance.
pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut found = Vec::new();
    for item in items {
        if !found.contains(&item) {
            found.push(item);
        }
    }
    found
}

pub fn headline(contests: &[Contest]) -> String {
    let rows = || contests.iter().flat_map(|contest| &contest.rows);
    let mut wins: BTreeMap<&str, Vec<&Contest>> = BTreeMap::new();
    for contest in contests {
        for target in distinct(contest.winners().map(|row| &row.entry.result().target)) {
            wins.entry(target).or_default().push(contest);
        }
    }
    let mut wins: Vec<(&str, Vec<&Contest>)> = wins.into_iter().collect();
    wins.sort_by_key(|(_, won)| std::cmp::Reverse(won.len()));
    let ranked = contests.iter().filter(|contest| contest.groups().next().is_some()).count();
    let leads = lead_clauses(contests);
    if wins.is_empty() && leads.is_empty() {
        let measured = rows().filter(|row| row.entry.rate().is_some()).count();
        return match distinct(rows().map(|row| &row.name)).as_slice() {
            _ if measured == 0 && contests.iter().any(|contest| contest.cell.is_fault()) => {
                survival(&rows().collect::<Vec<_>>())
            }
            _ if measured == 0 && contests.iter().all(|contest| contest.cell.is_gate()) => {
                gate(&rows().collect::<Vec<_>>())
            }
            _ if measured == 0 => "No case gave a throughput".into(),
            [only] => format!("{only} on its own: nothing to rank"),
            _ if ranked == 0 => "No winner: no two of these results are comparable".into(),
            _ => "No winner: among comparable results, none is sure to be fastest".into(),
        };
    }
    let one_cell = contests.iter().all(|contest| contest.cell == contests[0].cell);
    let named = one_cell && wins.iter().map(|(_, won)| won.len()).sum::<usize>() <= NAMED_WINS;
    let clause = |(index, (target, won)): (usize, &(&str, Vec<&Contest>))| {
        let cases = || listed(&won.iter().map(|contest| contest.case).collect::<Vec<_>>());
        match (index, named) {
            (0, true) => format!("{target} is fastest at {}", cases()),
            (_, true) => format!("{target} at {}", cases()),
            (0, false) => {
                format!(
                    "{target} is fastest in {} of {}",
                    won.len(),
                    counted(ranked, "ranked case")
                )
            }
            (_, false) => format!("{target} in {}", won.len()),
        }
    };
    let clauses: Vec<String> = wins.iter().enumerate().map(clause).collect();
    let wins = Some(clauses.join(if named { "; " } else { ", " })).filter(|wins| !wins.is_empty());
    format!(
        "Among comparable results, {}",
        leads.into_iter().chain(wins).collect::<Vec<_>>().join("; ")
    )
}

/// For the headline: where a lower bound is ahead of every exact figure.
fn lead_clauses(contests: &[Contest]) -> Vec<String> {
    let all = contests.iter().map(|contest| (contest, contest.leads()));
    let all: Vec<_> = all.filter(|(_, leads)| !leads.is_empty()).collect();
    if all.len() > NAMED_WINS / 2 || contests.iter().any(|contest| contest.cell != contests[0].cell)
    {
        let names = distinct(all.iter().flat_map(|(_, leads)| leads).map(|lead| &lead.row.name));
        let clause = format!(
            "lower bounds of {} are ahead in {}",
            listed(&names),
            counted(all.len(), "case")
        );
        return Vec::from_iter((!all.is_empty()).then_some(clause));
    }
    let clause = |contest: &Contest, leads: &[Lead]| {
        let names: Vec<_> = leads.iter().map(|lead| &lead.row.name).collect();
        let least = leads.iter().map(|lead| lead.least).fold(f64::MAX, f64::min);
        let is = if names.len() == 1 { "is" } else { "are" };
        format!(
            "{} {is} at least {}× as fast as {} at {}",
            listed(&names),
            factor(least),
            leads[0].over.name,
            contest.case
        )
    };
    let of_contest = |(contest, leads): &(&Contest, Vec<Lead>)| {
        let groups = leads.chunk_by(|a, b| a.over.name == b.over.name);
        groups.map(|leads| clause(contest, leads)).collect::<Vec<_>>()
    };
    all.iter().flat_map(of_contest).collect()
}

/// What faults did to acknowledged writes.
fn survival(rows: &[&Row]) -> String {
    let faults = || {
        rows.iter().flat_map(|row| {
            row.entry.repetitions().filter_map(move |r| Some((row, r.fault.as_ref()?.lost?)))
        })
    };
    let losers = distinct(faults().filter(|(_, lost)| *lost > 0).map(|(row, _)| &row.name));
    match faults().count() {
        0 => "No fault was followed by a readback".into(),
        _ if !losers.is_empty() => format!("{} lost acknowledged writes", listed(&losers)),
        all => format!("No acknowledged write was lost in {}", counted(all, "fault")),
    }
}

fn gate(rows: &[&Row]) -> String {
    let with = |wanted: fn(Status) -> bool| {
        distinct(rows.iter().filter(|row| wanted(row.entry.result().status)).map(|row| &row.name))
    };
    match (with(Status::is_failure), with(|status| status == Status::Qualified)) {
        (failed, _) if !failed.is_empty() => format!("{} did not pass the gate", listed(&failed)),
        (_, passed) if !passed.is_empty() => format!("{} passed the gate", listed(&passed)),
        _ => "No gate was run".into(),
    }
}

/// Whether the comparison is fair, in a sentence or two.
pub fn fairness(contests: &[Contest]) -> String {
    let rows = || contests.iter().flat_map(|contest| &contest.rows);
    let ranked = rows().filter(|row| row.rank().is_some()).count();
    let figures = rows().filter(|row| row.entry.rate().is_some()).count();
    let bounds = rows().filter(|row| row.entry.is_lower_bound()).count();
    let barred = rows().filter(|row| !row.obstacles().is_empty()).count() - bounds;
    let failed = rows().filter(|row| row.entry.result().status.is_failure()).count();
    let open = contests.iter().filter(|c| c.groups().count() > 0 && c.winners().count() == 0);
    let open = open.count();
    let outrun = |contest: &&Contest| {
        let rate = |row: &Row| row.entry.speed().map(|speed| speed.mean);
        let higher = |winner| contest.rows.iter().any(|row| rate(row) > rate(winner));
        contest.winners().any(higher)
    };
    let outrun = contests.iter().filter(outrun).count();
    let verb = |number, one, many| if number == 1 { one } else { many };
    let sentences = [
        Some(match ranked {
            0 => "Only results with equal work, guarantees, limits and hardware are ranked.".into(),
            _ => {
                "Results that are ranked together had equal work, guarantees, limits and hardware."
                    .to_owned()
            }
        }),
        (bounds > 0).then(|| {
            let figures = counted(bounds, "figure");
            format!(
                "In {figures} the client was the limit: the database is at least that fast, and \
                 has no rank."
            )
        }),
        (barred > 0).then(|| {
            let (figures, is) = (counted(figures, "figure"), verb(barred, "is", "are"));
            format!(
                "{barred} of {figures} {is} not comparable and {is} set aside, with the reason."
            )
        }),
        (outrun > 0).then(|| {
            let cases = counted(outrun, "case");
            format!("In {cases}, a figure that is not comparable is better than the winner's.")
        }),
        (open > 0).then(|| {
            format!("{} {} no clear winner.", counted(open, "case"), verb(open, "has", "have"))
        }),
        (failed > 0).then(|| format!("{} failed or did not run.", counted(failed, "result"))),
    ];
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// One sentence for each group of equals, or one that says why there is none.
pub fn verdicts(contest: &Contest) -> Vec<String> {
    let of_group = |group: &[Row]| match (Row::winner(group), group[1].behind()) {
        (Some(winner), Some(lead)) => {
            let (by, range) = (factor(lead.value), factor_interval(&lead));
            let (first, second) = (&winner.name, &group[1].name);
            let at = if winner.entry.offered_rate().is_some() { " at p99" } else { "" };
            format!(
                "{first} is {by}× as fast as {second}{at} ({} {range})",
                interval_name(Some(&lead))
            )
        }
        _ => {
            let level = group.iter().filter(|row| !row.is_beaten()).map(|row| &row.name);
            format!("Inconclusive between {}", listed(&level.collect::<Vec<_>>()))
        }
    };
    match (contest.cell.is_fault(), contest.cell.is_gate()) {
        (true, _) => return vec![survival(&contest.rows.iter().collect::<Vec<_>>())],
        (_, true) => return vec![gate(&contest.rows.iter().collect::<Vec<_>>())],
        _ => {}
    }
    let of_lead = |Lead { row, over, least }: Lead| {
        let at = if row.entry.offered_rate().is_some() { " at p99" } else { "" };
        format!("{} is at least {}× as fast as {}{at}", row.name, factor(least), over.name)
    };
    let ranked: Vec<String> =
        contest.leads().into_iter().map(of_lead).chain(contest.groups().map(of_group)).collect();
    if !ranked.is_empty() {
        return ranked;
    }
    let measured: Vec<&Row> = contest.rows.iter().filter(|r| r.entry.rate().is_some()).collect();
    let names = |row: &&Row| row.obstacles().iter().map(|found| found.name.clone()).collect();
    let shared = measured.iter().map(names).reduce(|a: BTreeSet<String>, b| &a & &b);
    vec![match shared.map(Vec::from_iter) {
        None if contest.rows.iter().any(|row| row.entry.step_seconds().is_some()) => {
            "Timed as a whole, and not ranked".into()
        }
        None => "No figures".into(),
        Some(_) if measured.len() == 1 => "No other figure to compare with".into(),
        Some(shared) if shared.is_empty() => "No winner: not comparable".into(),
        Some(shared) => format!("No winner: {}", listed(&shared)),
    }]
}

/// What stands beside a figure, and the interval that goes with it.
pub fn standing(row: &Row, contest: &Contest) -> (String, Option<String>) {
    match &row.place {
        Place::Ranked { behind: Some(ratio), .. } => {
            let words = match row.is_beaten() {
                true => format!("{}× slower", factor(ratio.value)),
                false => "inconclusive".into(),
            };
            (words, Some(factor_interval(ratio)))
        }
        Place::Ranked { .. } => {
            let won = contest.winners().any(|winner| std::ptr::eq(winner, row));
            let best =
                if row.entry.offered_rate().is_some() { "lowest p99" } else { "highest mean" };
            let best = if contest.may_be_outrun(row) { "first of the ranked" } else { best };
            (if won { "fastest ranked" } else { best }.into(), None)
        }
        Place::Aside(obstacles) => {
            let flags = row.entry.flags().into_iter().filter(|flag| *flag != Flag::ShortWindow);
            let first = obstacles.iter().take(1).map(|obstacle| obstacle.name.as_str());
            let names = distinct(first.chain(flags.map(|flag| -> &str { flag.name() }))).join(", ");
            (bound(&row.entry).map(|bound| format!("{bound}; ")).unwrap_or_default() + &names, None)
        }
        Place::NoThroughput if row.entry.step_seconds().is_some() => (flags(row).join(", "), None),
        Place::NoThroughput => (row.entry.result().status.to_string(), None),
    }
}

pub fn flags(row: &Row) -> Vec<&'static str> {
    row.entry.flags().into_iter().map(Flag::name).collect()
}

/// Everything that keeps a row from a rank or from a figure.
pub fn reasons(row: &Row) -> Vec<String> {
    let result = row.entry.result();
    let ending = result.reason.iter().map(|reason| format!("{}: {reason}", result.status));
    ending.chain(row.obstacles().iter().map(|obstacle| obstacle.detail.clone())).collect()
}

/// A cell's write guarantee, with its exceptions.
pub fn writes(record: &CellRecord) -> Option<String> {
    let excepted = record.unconfirmed.iter().map(|kind| format!(", except {kind}"));
    Some(record.guarantees.as_ref()?.write.to_string() + &excepted.collect::<String>())
}

/// An index's search parameter, with each value that a repetition chose.
pub fn effort<'a>(repetitions: impl Iterator<Item = &'a Repetition>) -> Option<String> {
    let all: Vec<_> = repetitions.filter_map(|repetition| repetition.recall.as_ref()).collect();
    let parameter = all.first()?.parameter.as_ref()?;
    let (exact, values): (Vec<_>, Vec<_>) = distinct(all.iter().filter_map(|recall| recall.effort))
        .into_iter()
        .partition(|&effort| effort == EXACT_EFFORT);
    let values: Vec<_> = values.iter().map(u32::to_string).collect();
    let approximate = (!values.is_empty()).then(|| format!("{parameter} {}", values.join(" / ")));
    let exact = exact.iter().map(|_| "an exact search through the filter's index".into());
    Some(approximate.into_iter().chain(exact).collect::<Vec<_>>().join(" / "))
}

/// What an approximate search found, and at what cost.
pub fn recall(repetitions: &[&Repetition]) -> Option<String> {
    let mean = |of: fn(&Repetition) -> Option<f64>| {
        Some(repetitions.iter().map(|r| of(r)).sum::<Option<f64>>()? / repetitions.len() as f64)
    };
    let (effort, recall) =
        (effort(repetitions.iter().copied())?, mean(|r| r.recall.as_ref()?.recall)?);
    let built = match mean(|r| r.seconds.index) {
        Some(seconds) => format!("in {} s", factor(seconds)),
        None => format!("by the load, in {} s", factor(mean(|r| r.seconds.load)?)),
    };
    Some(format!("recall {recall:.3} with {effort}; index built {built}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn factors_and_sizes_keep_their_significant_digits() {
        assert_eq!([0.0123, 1.234, 9.999, 123.4].map(factor), ["0.012", "1.23", "10.0", "123"]);
        let sizes = [512.0, 300.0 * 1048576.0, 4294967296.0].map(bytes);
        assert_eq!(sizes, ["0.5 KiB", "300 MiB", "4.0 GiB"]);
    }
}
