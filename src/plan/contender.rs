//! One of the servers that a run measures: a database, set up in one way.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::target_file::read_target;
use super::values::is_toml;
use crate::database::{Database, Registry, Settings};

/// What else people call the targets.
const ALIASES: [(&str, &str); 10] = [
    ("postgresql", "postgres"),
    ("pg", "postgres"),
    ("pgsql", "postgres"),
    ("psql", "postgres"),
    ("pgvector", "postgres"),
    ("sqlite3", "sqlite"),
    ("mongo", "mongodb"),
    ("rabbit", "rabbitmq"),
    ("helix", "helixdb"),
    ("surreal", "surrealdb"),
];

#[derive(Clone)]
pub struct Contender<'a> {
    /// The target of its cells.
    pub name: String,
    pub database: &'a dyn Database,
    pub version: Option<String>,
    pub settings: Settings,
    /// In place of the set-up script of the others.
    pub setup: Option<PathBuf>,
}

impl<'a> Contender<'a> {
    /// The stock server, from `postgres`, `postgres@17` or a target file.
    pub fn of_target(typed: &str, registry: &'a Registry) -> Result<Contender<'a>> {
        if is_toml(typed) {
            return Ok(Contender::stock(read_target(typed.trim().as_ref(), registry)?, None));
        }
        // Anything else with an @ in it may be a connection string, and is not repeated.
        let is_version = |text: &str| text.trim().split('.').all(|n| n.parse::<u32>().is_ok());
        let pinned = typed.rsplit_once('@').filter(|(name, version)| {
            is_version(version) && name.trim().chars().all(char::is_alphanumeric)
        });
        let name = pinned.map_or(typed, |(name, _)| name);
        ensure!(
            typed.contains("://") || !typed.contains('/'),
            "a target is a name, or a file whose name ends in .toml"
        );
        let alias = ALIASES.iter().find(|alias| alias.0.eq_ignore_ascii_case(name.trim()));
        // An adapter of the user's may have such a name.
        let database = registry
            .named(name)
            .or_else(|unknown| alias.map_or(Err(unknown), |alias| registry.named(alias.1)))?;
        let version = pinned.map(|(_, version)| version.trim().to_owned());
        ensure!(version.iter().all(|version| version.len() <= 20), "that is no version");
        Ok(Contender::stock(database, version))
    }

    fn stock(database: &'a dyn Database, version: Option<String>) -> Contender<'a> {
        let suffix = version.iter().map(|version| format!("@{version}")).collect::<String>();
        let name = format!("{}{suffix}", database.name());
        Contender { name, database, version, settings: Settings::new(), setup: None }
    }
}
