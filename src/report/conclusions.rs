//! Verdicts in words, the same on a page, in Markdown and in a terminal.

use std::collections::BTreeSet;

use super::limits;
use super::words::{self, counted, distinct, factor, factor_interval, joined, listed};
use crate::analysis::{self, Capacity, Comparison, Contest, Entry, Ratio, Standing, wins};
use crate::model::{Flag, Status};

/// The most wins and leads that the headline names one by one.
const NAMED_WINS: usize = 4;

pub fn capacities<'a>(contests: &'a [Contest<'a>]) -> Vec<Capacity<'a>> {
    analysis::capacities(contests.iter().flat_map(|contest| &contest.rows).map(|row| &row.entry))
}

pub fn headline(contests: &[Contest]) -> String {
    let rows: Vec<&Standing> = contests.iter().flat_map(|contest| &contest.rows).collect();
    let is_one_target = rows.iter().all(|row| row.name == rows[0].name);
    // A lost write outweighs any capacity.
    let has_lost = rows.iter().any(|row| row.entry.lost_writes() > Some(0));
    if let Some(capacity) =
        limits::headline(&capacities(contests), is_one_target).filter(|_| !has_lost)
    {
        return capacity;
    }
    let ranked = contests.iter().filter(|contest| contest.groups().count() > 0).count();
    let wins = wins(contests);
    let led: Vec<_> = contests.iter().filter(|contest| !leads(contest).is_empty()).collect();
    let is_few = contests.iter().all(|contest| contest.cell == contests[0].cell)
        && wins.iter().map(|(_, cases)| cases.len()).sum::<usize>() + led.len() <= NAMED_WINS;
    let mut clauses = Vec::new();
    if is_few {
        for contest in led {
            clauses.extend(leads(contest).iter().map(|lead| format!("{lead} at {}", contest.case)));
        }
    } else if !led.is_empty() {
        let names = listed(rows.iter().filter(|row| row.lead.is_some()).map(|row| &row.name));
        clauses
            .push(format!("lower bounds of {names} are ahead in {}", counted(led.len(), "case")));
    }
    for (index, (target, cases)) in wins.iter().enumerate() {
        let won = cases.len();
        let ranked = counted(ranked, "ranked case");
        clauses.push(match (index, is_few) {
            (0, true) => format!("{target} is fastest at {}", listed(cases)),
            (_, true) => format!("{target} at {}", listed(cases)),
            (0, false) => format!("{target} is fastest in {won} of {ranked}"),
            (_, false) => format!("{target} in {won}"),
        });
    }
    match distinct(rows.iter().map(|row| &row.name)).as_slice() {
        _ if !clauses.is_empty() => format!("Among comparable results, {}", clauses.join("; ")),
        _ if rows.iter().all(|row| row.entry.total.is_none()) => {
            untimed(&rows).unwrap_or("No case gave a throughput".into())
        }
        [only] => alone(&rows).unwrap_or(format!("{only} on its own: nothing to rank")),
        _ if ranked == 0 => "No winner: no two of these results are comparable".into(),
        _ => "No winner: among comparable results, none is sure to be fastest".into(),
    }
}

/// One figure, with its cause.
fn alone(rows: &[&Standing]) -> Option<String> {
    let [Standing { name, entry, .. }] = rows else { return None };
    let rate = words::throughput(entry, entry.total.as_ref()?);
    let cause = entry.cause().filter(|cause| cause.is_known())?;
    Some(format!("{name} does {rate} a second; {}", limits::cause(entry, &cause, None)))
}

/// Those that the headline does not give in full.
pub fn capacity_lines(contests: &[Contest]) -> Vec<String> {
    let headline = headline(contests);
    let all = limits::capacities(&capacities(contests)).into_iter();
    all.filter(|line| *line != headline).map(|line| line + ".").collect()
}

/// What faults did to acknowledged writes, or who passed the gate.
fn untimed(rows: &[&Standing]) -> Option<String> {
    let names = |wanted: &dyn Fn(&Entry) -> bool| {
        let names = listed(rows.iter().filter(|row| wanted(&row.entry)).map(|row| &row.name));
        Some(names).filter(|names| !names.is_empty())
    };
    let faults =
        rows.iter().flat_map(|row| row.entry.faults()).filter(|f| f.lost.is_some()).count();
    let at_gate = |entry: &Entry| entry.result().cell.is_gate().then_some(entry.result().status);
    let sentences = [
        names(&|entry| entry.lost_writes() > Some(0)).map(|of| of + " lost acknowledged writes"),
        (faults > 0)
            .then(|| format!("No acknowledged write was lost in {}", counted(faults, "fault"))),
        names(&|e| at_gate(e).is_some_and(Status::is_failure))
            .map(|of| of + " did not pass the gate"),
        names(&|e| at_gate(e) == Some(Status::Qualified)).map(|of| of + " passed the gate"),
    ];
    sentences.into_iter().flatten().next()
}

/// Whether the comparison is fair, in a sentence or two.
pub fn fairness(contests: &[Contest]) -> String {
    let rows = |wanted: fn(&&Standing) -> bool| {
        contests.iter().flat_map(|c| &c.rows).filter(wanted).count()
    };
    let cases = |wanted: fn(&&Contest) -> bool| contests.iter().filter(wanted).count();
    let bounds = rows(|row| row.entry.is_lower_bound());
    let aside = rows(|row| !row.caveats.is_empty() && !row.entry.is_lower_bound());
    let outrun = cases(|contest| contest.has_better_than_winner());
    let open = cases(|contest| contest.groups().count() > 0 && contest.winners().count() == 0);
    let failed = rows(|row| row.entry.result().status.is_failure());
    let mut text =
        "Only results with equal work, guarantees, limits and hardware are ranked together."
            .to_owned();
    for (number, noun, what) in [
        (
            bounds,
            "figure",
            "the client was the limit: the database is at least that fast, and has no rank",
        ),
        (aside, "result", "the figure is not comparable, and is set aside with the reason"),
        (outrun, "case", "a figure that is not comparable is better than the winner's"),
        (open, "case", "there is no clear winner"),
        (failed, "result", "the case failed or did not run"),
    ] {
        text.extend((number > 0).then(|| format!(" In {}, {what}.", counted(number, noun))));
    }
    text
}

fn at_p99(entry: &Entry) -> &'static str {
    if entry.is_judged_by_p99() { " at p99" } else { "" }
}

