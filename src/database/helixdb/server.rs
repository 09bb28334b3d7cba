//! What all families share. A namespace is a label, of nodes and of edges.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::traversal::{KEY, Traversal, entries};
use crate::database::conventions::{
    ClientCount, CodedError, batches, operation_timeout, server_names,
};
use crate::database::http::{HttpConnection, HttpEndpoint, HttpReply};
use crate::database::{Endpoints, Observation, text_of, url};
use crate::model::{Durability, foreign};
use crate::workload::Store;

/// Nodes in one request of a load or a readback.
pub const BATCH: usize = 500;
/// The properties that vectors have, beside their key.
pub const CATEGORY: &str = "category";
pub const EMBEDDING: &str = "embedding";
pub const RESENT: &str = "a write that loses a conflict is sent again, within its latency";
const SHAPE: &str =
    "--url must look like http://HOST:8080, with one host and nothing after its port";

pub struct HelixServer {
    endpoint: HttpEndpoint,
    copies: Vec<String>,
    clients: ClientCount,
}

pub struct HelixClient {
    connection: HttpConnection,
    pub label: String,
    _counted: Option<ClientCount>,
}

#[derive(Deserialize)]
struct Answer<T> {
    found: T,
}

#[derive(Deserialize)]
pub struct Keyed {
    pub key: u64,
}

fn explain(reply: &HttpReply) -> Error {
    let details = reply.details();
    let is_code =
        |code: &&str| code.len() <= 60 && code.chars().all(|c| c.is_ascii_lowercase() || c == '_');
    let Some(code) = details["error"].as_str().filter(is_code) else {
        return anyhow!("it gave no reason");
    };
    CodedError { code: code.into(), text: format!("{:.300}", text_of(&details["msg"])) }.into()
}

pub fn equality_index(label: &str, property: &str) -> Value {
    json!({ "node_equality": { "label": label, "property": property, "unique": property == KEY } })
}

pub fn vector_index(label: &str, dimensions: u32, metric: &str) -> Value {
    json!({ "node_vector": { "label": label, "property": EMBEDDING, "dimension": dimensions, "metric": metric } })
}

impl HelixServer {
    pub fn at(site: &Endpoints) -> Result<HelixServer> {
        let origin = match site {
            Endpoints::Nodes { slots, .. } => format!("http://{}", slots[0].address),
            Endpoints::Url(text) => {
                let url = url::single_host(text, &["http", "https"]).context(SHAPE)?;
                let origin = url.origin().ascii_serialization();
                ensure!(url.as_str() == format!("{origin}/"), SHAPE);
                origin
            }
            Endpoints::Folder(_) => bail!("HelixDB is not embedded here"),
        };
        let copies = server_names(site, 1, "follower");
        Ok(HelixServer {
            endpoint: HttpEndpoint::new(origin, explain),
            copies,
            clients: ClientCount::default(),
        })
    }

    pub async fn observe(&self) -> Result<Observation> {
        let health: Value = self.endpoint.connection()?.get("readyz").await?;
        ensure!(health["mode"] == "writer", "the server is not a HelixDB that takes writes");
        let version = "version unreported".into();
        Ok(Observation::standalone(self.copies(), version, BTreeMap::new(), Durability::HelixDb))
    }

    pub fn admin(&self, namespace: &str) -> Result<HelixClient> {
        Ok(HelixClient {
            connection: self.endpoint.connection()?,
            label: namespace.into(),
            _counted: None,
        })
    }

    pub async fn client(&self, namespace: &str) -> Result<HelixClient> {
        let client =
            HelixClient { _counted: Some(self.clients.one_more()), ..self.admin(namespace)? };
        // It opens the socket.
        client.connection.get::<Value>("healthz").await?;
        Ok(client)
    }

    /// Makes a node of each row, whose properties are its key and these.
    pub async fn fill(
        &self,
        namespace: &str,
        properties: &[&str],
        batch: usize,
        rows: impl Iterator<Item = Value>,
    ) -> Result<HelixClient> {
        let admin = self.admin(namespace)?;
        admin.create_index(equality_index(namespace, KEY)).await?;
        let node = Traversal::node_of_row(namespace, &[&[KEY], properties].concat());
        admin.for_each(node, batch, rows).await.map(|()| admin)
    }

    /// Streams the rows that `rows_of` makes of each page of the nodes.
    pub async fn each<T: DeserializeOwned>(
        &self,
        namespace: &str,
        batch: usize,
        rows_of: impl Fn(Traversal) -> Traversal,
        mut visit: impl FnMut(Vec<T>),
    ) -> Result<()> {
        let admin = self.admin(namespace)?;
        for page in admin.ids().await?.chunks(batch) {
            visit(admin.ask(rows_of(Traversal::of(page))).await?);
        }
        Ok(())
    }
}

