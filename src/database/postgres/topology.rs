//! A primary, and on three nodes two standbys of which one must flush each commit.

use anyhow::{Result, ensure};
use async_trait::async_trait;
use rustix::process::Signal;

use super::Postgres;
use super::connection::PgServers;
use crate::database::{Endpoints, Settings, Topology};
use crate::model::Sizing;
use crate::runtime::{Node, Slot};

/// Arguments: the node's name, and for a standby the primary's host and port.
const START: &str = include_str!("start.sh");
const MANUAL: &str = "https://www.postgresql.org/docs/18";
/// The harness's own connections, and those that the server reserves.
const SPARE_CONNECTIONS: u32 = 20;

#[async_trait(?Send)]
impl Topology for Postgres {
    fn program(&self) -> &'static str {
        "postgres"
    }

    fn reads_alone(&self) -> bool {
        true
    }

    fn reserved(&self) -> Option<&'static [&'static str]> {
        Some(&[
            "listen_addresses",
            "port",
            "unix_socket_directories",
            "cluster_name",
            "include",
            // These would put the data where it was not seen, or let others in.
            "data_directory",
            "config_file",
            "hba_file",
            "ident_file",
        ])
    }

    async fn read_back(&self, endpoints: &Endpoints, asked: &Settings) -> Result<Option<Settings>> {
        let admin = PgServers::at(endpoints)?.admin(0).await?;
        let mut reported = Settings::new();
        // The server takes any name with a dot in it, and lists only those that something uses.
        let query = "SELECT current_setting(name) FROM pg_settings WHERE lower(name) = lower($1)";
        for name in asked.keys() {
            reported.extend(
                admin.query_opt(query, &[name]).await?.map(|row| (name.clone(), row.get(0))),
            );
        }
        Ok(Some(reported))
    }

    fn sizing(&self, memory_bytes: u64, clients: u32) -> Vec<Sizing> {
        vec![
            Sizing {
                setting: "shared_buffers".into(),
                value: format!("{}MB", (memory_bytes / 4) >> 20),
                source: format!(
                    "a quarter of the node's memory: {MANUAL}/runtime-config-resource.html"
                ),
            },
            Sizing {
                setting: "max_wal_size".into(),
                value: format!("{}MB", (memory_bytes >> 20).max(1024)),
                source: format!(
                    "four times shared_buffers, with which it must grow: {MANUAL}/runtime-config-resource.html"
                ),
            },
            Sizing {
                setting: "max_connections".into(),
                value: (clients + SPARE_CONNECTIONS).max(100).to_string(),
                source: format!(
                    "the default, or enough for the clients: {MANUAL}/runtime-config-connection.html"
                ),
            },
        ]
    }

    fn nodes(&self, slots: &[Slot], password: &str, sizing: &[Sizing]) -> Vec<Node> {
        let primary = &slots[0];
        let standbys = &slots[1..];
        let mut shared = String::new();
        if !standbys.is_empty() {
            let names: Vec<&str> = standbys.iter().map(|slot| slot.name.as_str()).collect();
            shared += &format!("synchronous_standby_names = 'ANY 1 ({})'\n", names.join(","));
        }
        // Of two lines for one setting the last counts, so `--set` may name other standbys.
        for Sizing { setting, value, .. } in sizing {
            shared +=
                &format!("{setting} = '{}'\n", value.replace('\\', "\\\\").replace('\'', "''"));
        }
        let node = |slot: &Slot| {
            let host = slot.listen;
            let port = slot.address.port();
            let mut arguments = vec!["start.sh".into(), slot.name.clone()];
            if slot.name != primary.name {
                arguments
                    .extend([primary.address.ip().to_string(), primary.address.port().to_string()]);
            }
            let settings = format!(
                "{shared}listen_addresses = '{host}'\nport = {port}\nunix_socket_directories = ''\ncluster_name = '{}'\n",
                slot.name
            );
            let files = vec![
                ("start.sh", START.into()),
                ("node.conf", settings),
                ("password", password.into()),
            ];
            Node { quit: Signal::QUIT, ..Node::new("bash", arguments, files) }
        };
        slots.iter().map(node).collect()
    }

    async fn ready(&self, endpoints: &Endpoints) -> Result<()> {
        let servers = PgServers::at(endpoints)?;
        // Standbys first: until one answers, its row on the primary may be that of its backup.
        for standby in 1..servers.names.len() {
            servers.admin(standby).await?;
        }
        let query = "SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'";
        let streaming: i64 = servers.admin(0).await?.query_one(query, &[]).await?.get(0);
        ensure!(
            streaming as usize == servers.names.len() - 1,
            "{streaming} standbys are streaming"
        );
        Ok(())
    }
}
