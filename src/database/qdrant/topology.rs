//! One node, or three peers that each hold a copy of every collection.

use anyhow::{Result, ensure};
use async_trait::async_trait;

use super::Qdrant;
use super::cluster::{Cluster, peer_uri};
use crate::database::{Endpoints, Stock, Topology};
use crate::model::Sizing;
use crate::runtime::{Node, Slot};

#[async_trait(?Send)]
impl Topology for Qdrant {
    fn stock(&self) -> Stock {
        Stock::Unpackaged
    }

    fn program(&self) -> &'static str {
        "qdrant"
    }

    fn elects(&self) -> bool {
        true
    }

    /// It does not report its configuration.
    fn reserved(&self) -> Option<&'static [&'static str]> {
        None
    }

    /// It has no setting that follows from either.
    fn sizing(&self, _memory_bytes: u64, _clients: u32) -> Vec<Sizing> {
        Vec::new()
    }

    fn nodes(&self, slots: &[Slot], password: &str, _: &[Sizing]) -> Vec<Node> {
        let first = &slots[0];
        let node = |slot: &Slot| {
            let settings = [
                ("SERVICE__HOST", slot.listen.to_string()),
                ("SERVICE__HTTP_PORT", slot.address.port().to_string()),
                ("SERVICE__GRPC_PORT", slot.spare_ports[0].to_string()),
                ("SERVICE__API_KEY", password.into()),
                ("SERVICE__ENABLE_STATIC_CONTENT", "false".into()),
                ("CLUSTER__ENABLED", (slots.len() > 1).to_string()),
                // A peer's index build is one call, for which the default is a minute.
                ("CLUSTER__GRPC_TIMEOUT_MS", "3600000".into()),
                ("CLUSTER__P2P__PORT", slot.peer_port.to_string()),
            ];
            let mut environment =
                Vec::from(settings.map(|(name, value)| (format!("QDRANT__{name}"), value)));
            let mut arguments = vec!["-c".into(), include_str!("start.sh").into(), "start".into()];
            if slots.len() > 1 {
                arguments.extend(["--uri".into(), peer_uri(slot)]);
            }
            if slot.name != first.name {
                arguments.extend(["--bootstrap".into(), peer_uri(first)]);
                environment
                    .push(("JOIN".into(), format!("{}/{}", first.address.ip(), first.peer_port)));
            }
            Node { environment, ..Node::new("bash", arguments, Vec::new()) }
        };
        slots.iter().map(node).collect()
    }

    /// Also every copy of every collection must be in service, as each node sees it.
    async fn ready(&self, endpoints: &Endpoints) -> Result<()> {
        let cluster = Cluster::at(endpoints)?;
        cluster.observe().await?;
        for node in 0..cluster.nodes.len() {
            let api = cluster.api(node)?;
            for collection in api.collections().await? {
                let copies = api.active_copies(&collection).await?;
                ensure!(copies == (Some(true), true), "a copy is not in service");
            }
        }
        Ok(())
    }
}
