//! A graph as vertex records and relations between them.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::connection::key;
use super::server::{SurrealClient, SurrealServer};
use crate::model::Storage;
use crate::workload::graph::{DEPTH, GraphClient, GraphStore, Vertices, Visit, Walk};

const DEFINE: &str = "DEFINE TABLE vertex; DEFINE TABLE edge TYPE RELATION IN vertex OUT vertex";
const INSERT: &str = "
    INSERT INTO vertex $rows.{ id } RETURN NONE;
    INSERT RELATION INTO edge array::flatten($rows.map(|$row| $row.to.map(|$to|
        { in: type::record('vertex', $row.id), out: type::record('vertex', $to) }))) RETURN NONE";

impl GraphStore for SurrealServer {
    type Walker = SurrealClient;

    fn graph_storage(&self) -> Storage {
        Storage::served(
            "a record for each vertex, and a relation for each edge",
            &["the record id", "each vertex's graph keys"],
        )
        .with_note("a traversal is a recursive path that collects its vertices")
    }

    async fn load_graph(&self, namespace: &str, vertices: Vertices<'_>) -> Result<()> {
        let rows = vertices.map(|(id, targets)| json!({ "id": id, "to": targets }).to_string());
        self.fill(namespace, DEFINE, INSERT, rows).await
    }

    async fn walker(&self, namespace: &str) -> Result<SurrealClient> {
        self.client(namespace).await
    }

    async fn scan_graph(&self, namespace: &str, _copy: usize, visit: Visit<'_>) -> Result<()> {
        self.each(namespace, "id, ->edge->vertex AS to", "vertex", |id, row| {
            let targets = row["to"].as_array().map(|ids| ids.iter().map(key).collect());
            visit(id, targets.context("it has no edges"))
        })
        .await
    }
}

impl GraphClient for SurrealClient {
    async fn walk(&mut self, walk: Walk, from: u64) -> Result<Vec<u64>> {
        let statement = match walk {
            Walk::Neighbors => "type::record('vertex', $from)->edge->vertex".into(),
            Walk::Traverse => {
                format!("type::record('vertex', $from).{{1..{DEPTH}+collect}}->edge->vertex")
            }
        };
        let ids: Vec<Value> = self.connection.query(&statement, json!({ "from": from })).await?;
        Ok(ids.iter().map(key).collect())
    }
}
