//! Numbers and short phrases, the same on a page, in Markdown and in a terminal.

use std::collections::BTreeMap;

use super::table::{count, microseconds};
pub use crate::analysis::distinct;
use crate::analysis::{Bracket, Entry, Performance, Ratio};
use crate::evidence::{Problems, Verification};
use crate::model::{
    CaseResult, CellRecord, EXACT_EFFORT, FlushOutcome, INVENTORY, Latency, Parameters, Status,
    WriteGuarantee, one_line,
};

/// The inventory writes N for the records, and M for the operations of one lane.
pub fn with_sizes(about: &str, result: &CaseResult) -> String {
    let work = &result.parameters;
    let each = INVENTORY.family(result.cell.family).each();
    let words = about.split(' ').map(|word| match word {
        "N" => count(work.records),
        "M" => count(work.lane.unwrap_or(work.operations) / each),
        word => word.into(),
    });
    Vec::from_iter(words).join(" ")
}

/// With two significant digits at least.
pub fn rate(per_second: f64) -> String {
    match per_second {
        100.0.. => count(per_second.round() as u64),
        1e-9..1.0 => format!("{per_second:.*}", (1.0 - per_second.log10().floor()) as usize),
        _ => format!("{per_second:.1}"),
    }
}

/// Marked if it is only a lower bound. At an offered rate, it is the latency that the client spoils.
pub fn throughput(entry: &Entry, of: &Performance) -> String {
    let mark = if entry.is_lower_bound() && !entry.is_judged_by_p99() { "≥" } else { "" };
    format!("{mark}{}", rate(of.per_second.mean))
}

/// How the database's own throughput or p99 relates to one that the client held back.
pub fn bound(entry: &Entry) -> Option<&'static str> {
    let bound = if entry.is_judged_by_p99() { "at most" } else { "at least" };
    entry.is_lower_bound().then_some(bound)
}

pub fn rate_interval(of: &Performance) -> Option<String> {
    of.per_second.interval_95.map(|[low, high]| format!("{}–{}", rate(low), rate(high)))
}

pub fn bracket(Bracket { held, failed, .. }: Bracket) -> String {
    count(held) + &failed.map_or(" or more".into(), |failed| format!("–{}", count(failed)))
}

/// `percent` is 50, 95 or 99.
pub fn percentile(latency: &Latency, percent: u8) -> String {
    let us = match percent {
        50 => latency.p50,
        95 => latency.p95,
        _ => latency.p99,
    };
    microseconds(us) + if latency.has_few_beyond(percent) { "*" } else { "" }
}

pub fn mean_microseconds(us: f64) -> String {
    microseconds(us.round() as u64)
}

pub fn seconds(seconds: f64) -> String {
    format!("{} s", factor(seconds))
}

pub fn factor(value: f64) -> String {
    let decimals = [99.95, 9.995, 0.0995].into_iter().filter(|edge| value < *edge).count();
    format!("{value:.decimals$}")
}

pub fn factor_interval(ratio: Ratio) -> Option<String> {
    ratio.interval().map(|[low, high]| format!("{}–{}", factor(low), factor(high)))
}

/// After two or three rounds an interval may have a dozen digits, and none of them tells anything.
pub fn is_vague(ratio: Ratio) -> bool {
    ratio.interval().is_some_and(|[low, high]| low < 1.0 && high > 1.0 && high / low > 1e4)
}

/// ` (1.60 to 2.00)`, or nothing for a single round.
pub fn range(ratio: Ratio) -> String {
    match ratio.interval() {
        None => String::new(),
        Some(_) if is_vague(ratio) => " (very unsure)".into(),
        Some([low, high]) => format!(" ({} to {})", factor(low), factor(high)),
    }
}

pub fn with_interval(ratio: Ratio) -> String {
    factor(ratio.value) + &range(ratio)
}

/// `95% interval`, or the stricter one of a run with several paired comparisons.
pub fn interval_name(ratio: Option<Ratio>) -> String {
    format!("{}% interval", (ratio.map_or(0.95, |ratio| ratio.confidence) * 1e4).round() / 100.0)
}

pub fn bytes(bytes: f64) -> String {
    let mut units = [(30, "GiB"), (20, "MiB")].into_iter();
    let (shift, unit) = units.find(|unit| bytes >= f64::from(1 << unit.0)).unwrap_or((10, "KiB"));
    let value = bytes / f64::from(1 << shift);
    format!("{value:.*} {unit}", usize::from(value < 9.95))
}

pub fn counted(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", count(number as u64), if number == 1 { "" } else { "s" })
}

/// `a`, `a and b`, `a, b and c`.
pub fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items = distinct(items.into_iter().map(|item| item.to_string()));
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// Without repeats. Absent if there is nothing to join.
pub fn joined(items: impl IntoIterator<Item = impl ToString>, between: &str) -> Option<String> {
    let items = distinct(items.into_iter().map(|item| item.to_string()));
    (!items.is_empty()).then(|| items.join(between))
}

/// Each stays one line, whatever a stranger wrote into it.
pub fn lines(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| one_line(&line) + "\n").collect()
}

pub fn named(problems: &Problems) -> String {
    lines(problems.iter().map(|(name, what)| format!("{name}: {what}")))
}

