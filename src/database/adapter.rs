//! Adds a document database from another crate. It then has the cells `doc`, `ingest`, `open` and
//! `session` on one node, with every check, and every command.
//!
//! Implement [`Adapter`], [`Store`], [`DocumentStore`] and [`DocumentClient`], and hand
//! `Registry::builtin().with(YourAdapter)` to `dbassay::main`. `examples/shelf.rs` does.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::path::Path;

pub use anyhow::{Error, Result};
use async_trait::async_trait;

use super::{Database, Endpoints, Info, Observation, Registry, Support};
pub use crate::model::Storage;
use crate::model::{BASELINE, Durability, Family, check_target_name};
use crate::workload::doc;
pub use crate::workload::doc::{DocumentClient, DocumentStore};
pub use crate::workload::{Fields, Store};

/// A database that is embedded in its client, or that the user starts and names with `--url`.
#[allow(async_fn_in_trait, reason = "no future leaves its thread")]
pub trait Adapter: 'static {
    /// For `--target`: lower-case letters, digits and hyphens.
    const NAME: &str;
    /// One line for `dbassay list`.
    const ABOUT: &str;
    type Store: DocumentStore;

    /// Connects to nothing yet. An error must not repeat a URL, which may hold a password.
    fn open(place: Place) -> Result<Self::Store>;
    /// Asks the database about itself, before and after each case.
    async fn describe(store: &Self::Store) -> Result<Description>;
}

#[non_exhaustive]
pub enum Place<'a> {
    /// Without `--url`: an empty folder, which is removed after the run.
    Folder(&'a Path),
    Url(&'a str),
}

/// It is published with the results.
pub struct Description {
    pub version: String,
    pub settings: BTreeMap<String, String>,
    /// Whether a write is flushed to disk before it is acknowledged.
    pub flushes: bool,
    /// What that follows from.
    pub basis: String,
}

impl Registry {
    /// Adds a database, also to `--target all`.
    ///
    /// # Panics
    ///
    /// If its name is taken, or is not one that `--target` can have.
    pub fn with<A: Adapter>(mut self, _adapter: A) -> Registry {
        assert!(self.can_add(A::NAME), "{:?} cannot name a target", A::NAME);
        self.databases.push(Box::new(Added::<A>(PhantomData)));
        self
    }

    fn can_add(&self, name: &str) -> bool {
        let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        let is_free = name != "all" && !name.ends_with(BASELINE) && !self.is_taken(name);
        is_plain && is_free && check_target_name(name).is_ok()
    }
}

struct Added<A>(PhantomData<A>);

fn open<A: Adapter>(endpoints: &Endpoints) -> Result<A::Store> {
    match endpoints {
        Endpoints::Folder(folder) => A::open(Place::Folder(folder)),
        Endpoints::Url(url) => A::open(Place::Url(url)),
        Endpoints::Nodes { .. } => anyhow::bail!("dbassay starts no nodes of {}", A::NAME),
    }
}

#[async_trait(?Send)]
impl<A: Adapter> Database for Added<A> {
    fn info(&self) -> Info {
        Info { marks_foreign_text: false, ..Info::new(A::NAME, A::ABOUT) }
    }

    fn support(&self, family: Family) -> Support {
        match family {
            Family::Doc => Support::Yes(|endpoints| open::<A>(endpoints).map(doc::workload)),
            _ => Support::NotImplemented,
        }
    }

    async fn observe(&self, endpoints: &Endpoints) -> Result<Observation> {
        let store = open::<A>(endpoints)?;
        let Description { version, settings, flushes, basis } = A::describe(&store).await?;
        let durability = Durability::Stated { flushes, basis };
        Ok(Observation::standalone(store.copies(), version, settings, durability))
    }

    fn check_url(&self, url: &str) -> Result<()> {
        A::open(Place::Url(url)).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_must_be_free_also_of_a_runs_own_files() {
        let registry = Registry::builtin();
        assert!(registry.can_add("shelf-2"));
        for name in ["", "all", "sqlite", "Shelf", "-shelf", "shelf-baseline", "progress"] {
            assert!(!registry.can_add(name), "{name}");
        }
    }
}
