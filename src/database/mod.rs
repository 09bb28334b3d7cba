//! A folder for each database: its topology and its clients. Times nothing and writes no result.

pub mod adapter;
mod conventions;
mod demand;
mod errors;
mod gaps;
#[cfg(feature = "servers")]
mod mongodb;
mod null;
#[cfg(feature = "servers")]
mod opensearch;
#[cfg(feature = "servers")]
mod postgres;
#[cfg(feature = "servers")]
mod rabbitmq;
#[cfg(feature = "servers")]
mod redis;
mod sqlite;
#[cfg(feature = "servers")]
mod surrealdb;
#[cfg(feature = "servers")]
mod url;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use async_trait::async_trait;

pub use self::demand::Demand;
use self::errors::Cause;
pub use self::gaps::{Lack, ask_for_gaps, case_gap, cell_gap, opener, queries, unavailable};
use crate::model::{Durability, INVENTORY, Member, SQLITE_ONLY, Scripts, Server, Sizing, lookup};
use crate::runtime::{Network, Node, Slot};
use crate::workload::Workload;

/// The databases that dbassay can measure.
pub struct Registry(Vec<Box<dyn Database>>);

impl Registry {
    /// The databases that come with dbassay.
    pub fn builtin() -> Registry {
        Registry(vec![
            #[cfg(feature = "servers")]
            Box::new(postgres::Postgres),
            Box::new(sqlite::Sqlite),
            #[cfg(feature = "servers")]
            Box::new(redis::REDIS),
            #[cfg(feature = "servers")]
            Box::new(redis::VALKEY),
            #[cfg(feature = "servers")]
            Box::new(mongodb::MongoDb),
            #[cfg(feature = "servers")]
            Box::new(opensearch::OpenSearch),
            #[cfg(feature = "servers")]
            Box::new(rabbitmq::RabbitMq),
            #[cfg(feature = "servers")]
            Box::new(surrealdb::SurrealDb),
            Box::new(null::Null),
        ])
    }

    pub(crate) fn listed(&self) -> impl Iterator<Item = &dyn Database> {
        self.0.iter().map(Box::as_ref)
    }

    /// What `--target all` means.
    pub(crate) fn all(&self) -> impl Iterator<Item = &dyn Database> {
        self.listed().filter(|database| database.is_in_all())
    }

    pub(crate) fn named(&self, name: &str) -> Result<&dyn Database> {
        let found = lookup("target", name, &self.0, |database| database.name());
        found.map(Box::as_ref).map_err(|error| match cfg!(feature = "servers") {
            true => anyhow!(error),
            false => anyhow!("add --target sqlite, since {SQLITE_ONLY}"),
        })
    }
}

/// Where a database is. It holds secrets, so it cannot be printed or serialised.
#[derive(Clone)]
pub enum Site {
    /// Nodes that dbassay started, with a password made for them.
    Nodes {
        slots: Vec<Slot>,
        password: String,
        /// From `--set`.
        settings: Settings,
        /// Whether they will be killed, so that any of them must be able to lead.
        under_fault: bool,
    },
    /// A server of the user's.
    Url(String),
    /// The folder of an embedded database.
    Folder(PathBuf),
}

impl Site {
    /// The same nodes, with another as the one that clients talk to.
    pub fn through(&self, node: usize) -> Site {
        let mut site = self.clone();
        if let Site::Nodes { slots, .. } = &mut site {
            slots.rotate_left(node);
        }
        site
    }
}

pub type Settings = BTreeMap<String, String>;

/// Binds a family to a site. It connects to nothing yet.
pub type Opener = fn(&Site) -> Result<Box<dyn Workload>>;

#[async_trait(?Send)]
pub trait Database {
    fn name(&self) -> &'static str;
    fn about(&self) -> &'static str;
    /// False for a stand-in that measures the harness, and is never ranked.
    fn is_real(&self) -> bool {
        true
    }
    fn is_in_all(&self) -> bool {
        self.is_real()
    }
    /// Absent for an embedded database.
    fn topology(&self) -> Option<&dyn Topology>;
    /// Asks the database about itself.
    async fn observe(&self, site: &Site) -> Result<Observation>;

    /// Refuses a bad `--url` without connecting, and without repeating it.
    fn check_url(&self, _url: &str) -> Result<()> {
        bail!("{} cannot be measured by --url", self.name())
    }

