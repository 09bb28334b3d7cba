//! MongoDB, by its wire protocol.

mod collections;
mod connection;
mod convert;
mod documents;
mod errors;
mod graphs;
mod hazards;
mod login;
mod monitor;
mod observe;
mod plans;
mod queries;
mod record;
mod rows;
mod series;
mod streams;
mod topology;
mod url;
mod wire;

use anyhow::{Result, bail};
use async_trait::async_trait;

use self::collections::Collections;
use self::connection::MongoServers;
use super::{Database, Demand, Endpoints, Info, Monitor, Observation, Support, Topology};
use crate::model::{Family, Oddity};
use crate::workload::{self, Feature, custom, doc, graph, query, stream, ycsb};

pub struct MongoDb;

#[async_trait(?Send)]
impl Database for MongoDb {
    fn info(&self) -> Info {
        Info {
            lacks: &[(
                Feature::Keeping(Oddity::HugeNumber),
                "BSON cannot keep a number of over 34 digits",
            )],
            ..Info::new(
                "mongodb",
                "MongoDB 7.0; on three nodes, a replica set whose writes wait for a majority's journals",
            )
        }
    }

    fn support(&self, family: Family) -> Support {
        match family {
            Family::Doc => Support::Yes(|site| Collections::at(site).map(doc::workload)),
            Family::Query => Support::Yes(|site| Collections::at(site).map(query::workload)),
            Family::Graph => Support::Yes(|site| Collections::at(site).map(graph::workload)),
            Family::Stream => Support::Yes(|site| Collections::at(site).map(stream::workload)),
            Family::Series => {
                Support::Yes(|site| Collections::at(site).map(workload::series::workload))
            }
            Family::Ycsb => Support::Yes(|site| Collections::at(site).map(ycsb::workload)),
            Family::Custom => Support::Yes(|site| Collections::at(site).map(custom::workload)),
            Family::Vector => Support::NotInBuild(
                "vector search needs the mongot process, which the pinned build does not have",
            ),
            _ => Support::NotImplemented,
        }
    }

    fn topology(&self) -> Option<&dyn Topology> {
        Some(self)
    }

    async fn observe(&self, endpoints: &Endpoints) -> Result<Observation> {
        observe::observe(&MongoServers::at(endpoints)?).await
    }

    async fn monitor(
        &self,
        endpoints: &Endpoints,
        namespace: &str,
    ) -> Result<Option<Box<dyn Monitor>>> {
        Ok(Some(Box::new(monitor::open(&MongoServers::at(endpoints)?, namespace).await?)))
    }

    async fn hazards(&self, endpoints: &Endpoints, demand: &Demand<'_>) -> Result<Vec<String>> {
        hazards::hazards(&MongoServers::at(endpoints)?, demand).await
    }

    async fn settle(&self, endpoints: &Endpoints) -> Result<()> {
        let Endpoints::Nodes { password, .. } = endpoints else { bail!("these are not our nodes") };
        Collections(MongoServers::at(endpoints)?.with_key(password)).checkpoint().await
    }

    async fn missing(&self, endpoints: &Endpoints, family: Family) -> Result<Option<String>> {
        let lacks = family == Family::Vector
            && !MongoServers::at(endpoints)?.admin(0).await?.can_search().await?;
        Ok(lacks.then(|| "the server has no mongot process, which vector search needs".into()))
    }
}
