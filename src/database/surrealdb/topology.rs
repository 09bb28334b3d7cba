//! One node on SurrealKV, flushing each commit.

use anyhow::Result;
use async_trait::async_trait;

use super::SurrealDb;
use super::server::{SurrealServer, USER};
use crate::database::{Endpoints, Topology};
use crate::model::Sizing;
use crate::runtime::{Node, Slot};

/// The server takes its settings from the environment, where other users cannot see the password.
const START: &str = "set -a; . ./node.env; exec surreal start";

#[async_trait(?Send)]
impl Topology for SurrealDb {
    fn program(&self) -> &'static str {
        "surreal"
    }

    /// It reports no setting, so one that weakened its guarantee would go unseen.
    fn reserved(&self) -> Option<&'static [&'static str]> {
        None
    }

    fn sizing(&self, memory_bytes: u64, _clients: u32) -> Vec<Sizing> {
        vec![Sizing {
            setting: "SURREAL_SURREALKV_BLOCK_CACHE_CAPACITY".into(),
            value: (memory_bytes / 2).saturating_sub(1 << 30).max(16 << 20).to_string(),
            source: "the default of half the memory less 1 GiB, of the node's memory: https://github.com/surrealdb/surrealdb, SurrealKvConfig".into(),
        }]
    }

    fn nodes(&self, slots: &[Slot], password: &str, sizing: &[Sizing]) -> Vec<Node> {
        let sized: String = sizing.iter().map(|s| format!("{}={}\n", s.setting, s.value)).collect();
        let node = |slot: &Slot| {
            let settings = format!(
                "{sized}SURREAL_BIND={}\nSURREAL_USER={USER}\nSURREAL_PASS={password}\nSURREAL_NO_BANNER=true\n\
                 SURREAL_PATH='surrealkv://store?sync=every'\nSURREAL_ONLINE_VERSION_CHECK=false\n",
                slot.address
            );
            Node::new("bash", vec!["-c".into(), START.into()], vec![("node.env", settings)])
        };
        slots.iter().map(node).collect()
    }

    async fn ready(&self, endpoints: &Endpoints) -> Result<()> {
        SurrealServer::at(endpoints)?.observe().await.map(drop)
    }
}