pub fn signer(found: &Verification) -> String {
    key(found.fingerprint.as_deref().unwrap_or_default(), found.principal.as_ref())
}

/// With what vouches for it.
pub fn key(fingerprint: &str, principal: Option<&String>) -> String {
    match principal {
        Some(principal) => format!("{principal} ({fingerprint})"),
        None => format!("{fingerprint}, for which nothing vouches without --signers"),
    }
}

/// As `listed`, but of a long list only the start.
pub fn some_of(items: impl IntoIterator<Item = impl ToString>) -> String {
    const SHOWN: usize = 4;
    let mut items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.len() > SHOWN + 1 {
        let more = items.split_off(SHOWN).len();
        items.push(format!("{} more", count(more as u64)));
    }
    listed(items)
}

pub fn tally(statuses: impl Iterator<Item = Status>) -> String {
    let mut counts = BTreeMap::new();
    statuses.for_each(|status| *counts.entry(status).or_insert(0) += 1);
    counts.iter().map(|(status, count)| format!("{count} {status}")).collect::<Vec<_>>().join(", ")
}

pub fn server(record: &CellRecord) -> Option<String> {
    record.server.as_ref()?.version.split(" on ").next().map(String::from)
}

/// A cell's write guarantee, with what it rests on and its exceptions.
pub fn writes(record: &CellRecord) -> Option<String> {
    let excepted = record.unconfirmed.iter().map(|kind| format!(", except {kind}"));
    let write = record.guarantees.as_ref()?.write;
    let counts = record.flush_control.as_ref().and_then(|of| of.writes_by_copies.as_ref());
    let ground = match (record.flush_outcome(), write.copies()) {
        (FlushOutcome::Failed, _) => " (failed its test)",
        _ if write == WriteGuarantee::Unknown => "",
        (FlushOutcome::Passed, 3) if counts.is_some_and(|counts| counts.len() < 4) => {
            " (tested for two copies)"
        }
        (FlushOutcome::Passed, 1..) => " (tested)",
        _ => " (from the settings)",
    };
    Some(format!("{write}{ground}{}", excepted.collect::<String>()))
}

/// Why a promised flush was not tested.
pub fn untested(record: &CellRecord) -> Option<&str> {
    record.flush_control.as_ref().filter(|_| record.has_untested_flush())?.reason.lines().next()
}

pub fn effort(entry: &Entry) -> Option<String> {
    let (parameter, efforts) = entry.efforts()?;
    let name = |effort| match effort {
        EXACT_EFFORT => "an exact search through the filter's index".into(),
        _ => format!("{parameter} {effort}"),
    };
    joined(efforts.into_iter().map(name), " / ")
}

/// The profile and the sizes of some cases. A size that differs between them is left out.
pub fn sizes(entries: &[&Entry]) -> Option<String> {
    let all: Vec<Parameters> = entries.iter().map(|entry| entry.result().work()).collect();
    let profiles = joined(all.iter().map(|of| of.profile), " / ")?;
    let custom = if all.iter().any(|of| of.custom) { " (custom)" } else { "" };
    // A session's steps differ, and its first has the sizes of the whole.
    let is_session = all[0].lane.is_some();
    let shared = |noun, of: fn(&Parameters) -> u64| {
        let is_same = is_session || all.iter().all(|other| of(other) == of(&all[0]));
        (is_same && of(&all[0]) > 0).then(|| counted(of(&all[0]) as usize, noun))
    };
    let time = |of: &Parameters| match of.window_seconds() {
        Some(seconds) => Some(format!("{} s a rate", (seconds * 100.0).round() / 100.0)),
        None => Some(format!("{} each", humantime::format_duration(of.timed()?))),
    };
    let planned = |entry: &&Entry| match entry.result().parameters.rounds {
        true => entry.repetitions().count(),
        false => {
            // A reproduction may have added some.
            let each = entry.parts.iter().map(|part| part.result);
            each.map(|of| of.repetitions.len().max(of.parameters.repetitions as usize)).sum()
        }
    };
    let sizes = [
        shared("record", |of| of.records),
        shared("operation", |of| of.timed().map_or(of.lane.unwrap_or(of.operations), |_| 0)),
        shared("client", |of| of.clients.into()),
        joined(entries.iter().map(|entry| counted(planned(entry), "repetition")), " / "),
        joined(all.iter().filter_map(time), " / "),
    ];
    let lanes = if is_session { "; operations and clients are a lane's" } else { "" };
    Some(format!("{profiles}{custom}: {}{lanes}", joined(sizes.into_iter().flatten(), ", ")?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_their_significant_digits() {
        let rates = [0.0, 1.0 / 21.0, 0.5, 1.0, 99.0, 1234.5].map(rate);
        assert_eq!(rates, ["0.0", "0.048", "0.50", "1.0", "99.0", "1,235"]);
        assert_eq!([0.0123, 1.234, 9.999, 123.4].map(factor), ["0.012", "1.23", "10.0", "123"]);
        let sizes = [512.0, 300.0 * 1048576.0, 4294967296.0].map(bytes);
        assert_eq!(sizes, ["0.5 KiB", "300 MiB", "4.0 GiB"]);
    }
}
