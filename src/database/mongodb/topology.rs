//! A standalone server, or a replica set in which, but for a fault, only the first node can lead.

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use bson::{Document, doc};

use super::MongoDb;
use super::connection::{MongoConnection, MongoServers, OURS};
use crate::database::{Endpoints, Settings, Topology, text_of};
use crate::model::{INVENTORY, Sizing};
use crate::runtime::{Node, Slot};

/// Its arguments go to mongod.
const START: &str = include_str!("start.sh");
const MANUAL: &str = "https://www.mongodb.com/docs/manual";

/// For the settings that are options and no parameters, where `getCmdLineOpts` shows them.
fn option(name: &str) -> Option<&'static str> {
    Some(match name {
        "wiredTigerCacheSizeGB" => "/parsed/storage/wiredTiger/engineConfig/cacheSizeGB",
        "wiredTigerJournalCompressor" => {
            "/parsed/storage/wiredTiger/engineConfig/journalCompressor"
        }
        "wiredTigerCollectionBlockCompressor" => {
            "/parsed/storage/wiredTiger/collectionConfig/blockCompressor"
        }
        "slowms" => "/parsed/operationProfiling/slowOpThresholdMs",
        _ => return None,
    })
}

#[async_trait(?Send)]
impl Topology for MongoDb {
    fn program(&self) -> &'static str {
        "mongod"
    }

    fn elects(&self) -> bool {
        true
    }

    fn reads_alone(&self) -> bool {
        true
    }

    fn reserved(&self) -> Option<&'static [&'static str]> {
        Some(&[
            "dbpath",
            "storage.",
            "diagnosticdatacollectiondirectorypath",
            "systemlog.",
            "bind_ip",
            "port",
            "net.",
            "replset",
            "replication.",
            "keyfile",
            "security.",
            "enablelocalhostauthbypass",
            // With these a server may skip a flush or a wait, and report the same settings.
            "enabletestcommands",
            "failpoint.",
        ])
    }

    async fn read_back(&self, endpoints: &Endpoints, asked: &Settings) -> Result<Option<Settings>> {
        let admin = MongoServers::at(endpoints)?.admin(0).await?;
        let options = admin.ask(doc! { "getCmdLineOpts": 1 }).await?;
        let parameters = admin.ask(doc! { "getParameter": "*" }).await?;
        let reported = |name: &String| {
            let found = option(name).map_or(parameters.get(name), |at| options.pointer(at));
            Some((name.clone(), text_of(found?)))
        };
        Ok(Some(asked.keys().filter_map(reported).collect()))
    }

    async fn recovered(&self, endpoints: &Endpoints) -> Result<()> {
        let servers = MongoServers::at(endpoints)?;
        let mut primaries = 0;
        for (node, name) in servers.names.iter().enumerate() {
            let hello = servers.admin(node).await?.ask(doc! { "hello": 1 }).await?;
            let leads = hello["isWritablePrimary"] == true;
            ensure!(leads || hello["secondary"] == true, "{name} is neither primary nor secondary");
            primaries += usize::from(leads);
        }
        ensure!(primaries == 1, "there are {primaries} primaries");
        Ok(())
    }

    /// Connections need no setting: their limit follows that on open files.
    fn sizing(&self, memory_bytes: u64, _clients: u32) -> Vec<Sizing> {
        let gibibytes = memory_bytes as f64 / f64::from(1 << 30);
        vec![
            Sizing {
                setting: "wiredTigerCacheSizeGB".into(),
                value: format!("{:.2}", ((gibibytes - 1.0) / 2.0).max(0.25)),
                source: format!(
                    "half of the node's memory beyond 1 GB, and at least 0.25: {MANUAL}/core/wiredtiger/#memory-use"
                ),
            },
            Sizing {
                setting: "slowms".into(),
                value: (INVENTORY.timing.operation_seconds * 1000).to_string(),
                source: "an operation's deadline; at the default of 100, many clients would have every write logged".into(),
            },
        ]
    }

    fn nodes(&self, slots: &[Slot], password: &str, sizing: &[Sizing]) -> Vec<Node> {
        let node = |slot: &Slot| {
            let mut arguments = vec![
                "start.sh".into(),
                format!("--bind_ip={}", slot.listen),
                format!("--port={}", slot.address.port()),
            ];
            arguments.extend(sizing.iter().map(|Sizing { setting, value, .. }| {
                match option(setting) {
                    Some(_) => format!("--{setting}={value}"),
                    None => format!("--setParameter={setting}={value}"),
                }
            }));
            arguments.extend((slots.len() > 1).then(|| format!("--replSet={OURS}")));
            let files = vec![("start.sh", START.into()), ("key", password.into())];
            // After SIGTERM a member of a replica set lingers for 15 s.
            Node::new("bash", arguments, files)
        };
        slots.iter().map(node).collect()
    }

    /// Each call takes the steps that are still missing.
    async fn ready(&self, endpoints: &Endpoints) -> Result<()> {
        let Endpoints::Nodes { slots, password, under_fault, .. } = endpoints else {
            bail!("these are not our nodes")
        };
        let first = MongoServers::at(endpoints)?.with_key(password).admin(0).await?;
        elect(&first, slots, *under_fault).await?;
        if first.ask(doc! { "usersInfo": OURS }).await?["users"][0].is_null() {
            let roles = vec![
                doc! { "role": "readWrite", "db": OURS },
                doc! { "role": "clusterMonitor", "db": "admin" },
            ];
            // The followers may still be copying. Logging in to them, below, waits for the user.
            let user = doc! { "createUser": OURS, "pwd": password, "roles": roles, "writeConcern": { "w": 1 } };
            first.ask(user).await?;
        }
        if slots.len() == 1 {
            return Ok(());
        }
        let status = first.ask(doc! { "replSetGetStatus": 1 }).await?;
        let servers = MongoServers::at(endpoints)?;
        for (index, slot) in slots.iter().enumerate().skip(1) {
            let state = &status["members"][index]["stateStr"];
            ensure!(state == "SECONDARY", "{} is {state}", slot.name);
            let own = servers.admin(index).await?.ask(doc! { "replSetGetStatus": 1 }).await?;
            ensure!(own["syncSourceId"] == 0, "{} does not follow the primary yet", slot.name);
        }
        Ok(())
    }
}

