//! A graph as a table of edges, traversed by a recursive query.

use anyhow::{Context, Result};

use super::tables::{CopyValue, Tables, explain};
use super::wire::{Statement, Wire};
use crate::model::{QueryPlan, Storage};
use crate::workload::graph::{DEPTH, GraphClient, GraphStore, Vertices, Visit, Walk};

pub struct PgGraphClient {
    connection: Wire,
    /// In the order of `Walk`.
    walks: Vec<Statement>,
}

fn statement(namespace: &str, walk: Walk) -> String {
    match walk {
        Walk::Neighbors => format!("SELECT array(SELECT target FROM {namespace}.edges WHERE source = $1)"),
        Walk::Traverse => format!(
            "WITH RECURSIVE reach (id, depth) AS (
                SELECT target, 1 FROM {namespace}.edges WHERE source = $1
                UNION ALL
                SELECT target, depth + 1 FROM reach JOIN {namespace}.edges ON source = id WHERE depth < {DEPTH})
             SELECT array(SELECT DISTINCT id FROM reach)"
        ),
    }
}

impl GraphStore for Tables {
    type Walker = PgGraphClient;

    fn graph_storage(&self) -> Storage {
        Storage::served("table (source bigint, target bigint)", &["B-tree on source and target"])
            .with_note("a traversal is a recursive query; an answer is one array")
    }

    async fn load_graph(&self, namespace: &str, vertices: Vertices<'_>) -> Result<()> {
        let edges = vertices.flat_map(|(from, targets)| {
            targets.into_iter().map(move |to| [from, to].map(|id| Box::new(id as i64) as CopyValue))
        });
        let definition =
            "(source bigint, target bigint, CONSTRAINT by_source PRIMARY KEY (source, target))";
        self.fill(namespace, "edges", definition, edges).await
    }

    async fn walker(&self, namespace: &str) -> Result<PgGraphClient> {
        let mut connection = self.0.client(namespace).await?;
        let walks = [Walk::Neighbors, Walk::Traverse].map(|walk| statement(namespace, walk));
        Ok(PgGraphClient { walks: connection.prepare_all(walks).await?, connection })
    }

    async fn explain_walk(&self, namespace: &str, walk: Walk) -> Result<Option<QueryPlan>> {
        explain(&self.0.admin(0).await?, &statement(namespace, walk), &[&1i64]).await
    }

    async fn scan_graph(&self, namespace: &str, copy: usize, visit: Visit<'_>) -> Result<()> {
        let query =
            format!("SELECT source, array_agg(target) FROM {namespace}.edges GROUP BY source");
        self.each_row(copy, &query, |row| {
            visit(row.unsigned(0)?, Ok(ids(row.try_get(1)?)));
            Ok(())
        })
        .await
    }
}

fn ids(array: Vec<i64>) -> Vec<u64> {
    array.into_iter().map(|id| id as u64).collect()
}

impl GraphClient for PgGraphClient {
    async fn walk(&mut self, walk: Walk, from: u64) -> Result<Vec<u64>> {
        let row = self.connection.query_opt(&self.walks[walk as usize], &[&(from as i64)]).await?;
        Ok(ids(row.context("the walk gave no row")?.try_get(0)?))
    }
}
