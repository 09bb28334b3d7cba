//! What all families share. A namespace is an index with one shard.

use std::fmt::Write;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::answers::{Page, SearchHit, Shards, Written};
use super::cluster::{Cluster, each_node};
use crate::database::Endpoints;
use crate::database::conventions::ClientCount;
use crate::database::http::HttpConnection;
use crate::workload::Store;

/// Records in one request of the load or the readback.
pub const PAGE: usize = 1000;
const PAGE_BYTES: usize = 8 << 20;
const PAUSE: Duration = Duration::from_millis(50);

pub struct Indexes {
    pub cluster: Cluster,
    clients: ClientCount,
}

pub struct IndexClient {
    pub connection: HttpConnection,
    pub index: String,
    pub copies: usize,
    _counted: ClientCount,
}

impl Indexes {
    pub fn at(endpoints: &Endpoints) -> Result<Indexes> {
        Ok(Indexes { cluster: Cluster::at(endpoints)?, clients: ClientCount::default() })
    }

    pub fn admin(&self) -> Result<HttpConnection> {
        self.cluster.endpoint.connection()
    }

    /// Runs `_refresh` or `_flush` on every copy.
    pub async fn on_all(&self, admin: &HttpConnection, index: &str, action: &str) -> Result<()> {
        let done = admin.post(&format!("{index}/{action}")).await?;
        Shards::deserialize(&done["_shards"])?
            .all(self.cluster.replicas + 1)
            .context(action.to_owned())
    }

    /// Makes an index and fills it. Each record comes with what names it in a bulk, if anything does.
    pub async fn fill(
        &self,
        namespace: &str,
        properties: Value,
        records: impl Iterator<Item = (Value, String)>,
    ) -> Result<()> {
        let admin = self.admin()?;
        self.cluster.create(&admin, namespace, properties).await?;
        self.cluster.spread(&admin, namespace).await?;
        let mut records = records.peekable();
        if records.peek().is_none() {
            return Ok(());
        }
        let path =
            format!("{namespace}/_bulk?filter_path=items.*.result,items.*._shards,items.*.error");
        while records.peek().is_some() {
            let mut lines = String::new();
            for (key, json) in records.by_ref().take(PAGE) {
                writeln!(lines, "{{\"create\":{key}}}\n{json}")?;
                if lines.len() > PAGE_BYTES {
                    break;
                }
            }
            // It answers 200 even if every item failed.
            let bulk: Value = admin.send(Method::POST, &path, Some(lines)).await?.json()?;
            for item in bulk["items"].as_array().context("the bulk's answer has no items")? {
                let written = Written::deserialize(&item["create"])?;
                let count = written.affected("created", self.cluster.replicas + 1)?;
                ensure!(count == 1, "a record was not created");
            }
        }
        // Otherwise the server would do this during the measurement.
        self.on_all(&admin, namespace, "_refresh").await?;
        self.on_all(&admin, namespace, "_flush").await
    }

    /// Waits for the merges that a load has begun on our own nodes, and commits what they made.
    pub async fn settle(&self) -> Result<()> {
        let admin = self.admin()?;
        let mut was_idle = false;
        loop {
            let stats: Value = admin.get("_nodes/stats/indices/merge").await?;
            let is_idle = each_node(&stats).all(|node| node["indices"]["merges"]["current"] == 0);
            if is_idle && was_idle {
                return Ok(());
            }
            was_idle = is_idle;
            if !is_idle {
                tokio::time::sleep(PAUSE).await;
                continue;
            }
            // Either may begin another merge.
            for action in ["_refresh", "_flush"] {
                admin.post(&format!("*/{action}?expand_wildcards=open,hidden")).await?;
            }
        }
    }

    pub async fn client(&self, namespace: &str) -> Result<IndexClient> {
        let connection = self.cluster.endpoint.connection()?;
        connection.get::<Value>("").await?;
        let copies = self.cluster.replicas + 1;
        let _counted = self.clients.one_more();
        Ok(IndexClient { connection, index: namespace.into(), copies, _counted })
    }

    /// The query that a search is rewritten to, with its `type` and `description` in Lucene's words.
    pub async fn profile(&self, namespace: &str, mut search: Value) -> Result<Value> {
        search["profile"] = true.into();
        let profiled: Value =
            self.admin()?.call(Method::POST, &search_path(namespace), &search).await?;
        Ok(profiled["profile"]["shards"][0]["searches"][0]["query"][0].clone())
    }

