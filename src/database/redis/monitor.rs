//! What `INFO` says of the one thread that serves all clients.

use anyhow::Result;
use async_trait::async_trait;
use redis::cmd;

use super::connection::{Facts, RedisConnection, RedisServers};
use crate::database::Monitor;
use crate::database::conventions::counters;
use crate::model::{Counter, Counters};

pub struct RedisMonitor {
    admin: RedisConnection,
    /// The ids of our clients, where a write may wait for a replica.
    clients: Vec<String>,
    /// A rewrite replaces the log, whose size then no longer tells what was added.
    base_size: String,
}

pub async fn open(servers: &RedisServers, namespace: &str) -> Result<RedisMonitor> {
    let mut admin = servers.admin(0).await?;
    let info = admin.info().await?;
    let all = if info.replicas().is_empty() { Vec::new() } else { admin.clients("normal").await? };
    let ours = all.iter().filter(|client| client.get("name") == namespace);
    let clients = ours.map(|client| client.get("id").into()).collect();
    Ok(RedisMonitor { admin, clients, base_size: info.get("aof_base_size").into() })
}

fn number(info: &Facts, name: &str) -> Option<f64> {
    info.get(name).parse().ok()
}

#[async_trait(?Send)]
impl Monitor for RedisMonitor {
    async fn counters(&mut self) -> Result<Counters> {
        let info = self.admin.sections(&["cpu", "persistence", "debug"]).await?;
        let number = |name| number(&info, name);
        let cpu = number("used_cpu_sys_main_thread").zip(number("used_cpu_user_main_thread"));
        let is_same_log = info.get("aof_base_size") == self.base_size;
        Ok(counters([
            (Counter::Cpu, cpu.map(|(system, user)| system + user)),
            (Counter::Cpus, Some(1.0)),
            (Counter::Flushing, number("eventloop_duration_aof_sum").map(|us| us / 1e6)),
            // All its data is in memory.
            (Counter::DiskReadWait, Some(0.0)),
            (Counter::LogBytes, number("aof_current_size").filter(|_| is_same_log)),
            (Counter::Checkpoints, number("rdb_saves")),
            (Counter::Compactions, number("aof_rewrites")),
        ]))
    }

    /// It answers only between its own flushes.
    async fn waits(&mut self) -> Result<Counters> {
        if self.clients.is_empty() {
            return Ok(Counters::new());
        }
        let all = self.admin.listed(cmd("CLIENT").arg("LIST").arg("ID").arg(&self.clients)).await?;
        let waits = |client: &&Facts| {
            client.get("flags").contains('b') && client.get("cmd").starts_with("wait")
        };
        Ok([(Counter::ReplicationWait, all.iter().filter(waits).count() as f64)].into())
    }

    async fn closing(&mut self) -> Result<Counters> {
        let info = self.admin.sections(&["memory"]).await?;
        let most = number(&info, "maxmemory").filter(|bytes| *bytes > 0.0);
        Ok(counters([
            (Counter::DataBytes, number(&info, "used_memory_dataset")),
            (Counter::CacheBytes, most.or(number(&info, "total_system_memory"))),
        ]))
    }
}
