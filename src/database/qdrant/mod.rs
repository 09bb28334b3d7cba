//! Qdrant on one or three nodes, through its REST API.

mod cluster;
mod collections;
mod documents;
mod hazards;
mod topology;
mod url;
mod vectors;

use anyhow::Result;
use async_trait::async_trait;

use self::cluster::Cluster;
use self::collections::Collections;
use super::{Database, Demand, Endpoints, Info, Observation, Support, Topology};
use crate::model::Family;
use crate::workload::{Feature, doc, query, vector};

pub struct Qdrant;

#[async_trait(?Send)]
impl Database for Qdrant {
    fn info(&self) -> Info {
        Info {
            is_in_all: false,
            lacks: &[
                (Feature::Grouping, "Qdrant can count by groups, but has no sum"),
                (Feature::IvfFlat, "Qdrant has no IVFFlat index"),
            ],
            ..Info::new(
                "qdrant",
                "Your Qdrant, by --programs, --image or --url. Not in `all`, since no package has it",
            )
        }
    }

    fn support(&self, family: Family) -> Support {
        match family {
            Family::Doc => Support::Yes(|site| Collections::at(site).map(doc::workload)),
            Family::Query => Support::Yes(|site| {
                Collections::at(site).map(Collections::ordered).map(query::workload)
            }),
            Family::Vector => Support::Yes(|site| Collections::at(site).map(vector::workload)),
            Family::Graph => Support::Never("Qdrant has no edges, and no recursive query"),
            Family::Queue => Support::Never("Qdrant has no queue"),
            _ => Support::NotImplemented,
        }
    }

    fn topology(&self) -> Option<&dyn Topology> {
        Some(self)
    }

    async fn observe(&self, endpoints: &Endpoints) -> Result<Observation> {
        Cluster::at(endpoints)?.observe().await
    }

    async fn settle(&self, site: &Endpoints) -> Result<()> {
        let all = Collections::at(site)?;
        for collection in all.cluster.api(0)?.collections().await? {
            all.wait_for_rest(&collection, |_| true).await?;
        }
        Ok(())
    }

    async fn hazards(&self, site: &Endpoints, demand: &Demand<'_>) -> Result<Vec<String>> {
        hazards::hazards(&Cluster::at(site)?, demand).await
    }
}
