//! What all families share. A namespace is the keys that begin with its name and a colon.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result};
use redis::{Cmd, Pipeline, RedisError, Value, cmd};
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep};

use super::acknowledgement::Awaited;
use super::connection::{Facts, RedisConnection, RedisServers};
use crate::database::Endpoints;
use crate::database::conventions::batches;
use crate::workload::Store;

/// The items in one step of a load, a readback or a removal.
pub const BATCH: usize = 1000;
const POLL: Duration = Duration::from_millis(50);

/// How long a removal waits for the server to see that the clients have gone.
const GRACE: Duration = Duration::from_secs(2);

pub struct Keys {
    servers: RedisServers,
    awaited: OnceCell<Awaited>,
    /// Whether the namespace may have a library of functions, which has its name.
    has_library: AtomicBool,
}

/// A client's connection, and what its writes wait for.
pub struct RedisWriter {
    pub connection: RedisConnection,
    awaited: Awaited,
    wait: Vec<Cmd>,
}

impl Keys {
    pub fn at(endpoints: &Endpoints) -> Result<Keys> {
        let servers = RedisServers::at(endpoints)?;
        Ok(Keys { servers, awaited: OnceCell::new(), has_library: false.into() })
    }

    /// Gives a namespace a Lua function of its name that only reads. A script would stay in the
    /// server's cache, from which it cannot be removed alone.
    pub async fn define(&self, namespace: &str, body: &str) -> Result<()> {
        let library = format!(
            "#!lua name={namespace}
            redis.register_function{{function_name='{namespace}', flags={{'no-writes'}},
                callback=function(keys, arguments) {body} end}}"
        );
        let mut loader = self.servers.connect(0, &loader(namespace)).await?;
        self.has_library.store(true, Relaxed);
        loader.ask(cmd("FUNCTION").arg("LOAD").arg(library)).await
    }

    /// `add` puts a batch's commands into a pipeline.
    pub async fn fill<T>(
        &self,
        namespace: &str,
        items: impl Iterator<Item = T>,
        add: impl Fn(&mut Pipeline, Vec<T>),
    ) -> Result<()> {
        self.fill_by(BATCH, namespace, items, add).await
    }

    /// The same in batches of another size.
    pub async fn fill_by<T>(
        &self,
        size: usize,
        namespace: &str,
        items: impl Iterator<Item = T>,
        add: impl Fn(&mut Pipeline, Vec<T>),
    ) -> Result<()> {
        let mut loader = self.servers.connect(0, &loader(namespace)).await?;
        let replicas = loader.info().await?.replicas().len();
        for items in batches(items, size) {
            let mut batch = redis::pipe();
            add(&mut batch, items);
            // Every replica takes each batch, or the primary would cut off one that falls behind.
            loader.ask_all::<()>(batch.cmd("WAIT").arg(replicas).arg(0)).await?;
        }
        // A rewrite that the load set off would otherwise run during the measurement.
        for server in 0..self.servers.names.len() {
            let mut admin = self.servers.admin(server).await?;
            while admin.info().await?.is_rewriting() {
                sleep(POLL).await;
            }
        }
        Ok(())
    }

    pub async fn writer(&self, namespace: &str) -> Result<RedisWriter> {
        let ask = async || Awaited::on(&self.servers).await.map(|(awaited, _)| awaited);
        let awaited = *self.awaited.get_or_try_init(ask).await?;
        let connection = self.servers.connect(0, namespace).await?;
        Ok(RedisWriter { connection, awaited, wait: awaited.commands() })
    }

    /// A connection to a copy, once that has applied all that the primary has.
    pub async fn caught_up(&self, copy: usize) -> Result<RedisConnection> {
        let mut admin = self.servers.admin(copy).await?;
        if copy > 0 {
            let waited = self.catch_up(&mut admin).await;
            waited.with_context(|| format!("{} did not catch up", self.servers.names[copy]))?;
        }
        Ok(admin)
    }

    async fn catch_up(&self, replica: &mut RedisConnection) -> Result<()> {
        let written = self.servers.admin(0).await?.info().await?.number("master_repl_offset")?;
        while replica.info().await?.number("slave_repl_offset")? < written {
            sleep(POLL).await;
        }
        Ok(())
    }
}

