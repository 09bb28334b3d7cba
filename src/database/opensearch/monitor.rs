//! The statistics of our index's primary shard, and of the node that the clients talk to.

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use super::cluster::Cluster;
use crate::database::Monitor;
use crate::database::conventions::counters;
use crate::database::http::HttpConnection;
use crate::model::{Counter, Counters};

pub struct SearchMonitor {
    admin: HttpConnection,
    index: String,
    /// The id of the first that answered.
    node: Option<String>,
    /// False once the node's statistics have been refused.
    sees_node: bool,
    /// After another, the size of the log no longer tells what was added.
    commits_before: Option<Option<f64>>,
}

pub fn open(cluster: &Cluster, namespace: &str) -> Result<SearchMonitor> {
    Ok(SearchMonitor {
        admin: cluster.endpoint.connection()?,
        index: namespace.into(),
        node: None,
        sees_node: true,
        commits_before: None,
    })
}

impl SearchMonitor {
    async fn shard(&self, parts: &str) -> Result<Value> {
        let path = format!("{}/_stats/{parts}?filter_path=_all.primaries", self.index);
        Ok(self.admin.get_if_allowed(&path).await?["_all"]["primaries"].take())
    }

    async fn node(&mut self, path: &str) -> Result<Value> {
        if !self.sees_node {
            return Ok(Value::Null);
        }
        let all = self.admin.get_if_allowed(&format!("_nodes/_local/{path}")).await?;
        let found = all["nodes"].as_object().and_then(|nodes| nodes.iter().next());
        // Behind a load balancer, another may answer.
        let node = found.filter(|(id, _)| self.node.get_or_insert_with(|| id.to_string()) == *id);
        self.sees_node = node.is_some();
        Ok(node.map_or(Value::Null, |(_, node)| node.clone()))
    }
}

#[async_trait(?Send)]
impl Monitor for SearchMonitor {
    /// What it calls a flush is a commit of Lucene's, after which the log is cut.
    async fn counters(&mut self) -> Result<Counters> {
        let shard = self.shard("flush,merge,translog").await?;
        let node = self.node("stats/process?filter_path=nodes.*.process.cpu").await?;
        let commits = shard["flush"]["total"].as_f64();
        let is_same_log = *self.commits_before.get_or_insert(commits) == commits;
        let merges = ["total", "current"].map(|name| shard["merges"][name].as_f64());
        Ok(counters([
            (Counter::Cpu, node["process"]["cpu"]["total_in_millis"].as_f64().map(|ms| ms / 1e3)),
            (
                Counter::LogBytes,
                shard["translog"]["uncommitted_size_in_bytes"].as_f64().filter(|_| is_same_log),
            ),
            (Counter::Checkpoints, commits),
            (Counter::Compactions, merges.into_iter().sum()),
        ]))
    }

    /// Its cache is the kernel's, which has what the heap leaves.
    async fn closing(&mut self) -> Result<Counters> {
        let shard = self.shard("store").await?;
        let info = self.node("os").await?;
        let stats = self.node("stats/os,jvm").await?;
        let memory = stats["os"]["mem"]["total_in_bytes"].as_f64();
        let heap = stats["jvm"]["mem"]["heap_max_in_bytes"].as_f64();
        Ok(counters([
            (Counter::Cpus, info["os"]["available_processors"].as_f64()),
            (Counter::DataBytes, shard["store"]["size_in_bytes"].as_f64()),
            (Counter::CacheBytes, memory.zip(heap).map(|(memory, heap)| memory - heap)),
        ]))
    }
}
