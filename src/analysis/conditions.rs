//! No winner among unequals: what must match before two timings say anything.

use super::difference::{Difference, shown};
use super::part::RunPart;
use crate::model::{CellRecord, Flag, Host, Mode, Parameters, Profile, Summary, WriteGuarantee};

/// Disks whose flush rates differ by more than this factor are named.
const OTHER_DISK: f64 = 1.5;

const SCRIPTS: &str = "scripts or properties";
pub(super) const TUNING: &str = "tuning";
pub(super) const ONE_SEARCH: &str = "one search";
pub(super) const ONE_REPETITION: &str = "one repetition";

/// Why a figure gets no verdict.
#[derive(Clone, Debug, PartialEq)]
pub struct Caveat {
    /// A word or two, to stand beside the figure.
    pub name: String,
    pub detail: String,
    pub flag: Option<Flag>,
}

impl Caveat {
    pub(super) fn new(name: &str, detail: &str) -> Caveat {
        Caveat { name: name.into(), detail: format!("{name}: {detail}"), flag: None }
    }
}

impl From<Difference> for Caveat {
    fn from(difference: Difference) -> Caveat {
        let name = match (difference.what, difference.values[0].as_str()) {
            ("runtime", "embedded") => "embedded".into(),
            ("write guarantee", "unknown") => "unknown guarantee".into(),
            ("write guarantee", own) => own.into(),
            (what, _) => format!("other {what}"),
        };
        Caveat { name, detail: difference.against(), flag: None }
    }
}

/// How the conditions and the work of `a` differ from those of `b`.
pub fn differences(a: &RunPart, b: &RunPart) -> Vec<Caveat> {
    let all = unequal(a.record, b.record).into_iter().chain(other_work(a, b));
    all.map(Caveat::from).chain(other_indexes(a, b)).collect()
}

fn other_indexes(a: &RunPart, b: &RunPart) -> Option<Caveat> {
    match (a.keeps_indexes, b.keeps_indexes) {
        (true, false) => Some(Caveat::new("more indexes", "its writes keep up secondary ones")),
        (false, true) => Some(Caveat::new("fewer indexes", "its writes keep up no secondary ones")),
        _ => None,
    }
}

/// The same for contenders, whose scripts differ by choice: first where guarantees, limits or indexes are
/// known to differ, which bars a verdict, and then the rest.
pub fn contenders_differences(a: &RunPart, b: &RunPart) -> [Vec<Caveat>; 2] {
    let has_url = [a, b].iter().any(|part| part.record.runtime == Some(Mode::Url));
    let all = unequal(a.record, b.record).into_iter().chain(other_work(a, b));
    let is_limit = |found: &Difference| {
        ["client CPUs", "client CPU quota", "server CPUs", "memory limit"].contains(&found.what)
    };
    // What a server of the user's runs on is unknown, and has a caveat of its own.
    let is_unseen = |found: &Difference| {
        has_url && (is_limit(found) || ["runtime", "filesystem"].contains(&found.what))
    };
    let (bars, others): (Vec<_>, Vec<_>) = all
        .filter(|found| found.what != SCRIPTS && !is_unseen(found))
        .partition(|found| match found.what {
            "write guarantee" => !found.values.contains(&WriteGuarantee::Unknown.to_string()),
            "unconfirmed writes" | "read consistency" => true,
            _ => is_limit(found),
        });
    let bars = bars.into_iter().map(Caveat::from).chain(other_indexes(a, b));
    [bars.collect(), others.into_iter().map(Caveat::from).collect()]
}

/// Kernels reserve slightly different amounts of the same memory.
fn gibibytes(record: &CellRecord) -> u64 {
    (record.machine.memory_bytes as f64 / f64::from(1 << 30)).round() as u64
}

