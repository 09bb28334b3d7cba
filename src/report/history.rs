//! A history and its changes in words.

use super::table::microseconds;
use super::words::{counted, factor, joined, rate};
use crate::analysis::{Change, Figure, History, Moment};

/// Its revision, its label or its time.
pub fn moment_name(Moment { plan, .. }: &Moment) -> String {
    let is_hash = |text: &str| text.len() >= 40 && text.bytes().all(|c| c.is_ascii_hexdigit());
    match plan.revision.as_ref().or(plan.label.as_ref()) {
        Some(name) if is_hash(name) => format!("{name:.10}"),
        Some(name) => name.clone(),
        None => format!("{:.19}", plan.created_at.replace('T', " ")),
    }
}

pub fn name(history: &History) -> String {
    history.moments[0].entry.result().name()
}

pub fn figure_name(figure: Figure) -> String {
    match figure {
        Figure::Throughput => "throughput".into(),
        Figure::P99 => "p99".into(),
        Figure::Against(baseline) => format!("speed against {baseline}"),
    }
}

pub fn value(figure: Figure, value: f64) -> String {
    match figure {
        Figure::Throughput => rate(value),
        Figure::P99 => microseconds(value.round() as u64),
        Figure::Against(_) => factor(value),
    }
}

/// A ratio as a change: `−15%`.
pub fn percent(ratio: f64) -> String {
    let percent = 100.0 * (ratio - 1.0);
    let sign = if percent < 0.0 { '−' } else { '+' };
    format!("{sign}{:.*}%", usize::from(percent.abs() < 9.95), percent.abs())
}

/// `postgres doc/rf1 update: throughput fell by 15% (12% to 18%) at 1a2b`
fn clause(history: &History, Change { moments: [_, after], ratio, .. }: &Change) -> String {
    let verb = if ratio.value < 1.0 { "fell" } else { "rose" };
    let size = |ratio: f64| percent(ratio).replace(['−', '+'], "");
    let mut ends = ratio.interval().unwrap_or([ratio.value; 2]);
    if ratio.value < 1.0 {
        ends.reverse();
    }
    let [least, most] = ends.map(size);
    format!(
        "{}: {} {verb} by {} ({least} to {most}) at {}",
        name(history),
        figure_name(history.figure),
        size(ratio.value),
        moment_name(&history.moments[*after]),
    )
}

/// A sentence or two for each change.
pub fn changes(history: &History) -> Vec<String> {
    let sentence = |change: &Change| {
        let [from, to] = change.levels.map(|level| value(history.figure, level));
        let before = moment_name(&history.moments[change.moments[0]]);
        let others = change.differences.iter().map(|found| {
            format!("{} ({:.40} to {:.40})", found.what, found.values[0], found.values[1])
        });
        let others =
            joined(others, ", ").map(|others| format!(" These changed with it: {others}."));
        format!(
            "{}, from {from} to {to}. The run before was {before}.{}",
            clause(history, change),
            others.unwrap_or_default()
        )
    };
    history.changes.iter().map(sentence).chain(stray(history).map(|said| said + ".")).collect()
}

fn stray(history: &History) -> Option<String> {
    let (moment, ratio) = history.stray?;
    Some(format!(
        "{}: {} is {} at {}, the latest run, which is too soon to call a change",
        name(history),
        figure_name(history.figure),
        percent(ratio),
        moment_name(&history.moments[moment]),
    ))
}

/// What counts against its values, and the runs that have none.
pub fn caveats(history: &History) -> Option<String> {
    let lacking = history.moments.iter().filter(|moment| moment.value.is_none()).count();
    let all = history.caveats().into_iter().chain((lacking > 0).then_some(("no figure", lacking)));
    let all = all.map(|(name, runs)| format!("{name} in {}", counted(runs, "run")));
    joined(all, "; ").map(|all| format!("Caveats: {all}."))
}

pub fn headline(histories: &[History]) -> String {
    let all = histories.iter().flat_map(|of| of.changes.iter().map(move |change| (of, change)));
    let all: Vec<_> = all.collect();
    let time =
        |(of, change): &&(&History, &Change)| of.moments[change.moments[1]].plan.created_at.clone();
    let runs = histories.iter().map(|of| of.moments.len()).max().unwrap_or(0);
    match all.iter().max_by_key(time) {
        None if !histories.iter().any(History::can_show_a_change) => {
            "There are too few runs with a figure to find a change".into()
        }
        None => histories
            .iter()
            .find_map(stray)
            .unwrap_or(format!("No change found in {}", counted(runs, "run"))),
        Some((history, change)) if all.len() == 1 => clause(history, change),
        Some((history, change)) => {
            format!("{} changes. The latest is {}", all.len(), clause(history, change))
        }
    }
}
