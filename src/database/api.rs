//! What a database's folder implements.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;

use super::{Demand, Endpoints, Settings};
use crate::image::{Lock, Stamps};
use crate::measure::ClientPool;
use crate::model::{
    Counters, Durability, Family, INVENTORY, Member, Role, Scripts, Server, Sizing, TargetFile,
};
use crate::runtime::{Driver, DriverCommand, Network, Node, Slot, node_name};
use crate::workload::{Feature, Trial, Workload};

pub type Cause<'a> = &'a (dyn Error + 'static);

pub struct Info {
    pub name: &'static str,
    pub about: &'static str,
    /// Whether `--target all` has it.
    pub is_in_all: bool,
    /// Whether its adapter marks as foreign what its messages quote from a server.
    pub marks_foreign_text: bool,
    /// Each with the reason.
    pub lacks: &'static [(Feature, &'static str)],
}

/// Binds a family to a database. It connects to nothing yet.
pub type Opener = Box<dyn Fn(&Endpoints) -> Result<Workload>>;
type BuiltIn = fn(&Endpoints) -> Result<Workload>;

pub enum Support {
    Yes(BuiltIn),
    /// Through the driver of a target file.
    Driven(Opener),
    /// The pinned build lacks it for this reason, but a server of the user's may have it.
    Extension(BuiltIn, &'static str),
    /// The same where dbassay has no adapter either.
    NotInBuild(&'static str),
    Never(&'static str),
    NotImplemented,
    /// There is no adapter for any family, for this reason.
    NoAdapter(&'static str),
}

/// Where the server comes from, unless the user gives another.
#[derive(Clone)]
pub enum Stock {
    /// The packages of its lock.
    Pinned,
    Programs(PathBuf),
    Image(String),
    /// No package has it. A bundle may.
    Unpackaged,
}

impl Info {
    pub const fn new(name: &'static str, about: &'static str) -> Info {
        Info { name, about, is_in_all: true, marks_foreign_text: true, lacks: &[] }
    }
}

#[async_trait(?Send)]
pub trait Database {
    fn info(&self) -> Info;
    /// Absent for an embedded database.
    fn topology(&self) -> Option<&dyn Topology> {
        None
    }
    /// Set for a target file.
    fn driven(&self) -> Option<&dyn Driven> {
        None
    }
    /// For an embedded database: a driver for its documents, whose process a fault can kill.
    fn fault_driver(&self) -> Option<DriverCommand> {
        None
    }
    /// Asks the database about itself.
    async fn observe(&self, endpoints: &Endpoints) -> Result<Observation>;
    /// Only for the families with a client trait of their own. The others build on `Doc` and `Query`.
    fn support(&self, family: Family) -> Support;

    /// Refuses a bad `--url` without connecting, and without repeating it.
    fn check_url(&self, url: &str) -> Result<()> {
        let supported = [Family::Doc, Family::Queue].map(|family| self.support(family));
        match (self.topology(), supported) {
            (Some(_), [Support::Yes(open), _] | [_, Support::Yes(open)]) => {
                open(&Endpoints::Url(url.into())).map(drop)
            }
            _ => bail!("{} cannot be measured by --url", self.info().name),
        }
    }

    /// What the work would damage on a server of the user's, each in a plain sentence that says
    /// what to do instead. It is asked before the first write, and must itself leave no trace.
    async fn hazards(&self, _site: &Endpoints, _demand: &Demand<'_>) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Finishes what a load has left the server to do. Only dbassay's own nodes are asked.
    async fn settle(&self, _site: &Endpoints) -> Result<()> {
        Ok(())
    }

    /// Opens a connection of its own, beside the namespace's clients.
    async fn monitor(
        &self,
        _site: &Endpoints,
        _namespace: &str,
    ) -> Result<Option<Box<dyn Monitor>>> {
        Ok(None)
    }

    /// Why the writes in a namespace may have lacked the guarantee that the server's settings give.
    async fn doubt(
        &self,
        _site: &Endpoints,
        _namespace: &str,
        _scripts: Option<&Scripts>,
    ) -> Result<Option<String>> {
        Ok(None)
    }

    /// For every error of its driver, a code or kind with no free text in it. That may be signed.
    fn error_code(&self, _cause: Cause) -> Option<String> {
        None
    }

    /// Asks a server for what only some builds have. Returns why it cannot do the family's work.
    async fn missing(&self, _site: &Endpoints, _family: Family) -> Result<Option<String>> {
        Ok(None)
    }
}

impl dyn Database + '_ {
    pub fn name(&self) -> &'static str {
        self.info().name
    }
}

/// Reads a server's own counters while it is measured. It changes nothing there, and is cheap.
#[async_trait(?Send)]
pub trait Monitor {
    /// Totals since any time, as far as this user may see them.
    async fn counters(&mut self) -> Result<Counters>;
    /// How many clients are in each wait just now. Empty where the server does not show that.
    async fn waits(&mut self) -> Result<Counters> {
        Ok(Counters::new())
    }
    /// After the clients have gone: the sizes, and the totals that the server reports late.
    async fn closing(&mut self) -> Result<Counters>;
}

/// How a database's nodes are run, in any runtime.
#[async_trait(?Send)]
pub trait Topology: Database {
    fn stock(&self) -> Stock {
        Stock::Pinned
    }
    /// The packages that its nodes run on.
    fn lock(&self, version: Option<&str>) -> Result<Lock> {
        let name = self.info().name;
        match (self.stock(), version) {
            (Stock::Pinned, _) | (_, Some(_)) => Lock::of_version(name, version),
            _ => Lock::base(),
        }
    }
    /// The server's file, which `--programs` must hold.
    fn program(&self) -> &'static str;
    /// Whether the survivors choose a new leader.
    fn elects(&self) -> bool {
        false
    }
    /// Whether a node that is started without the others can be read. Otherwise it takes two.
    fn reads_alone(&self) -> bool {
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
    async fn ready(&self, endpoints: &Endpoints) -> Result<()>;
    /// The same after a fault, when any node may lead. It must not help them.
    async fn recovered(&self, endpoints: &Endpoints) -> Result<()> {
        self.ready(endpoints).await
    }
    /// The beginnings of the names that dbassay sets itself. Absent if nothing can be `--set`.
    fn reserved(&self) -> Option<&'static [&'static str]>;
    /// What the server reports for each of the settings, unless it reports none at all.
    async fn read_back(&self, _site: &Endpoints, _asked: &Settings) -> Result<Option<Settings>> {
        Ok(None)
    }
}

/// A database whose clients are in a program of the user's.
#[async_trait(?Send)]
pub trait Driven {
    /// That of the file, without links.
    fn folder(&self) -> &Path;
    fn hashes(&self) -> &TargetFile;
    /// Of the files that were hashed.
    fn stamps(&self) -> &Stamps;
    /// The driver that the database uses from now on. It has yet to be started.
    fn new_driver(&self, cpus: Option<Vec<usize>>) -> Result<Arc<Driver>>;
    /// Clients that send empty requests.
    async fn pings(&self, at: &Trial) -> Result<ClientPool>;
    /// Sends each message of each family, and fails with what to mend. It works in two new
    /// namespaces, of which the second's name begins with the first's.
    async fn try_messages(&self, site: &Endpoints, namespaces: [&str; 2]) -> Result<()>;
}

pub struct Observation {
    pub server: Server,
    /// Our own nodes go by their slots' names.
    pub members: Vec<Member>,
    pub durability: Durability,
    /// Changes whenever a follower drops out, even if it comes back.
    pub links: Vec<String>,
}

impl Observation {
    /// Which of our own nodes takes the writes.
    pub fn leader(&self) -> Result<usize> {
        let leads = |node: &usize| {
            self.members.iter().any(|m| m.role == Role::Primary && m.name == node_name(*node))
        };
        (0..self.members.len()).find(leads).context("none of the nodes leads")
    }

    /// Of a database with no followers. The first of `copies` names it.
    pub(super) fn standalone(
        copies: Vec<String>,
        version: String,
        settings: Settings,
        durability: Durability,
    ) -> Observation {
        let primary = |name| Member { name, role: Role::Primary, state: None };
        let members = copies.into_iter().take(1).map(primary).collect();
        let server = Server { version, debug_build: false, settings };
        Observation { server, members, durability, links: Vec::new() }
    }
}
