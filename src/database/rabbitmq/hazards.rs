//! What a run would damage on a RabbitMQ of the user's.

use anyhow::Result;
use reqwest::StatusCode;
use serde_json::Value;

use super::broker::{Broker, encoded};
use super::observe::Configuration;
use super::pattern::may_match;
use crate::database::Demand;

/// A node keeps its write-ahead log in memory too, up to this size unless it is configured.
pub const USUAL_LOG_BYTES: u64 = 512 << 20;
/// For a connection with one channel.
const CONNECTION_BYTES: u64 = 256 << 10;

pub async fn hazards(broker: &Broker, demand: &Demand<'_>) -> Result<Vec<String>> {
    let configuration = broker.configuration().await?;
    let mut found = Vec::new();
    if broker.get::<Value>("overview?columns=disable_stats").await?["disable_stats"] == true {
        found.push(
            "its statistics are off, so it shows neither how near its alarms are nor whose its \
             connections are; set management_agent.disable_metrics_collector and \
             management.disable_stats to false"
                .into(),
        );
    }
    let nodes: Vec<Value> = broker.get("nodes").await?;
    if broker.status("health/checks/alarms").await? == StatusCode::SERVICE_UNAVAILABLE {
        found.push(
            "a memory or disk alarm is on, and the run would add to its cause; clear it first"
                .into(),
        );
    } else {
        found.extend(nodes.iter().filter_map(|node| alarm(node, &configuration, demand)));
    }
    found.extend(limits(broker, &configuration, &nodes, demand).await?);
    if broker.listed("policies/{}").await?.iter().any(federates) {
        found.push(
            "a federation policy may match names that begin with dbassay_, which would declare \
             them on its upstream brokers too; narrow its pattern, or use another virtual host"
                .into(),
        );
    }
    let is_traced =
        |host: &Value| host["name"] == *broker.endpoint.virtual_host && host["tracing"] == true;
    if broker.listed("vhosts").await?.iter().any(is_traced) {
        found.push(
            "the virtual host is being traced, so its trace queues would fill with copies of \
             dbassay's messages; use another virtual host"
                .into(),
        );
    }
    found.dedup();
    Ok(found)
}

/// An alarm on one node blocks every publisher of the cluster.
fn alarm(node: &Value, configuration: &Configuration, demand: &Demand<'_>) -> Option<String> {
    let room =
        |more: &str, less: &str| Some(node[more].as_u64()?.saturating_sub(node[less].as_u64()?));
    let written = demand.written_bytes.unwrap_or(u64::MAX);
    let log = configuration.number("wal_max_size_bytes").unwrap_or(USUAL_LOG_BYTES);
    let in_memory = written.min(log) + u64::from(demand.connections) * CONNECTION_BYTES;
    // A full log stays until it has been copied into segments.
    let on_disk = written.min(log.saturating_mul(2));
    let both = [
        ("memory", in_memory, room("mem_limit", "mem_used")),
        ("disk", on_disk, room("disk_free", "disk_free_limit")),
    ];
    both.into_iter().find_map(|(kind, needed, room)| {
        let room = room.filter(|room| needed > *room)?;
        Some(format!(
            "the run needs up to {} MiB and a node is {} MiB from its {kind} alarm, which blocks \
             all publishers; {}, or give the node more {kind}",
            needed.div_ceil(1 << 20),
            room >> 20,
            demand.fewer_operations()
        ))
    })
}

async fn limits(
    broker: &Broker,
    configuration: &Configuration,
    nodes: &[Value],
    demand: &Demand<'_>,
) -> Result<Vec<String>> {
    let overview = broker.overview().await?;
    let of_host = broker.listed("vhost-limits/{}").await?;
    let of_user = broker.listed(&format!("user-limits/{}", encoded(&broker.endpoint.user))).await?;
    // A negative limit is none.
    let limit = |set: &[Value], name: &str| set.first()?["value"][name].as_u64();
    let host = Value::from(&*broker.endpoint.virtual_host);
    let user = Value::from(&*broker.endpoint.user);
    let mut all = Vec::new();

    for (name, most, field, whose) in [
        ("the virtual host's max-connections", limit(&of_host, "max-connections"), "vhost", &host),
        ("the user's max-connections", limit(&of_user, "max-connections"), "user", &user),
        ("the user's max-channels", limit(&of_user, "max-channels"), "user", &user),
        ("connection_max", configuration.number("connection_max"), "node", &overview["node"]),
    ] {
        let Some(most) = most else { continue };
        let path =
            format!("connections?columns={field},channels,client_properties.connection_name");
        let open = broker.listed(&path).await?;
        let others = open.iter().filter(|one| one[field] == *whose && !is_ours(one));
        let (what, used) = match name.ends_with("channels") {
            true => ("channels", others.filter_map(|one| one["channels"].as_u64()).sum()),
            false => ("connections", others.count() as u64),
        };
        all.push((name, what, demand.connections, most.saturating_sub(used)));
    }
    let node = nodes.iter().find(|node| node["name"] == overview["node"]);
    if let Some((most, used)) = node.and_then(|n| n["fd_total"].as_u64().zip(n["fd_used"].as_u64()))
    {
        let free = most.saturating_sub(used);
        all.push(("the node's limit of open files", "connections", demand.connections, free));
    }
    if let Some(most) = limit(&of_host, "max-queues") {
        let used = broker.listed("queues/{}?disable_stats=true&columns=name").await?.len() as u64;
        all.push(("the virtual host's max-queues", "queues", 1, most.saturating_sub(used)));
    }
    if let Some(most) = configuration.number("cluster_queue_limit") {
        let used = overview["object_totals"]["queues"].as_u64().unwrap_or(0);
        all.push(("cluster_queue_limit", "queues", 1, most.saturating_sub(used)));
    }

    let reached = all.into_iter().filter(|(.., needed, free)| u64::from(*needed) >= *free);
    let sentence = |(name, what, needed, free)| {
        format!(
            "the run needs {needed} of the {free} free {what} under {name}, so other clients \
             would be turned away; raise that limit"
        )
    };
    Ok(reached.map(sentence).collect())
}

/// The list of connections lags, so it may still have the last case's.
fn is_ours(connection: &Value) -> bool {
    let name = connection["client_properties"]["connection_name"].as_str();
    name.is_some_and(|name| name.starts_with("dbassay"))
}

/// No argument of a queue or an exchange can take it out of a federation.
fn federates(policy: &Value) -> bool {
    let mut keys = policy["definition"].as_object().into_iter().flat_map(|keys| keys.keys());
    keys.any(|key| key.starts_with("federation-upstream"))
        && !matches!(policy["apply-to"].as_str(), Some("classic_queues" | "streams"))
        && policy["pattern"].as_str().is_none_or(may_match)
}
