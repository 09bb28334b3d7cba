//! What a cluster says of its settings and copies.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::cluster::{
    Cluster, ClusterState, DURABILITY, REPLICAS, REPLICATION, cluster_settings, each_node,
    index_settings,
};
use crate::database::http::HttpConnection;
use crate::database::{Observation, text_of};
use crate::model::{Durability, Member, Role, Server};

/// On our own nodes, an empty index that is made like all others and lasts as long as they do.
/// Guarantees belong to indexes, and a replica that dropped out shows only in one that it had.
pub const WITNESS: &str = "dbassay";

/// What matters most. Other settings may name the user's hosts.
const SETTINGS: [&str; 17] = [
    "cluster.routing.allocation.disk.threshold_enabled",
    "index.number_of_shards",
    "index.refresh_interval",
    "index.search.idle.after",
    "index.translog.flush_threshold_size",
    "indices.memory.index_buffer_size",
    "indices.queries.cache.size",
    "opensearch.experimental.feature.telemetry.enabled",
    "search.concurrent.max_slice_count",
    "search.concurrent_segment_search.mode",
    "thread_pool.get.size",
    "thread_pool.search.size",
    "thread_pool.write.size",
    "thread_pool.write.queue_size",
    DURABILITY,
    REPLICAS,
    REPLICATION,
];

pub async fn observe(cluster: &Cluster) -> Result<Observation> {
    let admin = cluster.endpoint.connection()?;
    let about: Value = admin.get("").await?;
    let version = about["version"]["number"].as_str();
    let version = version.filter(|_| about["version"]["distribution"] == "opensearch");
    let version = format!("OpenSearch {}", version.context("the server is not OpenSearch")?);

    let state = ClusterState::of(&admin, WITNESS).await?;
    let mut links: Vec<_> = state.nodes.values().map(|node| node.ephemeral_id.clone()).collect();
    let (members, index) = if cluster.own_nodes.is_empty() {
        // Nothing may outlast a case on the user's server, so each index is checked as it is used.
        (users_members(cluster, &admin).await?, cluster.settings())
    } else {
        let mut allocations: Vec<_> =
            state.shards(WITNESS)?.iter().map(|shard| shard.allocation_id.to_string()).collect();
        allocations.sort();
        links.extend(allocations);
        (own_members(&state)?, index_settings(&admin, WITNESS).await?)
    };

    let mut settings = cluster_settings(&admin).await?;
    settings.extend(index);
    settings.retain(|name, _| SETTINGS.contains(&name.as_str()));
    let nodes: Value = admin.get("_nodes/_local/jvm").await?;
    let node = each_node(&nodes).next();
    for (name, pointer) in [
        ("jvm.version", "/jvm/version"),
        ("jvm.heap_max_in_bytes", "/jvm/mem/heap_max_in_bytes"),
        ("jvm.gc", "/jvm/gc_collectors/0"),
    ] {
        if let Some(value) = node.and_then(|node| node.pointer(pointer)) {
            settings.insert(name.into(), text_of(value));
        }
    }
    settings.insert("tls".into(), if cluster.endpoint.has_tls() { "on" } else { "off" }.into());
    // Our own nodes' filesystem is seen from outside.
    let mut stats = Value::Null;
    if cluster.own_nodes.is_empty() {
        stats = admin.get("_nodes/data:true/stats/fs").await?;
    }
    let server = Server { version, debug_build: false, settings };
    Ok(Observation { server, members, durability: data_folders(&stats), links })
}

fn own_members(state: &ClusterState) -> Result<Vec<Member>> {
    let shards = state.shards(WITNESS)?;
    let members = state.nodes.iter().map(|(id, node)| {
        let shard = shards.iter().find(|shard| shard.node.as_ref() == Some(id));
        let primary = shard.is_some_and(|shard| shard.primary);
        let manager = if *id == state.cluster_manager_node { ", cluster manager" } else { "" };
        Member {
            name: node.name.clone(),
            role: if primary { Role::Primary } else { Role::Follower },
            state: Some(format!("{}{manager}", shard.map_or("no shard", |shard| &shard.state))),
        }
    });
    let mut members: Vec<Member> = members.collect();
    members.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(members)
}

async fn users_members(cluster: &Cluster, admin: &HttpConnection) -> Result<Vec<Member>> {
    let health: Value = admin.get("_cluster/health").await?;
    let nodes = health["number_of_data_nodes"].as_u64().unwrap_or(0);
    let replicas = cluster.replicas;
    ensure!(
        nodes > replicas as u64,
        "replicas={replicas} needs {} data nodes, and the cluster has {nodes}",
        replicas + 1
    );
    let member = |(copy, name)| Member {
        name,
        role: if copy == 0 { Role::Primary } else { Role::Follower },
        state: None,
    };
    Ok(cluster.copies().into_iter().enumerate().map(member).collect())
}

fn data_folders(stats: &Value) -> Durability {
    let folders = each_node(stats).filter_map(|node| node["fs"]["data"].as_array()).flatten();
    let (in_memory, on_disk): (Vec<_>, Vec<_>) =
        folders.partition(|folder| folder["type"] == "tmpfs" || folder["type"] == "ramfs");
    Durability::OpenSearch { folders_in_memory: in_memory.len(), folders_on_disk: on_disk.len() }
}

/// An index's settings are read only before and after a case, and the server counts their changes.
pub async fn doubt(cluster: &Cluster, index: &str) -> Result<Option<String>> {
    if !cluster.own_nodes.is_empty() {
        return Ok(None);
    }
    let path = format!("_cluster/state/metadata/{index}?filter_path=**.settings_version");
    let state: Value = cluster.endpoint.connection()?.get(&path).await?;
    let is_as_made = state["metadata"]["indices"][index]["settings_version"] == 1;
    Ok((!is_as_made).then(|| "an index's settings were changed during a case".into()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn data_folders_in_memory_are_counted() {
        let kinds = ["ramfs", "ext4", "tmpfs"];
        let [a, b, c] = kinds.map(|kind| json!({ "fs": { "data": [{ "type": kind }] } }));
        let found = json!(data_folders(&json!({ "nodes": { "a": a, "b": b, "c": c } })));
        assert_eq!([&found["folders_in_memory"], &found["folders_on_disk"]], [2, 1]);
    }
}
