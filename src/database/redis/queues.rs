//! A queue as a stream with a consumer group.

use anyhow::{Result, ensure};
use redis::{Value, cmd, from_redis_value};

use super::keys::{Keys, RedisWriter};
use super::streams::{FIELD, entries};
use crate::model::Storage;
use crate::runtime::random_hex;
use crate::workload::queue::{Delivery, QueueClient, QueueStore};

const GROUP: &str = "dbassay";

pub struct RedisQueueClient {
    writer: RedisWriter,
    key: String,
    consumer: String,
}

fn key(namespace: &str) -> String {
    format!("{namespace}:queue")
}

impl QueueStore for Keys {
    type Client = RedisQueueClient;

    fn storage(&self) -> Storage {
        Storage::served(
            "a stream with one consumer group",
            &["the stream's radix tree", "the group's pending entries"],
        )
        .with_note("XADD, XREADGROUP, and XDEL with XACK; each goes out together with its wait")
    }

    async fn create(&self, namespace: &str) -> Result<()> {
        let mut create = cmd("XGROUP");
        create.arg("CREATE").arg(key(namespace)).arg(GROUP).arg("$").arg("MKSTREAM");
        self.caught_up(0).await?.ask(&create).await
    }

    async fn connect(&self, namespace: &str) -> Result<RedisQueueClient> {
        Ok(RedisQueueClient {
            writer: self.writer(namespace).await?,
            key: key(namespace),
            consumer: random_hex::<8>(),
        })
    }

    async fn held(&self, namespace: &str, copy: usize) -> Result<u64> {
        let mut admin = self.caught_up(copy).await?;
        let key = key(namespace);
        let (pending, ..): (u64, Value, Value, Value) =
            admin.ask(cmd("XPENDING").arg(&key).arg(GROUP)).await?;
        Ok(pending.max(admin.ask(cmd("XLEN").arg(&key)).await?))
    }
}

impl QueueClient for RedisQueueClient {
    type Receipt = String;

    async fn publish(&mut self, body: &[u8]) -> Result<u64> {
        let mut add = cmd("XADD");
        add.arg(&self.key).arg("NOMKSTREAM").arg("*").arg(FIELD).arg(body);
        Ok(matches!(self.writer.write(&[&add]).await?, Value::BulkString(_)).into())
    }

    async fn receive(&mut self) -> Result<Option<Delivery<String>>> {
        let mut read = cmd("XREADGROUP");
        read.arg("GROUP").arg(GROUP).arg(&self.consumer).arg("COUNT").arg(1);
        read.arg("STREAMS").arg(&self.key).arg(">");
        let streams: Option<((String, Value),)> =
            from_redis_value(self.writer.write(&[&read]).await?)?;
        let Some(((_, found),)) = streams else { return Ok(None) };
        let mut found = entries(found)?;
        ensure!(found.len() <= 1, "the server gave {} messages for one", found.len());
        Ok(found.pop().map(|(receipt, body)| Delivery { body, receipt }))
    }

    /// `XACK` alone would leave the message in memory.
    async fn acknowledge(&mut self, id: &String) -> Result<u64> {
        let mut delete = cmd("XDEL");
        let mut acknowledge = cmd("XACK");
        let both = [&*delete.arg(&self.key).arg(id), acknowledge.arg(&self.key).arg(GROUP).arg(id)];
        Ok(from_redis_value(self.writer.write(&both).await?)?)
    }
}
