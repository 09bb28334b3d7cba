//! Databases that a comparison should name, although dbassay has no adapter for them.

use anyhow::{Result, bail};
use async_trait::async_trait;

use super::{Database, Endpoints, Info, Observation, Support};
use crate::model::Family;

const REASON: &str =
    "no server of it could be had to test an adapter against; a target file can add it";

pub static ABSENT: [Absent; 3] = [Absent("neo4j"), Absent("kurrentdb"), Absent("keyload")];

pub struct Absent(pub &'static str);

#[async_trait(?Send)]
impl Database for Absent {
    fn info(&self) -> Info {
        Info::new(self.0, REASON)
    }

    fn support(&self, _: Family) -> Support {
        Support::NoAdapter(REASON)
    }

    async fn observe(&self, _: &Endpoints) -> Result<Observation> {
        bail!(REASON)
    }

    fn check_url(&self, _: &str) -> Result<()> {
        bail!("{} has no adapter: {REASON}", self.0)
    }
}
