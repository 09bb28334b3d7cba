//! What cases found, as tables and sentences, the same on a page, in Markdown and in a terminal.

use super::limits;
use super::table::{Table, count, microseconds, number, text};
use super::words::{self, bytes, joined, listed, mean_microseconds, percentile, rate};
use crate::analysis::{Bracket, Entry, Performance};
use crate::model::{
    Fault, FaultKind, Flag, Parameters, Repetition, Status, Traffic, Trend, Vectors,
};

const HOP: &str =
    "the p50 of an empty request to the driver, with as many clients; it is never subtracted";

/// An entry under the name that tells it from the others in its table: its case, or its target.
pub struct NamedEntry<'a> {
    pub name: &'a str,
    pub entry: &'a Entry<'a>,
    pub rank: Option<String>,
    pub standing: Option<String>,
}

/// Throughput and latency, the parts of an open loop's latency, and each script's statements.
pub fn tables(head: &str, rows: &[NamedEntry]) -> Vec<Table> {
    let mut all = vec![figures(head, rows), arrivals(head, rows)];
    all.extend(rows.iter().map(statements));
    all.retain(|table| !table.0.is_empty() && rows.iter().any(|row| row.entry.total.is_some()));
    all
}

fn figures(head: &str, rows: &[NamedEntry]) -> Table {
    let line = |row: &NamedEntry, kind: Option<&str>, of: Option<&Performance>| {
        let entry = row.entry;
        let whole = |value: Option<String>| value.filter(|_| kind.is_none());
        let latency = of.and_then(|of| of.latency.as_ref());
        let took = entry.step_seconds().map(|seconds| format!("in {}", words::seconds(seconds)));
        let otherwise = took.unwrap_or(entry.result().status.to_string());
        [
            text(head, kind.map_or(row.name.into(), |kind| format!("  {kind}"))),
            number("rank", whole(row.rank.clone())),
            number("ops/s", of.map_or(otherwise, |of| words::throughput(entry, of))),
            number("95% interval", of.and_then(words::rate_interval)),
            number("highest rate", whole(entry.bracket().map(words::bracket))),
            number("p50", latency.map(|latency| percentile(latency, 50))),
            number("p95", latency.map(|latency| percentile(latency, 95))),
            number("p99", latency.map(|latency| percentile(latency, 99))),
            number("max", latency.map(|latency| microseconds(latency.max))),
            number("hop", whole(entry.hop_us().map(mean_microseconds))),
            text("limit", whole(entry.cause().map(|cause| cause.limit.kind.to_string()))),
            text("standing", whole(row.standing.clone())),
            text("flags", whole(of.and(joined(entry.flags(), " ")))),
        ]
    };
    let mut lines = Vec::new();
    for row in rows {
        lines.push(line(row, None, row.entry.total.as_ref()));
        lines.extend(row.entry.mix().map(|(kind, of)| line(row, Some(kind), Some(of))));
    }
    lines.into_iter().collect()
}

fn arrivals(head: &str, rows: &[NamedEntry]) -> Table {
    let line = |NamedEntry { name, entry, .. }: &NamedEntry| {
        let open = entry.open.as_ref()?;
        let outcomes = entry.total.as_ref()?.outcomes;
        Some([
            text(head, name.to_string()),
            number("arrivals", count(outcomes.attempted)),
            number("rejected", count(outcomes.rejected)),
            number("unfinished", count(outcomes.unfinished)),
            number("service p50", percentile(&open.service_us, 50)),
            number("service p99", percentile(&open.service_us, 99)),
            number("lag p50", percentile(&open.lag_us, 50)),
            number("lag p99", percentile(&open.lag_us, 99)),
            text("rate", if open.sustained { "sustained" } else { "not sustained" }.to_owned()),
        ])
    };
    rows.iter().filter_map(line).collect()
}

fn statements(row: &NamedEntry) -> Table {
    let lines = row.entry.statements().into_iter().map(|time| {
        [
            text(&format!("statements of {}", row.name), format!("{}:{}", time.script, time.line)),
            number("runs", count(time.count)),
            number("mean", time.mean_us.map(mean_microseconds)),
            number("max", time.max_us.map(microseconds)),
            text("text", time.text),
        ]
    });
    lines.collect()
}

