//! MongoDB, through its official driver.

mod collections;
mod connection;
mod documents;
mod errors;
mod graphs;
mod hazards;
mod observe;
mod plans;
mod queries;
mod record;
mod rows;
mod series;
mod streams;
mod topology;
mod url;

use anyhow::{Result, bail};
use async_trait::async_trait;

use self::collections::Collections;
use self::connection::MongoServers;
use self::errors::MongoError;
use super::{Cause, Database, Demand, Lack, Observation, Opener, Site, Topology};
use crate::workload::doc::Documents;
use crate::workload::graph::Graphs;
use crate::workload::series::Series;
use crate::workload::stream::Streams;
use crate::workload::ycsb::Ycsb;

pub struct MongoDb;

#[async_trait(?Send)]
impl Database for MongoDb {
    fn name(&self) -> &'static str {
        "mongodb"
    }

    fn about(&self) -> &'static str {
        "MongoDB 7.0; on three nodes, a replica set whose writes wait for a majority's journals"
    }

    fn topology(&self) -> Option<&dyn Topology> {
        Some(self)
    }

    async fn observe(&self, site: &Site) -> Result<Observation> {
        observe::observe(&MongoServers::at(site)?).await
    }

    fn check_url(&self, url: &str) -> Result<()> {
        url::options(url).map(drop)
    }

    async fn hazards(&self, site: &Site, demand: &Demand<'_>) -> Result<Vec<String>> {
        hazards::hazards(&MongoServers::at(site)?, demand).await
    }

    async fn settle(&self, site: &Site) -> Result<()> {
        let Site::Nodes { password, .. } = site else { bail!("these are not our nodes") };
        Collections(MongoServers::at(site)?.with_key(password)).checkpoint().await
    }

    fn error_code(&self, cause: Cause) -> Option<String> {
        Some(cause.downcast_ref::<MongoError>()?.code.clone())
    }

    fn documents(&self) -> Option<Opener> {
        Some(|site| Ok(Documents::on(Collections(MongoServers::at(site)?))))
    }

    fn queries(&self) -> Option<Opener> {
        Some(|site| Ok(Documents::with_queries(Collections(MongoServers::at(site)?))))
    }

    fn graphs(&self) -> Option<Opener> {
        Some(|site| Ok(Graphs::on(Collections(MongoServers::at(site)?))))
    }

    fn streams(&self) -> Option<Opener> {
        Some(|site| Ok(Streams::on(Collections(MongoServers::at(site)?))))
    }

    fn series(&self) -> Option<Opener> {
        Some(|site| Ok(Series::on(Collections(MongoServers::at(site)?))))
    }

    fn rows(&self) -> Option<Opener> {
        Some(|site| Ok(Ycsb::on(Collections(MongoServers::at(site)?))))
    }

    fn lacks(&self, work: &str) -> Option<Lack> {
        let reason = "vector search needs the mongot process, which the pinned build does not have";
        (work == "vector").then_some(Lack::InBuild(reason))
    }

    async fn missing(&self, site: &Site, family: &str) -> Result<Option<String>> {
        let lacks =
            family == "vector" && !MongoServers::at(site)?.admin(0).await?.can_search().await?;
        Ok(lacks.then(|| "the server has no mongot process, which vector search needs".into()))
    }
}
