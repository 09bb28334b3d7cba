//! What a run would damage on an OpenSearch of the user's.

use anyhow::Result;
use serde_json::Value;

use super::cluster::{Cluster, cluster_settings, each_node};
use super::templates::{ALIASED, add_an_alias};
use crate::database::{Demand, Settings};
use crate::model::Family;

/// Bytes on disk for a byte of records: indexed, written again by an index build, and merged.
const DISK_PER_BYTE: u64 = 3;
/// The translog is cut at this size.
const TRANSLOG: u64 = 512 << 20;
const DISK: &str = "cluster.routing.allocation.disk";
/// Each with what follows when a node's disk passes it.
const WATERMARKS: [(&str, &str); 3] = [
    ("low", "the node gets no new replica"),
    ("high", "shards are moved away and new indexes may be refused"),
    ("flood_stage", "every index on the node becomes read-only"),
];

pub async fn hazards(cluster: &Cluster, demand: &Demand<'_>) -> Result<Vec<String>> {
    let admin = cluster.endpoint.connection()?;
    let settings = cluster_settings(&admin).await?;
    let data_nodes = admin.get_if_allowed("_nodes/data:true/stats/fs,indices/search").await?;
    let health = admin.get_if_allowed("_cluster/health").await?;
    let local = admin.get_if_allowed("_nodes/_local/stats/process").await?;
    let translog = demand.written_bytes.unwrap_or(TRANSLOG).min(TRANSLOG);
    let bytes = demand.stored_bytes.saturating_mul(DISK_PER_BYTE).saturating_add(translog);
    let found = [
        each_node(&data_nodes).find_map(|node| disk(&settings, &node["fs"]["total"], bytes)),
        each_node(&data_nodes).find_map(|node| scrolls(&settings, node)),
        shards(&settings, &health, cluster.replicas as u64 + 1),
        queues(&settings, demand),
        each_node(&local).find_map(|node| sockets(&node["process"], demand.connections.into())),
        add_an_alias(&admin).await?.then(|| ALIASED.into()),
    ];
    Ok(found.into_iter().flatten().collect())
}

/// Absent where it is -1, which sets no limit.
fn limit(settings: &Settings, name: &str) -> Option<u64> {
    settings.get(name)?.parse().ok()
}

/// The cluster may put a copy on any data node. A watermark that is passed already is not ours to pass.
fn disk(settings: &Settings, disk: &Value, needed: u64) -> Option<String> {
    let total = disk["total_in_bytes"].as_u64()?;
    let free = disk["available_in_bytes"].as_u64()?;
    let are_heeded =
        settings.get(&format!("{DISK}.threshold_enabled")).is_none_or(|on| on != "false");
    let ahead = WATERMARKS.iter().filter(|_| are_heeded).find_map(|(name, then)| {
        let least = least_free(settings.get(&format!("{DISK}.watermark.{name}"))?, total)?;
        Some((free.checked_sub(least)?, format!("its {name} watermark, after which {then}")))
    });
    let (room, mark) = ahead.unwrap_or((free, "being full".into()));
    (needed >= room).then(|| {
        format!(
            "the run needs {} MiB of disk, and a node is {} MiB from {mark}; lower --records, or \
             make room",
            needed >> 20,
            room >> 20
        )
    })
}

/// A watermark is the share of a disk that may be used, or the bytes that must stay free.
fn least_free(watermark: &str, total: u64) -> Option<u64> {
    let text = watermark.trim().to_lowercase();
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic() || c == '%');
    let unit = &text[number.len()..];
    let number = number.trim().parse::<f64>().ok()?;
    let bytes = match unit {
        "%" => total as f64 * (1.0 - number / 100.0),
        "" => total as f64 * (1.0 - number),
        _ => number * 1024f64.powi("bkmgtp".find(unit.chars().next()?)? as i32),
    };
    Some(bytes.round() as u64)
}

