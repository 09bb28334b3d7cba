//! RabbitMQ: quorum queues through amqprs, observed through the management plugin.

mod broker;
mod hazards;
mod monitor;
mod observe;
mod pattern;
mod queues;
mod topology;
mod url;

use anyhow::Result;
use async_trait::async_trait;

use self::broker::Broker;
use super::{Cause, Database, Demand, Endpoints, Info, Monitor, Observation, Support, Topology};
use crate::model::Family;
use crate::workload::queue;

pub struct RabbitMq;

#[async_trait(?Send)]
impl Database for RabbitMq {
    fn info(&self) -> Info {
        Info::new(
            "rabbitmq",
            "RabbitMQ 4.2 with quorum queues; on three nodes, a publish is confirmed once two have flushed it",
        )
    }

    fn support(&self, family: Family) -> Support {
        match family {
            Family::Queue => Support::Yes(|site| Broker::at(site).map(queue::workload)),
            Family::Stream => Support::Never(
                "an append to a RabbitMQ stream cannot name the revision that it expects",
            ),
            _ => Support::Never("a broker neither finds a message by its key nor queries any"),
        }
    }

    fn topology(&self) -> Option<&dyn Topology> {
        Some(self)
    }

    async fn observe(&self, endpoints: &Endpoints) -> Result<Observation> {
        observe::observe(&Broker::at(endpoints)?).await
    }

    async fn monitor(
        &self,
        endpoints: &Endpoints,
        namespace: &str,
    ) -> Result<Option<Box<dyn Monitor>>> {
        Ok(Some(Box::new(monitor::open(Broker::at(endpoints)?, namespace))))
    }

    async fn hazards(&self, endpoints: &Endpoints, demand: &Demand<'_>) -> Result<Vec<String>> {
        hazards::hazards(&Broker::at(endpoints)?, demand).await
    }

    fn error_code(&self, cause: Cause) -> Option<String> {
        use amqprs::error::Error::*;
        let kind = match cause.downcast_ref::<amqprs::error::Error>()? {
            NetworkError(_) => "network",
            ConnectionOpenError(_) | ConnectionCloseError(_) | ConnectionUseError(_) => {
                "connection"
            }
            ChannelOpenError(_) | ChannelCloseError(_) | ChannelUseError(_) => "channel",
            _ => "driver",
        };
        Some(format!("AMQP {kind} error"))
    }
}
