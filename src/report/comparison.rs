//! What `compare` prints: a table for a person, or JSON.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::conclusions::at_least;
use super::results::legend;
use super::table::{Table, number, text};
use super::words::{self, counted, distinct, factor, factor_interval, joined, lines};
use crate::analysis::{CasePair, Comparison, Entry, Gate};
use crate::model::{Flag, Thresholds, one_line};

/// `sources` says what A and B are, and who signed them.
pub fn comparison(sources: &[String], pairs: &[CasePair], gate: Option<&Gate>) -> String {
    let mut text = format!("{}\n{}", lines(sources.to_vec()), paired(pairs));
    text += &legend(&Vec::from_iter(pairs.iter().flat_map(|pair| pair.sides).flatten()));
    text += &listing("Caveats:", &distinct(pairs.iter().flat_map(caveat_lines)));
    let notes = distinct(pairs.iter().flat_map(|pair| pair.notes.clone()));
    text += &listing("These differences bar nothing (A against B):", &notes);
    let tally = distinct(pairs.iter().map(|pair| pair.verdict)).into_iter().map(|verdict| {
        let number = pairs.iter().filter(|pair| pair.verdict == verdict).count();
        format!("{number} {}", verdict.name().replace('-', " "))
    });
    text += &format!("{}: {}.\n", counted(pairs.len(), "case"), Vec::from_iter(tally).join(", "));
    text + &gate.map_or(String::new(), |found| format!("\n{}", gate_text(found)))
}

/// What the gate says, and the cases for which it says so.
pub fn gate_words(gate: &Gate) -> (String, Vec<String>) {
    let Thresholds { percent, p99_percent } = gate.thresholds;
    let limits = [percent.map(|p| format!("{p}%")), p99_percent.map(|p| format!("{p}% at p99"))];
    let limits = words::listed(limits.into_iter().flatten());
    let verdict = match gate.exit_status() {
        0 => format!("Passed: no case is worse by more than {limits}"),
        1 => format!("FAILED the threshold of {limits}"),
        _ => format!("Cannot tell whether the threshold of {limits} holds"),
    };
    (verdict, [&gate.objections[..], &gate.doubts].concat())
}

pub fn gate_text(gate: &Gate) -> String {
    let (verdict, cases) = gate_words(gate);
    if cases.is_empty() { verdict + ".\n" } else { listing(&(verdict + ":"), &cases) }
}

/// A table for each two targets, and an empty line after it.
pub fn paired(pairs: &[CasePair]) -> String {
    let of_group = |group: &[CasePair]| {
        let [a, b] = group[0].targets.map(one_line);
        let is_paired = group.iter().any(CasePair::is_paired);
        let how = if is_paired { "; they took turns, and the ratios are paired" } else { "" };
        format!("A is {a}, B is {b}{how}\n{}\n", ratios(group).aligned())
    };
    pairs.chunk_by(|a, b| a.targets == b.targets).map(of_group).collect()
}

pub fn listing(heading: &str, items: &[String]) -> String {
    let items = lines(items.iter().map(|item| format!("  {item}")));
    if items.is_empty() { items } else { format!("{heading}\n{items}\n") }
}

fn ratios(pairs: &[CasePair]) -> Table {
    let interval = words::interval_name(pairs.iter().find_map(CasePair::ratio));
    let line = |pair: &CasePair| {
        let rates = pair.sides.map(|side| Some(words::throughput(side?, side?.total.as_ref()?)));
        let brackets = pair.sides.map(|side| side?.bracket().map(words::bracket));
        let tails = pair
            .sides
            .map(|side| Some(words::percentile(side?.total.as_ref()?.latency.as_ref()?, 99)));
        let mut verdict = pair.verdict.name().replace('-', " ");
        if pair.ratio().is_some() && pair.sides[0].is_some_and(Entry::is_judged_by_p99) {
            verdict += " at p99";
        }
        verdict.extend(reason(pair).map(|reason| format!(": {reason}")));
        let flags: BTreeSet<Flag> =
            pair.sides.into_iter().flatten().flat_map(Entry::flags).collect();
        let untold = flags.into_iter().filter(|flag| !verdict.contains(flag.name()));
        verdict += &untold.map(|flag| format!(" ({flag})")).collect::<String>();
        [
            text("case", format!("{} {}", pair.cell, pair.case)),
            number("A ops/s", rates[0].clone()),
            number("B ops/s", rates[1].clone()),
            number("A highest rate", brackets[0].clone()),
            number("B highest rate", brackets[1].clone()),
            number("A p99", tails[0].clone()),
            number("B p99", tails[1].clone()),
            number("B/A", pair.ratio().map(|ratio| factor(ratio.value))),
            number(&interval, pair.ratio().and_then(factor_interval)),
            number("p99 B/A", pair.p99_ratio().map(words::with_interval)),
            text("B is", verdict),
        ]
    };
    pairs.iter().map(line).collect()
}

