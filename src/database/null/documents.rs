//! Keeps only each record's version, and makes the record again from it for every read.

use std::future::poll_fn;
use std::mem::replace;
use std::rc::Rc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Poll;

use anyhow::Result;

use crate::model::Storage;
use crate::workload::doc::{DocumentClient, DocumentStore};
use crate::workload::{Fields, Record, Store};

/// Unmeasured work blocks the runner, so it makes way for a cancellation after this many records.
const BATCH: u64 = 10_000;

#[derive(Default)]
pub struct Versions(Mutex<Table>);

#[derive(Clone, Default)]
struct Table {
    seed: u64,
    /// By id. 0 is absent.
    versions: Arc<[AtomicU8]>,
}

pub struct Client {
    seed: u64,
    table: Arc<[AtomicU8]>,
    /// For the warm-up's ids, which lie beyond the table and come one at a time.
    rehearsed: AtomicU8,
    answer: Rc<Record>,
}

impl Versions {
    pub fn reset(&self, seed: u64, highest_id: u64) {
        let versions = (0..=highest_id).map(|_| AtomicU8::new(0)).collect();
        *self.table() = Table { seed, versions };
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().expect("no holder can panic")
    }
}

impl Store for Versions {
    fn copies(&self) -> Vec<String> {
        vec!["embedded".into()]
    }

    async fn connections(&self, _: &str) -> Result<u32> {
        Ok(Arc::strong_count(&self.table().versions) as u32 - 1)
    }

    async fn remove(&self, _: &str) -> Result<()> {
        Ok(())
    }
}

impl DocumentStore for Versions {
    type Client = Client;

    fn storage(&self) -> Storage {
        Storage::embedded("one byte in memory for each record's version", &["none"])
            .with_note("a read makes its record again, within the measured time")
    }

    async fn load(&self, _: &str, records: impl Iterator<Item = (u64, String)>) -> Result<()> {
        let versions = self.table().versions.clone();
        versions.iter().for_each(|version| version.store(0, Relaxed));
        for (id, _) in records {
            versions[id as usize].store(1, Relaxed);
            if id.is_multiple_of(BATCH) {
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }

    async fn connect(&self, _: &str) -> Result<Client> {
        let Table { seed, versions: table } = self.table().clone();
        Ok(Client { seed, table, rehearsed: 0.into(), answer: Rc::default() })
    }

    async fn scan(
        &self,
        _: &str,
        _: usize,
        mut visit: impl FnMut(u64, Result<Fields>),
    ) -> Result<()> {
        let Table { seed, versions } = self.table().clone();
        let mut record = Record::default();
        for (id, version) in (0u64..).zip(versions.iter().map(|version| version.load(Relaxed))) {
            if version > 0 {
                visit(id, Ok(record.fill(seed, id, version.into()).fields()));
            }
            if id.is_multiple_of(BATCH) {
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }
}

impl Client {
    /// Gives way to the other clients once, as waiting for a socket does.
    async fn version(&self, id: u64) -> &AtomicU8 {
        let mut waited = false;
        poll_fn(|context| {
            if replace(&mut waited, true) {
                return Poll::Ready(());
            }
            context.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
        self.table.get(id as usize).unwrap_or(&self.rehearsed)
    }

    async fn write(&self, id: u64, change: impl FnMut(u8) -> Option<u8>) -> Result<u64> {
        Ok(self.version(id).await.fetch_update(Relaxed, Relaxed, change).is_ok().into())
    }
}

impl DocumentClient for Client {
    type Found = Rc<Record>;

    async fn read(&mut self, id: u64) -> Result<Option<Rc<Record>>> {
        let version = self.version(id).await.load(Relaxed);
        Ok((version > 0).then(|| {
            // The last answer has been checked and dropped, so this copies nothing.
            Rc::make_mut(&mut self.answer).fill(self.seed, id, version.into());
            self.answer.clone()
        }))
    }

    async fn create(&mut self, id: u64, _: &str) -> Result<u64> {
        self.write(id, |version| (version == 0).then_some(1)).await
    }

    async fn update(&mut self, id: u64, _: &str) -> Result<u64> {
        self.write(id, |version| version.checked_add(1).filter(|_| version > 0)).await
    }

    async fn delete(&mut self, id: u64) -> Result<u64> {
        self.write(id, |version| (version > 0).then_some(0)).await
    }

    fn fields(found: &Rc<Record>) -> Result<Fields<'_>> {
        Fields::parse(found.bytes())
    }

    fn verbatim(found: &Rc<Record>) -> Option<&[u8]> {
        Some(found.bytes())
    }
}
