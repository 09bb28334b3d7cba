//! One node, or a cluster of three that find each other through their configuration.

use anyhow::{Result, ensure};
use async_trait::async_trait;
use rustix::process::Signal;

use super::RabbitMq;
use super::broker::{Broker, USER};
use super::hazards::USUAL_LOG_BYTES;
use crate::database::{Endpoints, Topology};
use crate::model::Sizing;
use crate::runtime::{Node, Slot};

/// Arguments: the node's Erlang name, the address to listen on, its distribution port, and the port of `epmd`.
const START: &str = include_str!("start.sh");

#[async_trait(?Send)]
impl Topology for RabbitMq {
    fn program(&self) -> &'static str {
        "rabbitmq-server"
    }

    fn elects(&self) -> bool {
        true
    }

    fn reserved(&self) -> Option<&'static [&'static str]> {
        Some(&[
            "default_",
            "listeners.",
            "management.tcp",
            "distribution.",
            "cluster_formation.",
            "log.",
            // Where the data and the logs live.
            "raft.data_dir",
            "stream.data_dir",
            "management.http_log_dir",
            // Each can let in those who do not have the password, or open another port.
            "anonymous_login",
            "auth_",
            "load_definitions",
            "definitions.",
            "management.load_definitions",
            "management.listener",
            "management.ssl",
        ])
    }

    fn ready_seconds(&self) -> u64 {
        300
    }

    fn sizing(&self, memory_bytes: u64, _clients: u32) -> Vec<Sizing> {
        let watermark = memory_bytes * 6 / 10;
        vec![
            Sizing {
                setting: "vm_memory_high_watermark.absolute".into(),
                value: format!("{}MiB", watermark >> 20),
                source: "the default share of 0.6, of the node's memory and not the host's: https://www.rabbitmq.com/docs/memory".into(),
            },
            Sizing {
                setting: "raft.wal_max_size_bytes".into(),
                value: (watermark / 4).min(USUAL_LOG_BYTES).to_string(),
                source: "the default, or a quarter of the watermark if that is less: https://www.rabbitmq.com/docs/quorum-queues#resource-use".into(),
            },
        ]
    }

    fn nodes(&self, slots: &[Slot], password: &str, sizing: &[Sizing]) -> Vec<Node> {
        let mut shared: String =
            sizing.iter().map(|s| format!("{} = {}\n", s.setting, s.value)).collect();
        shared += &format!(
            "default_user = {USER}\ndefault_pass = {password}\nlog.console = true\nlog.file = false\n"
        );
        for (number, slot) in (1..).zip(slots) {
            shared += &format!(
                "cluster_formation.classic_config.nodes.{number} = {}@{}\n",
                slot.name,
                slot.address.ip()
            );
        }
        let node = |slot: &Slot| {
            let host = slot.listen;
            let port = slot.address.port();
            let settings = format!(
                "{shared}listeners.tcp.default = {host}:{port}\ndistribution.listener.interface = {host}\n\
                 management.tcp.ip = {host}\nmanagement.tcp.port = {}\n",
                slot.spare_ports[0]
            );
            // Every node looks for the others' port mappers at the port of its own.
            let ports = [slot.peer_port, slots[0].spare_ports[1]].map(|port| port.to_string());
            let arguments = [
                "start.sh".into(),
                format!("{}@{}", slot.name, slot.address.ip()),
                host.to_string(),
            ]
            .into_iter()
            .chain(ports)
            .collect();
            let files = vec![
                ("start.sh", START.into()),
                ("rabbitmq.conf", settings),
                ("enabled_plugins", "[rabbitmq_management].\n".into()),
                (".erlang.cookie", password.into()),
            ];
            Node { quit: Signal::TERM, ..Node::new("bash", arguments, files) }
        };
        slots.iter().map(node).collect()
    }

    async fn ready(&self, endpoints: &Endpoints) -> Result<()> {
        let broker = Broker::at(endpoints)?;
        let running = broker.nodes().await?.len();
        ensure!(running == broker.own_nodes.len(), "{running} nodes are running");
        // A node takes clients only when it has wholly started.
        for node in 0..running {
            Broker::at(&endpoints.through(node))?.connect("dbassay").await?;
        }
        Ok(())
    }
}
