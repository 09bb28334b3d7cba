//! A reproduction, case by case, ending in its verdict.

use super::table::{Field, Table, number, text};
use super::words::{factor, lines, with_interval};
use crate::analysis::{ReproducedRatio, Reproduction, Sameness};
use crate::model::Agreement;

/// Of its cases, and after `versus` of its ratios.
pub fn tables(Reproduction { cases, ratios, .. }: &Reproduction) -> Vec<Table> {
    let rows = cases.iter().map(|case| {
        let interval = case.ratio.and_then(|ratio| ratio.interval_at(0.95));
        let reason = case.reason.as_ref().map_or(String::new(), |reason| format!(": {reason}"));
        [
            text("case", case.name.clone()),
            text("counts", case.work.map(|[counts, _]| counts.to_string())),
            text("digests", case.work.map(|[_, digests]| digests.to_string())),
            number("added repetitions", (case.added > 0).then(|| case.added.to_string())),
            number("speed now/then", case.ratio.map(|ratio| factor(ratio.value))),
            number("95% interval", interval.map(|ends| ends.map(factor).join("–"))),
            text("verdict", ratios.is_empty().then(|| format!("{}{reason}", case.verdict))),
        ]
    });
    let all: [Table; 2] = [rows.collect(), ratios.iter().map(against_baseline).collect()];
    all.into_iter().filter(|table| !table.0.is_empty()).collect()
}

pub fn reproduction(found: &Reproduction) -> String {
    let Reproduction { cases, ratios, differences, verdict } = found;
    let mut text = Vec::from_iter(tables(found).iter().map(Table::aligned)).join("\n");
    let work = || cases.iter().filter_map(|case| case.work);
    if work().any(|work| work.contains(&Sameness::NotFixed)) {
        text += "\nWhat is not fixed depends on timing, and differs between honest runs.\n";
    }
    let are = if differences.is_empty() { "are alike." } else { "differ:" };
    text += &format!("\nThe machines and conditions {are}\n");
    text += &lines(differences.iter().map(|difference| format!("  {difference}")));

    let is_same = |found: &Sameness| matches!(found, Sameness::Identical | Sameness::Absent);
    let identical = work().filter(|work| work.iter().all(is_same)).count();
    let (what, verdicts): (_, Vec<_>) = match ratios.is_empty() {
        true => ("speed", cases.iter().map(|case| case.verdict).collect()),
        false => ("the ratio", ratios.iter().map(|ratio| ratio.verdict).collect()),
    };
    let agreeing = verdicts.iter().filter(|verdict| **verdict == Agreement::Consistent).count();
    text +=
        &format!("\nCounts and digests are identical in {identical} of {} cases; ", cases.len());
    text + &format!("{what} is comparable and agrees in {agreeing}.\nVerdict: {verdict}\n")
}

fn against_baseline(found: &ReproducedRatio) -> [Field; 4] {
    let [then, now] = found.ratios.map(|ratio| ratio.map(with_interval));
    let reason = found.reason.map_or(String::new(), |reason| format!(": {reason}"));
    [
        text("against the baseline", found.name.clone()),
        number("then", then),
        number("now", now),
        text("verdict", format!("{}{reason}", found.verdict)),
    ]
}
