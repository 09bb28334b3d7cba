//! The one adapter for every database that a target file adds. Its clients are in the file's
//! driver, a program in any language. dbassay still does all timing and checking.

mod connection;
mod documents;
mod graphs;
mod messages;
mod protocol;
mod store;
mod streams;
mod template;
mod vectors;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;

use self::connection::Connection;
use self::protocol::{Description, Request};
pub use self::protocol::{Line, VERSION};
use self::store::{DriverStore, Link};
pub use self::template::NodeTemplate;
use super::conventions::{anonymous_name, operation_timeout};
use super::{
    Database, Demand, Driven, Endpoints, Info, Observation, Stock, Support, Topology, text_of,
};
use crate::image::{Lock, Stamps};
use crate::measure::ClientPool;
use crate::model::{
    Durability, Family, Member, Role, Server, Sizing, TargetFile, foreign, one_line,
};
use crate::runtime::{Driver, DriverCommand, Node, Slot};
use crate::workload::{Feature, Trial, Workload, doc, graph, query, stream, vector};

/// Those that the protocol has.
pub const FAMILIES: [Family; 5] =
    [Family::Doc, Family::Query, Family::Graph, Family::Stream, Family::Vector];
const MOST_SETTINGS: usize = 200;

/// A target file, read.
pub struct Target {
    pub name: &'static str,
    pub hashes: TargetFile,
    pub stamps: Stamps,
    pub command: DriverCommand,
    /// Each with how it is stored.
    pub families: BTreeMap<Family, String>,
    pub lacks: &'static [(Feature, &'static str)],
    /// Absent where the database is embedded in the driver.
    pub server: Option<TargetServer>,
    pub link: Arc<Link>,
}

pub struct TargetServer {
    pub stock: Stock,
    pub lock: Lock,
    pub template: NodeTemplate,
    pub elects: bool,
}

impl Target {
    fn store(&self, site: &Endpoints) -> Result<DriverStore> {
        DriverStore::at(&self.link, site, "")
    }

    fn server(&self) -> &TargetServer {
        self.server.as_ref().expect("only a target with a server is a topology")
    }
}

/// The documents behind a driver that no target file names.
pub fn documents(driver: &Arc<Driver>, site: &Endpoints) -> Result<Workload> {
    let link = Arc::new(Link::default());
    link.set_driver(driver);
    DriverStore::at(&link, site, "").map(doc::workload)
}

fn workload(family: Family, store: DriverStore) -> Workload {
    match family {
        Family::Query => query::workload(store),
        Family::Graph => graph::workload(store),
        Family::Stream => stream::workload(store),
        Family::Vector => vector::workload(store),
        _ => doc::workload(store),
    }
}

#[async_trait(?Send)]
impl Database for Target {
    fn info(&self) -> Info {
        Info { lacks: self.lacks, ..Info::new(self.name, "a target file") }
    }

    fn topology(&self) -> Option<&dyn Topology> {
        self.server.as_ref().map(|_| self as _)
    }

    fn driven(&self) -> Option<&dyn Driven> {
        Some(self)
    }

    fn support(&self, family: Family) -> Support {
        let Some(form) = self.families.get(&family).cloned() else {
            return Support::NotImplemented;
        };
        let link = self.link.clone();
        Support::Driven(Box::new(move |site| {
            Ok(workload(family, DriverStore::at(&link, site, &form)?))
        }))
    }

    async fn observe(&self, site: &Endpoints) -> Result<Observation> {
        let Description { version, mut members, flushed_copies, basis, settings } =
            self.store(site)?.open(None, 0).await?.ask(&Request::Describe).await?;
        let primaries = members.iter().filter(|member| member.role == Role::Primary).count();
        ensure!(
            primaries == 1,
            "`describe` must name one member as the primary, and names {primaries}"
        );
        ensure!(
            flushed_copies.is_none_or(|copies| copies <= members.len()),
            "`describe` has more `flushed_copies` than members"
        );
        ensure!(
            settings.len() <= MOST_SETTINGS && members.len() <= MOST_SETTINGS,
            "`describe` may give {MOST_SETTINGS} settings, and as many members"
        );
        ensure!(
            members.len() == 1 || !matches!(site, Endpoints::Folder(_)),
            "`describe` must list one member for a `folder`"
        );
        members.sort_by(|a, b| (a.role, &a.name).cmp(&(b.role, &b.name)));
        let mut links = Vec::from_iter(members.iter().map(|member| member.name.clone()));
        links.sort();
        if let Endpoints::Nodes { slots, .. } = site {
            ensure!(
                links.iter().all(|name| slots.iter().any(|slot| slot.name == *name))
                    && links.windows(2).all(|pair| pair[0] != pair[1]),
                "`describe` must call each member by its `name` in `nodes`, and gave {}",
                foreign(format!("{:.200}", links.join(", ")))
            );
            self.link.set_leader(&members[0].name);
        } else {
            (0..)
                .zip(&mut members)
                .for_each(|(copy, of)| of.name = anonymous_name(copy, "follower"));
        }
        let folder = self.folder().display().to_string();
        let short = |text: &str| {
            format!("{:.300}", one_line(&site.without_secrets(text).replace(&folder, "[folder]")))
        };
        let settings = settings.iter().map(|(name, value)| (short(name), short(&text_of(value))));
        Ok(Observation {
            server: Server {
                version: short(&version),
                debug_build: false,
                settings: settings.collect(),
            },
            members: Vec::from_iter(members.into_iter().map(|of| Member {
                name: of.name,
                role: of.role,
                state: None,
            })),
            durability: Durability::Driver { flushed_copies, basis: short(&basis) },
            links,
        })
    }