fn reason(pair: &CasePair) -> Option<String> {
    let comparison = match &pair.comparison {
        Ok(comparison) => comparison,
        Err(why) => return Some(why.clone()),
    };
    let of_a = comparison.least_lead(0).map(|least| at_least("A", least, "B"));
    let of_b = comparison.least_lead(1).map(|least| at_least("B", least, "A"));
    joined(comparison.reasons().into_iter().chain(of_a).chain(of_b), "; ")
}

/// What stands beside the verdict on two contenders, each with whom it concerns.
pub fn caveats<'a>(pair: &CasePair<'a>) -> Vec<(Vec<&'a str>, String)> {
    let found = pair.comparison.iter().flat_map(|comparison| &comparison.contenders);
    let all = found.flat_map(|contenders| &contenders.caveats);
    let whom =
        |side: Option<usize>| side.map_or(pair.targets.to_vec(), |side| vec![pair.targets[side]]);
    all.map(|(side, caveat)| (whom(*side), caveat.detail.clone())).collect()
}

fn caveat_lines(pair: &CasePair) -> Vec<String> {
    let line = |(names, what)| format!("{}: {what}", words::listed(names));
    caveats(pair).into_iter().map(line).collect()
}

pub fn comparison_json(sources: &[String], pairs: &[CasePair], gate: Option<&Gate>) -> Value {
    let side = |target: &str, entry: Option<&Entry>| {
        let total = entry.and_then(|entry| entry.total.as_ref());
        json!({
            "target": target,
            "runs": entry.map(Entry::runs).unwrap_or_default(),
            "status": entry.map(|entry| entry.result().status),
            "flags": entry.map(Entry::flags).unwrap_or_default(),
            "write_guarantee": entry.and_then(|entry| Some(entry.record().guarantees.as_ref()?.write)),
            "flush_control": entry.map(|entry| entry.record().flush_outcome()),
            "per_second": total.map(|total| &total.per_second),
            "latency_us": total.map(|total| &total.latency),
            "highest_rate": entry.and_then(Entry::bracket).map(|found| (found.held, found.failed)),
        })
    };
    let case = |pair: &CasePair| {
        let ratio = pair.ratio();
        json!({
            "cell": pair.cell,
            "case": pair.case,
            "a": side(pair.targets[0], pair.sides[0]),
            "b": side(pair.targets[1], pair.sides[1]),
            "ratio": ratio.map(|ratio| ratio.value),
            "interval": ratio.and_then(|ratio| ratio.interval()),
            "interval_95": ratio.and_then(|ratio| ratio.interval_at(0.95)),
            "p99_ratio": pair.p99_ratio().map(|ratio| ratio.value),
            "p99_interval": pair.p99_ratio().and_then(|ratio| ratio.interval()),
            "bound": pair.comparison.as_ref().ok().and_then(Comparison::bound),
            "caveats": caveat_lines(pair),
            "paired": pair.is_paired(),
            "verdict_confidence": ratio.map(|ratio| ratio.confidence),
            "verdict": pair.verdict.name(),
            "reason": reason(pair),
            "notes": pair.notes,
        })
    };
    let threshold = gate.map(|gate| {
        json!({
            "percent": gate.thresholds.percent,
            "p99_percent": gate.thresholds.p99_percent,
            "passed": gate.exit_status() == 0,
            "objections": gate.objections,
            "doubts": gate.doubts,
        })
    });
    let cases: Vec<Value> = pairs.iter().map(case).collect();
    json!({ "sources": sources, "cases": cases, "threshold": threshold })
}
