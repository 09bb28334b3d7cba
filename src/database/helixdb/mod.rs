//! HelixDB on one node, through the JSON queries of its HTTP API.

mod documents;
mod graphs;
mod server;
mod topology;
mod traversal;
mod vectors;

use anyhow::Result;
use async_trait::async_trait;

use self::server::HelixServer;
use super::{Database, Endpoints, Info, Observation, Support, Topology};
use crate::model::Family;
use crate::workload::{Feature, doc, graph, vector};

pub struct HelixDb;

#[async_trait(?Send)]
impl Database for HelixDb {
    fn info(&self) -> Info {
        Info {
            is_in_all: false,
            lacks: &[
                (Feature::Replication, "HelixDB's open server is one node"),
                (Feature::ExactSearch, "HelixDB searches vectors only through an index"),
                (Feature::IvfFlat, "HelixDB has no IVFFlat index"),
                (Feature::InnerProduct, "HelixDB has no inner product"),
            ],
            ..Info::new(
                "helixdb",
                "Your HelixDB 3, by --programs, --image or --url. Not in `all`, since no package has it",
            )
        }
    }

    fn support(&self, family: Family) -> Support {
        match family {
            Family::Doc => Support::Yes(|site| HelixServer::at(site).map(doc::workload)),
            Family::Graph => Support::Yes(|site| HelixServer::at(site).map(graph::workload)),
            Family::Vector => Support::Yes(|site| HelixServer::at(site).map(vector::workload)),
            _ => Support::NotImplemented,
        }
    }

    fn topology(&self) -> Option<&dyn Topology> {
        Some(self)
    }

    async fn observe(&self, endpoints: &Endpoints) -> Result<Observation> {
        HelixServer::at(endpoints)?.observe().await
    }
}
