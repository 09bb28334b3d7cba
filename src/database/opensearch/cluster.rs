//! A cluster, the indexes that dbassay makes in it, and where their copies are.

use std::collections::BTreeMap;
use std::env;

use anyhow::{Context, Result, bail, ensure};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::errors::endpoint;
use super::templates::ALIASED;
use super::url;
use crate::database::conventions::anonymous_name;
use crate::database::http::{HttpConnection, HttpEndpoint};
use crate::database::{Endpoints, Settings, is_weakened};
use crate::model::foreign;

pub const USER: &str = "dbassay";
pub const OF_INDEX: &str = "index.";
pub const REPLICAS: &str = "index.number_of_replicas";
pub const DURABILITY: &str = "index.translog.durability";
pub const REPLICATION: &str = "index.replication.type";
const PIN: &str = "index.routing.allocation.require._name";

pub struct Cluster {
    /// All requests go here. On our own nodes it is the one with the primary shards.
    pub endpoint: HttpEndpoint,
    pub replicas: usize,
    /// The nodes that dbassay started, the primary first. Empty with `--url`.
    pub own_nodes: Vec<String>,
    /// Those of `--set` that belong to indexes.
    tuned: Settings,
}

#[derive(Deserialize)]
pub struct ClusterState {
    pub cluster_manager_node: String,
    /// By id.
    pub nodes: BTreeMap<String, Peer>,
    routing_table: Value,
}

#[derive(Deserialize)]
pub struct Peer {
    pub name: String,
    /// New each time that the node starts.
    pub ephemeral_id: String,
}

/// One copy of an index's only shard.
#[derive(Deserialize)]
pub struct Shard {
    pub primary: bool,
    pub state: String,
    pub node: Option<String>,
    /// New each time that a replica is given to a node.
    #[serde(default)]
    pub allocation_id: Value,
}

impl Cluster {
    pub fn at(endpoints: &Endpoints) -> Result<Cluster> {
        match endpoints {
            Endpoints::Nodes { slots, password, settings, .. } => {
                let origin = format!("http://{}", slots[0].address);
                let login = Some((USER.into(), Some(password.clone())));
                let settings = settings.clone().into_iter();
                Ok(Cluster {
                    endpoint: endpoint(origin, login),
                    replicas: if is_weakened() { 0 } else { slots.len() - 1 },
                    own_nodes: slots.iter().map(|slot| slot.name.clone()).collect(),
                    tuned: settings.filter(|(name, _)| name.starts_with(OF_INDEX)).collect(),
                })
            }
            Endpoints::Url(text) => {
                let (endpoint, replicas) = url::parse(text, env::var("OPENSEARCH_PASSWORD").ok())?;
                Ok(Cluster { endpoint, replicas, own_nodes: Vec::new(), tuned: Settings::new() })
            }
            Endpoints::Folder(_) => bail!("OpenSearch is not embedded"),
        }
    }

    /// The names of an index's copies, the primary first. A user's nodes stay unnamed.
    pub fn copies(&self) -> Vec<String> {
        let own = |copy| self.own_nodes.get(copy).cloned();
        (0..=self.replicas)
            .map(|copy| own(copy).unwrap_or(anonymous_name(copy, "replica")))
            .collect()
    }

    /// What every index is made with, whatever a template of the user's says.
    pub fn settings(&self) -> BTreeMap<String, String> {
        let all = [
            ("index.number_of_shards", "1"),
            ("index.auto_expand_replicas", "false"),
            (REPLICAS, &self.replicas.to_string()),
            (DURABILITY, "request"),
            (REPLICATION, "DOCUMENT"),
            // Out of the user's searches of all indexes, and of their templates for all.
            ("index.hidden", "true"),
            // A pipeline could send our records to another index.
            ("index.default_pipeline", "_none"),
            ("index.final_pipeline", "_none"),
        ];
        all.map(|(name, value)| (name.into(), value.into()))
            .into_iter()
            .chain(self.tuned.clone())
            .collect()
    }

    /// Makes an index in which only the key and `properties` are indexed. `spread` must follow.
    pub async fn create(
        &self,
        admin: &HttpConnection,
        index: &str,
        properties: Value,
    ) -> Result<()> {
        let mut settings = self.settings();
        // The only way to choose the primary's node is to allow no other at first.
        settings.extend(self.own_nodes.first().map(|name| (PIN.into(), name.clone())));
        let mappings = match properties {
            Value::Null => json!({ "enabled": false }),
            _ => json!({ "dynamic": false, "properties": properties }),
        };
        let body = json!({ "settings": settings, "mappings": mappings });
        admin.call::<Value>(Method::PUT, index, &body).await?;
        // The preflight may not have been allowed to see the templates.
        let made: Value = admin.get(&format!("{index}/_alias")).await?;
        ensure!(made[index]["aliases"].as_object().is_none_or(Map::is_empty), ALIASED);
        Ok(())
    }

