//! What limited a repetition, from its samples. It says `unknown` before it guesses.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use super::records::{is_write, writes};
use super::repetition::check_lag;
use super::{client, histogram};
use crate::model::*;

/// With less than a page for so many operations, the disk has no part in them.
const OPERATIONS_A_PAGE: f64 = 100.0;
const PAGE_BYTES: f64 = 4096.0;

/// One repetition, and what is needed to judge it.
struct Seen<'a> {
    rules: &'static Inventory,
    record: &'a CellRecord,
    work: &'a Parameters,
    done: &'a Repetition,
    /// The last sample.
    whole: &'a Sample,
}

/// Gives every repetition and every trial its limit.
pub fn name_limits(record: &CellRecord, result: &mut CaseResult) {
    let rules = Inventory::of_method(result.method_version);
    let work = &result.parameters;
    let name = |done: &mut Repetition| {
        done.limit =
            done.activity.last().map(|whole| Seen { rules, record, work, done, whole }.limit());
    };
    result.repetitions.iter_mut().for_each(name);
    let of_rounds = result.repetitions.iter_mut().flat_map(|round| &mut round.search);
    let trials = of_rounds.chain(&mut result.search).flat_map(|search| &mut search.trials);
    trials.for_each(|trial| name(&mut trial.repetition));
}

/// How many CPUs the nodes have together.
pub fn server_cpus(record: &CellRecord) -> f64 {
    let of_hosts = record.hosts.iter().map(|host| host.logical_cpus.unwrap_or(0) as f64);
    match &record.limits.server_cpus {
        _ if !record.hosts.is_empty() => of_hosts.sum(),
        Some(cpus) => cpus.len() as f64,
        None => record.machine.logical_cpus as f64,
    }
}

/// The mean number of requests that were sent and not yet answered.
fn in_flight(done: &Repetition) -> Option<f64> {
    let mean_us = match &done.open {
        Some(open) => histogram::decode(&open.service_histogram).ok()?.mean(),
        None => done.mean_us?,
    };
    let count = done.total(|outcomes| outcomes.acknowledged) as f64;
    Some(mean_us * count / 1e6 / done.seconds.measure?).filter(|mean| *mean > 0.0)
}

