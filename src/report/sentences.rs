//! What `versus` found, in sentences.

use super::comparison::caveats as caveats_of;
use super::limits;
use super::table::count;
use super::words::{self, counted, distinct, factor, is_vague, listed, range};
use crate::analysis::{
    Answer, Bound, CasePair, Comparison, Entry, Ratio, Verdict, capacities, grouped,
};
use crate::model::{Flag, INVENTORY, Mode, Profile, WriteGuarantee};

/// With its cell, where there are several.
pub fn case_name(answer: &Answer, pair: &CasePair) -> String {
    match answer.pairs.iter().all(|other| other.cell == pair.cell) {
        true => pair.case.into(),
        false => format!("{} {}", pair.cell, pair.case),
    }
}

/// Each contender's result in a case, the baseline's first.
pub fn entries<'a>(case: &[CasePair<'a>]) -> impl Iterator<Item = &'a Entry<'a>> {
    case[0].sides[0].into_iter().chain(case.iter().filter_map(|pair| pair.sides[1]))
}

/// All verdicts in one line.
pub fn headline(answer: &Answer) -> String {
    // That outweighs any speed.
    let losers = answer.cases().flat_map(entries).filter(|entry| entry.lost_writes() > Some(0));
    let losers = listed(losers.map(|entry| &entry.result().target));
    if !losers.is_empty() {
        return format!("{losers} lost acknowledged writes");
    }
    if let [only] = &answer.pairs[..]
        && let Some(sentence) = speed(only)
    {
        return sentence;
    }
    let judged = answer.pairs.iter().filter(|pair| pair.verdict != Verdict::WithoutBaseline);
    let each = grouped(judged, |a, b| a.targets == b.targets);
    let agreeing = grouped(each, |a, b| {
        a.iter().map(|pair| pair.verdict).eq(b.iter().map(|pair| pair.verdict))
    });
    let of_contenders = |contenders: Vec<Vec<&CasePair>>| {
        let (is, has) = if contenders.len() == 1 { ("is", "has") } else { ("are", "have") };
        let alike = grouped(contenders[0].iter().copied(), |a, b| a.verdict == b.verdict);
        let clause = |same: &Vec<&CasePair>| {
            let verdict = match same[0].verdict {
                Verdict::Inconclusive => format!("{is} undecided"),
                Verdict::Failed | Verdict::Missing => format!("{has} no ratio"),
                verdict => format!("{is} {}", verdict.name().replace('-', " ")),
            };
            match (alike.len(), same.len()) {
                (1, _) => verdict,
                (_, 1 | 2) => format!(
                    "{verdict} at {}",
                    listed(same.iter().map(|pair| case_name(answer, pair)))
                ),
                (_, cases) => format!("{verdict} in {cases} cases"),
            }
        };
        let names = listed(contenders.iter().map(|pairs| pairs[0].targets[1]));
        format!("{names} {}", listed(alike.iter().map(clause)))
    };
    let each = agreeing.into_iter().map(of_contenders);
    match words::joined(each, "; ") {
        Some(all) => format!("Against {}, {all}", answer.contenders[0]),
        None => answer.contenders.join(" versus "),
    }
}

/// One for each ratio of a case, and one for each contender that has none.
pub fn sentences(case: &[CasePair]) -> Vec<String> {
    let mut all = Vec::from_iter(case[0].sides[0].and_then(without_speed));
    for pair in case {
        let compared = speed(pair).map(|speed| speed + &tail(pair).unwrap_or_default());
        all.extend(compared.or_else(|| {
            let entry = pair.sides[1]?;
            without_speed(entry).or_else(|| {
                let rate = words::throughput(entry, entry.total.as_ref()?);
                Some(format!(
                    "{} does {rate} a second, with no baseline to hold that against",
                    pair.targets[1]
                ))
            })
        }));
    }
    all.into_iter().map(|sentence| sentence.trim_end_matches('.').to_owned() + ".").collect()
}

/// For each contender, what limits it. After a search, also how much it can take.
pub fn causes(case: &[CasePair]) -> Vec<String> {
    let of = |entry: &Entry| {
        let searched = capacities([entry]).pop().filter(|_| entry.result().parameters.is_search());
        let sentence = searched.map(|found| limits::capacity(&found)).or(limits::limit(entry))?;
        Some(format!("{}: {sentence}.", entry.result().target))
    };
    entries(case).filter_map(of).collect()
}

/// Of lists of clients or of rates.
pub fn swept(answer: &Answer) -> Vec<String> {
    let all =
        answer.cases().flat_map(entries).filter(|entry| !entry.result().parameters.is_search());
    limits::capacities(&capacities(all)).into_iter().map(|line| line + ".").collect()
}

