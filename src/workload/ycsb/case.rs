//! One workload on a store: its sizes, its load and its readback.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use sha2::{Digest, Sha256};

use super::oracle::{Oracle, State};
use super::spec::{Kind, Spec};
use super::worker::{REHEARSAL, Worker};
use super::{Row, RowClient, RowStore};
use crate::measure::{ClientPool, Happened, Progress, WriteOutcomes};
use crate::model::{INVENTORY, Parameters, Readback, RecordCounts};
use crate::workload::case::yield_now;
use crate::workload::readback::{Hash, ReadbackChecker};
use crate::workload::writer::{Writer, writer};
use crate::workload::{Case, Feature, Shape, Trial, Workload};

/// The oracle keeps up to a hundred bytes for each.
const MOST_RECORDS: u64 = 10_000_000;
/// In the place of a row that is wrong or missing. Timing decides what the right one would be.
const UNKNOWN: Hash = [0; 32];

pub(super) struct YcsbCase<S> {
    store: Arc<S>,
    pub(super) oracle: Arc<Oracle>,
}

pub fn workload<S: RowStore>(store: S) -> Workload {
    Workload::new(store.storage(), store, YcsbCase::new, canary::<S>)
}

fn spec(parameters: &Parameters) -> Result<Spec> {
    Spec::read(parameters.ycsb.as_ref().context("the case has no properties")?)
}

fn count(spec: &Spec, parameters: &Parameters, kind: Kind) -> u64 {
    let numbers = 0..if spec.has(kind) { parameters.operations } else { 0 };
    numbers.filter(|number| spec.kind(parameters.seed, *number) == kind).count() as u64
}

/// One for each delete, and as many again for the other requests.
pub fn enough_records(parameters: &Parameters) -> u64 {
    let spec =
        spec(parameters).ok().filter(|_| parameters.operations <= INVENTORY.bounds.operations);
    spec.map_or(0, |spec| 2 * count(&spec, parameters, Kind::Delete))
}

