//! The SQL of the queries on documents, which every client of documents prepares.

use tokio_postgres::types::ToSql;

use crate::workload::query::{GROUP_LIMIT, Query, RECORD_LIMIT};

pub const NUMBER: &str = "((body->'number')::bigint)";
pub const WORDS: &str = "to_tsvector('simple', body->>'text')";

pub fn statements(namespace: &str) -> [String; 4] {
    let table = format!("{namespace}.documents");
    [
        format!("SELECT body FROM {table} WHERE {NUMBER} = $1"),
        format!("SELECT body FROM {table} WHERE {NUMBER} >= $1 ORDER BY {NUMBER}, id LIMIT {RECORD_LIMIT}"),
        // Seeing the limit, the planner may bet on a scan of the table, which rare words lose by
        // minutes. The inner query is planned for all rows, and still runs only as far as it is read.
        format!(
            "WITH found AS MATERIALIZED (
                SELECT body FROM {table} WHERE {WORDS} @@ plainto_tsquery('simple', $1))
             SELECT body FROM found LIMIT {RECORD_LIMIT}"
        ),
        format!(
            "SELECT body->>'category', count(*), sum({NUMBER})::bigint FROM {table}
             WHERE {NUMBER} >= $1 AND {NUMBER} < $2 GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {GROUP_LIMIT}"
        ),
    ]
}

/// Which of the statements answers a query, and with what parameters.
pub fn bind(query: &Query) -> (usize, Vec<Box<dyn ToSql + Sync>>) {
    let number = |number: &u64| Box::new(*number as i64);
    match query {
        Query::Lookup { number: wanted } => (0, vec![number(wanted)]),
        Query::Range { from } => (1, vec![number(from)]),
        Query::Search { words } => (2, vec![Box::new(words.join(" "))]),
        Query::Complex { from, to } => (3, vec![number(from), number(to)]),
    }
}
