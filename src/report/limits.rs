//! What limits a server and how much it can take, in sentences.

use super::table::{count, microseconds};
use super::words::{self, bytes, counted, distinct, joined, listed};
use crate::analysis::{Along, Background, Cache, Capacity, Cause, Entry, LEVEL, Point};
use crate::model::{Counter, LimitKind, Mode, Share};

/// A wait below this share is not worth a word.
const NOTABLE: f64 = 0.1;
/// The most capacities that a headline names.
const NAMED: usize = 3;

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// To stand before a share of the time.
pub fn doing(share: Share) -> &'static str {
    match share {
        Share::ClientCpu => "client CPU busy",
        Share::ClientStarved => "client kept from its CPU",
        Share::ServerCpu => "server CPU busy",
        Share::Running => "running in the server",
        Share::RowLock => "waiting for row locks",
        Share::Lock => "waiting for other locks",
        Share::Flush => "waiting for the log's flush",
        Share::DiskRead => "waiting for reads from disk",
        Share::Replication => "waiting for a follower",
        Share::OtherWait => "waiting for something else",
    }
}

/// `the limit is …`, with its evidence. `at` says under which load that was seen.
pub fn cause(entry: &Entry, Cause { limit, rivals, .. }: &Cause, at: Option<String>) -> String {
    let name = match limit.kind {
        LimitKind::Client => "the client",
        LimitKind::ServerCpu => "the server's CPU",
        LimitKind::Flush => "flushing",
        LimitKind::DiskRead => "reading from disk",
        LimitKind::Lock => "locking",
        LimitKind::Replication => "replication",
        LimitKind::RoundTrip => "the round trip, so add clients",
        LimitKind::Unknown => "unknown",
    };
    let is_cpu = |share: Share| matches!(share, Share::ClientCpu | Share::ServerCpu);
    let shown = limit.shares.iter().filter(|(share, size)| match limit.evidence {
        Some(evidence) => evidence == **share,
        None => is_cpu(**share) || **size >= NOTABLE,
    });
    let seen = joined(
        shown.map(|(share, size)| match (limit.evidence, share) {
            (Some(_), Share::ClientCpu | Share::ServerCpu) => format!("busy {}", percent(*size)),
            (Some(_), Share::ClientStarved) => format!("kept from its CPU {}", percent(*size)),
            _ => format!("{} {}", doing(*share), percent(*size)),
        }),
        ", ",
    );
    let is_unseen =
        entry.record().runtime == Some(Mode::Url) && !limit.shares.contains_key(&Share::ServerCpu);
    let evidence = match (limit.kind, seen) {
        _ if !rivals.is_empty() => format!("the repetitions differ, with {}", listed(rivals)),
        (_, None) => "too short to tell".into(),
        (LimitKind::Client, _) if limit.evidence.is_none() => "it fell behind its schedule".into(),
        (LimitKind::Unknown, Some(seen)) if is_unseen => {
            format!("{seen} of the time; the server's CPU cannot be seen")
        }
        (_, Some(seen)) => format!("{seen} of the time"),
    };
    // A rate that is kept up is its own limit on throughput.
    let on = if at.is_none() && is_kept_up(entry) { " on latency" } else { "" };
    let at = at.map(|load| format!("at {load}, ")).unwrap_or_default();
    format!("the limit{on} is {name} ({at}{evidence})")
}

fn is_kept_up(entry: &Entry) -> bool {
    entry.is_judged_by_p99() && entry.open.as_ref().is_some_and(|open| open.sustained)
}

/// Of a case on its own. A search has its capacity instead.
pub fn limit(entry: &Entry) -> Option<String> {
    let found = entry.cause().filter(|_| !entry.result().parameters.is_search())?;
    let tells = found.is_known() || !found.limit.shares.is_empty() && !is_kept_up(entry);
    tells.then(|| cause(entry, &found, None))
}

/// `up to 4 clients keep p99 under 10 ms, at 5,100 a second`.
fn reach(Capacity { along, p99_us, held, beyond, .. }: &Capacity) -> String {
    let rate = |at: &Point| at.per_second.map(words::rate).unwrap_or_default();
    let Some(limit) = p99_us.map(round_microseconds) else {
        let at = held.unwrap_or_default();
        let clients = load(*along, at.load);
        return match beyond.and_then(|next| next.per_second) {
            Some(_) => format!(
                "throughput levels off with {clients}, at {} a second: more add under {}",
                rate(&at),
                percent(LEVEL)
            ),
            None => format!(
                "throughput is highest with {clients}, the most that have a figure, at {} a second",
                rate(&at)
            ),
        };
    };
    let Some(held) = held else {
        let first = beyond.unwrap_or_default();
        let lowest = load(*along, first.load);
        let why = match first.p99_us {
            _ if first.is_unsustained => format!("{lowest} are not sustained"),
            Some(p99) => format!("at {lowest} it is {}", microseconds(p99)),
            None => format!("at {lowest} there is no figure"),
        };
        return format!("not even the lowest load keeps p99 under {limit}: {why}");
    };
    let keep = if held.load == 1 { "keeps" } else { "keep" };
    let at = if *along == Along::Clients {
        format!(", at {} a second", rate(held))
    } else {
        String::new()
    };
    let few = if held.has_few_samples { " (by few samples)" } else { "" };
    let how = if beyond.is_some() { "up to" } else { "at least" };
    format!("{how} {} {keep} p99 under {limit}{few}{at}", load(*along, held.load))
}

