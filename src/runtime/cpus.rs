//! CPU sets, split by physical core.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// The CPUs that this thread may use.
pub fn allowed() -> Result<Vec<usize>> {
    let set = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect())
}

/// Those CPUs, grouped by the physical core that they share.
pub fn cores() -> Result<Vec<Vec<usize>>> {
    let mut cores = BTreeMap::<_, Vec<usize>>::new();
    for cpu in allowed()? {
        let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
        let siblings = fs::read_to_string(path).ok().and_then(|list| parse(&list).ok());
        cores.entry(siblings.unwrap_or(vec![cpu])).or_default().push(cpu);
    }
    Ok(cores.into_values().collect())
}

/// Confines this thread, and the threads and processes that it starts, until it is dropped.
pub struct Pinned(CpuSet);

impl Pinned {
    pub fn to(cpus: &[usize]) -> Result<Pinned> {
        let before = sched_getaffinity(None)?;
        let mut set = CpuSet::new();
        cpus.iter().for_each(|&cpu| set.set(cpu));
        sched_setaffinity(None, &set).with_context(|| format!("cannot use CPUs {}", list(cpus)))?;
        Ok(Pinned(before))
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let _ = sched_setaffinity(None, &self.0);
    }
}

/// Reads the kernel's notation, such as `0-3,8`.
pub fn parse(text: &str) -> Result<Vec<usize>, String> {
    let number =
        |text: &str| text.trim().parse::<usize>().ok().filter(|cpu| *cpu < CpuSet::MAX_CPU);
    let mut cpus = Vec::new();
    for part in text.split(',') {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let range = number(first).zip(number(last)).filter(|(first, last)| first <= last);
        let (first, last) = range.ok_or("a CPU list looks like 0-3,8")?;
        cpus.extend(first..=last);
    }
    cpus.sort_unstable();
    cpus.dedup();
    Ok(cpus)
}

pub fn list(cpus: &[usize]) -> String {
    cpus.iter().map(usize::to_string).collect::<Vec<_>>().join(",")
}
