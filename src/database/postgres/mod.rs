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
use super::{Cause, Database, Demand, Endpoints, Info, Observation, Support, Topology};
use crate::model::{Family, Scripts};
use crate::workload::{self, doc, graph, query, queue, sql, stream, vector, workflow, ycsb};

pub struct Postgres;

#[async_trait(?Send)]
impl Database for Postgres {
    fn info(&self) -> Info {
        Info::new(
            "postgres",
            "PostgreSQL 18; on three nodes, a primary and a quorum of one of two standbys",
        )
    }

    fn support(&self, family: Family) -> Support {
        match family {
            Family::Doc => {
                Support::Yes(|endpoints| Ok(doc::workload(Tables(PgServers::at(endpoints)?))))
            }
            Family::Query => {
                Support::Yes(|endpoints| Ok(query::workload(Tables(PgServers::at(endpoints)?))))
            }
            Family::Vector => {
                Support::Yes(|endpoints| Ok(vector::workload(Tables(PgServers::at(endpoints)?))))
            }
            Family::Graph => {
                Support::Yes(|endpoints| Ok(graph::workload(Tables(PgServers::at(endpoints)?))))
            }
            Family::Queue => {
                Support::Yes(|endpoints| Ok(queue::workload(Tables(PgServers::at(endpoints)?))))
            }
            Family::Stream => {
                Support::Yes(|endpoints| Ok(stream::workload(Tables(PgServers::at(endpoints)?))))
            }
            Family::Series => Support::Yes(|endpoints| {
                Ok(workload::series::workload(Tables(PgServers::at(endpoints)?)))
            }),
            Family::Ycsb => {
                Support::Yes(|endpoints| Ok(ycsb::workload(Tables(PgServers::at(endpoints)?))))
            }
            Family::Sql => {
                Support::Yes(|endpoints| Ok(sql::workload(Tables(PgServers::at(endpoints)?))))
            }
            Family::Workflow => Support::Extension(
                |endpoints| Ok(workflow::workload(Tables(PgServers::at(endpoints)?))),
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

    fn check_url(&self, url: &str) -> Result<()> {
        PgServers::at(&Endpoints::Url(url.into())).map(drop)
    }

    async fn hazards(&self, endpoints: &Endpoints, demand: &Demand<'_>) -> Result<Vec<String>> {
        hazards::hazards(&PgServers::at(endpoints)?, demand).await
    }

    async fn settle(&self, endpoints: &Endpoints) -> Result<()> {
        Tables(PgServers::at(endpoints)?).checkpoint().await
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
        let state = error.code().map(|state| state.code());
        Some(match state.filter(|state| state.len() == 5) {
            Some(state) => format!("SQLSTATE {state}"),
            None if error.is_closed() => "the server hung up".into(),
            None => "no SQLSTATE".into(),
        })
    }

    async fn missing(&self, endpoints: &Endpoints, family: Family) -> Result<Option<String>> {
        let missing = match family {
            Family::Vector => vectors::missing(&PgServers::at(endpoints)?).await,
            Family::Workflow => workflows::missing(&PgServers::at(endpoints)?).await,
            _ => Ok(None),
        };
        // The preflight comes next, and refuses a pooler.
        missing.or_else(|error| if is_pooler(&error) { Ok(None) } else { Err(error) })
    }
}
