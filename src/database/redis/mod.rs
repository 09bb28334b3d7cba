//! Redis and Valkey, which differ here in name and in vector sets, through the `redis` crate.

mod acknowledgement;
mod connection;
mod documents;
mod errors;
mod hazards;
mod keys;
mod observe;
mod queues;
mod rows;
mod streams;
mod topology;
mod url;
mod vectors;

use anyhow::Result;
use async_trait::async_trait;

use self::connection::RedisServers;
use self::keys::Keys;
use super::{Cause, Database, Demand, Lack, Observation, Opener, Site, Topology};
use crate::workload::doc::Documents;
use crate::workload::queue::Queues;
use crate::workload::stream::Streams;
use crate::workload::vector::Vectors;
use crate::workload::ycsb::Ycsb;

pub struct Redis {
    name: &'static str,
    title: &'static str,
    about: &'static str,
    program: &'static str,
    has_vector_sets: bool,
    /// The manual's pages on sizing memory and on clients' buffers.
    manual: [&'static str; 2],
}

pub const REDIS: Redis = Redis {
    name: "redis",
    title: "Redis",
    about: "Redis 8, flushing each write; on three nodes, a primary that waits for one of two replicas",
    program: "redis-server",
    has_vector_sets: true,
    manual: [
        "https://redis.io/docs/latest/operate/oss_and_stack/management/admin/",
        "https://redis.io/docs/latest/develop/reference/clients/",
    ],
};

pub const VALKEY: Redis = Redis {
    name: "valkey",
    title: "Valkey",
    about: "Valkey 9, flushing each write; on three nodes, a primary that waits for one of two replicas",
    program: "valkey-server",
    has_vector_sets: false,
    manual: ["https://valkey.io/topics/admin/", "https://valkey.io/topics/clients/"],
};

#[async_trait(?Send)]
impl Database for Redis {
    fn name(&self) -> &'static str {
        self.name
    }

    fn about(&self) -> &'static str {
        self.about
    }

    fn topology(&self) -> Option<&dyn Topology> {
        Some(self)
    }

    async fn observe(&self, site: &Site) -> Result<Observation> {
        observe::observe(self, &RedisServers::at(site)?).await
    }

    fn check_url(&self, url: &str) -> Result<()> {
        RedisServers::at(&Site::Url(url.into())).map(drop)
    }

    async fn hazards(&self, site: &Site, demand: &Demand<'_>) -> Result<Vec<String>> {
        hazards::hazards(&RedisServers::at(site)?, demand).await
    }

    fn error_code(&self, cause: Cause) -> Option<String> {
        errors::code(cause)
    }

    fn documents(&self) -> Option<Opener> {
        Some(|site| Ok(Documents::on(Keys::on(RedisServers::at(site)?))))
    }

    fn vectors(&self) -> Option<Opener> {
        self.has_vector_sets.then_some(|site| Ok(Vectors::on(Keys::on(RedisServers::at(site)?))))
    }

    fn queues(&self) -> Option<Opener> {
        Some(|site| Ok(Queues::on(Keys::on(RedisServers::at(site)?))))
    }

    fn streams(&self) -> Option<Opener> {
        Some(|site| Ok(Streams::on(Keys::on(RedisServers::at(site)?))))
    }

    fn rows(&self) -> Option<Opener> {
        Some(|site| Ok(Ycsb::on(Keys::on(RedisServers::at(site)?))))
    }

    fn lacks(&self, work: &str) -> Option<Lack> {
        Some(match work {
            "query" => Lack::InBuild(
                "the pinned build has no search module, so no secondary index and no text search",
            ),
            "vector" if !self.has_vector_sets => {
                Lack::InBuild("the pinned Valkey has neither vector sets nor a search module")
            }
            "vector ivfflat" if self.has_vector_sets => {
                Lack::Always("a vector set has no index but HNSW")
            }
            "graph" => Lack::InBuild("the pinned build has no graph module, so no traversal"),
            "series" => Lack::InBuild(
                "the pinned build has no time-series module, so no aggregates over time",
            ),
            _ => return None,
        })
    }

    async fn missing(&self, site: &Site, family: &str) -> Result<Option<String>> {
        let name = match family {
            "vector" if self.has_vector_sets => "VRANGE",
            "query" | "vector" => "FT.SEARCH",
            "graph" => "GRAPH.QUERY",
            "series" => "TS.ADD",
            _ => return Ok(None),
        };
        let mut admin = RedisServers::at(site)?.admin(0).await?;
        let (found,): (Option<redis::Value>,) =
            admin.ask(redis::cmd("COMMAND").arg("INFO").arg(name)).await?;
        Ok(found.is_none().then(|| format!("the server has no command {name}")))
    }
}
