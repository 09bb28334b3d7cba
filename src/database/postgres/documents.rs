//! Documents as `jsonb` in a table with a primary key.

use std::fmt::Debug;

use anyhow::Result;
use bytes::{BufMut, BytesMut};
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, accepts, to_sql_checked};

use super::row::Row;
use super::statements::statements;
use super::tables::{Converted, CopyValue, Tables};
use super::wire::{Statement, Wire};
use crate::model::Storage;
use crate::workload::Fields;
use crate::workload::doc::{DocumentClient, DocumentStore};

pub struct PgDocumentClient {
    pub connection: Wire,
    /// In the order of `statements`.
    pub queries: Vec<Statement>,
    read: Statement,
    create: Statement,
    update: Statement,
    delete: Statement,
}

impl DocumentStore for Tables {
    type Client = PgDocumentClient;

    fn storage(&self) -> Storage {
        Storage::served("table (id bigint PRIMARY KEY, body jsonb)", &["B-tree on id"])
            .with_note("prepared statements, each its own transaction")
    }

    async fn load(
        &self,
        namespace: &str,
        records: impl Iterator<Item = (u64, String)>,
    ) -> Result<()> {
        let row = |(id, json)| -> [CopyValue; 2] { [Box::new(id as i64), Box::new(Jsonb(json))] };
        let columns = "(id bigint PRIMARY KEY, body jsonb NOT NULL)";
        self.fill(namespace, "documents", columns, records.map(row)).await
    }

    async fn connect(&self, namespace: &str) -> Result<PgDocumentClient> {
        let mut connection = self.0.client(namespace).await?;
        let table = format!("{namespace}.documents");
        Ok(PgDocumentClient {
            queries: connection.prepare_all(statements(namespace)).await?,
            read: connection.prepare(&format!("SELECT body FROM {table} WHERE id = $1")).await?,
            create: connection.prepare(&format!("INSERT INTO {table} VALUES ($1, $2)")).await?,
            update: connection
                .prepare(&format!("UPDATE {table} SET body = $2 WHERE id = $1"))
                .await?,
            delete: connection.prepare(&format!("DELETE FROM {table} WHERE id = $1")).await?,
            connection,
        })
    }

    async fn scan(
        &self,
        namespace: &str,
        copy: usize,
        mut visit: impl FnMut(u64, Result<Fields>),
    ) -> Result<()> {
        self.each_row(copy, &format!("SELECT body, id FROM {namespace}.documents"), |row| {
            visit(row.unsigned(1)?, PgDocumentClient::fields(row));
            Ok(())
        })
        .await
    }
}

impl DocumentClient for PgDocumentClient {
    type Found = Row;

    async fn read(&mut self, id: u64) -> Result<Option<Row>> {
        self.connection.query_opt(&self.read, &[&(id as i64)]).await
    }

    async fn create(&mut self, id: u64, json: &str) -> Result<u64> {
        self.connection.write(&self.create, &[&(id as i64), &Jsonb(json)]).await
    }

    async fn update(&mut self, id: u64, json: &str) -> Result<u64> {
        self.connection.write(&self.update, &[&(id as i64), &Jsonb(json)]).await
    }

    async fn delete(&mut self, id: u64) -> Result<u64> {
        self.connection.write(&self.delete, &[&(id as i64)]).await
    }

    fn fields(found: &Row) -> Result<Fields<'_>> {
        Fields::parse(found.try_get::<Jsonb<&[u8]>>(0)?.0)
    }
}

/// JSON text. On the wire, `jsonb` is that after a version byte.
#[derive(Debug)]
pub struct Jsonb<T>(pub T);

impl<T: AsRef<[u8]> + Debug> ToSql for Jsonb<T> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Converted<IsNull> {
        out.put_u8(1);
        out.put_slice(self.0.as_ref());
        Ok(IsNull::No)
    }

    accepts!(JSONB);
    to_sql_checked!();
}

impl<'a> FromSql<'a> for Jsonb<&'a [u8]> {
    fn from_sql(_: &Type, raw: &'a [u8]) -> Converted<Self> {
        Ok(Jsonb(raw.strip_prefix(&[1]).ok_or("an unknown version of jsonb")?))
    }

    accepts!(JSONB);
}