/// What the marks and heads in those tables mean, as far as they occur.
pub fn legend(entries: &[&Entry]) -> Vec<[String; 2]> {
    let any = |wanted: fn(&Entry) -> bool| entries.iter().any(|entry| wanted(entry));
    let few = |entry: &Entry| {
        entry.kinds.values().flat_map(|of| &of.latency).any(|l| !l.few_samples.is_empty())
    };
    let is_open = any(|entry| entry.open.is_some());
    let fault_note = fault_note(entries.iter().copied());
    let all = [
        (any(few), ["*", "fewer than ten samples lie beyond this percentile"]),
        (
            is_open,
            ["service", "from sending to the answer; latency runs from the time that was due"],
        ),
        (any(|entry| entry.hop_us().is_some()), ["hop", HOP]),
        (is_open, ["lag", "how late the harness itself sent"]),
        (fault_note.is_some(), ["fault", fault_note.unwrap_or_default()]),
    ];
    let notes =
        all.into_iter().filter(|(occurs, _)| *occurs).map(|(_, note)| note.map(String::from));
    let searches = entries.iter().filter_map(|entry| nearest(&entry.result().parameters));
    words::distinct(searches).into_iter().map(|what| ["search".into(), what]).chain(notes).collect()
}

/// What the faults among these do not show. Beside a power cut, a kill needs no warning.
pub fn fault_note<'a>(entries: impl Iterator<Item = &'a Entry<'a>>) -> Option<&'static str> {
    let made = entries.filter(|entry| entry.faults().next().is_some());
    let kinds = made.filter_map(|entry| entry.result().parameters.fault());
    kinds.max_by_key(|kind| *kind == FaultKind::PowerCut).map(FaultKind::note)
}

/// What the tables do not hold, each after the row's name.
pub fn sentences(NamedEntry { name, entry, .. }: &NamedEntry) -> Vec<String> {
    let mut lines = Vec::from_iter(entry.bracket().map(search));
    lines.extend(limits::limit(entry));
    lines.extend(entry.mean(|repetition| repetition.overlap).map(|share| {
        let share = 100.0 * share;
        format!(
            "each lane ran under concurrent writes, and all lanes ran for {share:.0}% of the time"
        )
    }));
    lines.extend(recall(entry));
    let scans = entry.result().query_plans.iter().filter(|(_, plan)| !plan.uses_index);
    lines.extend(scans.map(|(kind, _)| format!("the server's plan for {kind} uses no index")));
    let is_short_round =
        entry.result().parameters.rounds && entry.flags().contains(&Flag::ShortWindow);
    let is_single = entry.repetitions().count() == 1;
    for (number, repetition) in (1..).zip(entry.repetitions()) {
        let prefix = if is_single { String::new() } else { format!("repetition {number}: ") };
        // Dozens of short rounds have no trend worth a line each.
        let long = repetition.trend.iter().filter(|_| !is_short_round);
        let own = repetition.fault.iter().flat_map(|made| [Some(fault(made)), copies(made)]);
        let own = own.flatten().chain(long.filter_map(trend));
        lines.extend(own.map(|line| format!("{prefix}{line}")));
    }
    if let Some(first) =
        entry.repetitions().next().filter(|_| entry.result().status == Status::Qualified)
    {
        lines.extend(entry.result().cell.is_gate().then(|| gate(first)));
        lines.extend(workflow(entry, first));
        lines.extend(entry.traffic().map(traffic));
    }
    lines.into_iter().map(|line| format!("{name}: {line}")).collect()
}

fn search(Bracket { held, failed, lagged, p99_limit_us }: Bracket) -> String {
    let above = match (failed, lagged) {
        (Some(rate), _) => format!("{} does not", count(rate)),
        (_, Some(rate)) => format!("at {} the harness lagged too much to tell", count(rate)),
        _ => "no higher rate was tried".into(),
    };
    format!(
        "{} a second holds with a p99 within {}; {above}",
        count(held),
        microseconds(p99_limit_us)
    )
}

