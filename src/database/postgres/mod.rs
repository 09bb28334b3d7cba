//! PostgreSQL, through tokio-postgres.

mod connection;
mod documents;
mod doubts;
mod graphs;
mod hazards;
mod observe;
mod queries;
mod queues;
mod rows;
mod scripts;
mod series;
mod statements;
mod streams;
mod tables;
mod tls;
mod topology;
mod url;
mod vectors;
mod workflows;

use anyhow::Result;
use async_trait::async_trait;

use self::connection::{PgServers, is_pooler};
use self::tables::Tables;
use super::{Cause, Database, Demand, Lack, Observation, Opener, Site, Topology};
use crate::model::Scripts;
use crate::workload::doc::Documents;
use crate::workload::graph::Graphs;
use crate::workload::queue::Queues;
use crate::workload::series::Series;
use crate::workload::sql::Sql;
use crate::workload::stream::Streams;
use crate::workload::vector::Vectors;
use crate::workload::workflow::Workflows;
use crate::workload::ycsb::Ycsb;

pub struct Postgres;

#[async_trait(?Send)]
impl Database for Postgres {
    fn name(&self) -> &'static str {
        "postgres"
    }

    fn about(&self) -> &'static str {
        "PostgreSQL 18; on three nodes, a primary and a quorum of one of two standbys"
    }

    fn topology(&self) -> Option<&dyn Topology> {
        Some(self)
    }

    async fn observe(&self, site: &Site) -> Result<Observation> {
        observe::observe(&PgServers::at(site)?).await
    }

    fn check_url(&self, url: &str) -> Result<()> {
        PgServers::at(&Site::Url(url.into())).map(drop)
    }

    async fn hazards(&self, site: &Site, demand: &Demand<'_>) -> Result<Vec<String>> {
        hazards::hazards(&PgServers::at(site)?, demand).await
    }

    async fn settle(&self, site: &Site) -> Result<()> {
        Tables(PgServers::at(site)?).checkpoint().await
    }

    async fn doubt(
        &self,
        site: &Site,
        namespace: &str,
        scripts: Option<&Scripts>,
    ) -> Result<Option<String>> {
        doubts::doubt(&PgServers::at(site)?, namespace, scripts).await
    }

    fn error_code(&self, cause: Cause) -> Option<String> {
        let error = cause.downcast_ref::<tokio_postgres::Error>()?;
        let state = error.code().map(|state| state.code());
        Some(match state.filter(|state| state.len() == 5) {
            Some(state) => format!("SQLSTATE {state}"),
            None if error.is_closed() => "the server hung up".into(),
            None => "no SQLSTATE".into(),
        })
    }

    fn documents(&self) -> Option<Opener> {
        Some(|site| Ok(Documents::on(Tables(PgServers::at(site)?))))
    }

    fn queries(&self) -> Option<Opener> {
        Some(|site| Ok(Documents::with_queries(Tables(PgServers::at(site)?))))
    }

    fn vectors(&self) -> Option<Opener> {
        Some(|site| Ok(Vectors::on(Tables(PgServers::at(site)?))))
    }

    fn graphs(&self) -> Option<Opener> {
        Some(|site| Ok(Graphs::on(Tables(PgServers::at(site)?))))
    }

    fn queues(&self) -> Option<Opener> {
        Some(|site| Ok(Queues::on(Tables(PgServers::at(site)?))))
    }

    fn streams(&self) -> Option<Opener> {
        Some(|site| Ok(Streams::on(Tables(PgServers::at(site)?))))
    }

    fn series(&self) -> Option<Opener> {
        Some(|site| Ok(Series::on(Tables(PgServers::at(site)?))))
    }

    fn rows(&self) -> Option<Opener> {
        Some(|site| Ok(Ycsb::on(Tables(PgServers::at(site)?))))
    }

    fn scripts(&self) -> Option<Opener> {
        Some(|site| Ok(Sql::on(Tables(PgServers::at(site)?))))
    }

    fn workflows(&self) -> Option<Opener> {
        Some(|site| Ok(Workflows::on(Tables(PgServers::at(site)?))))
    }

    fn lacks(&self, work: &str) -> Option<Lack> {
        let reason = "the pinned build has no pg_durable; name a server that has with --url";
        (work == "workflow").then_some(Lack::Extension(reason))
    }

    async fn missing(&self, site: &Site, family: &str) -> Result<Option<String>> {
        let missing = match family {
            "vector" => vectors::missing(&PgServers::at(site)?).await,
            "workflow" => workflows::missing(&PgServers::at(site)?).await,
            _ => Ok(None),
        };
        // The preflight comes next, and refuses a pooler.
        missing.or_else(|error| if is_pooler(&error) { Ok(None) } else { Err(error) })
    }
}
