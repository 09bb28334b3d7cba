//! What all families share. A namespace is a folder with one database file.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rusqlite::{Connection, Params, Row};
use tokio::sync::Mutex;
use tokio::task::yield_now;

use crate::database::Endpoints;
use crate::database::conventions::operation_timeout;
use crate::workload::Store;

pub const NODE: &str = "embedded";
pub const DATA: &str = "data.db";
pub const WRITERS: &str = "writers queue for the one write lock; the wait is part of their latency";
/// Unmeasured work blocks the runner, so it makes way for a cancellation after this many rows.
const BATCH: usize = 2000;

pub struct Files {
    pub folder: PathBuf,
    /// SQLite has one writer at a time, and its own way of waiting is to sleep and try again,
    /// which can starve a client for minutes. This lock is granted in order of arrival.
    turn: Arc<Mutex<()>>,
    /// Each client holds a clone.
    handles: Arc<()>,
}

pub struct SqliteClient {
    pub connection: Connection,
    turn: Arc<Mutex<()>>,
    _handle: Arc<()>,
}

pub fn open(path: &Path) -> Result<Connection> {
    let open = || {
        let connection = Connection::open(path)?;
        connection.busy_timeout(operation_timeout())?;
        connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")?;
        anyhow::Ok(connection)
    };
    open().context("SQLite cannot open its file")
}

impl Files {
    pub fn at(endpoints: &Endpoints) -> Result<Files> {
        let Endpoints::Folder(folder) = endpoints else { bail!("SQLite needs a folder") };
        Ok(Files { folder: folder.clone(), turn: Arc::default(), handles: Arc::default() })
    }

    pub fn open(&self, namespace: &str) -> Result<Connection> {
        open(&self.folder.join(namespace).join(DATA))
    }

    pub async fn client(&self, namespace: &str) -> Result<SqliteClient> {
        // Opening takes the file's lock too.
        let _turn = self.turn.lock().await;
        let turn = self.turn.clone();
        let _handle = self.handles.clone();
        Ok(SqliteClient { connection: self.open(namespace)?, turn, _handle })
    }

    pub async fn fill(
        &self,
        namespace: &str,
        create: &str,
        insert: &str,
        rows: impl Iterator<Item = impl Params>,
    ) -> Result<()> {
        fs::create_dir(self.folder.join(namespace))?;
        let mut connection = self.open(namespace)?;
        let mut rows = rows.peekable();
        connection.execute_batch(create)?;
        while rows.peek().is_some() {
            let transaction = connection.transaction()?;
            for row in rows.by_ref().take(BATCH) {
                transaction.prepare_cached(insert)?.execute(row)?;
            }
            transaction.commit()?;
            yield_now().await;
        }
        Ok(())
    }

    /// Runs long statements, which must not hold up a cancellation.
    pub async fn build(&self, namespace: &str, sql: String) -> Result<()> {
        let connection = self.open(namespace)?;
        Ok(tokio::task::spawn_blocking(move || connection.execute_batch(&sql)).await??)
    }

    pub async fn each_row(
        &self,
        namespace: &str,
        query: &str,
        mut visit: impl FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        let connection = self.open(namespace)?;
        let mut statement = connection.prepare(query)?;
        let mut rows = statement.query(())?;
        let mut count = 0;
        while let Some(row) = rows.next()? {
            visit(row)?;
            count += 1;
            if count % BATCH == 0 {
                yield_now().await;
            }
        }
        Ok(())
    }

    /// A query's plan, a step on each line.
    pub fn plan(&self, namespace: &str, sql: &str, parameters: impl Params) -> Result<String> {
        let connection = self.open(namespace)?;
        let mut statement = connection.prepare(&format!("EXPLAIN QUERY PLAN {sql}"))?;
        let lines = statement.query_map(parameters, |row| row.get("detail"))?;
        Ok(lines.collect::<Result<Vec<String>, _>>()?.join("\n"))
    }
}

impl Store for Files {
    const BLOCKING: bool = true;

    fn copies(&self) -> Vec<String> {
        vec![NODE.into()]
    }

    async fn connections(&self, _namespace: &str) -> Result<u32> {
        Ok(Arc::strong_count(&self.handles) as u32 - 1)
    }

    async fn remove(&self, namespace: &str) -> Result<()> {
        match fs::remove_dir_all(self.folder.join(namespace)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => Ok(removed?),
        }
    }
}

impl SqliteClient {
    pub async fn write(&mut self, sql: &str, parameters: impl Params) -> Result<u64> {
        let _turn = self.turn.lock().await;
        Ok(self.connection.prepare_cached(sql)?.execute(parameters)? as u64)
    }

    pub fn rows<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        of: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut statement = self.connection.prepare_cached(sql)?;
        Ok(statement.query_map(parameters, of)?.collect::<Result<_, _>>()?)
    }
}
