//! A row as it comes over the wire.

use std::sync::Arc;

use anyhow::{Context, Error, Result, ensure};
use postgres_protocol::message::backend::{DataRowBody, RowDescriptionBody};
use tokio_postgres::fallible_iterator::FallibleIterator;
use tokio_postgres::types::{FromSql, Type};

/// Each one's name and type.
pub type Columns = Arc<[(String, Type)]>;

pub struct Row {
    pub columns: Columns,
    pub body: DataRowBody,
}

/// An extension's type has no fixed number.
pub fn type_of(oid: u32) -> Type {
    Type::from_oid(oid).unwrap_or(Type::UNKNOWN)
}

pub fn columns(description: &RowDescriptionBody) -> Result<Columns> {
    let all =
        description.fields().map(|field| Ok((field.name().into(), type_of(field.type_oid()))));
    Ok(all.collect::<Vec<_>>()?.into())
}

impl Row {
    fn bytes(&self, column: usize) -> Result<Option<&[u8]>> {
        let range = self.body.ranges().nth(column)?.context("a row has too few columns")?;
        Ok(range.map(|range| &self.body.buffer()[range]))
    }

    /// Of a row in binary.
    pub fn try_get<'a, T: FromSql<'a>>(&'a self, column: usize) -> Result<T> {
        let kind = self.columns.get(column).map_or(&Type::UNKNOWN, |(_, kind)| kind);
        ensure!(T::accepts(kind), "column {} has the wrong type", column + 1);
        T::from_sql_nullable(kind, self.bytes(column)?).map_err(Error::from_boxed)
    }

    /// A `bigint` column that holds an id or a count.
    pub fn unsigned(&self, column: usize) -> Result<u64> {
        Ok(self.try_get::<i64>(column)? as u64)
    }

    /// Of a row in text.
    pub fn text(&self, column: usize) -> Result<Option<&str>> {
        Ok(self.bytes(column)?.map(str::from_utf8).transpose()?)
    }
}