fn times_as_fast(row: &Standing, ratio: Ratio, other: &str) -> String {
    let name = words::interval_name(Some(ratio));
    let interval = factor_interval(ratio).map_or(String::new(), |ends| format!(" ({name} {ends})"));
    format!(
        "{} is {}× as fast as {other}{}{interval}",
        row.name,
        factor(ratio.value),
        at_p99(&row.entry)
    )
}

pub fn at_least(name: &str, least: f64, other: &str) -> String {
    format!("{name} is at least {}× as fast as {other}", factor(least))
}

fn leads(contest: &Contest) -> Vec<String> {
    let lead = |row: &Standing| {
        let (over, least) = row.lead.as_ref()?;
        Some(at_least(&row.name, *least, over) + at_p99(&row.entry))
    };
    contest.rows.iter().filter_map(lead).collect()
}

/// A sentence for each lead and each group of equals, or one that says why there is none. Then one
/// for each target that took turns with a baseline.
pub fn verdicts(contest: &Contest) -> Vec<String> {
    let mut all = leads(contest);
    for group in contest.groups() {
        all.push(match group[1].behind.filter(|_| group[1..].iter().all(Standing::is_beaten)) {
            Some(lead) => times_as_fast(&group[0], lead, &group[1].name),
            None => {
                let level = group.iter().filter(|row| !row.is_beaten()).map(|row| &row.name);
                format!("Inconclusive between {}", listed(level))
            }
        });
    }
    if all.is_empty() {
        all.push(unranked(contest));
    }
    let paired = |row: &Standing| {
        let (baseline, comparison): &(String, Comparison) = row.against_baseline.as_ref()?;
        let verdict = comparison.verdict().name().replace('-', " ");
        Some(format!("In turns, {}: {verdict}", times_as_fast(row, comparison.ratio()?, baseline)))
    };
    all.into_iter().chain(contest.rows.iter().filter_map(paired)).collect()
}

fn unranked(contest: &Contest) -> String {
    let names = |row: &Standing| row.caveats.iter().map(|caveat| caveat.name.clone()).collect();
    match contest.measured().map(names).reduce(|a: BTreeSet<String>, b| &a & &b) {
        None if contest.rows.iter().any(|row| row.entry.step_seconds().is_some()) => {
            "Timed as a whole, and not ranked".into()
        }
        None => untimed(&Vec::from_iter(&contest.rows)).unwrap_or("No figures".into()),
        Some(_) if contest.measured().count() == 1 => "No other figure to compare with".into(),
        Some(shared) if shared.is_empty() => "No winner: not comparable".into(),
        Some(shared) => format!("No winner: {}", listed(shared)),
    }
}

/// What stands beside a figure, and the interval that goes with it.
pub fn standing(row: &Standing) -> (String, Option<String>) {
    let entry = &row.entry;
    let words = match (row.rank, row.behind) {
        (_, Some(ratio)) if row.is_beaten() => format!("{}× slower", factor(ratio.value)),
        (_, Some(_)) => "inconclusive".into(),
        (Some(_), _) if row.is_winner => "fastest ranked".into(),
        (Some(_), _) if row.may_be_outrun => "first of the ranked".into(),
        (Some(_), _) if entry.is_judged_by_p99() => "lowest p99".into(),
        (Some(_), _) => "highest mean".into(),
        _ if entry.total.is_none() && entry.step_seconds().is_none() => {
            entry.result().status.to_string()
        }
        _ => {
            let flags = entry.flags().into_iter().filter(|flag| *flag != Flag::ShortWindow);
            let first = row.caveats.first().map(|caveat| caveat.name.clone());
            let names = joined(first.into_iter().chain(flags.map(|flag| flag.to_string())), ", ");
            words::bound(entry).map_or(String::new(), |bound| format!("{bound}; "))
                + &names.unwrap_or_default()
        }
    };
    (words, row.behind.and_then(factor_interval).or(entry.bracket().map(words::bracket)))
}

/// Everything that keeps a row from a rank or from a figure.
pub fn reasons(row: &Standing) -> Vec<String> {
    let result = row.entry.result();
    let ending = result.reason.iter().map(|reason| format!("{}: {reason}", result.status));
    ending.chain(row.caveats.iter().map(|caveat| caveat.detail.clone())).collect()
}