    pub async fn each_hit(
        &self,
        namespace: &str,
        copy: usize,
        size: usize,
        visit: impl FnMut(SearchHit) -> Result<()>,
    ) -> Result<()> {
        let admin = self.admin()?;
        let node = self.cluster.holders(&admin, namespace).await?.swap_remove(copy);
        // Every copy has every acknowledged write, and only has to show it.
        self.on_all(&admin, namespace, "_refresh").await?;
        self.scroll(namespace, &format!("_only_nodes:{node}"), size, visit).await
    }

    /// A plain search ends at 10,000 hits.
    pub async fn scroll(
        &self,
        namespace: &str,
        preference: &str,
        size: usize,
        mut visit: impl FnMut(SearchHit) -> Result<()>,
    ) -> Result<()> {
        let admin = self.admin()?;
        let path = format!("{namespace}/_search?scroll=5m&preference={preference}");
        let first = json!({ "size": size, "sort": ["_doc"] });
        let mut page: Page = admin.call(Method::POST, &path, &first).await?;
        loop {
            let scroll = page.scroll.take().context("the server opened no scroll")?;
            let hits = page.hits()?;
            if hits.is_empty() {
                let end = json!({ "scroll_id": scroll });
                return admin.call::<Value>(Method::DELETE, "_search/scroll", &end).await.map(drop);
            }
            hits.into_iter().try_for_each(&mut visit)?;
            let next = json!({ "scroll": "5m", "scroll_id": scroll });
            page = admin.call(Method::POST, "_search/scroll", &next).await?;
        }
    }
}

impl IndexClient {
    /// Returns the records that it affected. `wanted` is the server's word for success.
    pub async fn write(
        &self,
        method: Method,
        path: &str,
        body: String,
        wanted: &str,
    ) -> Result<u64> {
        let reply = self.connection.send(method, path, Some(body)).await?;
        reply.json::<Written>()?.affected(wanted, self.copies)
    }

    /// The hits and the aggregations.
    pub async fn search(&self, body: &Value) -> Result<(Vec<SearchHit>, Value)> {
        let mut page: Page =
            self.connection.call(Method::POST, &search_path(&self.index), body).await?;
        let aggregations = page.aggregations.take();
        Ok((page.hits()?, aggregations))
    }
}

/// The request cache would answer a repeated aggregation without running it.
fn search_path(index: &str) -> String {
    format!("{index}/_search?preference=_primary&request_cache=false")
}

impl Store for Indexes {
    const JVM: bool = true;

    fn copies(&self) -> Vec<String> {
        self.cluster.copies()
    }

    /// The server counts its HTTP connections, but does not say whose they are.
    async fn connections(&self, _namespace: &str) -> Result<u32> {
        let admin = self.admin()?;
        let clients = u64::from(self.clients.get());
        let mut tries = 0;
        loop {
            let stats: Value = admin.get("_nodes/stats/http").await?;
            let nodes = stats["nodes"].as_object().context("the server gave no statistics")?;
            let open = nodes.values().filter_map(|node| node["http"]["current_open"].as_u64());
            let others = open.sum::<u64>().saturating_sub(1);
            if self.cluster.own_nodes.is_empty() {
                return Ok(others.min(clients) as u32);
            }
            // The server may not have seen yet that the harness's last connection is closed.
            if others <= clients || tries == 100 {
                return Ok(others as u32);
            }
            tries += 1;
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// A write that the server still works on when its client has gone would make the index anew.
    async fn remove(&self, namespace: &str) -> Result<()> {
        let admin = self.admin()?;
        let path = format!("{namespace}?ignore_unavailable=true");
        loop {
            let is_busy =
                self.cluster.own_nodes.is_empty() && is_written(&admin, namespace).await?;
            let done: Value = admin.call(Method::DELETE, &path, &Value::Null).await?;
            ensure!(done["acknowledged"] == true, "not every node confirmed it");
            if !is_busy {
                return Ok(());
            }
            tokio::time::sleep(PAUSE).await;
        }
    }
}

/// Whether a write to an index is under way, as far as the user may see.
async fn is_written(admin: &HttpConnection, index: &str) -> Result<bool> {
    // An index that is being made has no task with its name, and is made before this is answered.
    admin.get_if_allowed("_cluster/health?wait_for_events=high&timeout=2s").await?;
    let path = "_tasks?detailed&group_by=none&actions=indices:data/write/*";
    let listed = admin.get_if_allowed(path).await?;
    let tasks = listed["tasks"].as_array().into_iter().flatten();
    let named = format!("[{index}]");
    Ok(tasks.filter_map(|task| task["description"].as_str()).any(|text| text.contains(&named)))
}