/// What was searched, where that is not what the family's description says.
pub fn nearest(of: &Parameters) -> Option<String> {
    let Vectors { dimensions, metric, k } = of.vectors?;
    let (whose, queries) = match &of.data {
        Some(data) => {
            ("a file's", format!(" ({} more are queries)", count(Vectors::held_out(data.records))))
        }
        None => ("the generated", String::new()),
    };
    Some(format!(
        "The {} nearest, by {metric}, among {} of {whose} vectors of {}{queries}",
        count(k.into()),
        count(of.records),
        words::counted(dimensions as usize, "dimension")
    ))
}

fn recall(entry: &Entry) -> Option<String> {
    let built = match entry.mean(|r| r.seconds.index) {
        Some(seconds) => format!("in {}", words::seconds(seconds)),
        None => format!("by the load, in {}", words::seconds(entry.seconds_to_search()?)),
    };
    Some(format!(
        "recall {:.3} with {}; index built {built}",
        entry.recall()?,
        words::effort(entry)?
    ))
}

fn fault(fault: &Fault) -> String {
    let silent =
        fault.unavailable_seconds.map(|s| format!("unavailable for {}", words::seconds(s)));
    let recovery = fault.recovery_seconds.map(|s| format!(", recovered in {}", words::seconds(s)));
    format!(
        "{} writes acknowledged, {}, {} unknown; {} hit; {}{}",
        count(fault.acknowledged),
        fault.lost.map_or("not read back".into(), |lost| format!("{} lost", count(lost))),
        count(fault.unknown),
        listed(&fault.nodes),
        silent.unwrap_or("writes did not resume".into()),
        recovery.unwrap_or_default()
    )
}

fn copies(fault: &Fault) -> Option<String> {
    let counts = fault.writes_by_copies.as_ref()?;
    let on = |(copies, writes): (usize, &u64)| {
        let place = match copies {
            0 => "no copy",
            1 => "one copy",
            2 if counts.len() == 3 => "at least two copies",
            2 => "two copies",
            _ => "all three",
        };
        (*writes > 0).then(|| format!("{} on {place}", count(*writes)))
    };
    let all = joined(counts.iter().enumerate().rev().filter_map(on), ", ")?;
    Some(format!("of the writes acknowledged before the cut, it left {all}"))
}

fn trend(trend: &Trend) -> Option<String> {
    let change = |what: &str, ends: Option<[f64; 2]>, show: fn(f64) -> String| {
        let [first, last] = ends?;
        let percent = 100.0 * (last / first - 1.0);
        Some(format!("{what} {} to {} ({percent:+.0}%)", show(first), show(last)))
    };
    let all = [
        change("ops/s", trend.per_second, rate),
        change("mean latency", trend.mean_us, mean_microseconds),
        change("server memory", trend.bytes(|sample| sample.servers_bytes), bytes),
        change("runner memory", trend.bytes(|sample| sample.runner_bytes), bytes),
    ];
    Some(format!("first to last fifth: {}", joined(all.into_iter().flatten(), ", ")?))
}

fn gate(repetition: &Repetition) -> String {
    let kinds = repetition.operations.iter();
    let kinds =
        listed(kinds.map(|(kind, done)| format!("{} {kind}", count(done.outcomes.acknowledged))));
    let records = count(repetition.readback.as_ref().map_or(0, |read| read.records));
    let copies = repetition.final_readbacks().count();
    format!("passed, with {kinds} operations, and {records} records on each of {copies} copies")
}

fn workflow(entry: &Entry, first: &Repetition) -> Option<String> {
    let facts = first.workflow.as_ref()?;
    let (least, mean) = entry.least_and_mean_us(None)?;
    let times = format!("min {}, mean {}", microseconds(least), mean_microseconds(mean));
    let before = count(facts.instances_at_start);
    Some(format!("{times}; pg_durable {}, with {before} instances at the start", facts.version))
}

fn traffic(seen: Traffic) -> String {
    let [requests, connections, peak, sent, received] = [
        seen.requests,
        seen.new_connections,
        seen.peak_concurrency,
        seen.request_bytes,
        seen.response_bytes,
    ]
    .map(count);
    format!(
        "{requests} HTTP requests on {connections} new connections, at most {peak} at once; {sent} bytes in, {received} out"
    )
}
