//! The nodes, and what they say of themselves. Any of them takes writes, and clients use the first.

use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::url;
use crate::database::conventions::server_names;
use crate::database::http::{HttpConnection, HttpEndpoint, HttpReply};
use crate::database::{Endpoints, Observation, text_of};
use crate::model::{Durability, Member, Role, Server, foreign};
use crate::runtime::Slot;

/// The server closes a socket that was idle for five seconds.
const IDLE_LIMIT: Duration = Duration::from_secs(4);

pub struct Cluster {
    /// Of a user's cluster, only the one that `--url` names.
    pub nodes: Vec<HttpEndpoint>,
    /// How many copies each of our collections has.
    pub copies: usize,
    site: Endpoints,
}

pub struct Api(HttpConnection);

#[derive(Deserialize)]
struct Envelope<T> {
    result: T,
}

pub fn peer_uri(slot: &Slot) -> String {
    format!("http://{}:{}/", slot.address.ip(), slot.peer_port)
}

fn explain(reply: &HttpReply) -> Error {
    match reply.status {
        StatusCode::UNAUTHORIZED => anyhow!("check the API key of --url"),
        _ => anyhow!(foreign(format!("{:.300}", text_of(&reply.details()["status"]["error"])))),
    }
}

impl Api {
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: impl ToString,
    ) -> Result<T> {
        let reply = self.0.send(method, path, Some(body.to_string())).await?;
        Ok(reply.json::<Envelope<T>>()?.result)
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        Ok(self.0.get::<Envelope<Value>>(path).await?.result)
    }

    /// Asking for it sends nothing anywhere. Null if the key may not.
    pub async fn about_itself(&self) -> Result<Value> {
        Ok(self.0.get_if_allowed("telemetry?details_level=1").await?["result"].take())
    }

    /// Succeeds also if there is no such collection.
    pub async fn drop_collection(&self, name: &str) -> Result<()> {
        let reply = self.0.send(Method::DELETE, &format!("collections/{name}"), None).await?;
        if reply.status == StatusCode::NOT_FOUND { Ok(()) } else { reply.json::<Value>().map(drop) }
    }

    pub async fn collections(&self) -> Result<Vec<String>> {
        let all = self.get("collections").await?;
        Ok(all["collections"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|of| text_of(&of["name"]))
            .collect())
    }

    /// Whether this node's copy, if it has one, is in service, and whether all others are. Without one of its own, it
    /// would answer a read from another's.
    pub async fn active_copies(&self, collection: &str) -> Result<(Option<bool>, bool)> {
        let shards = self.get(&format!("collections/{collection}/cluster")).await?;
        let is_active = |shard: &Value| shard["state"] == "Active";
        let others = shards["remote_shards"].as_array().context("it lists no shards")?;
        Ok((shards["local_shards"].get(0).map(is_active), others.iter().all(is_active)))
    }
}

impl Cluster {
    pub fn at(site: &Endpoints) -> Result<Cluster> {
        let endpoint = |origin, key| {
            let mut endpoint = HttpEndpoint::new(origin, explain);
            endpoint.bearer_token = key;
            endpoint.idle_limit = Some(IDLE_LIMIT);
            endpoint
        };
        let (nodes, copies) = match site {
            Endpoints::Nodes { slots, password, .. } => {
                let node = |slot: &Slot| {
                    endpoint(format!("http://{}", slot.address), Some(password.clone()))
                };
                (slots.iter().map(node).collect(), slots.len())
            }
            Endpoints::Url(text) => {
                let address = url::parse(text, std::env::var("QDRANT_API_KEY").ok())?;
                (vec![endpoint(address.origin, address.key)], address.replicas + 1)
            }
            Endpoints::Folder(_) => bail!("Qdrant is not embedded here"),
        };
        Ok(Cluster { nodes, copies, site: site.clone() })
    }

    pub fn is_ours(&self) -> bool {
        matches!(self.site, Endpoints::Nodes { .. })
    }

    pub fn names(&self, count: usize) -> Vec<String> {
        server_names(&self.site, count, "peer")
    }

    pub fn api(&self, node: usize) -> Result<Api> {
        self.nodes[node].connection().map(Api)
    }

    /// A majority of the copies.
    pub fn write_consistency_factor(&self) -> usize {
        self.copies / 2 + 1
    }

    pub async fn observe(&self) -> Result<Observation> {
        let first = self.api(0)?;
        let about: Value = first.0.get("").await?;
        let version = about["version"].as_str().context("the server is not Qdrant")?;
        let state = first.get("cluster").await?;
        // A lone node has no consensus, and lists no peers.
        let peers =
            Vec::from_iter(state["peers"].as_object().into_iter().flat_map(|all| all.values()));
        let count = peers.len().max(1);
        ensure!(
            count >= self.copies,
            "{} copies need as many peers, and there are {count}",
            self.copies
        );
        let mut roles = vec![None; count];
        if let Endpoints::Nodes { slots, .. } = &self.site
            && slots.len() > 1
        {
            ensure!(count == slots.len(), "the cluster has {count} peers");
            for (node, slot) in slots.iter().enumerate() {
                let raft = &self.api(node)?.get("cluster").await?["raft_info"];
                let is_listed = peers.iter().any(|peer| peer["uri"] == peer_uri(slot));
                let follows =
                    !raft["leader"].is_null() && raft["leader"] == state["raft_info"]["leader"];
                ensure!(
                    is_listed && follows && raft["is_voter"] == true,
                    "{} is not yet a voter under the one leader",
                    slot.name
                );
                roles[node] = raft["role"].as_str().map(|role| format!("Raft {role}"));
            }
        }
        let member = |(place, (name, state))| Member {
            name,
            role: if place == 0 { Role::Primary } else { Role::Follower },
            state,
        };
        let write_consistency_factor = self.write_consistency_factor();
        let settings = [
            ("replication_factor", self.copies),
            ("write_consistency_factor", write_consistency_factor),
        ];
        Ok(Observation {
            server: Server {
                version: format!("{version:.40}"),
                debug_build: first.about_itself().await?["app"]["features"]["debug"] == true,
                settings: settings.map(|(name, value)| (name.into(), value.to_string())).into(),
            },
            members: self.names(count).into_iter().zip(roles).enumerate().map(member).collect(),
            durability: Durability::Qdrant { write_consistency_factor },
            links: peers.iter().map(ToString::to_string).collect(),
        })
    }
}
