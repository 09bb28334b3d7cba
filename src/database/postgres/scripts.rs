//! A user's statements. As with pgbench, parameters go as text, and the server gives them types.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::Duration;

use anyhow::Result;
use tokio_postgres::error::SqlState;

use super::notices::state_code;
use super::row;
use super::tables::{BACKEND, Tables};
use super::wire::{Statement, Wire};
use crate::database::conventions::CodedError;
use crate::workload::sql::{Row, SqlClient, SqlStore};

pub struct PgScriptClient {
    pub connection: Wire,
    pub namespace: String,
    isolated: bool,
    statements: HashMap<usize, Statement>,
}

impl SqlStore for Tables {
    type Client = PgScriptClient;

    async fn create(&self, namespace: &str) -> Result<()> {
        Ok(self.0.admin(0).await?.batch_execute(&format!("CREATE SCHEMA {namespace}")).await?)
    }

    async fn is_standby(&self) -> Result<bool> {
        Ok(self.0.admin(0).await?.query_one("SELECT pg_is_in_recovery()", &[]).await?.get(0))
    }

    async fn connect(&self, namespace: &str, isolated: bool) -> Result<PgScriptClient> {
        let usual = if isolated { "" } else { self.usual_path().await? };
        let path = if usual.is_empty() { namespace.into() } else { format!("{namespace},{usual}") };
        let connection = self.0.connect_with(0, namespace, &[("search_path", &path)]).await?;
        let own = format!("SELECT {BACKEND} FROM pg_stat_activity WHERE pid = pg_backend_pid()");
        let backend = connection.query_typed_one(&own, &[]).await?.get(0);
        self.0.backends.lock().expect("no holder can panic").push((namespace.into(), backend));
        let connection = connection.into_wire().await?;
        let namespace = namespace.into();
        let statements = HashMap::new();
        Ok(PgScriptClient { connection, namespace, isolated, statements })
    }

    async fn extension_members(&self) -> Result<Vec<String>> {
        let query = "SELECT identity FROM pg_depend, pg_identify_object(classid, objid, 0)
            WHERE deptype = 'e' AND schema IS NOT NULL";
        let rows = self.0.admin(0).await?.query(query, &[]).await?;
        Ok(rows.iter().map(|row| row.get(0)).collect())
    }

    async fn in_transaction(&self, namespace: &str) -> Result<u32> {
        self.count_clients(namespace, "state LIKE 'idle in%' OR backend_xid IS NOT NULL").await
    }

    async fn dismiss(&self, namespace: &str) -> Result<()> {
        // Until they have gone, whether or not each signal was in time.
        while self.count_clients(namespace, "pg_terminate_backend(pid) IS NOT NULL").await? > 0 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        self.0.backends.lock().expect("no holder can panic").retain(|(of, _)| of != namespace);
        Ok(())
    }
}

impl Tables {
    async fn usual_path(&self) -> Result<&str> {
        if let Some(path) = self.0.usual_path.get() {
            return Ok(path);
        }
        let query = "SELECT current_setting('search_path')";
        let path = self.0.admin(0).await?.query_one(query, &[]).await?.get(0);
        Ok(self.0.usual_path.get_or_init(|| path))
    }
}

impl PgScriptClient {
    /// Says why a name that works elsewhere does not work here.
    fn explained(&self, error: anyhow::Error) -> anyhow::Error {
        let unknown =
            [SqlState::UNDEFINED_TABLE, SqlState::UNDEFINED_FUNCTION, SqlState::UNDEFINED_OBJECT];
        let unknown = unknown.map(|state| state_code(state.code()));
        let said = error.downcast_ref::<CodedError>();
        match said.filter(|said| self.isolated && unknown.contains(&said.code)) {
            Some(said) if said.text.contains(&self.namespace) => error.context(
                "a dump is loaded into a schema of its own, so it must make all that it uses",
            ),
            Some(_) => error.context(
                "with --setup, a name outside its schema needs a schema, as in public.orders or \
                 OPERATOR(public.<->)",
            ),
            None => error,
        }
    }

    /// What the script sees of an answer.
    fn answer(&self, rows: Result<Vec<row::Row>>) -> Result<Vec<Row>> {
        let rows = rows.map_err(|error| self.explained(error))?;
        self.connection.warnings.unless_doubted()?;
        let named = |row: &row::Row| {
            let columns = row.columns.iter().enumerate();
            columns
                .map(|(at, (name, _))| Ok((name.clone(), row.text(at)?.map(String::from))))
                .collect()
        };
        rows.iter().map(named).collect()
    }
}

impl SqlClient for PgScriptClient {
    async fn simple(&mut self, sql: &str, captures: bool) -> Result<Vec<Row>> {
        let rows = self.connection.simple(sql, captures).await;
        self.answer(rows)
    }

    async fn prepared(
        &mut self,
        slot: usize,
        sql: &str,
        parameters: &[Option<String>],
        captures: bool,
    ) -> Result<Vec<Row>> {
        let rows = async {
            let statement = match self.statements.entry(slot) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(self.connection.prepare(sql).await?),
            };
            self.connection.prepared_text(statement, parameters, captures).await
        };
        let rows = rows.await;
        self.answer(rows)
    }

    async fn copy_in(&mut self, sql: &str, rows: &str) -> Result<()> {
        let copied = self.connection.copy_in(sql, rows.as_bytes()).await;
        self.answer(copied.map(|()| Vec::new())).map(drop)
    }
}
