//! What a server says of its settings and its replica set.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use bson::doc;
use serde_json::{Value, json};

use super::connection::{MongoConnection, MongoServers};
use crate::database::conventions::anonymous_name;
use crate::database::{Observation, text_of};
use crate::model::{Durability, Member, ReplicaSet, Role, Server, StorageEngine};

/// Each with its place in the replies. The rest of those holds host names and paths.
const SETTINGS: [(&str, &str); 16] = [
    ("debug", "/build/debug"),
    ("allocator", "/build/allocator"),
    ("usingPerCPUCaches", "/status/tcmalloc/usingPerCPUCaches"),
    ("storageEngine", "/status/storageEngine/name"),
    ("cacheSizeBytes", "/status/wiredTiger/cache/maximum bytes configured"),
    ("journalCommitInterval", "/parameters/journalCommitInterval"),
    ("syncdelay", "/parameters/syncdelay"),
    ("enableFlowControl", "/parameters/enableFlowControl"),
    ("blockCompressor", "/options/parsed/storage/wiredTiger/collectionConfig/blockCompressor"),
    ("journalCompressor", "/options/parsed/storage/wiredTiger/engineConfig/journalCompressor"),
    ("slowOpThresholdMs", "/options/parsed/operationProfiling/slowOpThresholdMs"),
    ("defaultReadConcern", "/status/defaultRWConcern/defaultReadConcern/level"),
    ("writeConcernMajorityJournalDefault", "/set/config/writeConcernMajorityJournalDefault"),
    ("chainingAllowed", "/set/config/settings/chainingAllowed"),
    ("electionTimeoutMillis", "/set/config/settings/electionTimeoutMillis"),
    ("heartbeatIntervalMillis", "/set/config/settings/heartbeatIntervalMillis"),
];

pub async fn observe(servers: &MongoServers) -> Result<Observation> {
    let admin = servers.admin(0).await?;
    let parameters = doc! {
        "getParameter": 1,
        "journalCommitInterval": 1,
        "syncdelay": 1,
        "enableFlowControl": 1,
    };
    let mut replies = json!({
        "status": admin.ask(doc! { "serverStatus": 1 }).await?,
        "build": admin.ask(doc! { "buildInfo": 1 }).await?,
        "options": admin.ask(doc! { "getCmdLineOpts": 1 }).await?,
        "parameters": admin.ask(parameters).await?,
    });
    let hello = admin.ask(doc! { "hello": 1 }).await?;
    ensure!(hello["isWritablePrimary"] == true, "{} is no longer the primary", servers.names[0]);

    let mut members =
        vec![Member { name: servers.names[0].clone(), role: Role::Primary, state: None }];
    let mut majority = 1;
    let mut links = Vec::new();
    if hello["setName"].is_string() {
        replies["set"] = admin.ask(doc! { "replSetGetConfig": 1 }).await?;
        let set = admin.ask(doc! { "replSetGetStatus": 1 }).await?;
        majority = set["writeMajorityCount"].as_u64().context("there is no writeMajorityCount")?;
        members[0].state = Some("PRIMARY".into());
        members.extend(followers(servers, &set));
        links.push(format!("term {}, {} members", set["term"], members.len()));
    }
    let primary = storage_engine(&replies["status"], &replies["options"]);
    let mut engines = ask_followers(servers, &hello, &mut links).await?;
    engines.push((hello["me"].clone(), primary));
    let (copies, voters) = copies_and_voters(&replies["set"]["config"], &engines);
    let awaited = admin.write_concern()?.get_str("w").is_ok_and(|w| w == "majority");
    let set = ReplicaSet { awaited, majority: majority as usize, copies, primary, voters };
    let server = describe(servers, &replies);
    Ok(Observation { server, members, durability: Durability::MongoDb(set), links })
}

/// From a member's replies to `serverStatus` and `getCmdLineOpts`.
fn storage_engine(status: &Value, options: &Value) -> StorageEngine {
    // These go to the engine unread, and with one of the words they can end its flushes.
    let parts = ["engineConfig", "collectionConfig", "indexConfig"];
    let is_risky = |text: &str| ["log", "sync", "in_memory"].iter().any(|word| text.contains(word));
    let engine = &options["parsed"]["storage"]["wiredTiger"];
    let mut raw = parts.iter().filter_map(|part| engine[part]["configString"].as_str());
    match status["storageEngine"]["persistent"].as_bool() {
        Some(true) if raw.any(is_risky) => StorageEngine::RawOptions,
        Some(true) => StorageEngine::Persistent,
        Some(false) => StorageEngine::InMemory,
        None => StorageEngine::Unreported,
    }
}

