//! Connections: one socket each, closed when it is dropped.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use redis::{
    Cmd, ConnectionAddr, ConnectionInfo, FromRedisValue, IntoConnectionInfo, Pipeline,
    RedisConnectionInfo, RedisError, RedisResult, Value, cmd, from_redis_value,
};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::errors::{Full, explained};
use super::url;
use super::wire::Wire;
use crate::database::conventions::{operation_timeout, server_names};
use crate::database::tls::{Roots, client_config};
use crate::database::{Endpoints, socket};

/// The primary, then the replicas that can be reached.
pub struct RedisServers {
    pub names: Vec<String>,
    hosts: Vec<ConnectionInfo>,
}

pub struct RedisConnection(Wire);

/// What a server says of itself, by name.
pub struct Facts(pub BTreeMap<String, String>);

impl RedisServers {
    pub fn at(endpoints: &Endpoints) -> Result<RedisServers> {
        let hosts: Vec<ConnectionInfo> = match endpoints {
            Endpoints::Nodes { slots, password, .. } => {
                let login = RedisConnectionInfo::default().set_password(password);
                let hosts = slots.iter().map(|slot| {
                    let address = (slot.address.ip().to_string(), slot.address.port());
                    Ok(address.into_connection_info()?.set_redis_settings(login.clone()))
                });
                hosts.collect::<Result<_>>()?
            }
            Endpoints::Url(text) => url::hosts(text, |name| std::env::var(name).ok())?,
            Endpoints::Folder(_) => bail!("Redis and Valkey are not embedded"),
        };
        Ok(RedisServers { names: server_names(endpoints, hosts.len(), "replica"), hosts })
    }

    /// The name of the server at `HOST:PORT`, if it is one of these.
    pub fn name_at(&self, address: &str) -> Option<&str> {
        let found = self.hosts.iter().position(|host| host.addr().to_string() == address);
        found.map(|server| self.names[server].as_str())
    }

    fn address(&self, server: usize) -> Result<(&str, u16)> {
        match self.hosts[server].addr() {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                Ok((host, *port))
            }
            _ => bail!("only TCP is supported"),
        }
    }

    pub fn uses_tls(&self) -> bool {
        matches!(self.hosts[0].addr(), ConnectionAddr::TcpTls { .. })
    }

    /// A connection of the harness's own, which is not counted as a client.
    pub async fn admin(&self, server: usize) -> Result<RedisConnection> {
        self.connect(server, "dbassay").await
    }

    pub async fn connect(&self, server: usize, label: &str) -> Result<RedisConnection> {
        let name = &self.names[server];
        let login = self.hosts[server].redis_settings();
        let connecting = async {
            let (address, port) = self.address(server)?;
            let tls = self.uses_tls().then(|| client_config(Some(Roots::of_system()), true, None));
            let socket = socket::open(address, port, tls.transpose()?.map(Into::into)).await;
            let mut connection =
                RedisConnection(Wire::new(socket.map_err(|error| explained(error.into()))?));
            if let Some(password) = login.password() {
                connection.ask::<()>(cmd("AUTH").arg(login.username()).arg(password)).await?;
            }
            if login.db() != 0 {
                connection.ask::<()>(cmd("SELECT").arg(login.db())).await?;
            }
            connection.ask::<()>(cmd("CLIENT").arg("SETNAME").arg(label)).await?;
            anyhow::Ok(connection)
        };
        let connected = match async { timeout(operation_timeout(), connecting).await? }.await {
            Err(error) if may_be_turned_away(&error) && self.is_full(server).await => {
                Err(error.context(Full))
            }
            connected => connected,
        };
        connected.with_context(|| format!("cannot connect to {name}"))
    }

    /// A full server says so unasked and hangs up, and does so before any TLS.
    async fn is_full(&self, server: usize) -> bool {
        let Ok(address) = self.address(server) else { return false };
        let mut said = Vec::new();
        let listen = async {
            let socket = TcpStream::connect(address).await?;
            socket.take(100).read_to_end(&mut said).await
        };
        let _ = timeout(Duration::from_secs(1), listen).await;
        said.starts_with(b"-ERR max number of clients")
    }
}