impl Seen<'_> {
    fn limit(&self) -> Limit {
        if self.whole.seconds < self.rules.limit.least_seconds {
            return Limit { kind: LimitKind::Unknown, evidence: None, shares: BTreeMap::new() };
        }
        let shares = self.shares();
        let (kind, evidence) = self.decide(&shares);
        Limit { kind, evidence, shares }
    }

    fn decide(&self, shares: &BTreeMap<Share, f64>) -> (LimitKind, Option<Share>) {
        let Inventory { limit: rules, flags, .. } = self.rules;
        let reaches = |share, least| shares.get(&share).is_some_and(|found| *found >= least);
        // Where it is only CPU time, running includes the work of flushing and reading.
        let parts =
            WAITS.iter().filter(|(counter, share)| *share != Share::Running || self.has(*counter));
        let most = parts.filter_map(|(_, share)| shares.get(share).copied()).fold(0.0, f64::max);
        let waits = |share| reaches(share, most.max(rules.wait_share));
        let running =
            if self.has(Counter::Running) { rules.running_share } else { rules.idle_cpu_share };
        // Whoever waits for the log or a follower also waits for whoever lacks a CPU there. So a
        // saturated CPU comes before those, but after what more CPUs would not mend.
        let all = [
            (
                LimitKind::Client,
                Share::ClientCpu,
                !self.is_embedded() && client::is_busy(self.done, flags),
            ),
            // A queue for a row brings other waits with it, so it need not be the longest.
            (LimitKind::Lock, Share::RowLock, reaches(Share::RowLock, rules.wait_share)),
            (LimitKind::Lock, Share::Lock, waits(Share::Lock)),
            (
                LimitKind::DiskRead,
                Share::DiskRead,
                waits(Share::DiskRead) && self.reads_disk() != Some(false),
            ),
            (
                LimitKind::ServerCpu,
                Share::ServerCpu,
                reaches(Share::ServerCpu, rules.saturated_share),
            ),
            (LimitKind::Replication, Share::Replication, waits(Share::Replication)),
            (LimitKind::Flush, Share::Flush, waits(Share::Flush)),
            (
                LimitKind::ServerCpu,
                Share::Running,
                reaches(Share::Running, running) && self.may_be_computing(),
            ),
            (LimitKind::Client, Share::ClientStarved, shares.contains_key(&Share::ClientStarved)),
        ];
        match all.into_iter().find(|(.., holds)| *holds) {
            Some((kind, share, _)) => (kind, Some(share)),
            None if check_lag(self.done, self.work).is_err() => (LimitKind::Client, None),
            None if self.is_idle(shares) => (LimitKind::RoundTrip, None),
            None => (LimitKind::Unknown, None),
        }
    }

    fn shares(&self) -> BTreeMap<Share, f64> {
        let of_time = |seconds: Option<f64>| Some(seconds? / self.whole.seconds);
        let of_client = of_time(client::busy_seconds(self.done)).filter(|_| !self.is_embedded());
        let is_starved = client::is_starved(self.done, &self.rules.flags);
        let mut all = vec![
            (Share::ClientCpu, of_client),
            (Share::ClientStarved, of_time(client::lost_seconds(self.done)).filter(|_| is_starved)),
            (Share::ServerCpu, self.server_cpu()),
        ];
        if let Some(in_flight) = in_flight(self.done) {
            // Where no waits tell it, CPU time does. Under a rate most of that may be for no request.
            let is_alone = self.work.pace.is_none() && self.whole.nodes.len() == 1;
            let running = self.nodes_busy().filter(|_| is_alone && !self.has(Counter::Running));
            all.push((Share::Running, running.map(|cpus| cpus / in_flight)));
            let flushing = self.flushing(in_flight);
            all.push((Share::Flush, flushing));

            let samples = self.whole.counter(Counter::WaitSamples);
            let is_enough = samples
                .is_none_or(|count| count * in_flight >= self.rules.limit.least_observations);
            let seconds = self.whole.counter(Counter::WaitSampled).unwrap_or(self.whole.seconds);
            // A server that stalls as a whole cannot be sampled then.
            let sampled =
                flushing.filter(|_| samples.is_some()).map_or(1.0, |share| 1.0 - share.min(1.0));
            for (counter, share) in WAITS.into_iter().filter(|_| is_enough) {
                let waited = self.whole.counter(counter);
                all.push((share, waited.map(|waited| sampled * waited / seconds / in_flight)));
            }
        }
        let rounded = |(share, value): (Share, Option<f64>)| {
            let value = value.filter(|value| value.is_finite())?;
            Some((share, (1000.0 * value.clamp(0.0, 1.0)).round() / 1000.0))
        };
        all.into_iter().filter_map(rounded).collect()
    }

    /// The share of the requests' time, from that of the thread that flushes.
    fn flushing(&self, in_flight: f64) -> Option<f64> {
        let of_thread = |counter| {
            Some(self.whole.counter(counter)? / self.whole.seconds).filter(|_| self.writes())
        };
        if let Some(share) = of_thread(Counter::Flushing) {
            return Some(share / in_flight.min(1.0));
        }
        let time = |is_wanted: fn(&str) -> bool| -> f64 {
            let kinds = self.done.operations.iter().filter(|(kind, _)| is_wanted(kind));
            let latencies = kinds.filter_map(|(_, kind)| histogram::decode(&kind.histogram).ok());
            latencies.map(|all| all.mean() * all.len() as f64).sum()
        };
        let writing = time(is_write) / time(|_| true);
        Some(writing * of_thread(Counter::FlushingForWrites)? / (writing * in_flight).min(1.0))
    }

    /// A server may also sleep, or fault in a page, and call that running.
    fn may_be_computing(&self) -> bool {
        let cpus = in_flight(self.done).unwrap_or(0.0).min(server_cpus(self.record));
        self.nodes_busy().is_none_or(|busy| busy >= self.rules.limit.running_share * cpus)
    }

    /// The higher of what the nodes and what the server itself say.
    fn server_cpu(&self) -> Option<f64> {
        if self.is_embedded() {
            // It works in the client's threads.
            let cpus = server_cpus(self.record).min(self.done.clients.threads?.into());
            return Some(self.done.clients.cpu_seconds? / self.whole.seconds / cpus);
        }
        let of_nodes = match &self.record.hosts[..] {
            [] => self.nodes_busy().map(|busy| busy / server_cpus(self.record)),
            // One host may be saturated while the others idle.
            hosts => {
                let each = self.whole.nodes.iter().zip(hosts);
                let each = each
                    .filter_map(|(node, host)| Some(node.cpu_seconds? / host.logical_cpus? as f64));
                each.reduce(f64::max).map(|seconds| seconds / self.whole.seconds)
            }
        };
        let own =
            self.own_busy().zip(self.whole.counter(Counter::Cpus)).map(|(busy, cpus)| busy / cpus);
        of_nodes.into_iter().chain(own).reduce(f64::max)
    }

    /// Whether everything that a request could wait for was seen, and had room.
    fn is_idle(&self, shares: &BTreeMap<Share, f64>) -> bool {
        let rules = &self.rules.limit;
        let has = |share| shares.contains_key(&share);
        let is_low = |share| shares.get(&share).is_none_or(|found| *found < rules.idle_cpu_share);
        let waits = WAITS.iter().filter(|wait| wait.1 != Share::Running);
        let waited: f64 = waits.filter_map(|(_, share)| shares.get(share)).sum();

        let sees_writes =
            has(Share::Flush) && (has(Share::Replication) || !self.record.cell.is_replicated());
        let sees_reads = has(Share::DiskRead) || self.reads_disk() == Some(false);
        // An unknown server may be able to use only one CPU, and a user's may have been given one.
        let is_known = self.has(Counter::Running) || self.has(Counter::Cpu);
        let has_cpu = match self.nodes_busy() {
            Some(_) if is_known => true,
            busy => match busy.or(self.own_busy()) {
                Some(cpus) => cpus < rules.idle_cpu_share,
                None => self.work.clients == 1 && has(Share::Running),
            },
        };
        self.work.pace.is_none()
            && (sees_writes || !self.writes())
            && sees_reads
            && has_cpu
            && is_low(Share::ClientCpu)
            && is_low(Share::ServerCpu)
            && is_low(Share::Running)
            && waited < rules.idle_wait_share
    }

    /// In CPUs.
    fn nodes_busy(&self) -> Option<f64> {
        Some(self.whole.of_nodes(|node| node.cpu_seconds)? / self.whole.seconds)
    }

    fn own_busy(&self) -> Option<f64> {
        Some(self.whole.counter(Counter::Cpu)? / self.whole.seconds)
    }

    /// A server also calls it a read when the kernel's cache has the page.
    fn reads_disk(&self) -> Option<bool> {
        let pages = self.whole.of_nodes(|node| Some(node.disk_read_bytes? as f64))? / PAGE_BYTES;
        Some(pages * OPERATIONS_A_PAGE > self.done.total(|outcomes| outcomes.acknowledged) as f64)
    }

    fn has(&self, counter: Counter) -> bool {
        self.whole.counters.contains_key(&counter)
    }

    fn writes(&self) -> bool {
        writes(self.done, self.work)
    }

    fn is_embedded(&self) -> bool {
        self.record.runtime == Some(Mode::Embedded)
    }
}
