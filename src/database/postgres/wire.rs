//! The measured statements, directly on the driver's codec. Each is one round trip.

use std::io::ErrorKind;

use anyhow::{Context, Error, Result, bail, ensure};
use bytes::BytesMut;
use postgres_protocol::IsNull;
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend::{self, BindError, CopyData};
use tokio_postgres::fallible_iterator::FallibleIterator;
use tokio_postgres::types::{self, Format, ToSql, Type};

use super::notices::{Notice, Warnings};
use super::row::{Columns, Row, columns, type_of};
use crate::database::conventions::CodedError;
use crate::database::socket::{Socket, Stream};

pub const HUNG_UP: &str = "the server hung up";
const COPY_BYTES: usize = 1 << 16;

pub type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

pub struct Wire {
    socket: Socket,
    /// The requests whose answers have not ended. More than one only if some were given up.
    unanswered: usize,
    statements: usize,
    pub warnings: Warnings,
}

#[derive(Default)]
pub struct Statement {
    name: String,
    parameters: Vec<Type>,
    columns: Columns,
}

impl Wire {
    pub fn new(stream: Box<dyn Stream>) -> Wire {
        Wire {
            socket: Socket::new(stream),
            unanswered: 0,
            statements: 0,
            warnings: Warnings::default(),
        }
    }

    pub async fn prepare(&mut self, sql: &str) -> Result<Statement> {
        self.statements += 1;
        let name = format!("w{}", self.statements);
        self.queue(|out| {
            frontend::parse(&name, sql, [], out)?;
            frontend::describe(b'S', &name, out)?;
            frontend::sync(out);
            Ok(())
        })?;
        let mut statement = Statement { name, ..Statement::default() };
        while let Some(message) = self.next().await? {
            match message {
                Message::ParameterDescription(body) => {
                    statement.parameters =
                        body.parameters().map(|oid| Ok(type_of(oid))).collect()?;
                }
                Message::RowDescription(body) => statement.columns = columns(&body)?,
                _ => {}
            }
        }
        Ok(statement)
    }

    pub async fn prepare_all(
        &mut self,
        all: impl IntoIterator<Item = String>,
    ) -> Result<Vec<Statement>> {
        let mut statements = Vec::new();
        for sql in all {
            statements.push(self.prepare(&sql).await?);
        }
        Ok(statements)
    }

    /// With parameters and rows in binary. Returns the rows that it affected.
    pub async fn each(
        &mut self,
        statement: &Statement,
        parameters: Parameters<'_>,
        visit: impl FnMut(Row) -> Result<()>,
    ) -> Result<u64> {
        ensure!(
            parameters.len() == statement.parameters.len(),
            "the parameters are not the statement's"
        );
        let typed = parameters.iter().copied().zip(&statement.parameters);
        self.queue(|out| {
            execute(&statement.name, Format::Binary, typed, out, |(value, kind), out| {
                Ok(match value.to_sql_checked(kind, out)? {
                    types::IsNull::Yes => IsNull::Yes,
                    types::IsNull::No => IsNull::No,
                })
            })
        })?;
        self.rows(&statement.columns, visit).await
    }

    pub async fn query(
        &mut self,
        statement: &Statement,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        let keep = |row| {
            rows.push(row);
            Ok(())
        };
        self.each(statement, parameters, keep).await.map(|_| rows)
    }

    pub async fn query_opt(
        &mut self,
        statement: &Statement,
        parameters: Parameters<'_>,
    ) -> Result<Option<Row>> {
        let mut only = None;
        let keep = |row| {
            ensure!(only.replace(row).is_none(), "there is more than one row");
            Ok(())
        };
        self.each(statement, parameters, keep).await.map(|_| only)
    }

    /// Returns the rows that a statement affected.
    pub async fn write(
        &mut self,
        statement: &Statement,
        parameters: Parameters<'_>,
    ) -> Result<u64> {
        let affected = self.each(statement, parameters, |_| Ok(())).await?;
        self.warnings.unless_warned().map(|()| affected)
    }

    /// With parameters and rows in text, as pgbench has them.
    pub async fn prepared_text(
        &mut self,
        statement: &Statement,
        parameters: &[Option<String>],
        captures: bool,
    ) -> Result<Vec<Row>> {
        self.queue(|out| {
            execute_text(&statement.name, parameters.iter().map(Option::as_deref), out)
        })?;
        self.last_rows(&statement.columns, captures).await
    }

    /// The same for a statement that is not kept, and whose parameters are all of the type `text`.
    pub async fn once(&mut self, sql: &str, parameters: &[String]) -> Result<Vec<Row>> {
        self.queue(|out| {
            frontend::parse("", sql, parameters.iter().map(|_| Type::TEXT.oid()), out)?;
            execute_text("", parameters.iter().map(|text| Some(text.as_str())), out)
        })?;
        self.last_rows(&Columns::default(), true).await
    }

