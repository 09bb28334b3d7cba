//! `cell.json`: the conditions under which a cell's cases ran.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use super::{
    Cell, Counter, Counters, Durability, FlushOutcome, Mode, Provenance, ReadConsistency, Role,
    TargetFile, Tuning, WriteGuarantee, database_of,
};

/// Follows the type of a filesystem that is mounted so as to skip flushes.
pub const NO_FLUSH: &str = " without flushes";

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct CellRecord {
    pub format: u32,
    pub run: String,
    pub cell: Cell,
    pub target: String,
    /// Set where the target's name is not that of its database.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub database: Option<String>,
    /// Set where a target file adds the database.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_file: Option<TargetFile>,
    pub started_at: String,
    pub runtime: Option<Mode>,
    /// The container engine, or the C library that local processes used.
    pub runtime_version: Option<String>,
    /// What lies between client and server.
    pub network_path: Option<String>,
    /// The filesystem under the database's files.
    pub filesystem: Option<String>,
    pub provenance: Provenance,
    pub machine: Machine,
    /// Where the nodes ran, if `--engine` put them on hosts of their own.
    #[serde(default)]
    pub hosts: Vec<Host>,
    pub limits: Limits,
    /// Null for the stock server.
    #[serde(default)]
    pub tuning: Option<Tuning>,
    /// The settings that dbassay chose; all others are the server's defaults.
    pub sizing: Vec<Sizing>,
    pub storage: Option<Storage>,
    pub server: Option<Server>,
    pub membership: Option<Vec<Member>>,
    /// Null before method 3.
    #[serde(default)]
    pub durability: Option<Durability>,
    #[serde(default, deserialize_with = "read_guarantees")]
    pub guarantees: Option<Guarantees>,
    /// Why the writes may have lacked what the server's settings promise. They are then `unknown`.
    #[serde(default)]
    pub guarantee_doubt: Option<String>,
    /// The kinds of write whose answers do not wait for that guarantee.
    #[serde(default)]
    pub unconfirmed: Vec<String>,
    pub quorum_control: Option<QuorumControl>,
    /// Null in a run whose plan has none.
    #[serde(default)]
    pub flush_control: Option<FlushControl>,
    /// The cells that ran on the same servers before this one, each in namespaces of its own.
    #[serde(default)]
    pub earlier_cells: Vec<Cell>,
    /// From the cell's start, which may be the nodes', to the end of the quorum control.
    pub ready_seconds: Option<f64>,
    pub samples: Vec<Sample>,
    /// Why a field is null, by its path in this file or in the cell's case files.
    pub null_reasons: BTreeMap<String, String>,
    /// What went wrong outside any one case, first cause first.
    pub errors: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Machine {
    pub cpu_model: Option<String>,
    pub physical_cores: usize,
    pub logical_cpus: usize,
    pub memory_bytes: u64,
    pub kernel: String,
    pub operating_system: Option<String>,
    pub hypervisor: bool,
    pub emulated: bool,
}

/// A node's host, as its Docker engine describes it. Names and addresses are left out.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Host {
    pub node: String,
    /// `socket`, `tls` or `ssh`.
    pub transport: String,
    pub engine: String,
    pub engine_id: Option<String>,
    pub operating_system: Option<String>,
    pub kernel: Option<String>,
    pub logical_cpus: Option<i64>,
    pub memory_bytes: Option<i64>,
    /// To each other node and to `client`: the quickest of five TCP handshakes.
    pub round_trip_us: BTreeMap<String, Option<u64>>,
}

/// The limits that were enforced.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Limits {
    pub client_cpus: Option<Vec<usize>>,
    /// In CPUs, where the runner's control group allows it less time than the machine has.
    #[serde(default)]
    pub client_cpu_quota: Option<f64>,
    /// Shared by all nodes.
    pub server_cpus: Option<Vec<usize>>,
    pub node_memory_bytes: Option<u64>,
    pub node_swap_bytes: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Sizing {
    pub setting: String,
    pub value: String,
    pub source: String,
}

/// How an adapter keeps a family's data.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Storage {
    pub form: String,
    pub indexes: Vec<String>,
    pub round_trips_per_operation: u32,
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Server {
    pub version: String,
    /// Whether it reports that it was compiled with checks for debugging.
    #[serde(default)]
    pub debug_build: bool,
    /// As the server reports them.
    pub settings: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Member {
    pub name: String,
    pub role: Role,
    /// In the server's own words.
    pub state: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Guarantees {
    pub write: WriteGuarantee,
    pub read: ReadConsistency,
    /// The settings from which they follow.
    pub basis: String,
}

/// Names the field, which serde does not.
fn read_guarantees<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Guarantees>, D::Error> {
    Option::deserialize(json).map_err(|error| Error::custom(format!("`guarantees`: {error}")))
}

/// The test that a write needs a second node.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct QuorumControl {
    pub frozen: Vec<String>,
    pub frozen_seconds: f64,
    pub acknowledged_while_frozen: bool,
}

/// The test that an acknowledged write outlasts a power cut, on servers like the cell's own.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct FlushControl {
    pub outcome: FlushOutcome,
    pub reason: String,
    /// Whether the plan's `flush_control` is `on`.
    pub required: bool,
    /// These three are as in a case's `fault`, and null as far as the control did not get.
    pub acknowledged: Option<u64>,
    pub lost: Option<u64>,
    pub writes_by_copies: Option<Vec<u64>>,
    /// From its servers' start until they were read back. All cells that share it state them.
    pub seconds: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    /// Since the cell began to use the nodes, or in a repetition since measuring began.
    pub seconds: f64,
    pub nodes: Vec<NodeUse>,
    /// In a repetition: those of the server that the clients talk to.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub counters: Counters,
}

