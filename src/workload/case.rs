//! One case on one database, with its oracle. It is the same under every load.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::random::{Permutation, Random};
use crate::measure::{Client, ClientPool, Progress, WriteOutcomes};
use crate::model::{INVENTORY, Phase, QueryPlan, Readback, Repetition};

/// A repetition calls these in this order, less the phases that the case skips.
#[async_trait(?Send)]
pub trait Case {
    fn skipped_phases(&self) -> Vec<Phase> {
        vec![Phase::Index]
    }
    /// Brings the namespace to the state that the case starts from.
    async fn load(&self, at: &Trial) -> Result<()>;
    async fn index(&self, _at: &Trial) -> Result<()> {
        Ok(())
    }
    /// Chooses the search parameter of an approximate index, and records how.
    async fn sweep(self: Arc<Self>, _at: &Trial, _record: &mut Repetition) -> Result<()> {
        Ok(())
    }
    async fn connect(self: Arc<Self>, at: &Trial) -> Result<ClientPool>;
    /// The kind of a measured operation, so that an arrival that is never sent can be counted.
    fn kind(&self, at: &Trial, number: u64) -> usize;
    /// Adds what only the case knows of the measured phase. The clients are still connected.
    async fn findings(&self, _at: &Trial, _record: &mut Repetition) -> Result<()> {
        Ok(())
    }
    /// Compares a copy with the state that follows from the writes that happened.
    async fn readback(&self, at: &Trial, copy: usize, writes: &WriteOutcomes) -> Result<Readback>;
    /// How the server answers each kind of query.
    async fn plans(&self, _at: &Trial) -> Result<BTreeMap<String, QueryPlan>> {
        Ok(BTreeMap::new())
    }
}

/// One repetition of a case.
#[derive(Clone)]
pub struct Trial {
    pub repetition: u32,
    /// Lower-case letters, digits and underscores, so it is a valid name in any database.
    pub namespace: String,
    pub clients: u32,
    /// How many CPUs the clients share.
    pub cpus: usize,
    pub progress: Progress,
    pub stop: CancellationToken,
}

impl Trial {
    pub async fn connect<C: Client>(
        &self,
        blocking: bool,
        open: impl AsyncFn(&Trial) -> Result<C> + Send + Sync + 'static,
    ) -> Result<ClientPool> {
        let at = self.clone();
        ClientPool::connect(self.clients, self.cpus, blocking, async move || open(&at).await).await
    }
}

/// Which of a case's distinct questions each operation asks. Each repetition has its own order.
#[derive(Clone, Copy)]
pub struct QuestionOrder {
    count: u64,
    shuffle: Permutation,
}

impl QuestionOrder {
    pub fn questions(operations: u64) -> u64 {
        operations.min(INVENTORY.specialised.questions)
    }

    pub fn new(count: u64, seed: u64, at: &Trial) -> QuestionOrder {
        let shuffle = Permutation::new(count, &mut Random::new(&[seed, at.repetition.into()]));
        QuestionOrder { count, shuffle }
    }

    pub fn question(&self, number: u64) -> u64 {
        self.shuffle.at(number % self.count)
    }
}

/// Counts a step of long work, and now and then lets a cancellation through.
pub async fn yield_now(step: u64, progress: &Progress) {
    progress.advance();
    if step.is_multiple_of(64) {
        tokio::task::yield_now().await;
    }
}
