//! The databases by name.

use std::cell::RefCell;

use anyhow::{Context, Result, anyhow, ensure};

use super::Database;
use super::absent::ABSENT;
use crate::image::Lock;
use crate::model::{PlannedCell, SQLITE_ONLY, TargetFile, lookup};

/// The databases that dbassay can measure.
pub struct Registry {
    pub(super) databases: Vec<Box<dyn Database>>,
    /// The target files that have been read. Two may have one name.
    files: RefCell<Vec<&'static dyn Database>>,
}

impl Registry {
    /// The databases that come with dbassay.
    pub fn builtin() -> Registry {
        let databases: Vec<Box<dyn Database>> = vec![
            #[cfg(feature = "servers")]
            Box::new(super::postgres::Postgres),
            Box::new(super::sqlite::Sqlite),
            #[cfg(feature = "servers")]
            Box::new(super::redis::REDIS),
            #[cfg(feature = "servers")]
            Box::new(super::redis::VALKEY),
            #[cfg(feature = "servers")]
            Box::new(super::mongodb::MongoDb),
            #[cfg(feature = "servers")]
            Box::new(super::opensearch::OpenSearch),
            #[cfg(feature = "servers")]
            Box::new(super::rabbitmq::RabbitMq),
            #[cfg(feature = "servers")]
            Box::new(super::surrealdb::SurrealDb),
            #[cfg(feature = "servers")]
            Box::new(super::qdrant::Qdrant),
            #[cfg(feature = "servers")]
            Box::new(super::helixdb::HelixDb),
            Box::new(super::null::Null),
        ];
        Registry { databases, files: RefCell::default() }
    }

    pub(crate) fn listed(&self) -> impl Iterator<Item = &dyn Database> {
        self.databases.iter().map(Box::as_ref)
    }

    /// What `--target all` means.
    pub(crate) fn all(&self) -> impl Iterator<Item = &dyn Database> {
        self.listed().filter(|database| database.info().is_in_all)
    }

    /// What a cell's nodes are installed from. Absent for an embedded database.
    pub(crate) fn lock_of(&self, cell: &PlannedCell) -> Result<Option<Lock>> {
        let version = cell.version.as_deref();
        let topology = self.of(cell)?.topology();
        ensure!(
            topology.is_some() || version.is_none(),
            "{} is built into dbassay, in one version",
            cell.database()
        );
        topology.map(|topology| topology.lock(version)).transpose()
    }

    pub(crate) fn is_taken(&self, name: &str) -> bool {
        self.listed().any(|database| database.name() == name)
    }

    /// A target file stays for as long as the program runs. A cell knows it by its hashes alone.
    pub(crate) fn add_file(&self, target: impl Database + 'static) -> Result<&dyn Database> {
        let file = target.driven().context("it is no target file")?;
        let Some(same) = self.file(file.hashes()) else {
            let target = Box::leak(Box::new(target));
            self.files.borrow_mut().push(target);
            return Ok(target);
        };
        ensure!(
            same.driven().is_some_and(|same| same.folder() == file.folder()),
            "another folder has the same files; name what differs between them in `files`"
        );
        Ok(same)
    }

    fn file(&self, hashes: &TargetFile) -> Option<&dyn Database> {
        let files = self.files.borrow();
        files.iter().copied().find(|file| file.driven().is_some_and(|of| of.hashes() == hashes))
    }

    pub(crate) fn of(&self, cell: &PlannedCell) -> Result<&dyn Database> {
        let Some(hashes) = &cell.target_file else { return self.named(cell.database()) };
        self.file(hashes).context("its target file was not given")
    }

    pub(crate) fn named(&self, name: &str) -> Result<&dyn Database> {
        let found = lookup("target", name, &self.databases, |database| database.name());
        if let (Err(_), Ok(absent)) = (&found, lookup("target", name, &ABSENT, |of| of.0)) {
            return Ok(absent);
        }
        found.map(Box::as_ref).map_err(|error| match cfg!(feature = "servers") {
            true => anyhow!(error),
            false => anyhow!("add --target sqlite, since {SQLITE_ONLY}"),
        })
    }
}
