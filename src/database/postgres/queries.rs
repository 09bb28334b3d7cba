//! Queries through expression indexes on the `jsonb` documents.

use anyhow::Result;

use super::documents::PgDocumentClient;
use super::statements::{NUMBER, WORDS, bind, statements};
use super::tables::{Tables, explain};
use crate::model::{QueryPlan, Storage};
use crate::workload::doc::DocumentStore;
use crate::workload::query::{Group, Query, QueryClient, QueryStore, Rows};

impl QueryStore for Tables {
    fn indexed_storage(&self) -> Storage {
        self.storage()
            .with_indexes(&["B-tree on number and id", "GIN on text's words, without fastupdate"])
    }

    async fn index(&self, namespace: &str) -> Result<()> {
        let admin = self.builder().await?;
        let table = format!("{namespace}.documents");
        // With fastupdate, every search reads a list of pending entries, and one write in many
        // merges it, for longer than an operation may take.
        let create = format!(
            "CREATE INDEX by_number ON {table} ({NUMBER}, id);
             CREATE INDEX by_words ON {table} USING gin ({WORDS}) WITH (fastupdate = off);
             ANALYZE {table}"
        );
        Ok(admin.batch_execute(&create).await?)
    }

    async fn explain(&self, namespace: &str, query: &Query) -> Result<Option<QueryPlan>> {
        let (statement, parameters) = bind(query);
        let parameters: Vec<_> = parameters.iter().map(Box::as_ref).collect();
        explain(&self.0.admin(0).await?, &statements(namespace)[statement], &parameters).await
    }
}

impl QueryClient for PgDocumentClient {
    async fn query(&mut self, query: &Query) -> Result<Rows<Self::Found>> {
        let (statement, parameters) = bind(query);
        let parameters: Vec<_> = parameters.iter().map(Box::as_ref).collect();
        let rows = self.connection.query(&self.queries[statement], &parameters).await?;
        if !matches!(query, Query::Complex { .. }) {
            return Ok(Rows::Records(rows));
        }
        let group = |row: &Self::Found| {
            Ok(Group { category: row.try_get(0)?, count: row.unsigned(1)?, sum: row.unsigned(2)? })
        };
        rows.iter().map(group).collect::<Result<_>>().map(Rows::Groups)
    }
}
