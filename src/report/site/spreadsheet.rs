//! Every figure as CSV: a line for each result, then one for each kind of operation in a mix.

use anyhow::Result;

use crate::analysis::{Contest, History, Performance, Ratio, Standing};
use crate::model::{Counter, one_line};
use crate::report::conclusions::reasons;
use crate::report::history::figure_name;
use crate::report::words::{self, joined};

pub fn csv(contests: &[Contest]) -> Result<String> {
    let mut lines = Vec::new();
    for row in contests.iter().flat_map(|contest| &contest.rows) {
        lines.push(line(row, None, row.entry.total.as_ref()));
        lines.extend(row.entry.mix().map(|(kind, of)| line(row, Some(kind), Some(of))));
    }
    written(&lines)
}

/// A line for each run in each history.
pub fn history_csv(histories: &[History]) -> Result<String> {
    let mut lines = Vec::new();
    for history in histories {
        for (at, moment) in history.moments.iter().enumerate() {
            let result = moment.entry.result();
            let level = history.levels.iter().rfind(|(start, _)| *start <= at);
            let step = history.changes.iter().find(|of| of.moments[1] == at).map(|of| of.ratio);
            let interval = step.and_then(|step| step.interval());
            lines.push(vec![
                ("cell", text(&result.cell)),
                ("case", text(&result.case)),
                ("target", text(&result.target)),
                ("run", text(&result.run)),
                ("started", text(&moment.plan.created_at)),
                ("revision", optional(moment.plan.revision.as_ref())),
                ("label", optional(moment.plan.label.as_ref())),
                ("status", text(result.status)),
                ("flags", optional(joined(moment.entry.flags(), " "))),
                ("figure", text(figure_name(history.figure))),
                ("value", number(moment.value)),
                ("level", number(level.map(|(_, level)| *level))),
                ("step", number(step.map(|step| step.value))),
                ("step_low", number(interval.map(|[low, _]| low))),
                ("step_high", number(interval.map(|[_, high]| high))),
            ]);
        }
    }
    written(&lines)
}