/// A node's use of resources: totals in a cell, and in a repetition since measuring began.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeUse {
    pub node: String,
    pub cpu_seconds: Option<f64>,
    /// Held at the moment of reading, without the page cache.
    pub memory_bytes: Option<u64>,
    pub disk_read_bytes: Option<u64>,
    pub disk_written_bytes: Option<u64>,
    /// What anyone wrote to the device that holds the nodes' data, by that device's own count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device_written_bytes: Option<u64>,
}

impl CellRecord {
    /// Its name in the registry.
    pub fn database(&self) -> &str {
        database_of(&self.target, self.database.as_deref())
    }

    pub fn flush_outcome(&self) -> FlushOutcome {
        self.flush_control.as_ref().map_or(FlushOutcome::NotRun, |control| control.outcome)
    }

    /// Whether it promises a flush, and had no power cut.
    pub fn has_untested_flush(&self) -> bool {
        self.flush_outcome() == FlushOutcome::NotRun && self.promised_copies() > 0
    }

    /// On how many nodes its guarantee has a write flushed.
    pub fn promised_copies(&self) -> usize {
        self.guarantees.as_ref().map_or(0, |guarantees| guarantees.write.copies())
    }

    pub fn is_in_memory(&self) -> bool {
        matches!(self.filesystem.as_deref(), Some("tmpfs" | "ramfs" | "rootfs"))
    }

    /// Whether its filesystem answers a flush without making one.
    pub fn ignores_flushes(&self) -> bool {
        self.is_in_memory() || self.filesystem.as_ref().is_some_and(|kind| kind.ends_with(NO_FLUSH))
    }
}

impl Server {
    /// Empty if the server did not report it.
    pub fn setting(&self, name: &str) -> &str {
        self.settings.get(name).map_or("", String::as_str)
    }
}

impl Sample {
    pub fn counter(&self, counter: Counter) -> Option<f64> {
        self.counters.get(&counter).copied()
    }

    pub fn of_nodes(&self, of: fn(&NodeUse) -> Option<f64>) -> Option<f64> {
        NodeUse::sum(&self.nodes, of)
    }
}

impl NodeUse {
    /// Absent unless there are nodes, and all have it.
    pub fn sum(nodes: &[NodeUse], of: fn(&NodeUse) -> Option<f64>) -> Option<f64> {
        nodes.first().and(nodes.iter().map(of).sum())
    }

    /// What each node used between two samples.
    ///
    /// A process is charged for the memory that it dirties, in units of up to 2 MiB, which may be
    /// many times what the device then writes. So the nodes share the device's count if theirs is
    /// more. If theirs is far less, others wrote too, and the nodes' part is not known.
    pub fn between(before: &[NodeUse], after: &[NodeUse]) -> Vec<NodeUse> {
        let mut used: Vec<_> =
            after.iter().zip(before).map(|(now, then)| now.since(then)).collect();
        let charged: u64 = used.iter().filter_map(|node| node.disk_written_bytes).sum();
        for node in &mut used {
            let Some(device) = node.device_written_bytes else { continue };
            let share = (device as f64 / charged as f64).min(1.0);
            let agrees = charged as f64 >= 0.8 * device as f64;
            let own = node.disk_written_bytes.filter(|_| agrees);
            node.disk_written_bytes = own.map(|bytes| (bytes as f64 * share) as u64);
        }
        used
    }

    fn since(&self, before: &NodeUse) -> NodeUse {
        let grown = |now: Option<u64>, then: Option<u64>| now?.checked_sub(then?);
        let cpu = self.cpu_seconds.zip(before.cpu_seconds);
        NodeUse {
            node: self.node.clone(),
            cpu_seconds: cpu.map(|(now, then)| now - then).filter(|used| *used >= 0.0),
            memory_bytes: self.memory_bytes,
            disk_read_bytes: grown(self.disk_read_bytes, before.disk_read_bytes),
            disk_written_bytes: grown(self.disk_written_bytes, before.disk_written_bytes),
            device_written_bytes: grown(self.device_written_bytes, before.device_written_bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_nodes_wrote_is_near_the_devices_count_or_unknown() {
        let written = |charged: [u64; 2], device: Option<u64>| {
            let node = |own, device| NodeUse {
                node: "n".into(),
                cpu_seconds: None,
                memory_bytes: None,
                disk_read_bytes: None,
                disk_written_bytes: Some(own),
                device_written_bytes: device,
            };
            let before = [node(7, Some(50)), node(7, Some(50))];
            let after = charged.map(|own| node(7 + own, device.map(|bytes| 50 + bytes)));
            let used = NodeUse::between(&before, &after);
            [used[0].disk_written_bytes, used[1].disk_written_bytes]
        };
        assert_eq!(written([800, 400], Some(300)), [Some(200), Some(100)]);
        assert_eq!(written([200, 50], Some(300)), [Some(200), Some(50)]);
        assert_eq!(written([200, 30], Some(300)), [None, None]);
        assert_eq!(written([0, 0], Some(0)), [Some(0), Some(0)]);
        assert_eq!(written([800, 400], None), [Some(800), Some(400)]);
    }
}