fn without_speed(entry: &Entry) -> Option<String> {
    let result = entry.result();
    let name = &result.target;
    let first_line = |text: &String| text.lines().next().unwrap_or_default().to_owned();
    if let Some(why) = &result.reason {
        return Some(format!("{name} has no figure ({}): {}", result.status, first_line(why)));
    }
    if let Some(error) = entry.record().errors.first() {
        return Some(format!("{name} has no ratio, after an error: {}", first_line(error)));
    }
    let silence =
        entry.unavailable_seconds().map(|s| format!(", and took none for {}", words::seconds(s)));
    match entry.step_seconds() {
        _ if entry.total.is_some() => None,
        Some(seconds) => Some(format!("{name} takes {}", words::seconds(seconds))),
        None => Some(format!("{name} lost no acknowledged write{}", silence.unwrap_or_default())),
    }
}

fn speed(pair: &CasePair) -> Option<String> {
    let comparison = pair.comparison.as_ref().ok()?;
    let ratio = comparison.ratio()?;
    let [a, b] = pair.targets;
    let is_by_p99 = pair.sides[0]?.is_judged_by_p99();
    let at = if is_by_p99 { " at p99" } else { "" };
    let (is, than) = match pair.sides[0]?.result().parameters.is_search() {
        true => ("has", format!("times the capacity of {a}")),
        false => ("is", format!("times as fast as {a}{at}")),
    };
    let times = format!("{} {than}{}", factor(ratio.value), range(ratio));
    let Some([low, high]) = ratio.interval() else {
        return Some(format!(
            "{b} {} {times} in one round, which decides nothing",
            if is == "is" { "was" } else { "had" }
        ));
    };
    let bounded = |side: &str, end: f64| {
        let doubt = match pair.verdict {
            Verdict::Inconclusive => " may be faster or slower: it",
            _ => "",
        };
        let measured = format!("{}, from {} to {}", factor(ratio.value), factor(low), factor(high));
        format!("{b}{doubt} {is} {side} {} {than} (measured {measured})", factor(end))
    };
    Some(match (pair.verdict, comparison.bound().filter(|_| !is_vague(ratio))) {
        (Verdict::NotComparable, _) => {
            let is = if comparison.is_open() == [false; 2] { is } else { "measured" };
            format!("{b} {is} {times}, but {}, so nobody wins", objection(pair, comparison)?)
        }
        (_, Some(Bound::AtLeast)) => bounded("at least", low),
        (_, Some(Bound::AtMost)) => bounded("at most", high),
        (Verdict::Faster, _) => format!("{b} {is} {times}"),
        (Verdict::Slower, _) => format!("{b} is slower, at {times}"),
        (Verdict::Alike, _) => {
            format!("{b} and {a} are alike{at}: the ratio is {}", words::with_interval(ratio))
        }
        _ if comparison.is_open() == [true; 2] => {
            format!("{b} measured {times}, but that says too little of either server for a verdict")
        }
        _ => format!("{b} may be faster or slower, at {times}"),
    })
}

/// Why B gets no verdict.
fn objection(pair: &CasePair, comparison: &Comparison) -> Option<String> {
    let [a, b] = pair.sides.map(|side| side.map(Entry::record));
    let records = [a?, b?];
    let writes = records.map(|record| record.guarantees.as_ref().map(|found| found.write));
    Some(match writes {
        [Some(a), Some(b)] if a != b && a.min(b) != WriteGuarantee::Unknown => {
            let how = match (a, b) {
                (_, WriteGuarantee::NotFlushed) => "promises less",
                (WriteGuarantee::NotFlushed, _) => "promises more",
                _ => "promises something else",
            };
            format!("{how} (its writes are {b}, against {a})")
        }
        _ if records.iter().any(|record| record.runtime == Some(Mode::Embedded)) => {
            "only one runs inside the client, free of a server's limits".into()
        }
        _ => format!("they differ ({})", comparison.reasons().join("; ")),
    })
}

/// What follows the speed, where that is not itself the p99.
fn tail(pair: &CasePair) -> Option<String> {
    // A search holds both to one p99.
    let ratio = pair
        .p99_ratio()
        .filter(|_| pair.sides[0].is_some_and(|a| a.result().parameters.pace.is_none()))?;
    let [low, high] = ratio.interval().filter(|_| !is_vague(ratio))?;
    let is_subject = matches!(pair.verdict, Verdict::Faster | Verdict::Slower);
    let whose = if is_subject {
        ", and its p99".into()
    } else {
        format!("; the p99 of {}", pair.targets[1])
    };
    let percent = |ratio: f64| format!("{:.0}%", 100.0 * (ratio - 1.0).abs());
    // A client that was at its limit has a part in the latency too.
    let [may_be_higher, may_be_lower] = pair.comparison.as_ref().ok()?.is_open();
    let (is_lower, is_higher) = (high < 1.0 && !may_be_higher, low > 1.0 && !may_be_lower);
    Some(match ratio.value {
        value if is_lower && low > 0.05 => {
            format!("{whose} is {} lower ({} to {})", percent(value), percent(high), percent(low))
        }
        value if is_higher && high < 2.0 => {
            format!("{whose} is {} higher ({} to {})", percent(value), percent(low), percent(high))
        }
        value if is_lower || is_higher => {
            format!("{whose} is {} times as high{}", factor(value), range(ratio))
        }
        _ => format!(
            "{whose} is not sure to differ (measured {} to {} times)",
            factor(low),
            factor(high)
        ),
    })
}