fn scrolls(settings: &Settings, node: &Value) -> Option<String> {
    let most = limit(settings, "search.max_open_scroll_context")?;
    let open = node["indices"]["search"]["scroll_current"].as_u64()?;
    (open + 1 >= most).then(|| {
        format!(
            "a node has {open} of its {most} scrolls open, so with the readback's, others would be \
             refused; close some, or raise search.max_open_scroll_context"
        )
    })
}

fn shards(settings: &Settings, health: &Value, ours: u64) -> Option<String> {
    let states = ["active_shards", "initializing_shards", "unassigned_shards"];
    let open: u64 = states.iter().filter_map(|state| health[state].as_u64()).sum();
    let nodes = health["number_of_data_nodes"].as_u64()?;
    let of_nodes =
        ["cluster.max_shards_per_node", "cluster.routing.allocation.total_shards_per_node"]
            .map(|name| limit(settings, name).map(|most| most.saturating_mul(nodes)));
    let of_all = limit(settings, "cluster.routing.allocation.total_shards_limit");
    let most = of_nodes.into_iter().chain([of_all]).flatten().min()?;
    // Room must stay for a new index of the user's, with its one replica.
    (open + ours + 2 > most).then(|| {
        format!(
            "the cluster has {open} of the {most} shards that it allows, so with {ours} more a new \
             index of yours could be refused; remove an index, or raise the limit"
        )
    })
}

/// Each client has one request in a pool's threads or its queue, and what finds both full is refused.
fn queues(settings: &Settings, demand: &Demand<'_>) -> Option<String> {
    let clients = u64::from(demand.cases.iter().map(|case| case.clients).max()?);
    let pools: &[&str] = match demand.family {
        Family::Ingest => &["write"],
        Family::Doc | Family::Open | Family::Ycsb => &["write", "get"],
        Family::Query | Family::Series => &["write", "search"],
        _ => &["write", "get", "search"],
    };
    pools.iter().find_map(|pool| {
        let part = |name| limit(settings, &format!("thread_pool.{pool}.{name}"));
        let room = part("size")? + part("queue_size")?;
        (clients >= room).then(|| {
            format!(
                "the {pool} pool holds {room} requests, so beside {clients} clients others' would \
                 be rejected; lower --clients"
            )
        })
    })
}

fn sockets(process: &Value, needed: u64) -> Option<String> {
    let [most, open] =
        ["max_file_descriptors", "open_file_descriptors"].map(|n| process[n].as_u64());
    let free = most?.saturating_sub(open?);
    (needed >= free).then(|| {
        format!(
            "the run needs {needed} connections, and the node can open only {free} more files; \
             lower --clients, or raise its limit"
        )
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_watermark_is_read_in_each_of_its_forms() {
        let read = ["85%", "0.9", "2KB", "1.5m", "7b", "", "1é"].map(|text| least_free(text, 1000));
        assert_eq!(read, [Some(150), Some(100), Some(2048), Some(3 << 19), Some(7), None, None]);
    }

    #[test]
    fn the_next_watermark_counts_and_after_the_last_the_end_of_the_disk() {
        let marks = [("low", "85%"), ("high", "90%"), ("flood_stage", "95%")];
        let settings =
            marks.map(|(name, at)| (format!("{DISK}.watermark.{name}"), at.into())).into();
        let with = |free: u64| {
            let found = json!({ "total_in_bytes": 1000, "available_in_bytes": free });
            disk(&settings, &found, 20).unwrap_or_default()
        };
        assert!(with(160).contains("low") && with(60).contains("read-only"));
        assert!(with(140).is_empty() && with(10).contains("being full"));
    }

    #[test]
    fn the_clients_may_not_take_a_nodes_last_files() {
        let process = json!({ "max_file_descriptors": 1024, "open_file_descriptors": 600 });
        assert!(sockets(&process, 502).is_some() && sockets(&process, 18).is_none());
    }
}
