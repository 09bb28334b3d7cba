//! The databases by name.

use anyhow::{Result, anyhow, ensure};

use super::Database;
use crate::image::Lock;
use crate::model::{PlannedCell, SQLITE_ONLY, lookup};

/// The databases that dbassay can measure.
pub struct Registry(pub(super) Vec<Box<dyn Database>>);

impl Registry {
    /// The databases that come with dbassay.
    pub fn builtin() -> Registry {
        Registry(vec![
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
            Box::new(super::null::Null),
        ])
    }

    pub(crate) fn listed(&self) -> impl Iterator<Item = &dyn Database> {
        self.0.iter().map(Box::as_ref)
    }

    /// What `--target all` means.
    pub(crate) fn all(&self) -> impl Iterator<Item = &dyn Database> {
        self.listed().filter(|database| database.info().is_in_all)
    }

    /// What a cell's nodes are installed from. Absent for an embedded database.
    pub(crate) fn lock_of(&self, cell: &PlannedCell) -> Result<Option<Lock>> {
        let version = cell.version.as_deref();
        let topology = self.named(cell.database())?.topology();
        ensure!(
            topology.is_some() || version.is_none(),
            "{} is built into dbassay, in one version",
            cell.database()
        );
        topology.map(|topology| Lock::of_version(topology.image(), version)).transpose()
    }

    pub(crate) fn named(&self, name: &str) -> Result<&dyn Database> {
        let found = lookup("target", name, &self.0, |database| database.name());
        found.map(Box::as_ref).map_err(|error| match cfg!(feature = "servers") {
            true => anyhow!(error),
            false => anyhow!("add --target sqlite, since {SQLITE_ONLY}"),
        })
    }
}