/// Succeeds once the first node takes writes, which is some time after its state says PRIMARY.
async fn elect(first: &MongoConnection, slots: &[Slot], under_fault: bool) -> Result<()> {
    let hello = first.ask(doc! { "hello": 1 }).await?;
    if hello["isWritablePrimary"] == true {
        return Ok(());
    }
    if hello["setName"].is_null() {
        first.ask(doc! { "replSetInitiate": configuration(slots, under_fault) }).await?;
    } else if hello["primary"] != hello["me"] {
        // Left alone, it would first wait for a whole election time-out.
        first.ask(doc! { "replSetStepUp": 1 }).await?;
    }
    bail!("{} takes no writes yet", slots[0].name)
}

fn configuration(slots: &[Slot], under_fault: bool) -> Document {
    let member = |(id, slot): (i32, &Slot)| {
        doc! { "_id": id, "host": slot.address.to_string(), "priority": i32::from(id == 0 || under_fault) }
    };
    // A primary steps down when it has not heard from a follower for this long. On a busy machine,
    // the quorum control's freeze comes too near the default, which a fault must measure.
    let election_seconds = if under_fault { 10 } else { INVENTORY.timing.operation_seconds as i64 };
    doc! {
        "_id": OURS,
        "members": (0..).zip(slots).map(member).collect::<Vec<_>>(),
        "settings": {
            "electionTimeoutMillis": election_seconds * 1000,
            // Otherwise the path of a write would differ by chance from run to run.
            "chainingAllowed": false,
        },
    }
}