fn may_be_turned_away(error: &anyhow::Error) -> bool {
    let is_it = |error: &RedisError| error.is_io_error() || error.code() == Some("ERR");
    error.downcast_ref().is_some_and(is_it)
}

fn converted<T: FromRedisValue>(value: Value) -> Result<T> {
    from_redis_value(value).map_err(|error| explained(error.into()))
}

impl RedisConnection {
    pub async fn ask<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T> {
        converted(self.send(command).await?)
    }

    /// None if the server turns the command down, as hosted ones do with many.
    pub async fn attempt<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<Option<T>> {
        self.0.queue(command);
        match self.answer(0).await {
            Err(error) if matches!(error.code(), Some("NOPERM" | "ERR")) => Ok(None),
            answer => converted(answer.map_err(explained)?).map(Some),
        }
    }

    pub async fn send(&mut self, command: &Cmd) -> Result<Value> {
        self.0.queue(command);
        self.answer(0).await.map_err(explained)
    }

    pub async fn ask_all<T: FromRedisValue>(&mut self, commands: &Pipeline) -> Result<T> {
        converted(Value::Array(self.send_all(commands.cmd_iter()).await?))
    }

    /// Sends the commands together, and fails if any of them does.
    pub async fn send_all(&mut self, commands: impl Iterator<Item = &Cmd>) -> Result<Vec<Value>> {
        let count = commands.inspect(|command| self.0.queue(command)).count();
        let mut answers = Vec::with_capacity(count);
        for behind in (0..count).rev() {
            answers.push(self.answer(behind).await.map_err(explained)?);
        }
        Ok(answers)
    }

    async fn answer(&mut self, behind: usize) -> RedisResult<Value> {
        self.0.answer(behind).await?.extract_error()
    }

    pub async fn info(&mut self) -> Result<Facts> {
        self.sections(&[]).await
    }

    pub async fn sections(&mut self, names: &[&str]) -> Result<Facts> {
        let text: String = self.ask(cmd("INFO").arg(names)).await?;
        Ok(Facts::of(text.lines(), ':'))
    }

    /// Empty if the server keeps them from this user.
    pub async fn settings(&mut self, names: &[&str]) -> Result<Facts> {
        Ok(Facts(self.attempt(cmd("CONFIG").arg("GET").arg(names)).await?.unwrap_or_default()))
    }

    /// The server's connections of a kind: `normal` or `replica`.
    pub async fn clients(&mut self, kind: &str) -> Result<Vec<Facts>> {
        self.listed(cmd("CLIENT").arg("LIST").arg("TYPE").arg(kind)).await
    }

    pub async fn listed(&mut self, list: &Cmd) -> Result<Vec<Facts>> {
        let text: String = self.ask(list).await?;
        Ok(text.lines().map(|line| Facts::of(line.split(' '), '=')).collect())
    }
}

impl Facts {
    fn of<'a>(pairs: impl Iterator<Item = &'a str>, separator: char) -> Facts {
        let pairs = pairs.filter_map(|pair| pair.split_once(separator));
        Facts(pairs.map(|(name, value)| (name.into(), value.into())).collect())
    }

    /// Empty if the server did not say.
    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn number(&self, name: &str) -> Result<u64> {
        self.get(name).parse().with_context(|| format!("the server does not report {name}"))
    }

    /// From a primary's `INFO`: the replicas that have had their first copy.
    pub fn replicas(&self) -> Vec<Facts> {
        let lines = (0..).map_while(|index| self.0.get(&format!("slave{index}")));
        let replicas = lines.map(|line| Facts::of(line.split(','), '='));
        replicas.filter(|replica| replica.get("state") == "online").collect()
    }

    /// From `INFO`: whether the append-only file is being rewritten, or is about to be.
    pub fn is_rewriting(&self) -> bool {
        self.get("aof_rewrite_in_progress") == "1" || self.get("aof_rewrite_scheduled") == "1"
    }
}
