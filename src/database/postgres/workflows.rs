//! The pg_durable extension. Nothing here changes a setting, or touches an instance of another's.

use std::net::{IpAddr, UdpSocket};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::future::join_all;

use super::connection::PgServers;
use super::scripts::PgScriptClient;
use super::tables::Tables;
use crate::model::{WorkflowFacts, foreign};
use crate::workload::workflow::{Ending, Graph, Instance, WorkflowClient, WorkflowStore};

const POLICY: &str = "On a development server, and no other, allow it with ALTER SYSTEM SET \
    pg_durable.http_security = 'unrestricted' and a restart, and undo that with ALTER SYSTEM RESET \
    pg_durable.http_security and another. A version without that setting must be built with the feature \
    http-allow-all. The user needs df.grant_usage(…, include_http => true), and the server must share \
    dbassay's network namespace";
const UNFINISHED: &str = "SELECT id::text FROM df.instances
    WHERE label = ANY($1) AND lower(status) NOT IN ('completed', 'failed', 'cancelled')";

pub async fn missing(servers: &PgServers) -> Result<Option<String>> {
    let query = "SELECT current_setting('server_version_num')::int >= 170000, EXISTS (
        SELECT FROM pg_proc JOIN pg_namespace n ON n.oid = pronamespace WHERE nspname = 'df' AND proname = 'start')";
    let row = servers.admin(0).await?.query_one(query, &[]).await?;
    Ok(match (row.get(0), row.get(1)) {
        (false, _) => Some("the server is older than PostgreSQL 17, which pg_durable needs".into()),
        (_, false) => Some("the server has no pg_durable extension in this database".into()),
        _ => None,
    })
}

impl WorkflowStore for Tables {
    async fn describe(&self) -> Result<WorkflowFacts> {
        let admin = self.0.admin(0).await?;
        let about = admin.query_one("SELECT df.version(), count(*) FROM df.instances", &[]).await?;
        // The names of the user's roles and databases are the user's own business.
        let settings = r"SELECT name, current_setting(name) FROM pg_settings
            WHERE name LIKE 'pg\_durable.%' AND (vartype <> 'string' OR name = 'pg_durable.http_security')";
        let settings = admin.query(settings, &[]).await?;
        Ok(WorkflowFacts {
            version: about.try_get(0)?,
            settings: settings.iter().map(|row| (row.get(0), row.get(1))).collect(),
            instances_at_start: about.get::<_, i64>(1) as u64,
            http: Default::default(),
        })
    }

    async fn equip(&self, namespace: &str) -> Result<()> {
        let create = format!("SET search_path = {namespace}; {}", include_str!("wait.sql"));
        Ok(self.0.admin(0).await?.batch_execute(&create).await?)
    }

    async fn adopt(&self, client: &mut PgScriptClient) -> Result<()> {
        let Some(set) = self.0.read_committed() else { return Ok(()) };
        client.connection.simple(&set, false).await.map(drop)
    }

    async fn check_loopback(&self) -> Result<()> {
        let query = "SELECT inet_server_addr(), current_setting('pg_durable.http_security', true)";
        let row = self.0.admin(0).await?.query_one(query, &[]).await?;
        // Only an address of this namespace can be bound.
        let is_ours = |address: IpAddr| UdpSocket::bind((address, 0)).is_ok();
        ensure!(
            row.get::<_, Option<IpAddr>>(0).is_none_or(is_ours),
            "the server is not in dbassay's network namespace, so it cannot call the target on 127.0.0.1; \
             run dbassay beside it, or its container with --network host"
        );
        let policy = row.get::<_, Option<String>>(1).filter(|policy| !policy.is_empty());
        let policy = policy.unwrap_or("unrestricted".into());
        ensure!(
            policy.eq_ignore_ascii_case("unrestricted"),
            "pg_durable.http_security is '{policy}', which keeps workflows from 127.0.0.1. {POLICY}"
        );
        Ok(())
    }