    /// Waits for every copy, since a write is acknowledged without those that do not exist yet.
    pub async fn spread(&self, admin: &HttpConnection, index: &str) -> Result<()> {
        if !self.own_nodes.is_empty() && self.replicas > 0 {
            wait_for(admin, index, "wait_for_active_shards=1").await?;
            let path = format!("{index}/_settings");
            admin.call::<Value>(Method::PUT, &path, &json!({ PIN: null })).await?;
        }
        wait_for(admin, index, "wait_for_status=green").await?;
        self.holders(admin, index).await.map(drop)
    }

    /// The ids of the nodes that hold `copies`, if the index is still as it was made.
    pub async fn holders(&self, admin: &HttpConnection, index: &str) -> Result<Vec<String>> {
        let found = index_settings(admin, index).await?;
        for (name, asked) in self.settings() {
            let value = found.get(&name).map_or("unset", String::as_str);
            ensure!(
                value.eq_ignore_ascii_case(&asked),
                "{name} must be {asked}, and is {}",
                foreign(value)
            );
        }
        let state = ClusterState::of(admin, index).await?;
        let mut holders: Vec<_> = (state.shards(index)?.into_iter())
            .filter(|shard| ["STARTED", "RELOCATING"].contains(&shard.state.as_str()))
            .filter_map(|shard| {
                let id = shard.node?;
                Some((!shard.primary, state.nodes.get(&id)?.name.as_str(), id))
            })
            .collect();
        holders.sort();
        let copies = self.copies();
        let active = holders.len();
        ensure!(active == copies.len(), "{active} of {} copies are active", copies.len());
        ensure!(
            self.own_nodes.is_empty() || holders.iter().map(|holder| holder.1).eq(&copies),
            "the primary shard is not on {}",
            copies[0]
        );
        Ok(holders.into_iter().map(|holder| holder.2).collect())
    }
}

impl ClusterState {
    pub async fn of(admin: &HttpConnection, index: &str) -> Result<ClusterState> {
        admin.get(&format!("_cluster/state/cluster_manager_node,nodes,routing_table/{index}")).await
    }

    /// Empty if there is no such index.
    pub fn shards(&self, index: &str) -> Result<Vec<Shard>> {
        let shards = &self.routing_table["indices"][index]["shards"]["0"];
        Ok(Option::deserialize(shards).context("an unknown routing table")?.unwrap_or_default())
    }
}

/// An index's settings that are single values, with the defaults.
pub async fn index_settings(
    admin: &HttpConnection,
    index: &str,
) -> Result<BTreeMap<String, String>> {
    let all: Value =
        admin.get(&format!("{index}/_settings?flat_settings&include_defaults")).await?;
    Ok(overlaid(&all[index], &["defaults", "settings"]))
}

/// The cluster's settings as the node that is asked has them, with the defaults.
pub async fn cluster_settings(admin: &HttpConnection) -> Result<BTreeMap<String, String>> {
    let all: Value = admin.get("_cluster/settings?flat_settings&include_defaults").await?;
    Ok(overlaid(&all, &["defaults", "persistent", "transient"]))
}

/// Each node's part of an answer of the nodes API.
pub fn each_node(answer: &Value) -> impl Iterator<Item = &Value> {
    answer["nodes"].as_object().into_iter().flat_map(Map::values)
}

/// Merges groups of flat settings, of which the last wins.
pub fn overlaid(groups: &Value, names: &[&str]) -> BTreeMap<String, String> {
    let pairs = names.iter().filter_map(|name| groups[name].as_object()).flatten();
    pairs.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.into()))).collect()
}

async fn wait_for(admin: &HttpConnection, index: &str, condition: &str) -> Result<()> {
    let path = format!("_cluster/health/{index}?{condition}&timeout=90s");
    let reply = admin.send(Method::GET, &path, None).await?;
    ensure!(
        reply.status != StatusCode::REQUEST_TIMEOUT,
        "not every copy of {index} was placed in 90 s; check the cluster's disk watermarks and \
         allocation rules"
    );
    reply.json::<Value>().map(drop)
}
