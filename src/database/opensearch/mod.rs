//! OpenSearch, through its REST API.

mod answers;
mod cluster;
mod documents;
mod errors;
mod hazards;
mod indexes;
mod monitor;
mod observe;
mod queries;
mod rows;
mod series;
mod templates;
mod topology;
mod url;

use anyhow::Result;
use async_trait::async_trait;

use self::cluster::Cluster;
use self::indexes::Indexes;
use super::{Cause, Database, Demand, Endpoints, Info, Monitor, Observation, Support, Topology};
use crate::model::{Family, Oddity, Scripts};
use crate::workload::{self, Feature, custom, doc, query, ycsb};

pub struct OpenSearch;

#[async_trait(?Send)]
impl Database for OpenSearch {
    fn info(&self) -> Info {
        Info {
            lacks: &[
                (Feature::Scans, rows::NO_SCAN),
                (Feature::FindsUnderWrites, rows::NOT_CURRENT),
                (
                    Feature::KeepingUnderUpdates(Oddity::LongNumber),
                    "an update of a field rounds each decimal that no double keeps",
                ),
            ],
            ..Info::new(
                "opensearch",
                "OpenSearch 3; on three nodes, a primary shard and two replicas that all flush",
            )
        }
    }

    fn support(&self, family: Family) -> Support {
        match family {
            Family::Doc => Support::Yes(|site| Indexes::at(site).map(doc::workload)),
            Family::Query => Support::Yes(|site| Indexes::at(site).map(query::workload)),
            Family::Series => {
                Support::Yes(|site| Indexes::at(site).map(workload::series::workload))
            }
            Family::Ycsb => Support::Yes(|site| Indexes::at(site).map(ycsb::workload)),
            Family::Custom => Support::Yes(|site| Indexes::at(site).map(custom::workload)),
            Family::Vector => Support::NotInBuild("the pinned build has no k-NN plugin"),
            Family::Graph => Support::NotInBuild(
                "a search cannot follow edges, and the pinned build has no SQL plugin",
            ),
            Family::Queue => {
                Support::Never("OpenSearch has no request that hands a document to one consumer")
            }
            _ => Support::NotImplemented,
        }
    }

    fn topology(&self) -> Option<&dyn Topology> {
        Some(self)
    }

    async fn observe(&self, endpoints: &Endpoints) -> Result<Observation> {
        observe::observe(&Cluster::at(endpoints)?).await
    }

    async fn monitor(
        &self,
        endpoints: &Endpoints,
        namespace: &str,
    ) -> Result<Option<Box<dyn Monitor>>> {
        Ok(Some(Box::new(monitor::open(&Cluster::at(endpoints)?, namespace)?)))
    }

    async fn hazards(&self, endpoints: &Endpoints, demand: &Demand<'_>) -> Result<Vec<String>> {
        hazards::hazards(&Cluster::at(endpoints)?, demand).await
    }

    async fn settle(&self, endpoints: &Endpoints) -> Result<()> {
        Indexes::at(endpoints)?.settle().await
    }

    async fn doubt(
        &self,
        endpoints: &Endpoints,
        namespace: &str,
        _: Option<&Scripts>,
    ) -> Result<Option<String>> {
        observe::doubt(&Cluster::at(endpoints)?, namespace).await
    }

    fn error_code(&self, cause: Cause) -> Option<String> {
        let error = cause.downcast_ref::<reqwest::Error>()?;
        Some(if error.is_connect() { "no connection" } else { "an HTTP exchange failed" }.into())
    }

    async fn missing(&self, endpoints: &Endpoints, family: Family) -> Result<Option<String>> {
        let plugin = match family {
            Family::Vector => "opensearch-knn",
            Family::Graph => "opensearch-sql",
            _ => return Ok(None),
        };
        let admin = Cluster::at(endpoints)?.endpoint.connection()?;
        let all: Vec<serde_json::Value> = admin.get("_cat/plugins?format=json").await?;
        let lacks = all.iter().all(|found| found["component"] != plugin);
        Ok(lacks.then(|| format!("the server has no plugin {plugin}")))
    }
}