impl Store for Keys {
    fn copies(&self) -> Vec<String> {
        self.servers.names.clone()
    }

    async fn connections(&self, namespace: &str) -> Result<u32> {
        let clients = self.servers.admin(0).await?.clients("normal").await?;
        Ok(clients.iter().filter(|client| client.get("name") == namespace).count() as u32)
    }

    async fn remove(&self, namespace: &str) -> Result<()> {
        let mut admin = self.servers.admin(0).await?;
        let loader = loader(namespace);
        // After a cancellation, the server may still be reading a last batch or write.
        let deadline = Instant::now() + GRACE;
        let may_write = |client: &Facts| {
            client.get("name") == loader
                || client.get("name") == namespace && Instant::now() < deadline
        };
        while admin.clients("normal").await?.iter().any(may_write) {
            sleep(POLL).await;
        }
        if self.has_library.load(Relaxed) {
            remove_library(&mut admin, namespace).await?;
            self.has_library.store(false, Relaxed);
        }
        let mut cursor = Some(0);
        while let Some(keys) = next_keys(&mut admin, namespace, &mut cursor).await? {
            admin.ask::<()>(cmd("UNLINK").arg(keys)).await?;
        }
        Ok(())
    }
}

/// Succeeds also if it is not there, as when its loading was refused or cut short.
pub async fn remove_library(admin: &mut RedisConnection, name: &str) -> Result<()> {
    match admin.ask(cmd("FUNCTION").arg("DELETE").arg(name)).await {
        Err(error) if error.downcast_ref().and_then(RedisError::code) == Some("ERR") => Ok(()),
        removed => removed,
    }
}

impl RedisWriter {
    /// Sends commands, and behind them the wait, if there is one. Returns the last one's answer.
    pub async fn write(&mut self, commands: &[&Cmd]) -> Result<Value> {
        if let ([command], []) = (commands, &self.wait[..]) {
            return self.connection.send(command).await;
        }
        let all = commands.iter().copied().chain(&self.wait);
        self.awaited.confirmed(self.connection.send_all(all).await?)
    }
}

/// The name of the connection that loads a namespace.
fn loader(namespace: &str) -> String {
    format!("{namespace}/load")
}

/// Some more of a namespace's keys, until the cursor has gone round.
pub async fn next_keys(
    connection: &mut RedisConnection,
    namespace: &str,
    cursor: &mut Option<u64>,
) -> Result<Option<Vec<Vec<u8>>>> {
    while let Some(at) = *cursor {
        let mut scan = cmd("SCAN");
        scan.arg(at).arg("MATCH").arg(format!("{namespace}:*")).arg("COUNT").arg(BATCH);
        let (next, keys): (u64, Vec<Vec<u8>>) = connection.ask(&scan).await?;
        *cursor = Some(next).filter(|next| *next != 0);
        if !keys.is_empty() {
            return Ok(Some(keys));
        }
    }
    Ok(None)
}

pub fn key(namespace: &str, id: u64) -> String {
    format!("{namespace}:{id}")
}

/// One bit for each id. `SCAN` repeats keys when the table is resized, though none is stored twice.
#[derive(Default)]
pub struct SeenIds(HashMap<u64, u64>);

impl SeenIds {
    /// A key's id, unless it came before. A key that we would not write gets 0, which is no record's.
    pub fn admit(&mut self, namespace: &str, found: &[u8]) -> Option<u64> {
        let id = str::from_utf8(found).ok().and_then(|text| text.rsplit(':').next()?.parse().ok());
        let Some(id) = id.filter(|id| key(namespace, *id).as_bytes() == found) else {
            return Some(0);
        };
        let word = self.0.entry(id / 64).or_default();
        let bit = 1 << (id % 64);
        let is_new = *word & bit == 0;
        *word |= bit;
        is_new.then_some(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_key_counts_once_and_a_strange_one_is_no_record() {
        let mut seen = SeenIds::default();
        let keys: [&[u8]; 8] =
            [b"n:7", b"n:71", b"n:7", b"n:07", b"n:+8", b"n:x:8", b"n:\xff", b"n:8"];
        let ids: Vec<u64> = keys.iter().filter_map(|key| seen.admit("n", key)).collect();
        assert_eq!(ids, [7, 71, 0, 0, 0, 0, 8]);
    }
}