impl HelixClient {
    async fn send<T: DeserializeOwned>(
        &self,
        kind: &str,
        batch: Value,
        parameters: Option<Value>,
    ) -> Result<T> {
        let body =
            json!({ "request_type": kind, "query": { kind: batch }, "parameters": parameters });
        let began = Instant::now();
        loop {
            let mut request =
                self.connection.request(Method::POST, "v2/query", Some(body.to_string()));
            if kind == "write" {
                request = request.header("x-helix-await-durable", "true");
            }
            let reply = self.connection.exchange(request).await?;
            // Writes of different nodes conflict too. The loser has had no effect, and the server's
            // manual has the client send it again.
            if reply.status != StatusCode::CONFLICT || began.elapsed() > operation_timeout() {
                return reply.json();
            }
        }
    }

    async fn found<T: DeserializeOwned>(&self, kind: &str, all: &[Traversal]) -> Result<T> {
        let batch = json!({ "entries": entries(all), "returns": ["found"] });
        Ok(self.send::<Answer<T>>(kind, batch, None).await?.found)
    }

    pub async fn ask<T: DeserializeOwned>(&self, traversal: Traversal) -> Result<T> {
        self.found("read", &[traversal]).await
    }

    /// One transaction. Returns what the first traversal gave.
    pub async fn write<T: DeserializeOwned>(&self, all: &[Traversal]) -> Result<T> {
        self.found("write", all).await
    }

    pub async fn for_each(
        &self,
        step: Traversal,
        batch: usize,
        rows: impl Iterator<Item = Value>,
    ) -> Result<()> {
        let each =
            json!({ "entries": [{ "for_each": { "param": "rows", "body": entries(&[step]) } }] });
        for rows in batches(rows, batch) {
            self.send::<IgnoredAny>("write", each.clone(), Some(json!({ "rows": rows }))).await?;
        }
        Ok(())
    }

    pub fn node(&self, id: u64) -> Traversal {
        Traversal::having(&self.label, KEY, id)
    }

    /// The server's own, of all our nodes.
    async fn ids(&self) -> Result<Vec<u64>> {
        self.ask(Traversal::labelled(&self.label).just("id")).await
    }

    pub async fn create_index(&self, spec: Value) -> Result<()> {
        let create =
            Traversal::start("create_index", json!({ "spec": spec, "if_not_exists": false }));
        let receipt: Value = self.write(&[create]).await?;
        ensure!(self.finished(&receipt).await? == "succeeded", "the index's build was aborted");
        Ok(())
    }

    /// The server makes and drops an index in the background. Returns how that ended.
    async fn finished(&self, receipt: &Value) -> Result<String> {
        let operation = json!({ "operation_id": receipt["operation_id"] });
        loop {
            let state: Value =
                self.ask(Traversal::start("get_index_operation", operation.clone())).await?;
            match state["status"].as_str() {
                Some(end @ ("succeeded" | "aborted")) => return Ok(end.into()),
                Some("queued" | "running") => tokio::time::sleep(Duration::from_millis(20)).await,
                _ => bail!(
                    "the work on an index has stopped: {}",
                    foreign(format!("{:.300}", state.to_string()))
                ),
            }
        }
    }
}

impl Store for HelixServer {
    fn copies(&self) -> Vec<String> {
        self.copies.clone()
    }

    /// The server does not count them.
    async fn connections(&self, _namespace: &str) -> Result<u32> {
        Ok(self.clients.get())
    }

    /// An index is known by its label and property alone. A node takes its edges with it.
    async fn remove(&self, namespace: &str) -> Result<()> {
        let admin = self.admin(namespace)?;
        let specs = [
            vector_index(namespace, 1, "cosine"),
            equality_index(namespace, CATEGORY),
            equality_index(namespace, KEY),
        ];
        // All is asked for before anything is awaited, since a cancelled run has only seconds.
        let mut receipts: Vec<Value> = Vec::new();
        for spec in specs {
            match admin.write(&[Traversal::start("drop_index", json!({ "spec": spec }))]).await {
                Err(error)
                    if error
                        .downcast_ref()
                        .is_some_and(|of: &CodedError| of.code == "index_not_found") => {}
                receipt => receipts.push(receipt?),
            }
        }
        for page in admin.ids().await?.chunks(10 * BATCH) {
            admin.write::<IgnoredAny>(&[Traversal::of(page).just("drop")]).await?;
        }
        for receipt in &receipts {
            admin.finished(receipt).await?;
        }
        Ok(())
    }
}
