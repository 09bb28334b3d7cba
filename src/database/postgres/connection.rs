//! Connections: one socket each, closed when it is dropped.

use std::ops::Deref;
use std::sync::{Mutex, OnceLock};

use anyhow::{Context, Result, bail, ensure};
use tokio_postgres::config::SslMode;
use tokio_postgres::{Client, Config, SimpleQueryMessage};
use tokio_util::task::AbortOnDropHandle;

use super::handover::Lent;
use super::tls::Connector;
use super::url;
use super::wire::Wire;
use crate::database::Endpoints;
use crate::database::conventions::{operation_timeout, server_names};

pub const ISOLATION: &str = "default_transaction_isolation";
pub const READ_COMMITTED: &str = "read committed";
const HARNESS: &str = "dbassay";
/// PostgreSQL itself took the name from our first message. A pooler sets it afterwards, or never.
const IS_DIRECT: &str = "SELECT FROM pg_catalog.pg_settings
    WHERE name = 'application_name' AND setting = 'dbassay' AND source = 'client'";
pub const POOLER: &str = "--url leads to a connection pooler, such as PgBouncer, which would hand \
    dbassay's settings and prepared statements to other clients; name PostgreSQL's own port";

/// The primary, then the standbys that can be reached.
pub struct PgServers {
    pub names: Vec<String>,
    configs: Vec<Config>,
    tls: Connector,
    pub are_ours: bool,
    /// The search path that the user's sessions start with.
    pub usual_path: OnceLock<String>,
    /// Each script client's namespace, and its backend's id and start. A script can change its name.
    pub backends: Mutex<Vec<(String, String)>>,
}

/// Through the driver, for all that is not measured.
pub struct PgConnection {
    client: Client,
    stream: Lent,
    _task: AbortOnDropHandle<()>,
}

impl PgServers {
    pub fn at(endpoints: &Endpoints) -> Result<PgServers> {
        let (configs, keywords) = match endpoints {
            Endpoints::Nodes { slots, password, .. } => {
                let configs = slots.iter().map(|slot| {
                    let mut config = Config::new();
                    config.host(slot.address.ip().to_string()).port(slot.address.port());
                    config
                        .user("dbassay")
                        .password(password)
                        .dbname("postgres")
                        .ssl_mode(SslMode::Disable);
                    config
                });
                (configs.collect::<Vec<_>>(), url::Keywords::new())
            }
            Endpoints::Url(text) => {
                let keywords = url::keywords(text, |name| std::env::var(name).ok())?;
                (url::configs(&keywords)?, keywords)
            }
            Endpoints::Folder(_) => bail!("PostgreSQL is not embedded"),
        };
        let are_ours = matches!(endpoints, Endpoints::Nodes { .. });
        Ok(PgServers {
            names: server_names(endpoints, configs.len(), "standby"),
            configs,
            tls: Connector::new(&keywords)?,
            are_ours,
            usual_path: OnceLock::new(),
            backends: Mutex::default(),
        })
    }

    /// A connection of the harness's own, which is not counted as a client.
    pub async fn admin(&self, server: usize) -> Result<PgConnection> {
        let admin = self.open(server, HARNESS, "").await?;
        if !self.are_ours {
            // A simple query, since a prepared one would stay behind on a pooler's connection.
            let answers = admin.simple_query(IS_DIRECT).await?;
            ensure!(
                answers.iter().any(|answer| matches!(answer, SimpleQueryMessage::Row(_))),
                POOLER
            );
        }
        if let Some(set) = self.read_committed() {
            admin.batch_execute(&set).await?;
        }
        Ok(admin)
    }

    /// dbassay's own statements retry nothing, so a stricter default would fail them. One that
    /// was asked for in `--set` or `options` holds.
    pub fn overrides_isolation(&self) -> bool {
        let options = self.configs[0].get_options().unwrap_or_default();
        !self.are_ours && !options.to_lowercase().replace('-', "_").contains(ISOLATION)
    }

    /// The statement that overrides it.
    pub fn read_committed(&self) -> Option<String> {
        self.overrides_isolation().then(|| format!("SET {ISOLATION} = '{READ_COMMITTED}'"))
    }

    pub async fn client(&self, namespace: &str) -> Result<Wire> {
        self.connect(0, namespace).await?.into_wire().await
    }

    /// A client of one of dbassay's own workloads.
    pub async fn connect(&self, server: usize, application: &str) -> Result<PgConnection> {
        let isolation = self.overrides_isolation().then_some((ISOLATION, READ_COMMITTED));
        self.connect_with(server, application, isolation.as_slice()).await
    }

    /// The settings are the session's defaults, to which `RESET` and `DISCARD` return.
    pub async fn connect_with(
        &self,
        server: usize,
        application: &str,
        settings: &[(&str, &str)],
    ) -> Result<PgConnection> {
        // A role may hide warnings, and only one of those tells that a commit has a single copy.
        let all = [("client_min_messages", "warning")].iter().chain(settings);
        let options: String = all.map(|(name, value)| url::option(name, value)).collect();
        self.open(server, application, &options).await
    }

    async fn open(&self, server: usize, application: &str, options: &str) -> Result<PgConnection> {
        let name = &self.names[server];
        let mut config = self.configs[server].clone();
        config.application_name(application);
        if !options.is_empty() {
            config.options(format!("{}{options}", config.get_options().unwrap_or_default()));
        }
        let timeout = config.get_connect_timeout().copied().unwrap_or(operation_timeout());
        let connected = async { tokio::time::timeout(timeout, self.tls.connect(config)).await? };
        let (client, connection, stream) =
            connected.await.with_context(|| format!("cannot connect to {name}"))?;
        let _task = AbortOnDropHandle::new(tokio::spawn(async { drop(connection.await) }));
        Ok(PgConnection { client, stream, _task })
    }
}

impl PgConnection {
    /// The same session, without the driver.
    pub async fn into_wire(self) -> Result<Wire> {
        // It closes its statements in the background, and must have had those answers.
        self.client.check_connection().await?;
        Ok(Wire::new(self.stream.take()))
    }
}

impl Deref for PgConnection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

pub fn is_pooler(error: &anyhow::Error) -> bool {
    error.downcast_ref::<&str>() == Some(&POOLER)
}
