//! The time that a client lost through no doing of the database's, as the kernel accounts for it.

use std::cell::Cell;
use std::convert::Infallible;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::thread::{CpuSet, sched_getaffinity};

use crate::model::LostTime;

const BEAT: Duration = Duration::from_millis(200);
const LEAST_PAUSE_SECONDS: f64 = 0.5;

/// Watches one stage, from the thread that started it.
pub struct Watch {
    busy_before: f64,
    quota: Option<PathBuf>,
    throttled_before: f64,
    /// When this thread last ran, and for how long it had been runnable by then.
    last_beat: Cell<(Instant, f64)>,
    paused: Cell<f64>,
}

impl Watch {
    pub fn start() -> Watch {
        let quota = tightest_quota().map(|(group, _)| group);
        Watch {
            busy_before: busy_seconds().0,
            throttled_before: throttled_seconds(quota.as_deref()),
            quota,
            last_beat: Cell::new((Instant::now(), runnable_seconds())),
            paused: Cell::new(0.0),
        }
    }

    /// A stopped process is in no account. It shows only as a beat that comes late.
    pub async fn keep_beating(&self) -> Infallible {
        loop {
            tokio::time::sleep(BEAT).await;
            self.beat();
        }
    }

    fn beat(&self) {
        let now = Instant::now();
        let runnable = runnable_seconds();
        let (then, runnable_then) = self.last_beat.replace((now, runnable));
        let late = (now - then).saturating_sub(BEAT).as_secs_f64() - (runnable - runnable_then);
        if late >= LEAST_PAUSE_SECONDS {
            self.paused.set(self.paused.get() + late);
        }
    }

    /// `waited` is the most that a client thread waited for a CPU. That alone proves nothing: it
    /// includes waking up, and waiting for the other client threads.
    pub fn finish(&self, waited: f64, runner_cpu_seconds: f64) -> LostTime {
        self.beat();
        let (busy, cpus) = busy_seconds();
        let others = (busy - self.busy_before - runner_cpu_seconds) / cpus;
        LostTime {
            starved_seconds: waited.min(others).max(0.0),
            throttled_seconds: throttled_seconds(self.quota.as_deref()) - self.throttled_before,
            paused_seconds: self.paused.get(),
        }
    }
}

fn numbers(text: &str) -> Vec<f64> {
    text.split_whitespace().filter_map(|word| word.parse().ok()).collect()
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

/// This thread's seconds on a CPU, and those spent waiting for one.
fn schedule() -> [f64; 2] {
    let nanoseconds = numbers(&read("/proc/thread-self/schedstat"));
    [0, 1].map(|field| nanoseconds.get(field).unwrap_or(&0.0) / 1e9)
}

pub fn waited_seconds() -> f64 {
    schedule()[1]
}

fn runnable_seconds() -> f64 {
    schedule().iter().sum()
}

/// What all programs have used of this thread's CPUs, and how many those are.
fn busy_seconds() -> (f64, f64) {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    let of_cpu = |line: &str| {
        let (cpu, ticks) = line.strip_prefix("cpu")?.split_once(' ')?;
        let cpu = cpu.parse().ok().filter(|cpu| *cpu < CpuSet::MAX_CPU)?;
        // User, nice and system. Interrupts are mostly the client's own traffic.
        allowed.is_set(cpu).then(|| numbers(ticks).iter().take(3).sum::<f64>())
    };
    let ticks: f64 = read("/proc/stat").lines().filter_map(of_cpu).sum();
    (ticks / rustix::param::clock_ticks_per_second() as f64, allowed.count().max(1).into())
}

/// In CPUs, if a control group limits the runner's time.
pub fn cpu_quota() -> Option<f64> {
    tightest_quota().map(|(_, cpus)| cpus)
}

/// Of the runner's control group and those above it, in either version of them.
fn tightest_quota() -> Option<(PathBuf, f64)> {
    let own = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let mount = controllers.split(',').find(|name| ["", "cpu"].contains(name))?;
        Some(Path::new("/sys/fs/cgroup").join(mount).join(path.trim_start_matches('/')))
    };
    let groups: Vec<PathBuf> = read("/proc/self/cgroup").lines().filter_map(own).collect();
    let quota = |group: &Path| {
        let files = ["cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"];
        match numbers(&files.map(|file| read(group.join(file))).join(" "))[..] {
            [quota, period] if quota > 0.0 => Some((group.to_owned(), quota / period)),
            _ => None,
        }
    };
    let all = groups.iter().flat_map(|group| group.ancestors()).filter_map(quota);
    all.min_by(|a, b| a.1.total_cmp(&b.1))
}

fn throttled_seconds(group: Option<&Path>) -> f64 {
    let seconds = |line: &str| match line.split_once(' ')? {
        ("throttled_usec", time) => Some(time.parse::<f64>().ok()? / 1e6),
        ("throttled_time", time) => Some(time.parse::<f64>().ok()? / 1e9),
        _ => None,
    };
    group.and_then(|group| read(group.join("cpu.stat")).lines().find_map(seconds)).unwrap_or(0.0)
}
