//! A folder for each database: its topology and its clients. Times nothing and writes no result.

mod absent;
pub mod adapter;
mod api;
mod conventions;
mod demand;
pub mod driver;
mod endpoints;
mod errors;
mod gaps;
#[cfg(feature = "servers")]
mod helixdb;
#[cfg(feature = "servers")]
mod http;
#[cfg(feature = "servers")]
mod mongodb;
mod null;
#[cfg(feature = "servers")]
mod opensearch;
#[cfg(feature = "servers")]
mod postgres;
#[cfg(feature = "servers")]
mod qdrant;
#[cfg(feature = "servers")]
mod rabbitmq;
#[cfg(feature = "servers")]
mod redis;
mod registry;
#[cfg(feature = "servers")]
mod socket;
mod sqlite;
#[cfg(feature = "servers")]
mod surrealdb;
#[cfg(feature = "servers")]
mod tls;
#[cfg(feature = "servers")]
mod url;

pub use self::absent::ABSENT;
use self::api::Cause;
pub use self::api::{
    Database, Driven, Info, Monitor, Observation, Opener, Stock, Support, Topology,
};
#[cfg(feature = "servers")]
use self::conventions::plain_http;
use self::conventions::{is_weakened, text_of};
pub use self::demand::Demand;
pub use self::endpoints::{Endpoints, Settings};
pub use self::gaps::{ask_for_gaps, case_gap, cell_gap, opener, query_gap};
pub use self::registry::Registry;
pub use self::sqlite::driver as sqlite_driver;
