//! What all families share. A namespace is a collection of one shard.

use std::time::Duration;

use anyhow::{Result, ensure};
use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::cluster::{Api, Cluster};
use crate::database::conventions::{ClientCount, batches};
use crate::database::{Endpoints, is_weakened, text_of};
use crate::model::foreign;
use crate::workload::Store;

/// Points in one request of a load or a readback.
pub const BATCH: usize = 500;
const PAUSE: Duration = Duration::from_millis(50);

pub struct Collections {
    pub cluster: Cluster,
    /// Whether documents get a key to be sorted by.
    pub is_ordered: bool,
    clients: ClientCount,
}

pub struct Collection {
    pub api: Api,
    /// `collections/NAME`
    pub path: String,
    pub is_ordered: bool,
    _counted: Option<ClientCount>,
}

#[derive(Deserialize)]
pub struct Points<T> {
    pub points: Vec<T>,
    next_page_offset: Option<Value>,
}

#[derive(Deserialize)]
struct Update {
    status: String,
}

impl Collections {
    pub fn at(site: &Endpoints) -> Result<Collections> {
        Ok(Collections {
            cluster: Cluster::at(site)?,
            is_ordered: false,
            clients: ClientCount::default(),
        })
    }

    pub fn ordered(self) -> Collections {
        Collections { is_ordered: true, ..self }
    }

    pub fn on(&self, node: usize, namespace: &str) -> Result<Collection> {
        let path = format!("collections/{namespace}");
        Ok(Collection {
            api: self.cluster.api(node)?,
            path,
            is_ordered: self.is_ordered,
            _counted: None,
        })
    }

    pub async fn client(&self, namespace: &str) -> Result<Collection> {
        let client =
            Collection { _counted: Some(self.clients.one_more()), ..self.on(0, namespace)? };
        // It opens the socket.
        client.api.get(&format!("{}/exists", client.path)).await?;
        Ok(client)
    }

    /// Makes a collection with these settings, and fills it with points in JSON.
    pub async fn fill(
        &self,
        namespace: &str,
        mut settings: Value,
        batch: usize,
        points: impl Iterator<Item = Result<String>>,
    ) -> Result<()> {
        let admin = self.on(0, namespace)?;
        settings["shard_number"] = 1.into();
        settings["replication_factor"] = self.cluster.copies.into();
        settings["write_consistency_factor"] = self.cluster.write_consistency_factor().into();
        // A node that is busy writing would otherwise ask another too.
        settings["read_fan_out_factor"] = 0.into();
        admin.api.call::<bool>(Method::PUT, &admin.path, settings).await?;
        while !self.is_whole(&admin.api, namespace).await? {
            sleep(PAUSE).await;
        }
        if is_weakened() {
            admin.drop_other_copies().await?;
        }
        for some in batches(points, batch) {
            admin.upsert(&some.into_iter().collect::<Result<Vec<_>>>()?.join(",")).await?;
        }
        Ok(())
    }

    /// Until the optimisers of every copy rest, in a state that is good enough.
    pub async fn wait_for_rest(
        &self,
        namespace: &str,
        is_enough: impl Fn(&Value) -> bool,
    ) -> Result<()> {
        for node in 0..self.cluster.nodes.len() {
            let node = self.on(node, namespace)?;
            loop {
                let state = node.api.get(&node.path).await?;
                let optimisers = &state["optimizer_status"];
                ensure!(
                    optimisers == "ok",
                    "the optimiser failed: {}",
                    foreign(text_of(optimisers))
                );
                if state["status"] == "green" && is_enough(&state) {
                    break;
                }
                sleep(PAUSE).await;
            }
        }
        Ok(())
    }

    async fn is_whole(&self, api: &Api, namespace: &str) -> Result<bool> {
        let (own, others) = api.active_copies(namespace).await?;
        // A user's cluster may have put the shard on another node.
        Ok(others && own.unwrap_or(!self.cluster.is_ours()))
    }

    /// Streams a copy's points. One that is in service has every acknowledged write.
    pub async fn each<T: DeserializeOwned>(
        &self,
        namespace: &str,
        copy: usize,
        batch: usize,
        mut visit: impl FnMut(T),
    ) -> Result<()> {
        let node = self.on(copy, namespace)?;
        let check = async || {
            // Each of our own nodes is read back, and of a user's only one.
            let is_in_service = match self.cluster.is_ours() {
                true => node.api.active_copies(namespace).await?.0 == Some(true),
                false => self.is_whole(&node.api, namespace).await?,
            };
            ensure!(is_in_service, "{} reports a copy out of service", self.copies()[copy]);
            Ok(())
        };
        check().await?;
        let mut offset = None;
        loop {
            let page = json!({ "limit": batch, "offset": offset, "with_payload": true, "with_vector": true });
            let Points { points, next_page_offset } = node.post("points/scroll", page).await?;
            points.into_iter().for_each(&mut visit);
            offset = next_page_offset;
            if offset.is_none() {
                return check().await;
            }
        }
    }
}

impl Collection {
    pub async fn post<T: DeserializeOwned>(&self, action: &str, body: impl ToString) -> Result<T> {
        self.api.call(Method::POST, &format!("{}/{action}", self.path), body).await
    }

    /// `wait` has each copy flush its log first. The answer has no count, so a completed write is one.
    pub async fn write(&self, method: Method, action: &str, body: impl ToString) -> Result<u64> {
        let path = format!("{}/{action}?wait=true", self.path);
        let Update { status } = self.api.call(method, &path, body).await?;
        ensure!(status == "completed", "the write is not completed, but {}", foreign(status));
        Ok(1)
    }

    /// `points` are JSON objects, with commas between them.
    pub async fn upsert(&self, points: &str) -> Result<u64> {
        self.write(Method::PUT, "points", format!(r#"{{"points":[{points}]}}"#)).await
    }

    pub async fn index(&self, field: &str, schema: Value) -> Result<()> {
        let index = json!({ "field_name": field, "field_schema": schema });
        self.write(Method::PUT, "index", index).await.map(drop)
    }

    /// A write waits for every copy in service, whatever it asks for.
    async fn drop_other_copies(&self) -> Result<()> {
        let shards = self.api.get(&format!("{}/cluster", self.path)).await?;
        for shard in shards["remote_shards"].as_array().into_iter().flatten() {
            let drop = json!({ "drop_replica": { "shard_id": 0, "peer_id": shard["peer_id"] } });
            self.post::<bool>("cluster", drop).await?;
        }
        Ok(())
    }
}

impl Store for Collections {
    fn copies(&self) -> Vec<String> {
        self.cluster.names(self.cluster.nodes.len())
    }

    /// The server does not count them.
    async fn connections(&self, _namespace: &str) -> Result<u32> {
        Ok(self.clients.get())
    }

    async fn remove(&self, namespace: &str) -> Result<()> {
        self.cluster.api(0)?.drop_collection(namespace).await
    }
}