fn written(lines: &[Vec<(&str, String)>]) -> Result<String> {
    // Quoted, text stays in one cell even where a spreadsheet splits at semicolons.
    let style = csv::QuoteStyle::NonNumeric;
    let mut writer = csv::WriterBuilder::new().quote_style(style).from_writer(Vec::new());
    if let Some(first) = lines.first() {
        writer.write_record(first.iter().map(|(head, _)| head))?;
    }
    for line in lines {
        writer.write_record(line.iter().map(|(_, value)| value))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// Heads and values. What was not measured is empty.
fn line(
    row: &Standing,
    kind: Option<&str>,
    of: Option<&Performance>,
) -> Vec<(&'static str, String)> {
    let entry = &row.entry;
    let result = entry.result();
    // A rank and the servers' use belong to the case as a whole.
    let whole = |value: String| if kind.is_none() { value } else { String::new() };
    let interval = of.and_then(|of| of.per_second.interval_95);
    let latency = of.and_then(|of| of.latency.as_ref());
    let open = entry.open.as_ref().filter(|_| kind.is_none());
    let paired = row.against_baseline.as_ref().map(|(_, comparison)| comparison);
    let paired_ratio = paired.and_then(|comparison| comparison.ratio());
    let end = |ratio: Option<Ratio>, end: usize| {
        whole(number(ratio.and_then(|r| Some(r.interval()?[end]))))
    };
    vec![
        ("cell", text(&result.cell)),
        ("case", text(&result.case)),
        ("target", text(&result.target)),
        ("operation", text(kind.unwrap_or("all"))),
        ("status", text(result.status)),
        ("group", whole(optional(row.group.map(|group| group + 1)))),
        ("rank", whole(optional(row.rank))),
        ("winner", whole(optional(row.rank.map(|_| row.is_winner)))),
        ("per_second", number(of.map(|of| of.per_second.mean))),
        ("per_second_low", number(interval.map(|[low, _]| low))),
        ("per_second_high", number(interval.map(|[_, high]| high))),
        ("repetitions", optional(of.map(|of| of.per_second.count))),
        ("times_slower", whole(number(row.behind.map(|ratio| ratio.value)))),
        ("times_slower_low", end(row.behind, 0)),
        ("times_slower_high", end(row.behind, 1)),
        ("p50_us", optional(latency.map(|latency| latency.p50))),
        ("p95_us", optional(latency.map(|latency| latency.p95))),
        ("p99_us", optional(latency.map(|latency| latency.p99))),
        ("max_us", optional(latency.map(|latency| latency.max))),
        ("few_samples", optional(latency.map(|latency| latency.few_samples.join(" ")))),
        ("under_concurrent_writes", optional(kind.and(of).map(|of| of.is_lane))),
        ("lane_overlap", whole(number(entry.mean(|repetition| repetition.overlap)))),
        ("step_seconds", number(entry.step_seconds())),
        ("server_cpus_busy", whole(number(entry.server_cpus()))),
        ("server_memory_bytes", whole(number(entry.server_memory_bytes().map(f64::round)))),
        ("profile", text(result.parameters.profile)),
        ("custom", text(result.parameters.custom)),
        ("records", text(result.work().records)),
        ("operations", text(result.work().operations)),
        ("clients", text(result.parameters.clients)),
        ("runtime", optional(entry.record().runtime)),
        ("write_guarantee", optional(entry.record().guarantees.as_ref().map(|found| found.write))),
        ("flags", optional(joined(entry.flags(), " "))),
        ("reason", text(reasons(row).join("; "))),
        ("runs", text(entry.runs().join(" "))),
        ("label", optional(joined(entry.parts.iter().filter_map(|part| part.label), "; "))),
        ("offered_per_second", optional(open.and(result.work().pace).map(|pace| pace.rate))),
        ("sustained", optional(open.map(|open| open.sustained))),
        ("service_p50_us", optional(open.map(|open| open.service_us.p50))),
        ("service_p99_us", optional(open.map(|open| open.service_us.p99))),
        ("lag_p99_us", optional(open.map(|open| open.lag_us.p99))),
        ("recall", whole(number(entry.recall()))),
        ("search_parameter", whole(optional(words::effort(entry)))),
        ("index_seconds", whole(number(entry.mean(|repetition| repetition.seconds.index)))),
        ("lost_writes", optional(entry.lost_writes())),
        ("unavailable_seconds", number(entry.unavailable_seconds())),
        ("recovery_seconds", number(entry.mean(|r| r.fault.as_ref()?.recovery_seconds))),
        ("bound", optional(words::bound(entry).map(|bound| bound.replace(' ', "-")))),
        ("acknowledged", optional(of.map(|of| of.outcomes.acknowledged))),
        ("rejected", optional(of.map(|of| of.outcomes.rejected))),
        ("unfinished", optional(of.map(|of| of.outcomes.unfinished))),
        ("highest_rate_low", whole(optional(entry.bracket().map(|ends| ends.held)))),
        ("highest_rate_high", whole(optional(entry.bracket().and_then(|ends| ends.failed)))),
        ("paired_ratio", whole(number(paired_ratio.map(|ratio| ratio.value)))),
        ("paired_ratio_low", end(paired_ratio, 0)),
        ("paired_ratio_high", end(paired_ratio, 1)),
        ("paired_verdict", whole(optional(paired.map(|found| found.verdict().name())))),
        ("ratio_confidence", whole(number(row.behind.or(paired_ratio).map(|r| r.confidence)))),
        ("flush_control", text(entry.record().flush_outcome())),
        ("limit", whole(optional(entry.cause().map(|cause| cause.limit.kind)))),
        ("log_bytes_per_operation", whole(number(entry.per_operation(Counter::LogBytes)))),
        ("log_flushes_per_operation", whole(number(entry.per_operation(Counter::LogFlushes)))),
        ("revision", optional(entry.parts[0].revision)),
    ]
}

fn number(value: Option<f64>) -> String {
    optional(value.map(|value| (value * 1e4).round() / 1e4))
}

fn optional(value: Option<impl ToString>) -> String {
    value.map(text).unwrap_or_default()
}

/// An apostrophe keeps a spreadsheet from taking text for a formula.
fn text(value: impl ToString) -> String {
    let text = one_line(&value.to_string());
    let formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if formula { format!("'{text}") } else { text }
}
