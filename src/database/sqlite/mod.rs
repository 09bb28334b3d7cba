//! SQLite, embedded: a database file for each namespace.

mod documents;
pub mod driver;
mod files;
mod graphs;
mod queries;
mod rows;
mod series;
mod streams;

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use async_trait::async_trait;
use rusqlite::types::Value;

use self::files::{Files, NODE, open};
use super::{Cause, Database, Endpoints, Info, Observation, Support};
use crate::model::{Durability, Family};
use crate::runtime::DriverCommand;
use crate::workload::{self, custom, doc, graph, query, stream, ycsb};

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
    fn info(&self) -> Info {
        Info::new("sqlite", "SQLite, embedded in dbassay")
    }

    fn support(&self, family: Family) -> Support {
        match family {
            Family::Doc => Support::Yes(|site| Files::at(site).map(doc::workload)),
            Family::Query => Support::Yes(|site| Files::at(site).map(query::workload)),
            Family::Graph => Support::Yes(|site| Files::at(site).map(graph::workload)),
            Family::Stream => Support::Yes(|site| Files::at(site).map(stream::workload)),
            Family::Series => Support::Yes(|site| Files::at(site).map(workload::series::workload)),
            Family::Ycsb => Support::Yes(|site| Files::at(site).map(ycsb::workload)),
            Family::Custom => Support::Yes(|site| Files::at(site).map(custom::workload)),
            Family::Vector => {
                Support::Never("the embedded SQLite has no vector type, distance or index")
            }
            _ => Support::NotImplemented,
        }
    }

    fn fault_driver(&self) -> Option<DriverCommand> {
        Some(driver::command())
    }

    async fn observe(&self, endpoints: &Endpoints) -> Result<Observation> {
        // These settings belong to a connection, so one is opened just as the clients' are.
        let connection = open(&Files::at(endpoints)?.folder.join("observed.db"))?;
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
        let version = format!("SQLite {}", rusqlite::version());
        Ok(Observation::standalone(vec![NODE.into()], version, settings, Durability::Sqlite))
    }

    fn error_code(&self, cause: Cause) -> Option<String> {
        let error = cause.downcast_ref::<rusqlite::Error>()?.sqlite_error();
        Some(error.map_or("SQLite error".into(), |error| format!("SQLite {}", error.extended_code)))
    }
}
