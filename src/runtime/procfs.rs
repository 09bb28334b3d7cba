//! Processes and their descendants, as `/proc` shows them.

use std::fs;
use std::path::Path;

use rustix::fs::{major, minor};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde::{Deserialize, Serialize};

use crate::model::NodeUse;

/// A process. With its start time, a reused id is not mistaken for it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub id: i32,
    started: u64,
}

struct Stat {
    process: Process,
    parent: i32,
    zombie: bool,
    /// Its own, and those of the children that it has waited for.
    cpu_ticks: u64,
}

fn stat(id: i32) -> Option<Stat> {
    let bytes = fs::read(format!("/proc/{id}/stat")).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    // The name, in brackets, may hold anything. proc(5) numbers the next field 3.
    let fields: Vec<&str> = text.rsplit_once(')')?.1.split_whitespace().collect();
    let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
    Some(Stat {
        process: Process { id, started: number(22)? },
        parent: number(4)? as i32,
        zombie: fields.first() == Some(&"Z"),
        cpu_ticks: (14..=17).map(number).sum::<Option<u64>>()?,
    })
}

fn all_stats() -> impl Iterator<Item = Stat> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| stat(entry.file_name().to_str()?.parse().ok()?))
}

/// The value after `name:` in a file such as `/proc/meminfo`.
pub fn field(path: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = pairs.find(|(key, _)| key.trim() == name)?;
    Some(value.trim().trim_end_matches(" kB").into())
}

/// How many processes this machine's kernel has killed for lack of memory.
pub fn memory_kills() -> Option<u64> {
    let counts = fs::read_to_string("/proc/vmstat").ok()?;
    counts.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}

/// By the count of the device that holds a folder. tmpfs, ZFS and their like name no device.
pub fn device_written_bytes(folder: &Path) -> Option<u64> {
    Some(device_count(rustix::fs::stat(folder).ok()?.st_dev, 6)? * 512)
}

/// The same for flushes. A partition, or a drive without a cache, counts none.
pub fn device_flushes(folder: &Path) -> Option<u64> {
    device_count(rustix::fs::stat(folder).ok()?.st_dev, 15).filter(|count| *count > 0)
}

/// The requests to write that a block device has completed.
pub fn device_writes(device: u64) -> Option<u64> {
    device_count(device, 4)
}

fn device_count(device: u64, column: usize) -> Option<u64> {
    let path = format!("/sys/dev/block/{}:{}/stat", major(device), minor(device));
    fs::read_to_string(path).ok()?.split_whitespace().nth(column)?.parse().ok()
}

impl Process {
    pub fn with_id(id: i32) -> Option<Process> {
        stat(id).map(|stat| stat.process)
    }

    /// Those that were started with it in their environment.
    pub fn with_variable(name: &str, value: &Path) -> Vec<Process> {
        let wanted = [name.as_bytes(), b"=", value.as_os_str().as_encoded_bytes()].concat();
        let has_it = |process: &Process| {
            let all = fs::read(format!("/proc/{}/environ", process.id)).unwrap_or_default();
            all.split(|byte| *byte == 0).any(|variable| variable == wanted)
        };
        all_stats().map(|stat| stat.process).filter(has_it).collect()
    }

    pub fn is_alive(self) -> bool {
        stat(self.id).is_some_and(|stat| stat.process == self && !stat.zombie)
    }

    /// More than not being seen alive: `/proc` may hide other users' processes.
    pub fn is_gone(self) -> bool {
        match stat(self.id) {
            Some(stat) => stat.process != self || stat.zombie,
            None => Pid::from_raw(self.id.max(0)).map(test_kill_process) == Some(Err(Errno::SRCH)),
        }
    }

    /// This process and its descendants. A process group would miss those that call `setsid`.
    pub fn tree(self) -> Vec<Process> {
        let all: Vec<Stat> = all_stats().collect();
        let mut tree: Vec<Process> = self.is_alive().then_some(self).into_iter().collect();
        let mut next = 0;
        while let Some(&Process { id, .. }) = tree.get(next) {
            tree.extend(all.iter().filter(|stat| stat.parent == id).map(|stat| stat.process));
            next += 1;
        }
        tree
    }

    pub fn signal(self, signal: Signal) {
        if let Some(id) = Pid::from_raw(self.id).filter(|_| self.is_alive()) {
            // It may end between the look and the signal.
            let _ = kill_process(id, signal);
        }
    }

    /// What the tree has used. Memory is its proportional share of what is not page cache.
    /// Its writes count only beside `device_written_bytes`, against which they must be held.
    pub fn usage(
        self,
        node: String,
        with_memory: bool,
        device_written_bytes: Option<u64>,
    ) -> NodeUse {
        let tree = self.tree();
        let sum = |file: &str, name: &str| {
            let read = |process: &Process| {
                field(&format!("/proc/{}/{file}", process.id), name)?.parse().ok()
            };
            tree.iter().filter_map(read).reduce(|a: u64, b| a + b)
        };
        let ticks = tree
            .iter()
            .filter_map(|process| Some(stat(process.id)?.cpu_ticks))
            .reduce(|a, b| a + b);
        let kib = || Some(sum("smaps_rollup", "Pss_Anon")? + sum("smaps_rollup", "Pss_Shmem")?);
        NodeUse {
            node,
            cpu_seconds: ticks
                .map(|ticks| ticks as f64 / rustix::param::clock_ticks_per_second() as f64),
            memory_bytes: with_memory.then(kib).flatten().map(|kib| kib * 1024),
            disk_read_bytes: sum("io", "read_bytes"),
            disk_written_bytes: device_written_bytes.and(sum("io", "write_bytes")),
            device_written_bytes,
        }
    }
}
