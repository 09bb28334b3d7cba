//! Follows the nodes and the server's counters through a measured phase, in bounded space.
//!
//! It runs on the runner's own thread, with a connection of its own. A server that does not
//! answer it costs samples, and never the measurement.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::{sleep, timeout};

use super::deployed::Deployed;
use super::watch::{runner_memory, thin};
use crate::database::Monitor;
use crate::model::{Counter, Counters, MemorySample, NodeUse, Parameters, Repetition, Sample};
use crate::runtime::device_flushes;

const MOST_SAMPLES: usize = 100;
/// Where one file holds dozens of searches, each with dozens of trials.
const MOST_SAMPLES_IN_ROUNDS: usize = 6;
const SECOND: Duration = Duration::from_secs(1);
/// Each client may be a process, which is read in `/proc`.
const CLIENTS_A_SECOND: u32 = 100;
/// Reading the memory of processes walks all their pages, so it gets one part in so many of the time.
const MEMORY_DUTY: u32 = 300;
/// A short phase needs enough samples of its waits too. Fewer clients show less in each.
const WAIT_PAUSE_A_CLIENT: Duration = Duration::from_millis(25);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Sampler<'a> {
    deployed: &'a Deployed<'a>,
    work: &'a Parameters,
    monitor: Option<Box<dyn Monitor>>,
    refuses_counters: bool,
    refuses_waits: bool,
    started: Instant,
    nodes_before: Option<Vec<NodeUse>>,
    counters_before: Counters,
    waits: Counters,
    memory_due: Instant,
    /// Each with the runner's memory.
    samples: Vec<(Sample, Option<u64>)>,
}

/// A question that was refused is not put again, since a server may log each refusal.
async fn answer<T>(asked: impl Future<Output = Result<T>>, is_refused: &mut bool) -> Option<T> {
    if *is_refused {
        return None;
    }
    let answer = timeout(ANSWER_TIMEOUT, asked).await.ok()?;
    *is_refused = answer.is_err();
    answer.ok()
}

impl<'a> Sampler<'a> {
    /// The namespace's clients have connected.
    pub async fn open(
        deployed: &'a Deployed<'a>,
        work: &'a Parameters,
        namespace: &str,
    ) -> Sampler<'a> {
        let monitor = deployed.step(deployed.database.monitor(deployed.endpoints, namespace));
        Sampler {
            deployed,
            work,
            monitor: answer(monitor, &mut false).await.flatten(),
            refuses_counters: false,
            refuses_waits: false,
            started: Instant::now(),
            nodes_before: None,
            counters_before: Counters::new(),
            waits: Counters::new(),
            memory_due: Instant::now(),
            samples: Vec::new(),
        }
    }

    pub async fn start(&mut self) -> Result<()> {
        self.counters_before = self.totals().await;
        self.nodes_before = self.deployed.deployment.sample(false).await?;
        self.started = Instant::now();
        Ok(())
    }

    /// Samples less often as it goes on. The counters are totals, so nothing is lost by that.
    pub async fn follow(&mut self) -> Infallible {
        let clients = self.work.clients;
        let most = if self.work.rounds && self.work.is_search() {
            MOST_SAMPLES_IN_ROUNDS
        } else {
            MOST_SAMPLES
        };
        let mut step = SECOND * clients.div_ceil(CLIENTS_A_SECOND);
        let mut due = step;
        let mut looked = Duration::ZERO;
        loop {
            let now = self.started.elapsed();
            let pause = (now / 10).clamp(WAIT_PAUSE_A_CLIENT * clients.min(4), SECOND);
            sleep(pause.min(due.saturating_sub(now))).await;
            let now = self.started.elapsed();
            self.sample_waits(now - looked).await;
            looked = now;
            if now >= due {
                // One that fails is left out.
                let _ = self.sample(Instant::now() >= self.memory_due).await;
                thin(&mut self.samples, most, &mut step);
                due = (due + step).max(self.started.elapsed() + step / 2);
            }
        }
    }

    pub fn memory(&self) -> Vec<MemorySample> {
        let of = |(sample, runner_bytes): &(Sample, Option<u64>)| MemorySample {
            seconds: sample.seconds,
            servers_bytes: sample
                .of_nodes(|node| Some(node.memory_bytes? as f64))
                .map(|bytes| bytes as u64),
            runner_bytes: *runner_bytes,
        };
        self.samples.iter().map(of).collect()
    }

    /// The last sample, as soon as measuring has ended.
    pub async fn stop(&mut self, record: &mut Repetition) -> Result<()> {
        self.sample(true).await?;
        record.activity = self.samples.drain(..).map(|(sample, _)| sample).collect();
        let last = record.activity.last().filter(|_| self.nodes_before.is_some());
        record.servers = last.map(|sample| sample.nodes.clone());
        Ok(())
    }

    /// Completes the last sample, once the clients have gone.
    pub async fn close(mut self, record: &mut Repetition) {
        let Some((monitor, last)) = self.monitor.as_mut().zip(record.activity.last_mut()) else {
            return;
        };
        let totals =
            answer(monitor.closing(), &mut self.refuses_counters).await.unwrap_or_default();
        last.counters.extend(grown(&self.counters_before, totals));
    }

    async fn sample_waits(&mut self, since_last: Duration) {
        let Some(monitor) = &mut self.monitor else { return };
        let Some(clients) =
            answer(monitor.waits(), &mut self.refuses_waits).await.filter(|all| !all.is_empty())
        else {
            return;
        };
        let seconds = since_last.as_secs_f64();
        let own = [(Counter::WaitSamples, 1.0), (Counter::WaitSampled, seconds)];
        for (counter, more) in
            clients.into_iter().map(|(wait, count)| (wait, count * seconds)).chain(own)
        {
            *self.waits.entry(counter).or_default() += more;
        }
    }

    async fn sample(&mut self, with_memory: bool) -> Result<()> {
        let began = Instant::now();
        let nodes = self.deployed.deployment.sample(with_memory).await?;
        if with_memory {
            self.memory_due = began + began.elapsed() * MEMORY_DUTY;
        }
        let both = self.nodes_before.as_ref().zip(nodes);
        let nodes = both.map(|(before, now)| NodeUse::between(before, &now)).unwrap_or_default();
        let totals = self.totals().await;
        let mut counters = grown(&self.counters_before, totals);
        counters.extend(self.waits.iter().map(|(wait, seconds)| (*wait, rounded(*seconds))));
        let seconds = rounded((began - self.started).as_secs_f64());
        self.samples.push((Sample { seconds, nodes, counters }, runner_memory("VmRSS")));
        Ok(())
    }

    async fn totals(&mut self) -> Counters {
        let mut all = match &mut self.monitor {
            Some(monitor) => {
                answer(monitor.counters(), &mut self.refuses_counters).await.unwrap_or_default()
            }
            None => Counters::new(),
        };
        let flushes =
            self.deployed.deployment.data_folder().and_then(|folder| device_flushes(&folder));
        all.extend(flushes.map(|count| (Counter::DeviceFlushes, count as f64)));
        all
    }
}

fn rounded(value: f64) -> f64 {
    (value * 1e6).round() / 1e6
}

/// One that someone has reset is left out.
fn grown(before: &Counters, now: Counters) -> Counters {
    let since = |(counter, value): (Counter, f64)| {
        let more = if counter.is_level() { value } else { value - before.get(&counter)? };
        (more >= 0.0 && more.is_finite()).then(|| (counter, rounded(more)))
    };
    now.into_iter().filter_map(since).collect()
}