fn load(along: Along, load: u64) -> String {
    match along {
        Along::Clients => counted(load as usize, "client"),
        Along::Rate => format!("{} a second", count(load)),
    }
}

/// As the user wrote it: 10 ms, and not 10.0 ms.
fn round_microseconds(us: u64) -> String {
    let (size, unit) = [(1e6, "s"), (1e3, "ms")]
        .into_iter()
        .find(|unit| us as f64 >= unit.0)
        .unwrap_or((1.0, "µs"));
    format!("{} {unit}", us as f64 / size)
}

pub fn capacity(found: &Capacity) -> String {
    let Capacity { entry, along, p99_us, held, beyond, .. } = *found;
    let limit = found.cause.as_ref().map(|(of, at)| cause(entry, of, at.map(|at| load(along, at))));
    let is_search = entry.result().parameters.is_search();
    let rest = match (held.and(p99_us), beyond, limit) {
        (Some(_), Some(next), _) if next.per_second.is_none() && !is_search => {
            Some(format!("at {} there is no figure", load(along, next.load)))
        }
        (Some(_), Some(_), limit) => limit.map(|limit| format!("beyond that, {limit}")),
        (Some(_), None, _) => Some("no more were tried".into()),
        (None, _, limit) => limit,
    };
    reach(found) + &rest.map(|rest| format!("; {rest}")).unwrap_or_default()
}

/// What tells each from the others: its target, its cell and its case, as far as they differ.
fn labels(all: &[Capacity]) -> Vec<String> {
    let parts = |found: &Capacity| {
        let result = found.entry.result();
        [result.target.clone(), result.cell.to_string(), found.name.clone()]
    };
    let varies = |at: &usize| {
        *at == 0 || distinct(all.iter().map(|found| parts(found)[*at].clone())).len() > 1
    };
    let shown = Vec::from_iter((0..3).filter(varies));
    let label = |found| Vec::from_iter(shown.iter().map(|at| parts(found)[*at].clone())).join(" ");
    all.iter().map(|found| label(found).trim_end().to_owned()).collect()
}

/// A sentence for each.
pub fn capacities(all: &[Capacity]) -> Vec<String> {
    labels(all)
        .into_iter()
        .zip(all)
        .map(|(label, found)| format!("{label}: {}", capacity(found)))
        .collect()
}

/// Where a p99 was asked for, or where there is nothing else to say of one target.
pub fn headline(all: &[Capacity], is_one_target: bool) -> Option<String> {
    if !is_one_target && all.iter().any(|found| found.p99_us.is_none()) {
        return None;
    }
    if let [_] = all {
        return capacities(all).pop();
    }
    let each =
        labels(all).into_iter().zip(all).map(|(label, found)| format!("{label}: {}", reach(found)));
    let more = all.len().checked_sub(NAMED + 1).map(|more| format!("and {} more below", more + 1));
    joined(each.take(NAMED).chain(more), "; ")
}

/// What a write costs the log and the disk.
pub fn log_cost(entry: &Entry) -> Option<String> {
    let all = [
        (Counter::LogBytes, "log bytes"),
        (Counter::LogRecords, "log records"),
        (Counter::LogFlushes, "log flushes"),
        (Counter::DeviceFlushes, "flushes of the disk"),
    ];
    let each = all.into_iter().filter_map(|(counter, what)| {
        Some(format!("{} {what}", words::rate(entry.per_operation(counter)?)))
    });
    Some(listed(each)).filter(|all| !all.is_empty()).map(|all| format!("an operation took {all}"))
}

/// Whether the data fitted in the server's cache.
pub fn cache(Cache { bytes: sizes, missed }: Cache) -> Option<String> {
    let fit = sizes.map(|[data, cache]| {
        let how = if data <= cache { "fitted" } else { "did not fit" };
        format!("the data, {}, {how} in the server's cache of {}", bytes(data), bytes(cache))
    });
    let missed = missed
        .map(|share| format!("{:.1}% of the requests for a page missed the cache", 100.0 * share));
    joined(fit.into_iter().chain(missed), ", and ")
}

/// Whether the figure has the cost of checkpoints and compactions in it.
pub fn background(
    Background { checkpoints, compactions, has_written }: Background,
) -> Option<String> {
    let all = [(checkpoints, "checkpoint"), (compactions, "compaction")];
    let seen = Vec::from_iter(all.into_iter().filter_map(|(count, noun)| Some((count?, noun))));
    let nouns = joined(seen.iter().map(|(_, noun)| noun), " or ")?;
    if seen.iter().any(|(count, _)| *count > 0) {
        let counts = seen.iter().map(|(count, noun)| {
            if *count == 0 { format!("no {noun}") } else { counted(*count as usize, noun) }
        });
        return Some(format!("while it was measured, the server made {}", listed(counts)));
    }
    Some(match has_written {
        true => "a checkpoint that had begun earlier was still writing".into(),
        false => format!(
            "it ended before the server had counted any {nouns}, so the figure may lack their cost"
        ),
    })
}
