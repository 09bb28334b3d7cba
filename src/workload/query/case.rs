//! A case of documents on a store that can also query them.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;

use super::oracle::{Oracle, check_genuine, search};
use super::worker::Worker;
use super::{Query, QueryClient, QueryStore, Rows};
use crate::judge::check_readback;
use crate::measure::{ClientPool, Progress, WriteOutcomes};
use crate::model::{Parameters, Phase, QueryPlan, Readback};
use crate::workload::case::yield_now;
use crate::workload::corpus::Facets;
use crate::workload::doc::mix::{FIRST_VERSION, Kind, Span, UPDATED_VERSION};
use crate::workload::doc::schedule::Schedule;
use crate::workload::doc::writer::canary;
use crate::workload::doc::{DocumentCase, DocumentClient, session};
use crate::workload::{Case, Trial, Workload};

/// How many each of the updated, deleted and created records are searched for.
const SAMPLE: u64 = 100;
/// So many words are shared by no ten records of any corpus.
const TELLING_WORDS: usize = 6;

struct QueryCase<S> {
    documents: Arc<DocumentCase<S>>,
    /// Absent in a step of a session that does not query.
    oracle: Option<Arc<Oracle>>,
}

pub fn workload<S: QueryStore>(store: S) -> Workload {
    Workload::new(store.indexed_storage(), store, QueryCase::new, canary::<S>)
}

#[async_trait(?Send)]
impl<S: QueryStore> Case for QueryCase<S> {
    fn skipped_phases(&self) -> Vec<Phase> {
        match self.documents.step() {
            Some(step) => session::skipped_phases(step, &self.documents.schedule.mix, true),
            None if self.oracle.is_some() => Vec::new(),
            None => self.documents.skipped_phases(),
        }
    }

    async fn load(&self, at: &Trial) -> Result<()> {
        self.documents.load(at).await
    }

    async fn index(&self, at: &Trial) -> Result<()> {
        self.documents.store.index(&at.namespace).await
    }

    async fn connect(self: Arc<Self>, at: &Trial) -> Result<ClientPool> {
        let Some(oracle) = self.oracle.clone() else {
            return self.documents.clone().connect(at).await;
        };
        let schedule = Schedule::new(&self.documents.parameters, at.repetition)?;
        let open = async move |at: &Trial| {
            let client = self.documents.store.connect(&at.namespace).await?;
            Ok(Worker::new(client, schedule, oracle.clone()))
        };
        at.connect(S::BLOCKING, open).await
    }

    fn kind(&self, at: &Trial, number: u64) -> usize {
        self.documents.kind(at, number)
    }

    async fn readback(&self, at: &Trial, copy: usize, writes: &WriteOutcomes) -> Result<Readback> {
        let documents = &self.documents;
        if copy > 0 {
            return documents.readback(at, copy, writes).await;
        }
        // Whatever is asked next must see the state that is verified here.
        documents.store.refresh(&at.namespace).await?;
        let mut readback = documents.readback(at, copy, writes).await?;
        let records = documents.schedule.records();
        // The gate's own searches are only for records that were loaded.
        let ends_gate =
            self.oracle.is_some() && records.added > 0 && readback.records == records.r#final;
        let is_last = documents.step().map_or(ends_gate, |step| step == session::LAST);
        if is_last && check_readback(&readback).is_ok() {
            readback.searches = Some(self.reflects(&at.namespace).await?);
        }
        Ok(readback)
    }

    async fn plans(&self, at: &Trial) -> Result<BTreeMap<String, QueryPlan>> {
        let mut plans = BTreeMap::new();
        let Some(oracle) = &self.oracle else { return Ok(plans) };
        for &kind in oracle.schedule.mix.asks {
            let query = oracle.question(kind, 0).query;
            let plan = self.documents.store.explain(&at.namespace, &query).await?;
            plans.extend(plan.map(|plan| (Kind::NAMES[kind as usize].to_owned(), plan)));
        }
        Ok(plans)
    }
}

impl<S: QueryStore> QueryCase<S> {
    async fn new(store: Arc<S>, parameters: &Parameters, progress: &Progress) -> Result<Self> {
        let documents = Arc::new(DocumentCase::new(store, parameters, progress).await?);
        let mix = documents.schedule.mix;
        if mix.queries == 0 {
            return Ok(QueryCase { documents, oracle: None });
        }
        let mut oracle = Oracle::new(documents.schedule);
        for id in mix.stable.after + 1..=mix.stable.last() {
            oracle.learn(id);
            yield_now(id, progress).await;
        }
        Ok(QueryCase { documents, oracle: Some(Arc::new(oracle.finish())) })
    }

    /// Checks that both indexes find the records that were written and not those that were replaced
    /// or deleted. Returns how many searches that took, each of which comes with a lookup.
    async fn reflects(&self, namespace: &str) -> Result<u64> {
        let DocumentCase { ref store, ref parameters, schedule } = *self.documents;
        let mix = schedule.mix;
        let base = parameters.records;
        let mut client = store.connect(namespace).await?;
        let mut searches = 0;
        let updated = Span { after: 0, count: mix.updates.last() };
        let deleted =
            Span { after: mix.deletes.last() - mix.deleted_before, count: mix.deleted_before };
        let created = Span { after: base, count: mix.creates.last() - base };
        for (span, version) in [
            (updated, UPDATED_VERSION),
            (updated, FIRST_VERSION),
            (deleted, FIRST_VERSION),
            (created, FIRST_VERSION),
        ] {
            // From the last, which a lagging index is the likeliest to lack.
            let ids = (span.after + 1..=span.last()).rev();
            for id in ids.step_by(span.count.div_ceil(SAMPLE).max(1) as usize) {
                let facets = Facets::of(schedule.seed, id, version);
                let queries = [
                    ("search", search(&facets.first_words(TELLING_WORDS))),
                    ("lookup", Query::Lookup { number: facets.number }),
                ];
                for (name, query) in queries {
                    let judge = async {
                        let Rows::Records(found) = client.query(&query).await? else {
                            bail!("gave groups, not records");
                        };
                        let found =
                            found.iter().map(S::Client::fields).collect::<Result<Vec<_>>>()?;
                        let ids = check_genuine(&schedule, &query, &found)?;
                        let current = schedule.versions(id)[1] == Some(version);
                        ensure!(!current || ids.contains(&id), "record {id} is not found");
                        Ok(())
                    };
                    judge.await.with_context(|| {
                        format!("{name} does not reflect version {version} of record {id}")
                    })?;
                }
                searches += 1;
            }
        }
        Ok(searches)
    }
}
