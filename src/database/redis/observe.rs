//! What a server says of itself and its replicas, and whether it may be measured.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::acknowledgement::Awaited;
use super::connection::{Facts, RedisServers};
use super::flavours::Redis;
use crate::database::Observation;
use crate::model::{Durability, Member, Replicas, Role, Server};

/// What matters most. Others may hold passwords, addresses or paths.
const SETTINGS: [&str; 16] = [
    "appendonly",
    "appendfsync",
    "no-appendfsync-on-rewrite",
    "auto-aof-rewrite-percentage",
    "auto-aof-rewrite-min-size",
    "save",
    "maxmemory",
    "maxmemory-policy",
    "maxclients",
    "io-threads",
    "hz",
    "lazyfree-lazy-user-del",
    "client-output-buffer-limit",
    "repl-backlog-size",
    "repl-disable-tcp-nodelay",
    "min-replicas-to-write",
];

pub async fn observe(target: &Redis, servers: &RedisServers) -> Result<Observation> {
    let mut admin = servers.admin(0).await?;
    let info = admin.info().await?;
    let version = version(target, &info)?;
    ensure!(info.get("cluster_enabled") != "1", "dbassay has no adapter for cluster mode");
    ensure!(
        info.get("role") == "master",
        "the server is a replica; name the primary first in --url"
    );
    let all_asked = ask_replicas(servers, &info).await?;

    let mut members: Vec<Member> =
        info.replicas().iter().map(|replica| follower(servers, replica)).collect();
    members.sort_by(|a, b| a.name.cmp(&b.name));
    members.insert(0, Member { name: servers.names[0].clone(), role: Role::Primary, state: None });
    // No connection's id is used twice, but the order of the list changes.
    let links = admin.clients("replica").await?;
    let mut links: Vec<String> = links.iter().map(|link| link.get("id").into()).collect();
    links.sort();

    let mut settings = admin.settings(&SETTINGS).await?.0;
    settings.insert("tls".into(), if servers.uses_tls() { "on" } else { "off" }.into());
    let (awaited, mut logs) = Awaited::on(servers).await?;
    settings.extend(logs.remove(0));
    let names = servers.names[1..].iter().cloned();
    Ok(Observation {
        durability: Durability::Redis(Replicas {
            awaited: awaited == Awaited::Flush { replicas: 1 },
            unseen: !all_asked,
            settings: names.zip(logs).collect(),
        }),
        members,
        links,
        server: Server { version, debug_build: false, settings },
    })
}

/// Fails unless the other hosts are distinct replicas. Returns whether the primary has no others.
async fn ask_replicas(servers: &RedisServers, primary: &Facts) -> Result<bool> {
    let mut seen = BTreeSet::new();
    let mut cascades = false;
    for replica in 1..servers.names.len() {
        let name = &servers.names[replica];
        let info = servers.admin(replica).await?.info().await?;
        ensure!(
            info.get("role") == "slave"
                && info.get("master_replid") == primary.get("master_replid"),
            "{name} is not a replica of {}",
            servers.names[0]
        );
        ensure!(
            seen.insert(info.get("run_id").to_owned()),
            "{name} is the same server as an earlier one"
        );
        cascades |= !info.replicas().is_empty();
    }
    // In a chain, one that was asked may be a replica's replica, in place of one that confirms.
    Ok(seen.len() >= primary.replicas().len() && !cascades)
}

/// Valkey's `redis_version` is not its own: it stays at 7.2.4 for the sake of old clients.
fn version(target: &Redis, info: &Facts) -> Result<String> {
    let found = if info.get("valkey_version").is_empty() { super::REDIS } else { super::VALKEY };
    ensure!(
        found.name == target.name,
        "the server is {}; use --target {}",
        found.title,
        found.name
    );
    Ok(format!("{} {}", found.title, info.get(&format!("{}_version", found.name))))
}

fn follower(servers: &RedisServers, replica: &Facts) -> Member {
    let name = servers.name_at(&format!("{}:{}", replica.get("ip"), replica.get("port")));
    Member {
        name: name.unwrap_or("replica").into(),
        role: Role::Follower,
        state: Some(replica.get("state").into()),
    }
}