/// The differences in conditions that bar a comparison, the weightiest first.
pub fn unequal(a: &CellRecord, b: &CellRecord) -> Vec<Difference> {
    let write = |record: &CellRecord| record.guarantees.as_ref().map(|found| found.write);
    let read = |record: &CellRecord| record.guarantees.as_ref().map(|found| found.read);
    let unconfirmed = |record: &CellRecord| match &record.unconfirmed[..] {
        [] => "none".into(),
        kinds => kinds.join(" and "),
    };
    let count = |cpus: &Option<Vec<usize>>| cpus.as_ref().map(Vec::len);
    let hosts = |record: &CellRecord| {
        let size = |host: &Host| {
            format!(
                "{} CPUs, {} GiB",
                host.logical_cpus.unwrap_or(0),
                host.memory_bytes.unwrap_or(0) >> 30
            )
        };
        Some(record.hosts.iter().map(size).collect::<Vec<_>>()).filter(|hosts| !hosts.is_empty())
    };
    let tuning =
        |record: &CellRecord| record.tuning.as_ref().map(|tuning| tuning.changes().join(" "));
    let all = [
        Difference::of("runtime", a.runtime, b.runtime),
        Difference::of("write guarantee", write(a), write(b)),
        // Within a run, the one that is not tuned is the other's declared baseline.
        Difference::of(TUNING, tuning(a), tuning(b)).filter(|_| a.run != b.run),
        Difference::of("hosts", hosts(a), hosts(b)),
        Difference::of("unconfirmed writes", unconfirmed(a), unconfirmed(b)),
        Difference::of("read consistency", read(a), read(b)),
        Difference::of("CPU", &a.machine.cpu_model, &b.machine.cpu_model),
        Difference::of("cores", a.machine.physical_cores, b.machine.physical_cores),
        Difference::of("GiB of memory", gibibytes(a), gibibytes(b)),
        Difference::of("filesystem", &a.filesystem, &b.filesystem),
        Difference::of("client CPUs", count(&a.limits.client_cpus), count(&b.limits.client_cpus)),
        Difference::of("client CPU quota", a.limits.client_cpu_quota, b.limits.client_cpu_quota),
        Difference::of("server CPUs", count(&a.limits.server_cpus), count(&b.limits.server_cpus)),
        Difference::of("memory limit", a.limits.node_memory_bytes, b.limits.node_memory_bytes),
    ];
    all.into_iter().flatten().collect()
}

/// How often the work was repeated is no part of it.
fn other_work(a: &RunPart, b: &RunPart) -> impl Iterator<Item = Difference> {
    let method = Difference::of("method", a.result.method_version, b.result.method_version);
    let a = &a.result.parameters;
    let b = &b.result.parameters;
    let duration = |of: &Parameters| of.timed().map(|time| time.as_micros());
    let limit = |of: &Parameters| of.pace?.p99_limit_us;
    let hash = |of: &Parameters| {
        format!("{:.12}", crate::image::sha256(shown(&(&of.scripts, &of.ycsb)).as_bytes()))
    };
    let mix = |of: &Parameters| {
        Some(format!("{:.12}", crate::image::sha256(shown(of.mix.as_ref()?).as_bytes())))
    };
    let data = |of: &Parameters| Some(format!("{:.12}", of.data.as_ref()?.records_sha256));
    let all = [
        method,
        Difference::of("profile", a.profile, b.profile),
        Difference::of("schedule", &a.schedule, &b.schedule),
        Difference::of("records", a.records, b.records),
        Difference::of("operations", a.operations, b.operations),
        Difference::of("clients", a.clients, b.clients),
        Difference::of("lane", a.lane, b.lane),
        Difference::of("warm-up in µs", a.warmup_us, b.warmup_us),
        Difference::of("seed", a.seed, b.seed),
        Difference::of("duration in µs", duration(a), duration(b)),
        Difference::of(SCRIPTS, hash(a), hash(b)),
        Difference::of("data", data(a), data(b)),
        Difference::of("workload", mix(a), mix(b)),
        Difference::of("vectors", shown(&a.vectors), shown(&b.vectors)),
        Difference::of("rate", a.pace.map(|p| p.rate), b.pace.map(|p| p.rate)),
        Difference::of("backlog in µs", a.pace.map(|p| p.backlog_us), b.pace.map(|p| p.backlog_us)),
        Difference::of("p99 limit in µs", limit(a), limit(b)),
    ];
    all.into_iter().flatten()
}