    /// One or more statements in the simple protocol.
    pub async fn simple(&mut self, sql: &str, captures: bool) -> Result<Vec<Row>> {
        self.queue(|out| Ok(frontend::query(sql, out)?))?;
        self.last_rows(&Columns::default(), captures).await
    }

    /// The rows go out at once: a server that refuses the statement ignores them.
    pub async fn copy_in(&mut self, sql: &str, rows: &[u8]) -> Result<()> {
        self.queue(|out| {
            frontend::query(sql, out)?;
            for chunk in rows.chunks(COPY_BYTES) {
                CopyData::new(chunk)?.write(out);
            }
            frontend::copy_done(out);
            Ok(())
        })?;
        while self.next().await?.is_some() {}
        Ok(())
    }

    /// Queues a whole request, or nothing of it.
    fn queue(&mut self, encode: impl FnOnce(&mut BytesMut) -> Result<()>) -> Result<()> {
        let out = &mut self.socket.outgoing;
        let before = out.len();
        encode(out).inspect_err(|_| out.truncate(before))?;
        self.unanswered += 1;
        Ok(())
    }

    async fn rows(
        &mut self,
        columns: &Columns,
        mut visit: impl FnMut(Row) -> Result<()>,
    ) -> Result<u64> {
        let mut affected = None;
        while let Some(message) = self.next().await? {
            match message {
                Message::BindComplete => {}
                Message::DataRow(body) => visit(Row { columns: columns.clone(), body })?,
                Message::CommandComplete(body) => {
                    affected = body.tag()?.rsplit(' ').next().and_then(|count| count.parse().ok());
                }
                _ => bail!("the server sent an unexpected message"),
            }
        }
        affected.context("the server did not count the statement's rows")
    }

    /// Those of the last statement, if `captures`.
    async fn last_rows(&mut self, described: &Columns, captures: bool) -> Result<Vec<Row>> {
        let mut described = described.clone();
        let mut rows = Vec::new();
        let mut last = Vec::new();
        while let Some(message) = self.next().await? {
            match message {
                Message::RowDescription(body) if captures => described = columns(&body)?,
                Message::DataRow(body) if captures => {
                    rows.push(Row { columns: described.clone(), body })
                }
                Message::CommandComplete(_) => last = std::mem::take(&mut rows),
                Message::CopyInResponse(_) | Message::CopyOutResponse(_) => {
                    bail!("only --setup can have COPY, and only FROM stdin")
                }
                _ => {}
            }
        }
        Ok(last)
    }

    /// The next message of the answer to the latest request. It ends when the server is ready again,
    /// and so has committed.
    async fn next(&mut self) -> Result<Option<Message>> {
        loop {
            let Some(message) = Message::parse(&mut self.socket.incoming)? else {
                self.socket.receive().await.map_err(lost)?;
                continue;
            };
            match message {
                Message::NoticeResponse(body) => {
                    self.warnings.record(&Notice::parse(body.fields())?)
                }
                Message::ParameterStatus(_) | Message::NotificationResponse(_) => {}
                Message::ReadyForQuery(_) if self.unanswered > 1 => self.unanswered -= 1,
                _ if self.unanswered > 1 => {}
                Message::ReadyForQuery(_) => {
                    self.unanswered = 0;
                    return Ok(None);
                }
                Message::ErrorResponse(body) => bail!(Notice::parse(body.fields())?.into_error()),
                message => return Ok(Some(message)),
            }
        }
    }
}

fn lost(error: std::io::Error) -> Error {
    match error.kind() {
        ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => {
            CodedError { code: HUNG_UP.into(), text: "connection closed".into() }.into()
        }
        _ => error.into(),
    }
}

type Encoded = Result<IsNull, Box<dyn std::error::Error + Sync + Send>>;

fn execute<T>(
    statement: &str,
    format: Format,
    values: impl Iterator<Item = T>,
    out: &mut BytesMut,
    encode: impl FnMut(T, &mut BytesMut) -> Encoded,
) -> Result<()> {
    let all = [format as i16];
    frontend::bind("", statement, all, values, encode, all, out).map_err(|error| match error {
        BindError::Conversion(error) => Error::from_boxed(error),
        BindError::Serialization(error) => error.into(),
    })?;
    frontend::execute("", 0, out)?;
    frontend::sync(out);
    Ok(())
}

fn execute_text<'a>(
    statement: &str,
    values: impl Iterator<Item = Option<&'a str>>,
    out: &mut BytesMut,
) -> Result<()> {
    execute(statement, Format::Text, values, out, |value, out| {
        out.extend_from_slice(value.unwrap_or_default().as_bytes());
        Ok(if value.is_some() { IsNull::No } else { IsNull::Yes })
    })
}