    /// Only the driver knows what a URL looks like.
    fn check_url(&self, url: &str) -> Result<()> {
        ensure!(!url.trim().is_empty(), "--url is empty");
        Ok(())
    }

    async fn hazards(&self, site: &Endpoints, demand: &Demand<'_>) -> Result<Vec<String>> {
        // The preflight comes before the run has started its driver.
        let own = self.link.driver().is_err().then(|| self.new_driver(None)).transpose()?;
        if let Some(driver) = &own {
            driver.start().await?;
        }
        let Demand { connections, records, stored_bytes, written_bytes, .. } = *demand;
        let request = Request::Hazards { connections, records, stored_bytes, written_bytes };
        let hazards: Vec<String> = self.store(site)?.open(None, 0).await?.ask(&request).await?;
        Ok(hazards.iter().take(10).map(|hazard| foreign(format!("{hazard:.500}"))).collect())
    }
}

#[async_trait(?Send)]
impl Topology for Target {
    fn stock(&self) -> Stock {
        self.server().stock.clone()
    }

    fn lock(&self, _version: Option<&str>) -> Result<Lock> {
        Ok(self.server().lock.clone())
    }

    fn program(&self) -> &'static str {
        self.server().template.program
    }

    fn elects(&self) -> bool {
        self.server().elects
    }

    /// A setting that weakened the guarantee would go unseen.
    fn reserved(&self) -> Option<&'static [&'static str]> {
        None
    }

    fn sizing(&self, memory_bytes: u64, _clients: u32) -> Vec<Sizing> {
        Vec::from_iter(self.server().template.uses_memory().then(|| Sizing {
            setting: "{memory_mb}".into(),
            value: (memory_bytes >> 20).to_string(),
            source: "the node's memory, which the target file uses".into(),
        }))
    }

    fn nodes(&self, slots: &[Slot], password: &str, sizing: &[Sizing]) -> Vec<Node> {
        let memory = sizing.first().map_or("", |memory| &memory.value);
        self.server().template.nodes(slots, password, memory)
    }

    async fn ready(&self, site: &Endpoints) -> Result<()> {
        self.store(site)?.open(None, 0).await?.tell(&Request::Setup).await?;
        self.recovered(site).await
    }

    async fn recovered(&self, site: &Endpoints) -> Result<()> {
        let members = self.observe(site).await?.members.len();
        let nodes = if let Endpoints::Nodes { slots, .. } = site { slots.len() } else { members };
        ensure!(members == nodes, "`describe` lists {members} of {nodes} nodes");
        Ok(())
    }
}

#[async_trait(?Send)]
impl Driven for Target {
    fn folder(&self) -> &Path {
        &self.command.folder
    }

    fn hashes(&self) -> &TargetFile {
        &self.hashes
    }

    fn stamps(&self) -> &Stamps {
        &self.stamps
    }

    fn new_driver(&self, cpus: Option<Vec<usize>>) -> Result<Arc<Driver>> {
        let driver = Arc::new(Driver::new(self.command.clone(), cpus)?);
        self.link.set_driver(&driver);
        Ok(driver)
    }

    async fn pings(&self, at: &Trial) -> Result<ClientPool> {
        let driver = self.link.driver()?;
        let open = async move |_: &Trial| {
            let mut connection = Connection::open(&driver, None).await?;
            connection.greet(&Request::Ping, operation_timeout()).await.map(|()| connection)
        };
        at.connect(false, open).await
    }

    async fn try_messages(&self, site: &Endpoints, namespaces: [&str; 2]) -> Result<()> {
        let store = self.store(site)?;
        for &family in self.families.keys() {
            messages::try_family(&store, family, self.lacks, namespaces).await?;
        }
        Ok(())
    }
}
