//! Redis and Valkey, which differ here in name and in vector sets, through the `redis` crate.

mod acknowledgement;
mod connection;
mod documents;
mod errors;
mod flavours;
mod hazards;
mod keys;
mod monitor;
mod observe;
mod queues;
mod rows;
mod streams;
mod topology;
mod url;
mod vectors;
mod wire;

use anyhow::Result;
use async_trait::async_trait;

use self::connection::RedisServers;
use self::flavours::Redis;
pub use self::flavours::{REDIS, VALKEY};
use self::keys::Keys;
use super::{Cause, Database, Demand, Endpoints, Info, Monitor, Observation, Support, Topology};
use crate::model::Family;
use crate::workload::{Feature, custom, doc, queue, stream, vector, ycsb};

#[async_trait(?Send)]
impl Database for Redis {
    fn info(&self) -> Info {
        Info {
            lacks: &[
                (Feature::IvfFlat, "a vector set has no index but HNSW"),
                (Feature::MetricsBesideCosine, "a vector set knows no metric but cosine"),
                (Feature::Finds, rows::NO_FINDS),
                (Feature::NestedUpdates, rows::NOT_NESTED),
            ],
            ..Info::new(self.name, self.about)
        }
    }

    fn support(&self, family: Family) -> Support {
        match family {
            Family::Doc => Support::Yes(|site| Keys::at(site).map(doc::workload)),
            Family::Vector if self.has_vector_sets => {
                Support::Yes(|site| Keys::at(site).map(vector::workload))
            }
            Family::Queue => Support::Yes(|site| Keys::at(site).map(queue::workload)),
            Family::Stream => Support::Yes(|site| Keys::at(site).map(stream::workload)),
            Family::Ycsb => Support::Yes(|site| Keys::at(site).map(ycsb::workload)),
            Family::Custom => Support::Yes(|site| Keys::at(site).map(custom::workload)),
            Family::Vector => {
                Support::NotInBuild("the pinned Valkey has neither vector sets nor a search module")
            }
            Family::Query => Support::NotInBuild(
                "the pinned build has no search module, so no secondary index and no text search",
            ),
            Family::Graph => {
                Support::NotInBuild("the pinned build has no graph module, so no traversal")
            }
            Family::Series => Support::NotInBuild(
                "the pinned build has no time-series module, so no aggregates over time",
            ),
            _ => Support::NotImplemented,
        }
    }

    fn topology(&self) -> Option<&dyn Topology> {
        Some(self)
    }

    async fn observe(&self, endpoints: &Endpoints) -> Result<Observation> {
        observe::observe(self, &RedisServers::at(endpoints)?).await
    }

    async fn monitor(
        &self,
        endpoints: &Endpoints,
        namespace: &str,
    ) -> Result<Option<Box<dyn Monitor>>> {
        Ok(Some(Box::new(monitor::open(&RedisServers::at(endpoints)?, namespace).await?)))
    }

    async fn hazards(&self, endpoints: &Endpoints, demand: &Demand<'_>) -> Result<Vec<String>> {
        hazards::hazards(&RedisServers::at(endpoints)?, demand).await
    }

    fn error_code(&self, cause: Cause) -> Option<String> {
        errors::code(cause)
    }

    async fn missing(&self, endpoints: &Endpoints, family: Family) -> Result<Option<String>> {
        let name = match family {
            Family::Vector if self.has_vector_sets => "VRANGE",
            Family::Query | Family::Vector => "FT.SEARCH",
            Family::Graph => "GRAPH.QUERY",
            Family::Series => "TS.ADD",
            _ => return Ok(None),
        };
        let mut admin = RedisServers::at(endpoints)?.admin(0).await?;
        let (found,): (Option<redis::Value>,) =
            admin.ask(redis::cmd("COMMAND").arg("INFO").arg(name)).await?;
        Ok(found.is_none().then(|| format!("the server has no command {name}")))
    }
}
