//! Documents as strings of JSON.

use anyhow::{Context, Result, bail};
use redis::{Cmd, Value, cmd};

use super::keys::{Keys, RedisWriter, SeenIds, key, next_keys};
use crate::model::Storage;
use crate::workload::Fields;
use crate::workload::doc::{DocumentClient, DocumentStore};

pub struct RedisDocumentClient {
    writer: RedisWriter,
    /// The last key, of which `prefix` bytes are the namespace and its colon.
    key: String,
    prefix: usize,
    command: Cmd,
}

impl DocumentStore for Keys {
    type Client = RedisDocumentClient;

    fn storage(&self) -> Storage {
        Storage::served(
            "a string of JSON under the key <namespace>:<id>",
            &["the hash table of keys"],
        )
        .with_note("the server does not parse the JSON; a write goes out together with its wait")
    }

    async fn load(
        &self,
        namespace: &str,
        records: impl Iterator<Item = (u64, String)>,
    ) -> Result<()> {
        self.fill(namespace, records, |batch, records| {
            batch.cmd("MSET");
            for (id, json) in records {
                batch.arg(key(namespace, id)).arg(json);
            }
        })
        .await
    }

    async fn connect(&self, namespace: &str) -> Result<RedisDocumentClient> {
        let writer = self.writer(namespace).await?;
        let key = format!("{namespace}:");
        Ok(RedisDocumentClient { writer, prefix: key.len(), key, command: Cmd::new() })
    }

    async fn scan(
        &self,
        namespace: &str,
        copy: usize,
        mut visit: impl FnMut(u64, Result<Fields>),
    ) -> Result<()> {
        let mut admin = self.caught_up(copy).await?;
        let mut cursor = Some(0);
        let mut seen = SeenIds::default();
        while let Some(keys) = next_keys(&mut admin, namespace, &mut cursor).await? {
            let values: Vec<Option<Vec<u8>>> = admin.ask(cmd("MGET").arg(&keys)).await?;
            for (key, value) in keys.iter().zip(&values) {
                if let Some(id) = seen.admit(namespace, key) {
                    visit(
                        id,
                        value
                            .as_ref()
                            .context("it is no string")
                            .and_then(RedisDocumentClient::fields),
                    );
                }
            }
        }
        Ok(())
    }
}

impl RedisDocumentClient {
    fn begin(&mut self, name: &str, id: u64) -> &mut Cmd {
        self.key.truncate(self.prefix);
        self.key.push_str(itoa::Buffer::new().format(id));
        self.command.clear();
        self.command.arg(name).arg(self.key.as_str())
    }

    /// Sends the command that was begun, and returns the records that it affected.
    async fn write(&mut self) -> Result<u64> {
        match self.writer.write(&[&self.command]).await? {
            Value::Okay => Ok(1),
            // The condition of a `SET` did not hold.
            Value::Nil => Ok(0),
            Value::Int(count) => Ok(count.try_into()?),
            _ => bail!("the write's answer is neither OK nor a count"),
        }
    }
}

impl DocumentClient for RedisDocumentClient {
    type Found = Vec<u8>;

    async fn read(&mut self, id: u64) -> Result<Option<Vec<u8>>> {
        self.begin("GET", id);
        match self.writer.connection.send(&self.command).await? {
            Value::BulkString(json) => Ok(Some(json)),
            Value::Nil => Ok(None),
            _ => bail!("the answer to GET is no string"),
        }
    }

    async fn create(&mut self, id: u64, json: &str) -> Result<u64> {
        self.begin("SET", id).arg(json).arg("NX");
        self.write().await
    }

    async fn update(&mut self, id: u64, json: &str) -> Result<u64> {
        self.begin("SET", id).arg(json).arg("XX");
        self.write().await
    }

    async fn delete(&mut self, id: u64) -> Result<u64> {
        self.begin("DEL", id);
        self.write().await
    }

    fn fields(found: &Vec<u8>) -> Result<Fields<'_>> {
        Fields::parse(found)
    }

    fn verbatim(found: &Vec<u8>) -> Option<&[u8]> {
        Some(found)
    }
}
