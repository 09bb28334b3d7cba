//! One node, with its data on disk and its telemetry off.

use anyhow::Result;
use async_trait::async_trait;

use super::HelixDb;
use super::server::HelixServer;
use crate::database::{Endpoints, Stock, Topology};
use crate::model::Sizing;
use crate::runtime::{Node, Slot};

#[async_trait(?Send)]
impl Topology for HelixDb {
    fn stock(&self) -> Stock {
        Stock::Unpackaged
    }

    /// As the makers' image calls it. That has no shell.
    fn program(&self) -> &'static str {
        "helix-server"
    }

    /// It reports no setting.
    fn reserved(&self) -> Option<&'static [&'static str]> {
        None
    }

    /// Its caches have fixed sizes.
    fn sizing(&self, _memory_bytes: u64, _clients: u32) -> Vec<Sizing> {
        Vec::new()
    }

    /// The server has no authentication.
    fn nodes(&self, slots: &[Slot], _password: &str, _: &[Sizing]) -> Vec<Node> {
        let node = |slot: &Slot| {
            let folder = slot.folder.display().to_string();
            let settings = [
                ("HELIX_HTTP_ADDR", format!("{}:{}", slot.listen, slot.address.port())),
                ("HELIX_GRPC_ADDR", format!("127.0.0.1:{}", slot.spare_ports[0])),
                ("HELIX_DATA_DIR", folder.clone()),
                ("HELIX_TELEMETRY_LEVEL", "off".into()),
                ("HOME", folder),
                ("RUST_LOG", "warn,server=info".into()),
                ("NO_COLOR", "1".into()),
            ];
            let environment = settings.map(|(name, value)| (name.into(), value)).into();
            Node { environment, ..Node::new(self.program(), Vec::new(), Vec::new()) }
        };
        slots.iter().map(node).collect()
    }

    async fn ready(&self, endpoints: &Endpoints) -> Result<()> {
        HelixServer::at(endpoints)?.observe().await.map(drop)
    }
}
