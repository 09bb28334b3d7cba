//! A stream for each stream. An entry's id is its revision, and the server takes only rising ids.

use anyhow::{Context, Result};
use redis::{Cmd, Value, cmd, from_redis_value};

use super::keys::{Keys, RedisWriter, SeenIds, key, next_keys};
use crate::model::Storage;
use crate::workload::stream::{Events, PAGE, Place, StreamClient, StreamStore, Visit};

pub const FIELD: &str = "body";

pub struct RedisStreamClient {
    writer: RedisWriter,
    namespace: String,
}

fn add(namespace: &str, at: Place, body: &[u8]) -> Cmd {
    let mut add = cmd("XADD");
    add.arg(key(namespace, at.stream)).arg(format!("{}-0", at.revision)).arg(FIELD).arg(body);
    add
}

/// The ids and bodies in a list of entries.
pub fn entries(list: Value) -> Result<Vec<(String, Vec<u8>)>> {
    let entry = |entry| {
        let (id, (_, body)): (String, (String, Vec<u8>)) = from_redis_value(entry).ok()?;
        Some((id, body))
    };
    let all = list.into_sequence().ok().and_then(|list| list.into_iter().map(entry).collect());
    all.context("the answer is no list of entries with one field")
}

/// An id that we would not write gets the revision 0, which is no event's.
fn events(list: Value) -> Result<Vec<(u64, Vec<u8>)>> {
    let revision =
        |id: String| id.strip_suffix("-0").and_then(|number| number.parse().ok()).unwrap_or(0);
    Ok(entries(list)?.into_iter().map(|(id, body)| (revision(id), body)).collect())
}

impl StreamStore for Keys {
    type Client = RedisStreamClient;

    fn storage(&self) -> Storage {
        Storage::served(
            "a stream under the key <namespace>:<stream>, with revisions as ids",
            &["the hash table of keys", "each stream's radix tree"],
        )
        .with_note("an append goes out together with its wait")
    }

    async fn load(&self, namespace: &str, events: Events<'_>) -> Result<()> {
        self.fill(namespace, events, |batch, events| {
            events.iter().for_each(|(at, body)| _ = batch.add_command(add(namespace, *at, body)))
        })
        .await
    }

    async fn connect(&self, namespace: &str) -> Result<RedisStreamClient> {
        Ok(RedisStreamClient { writer: self.writer(namespace).await?, namespace: namespace.into() })
    }

    async fn scan(&self, namespace: &str, copy: usize, visit: Visit<'_>) -> Result<()> {
        let mut admin = self.caught_up(copy).await?;
        let mut cursor = Some(0);
        let mut seen = SeenIds::default();
        while let Some(keys) = next_keys(&mut admin, namespace, &mut cursor).await? {
            for key in keys {
                let Some(stream) = seen.admit(namespace, &key) else { continue };
                for (revision, body) in
                    events(admin.send(cmd("XRANGE").arg(key).arg("-").arg("+")).await?)?
                {
                    visit(Place { stream, revision }, &body);
                }
            }
        }
        Ok(())
    }
}

impl StreamClient for RedisStreamClient {
    async fn append(&mut self, at: Place, body: &[u8]) -> Result<bool> {
        match self.writer.write(&[&add(&self.namespace, at, body)]).await {
            // The refusal has no code of its own.
            Err(error) if error.to_string().contains("equal or smaller than the target stream") => {
                Ok(false)
            }
            written => written.map(|_| true),
        }
    }

    async fn read(&mut self, from: Place) -> Result<Vec<(u64, Vec<u8>)>> {
        let mut range = cmd("XRANGE");
        range.arg(key(&self.namespace, from.stream)).arg(from.revision).arg("+");
        range.arg("COUNT").arg(PAGE);
        events(self.writer.connection.send(&range).await?)
    }
}
