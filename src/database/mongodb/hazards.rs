//! What a run would damage on a MongoDB of the user's.

use anyhow::Result;
use bson::{doc, rawdoc};
use serde_json::{Value, json};

use super::connection::{MongoConnection, MongoServers};
use crate::database::Demand;

/// What an entry of the oplog adds to its record.
const ENTRY_BYTES: u64 = 300;
/// Bytes on disk for a byte of records, with indexes and the old pages that a checkpoint keeps.
const DISK_PER_BYTE: u64 = 2;
/// For the journal's files, and for others to go on writing.
const SPARE_DISK: u64 = 500 << 20;
/// Where the clock ends a case, it is taken to write this often in a second.
const WRITES_PER_CLIENT: u64 = 1000;
const MOST_WRITES: u64 = 50_000;

/// In bytes, but for the sockets.
struct Footprint {
    sockets: u64,
    stored: u64,
    oplog: u64,
}

pub async fn hazards(servers: &MongoServers, demand: &Demand<'_>) -> Result<Vec<String>> {
    let needs = Footprint::of(demand)?;
    let mut found = Vec::new();
    for (server, name) in servers.names.iter().enumerate() {
        let facts = facts(&servers.admin(server).await?).await?;
        if server == 0 {
            found.extend(of_primary(&facts, &needs));
        }
        found.extend(of_member(name, &facts, &needs));
    }
    Ok(found)
}

impl Footprint {
    fn of(demand: &Demand<'_>) -> Result<Footprint> {
        let mut oplog = 0u64;
        for case in &demand.cases {
            let alone = Demand::of(demand.family, vec![case], demand.rounds)?;
            let record = (alone.stored_bytes / alone.records.max(1)).max(1);
            let seconds = case.timed().unwrap_or_default().as_secs() + 1;
            let rate = (u64::from(case.clients) * WRITES_PER_CLIENT).min(MOST_WRITES);
            let timed = (alone.records + rate * seconds) * u64::from(case.repetitions);
            let entries = alone.written_bytes.map_or(timed, |bytes| bytes / record);
            oplog = oplog.saturating_add(entries.saturating_mul(record + ENTRY_BYTES));
        }
        let sockets = u64::from(demand.connections);
        Ok(Footprint { sockets, stored: demand.stored_bytes.saturating_mul(DISK_PER_BYTE), oplog })
    }
}

/// `clusterMonitor` may ask all of this. What a server does not answer is null.
async fn facts(admin: &MongoConnection) -> Result<Value> {
    let ask = async |command| admin.ask(command).await.unwrap_or_default();
    let profiler = admin.run(rawdoc! { "profile": -1 }).await.ok();
    Ok(json!({
        "status": admin.ask(doc! { "serverStatus": 1 }).await?,
        "options": ask(doc! { "getCmdLineOpts": 1 }).await,
        "set": ask(doc! { "replSetGetStatus": 1 }).await,
        // A database that does not exist yet reports no filesystem.
        "disk": ask(doc! { "dbStats": 1 }).await,
        "oplog": admin.oplog().await.unwrap_or_default(),
        "profiling": profiler.map(|mut level| level["was"].take()),
        "watchers": watchers(admin).await.unwrap_or(0),
    }))
}

/// The change streams on our database or on all, but for those that have a stage to filter with.
async fn watchers(admin: &MongoConnection) -> Result<u64> {
    let matching = doc! {
        "cursor.originatingCommand.$db": { "$in": [admin.database(), "admin"] },
        // One on a collection has that collection's name here.
        "cursor.originatingCommand.aggregate": 1,
        "cursor.originatingCommand.pipeline.$changeStream": { "$exists": true },
        "cursor.originatingCommand.pipeline.$match": { "$exists": false },
    };
    admin.count(doc! { "idleCursors": true }, matching).await
}

fn number(value: &Value) -> Option<u64> {
    value.as_f64().map(|number| number as u64)
}

/// How many members are in one of these states, and how many are not.
fn members_in(facts: &Value, states: &[&str]) -> (u64, u64) {
    let members = facts["set"]["members"].as_array().map_or(&[][..], Vec::as_slice);
    let is_in = |member: &&Value| states.iter().any(|state| member["stateStr"] == *state);
    let count = members.iter().filter(is_in).count() as u64;
    (count, members.len() as u64 - count)
}

