//! PostgreSQL, through tokio-postgres.

mod connection;
mod documents;
mod doubts;
mod graphs;
mod handover;
mod hazards;
mod monitor;
mod notices;
mod observe;
mod queries;
mod queues;
mod row;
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
mod wire;
mod workflows;

use anyhow::Result;
use async_trait::async_trait;

use self::connection::{PgServers, is_pooler};
use self::tables::Tables;
use super::{Cause, Database, Demand, Endpoints, Info, Monitor, Observation, Support, Topology};
use crate::model::{Family, Oddity, Scripts};
use crate::workload::{
    self, Feature, custom, doc, graph, query, queue, sql, stream, vector, workflow, ycsb,
};

pub struct Postgres;

#[async_trait(?Send)]
impl Database for Postgres {
    fn info(&self) -> Info {
        Info {
            lacks: &[
                (
                    Feature::Keeping(Oddity::Nul),
                    "jsonb cannot keep a text with the character U+0000 (NUL)",
                ),
                (
                    Feature::IndexOver2000Dimensions,
                    "pgvector indexes a `vector` of at most 2,000 dimensions",
                ),
                (
                    Feature::HnswOver1000Hits,
                    "pgvector's hnsw.ef_search is at most 1,000, which is less than --k",
                ),
            ],
            ..Info::new(
                "postgres",
                "PostgreSQL 18; on three nodes, a primary and a quorum of one of two standbys",
            )
        }
    }

    fn support(&self, family: Family) -> Support {
        match family {
            Family::Doc => Support::Yes(|site| Tables::at(site).map(doc::workload)),
            Family::Query => Support::Yes(|site| Tables::at(site).map(query::workload)),
            Family::Vector => Support::Yes(|site| Tables::at(site).map(vector::workload)),
            Family::Graph => Support::Yes(|site| Tables::at(site).map(graph::workload)),
            Family::Queue => Support::Yes(|site| Tables::at(site).map(queue::workload)),
            Family::Stream => Support::Yes(|site| Tables::at(site).map(stream::workload)),
            Family::Series => Support::Yes(|site| Tables::at(site).map(workload::series::workload)),
            Family::Ycsb => Support::Yes(|site| Tables::at(site).map(ycsb::workload)),
            Family::Custom => Support::Yes(|site| Tables::at(site).map(custom::workload)),
            Family::Sql => Support::Yes(|site| Tables::at(site).map(sql::workload)),
            Family::Workflow => Support::Extension(
                |site| Tables::at(site).map(workflow::workload),
                "the pinned build has no pg_durable; name a server that has with --url",
            ),
            _ => Support::NotImplemented,
        }
    }

    fn topology(&self) -> Option<&dyn Topology> {
        Some(self)
    }

    async fn observe(&self, endpoints: &Endpoints) -> Result<Observation> {
        observe::observe(&PgServers::at(endpoints)?).await
    }

    async fn monitor(
        &self,
        endpoints: &Endpoints,
        namespace: &str,
    ) -> Result<Option<Box<dyn Monitor>>> {
        Ok(Some(Box::new(monitor::open(&PgServers::at(endpoints)?, namespace).await?)))
    }

    async fn hazards(&self, endpoints: &Endpoints, demand: &Demand<'_>) -> Result<Vec<String>> {
        hazards::hazards(&PgServers::at(endpoints)?, demand).await
    }

    async fn settle(&self, endpoints: &Endpoints) -> Result<()> {
        Tables::at(endpoints)?.checkpoint().await
    }

    async fn doubt(
        &self,
        endpoints: &Endpoints,
        namespace: &str,
        scripts: Option<&Scripts>,
    ) -> Result<Option<String>> {
        doubts::doubt(&PgServers::at(endpoints)?, namespace, scripts).await
    }

    fn error_code(&self, cause: Cause) -> Option<String> {
        let error = cause.downcast_ref::<tokio_postgres::Error>()?;
        Some(match error.code() {
            Some(state) => notices::state_code(state.code()),
            None if error.is_closed() => wire::HUNG_UP.into(),
            None => "no SQLSTATE".into(),
        })
    }

    async fn missing(&self, endpoints: &Endpoints, family: Family) -> Result<Option<String>> {
        let missing = match family {
            Family::Vector => vectors::missing(&PgServers::at(endpoints)?).await,
            Family::Series => series::missing(&PgServers::at(endpoints)?).await,
            Family::Workflow => workflows::missing(&PgServers::at(endpoints)?).await,
            _ => Ok(None),
        };
        // The preflight comes next, and refuses a pooler.
        missing.or_else(|error| if is_pooler(&error) { Ok(None) } else { Err(error) })
    }
}
