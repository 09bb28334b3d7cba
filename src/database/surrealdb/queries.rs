//! Queries through an index on the number and a full-text index.

use anyhow::Result;
use serde_json::{Value, json};

use super::documents::document;
use super::server::{SurrealClient, SurrealServer};
use crate::model::{QueryPlan, Storage};
use crate::workload::doc::DocumentStore;
use crate::workload::query::{GROUP_LIMIT, Query, QueryClient, QueryStore, RECORD_LIMIT, Rows};

const INDEX: &str = "
    DEFINE INDEX by_number ON doc FIELDS number;
    DEFINE ANALYZER words TOKENIZERS blank;
    DEFINE INDEX by_words ON doc FIELDS text FULLTEXT ANALYZER words";

fn bind(query: &Query) -> (String, Value) {
    match query {
        Query::Lookup { number } => {
            ("SELECT * FROM doc WHERE number = $number".into(), json!({ "number": number }))
        }
        Query::Range { from } => (
            format!(
                "SELECT * FROM doc WHERE number >= $from ORDER BY number, id LIMIT {RECORD_LIMIT}"
            ),
            json!({ "from": from }),
        ),
        Query::Search { words } => (
            format!("SELECT * FROM doc WHERE text @AND@ $words LIMIT {RECORD_LIMIT}"),
            json!({ "words": words.join(" ") }),
        ),
        Query::Complex { from, to } => (
            format!(
                "SELECT category, count() AS count, math::sum(number) AS sum FROM doc
                 WHERE number >= $from AND number < $to
                 GROUP BY category ORDER BY count DESC, category LIMIT {GROUP_LIMIT}"
            ),
            json!({ "from": from, "to": to }),
        ),
    }
}

impl QueryStore for SurrealServer {
    fn indexed_storage(&self) -> Storage {
        self.storage().with_indexes(&["index on number", "full-text index on text"])
    }

    async fn index(&self, namespace: &str) -> Result<()> {
        self.admin(namespace).await?.query::<Value>(INDEX, "{}").await.map(drop)
    }

    async fn explain(&self, namespace: &str, query: &Query) -> Result<Option<QueryPlan>> {
        let (statement, variables) = bind(query);
        self.plan(namespace, &statement, variables).await
    }
}

impl QueryClient for SurrealClient {
    async fn query(&mut self, query: &Query) -> Result<Rows<Value>> {
        let (statement, variables) = bind(query);
        if matches!(query, Query::Complex { .. }) {
            return self.connection.query(&statement, variables).await.map(Rows::Groups);
        }
        let records: Vec<Value> = self.connection.query(&statement, variables).await?;
        Ok(Rows::Records(records.into_iter().map(document).collect()))
    }
}
