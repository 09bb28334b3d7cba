//! YCSB's records as hashes. Where the workload scans, a sorted set keeps the keys in order.

use std::collections::HashSet;

use anyhow::{Result, bail};
use redis::{Cmd, Value, cmd, from_redis_value};

use super::keys::{Keys, RedisWriter, next_keys};
use crate::model::Storage;
use crate::workload::ycsb::{Found, Row, RowClient, RowStore, Rows, Scanned, Visit, decoded};

const INDEX: &str = "index";
/// Arguments: the prefix, the first key, the count and perhaps a field.
const RANGE: &str = "
local found = {}
for at, key in ipairs(redis.call('ZRANGE', keys[1], '[' .. arguments[2], '+', 'BYLEX', 'LIMIT', 0, arguments[3])) do
  local row = arguments[4] and {arguments[4], redis.call('HGET', arguments[1] .. key, arguments[4])}
  found[at] = {key, row or redis.call('HGETALL', arguments[1] .. key)}
end
return found";

pub struct RedisRowClient {
    writer: RedisWriter,
    prefix: String,
    ordered: bool,
}

impl RowStore for Keys {
    type Client = RedisRowClient;

    fn storage(&self) -> Storage {
        Storage::served(
            "a hash under the key <namespace>:<key>",
            &["the hash table of keys", "a sorted set of the keys if the workload scans"],
        )
        .with_note("a scan is one call of a Lua function")
    }

    async fn load(&self, namespace: &str, ordered: bool, rows: Rows<'_>) -> Result<()> {
        if ordered {
            self.define(namespace, RANGE).await?;
        }
        self.fill(namespace, rows, |batch, rows| {
            for (key, row) in rows {
                batch.cmd("HSET").arg(format!("{namespace}:{key}")).arg(row);
                if ordered {
                    batch.cmd("ZADD").arg(format!("{namespace}:{INDEX}")).arg(0).arg(key);
                }
            }
        })
        .await
    }

    async fn connect(&self, namespace: &str, ordered: bool) -> Result<RedisRowClient> {
        Ok(RedisRowClient {
            writer: self.writer(namespace).await?,
            prefix: format!("{namespace}:"),
            ordered,
        })
    }

    async fn scan(&self, namespace: &str, copy: usize, visit: Visit<'_>) -> Result<()> {
        let mut admin = self.caught_up(copy).await?;
        let mut cursor = Some(0);
        // SCAN may repeat a key.
        let mut seen = HashSet::from([format!("{namespace}:{INDEX}").into_bytes()]);
        while let Some(mut keys) = next_keys(&mut admin, namespace, &mut cursor).await? {
            keys.retain(|key| seen.insert(key.clone()));
            let mut batch = redis::pipe();
            keys.iter().for_each(|key| _ = batch.cmd("HGETALL").arg(key));
            let rows: Vec<Value> =
                if keys.is_empty() { Vec::new() } else { admin.ask_all(&batch).await? };
            for (key, row) in keys.iter().zip(rows) {
                visit(&String::from_utf8_lossy(&key[namespace.len() + 1..]), fields(row));
            }
        }
        Ok(())
    }
}

fn fields(pairs: Value) -> Result<Row> {
    Ok(from_redis_value(pairs)?)
}

impl RedisRowClient {
    fn on(&self, name: &str, key: &str) -> Cmd {
        let mut command = cmd(name);
        command.arg(format!("{}{key}", self.prefix));
        command
    }

    /// Returns the write's count. With an index, it and the `indexing` are one transaction.
    async fn write(&mut self, write: &Cmd, indexing: Option<&Cmd>) -> Result<usize> {
        let answer = match indexing.filter(|_| self.ordered) {
            Some(indexing) => {
                self.writer.write(&[&cmd("MULTI"), write, indexing, &cmd("EXEC")]).await?
            }
            None => self.writer.write(&[write]).await?,
        };
        match answer.as_sequence().unwrap_or(std::slice::from_ref(&answer)) {
            [Value::Int(count)] | [Value::Int(count), Value::Int(1)] => Ok(*count as usize),
            _ => bail!("the write's answer is no count, or the index did not change"),
        }
    }
}

impl RowClient for RedisRowClient {
    async fn get(&mut self, key: &str, field: Option<&str>) -> Result<Found> {
        let mut get = self.on(if field.is_some() { "HGET" } else { "HGETALL" }, key);
        let answer = self.writer.connection.send(get.arg(field)).await?;
        Ok(decoded(match field {
            Some(field) => {
                from_redis_value::<Option<String>>(answer)?.map(|value| vec![(field.into(), value)])
            }
            None => Some(fields(answer)?).filter(|row| !row.is_empty()),
        }))
    }

    /// `HSET` counts the fields that are new.
    async fn add(&mut self, key: &str, row: &Row) -> Result<u64> {
        let mut set = self.on("HSET", key);
        let mut index = self.on("ZADD", INDEX);
        Ok((self.write(set.arg(row), Some(index.arg(0).arg(key))).await? == row.len()).into())
    }

    async fn set(&mut self, key: &str, fields: &Row) -> Result<u64> {
        Ok((self.write(self.on("HSET", key).arg(fields), None).await? == 0).into())
    }

    async fn erase(&mut self, key: &str) -> Result<u64> {
        Ok(self.write(&self.on("DEL", key), Some(self.on("ZREM", INDEX).arg(key))).await? as u64)
    }

    async fn range(&mut self, from: &str, count: u64, field: Option<&str>) -> Result<Scanned> {
        let mut call = cmd("FCALL_RO");
        call.arg(self.prefix.trim_end_matches(':'))
            .arg(1)
            .arg(format!("{}{INDEX}", self.prefix))
            .arg(&self.prefix);
        let found: Vec<Value> =
            self.writer.connection.ask(call.arg(from).arg(count).arg(field)).await?;
        let record = |found| {
            let (key, row) = from_redis_value(found)?;
            Ok((key, fields(row)?))
        };
        found.into_iter().map(record).collect::<Result<_>>().map(decoded)
    }
}
