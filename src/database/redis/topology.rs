//! A primary, and on three nodes two replicas. Each flushes every write to its append-only file.

use anyhow::{Result, ensure};
use async_trait::async_trait;

use super::connection::RedisServers;
use super::flavours::Redis;
use crate::database::{Endpoints, Settings, Topology};
use crate::model::Sizing;
use crate::runtime::{Node, Slot};

/// The last line only spares the wait for more replicas before the first copy.
const SETTINGS: &str = "appendonly yes\nappendfsync always\nrepl-diskless-sync-delay 0\n";

#[async_trait(?Send)]
impl Topology for Redis {
    fn program(&self) -> &'static str {
        self.program
    }

    fn reads_alone(&self) -> bool {
        true
    }

    fn reserved(&self) -> Option<&'static [&'static str]> {
        Some(&[
            "bind",
            "port",
            "replicaof",
            "slaveof",
            "replica-announce",
            "include",
            "daemonize",
            "user",
            // Where the data and the log live.
            "dir",
            "appenddirname",
            "appendfilename",
            "dbfilename",
            "logfile",
            "pidfile",
            "unixsocket",
            // Each lets in those who do not have the password.
            "aclfile",
            "cluster-",
        ])
    }

    async fn read_back(&self, endpoints: &Endpoints, asked: &Settings) -> Result<Option<Settings>> {
        let names: Vec<&str> = asked.keys().map(String::as_str).collect();
        Ok(Some(RedisServers::at(endpoints)?.admin(0).await?.settings(&names).await?.0))
    }

    /// The default of 10,000 clients is above the method's bound.
    fn sizing(&self, memory_bytes: u64, _clients: u32) -> Vec<Sizing> {
        let [memory, buffers] = self.manual;
        let mebibytes = memory_bytes >> 20;
        vec![
            Sizing {
                setting: "maxmemory".into(),
                value: format!("{}mb", mebibytes / 2),
                source: format!(
                    "half of the node's memory, since a rewrite of the log can double its use: {memory}"
                ),
            },
            Sizing {
                setting: "client-output-buffer-limit".into(),
                value: format!("replica {}mb 0 0", mebibytes / 4),
                source: format!(
                    "our choice of a quarter of the node's memory, since a quorum lets one replica lag and this limit cuts it off: {buffers}"
                ),
            },
            Sizing {
                setting: "save".into(),
                value: r#""""#.into(),
                source: format!(
                    "our choice of no snapshots beside the log, since each is one more fork and copy of the data: {memory}"
                ),
            },
        ]
    }

    fn nodes(&self, slots: &[Slot], password: &str, sizing: &[Sizing]) -> Vec<Node> {
        let primary = slots[0].address;
        let line = |Sizing { setting, value, .. }: &Sizing| {
            format!("{setting} {}\n", if value.is_empty() { r#""""# } else { value })
        };
        let sized: String = sizing.iter().map(line).collect();
        let node = |slot: &Slot| {
            let listen = slot.listen;
            let host = slot.address.ip();
            let port = slot.address.port();
            let mut settings = format!(
                "{SETTINGS}{sized}bind {listen}\nport {port}\nreplica-announce-ip {host}\nrequirepass {password}\n"
            );
            if slot.address != primary {
                let host = primary.ip();
                let port = primary.port();
                settings += &format!("replicaof {host} {port}\nmasterauth {password}\n");
            }
            // It is killed at the end. Asked more politely, a primary first waits for its replicas.
            Node::new(self.program, vec!["node.conf".into()], vec![("node.conf", settings)])
        };
        slots.iter().map(node).collect()
    }

    async fn ready(&self, endpoints: &Endpoints) -> Result<()> {
        let servers = RedisServers::at(endpoints)?;
        let online = servers.admin(0).await?.info().await?.replicas().len();
        ensure!(online == servers.names.len() - 1, "{online} replicas are online");
        for replica in 1..servers.names.len() {
            // It confirms no flush until its first copy is in its log.
            let info = servers.admin(replica).await?.info().await?;
            ensure!(
                info.get("master_link_status") == "up" && !info.is_rewriting(),
                "{} is still taking its first copy",
                servers.names[replica]
            );
        }
        Ok(())
    }
}
