//! What a server counted while it was measured, and what limited it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::vocabulary::vocabulary;

/// One that the server does not keep, or hides from this user, is absent.
pub type Counters = BTreeMap<Counter, f64>;

vocabulary! {
    /// A number of the server's, since the start of the measured phase.
    Counter {
        /// The seconds of all clients' requests in which they waited for nothing.
        Running = "running-seconds",
        /// These six are the seconds in which they waited.
        RowLockWait = "row-lock-wait-seconds",
        LockWait = "lock-wait-seconds",
        FlushWait = "flush-wait-seconds",
        DiskReadWait = "disk-read-wait-seconds",
        ReplicationWait = "replication-wait-seconds",
        OtherWait = "other-wait-seconds",
        /// Where waits are sampled: how often, and the time that those samples stand for.
        WaitSamples = "wait-samples",
        WaitSampled = "wait-sampled-seconds",
        /// For how long the one thread that serves all requests flushed the log.
        Flushing = "flushing-seconds",
        /// The same of a thread for which only writes wait.
        FlushingForWrites = "flushing-for-writes-seconds",
        /// By the server's own count, and the CPUs among which it can spread that.
        Cpu = "cpu-seconds",
        Cpus = "cpus",
        LogBytes = "log-bytes",
        LogRecords = "log-records",
        LogFlushes = "log-flushes",
        /// By the count of the device that holds the data, whoever asked for them.
        DeviceFlushes = "device-flushes",
        Checkpoints = "checkpoints",
        /// Also of a checkpoint that began earlier.
        CheckpointPages = "checkpoint-pages",
        /// Vacuums, merges and rewrites of the log.
        Compactions = "compactions",
        /// Requests for a page, and those that the server's cache did not hold.
        PageReads = "page-reads",
        PageMisses = "page-misses",
        /// The sizes of the data with its indexes, and of the server's cache, at the end.
        DataBytes = "data-bytes",
        CacheBytes = "cache-bytes",
    }
}

vocabulary! {
    /// A part of the measured time, or for a wait of the requests' time.
    Share {
        /// Of the busiest client thread, with a driver's.
        ClientCpu = "client-cpu",
        ClientStarved = "client-starved",
        ServerCpu = "server-cpu",
        Running = "running",
        RowLock = "row-lock",
        Lock = "lock",
        Flush = "flush",
        DiskRead = "disk-read",
        Replication = "replication",
        OtherWait = "other-wait",
    }
}

vocabulary! {
    LimitKind {
        Client = "client",
        ServerCpu = "server-cpu",
        Flush = "flush",
        DiskRead = "disk-read",
        Lock = "lock",
        Replication = "replication",
        /// All is idle, so more clients would get more done.
        RoundTrip = "round-trip",
        Unknown = "unknown",
    }
}

/// What kept a repetition from being faster.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Limit {
    pub kind: LimitKind,
    /// The share that decided it, where one did.
    pub evidence: Option<Share>,
    /// All that could be seen, from 0 to 1. Empty if the time was too short to tell.
    pub shares: BTreeMap<Share, f64>,
}

impl Counter {
    /// Whether it is a state, where the others grow.
    pub fn is_level(self) -> bool {
        matches!(self, Counter::Cpus | Counter::DataBytes | Counter::CacheBytes)
    }
}

/// How requests spend their time in the server.
pub const WAITS: [(Counter, Share); 7] = [
    (Counter::Running, Share::Running),
    (Counter::RowLockWait, Share::RowLock),
    (Counter::LockWait, Share::Lock),
    (Counter::FlushWait, Share::Flush),
    (Counter::DiskReadWait, Share::DiskRead),
    (Counter::ReplicationWait, Share::Replication),
    (Counter::OtherWait, Share::OtherWait),
];
