//! A reproduction, case by case, ending in its verdict.

use super::table::{Table, number, text};
use super::words::{factor, lines};
use crate::analysis::{Agreement, Reproduction, Sameness};

pub fn reproduction(Reproduction { cases, differences, verdict }: &Reproduction) -> String {
    let rows = cases.iter().map(|case| {
        let interval = case.ratio.and_then(|ratio| ratio.interval_at(0.95));
        let reason = case.reason.as_ref().map_or(String::new(), |reason| format!(": {reason}"));
        [
            text("case", case.name.clone()),
            text("counts", case.work.map(|[counts, _]| counts.to_string())),
            text("digests", case.work.map(|[_, digests]| digests.to_string())),
            number("speed now/then", case.ratio.map(|ratio| factor(ratio.value))),
            number("95% interval", interval.map(|ends| ends.map(factor).join("–"))),
            text("verdict", format!("{}{reason}", case.verdict)),
        ]
    });
    let mut text = rows.collect::<Table>().aligned();
    let work = || cases.iter().filter_map(|case| case.work);
    if work().any(|work| work.contains(&Sameness::NotFixed)) {
        text += "\nWhat is not fixed depends on timing, and differs between honest runs.\n";
    }
    let are = if differences.is_empty() { "are alike." } else { "differ:" };
    text += &format!("\nThe machines and conditions {are}\n");
    text += &lines(differences.iter().map(|difference| format!("  {difference}")));

    let is_same = |found: &Sameness| matches!(found, Sameness::Identical | Sameness::Absent);
    let identical = work().filter(|work| work.iter().all(is_same)).count();
    let agreeing = cases.iter().filter(|case| case.verdict == Agreement::Consistent).count();
    text +=
        &format!("\nCounts and digests are identical in {identical} of {} cases; ", cases.len());
    text + &format!("speed is comparable and agrees in {agreeing}.\nVerdict: {verdict}\n")
}
