//! A stand-in that stores no record and crosses no socket, to show what the harness itself costs.

mod documents;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;

use self::documents::Versions;
use super::{Database, Endpoints, Info, Observation, Support};
use crate::measure::Progress;
use crate::model::{Durability, Family, Parameters};
use crate::workload::doc::{DocumentCase, DocumentStore};
use crate::workload::{Feature, Store, Workload, shape};

pub struct Null;

#[async_trait(?Send)]
impl Database for Null {
    fn info(&self) -> Info {
        let about =
            "No database: the harness's own cost and ceiling. Not in `all`, and never ranked";
        let lacks = &[
            (Feature::Sessions, "null keeps nothing from one step of a session to the next"),
            (Feature::TimedWrites, "null has room for a known number of writes"),
        ];
        Info { is_in_all: false, lacks, ..Info::new("null", about) }
    }

    fn support(&self, family: Family) -> Support {
        match family {
            Family::Doc => Support::Yes(|_| Ok(workload())),
            _ => Support::Never("null stores nothing that could be found again"),
        }
    }

    async fn observe(&self, _: &Endpoints) -> Result<Observation> {
        let copies = Versions::default().copies();
        Ok(Observation::standalone(copies, "no database".into(), BTreeMap::new(), Durability::Null))
    }
}

fn workload() -> Workload {
    // The store must know the case's seed to answer.
    let build = async |store: Arc<Versions>, parameters: &Parameters, progress: &Progress| {
        let records = shape(Family::Doc, parameters)?.records;
        store.reset(parameters.seed, records.initial + records.added);
        DocumentCase::new(store, parameters, progress).await
    };
    let canary = async |_: &Versions, _: &str| bail!("null has no followers");
    let store = Versions::default();
    Workload::new(store.storage(), store, build, canary)
}
