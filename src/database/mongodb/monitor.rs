//! What `serverStatus` says of the journal, the cache and the process.

use anyhow::Result;
use async_trait::async_trait;
use bson::{doc, rawdoc};
use serde_json::Value;

use super::connection::{MongoConnection, MongoServers};
use crate::database::Monitor;
use crate::database::conventions::counters;
use crate::model::{Counter, Counters};

pub struct MongoMonitor {
    admin: MongoConnection,
    collection: String,
    cpus: Option<f64>,
    /// Its waits are those of all clients, so they are ours only on our own nodes.
    is_ours: bool,
}

pub async fn open(servers: &MongoServers, namespace: &str) -> Result<MongoMonitor> {
    let admin = servers.admin(0).await?;
    let host = admin.ask(doc! { "hostInfo": 1 }).await.unwrap_or_default();
    let cpus = host["system"]["numCoresAvailableToProcess"]
        .as_f64()
        .or(host["system"]["numCores"].as_f64());
    let monitor =
        MongoMonitor { admin, collection: namespace.into(), cpus, is_ours: servers.are_ours };
    // A user who may not see it is refused only once.
    monitor.status().await.map(|_| monitor)
}

impl MongoMonitor {
    /// Without its longest parts.
    async fn status(&self) -> Result<Value> {
        let metrics =
            doc! { "commands": false, "aggStageCounters": false, "operatorCounters": false };
        self.admin
            .ask(doc! { "serverStatus": 1, "metrics": metrics, "tcmalloc": 0, "repl": 0 })
            .await
    }
}

#[async_trait(?Send)]
impl Monitor for MongoMonitor {
    async fn counters(&mut self) -> Result<Counters> {
        let status = self.status().await?;
        let engine = |part: &str, name: &str| status["wiredTiger"][part][name].as_f64();
        let seconds = |us: Option<f64>| us.map(|us| us / 1e6);
        let process =
            ["user_time_us", "system_time_us"].map(|name| status["extra_info"][name].as_f64());
        // Version 8 gave checkpoints a part of their own.
        let checkpoints = engine("transaction", "transaction checkpoints")
            .or(engine("checkpoint", "number of checkpoints started by api"));
        let mut all = counters([
            (Counter::Cpu, seconds(process.into_iter().sum())),
            (Counter::Cpus, self.cpus),
            (Counter::FlushingForWrites, seconds(engine("log", "log sync time duration (usecs)"))),
            (Counter::LogBytes, engine("log", "log bytes written")),
            (Counter::LogRecords, engine("log", "log write operations")),
            (Counter::LogFlushes, engine("log", "log sync operations")),
            (Counter::Checkpoints, checkpoints),
            (Counter::PageReads, engine("cache", "pages requested from the cache")),
            (Counter::PageMisses, engine("cache", "pages read into cache")),
            (Counter::CacheBytes, engine("cache", "maximum bytes configured")),
        ]);
        if self.is_ours {
            let locks = status["locks"].as_object().into_iter().flat_map(|all| all.values());
            let modes = locks.filter_map(|lock| lock["timeAcquiringMicros"].as_object());
            let locked = modes.flat_map(|all| all.values()).filter_map(Value::as_f64).sum();
            let read =
                engine("cache", "application threads page read from disk to cache time (usecs)");
            let awaited = status["metrics"]["getLastError"]["wtime"]["totalMillis"].as_f64();
            all.extend(counters([
                (Counter::LockWait, seconds(Some(locked))),
                (Counter::DiskReadWait, seconds(read)),
                (Counter::ReplicationWait, awaited.map(|ms| ms / 1e3)),
            ]));
        }
        Ok(all)
    }

    async fn closing(&mut self) -> Result<Counters> {
        let stats = self.admin.run(rawdoc! { "collStats": self.collection.as_str() }).await?;
        let bytes = ["size", "totalIndexSize"].map(|name| stats[name].as_f64());
        Ok(counters([(Counter::DataBytes, bytes.into_iter().sum())]))
    }
}
