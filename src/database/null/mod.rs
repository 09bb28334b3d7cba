//! A stand-in that stores no record and crosses no socket, to show what the harness itself costs.

mod documents;

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;

use self::documents::Versions;
use super::{Database, Lack, Observation, Opener, Site, Topology};
use crate::measure::Progress;
use crate::model::{Durability, Member, Parameters, Role, Server, Storage};
use crate::workload::doc::{DocumentStore, Documents};
use crate::workload::{Canary, Case, Store, Workload, admit};

pub struct Null;

#[async_trait(?Send)]
impl Database for Null {
    fn name(&self) -> &'static str {
        "null"
    }

    fn about(&self) -> &'static str {
        "No database: the harness's own cost and ceiling. Not in `all`, and never ranked"
    }

    fn is_real(&self) -> bool {
        false
    }

    fn topology(&self) -> Option<&dyn Topology> {
        None
    }

    async fn observe(&self, _: &Site) -> Result<Observation> {
        Ok(Observation {
            server: Server {
                version: "no database".into(),
                debug_build: false,
                settings: BTreeMap::new(),
            },
            members: vec![Member {
                name: documents::NODE.into(),
                role: Role::Primary,
                state: None,
            }],
            durability: Durability::Null,
            links: Vec::new(),
        })
    }

    fn documents(&self) -> Option<Opener> {
        Some(|_| Ok(Box::new(Null)))
    }

    fn lacks(&self, work: &str) -> Option<Lack> {
        (!work.contains(' '))
            .then_some(Lack::Always("null stores nothing that could be found again"))
    }
}

/// Each case has a store of its own, which must know the seed to answer.
#[async_trait(?Send)]
impl Workload for Null {
    fn storage(&self) -> Storage {
        Versions::new(0, 0).storage()
    }

    fn copies(&self) -> Vec<String> {
        Versions::new(0, 0).copies()
    }

    async fn case(&self, parameters: &Parameters, progress: &Progress) -> Result<Box<dyn Case>> {
        ensure!(
            parameters.timed().is_none() || parameters.schedule.ends_with("-read"),
            "null has room for a known number of writes, so with --duration it only reads"
        );
        let records = admit("doc", parameters)?;
        let store = Versions::new(parameters.seed, records.initial + records.added);
        Documents::on(store).case(parameters, progress).await
    }

    async fn canary(&self, _: &str) -> Result<Box<dyn Canary>> {
        bail!("null has no followers")
    }

    async fn remove(&self, _: &str) -> Result<()> {
        Ok(())
    }
}