/// Each once, with the contenders and the cases that it concerns.
pub fn caveats(answer: &Answer) -> Vec<String> {
    let each = answer.pairs.iter().flat_map(|pair| {
        caveats_of(pair).into_iter().flat_map(move |(names, what)| {
            names.into_iter().map(move |name| (what.clone(), name, pair))
        })
    });
    let line = |same: Vec<(String, &str, &CasePair)>| {
        let names = distinct(same.iter().map(|found| found.1));
        let whom = |name: &&str| {
            let cases = distinct(
                same.iter()
                    .filter(|found| found.1 == *name)
                    .map(|found| case_name(answer, found.2)),
            );
            let measured = answer.cases().filter(|case| case[0].comparison.is_ok()).count();
            if cases.len() >= measured {
                name.to_string()
            } else {
                format!("{name} ({})", cases.join(", "))
            }
        };
        format!("{}: {}", listed(names.iter().map(whom)), same[0].0)
    };
    let mut all: Vec<String> = grouped(each, |a, b| a.0 == b.0).into_iter().map(line).collect();
    let steady = |entry: &&Entry| entry.result().parameters.profile != Profile::Smoke;
    let records = answer.cases().flat_map(entries).filter(steady).map(Entry::record);
    let untested = records.filter_map(|record| Some((words::untested(record)?, &record.target)));
    for same in grouped(untested, |a, b| a.0 == b.0) {
        let names = listed(same.iter().map(|(_, target)| target));
        all.push(format!("{names}: no flush control: {}", same[0].0));
    }
    let mut tails =
        answer.cases().flat_map(entries).filter_map(|entry| entry.total.as_ref()?.latency.as_ref());
    if tails.any(|latency| latency.has_few_beyond(99)) {
        all.push(
            "a p99 with a * has fewer than ten samples beyond it; raise --duration or --operations"
                .into(),
        );
    }
    if answer.cases().flat_map(entries).any(|entry| entry.flags().contains(&Flag::ShortWindow)) {
        all.push("short turns on new servers show nothing of checkpoints or of ageing; raise --duration and --records for those".into());
    }
    all
}

pub fn minutes(seconds: f64) -> String {
    match seconds.round() as u64 {
        seconds @ ..90 => format!("{seconds} s"),
        seconds @ ..600 if seconds % 60 > 0 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} min", count(seconds / 60)),
    }
}

/// How the run went, and what it would take to settle the rest.
pub fn sureness(answer: &Answer) -> Vec<String> {
    let rounds = answer.rounds();
    let took =
        format!("{} of whole turns in {}", counted(rounds, "round"), minutes(answer.seconds));
    let has_intervals = answer
        .pairs
        .iter()
        .filter_map(CasePair::ratio)
        .any(|ratio: Ratio| ratio.interval().is_some());
    let hold = if has_intervals {
        " All intervals of speed hold together with 95% confidence, and so do those of p99."
    } else {
        ""
    };
    let mut all = vec![format!("{took}.{hold}")];
    let open: Vec<_> = answer.pairs.iter().filter(|pair| !answer.is_settled(pair)).collect();
    let needed = open.iter().map(|pair| answer.rounds_needed(pair)).collect::<Option<Vec<_>>>();
    let names = match open.len() {
        0 => return all,
        1..=3 => listed(
            open.iter().map(|pair| format!("{} at {}", pair.targets[1], case_name(answer, pair))),
        ),
        many => format!("{many} ratios"),
    };
    let more = match needed.and_then(|all| all.into_iter().max()) {
        Some(needed) if needed <= INVENTORY.bounds.repetitions as usize => {
            let each = answer.seconds / rounds.max(1) as f64;
            let budget = (each * (needed + 2) as f64 / 60.0).ceil();
            let longer = minutes(each * needed.saturating_sub(rounds) as f64);
            let option = match answer.versus.budget_seconds {
                Some(_) => format!("--budget {budget}min"),
                None => format!("--repetitions {needed}"),
            };
            format!("That needs about {longer} longer: try {option}.")
        }
        _ if rounds < 2 => "That needs more rounds.".into(),
        _ => format!(
            "At this noise that needs over {} rounds: raise --duration, or ask for less.",
            INVENTORY.bounds.repetitions
        ),
    };
    let gate = if answer.gate.is_some() { ", or against the threshold" } else { "" };
    all.push(format!("Not settled to {}%{gate}: {names}. {more}", answer.versus.precision_percent));
    all
}
