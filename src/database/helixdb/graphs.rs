//! A graph as the server's own nodes and edges.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::json;

use super::server::{BATCH, HelixClient, HelixServer, Keyed};
use super::traversal::{KEY, Traversal};
use crate::model::Storage;
use crate::workload::graph::{DEPTH, GraphClient, GraphStore, Vertices, Visit, Walk};

/// Each has ten edges on average.
const VERTICES_A_REQUEST: usize = BATCH / 5;

#[derive(Deserialize)]
struct Vertex {
    key: u64,
    #[serde(rename = "$id")]
    id: u64,
}

#[derive(Deserialize)]
struct Edge {
    from: u64,
    to: u64,
}

impl GraphStore for HelixServer {
    type Walker = HelixClient;

    fn graph_storage(&self) -> Storage {
        Storage::served("nodes and edges", &["unique, on a node's key"])
    }

    /// An edge needs both of its nodes, by the ids that the server gave them.
    async fn load_graph(&self, namespace: &str, vertices: Vertices<'_>) -> Result<()> {
        let mut edges = Vec::new();
        let rows = vertices.map(|vertex| {
            let row = json!({ KEY: vertex.0 });
            edges.push(vertex);
            row
        });
        let admin = self.fill(namespace, &[], BATCH, rows).await?;
        let mut ids = HashMap::new();
        let learn =
            |page: Vec<Vertex>| ids.extend(page.into_iter().map(|Vertex { key, id }| (key, id)));
        self.each(namespace, BATCH, |nodes| nodes.values(&[KEY, "$id"]), learn).await?;
        let row = |(from, to): &(u64, Vec<u64>)| {
            let to: Option<Vec<_>> = to.iter().map(|key| ids.get(key)).collect();
            Some(json!({ "from": [ids.get(from)?], "to": to? }))
        };
        let rows: Vec<_> =
            edges.iter().map(row).collect::<Option<_>>().context("a node was not stored")?;
        let link = Traversal::start("nodes", json!({ "reference": { "param": "from" } })).then(
            "add_e",
            json!({ "label": namespace, "to": { "param": "to" }, "properties": [] }),
        );
        admin.for_each(link, VERTICES_A_REQUEST, rows.into_iter()).await
    }

    async fn walker(&self, namespace: &str) -> Result<HelixClient> {
        self.client(namespace).await
    }

    async fn scan_graph(&self, namespace: &str, _copy: usize, visit: Visit<'_>) -> Result<()> {
        let end = |target, alias| json!({ "property": { "target": target, "source": KEY, "alias": alias } });
        let ends = [end(json!({ "binding": "from" }), "from"), end(json!("current"), "to")];
        let edges_of = |nodes: Traversal| {
            let targets = nodes
                .then("bind", json!({ "name": "from" }))
                .then("out", json!({ "label": namespace }));
            targets.then("project_bindings", json!({ "projections": ends, "distinct": false }))
        };
        let each = |page: Vec<Edge>| {
            let mut vertices = BTreeMap::<u64, Vec<u64>>::new();
            page.into_iter()
                .for_each(|Edge { from, to }| vertices.entry(from).or_default().push(to));
            vertices.into_iter().for_each(|(id, edges)| visit(id, Ok(edges)));
        };
        self.each(namespace, VERTICES_A_REQUEST, edges_of, each).await
    }
}

impl GraphClient for HelixClient {
    async fn walk(&mut self, walk: Walk, from: u64) -> Result<Vec<u64>> {
        let label = &self.label;
        let reached = match walk {
            Walk::Neighbors => self.node(from).then("out", json!({ "label": label })),
            Walk::Traverse => {
                let step = Traversal::start("out", json!({ "input": "context", "label": label }))
                    .just("dedup");
                let config = json!({ "traversal": { "root": step }, "times": DEPTH, "max_depth": DEPTH, "emit": "after" });
                self.node(from).then("repeat", json!({ "config": config })).just("dedup")
            }
        };
        let found: Vec<Keyed> = self.ask(reached.values(&[KEY])).await?;
        Ok(found.into_iter().map(|node| node.key).collect())
    }
}