/// A member that is down is still a copy that a write may lack, and may come back to confirm one.
/// `engines` are by address, and `config` is null on a standalone server.
fn copies_and_voters(
    config: &Value,
    engines: &[(Value, StorageEngine)],
) -> (usize, Vec<StorageEngine>) {
    let members = config["members"].as_array().into_iter().flatten();
    let copies = members.filter(|member| member["arbiterOnly"] != true);
    let voters = copies.clone().filter(|member| member["votes"] != 0).map(|voter| {
        let found = engines.iter().find(|(address, _)| *address == voter["host"]);
        found.map_or(StorageEngine::Unseen, |(_, engine)| *engine)
    });
    (copies.count().max(1), voters.collect())
}

fn describe(servers: &MongoServers, replies: &Value) -> Server {
    let found = SETTINGS.iter().filter_map(|(name, at)| Some((name, replies.pointer(at)?)));
    let mut settings: BTreeMap<String, String> =
        found.map(|(name, value)| (name.to_string(), text_of(value))).collect();
    settings.insert("tls".into(), servers.uses_tls().to_string());
    let version = format!("MongoDB {}", text_of(&replies["build"]["version"]));
    Server { version, debug_build: replies["build"]["debug"] == true, settings }
}

/// An arbiter holds no copy, and a member in any other state does not keep up with one.
fn followers(servers: &MongoServers, set: &Value) -> Vec<Member> {
    let all = set["members"].as_array().into_iter().flatten();
    let member = |(index, member): (usize, &Value)| {
        let ours = member["name"].as_str().and_then(|address| servers.name_of(address));
        let name = ours.cloned().unwrap_or_else(|| anonymous_name(index, "follower"));
        Member { name, role: Role::Follower, state: Some("SECONDARY".into()) }
    };
    (1..).zip(all.filter(|member| member["stateStr"] == "SECONDARY")).map(member).collect()
}

/// Adds to `links` each follower's process and how often that has begun to fetch the log. Also
/// makes sure that what will be read back are different copies of the primary's data.
async fn ask_followers(
    servers: &MongoServers,
    primary: &Value,
    links: &mut Vec<String>,
) -> Result<Vec<(Value, StorageEngine)>> {
    let mut engines = Vec::new();
    let mut processes = Vec::new();
    for (server, name) in servers.names.iter().enumerate().skip(1) {
        let admin = servers.admin(server).await?;
        let status = admin.ask(doc! { "serverStatus": 1 }).await?;
        let repl = &status["repl"];
        ensure!(
            repl["secondary"] == true && repl["primary"] == primary["me"],
            "{name} is not a secondary of the primary"
        );
        let process = repl["topologyVersion"]["processId"].clone();
        ensure!(!processes.contains(&process), "--url names a follower twice");
        let readers = &status["metrics"]["repl"]["network"]["readersCreated"];
        links.push(format!("{process} {readers}"));
        processes.push(process);
        let options = admin.ask(doc! { "getCmdLineOpts": 1 }).await?;
        engines.push((repl["me"].clone(), storage_engine(&status, &options)));
    }
    Ok(engines)
}

/// The place in the log up to which a member's reads see every write.
pub async fn applied(member: &MongoConnection) -> Result<(u64, u64)> {
    let status = member.ask(doc! { "replSetGetStatus": 1 }).await?;
    let time = &status["optimes"]["appliedOpTime"]["ts"]["$timestamp"];
    time["t"].as_u64().zip(time["i"].as_u64()).context("there is no appliedOpTime")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::Endpoints;

    #[test]
    fn every_copy_that_votes_is_listed_with_its_engine() {
        use StorageEngine::*;
        let engine = |persistent: bool, raw: &str| {
            let storage = json!({ "wiredTiger": { "indexConfig": { "configString": raw } } });
            let status = json!({ "storageEngine": { "persistent": persistent } });
            storage_engine(&status, &json!({ "parsed": { "storage": storage } }))
        };
        let asked = [engine(true, "cache_size=1G"), engine(true, "log=()"), engine(false, "")];
        let engines: Vec<_> = (0..).map(Value::from).zip(asked).collect();
        let mut members: Vec<_> = (0..4).map(|host| json!({ "host": host })).collect();
        members.extend([json!({ "arbiterOnly": true }), json!({ "votes": 0 })]);
        let found = copies_and_voters(&json!({ "members": members }), &engines);
        assert_eq!(found, (5, vec![Persistent, RawOptions, InMemory, Unseen]));
    }

    #[test]
    fn a_debug_build_is_known_by_its_own_word() {
        let servers = MongoServers::at(&Endpoints::Url("mongodb://127.0.0.1".into())).unwrap();
        for debug in [true, false] {
            let replies = json!({ "build": { "version": "8.3.7", "debug": debug } });
            assert_eq!(describe(&servers, &replies).debug_build, debug);
        }
    }
}