pub fn shape(parameters: &Parameters) -> Result<Shape> {
    let spec = spec(parameters)?;
    let initial = parameters.records;
    ensure!(
        !spec.has(Kind::Delete) || parameters.timed().is_none(),
        "a workload with deletes would run out of records, so it takes --duration only with a --rate"
    );
    let added = match parameters.timed() {
        // It goes on past the planned operations, among which there may be no insert.
        Some(_) => (spec.share(Kind::Insert) * parameters.operations as f64).ceil() as u64,
        None => count(&spec, parameters, Kind::Insert),
    };
    ensure!(
        initial.max(added) <= MOST_RECORDS,
        "ycsb takes at most {MOST_RECORDS} records, and as many inserts"
    );
    let deleted = count(&spec, parameters, Kind::Delete);
    ensure!(
        initial > deleted,
        "the workload deletes {deleted} records, so it needs more than its {initial}"
    );
    let records = RecordCounts { initial, added, deleted, r#final: initial + added - deleted };
    Ok(Shape {
        rehearsal_group: REHEARSAL.len() as u64,
        record_bytes: spec.fields.len() as u64 * (spec.field_lengths.range.end() + 16),
        writes: spec.writes(),
        needs: spec.has(Kind::Scan).then_some(Feature::Scans),
        ..Shape::new(&Kind::NAMES, parameters, records)
    })
}

async fn canary<S: RowStore>(store: &S, namespace: &str) -> Result<Box<dyn Writer>> {
    store.load(namespace, false, &mut std::iter::empty()).await?;
    let mut client = store.connect(namespace, false).await?;
    Ok(writer(async move |id, _| {
        let row = vec![("field0".into(), "x".into())];
        client.encode(&row);
        client.add(&format!("user{id}"), &row).await
    }))
}

impl<S> YcsbCase<S> {
    pub(super) async fn new(
        store: Arc<S>,
        parameters: &Parameters,
        progress: &Progress,
    ) -> Result<Self> {
        let spec = spec(parameters)?;
        let counts = shape(parameters)?.records;
        let mut records = BTreeMap::new();
        for record in 0..counts.initial {
            records.insert(spec.key(record).into(), record);
            yield_now(record, progress).await;
        }
        let records = records.into();
        let oracle =
            Oracle { spec, seed: parameters.seed, counts, records, state: Default::default() };
        Ok(YcsbCase { store, oracle: Arc::new(oracle) })
    }
}

#[async_trait(?Send)]
impl<S: RowStore> Case for YcsbCase<S> {
    async fn load(&self, at: &Trial) -> Result<()> {
        let oracle = &self.oracle;
        let loaded = oracle.counts.initial;
        *oracle.state() = State::default();
        oracle.records.write().expect("no holder can panic").retain(|_, record| *record < loaded);
        let mut rows = (0..loaded).map(|record| {
            at.progress.advance();
            (oracle.spec.key(record), oracle.row(record, None, 0))
        });
        self.store.load(&at.namespace, oracle.spec.has(Kind::Scan), &mut rows).await
    }

    async fn connect(self: Arc<Self>, at: &Trial) -> Result<ClientPool> {
        let open = async move |at: &Trial| {
            let client =
                self.store.connect(&at.namespace, self.oracle.spec.has(Kind::Scan)).await?;
            Ok(Worker::new(client, self.oracle.clone(), at.repetition))
        };
        at.connect(S::BLOCKING, open).await
    }

    fn kind(&self, _: &Trial, number: u64) -> usize {
        self.oracle.spec.kind(self.oracle.seed, number) as usize
    }

    /// Which version wins is left to timing, so the expected digest is of the primary's rows that were
    /// found right. Reading them settles the history, by which the followers are then judged.
    async fn readback(&self, at: &Trial, copy: usize, writes: &WriteOutcomes) -> Result<Readback> {
        let oracle = &self.oracle;
        let highest = oracle.counts.initial + oracle.state().inserts;
        let began = oracle.state().history.begin(None);
        // The checker counts from 1.
        let presence = |id: u64| oracle.presence(id - 1, &oracle.view(id - 1, began));
        let mut checker = ReadbackChecker::new("record", highest, &at.progress);
        let mut visit = |key: &str, row: Result<Row>| {
            let record = oracle.records.read().expect("no holder can panic").get(key).copied();
            let wrong = record.zip(row.as_ref().ok()).and_then(|(record, row)| {
                oracle.check_row(record, None, row, &oracle.view(record, began), began).err()
            });
            let found = row.map(|row| hash(key, &row));
            let right = *found.as_ref().ok().filter(|_| wrong.is_none()).unwrap_or(&UNKNOWN);
            let allowed = |id| [presence(id)[1].then_some(right); 2];
            let difference = || wrong.map(|error| format!("({key}) {error}")).unwrap_or_default();
            checker.visit(record.map_or(0, |record| record + 1), found, allowed, difference);
        };
        self.store.scan(&at.namespace, copy, &mut visit).await?;
        let readback = checker.finish(|id| [(!presence(id)[0]).then_some(UNKNOWN); 2]).await;
        let mut state = oracle.state();
        state.history.end(began, None);
        // A write that was given up may arrive between the readbacks of two copies.
        if copy == 0 || writes.count(Happened::Maybe) > 0 {
            state.primary_digest.clone_from(&readback.expected_digest);
        }
        Ok(Readback { expected_digest: state.primary_digest.clone(), ..readback })
    }
}

fn hash(key: &str, row: &Row) -> Hash {
    let fields: BTreeSet<_> = row.iter().collect();
    let add = |hash: Sha256, (name, value): &(String, String)| {
        hash.chain_update(format!("\0{name}\0{value}"))
    };
    fields.into_iter().fold(Sha256::new().chain_update(key), add).finalize().into()
}