    /// What the work would damage on a server of the user's, each in a plain sentence that says
    /// what to do instead. It is asked before the first write, and must itself leave no trace.
    async fn hazards(&self, _site: &Site, _demand: &Demand<'_>) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Finishes what a load has left the server to do. Only dbassay's own nodes are asked.
    async fn settle(&self, _site: &Site) -> Result<()> {
        Ok(())
    }

    /// Why the writes in a namespace may have lacked the guarantee that the server's settings give.
    async fn doubt(
        &self,
        _site: &Site,
        _namespace: &str,
        _scripts: Option<&Scripts>,
    ) -> Result<Option<String>> {
        Ok(None)
    }

    /// For every error of its driver, a code or kind with no free text in it. That may be signed.
    fn error_code(&self, _cause: Cause) -> Option<String> {
        None
    }

    /// Whether its adapter marks as foreign what its messages quote from a server.
    fn marks_foreign_text(&self) -> bool {
        true
    }

    fn documents(&self) -> Option<Opener> {
        None
    }

    /// Documents that can also be queried.
    fn queries(&self) -> Option<Opener> {
        None
    }

    fn vectors(&self) -> Option<Opener> {
        None
    }

    fn graphs(&self) -> Option<Opener> {
        None
    }

    fn queues(&self) -> Option<Opener> {
        None
    }

    fn streams(&self) -> Option<Opener> {
        None
    }

    fn series(&self) -> Option<Opener> {
        None
    }

    /// YCSB's records.
    fn rows(&self) -> Option<Opener> {
        None
    }

    fn scripts(&self) -> Option<Opener> {
        None
    }

    fn workflows(&self) -> Option<Opener> {
        None
    }

    /// Why the server cannot do a family's work, or a part of it, such as `vector ivfflat` or
    /// `ycsb scan`. The families that only need documents go by `doc`, and three nodes by `rf3`.
    fn lacks(&self, _work: &str) -> Option<Lack> {
        None
    }

    /// Asks a server for what only some builds have. Returns why it cannot do the family's work.
    async fn missing(&self, _site: &Site, _family: &str) -> Result<Option<String>> {
        Ok(None)
    }
}

/// How a database's nodes are run, in any runtime.
#[async_trait(?Send)]
pub trait Topology {
    /// The name of its lock under `images/`.
    fn image(&self) -> &'static str;
    /// The server's file, which `--programs` must hold.
    fn program(&self) -> &'static str;
    /// Whether the survivors choose a new leader.
    fn elects(&self) -> bool {
        false
    }
    fn network(&self) -> Network {
        Network::Apart
    }
    /// How long the nodes may take to form their cluster.
    fn ready_seconds(&self) -> u64 {
        INVENTORY.timing.ready_seconds
    }
    /// The settings that follow from a node's memory and the number of clients.
    fn sizing(&self, memory_bytes: u64, clients: u32) -> Vec<Sizing>;
    fn nodes(&self, slots: &[Slot], password: &str, sizing: &[Sizing]) -> Vec<Node>;
    /// Succeeds once all nodes answer and form one cluster. It is asked again and again.
    async fn ready(&self, site: &Site) -> Result<()>;
    /// The same after a fault, when any node may lead. It must not help them.
    async fn recovered(&self, site: &Site) -> Result<()> {
        self.ready(site).await
    }
    /// The beginnings of the names that dbassay sets itself. Absent if nothing can be `--set`.
    fn reserved(&self) -> Option<&'static [&'static str]>;
    /// What the server reports for each of the settings, unless it reports none at all.
    async fn read_back(&self, _site: &Site, _asked: &Settings) -> Result<Option<Settings>> {
        Ok(None)
    }
}

pub struct Observation {
    pub server: Server,
    /// Our own nodes go by their slots' names.
    pub members: Vec<Member>,
    pub durability: Durability,
    /// Changes whenever a follower drops out, even if it comes back.
    pub links: Vec<String>,
}

/// A JSON value as a setting's text.
fn text_of(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// An HTTP client for the harness's own questions, which go only where they are sent.
#[cfg(feature = "servers")]
fn plain_http() -> Result<reqwest::Client> {
    let http = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    Ok(http.tls_built_in_root_certs(false).timeout(conventions::operation_timeout()).build()?)
}

/// Whether a test has asked for writes that wait for no follower, to see the quorum control fail.
/// A build without the `server-tests` feature cannot be asked.
fn is_weakened() -> bool {
    cfg!(feature = "server-tests") && std::env::var_os("DBASSAY_TEST_WEAKEN").is_some()
}
