//! Records as `jsonb` under a text key, with an expression index for each query.

use anyhow::Result;

use super::documents::Jsonb;
use super::row::Row;
use super::tables::{CopyValue, Tables, outline};
use super::wire::{Statement, Wire};
use crate::model::{QueryPlan, Storage};
use crate::workload::rows::*;

/// The whole record, or the one field that `$2` names.
const BODY: &str =
    "CASE WHEN $2::text IS NULL THEN body ELSE jsonb_build_object($2, body -> $2) END";

pub struct PgRowClient {
    connection: Wire,
    get: Statement,
    insert: Statement,
    replace: Statement,
    merge: Statement,
    set: Statement,
    delete: Statement,
    range: Statement,
    queries: Vec<Statement>,
}

fn record(row: &Row) -> Result<String> {
    Ok(str::from_utf8(row.try_get::<Jsonb<&[u8]>>(0)?.0)?.into())
}

fn listed(rows: Vec<Row>) -> Listed {
    Box::new(move || rows.iter().map(|row| Ok((row.try_get(1)?, record(row)?))).collect())
}

/// A JSON value's text as the type that compares it.
fn typed(text: &str, holds: Holds) -> String {
    match holds {
        Holds::Text => format!(r#"(({text}) COLLATE "C")"#),
        Holds::Integer => format!("(({text})::bigint)"),
        Holds::Number => format!("(({text})::numeric)"),
        Holds::Bool => format!("(({text})::boolean)"),
    }
}

fn column(field: &Field) -> String {
    let mut text = "body".to_owned();
    for (depth, name) in (1..).zip(&field.path) {
        let arrow = if depth == field.path.len() { "->>" } else { "->" };
        text += &format!(" {arrow} '{}'", name.replace('\'', "''"));
    }
    typed(&text, field.holds)
}

fn select(namespace: &str, query: &Query) -> String {
    let value = typed("$1::jsonb #>> '{}'", query.field.holds);
    let mut sql = format!(
        "SELECT body, key FROM {namespace}.usertable WHERE {} {} {value}",
        column(&query.field),
        query.comparison()
    );
    let direction = if query.is_descending { "DESC NULLS LAST" } else { "NULLS FIRST" };
    sql.extend(query.sorted_by().map(|field| format!(" ORDER BY {} {direction}", column(field))));
    format!("{sql} LIMIT {}", query.limit)
}

impl RowStore for Tables {
    type Client = PgRowClient;

    fn storage(&self) -> Storage {
        Storage::served("table (key text PRIMARY KEY, body jsonb)", &["B-tree on key"])
            .with_note("the server merges an update into the record")
    }

    async fn load(&self, namespace: &str, _: &Layout, rows: Rows<'_>) -> Result<()> {
        let row = |(key, json)| -> [CopyValue; 2] { [Box::new(key), Box::new(Jsonb(json))] };
        let columns = r#"(key text COLLATE "C" PRIMARY KEY, body jsonb NOT NULL)"#;
        self.fill(namespace, "usertable", columns, rows.map(row)).await
    }

    async fn index(&self, namespace: &str, layout: &Layout) -> Result<()> {
        let admin = self.builder().await?;
        for (name, fields) in layout.indexes() {
            let columns = Vec::from_iter(fields.iter().map(|field| column(field) + " NULLS FIRST"));
            let columns = columns.join(", ");
            admin
                .batch_execute(&format!("CREATE INDEX {name} ON {namespace}.usertable ({columns})"))
                .await?;
        }
        // Only now are there statistics for the expressions.
        Ok(admin.batch_execute(&format!("ANALYZE {namespace}.usertable")).await?)
    }

    async fn connect(&self, namespace: &str, layout: &Layout) -> Result<PgRowClient> {
        let mut connection = self.0.client(namespace).await?;
        let table = format!("{namespace}.usertable");
        let mut prepare = async |sql: String| connection.prepare(&sql).await;
        let update = |body| format!("UPDATE {table} SET body = {body} WHERE key = $1");
        let queries = layout.queries.iter().map(|query| select(namespace, query));
        Ok(PgRowClient {
            get: prepare(format!("SELECT {BODY} FROM {table} WHERE key = $1")).await?,
            insert: prepare(format!("INSERT INTO {table} VALUES ($1, $2)")).await?,
            replace: prepare(update("$2")).await?,
            merge: prepare(update("body || $2")).await?,
            set: prepare(update("jsonb_set(body || $2, $3, $4)")).await?,
            delete: prepare(format!("DELETE FROM {table} WHERE key = $1")).await?,
            range: prepare(format!(
                "SELECT {BODY}, key FROM {table} WHERE key >= $1 ORDER BY key LIMIT $3"
            ))
            .await?,
            queries: connection.prepare_all(queries).await?,
            connection,
        })
    }

    async fn explain(&self, namespace: &str, query: &Query, value: &str) -> Result<QueryPlan> {
        outline(&self.0.admin(0).await?, &select(namespace, query), &[&Jsonb(value)]).await
    }

    async fn scan(&self, namespace: &str, _: &Layout, copy: usize, visit: Visit<'_>) -> Result<()> {
        self.each_row(copy, &format!("SELECT body, key FROM {namespace}.usertable"), |row| {
            visit(row.try_get(1)?, record(row));
            Ok(())
        })
        .await
    }
}

impl RowClient for PgRowClient {
    type Encoded = (String, Write);

    fn encode(&self, key: &str, write: Write) -> Result<(String, Write)> {
        Ok((key.into(), write))
    }

    async fn write(&mut self, (key, write): (String, Write)) -> Result<u64> {
        let connection = &mut self.connection;
        match write {
            Write::Insert(json) => connection.write(&self.insert, &[&key, &Jsonb(json)]).await,
            Write::Replace(json) => connection.write(&self.replace, &[&key, &Jsonb(json)]).await,
            Write::Update { plain, field: None } => {
                connection.write(&self.merge, &[&key, &Jsonb(plain)]).await
            }
            Write::Update { plain, field: Some((path, value)) } => {
                connection.write(&self.set, &[&key, &Jsonb(plain), &path, &Jsonb(value)]).await
            }
            Write::Delete => connection.write(&self.delete, &[&key]).await,
        }
    }

    async fn get(&mut self, key: &str, field: Option<&str>) -> Result<Found> {
        let row = self.connection.query_opt(&self.get, &[&key, &field]).await?;
        Ok(Box::new(move || row.as_ref().map(record).transpose()))
    }

    async fn range(&mut self, from: &str, count: u64, field: Option<&str>) -> Result<Listed> {
        Ok(listed(self.connection.query(&self.range, &[&from, &field, &(count as i64)]).await?))
    }

    async fn find(&mut self, query: usize, value: &str) -> Result<Listed> {
        Ok(listed(self.connection.query(&self.queries[query], &[&Jsonb(value)]).await?))
    }
}
