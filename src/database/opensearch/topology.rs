//! One node, or three of which the first is the cluster manager and holds every primary shard.

use anyhow::{Result, ensure};
use async_trait::async_trait;
use serde_json::{Value, json};

use super::OpenSearch;
use super::cluster::{Cluster, ClusterState, OF_INDEX, USER, each_node, index_settings, overlaid};
use super::observe::WITNESS;
use crate::database::{Endpoints, Settings, Topology};
use crate::model::Sizing;
use crate::runtime::{Network, Node, Slot};

/// Argument: the size of the heap.
const START: &str = include_str!("start.sh");
const PASSWORD_PLUGIN: &str = include_str!("Password.java");
const MANUAL: &str = "https://docs.opensearch.org/latest/install-and-configure";
/// The one part of the sizing that is the JVM's and not the server's.
const HEAP: &str = "heap";

#[async_trait(?Send)]
impl Topology for OpenSearch {
    fn program(&self) -> &'static str {
        "opensearch"
    }

    fn elects(&self) -> bool {
        true
    }

    fn reserved(&self) -> Option<&'static [&'static str]> {
        Some(&[
            "cluster.name",
            "cluster.initial",
            "node.name",
            "network.",
            "http.host",
            "http.bind_host",
            "http.publish_",
            "http.port",
            "transport.host",
            "transport.bind_host",
            "transport.publish_",
            "transport.profiles",
            "transport.port",
            "transport.tcp.port",
            "aux.transport",
            "discovery.",
            "index.number_of",
            "index.auto_expand",
            "index.routing",
            "index.hidden",
            // Where files go.
            "path.",
            "index.data_path",
            "node.local_storage",
            "node.pidfile",
            "pidfile",
            // A remote store keeps the translog elsewhere.
            "node.attr.remote_store",
            "cluster.remote_store",
            "index.remote_store",
        ])
    }

    async fn read_back(&self, endpoints: &Endpoints, asked: &Settings) -> Result<Option<Settings>> {
        let admin = Cluster::at(endpoints)?.endpoint.connection()?;
        let nodes: Value = admin.get("_nodes/_local/settings,jvm?flat_settings").await?;
        let node = each_node(&nodes).next().unwrap_or(&Value::Null);
        let mut all = overlaid(node, &["settings"]);
        all.extend(index_settings(&admin, WITNESS).await?);
        all.insert(HEAP.into(), node["jvm"]["mem"]["heap_max_in_bytes"].to_string());
        all.retain(|name, _| asked.contains_key(name));
        Ok(Some(all))
    }

    async fn recovered(&self, endpoints: &Endpoints) -> Result<()> {
        let nodes = Cluster::at(endpoints)?.own_nodes.len();
        for node in 0..nodes {
            let admin = Cluster::at(&endpoints.through(node))?.endpoint.connection()?;
            let health: Value = admin.get("_cluster/health?cluster_manager_timeout=1s").await?;
            let status = &health["status"];
            let joined = &health["number_of_nodes"];
            ensure!(
                status == "green" && *joined == nodes,
                "{joined} nodes have joined, and are {status}"
            );
        }
        Ok(())
    }

    /// A node whose transport leaves loopback refuses to start unless the host is tuned for it.
    fn network(&self) -> Network {
        Network::SharedLoopback
    }

    fn ready_seconds(&self) -> u64 {
        300
    }

    fn sizing(&self, memory_bytes: u64, _clients: u32) -> Vec<Sizing> {
        vec![
            Sizing {
                setting: HEAP.into(),
                value: format!("{}m", (memory_bytes / 2) >> 20),
                source: format!("half of the node's memory: {MANUAL}/install-opensearch/index/"),
            },
            Sizing {
                setting: "cluster.routing.allocation.disk.threshold_enabled".into(),
                value: "false".into(),
                source: format!(
                    "or a disk that is 85% full gets no replica, however much room it has: \
                     {MANUAL}/configuring-opensearch/cluster-settings/"
                ),
            },
        ]
    }

    fn nodes(&self, slots: &[Slot], password: &str, sizing: &[Sizing]) -> Vec<Node> {
        let (heap, chosen): (Vec<_>, Vec<_>) = sizing.iter().partition(|s| s.setting == HEAP);
        let of_nodes = chosen.iter().filter(|s| !s.setting.starts_with(OF_INDEX));
        let mut shared: String =
            of_nodes.map(|s| format!("{}: {}\n", s.setting, json!(s.value))).collect();
        shared += &if let [_] = slots {
            "discovery.type: single-node\n".into()
        } else {
            let seeds: Vec<_> =
                slots.iter().map(|s| format!("127.0.0.1:{}", s.peer_port)).collect();
            // With the only vote at first, it wins the election. The others get theirs on joining.
            let first = json!([slots[0].name]);
            format!(
                "discovery.seed_hosts: {}\ncluster.initial_cluster_manager_nodes: {first}\n",
                json!(seeds)
            )
        };
        let node = |slot: &Slot| {
            let host = slot.address.ip();
            let port = slot.address.port();
            let settings = format!(
                "{shared}cluster.name: dbassay\nnode.name: {}\nhttp.host: {host}\nhttp.port: {port}\n\
                 transport.host: 127.0.0.1\ntransport.port: {}\n",
                slot.name, slot.peer_port
            );
            let mut arguments = vec!["start.sh".into()];
            arguments.extend(heap.iter().map(|heap| heap.value.clone()));
            let files = vec![
                ("start.sh", START.into()),
                ("opensearch.yml", settings),
                ("Password.java", PASSWORD_PLUGIN.into()),
                ("login", format!("{USER}:{password}")),
            ];
            Node::new("bash", arguments, files)
        };
        slots.iter().map(node).collect()
    }

    async fn ready(&self, endpoints: &Endpoints) -> Result<()> {
        let cluster = Cluster::at(endpoints)?;
        let admin = cluster.endpoint.connection()?;
        let names = &cluster.own_nodes;
        let state = ClusterState::of(&admin, WITNESS).await?;
        ensure!(state.nodes.len() == names.len(), "{} nodes have joined", state.nodes.len());
        let manager = state.nodes.get(&state.cluster_manager_node).map(|node| &node.name);
        ensure!(manager == names.first(), "{} is not the cluster manager", names[0]);
        if state.shards(WITNESS)?.is_empty() {
            cluster.create(&admin, WITNESS, serde_json::json!({})).await?;
        }
        cluster.spread(&admin, WITNESS).await
    }
}
