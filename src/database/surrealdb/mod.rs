//! SurrealDB on one node, through its RPC protocol on a WebSocket.

mod connection;
mod documents;
mod graphs;
mod queries;
mod rows;
mod server;
mod topology;
mod url;
mod vectors;

use anyhow::Result;
use async_trait::async_trait;
use tokio_tungstenite::tungstenite::Error as SocketError;

use self::server::SurrealServer;
use super::{Cause, Database, Lack, Observation, Opener, Site, Topology};
use crate::workload::doc::Documents;
use crate::workload::graph::Graphs;
use crate::workload::vector::Vectors;
use crate::workload::ycsb::Ycsb;

pub struct SurrealDb;

#[async_trait(?Send)]
impl Database for SurrealDb {
    fn name(&self) -> &'static str {
        "surrealdb"
    }

    fn about(&self) -> &'static str {
        "SurrealDB 3.3 on SurrealKV, one node. Not in `all`, since it must first be compiled"
    }

    fn is_in_all(&self) -> bool {
        false
    }

    fn topology(&self) -> Option<&dyn Topology> {
        Some(self)
    }

    async fn observe(&self, site: &Site) -> Result<Observation> {
        SurrealServer::at(site)?.observe().await
    }

    fn check_url(&self, url: &str) -> Result<()> {
        SurrealServer::at(&Site::Url(url.into())).map(drop)
    }

    fn error_code(&self, cause: Cause) -> Option<String> {
        Some(match cause.downcast_ref::<SocketError>()? {
            SocketError::Http(answer) => format!("HTTP {}", answer.status().as_u16()),
            _ => "WebSocket error".into(),
        })
    }

    fn documents(&self) -> Option<Opener> {
        Some(|site| Ok(Documents::on(SurrealServer::at(site)?)))
    }

    fn queries(&self) -> Option<Opener> {
        Some(|site| Ok(Documents::with_queries(SurrealServer::at(site)?)))
    }

    fn vectors(&self) -> Option<Opener> {
        Some(|site| Ok(Vectors::on(SurrealServer::at(site)?)))
    }

    fn graphs(&self) -> Option<Opener> {
        Some(|site| Ok(Graphs::on(SurrealServer::at(site)?)))
    }

    fn rows(&self) -> Option<Opener> {
        Some(|site| Ok(Ycsb::on(SurrealServer::at(site)?)))
    }

    fn lacks(&self, work: &str) -> Option<Lack> {
        Some(Lack::Always(match work {
            "rf3" => {
                "SurrealDB does not replicate by itself; it leaves that to a store such as TiKV"
            }
            "vector ivfflat" => "SurrealDB has no IVFFlat index",
            _ => return None,
        }))
    }
}