    fn loopback_advice(&self) -> &'static str {
        POLICY
    }

    async fn each_instance(&self, label: &str, mut visit: impl FnMut(Instance)) -> Result<()> {
        // A label is a namespace's name, which needs no quoting.
        let query = format!(
            "SELECT lower(status), df.result(id) FROM df.instances WHERE label = '{label}'"
        );
        self.each_row(0, &query, |row| {
            visit(Instance { status: row.try_get(0)?, output: row.try_get(1)? });
            Ok(())
        })
        .await
    }

    async fn cancel(&self, labels: &[String]) -> Result<()> {
        let admin = self.0.admin(0).await?;
        let unfinished = async || {
            let rows = admin.query(UNFINISHED, &[&labels]).await?;
            anyhow::Ok(rows.iter().map(|row| row.get(0)).collect::<Vec<String>>())
        };
        let cancel = async |id: String| {
            let said =
                admin.query_one("SELECT df.cancel($1, 'the dbassay run has ended')", &[&id]).await;
            let said = said.and_then(|row| row.try_get::<_, String>(0));
            (id, said.unwrap_or_else(|error| format!("Failed: {:#}", anyhow::Error::from(error))))
        };
        let answers = join_all(unfinished().await?.into_iter().map(cancel)).await;
        // It reports a failure as text, and no error.
        let left = unfinished().await?;
        let failed =
            answers.iter().filter(|(id, said)| said.starts_with("Failed") || left.contains(id));
        let failed: Vec<String> = failed
            .map(|(id, said)| format!("{id} ({})", foreign(format!("{said:.200}"))))
            .collect();
        ensure!(failed.is_empty(), "cannot cancel the instances {}", failed.join(", "));
        Ok(())
    }
}

impl WorkflowClient for PgScriptClient {
    async fn start(&mut self, graph: &Graph, label: &str) -> Result<String> {
        let (graph, mut texts) = match graph {
            Graph::SelectOne => ("df.sql('SELECT 1 AS one')".into(), Vec::new()),
            Graph::Post { url, body, multipart: false, timeout_seconds } => (
                format!("df.http($2, 'POST', $3, NULL, {timeout_seconds})"),
                vec![url.clone(), body.clone()],
            ),
            Graph::Post { url, body, timeout_seconds, .. } => {
                let parts = "jsonb_build_array(jsonb_build_object('name', 'file', 'filename', 'body', 'data_b64', $3))";
                let graph =
                    format!("df.http_multipart($2, 'POST', {parts}, NULL, {timeout_seconds})");
                (graph, vec![url.clone(), BASE64_STANDARD.encode(body)])
            }
        };
        texts.insert(0, label.into());
        let rows = self.connection.once(&format!("SELECT df.start({graph}, $1)"), &texts).await?;
        self.connection.warnings.unless_doubted()?;
        let id = rows.first().map(|row| row.text(0)).transpose()?.flatten();
        Ok(id.context("df.start gave no id")?.into())
    }

    async fn wait(
        &mut self,
        id: &str,
        label: &str,
        timeout: Duration,
        poll_ms: u32,
    ) -> Result<Ending> {
        // At a stricter level, it would never see the status change.
        let wait = format!(
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SELECT * FROM {}.wait_for({}, '{label}', {}, {poll_ms} / 1000.0)",
            self.namespace,
            literal(id),
            timeout.as_secs_f64()
        );
        let rows = self.connection.simple(&wait, true).await?;
        let column = |at| rows.first().map_or(Ok(None), |row| row.text(at));
        let [status, late, errors] = [column(0)?, column(1)?, column(2)?];
        Ok(match (status.unwrap_or("gone"), late) {
            (status, Some("t")) if status != "failed" => Ending::TimedOut(status.into()),
            ("completed", _) => Ending::Completed,
            (status, _) => Ending::Failed(format!(
                "is {status}: {}",
                errors.map_or("no node has an error".into(), |errors| foreign(format!(
                    "{errors:.1000}"
                )))
            )),
        })
    }
}

/// A script may capture any text as its instance's id.
fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}
