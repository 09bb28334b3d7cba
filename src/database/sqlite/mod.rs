//! SQLite, embedded: a database file for each namespace.

mod documents;
mod files;
mod graphs;
mod queries;
mod rows;
mod series;
mod streams;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail};
use async_trait::async_trait;
use rusqlite::types::Value;

use self::files::{Files, NODE, open};
use super::{Cause, Database, Lack, Observation, Opener, Site, Topology};
use crate::model::{Durability, Member, Role, Server};
use crate::workload::doc::Documents;
use crate::workload::graph::Graphs;
use crate::workload::series::Series;
use crate::workload::stream::Streams;
use crate::workload::ycsb::Ycsb;

const PRAGMAS: [&str; 7] = [
    "journal_mode",
    "synchronous",
    "page_size",
    "cache_size",
    "wal_autocheckpoint",
    "mmap_size",
    "busy_timeout",
];

pub struct Sqlite;

#[async_trait(?Send)]
impl Database for Sqlite {
    fn name(&self) -> &'static str {
        "sqlite"
    }

    fn about(&self) -> &'static str {
        "SQLite, embedded in dbassay"
    }

    fn topology(&self) -> Option<&dyn Topology> {
        None
    }

    async fn observe(&self, site: &Site) -> Result<Observation> {
        // These settings belong to a connection, so one is opened just as the clients' are.
        let connection = open(&folder(site)?.join("observed.db"))?;
        let mut settings = BTreeMap::new();
        for name in PRAGMAS {
            let value = match connection.pragma_query_value(None, name, |row| row.get(0))? {
                Value::Integer(number) => number.to_string(),
                Value::Text(text) => text,
                other => bail!("the pragma {name} is {other:?}"),
            };
            settings.insert(name.to_owned(), value);
        }
        let options = "SELECT group_concat(compile_options, ' ') FROM pragma_compile_options";
        settings
            .insert("compile_options".into(), connection.query_row(options, (), |row| row.get(0))?);
        Ok(Observation {
            durability: Durability::Sqlite,
            members: vec![Member { name: NODE.into(), role: Role::Primary, state: None }],
            links: Vec::new(),
            server: Server {
                version: format!("SQLite {}", rusqlite::version()),
                debug_build: false,
                settings,
            },
        })
    }

    fn error_code(&self, cause: Cause) -> Option<String> {
        let error = cause.downcast_ref::<rusqlite::Error>()?.sqlite_error();
        Some(error.map_or("SQLite error".into(), |error| format!("SQLite {}", error.extended_code)))
    }

    fn documents(&self) -> Option<Opener> {
        Some(|site| Ok(Documents::on(Files::new(folder(site)?))))
    }

    fn queries(&self) -> Option<Opener> {
        Some(|site| Ok(Documents::with_queries(Files::new(folder(site)?))))
    }

    fn graphs(&self) -> Option<Opener> {
        Some(|site| Ok(Graphs::on(Files::new(folder(site)?))))
    }

    fn streams(&self) -> Option<Opener> {
        Some(|site| Ok(Streams::on(Files::new(folder(site)?))))
    }

    fn series(&self) -> Option<Opener> {
        Some(|site| Ok(Series::on(Files::new(folder(site)?))))
    }

    fn rows(&self) -> Option<Opener> {
        Some(|site| Ok(Ycsb::on(Files::new(folder(site)?))))
    }

    fn lacks(&self, work: &str) -> Option<Lack> {
        let reason = "the embedded SQLite has no vector type, distance or index";
        (work == "vector").then_some(Lack::Always(reason))
    }
}

fn folder(site: &Site) -> Result<&Path> {
    match site {
        Site::Folder(folder) => Ok(folder),
        _ => bail!("SQLite needs a folder"),
    }
}
