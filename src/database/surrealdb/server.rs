//! What all families share. A namespace is one of SurrealDB's, with one database.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::connection::{RpcConnection, RpcEndpoint, key};
use super::url;
use crate::database::conventions::{ClientCount, batches};
use crate::database::{Endpoints, Observation, plain_http};
use crate::model::{Durability, QueryPlan};
use crate::workload::Store;

pub const USER: &str = "dbassay";
/// Records in one request of a load or a readback.
pub const BATCH: usize = 500;

pub struct SurrealServer {
    endpoint: RpcEndpoint,
    /// The node's name, if dbassay started it.
    own_node: Option<String>,
    clients: ClientCount,
}

pub struct SurrealClient {
    pub connection: RpcConnection,
    _counted: ClientCount,
}

impl SurrealServer {
    pub fn at(endpoints: &Endpoints) -> Result<SurrealServer> {
        let (endpoint, own_node) = match endpoints {
            Endpoints::Nodes { slots, password, .. } => {
                let address = slots[0].address.to_string();
                (
                    RpcEndpoint { address, user: USER.into(), password: password.clone() },
                    Some(slots[0].name.clone()),
                )
            }
            Endpoints::Url(text) => (url::parse(text, std::env::var("SURREAL_PASS").ok())?, None),
            Endpoints::Folder(_) => bail!("SurrealDB is not embedded here"),
        };
        Ok(SurrealServer { endpoint, own_node, clients: ClientCount::default() })
    }

    pub async fn admin(&self, namespace: &str) -> Result<RpcConnection> {
        let mut connection = self.endpoint.connect().await?;
        connection.call("use", &json!([namespace, USER]).to_string()).await?;
        Ok(connection)
    }

    pub async fn client(&self, namespace: &str) -> Result<SurrealClient> {
        Ok(SurrealClient {
            connection: self.admin(namespace).await?,
            _counted: self.clients.one_more(),
        })
    }

    /// Runs `define`, then `insert` with each batch of the JSON texts as `$rows`.
    pub async fn fill(
        &self,
        namespace: &str,
        define: &str,
        insert: &str,
        rows: impl Iterator<Item = String>,
    ) -> Result<()> {
        self.fill_by(BATCH, namespace, define, insert, rows).await
    }

    pub async fn fill_by(
        &self,
        batch: usize,
        namespace: &str,
        define: &str,
        insert: &str,
        rows: impl Iterator<Item = String>,
    ) -> Result<()> {
        let mut admin = self.admin(namespace).await?;
        admin.query::<Value>(define, "{}").await?;
        for batch in batches(rows, batch) {
            admin.query::<Value>(insert, format!(r#"{{"rows":[{}]}}"#, batch.join(","))).await?;
        }
        Ok(())
    }

    /// Streams some fields of a table's records, a range of ids at a time.
    pub async fn each(
        &self,
        namespace: &str,
        fields: &str,
        table: &str,
        visit: impl FnMut(u64, Value),
    ) -> Result<()> {
        self.each_by(BATCH, namespace, fields, table, visit).await
    }

    pub async fn each_by(
        &self,
        batch: usize,
        namespace: &str,
        fields: &str,
        table: &str,
        mut visit: impl FnMut(u64, Value),
    ) -> Result<()> {
        let mut admin = self.admin(namespace).await?;
        let mut from = table.to_owned();
        loop {
            let rows: Vec<Value> =
                admin.query(&format!("SELECT {fields} FROM {from} LIMIT {batch}"), "{}").await?;
            let Some(last) = rows.last().map(|row| key(&row["id"])) else { return Ok(()) };
            rows.into_iter().for_each(|row| visit(key(&row["id"]), row));
            if last == 0 {
                bail!("there is an extra record, whose id is not one of ours");
            }
            from = format!("{table}:{last}>..");
        }
    }

    /// The indexes that serve queries have names that begin with `by_`.
    pub async fn plan(
        &self,
        namespace: &str,
        query: &str,
        variables: Value,
    ) -> Result<Option<QueryPlan>> {
        let text: String =
            self.admin(namespace).await?.query(&format!("EXPLAIN {query}"), variables).await?;
        let text = text.lines().map(|line| format!("{line:.160}")).collect::<Vec<_>>().join("\n");
        Ok(Some(QueryPlan::quoted(text.contains("by_"), &text)))
    }

    /// The same with only each step's name and index, since the rest quotes the variables.
    pub async fn outline(
        &self,
        namespace: &str,
        query: &str,
        variables: impl Display,
    ) -> Result<QueryPlan> {
        let explain = format!("EXPLAIN FORMAT JSON {query}");
        let plan: Value = self.admin(namespace).await?.query(&explain, variables).await?;
        let step = |node: &Value| {
            let index = node["attributes"]["index"].as_str().map(|name| format!(" using {name}"));
            Some(node["operator"].as_str()?.to_owned() + &index.unwrap_or_default())
        };
        let nodes = std::iter::successors(Some(&plan), |node| node["children"].get(0));
        Ok(QueryPlan::outline(&Vec::from_iter(nodes.filter_map(step))))
    }

    pub async fn observe(&self) -> Result<Observation> {
        let version = self.endpoint.connect().await?.call("version", "[]").await?;
        let version = version.as_str().and_then(|text| text.strip_prefix("surrealdb-"));
        let version = format!("SurrealDB {}", version.context("the server is not SurrealDB")?);
        Ok(Observation::standalone(self.copies(), version, BTreeMap::new(), Durability::SurrealDb))
    }

    async fn sessions(&self) -> Result<u64> {
        let RpcEndpoint { address, user, password } = &self.endpoint;
        let request =
            plain_http()?.get(format!("http://{address}/metrics")).basic_auth(user, Some(password));
        let text = async { request.send().await?.error_for_status()?.text().await };
        let text = text
            .await
            .map_err(reqwest::Error::without_url)
            .context("cannot read /metrics, which counts connections")?;
        let gauges = text.lines().filter(|line| line.starts_with("surrealdb_session_active"));
        Ok(gauges.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum::<f64>()
            as u64)
    }
}

impl Store for SurrealServer {
    fn copies(&self) -> Vec<String> {
        vec![self.own_node.clone().unwrap_or("primary".into())]
    }

    /// The server counts its sessions, but does not say whose they are.
    async fn connections(&self, _namespace: &str) -> Result<u32> {
        let clients = u64::from(self.clients.get());
        for _ in 0..100 {
            // The server may not have seen yet that the harness's last connection is closed.
            match self.sessions().await? {
                sessions if sessions > clients && self.own_node.is_some() => {
                    tokio::time::sleep(Duration::from_millis(50)).await
                }
                sessions => return Ok(sessions.min(clients) as u32),
            }
        }
        Ok(self.sessions().await? as u32)
    }

    async fn remove(&self, namespace: &str) -> Result<()> {
        let remove = format!("REMOVE NAMESPACE IF EXISTS {namespace}");
        self.endpoint.connect().await?.query::<Value>(&remove, "{}").await.map(drop)
    }
}
