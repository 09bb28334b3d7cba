//! What a run would damage on a Qdrant of the user's.

use anyhow::Result;
use serde_json::Value;

use super::cluster::Cluster;
use crate::database::Demand;
use crate::model::Family;

/// An optimiser builds a segment's successor beside it.
const BYTES_PER_BYTE: u64 = 3;

pub async fn hazards(cluster: &Cluster, demand: &Demand<'_>) -> Result<Vec<String>> {
    let node = cluster.api(0)?.about_itself().await?;
    let needed = demand.stored_bytes.saturating_mul(BYTES_PER_BYTE);
    Ok(too_much(&node, needed, demand.family == Family::Vector))
}

/// The node tells the sizes of its host, or 0, and not what is free.
fn too_much(node: &Value, needed: u64, is_in_memory: bool) -> Vec<String> {
    let size = |name: &str| {
        node["app"]["system"][name]
            .as_u64()
            .filter(|size| *size > 0)
            .map(|kibibytes| kibibytes << 10)
    };
    let held = node["memory"]["resident_bytes"].as_u64().unwrap_or(0);
    let memory = size("ram_size").filter(|_| is_in_memory).map(|all| all.saturating_sub(held) / 2);
    let all = [
        (memory, "half of the node's spare memory"),
        (size("disk_size").map(|all| all / 20), "a twentieth of the node's disk"),
    ];
    let passed = all.into_iter().filter(|(room, _)| room.is_some_and(|room| needed > room));
    passed
        .map(|(_, what)| {
            format!("the run needs {} MiB, which is over {what}; lower --records", needed >> 20)
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vectors_must_fit_the_memory_and_all_records_the_disk() {
        let system = serde_json::json!({ "ram_size": 10, "disk_size": 200 });
        let node = serde_json::json!({ "app": { "system": system }, "memory": { "resident_bytes": 2048 } });
        let count = |needed, is_in_memory| too_much(&node, needed, is_in_memory).len();
        assert_eq!(
            [count(4096, true), count(4097, true), count(10_240, false), count(10_241, false)],
            [0, 1, 0, 1]
        );
    }
}