/// The differences that a reader should know of, though they bar nothing.
pub fn noteworthy(a: &RunPart, b: &RunPart) -> Vec<Difference> {
    let flushes = a.flushes_per_second.zip(b.flushes_per_second);
    let flushes = flushes.filter(|(a, b)| (a / b).max(b / a) > OTHER_DISK);
    let server = Difference::of("server", a.server_version(), b.server_version());
    let a = a.record;
    let b = b.record;
    let all = [
        Difference::of("kernel", &a.machine.kernel, &b.machine.kernel),
        Difference::of("system", &a.machine.operating_system, &b.machine.operating_system),
        Difference::of("runtime version", &a.runtime_version, &b.runtime_version),
        server.filter(|_| a.target == b.target),
        flushes.and_then(|(a, b)| Difference::of("disk flushes a second", a as u64, b as u64)),
        Difference::of("target file", &a.target_file, &b.target_file)
            .filter(|_| a.target == b.target),
        Difference::of("image", &a.provenance.image_digest, &b.provenance.image_digest)
            .filter(|_| a.target == b.target && a.target_file.is_some()),
        Difference::of("runner", &a.provenance.binary_sha256, &b.provenance.binary_sha256),
    ];
    all.into_iter().flatten().collect()
}

/// What is wrong with a result's timings, however often it is repeated.
pub fn caveats(RunPart { record, result, .. }: &RunPart) -> Vec<Caveat> {
    let mut all = Vec::new();
    if result.parameters.profile == Profile::Smoke {
        all.push(Caveat::new("smoke profile", "it checks the set-up and is too small to time"));
    }
    for &flag in result.flags.iter().filter(|flag| flag.bars()) {
        all.push(Caveat { flag: Some(flag), ..Caveat::new(flag.name(), flag.advice()) });
    }
    all.extend(record.errors.first().map(|error| Caveat::new("an error in its cell", error)));
    if record.runtime == Some(Mode::Url) {
        all.push(Caveat::new("--url server", "its machine and its limits are unknown"));
    }
    // Two guarantees that are unknown are not thereby equal.
    let unknown = record.guarantees.iter().filter(|found| found.write == WriteGuarantee::Unknown);
    all.extend(unknown.map(|found| Caveat::new("unknown guarantee", &found.basis)));
    all
}

/// What keeps an open loop's p99 from being the database's, or from being sure.
pub fn open_loop_caveats(parameters: &Parameters, summary: &Summary) -> Vec<Caveat> {
    let Some(open) = &summary.open else { return Vec::new() };
    let lags = open.lag_us.p99 > summary.all.latency_us.p99 / 4;
    let few = summary.all.latency_us.has_few_beyond(99);
    let all = [
        (
            parameters.is_search() && !parameters.rounds,
            ONE_SEARCH,
            "another search may end in another bracket",
        ),
        (!open.sustained, "not sustained", "the answers fell behind the arrivals"),
        (lags, "harness lag", "at p99 it is over a quarter of the latency"),
        (few, "few samples", "fewer than ten lie beyond its p99; raise --duration"),
    ];
    let found = all.into_iter().filter(|(holds, ..)| *holds);
    found.map(|(_, name, detail)| Caveat::new(name, detail)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{CaseResult, Latency, OpenSummary};

    #[test]
    fn an_open_loop_is_ranked_only_on_a_sure_p99_of_the_databases_own() {
        let file = include_str!("../../tests/formats/1/postgres/doc-rf3/mixed-crud.json");
        let case: CaseResult = serde_json::from_str(file).unwrap();
        let latency = |p99| Latency { p50: 1, p95: 1, p99, max: p99, few_samples: Vec::new() };
        let names = |sustained, lag, few: &[&str]| {
            let mut summary = case.summary.clone().unwrap();
            let few_samples = few.iter().map(|name| name.to_string()).collect();
            summary.all.latency_us = Latency { few_samples, ..latency(1000) };
            summary.open =
                Some(OpenSummary { sustained, service_us: latency(900), lag_us: latency(lag) });
            let found = open_loop_caveats(&case.parameters, &summary).into_iter();
            found.map(|caveat| caveat.name).collect::<Vec<_>>().join(", ")
        };
        assert_eq!(names(true, 250, &[]), "");
        assert_eq!(names(false, 250, &[]), "not sustained");
        assert_eq!(names(true, 251, &["p99"]), "harness lag, few samples");
    }
}