fn of_primary(facts: &Value, needs: &Footprint) -> Vec<String> {
    let mut found = Vec::new();
    let free = number(&facts["status"]["connections"]["available"]);
    if let Some(free) = free.filter(|free| needs.sockets >= *free) {
        found.push(format!(
            "the run needs {} connections, and {free} are free, so other \
             clients would be turned away; lower --clients, or raise maxIncomingConnections",
            needs.sockets
        ));
    }
    if facts["profiling"] == 2 {
        found.push(
            "the database's profiler keeps every operation, so dbassay's would push out yours \
             and stay there; use another database"
                .into(),
        );
    }
    if facts["options"]["parsed"]["sharding"]["clusterRole"].is_string() {
        found.push(
            "the server is part of a sharded cluster, which takes writes only through mongos; \
             use a replica set of its own"
                .into(),
        );
    }
    let (copies, _) = members_in(facts, &["PRIMARY", "SECONDARY"]);
    if number(&facts["set"]["writeMajorityCount"]).is_some_and(|majority| copies < majority) {
        found.push(
            "too few members are up to confirm a write, so the primary would hold on to all of \
             dbassay's; bring them back first"
                .into(),
        );
    }
    found
}

fn of_member(name: &str, facts: &Value, needs: &Footprint) -> Vec<String> {
    let mut found = Vec::new();
    if number(&facts["watchers"]) > Some(0) {
        found.push(format!(
            "a change stream on {name} sends every change in this database to its consumer, which \
             would get dbassay's records; use a database that no stream watches"
        ));
    }
    let mut growth = 0;
    if let Some((size, most)) =
        number(&facts["oplog"]["size"]).zip(number(&facts["oplog"]["maxSize"]))
    {
        let hours = facts["status"]["oplogTruncation"]["oplogMinRetentionHours"].as_f64();
        let unused = most.saturating_sub(size);
        let is_kept = hours > Some(0.0);
        growth = if is_kept { needs.oplog } else { needs.oplog.min(unused) };
        // A full oplog always loses its oldest entries. A member that is away may need any of them.
        let (_, away) = members_in(facts, &["PRIMARY", "SECONDARY", "ARBITER"]);
        let room = if away > 0 { unused } else { unused.max(most / 2) };
        if !is_kept && needs.oplog > room {
            found.push(format!(
                "the run could add {} MiB to the oplog of {name}, which can spare {} MiB, so change \
                 streams, backups and members that lag would lose their place; run less, or \
                 enlarge the oplog or give it a minimum retention",
                needs.oplog >> 20,
                room >> 20
            ));
        }
    }
    let disk = number(&facts["disk"]["fsTotalSize"]).zip(number(&facts["disk"]["fsUsedSize"]));
    let free = disk.filter(|(all, _)| *all > 0).map(|(all, used)| all.saturating_sub(used));
    let needed = needs.stored.saturating_add(growth).saturating_add(SPARE_DISK);
    if let Some(free) = free.filter(|free| needed > *free) {
        found.push(format!(
            "the run needs {} MiB on the disk of {name}, which has {} MiB free, and a full disk \
             stops the server; lower --records, or make room",
            needed >> 20,
            free >> 20
        ));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEEDS: Footprint = Footprint { sockets: 10, stored: 0, oplog: 400 };

    #[test]
    fn a_full_oplog_spares_half_of_itself_unless_a_member_is_away() {
        let is_refused = |size: u64, most: u64, state: &str, hours: f64| {
            let facts = json!({
                "oplog": { "size": size, "maxSize": most },
                "set": { "members": [{ "stateStr": "PRIMARY" }, { "stateStr": state }] },
                "status": { "oplogTruncation": { "oplogMinRetentionHours": hours } },
            });
            !of_member("primary", &facts, &NEEDS).is_empty()
        };
        assert!(!is_refused(1000, 1000, "SECONDARY", 0.0) && is_refused(700, 700, "ARBITER", 0.0));
        assert!(!is_refused(500, 1000, "RECOVERING", 0.0) && is_refused(700, 1000, "DOWN", 0.0));
        assert!(!is_refused(700, 700, "DOWN", 24.0));
    }

    #[test]
    fn a_shard_and_a_set_without_its_majority_are_refused_and_silence_is_not() {
        let shard =
            json!({ "options": { "parsed": { "sharding": { "clusterRole": "shardsvr" } } } });
        assert!(of_primary(&shard, &NEEDS)[0].contains("sharded cluster"));
        let members = ["PRIMARY", "ARBITER", "DOWN"].map(|state| json!({ "stateStr": state }));
        let set = json!({ "set": { "members": members, "writeMajorityCount": 2 } });
        assert!(of_primary(&set, &NEEDS)[0].contains("too few members"));
        assert!(of_primary(&Value::Null, &NEEDS).is_empty());
        assert!(of_member("primary", &Value::Null, &NEEDS).is_empty());
    }
}
