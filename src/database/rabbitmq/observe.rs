//! What a cluster says of its nodes, and of a queue's replicas.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use super::broker::Broker;
use crate::database::Observation;
use crate::database::conventions::anonymous_name;
use crate::model::{Durability, Member, Role, Server};

const SETTINGS: [&str; 3] = ["erlang_version", "default_queue_type", "rates_mode"];

/// One node's whole configuration as Erlang terms, secrets and all. Only an administrator gets it.
pub struct Configuration(Option<String>);

/// One member of a queue's Raft group. A member that does not answer has no numbers.
#[derive(Deserialize)]
pub struct Replica {
    #[serde(rename = "Node Name")]
    pub node: String,
    #[serde(rename = "Raft State")]
    pub state: String,
    #[serde(rename = "Membership")]
    pub membership: String,
    #[serde(rename = "Last Log Index")]
    pub written: Value,
    #[serde(rename = "Last Applied")]
    pub applied: Value,
    #[serde(rename = "Snapshot Index", default)]
    pub snapshot: Value,
}

impl Configuration {
    fn value(&self, name: &str) -> Option<&str> {
        let (_, rest) = self.0.as_ref()?.split_once(&format!("{{{name},"))?;
        Some(rest.split_once('}')?.0.trim())
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.value(name)?.parse().ok()
    }

    /// Whether the node flushes its Raft log before it confirms. `advanced.config` can end that.
    fn flushes(&self) -> Option<bool> {
        self.0.as_ref()?;
        match (self.value("wal_sync_method"), self.value("wal_write_strategy")) {
            (Some("none"), _) | (_, Some("sync_after_notify")) => Some(false),
            (None | Some("datasync" | "sync"), None | Some("default" | "o_sync")) => Some(true),
            _ => None,
        }
    }
}

impl Broker {
    pub async fn overview(&self) -> Result<Value> {
        self.get("overview?disable_stats=true").await
    }

    pub async fn configuration(&self) -> Result<Configuration> {
        let (status, terms) = self.request(Method::GET, "config/effective", None).await?;
        Ok(Configuration((status.is_success() && terms.contains("{ra,")).then_some(terms)))
    }

    /// The running nodes by their Erlang names, the one that we talk to first.
    pub async fn nodes(&self) -> Result<Vec<String>> {
        let overview = self.overview().await?;
        let all: Vec<Value> = self.get("nodes?columns=name,running").await?;
        let running = all.iter().filter(|node| node["running"] == true);
        let mut names: Vec<String> =
            running.filter_map(|node| node["name"].as_str()).map(String::from).collect();
        names.sort_by_key(|name| (overview["node"] != *name, name.clone()));
        Ok(names)
    }

    /// The leader first.
    pub async fn replicas(&self, queue: &str) -> Result<Vec<Replica>> {
        let mut all: Vec<Replica> = self.get(&format!("queues/quorum/{{}}/{queue}/status")).await?;
        all.sort_by_key(|replica| (replica.state != "leader", replica.node.clone()));
        Ok(all)
    }

    /// Results are published, and the user's node names are the user's own business.
    pub fn name(&self, node: usize) -> String {
        self.own_nodes.get(node).cloned().unwrap_or_else(|| anonymous_name(node, "follower"))
    }
}

/// Each queue is then checked to have a voter on every node, and its leader on the first.
pub async fn observe(broker: &Broker) -> Result<Observation> {
    let overview = broker.overview().await?;
    let nodes = broker.nodes().await?;
    let member = |node| Member {
        name: broker.name(node),
        role: if node == 0 { Role::Primary } else { Role::Follower },
        state: Some("running".into()),
    };
    let said = |name: &str| overview[name].as_str().map(String::from);
    let settings: BTreeMap<String, String> =
        SETTINGS.into_iter().filter_map(|name| Some((name.into(), said(name)?))).collect();
    let version = said("rabbitmq_version").context("the server gave no version")?;
    Ok(Observation {
        durability: Durability::RabbitMq { flushes: broker.configuration().await?.flushes() },
        members: (0..nodes.len()).map(member).collect(),
        links: nodes,
        server: Server { version: format!("RabbitMQ {version}"), debug_build: false, settings },
    })
}
