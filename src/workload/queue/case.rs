//! The queue's cycle and its clients. A closed loop times its three steps apart. In an open loop an
//! arrival is a whole cycle, since the steps belong to one client.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;

use super::ledger::Ledger;
use super::writer::{QueueNode, canary};
use super::{QueueClient, QueueStore};
use crate::measure::{Client, ClientPool, Happened, Progress, Purpose, WriteOutcomes};
use crate::model::{Parameters, Readback, RecordCounts};
use crate::workload::corpus::Record;
use crate::workload::{Case, Shape, Trial, Workload};

const KINDS: &[&str] = &["publish", "receive", "acknowledge", "cycle"];
const PUBLISH: usize = 0;
const RECEIVE: usize = 1;
const ACKNOWLEDGE: usize = 2;
const CYCLE: usize = 3;

struct QueueCase<S> {
    store: Arc<S>,
    /// The operations that a message takes.
    steps: u64,
    ledger: Ledger,
    /// Of the warm-up, whose messages have other bodies.
    rehearsed: Ledger,
}

struct Worker<S: QueueStore> {
    client: S::Client,
    case: Arc<QueueCase<S>>,
    purpose: Purpose,
    kind: usize,
    body: Record,
    /// The message that this client has received.
    receipt: Option<<S::Client as QueueClient>::Receipt>,
    id: u64,
}

#[derive(Default)]
struct Answer {
    published: Option<u64>,
    delivered: Option<Option<Vec<u8>>>,
    removed: Option<u64>,
}

pub fn workload<S: QueueStore>(store: S) -> Workload {
    let store = Arc::new(store);
    let unconfirmed = (!S::CONFIRMS_ACKNOWLEDGEMENTS).then(|| KINDS[ACKNOWLEDGE].into());
    let build = async |store, parameters: &Parameters, _: &Progress| {
        let [ledger, rehearsed] = [parameters.seed, !parameters.seed].map(Ledger::new);
        Ok(QueueCase { store, steps: steps(parameters), ledger, rehearsed })
    };
    Workload {
        unconfirmed: unconfirmed.into_iter().collect(),
        fault_node: Some(Arc::new(QueueNode(store.clone()))),
        ..Workload::new(store.storage(), store, build, canary::<S>)
    }
}

fn steps(parameters: &Parameters) -> u64 {
    if parameters.pace.is_some() { 1 } else { 3 }
}

pub fn shape(parameters: &Parameters) -> Result<Shape> {
    let steps = steps(parameters);
    ensure!(
        parameters.records == 0 && parameters.operations.is_multiple_of(steps),
        "a queue starts empty, and has three operations for each message"
    );
    let messages = parameters.operations / steps;
    let records = RecordCounts { initial: 0, added: messages, deleted: messages, r#final: 0 };
    let mut shape = Shape::new(KINDS, parameters, records).in_groups_of(steps);
    shape.rehearsals = shape.rehearsals.next_multiple_of(steps);
    shape.rehearsal_group = steps;
    shape.requests = 3 / steps as u32;
    Ok(shape)
}

impl<S> QueueCase<S> {
    fn kind_of(&self, number: u64) -> usize {
        if self.steps == 1 { CYCLE } else { (number % self.steps) as usize }
    }

    fn ledger(&self, purpose: Purpose) -> &Ledger {
        if purpose == Purpose::Measure { &self.ledger } else { &self.rehearsed }
    }
}

#[async_trait(?Send)]
impl<S: QueueStore> Case for QueueCase<S> {
    async fn load(&self, at: &Trial) -> Result<()> {
        self.ledger.clear();
        self.rehearsed.clear();
        self.store.create(&at.namespace).await
    }

    async fn connect(self: Arc<Self>, at: &Trial) -> Result<ClientPool> {
        let open = async move |at: &Trial| {
            Ok(Worker {
                client: self.store.connect(&at.namespace).await?,
                case: self.clone(),
                purpose: Purpose::Rehearse,
                kind: PUBLISH,
                body: Record::default(),
                receipt: None,
                id: 0,
            })
        };
        at.connect(S::BLOCKING, open).await
    }

    fn kind(&self, _: &Trial, number: u64) -> usize {
        self.kind_of(number)
    }

    async fn readback(&self, at: &Trial, copy: usize, writes: &WriteOutcomes) -> Result<Readback> {
        let held = self.store.held(&at.namespace, copy).await?;
        // A cycle that was not answered may have left a message, or taken one unseen.
        let unanswered = if self.steps == 1 { writes.count(Happened::Maybe) } else { 0 };
        let is_published = |id: u64| writes.of((id - 1) * self.steps) == Happened::Yes;
        Ok(self.ledger.readback(is_published, held, unanswered, &at.progress).await)
    }
}

impl<S: QueueStore> Client for Worker<S> {
    type Answer = Answer;

    fn prepare(&mut self, purpose: Purpose, number: u64) -> usize {
        self.purpose = purpose;
        self.kind = self.case.kind_of(number);
        if matches!(self.kind, PUBLISH | CYCLE) {
            self.case.ledger(purpose).send(1 + number / self.case.steps, &mut self.body);
        }
        self.kind
    }

    async fn send(&mut self) -> Result<Answer> {
        let owed = &self.case.ledger(self.purpose).owed;
        let mut answer = Answer::default();
        if matches!(self.kind, PUBLISH | CYCLE) {
            answer.published = Some(self.client.publish(self.body.bytes()).await?);
            owed.fetch_add(1, Relaxed);
        }
        if matches!(self.kind, RECEIVE | CYCLE) {
            let delivery = self.client.receive().await?;
            let (body, receipt) = delivery.map(|found| (found.body, found.receipt)).unzip();
            answer.delivered = Some(body);
            self.receipt = receipt;
        }
        if self.kind == ACKNOWLEDGE || self.kind == CYCLE && self.receipt.is_some() {
            let receipt = self.receipt.take().context("no message is held")?;
            owed.fetch_sub(1, Relaxed);
            answer.removed = Some(self.client.acknowledge(&receipt).await?);
        }
        Ok(answer)
    }

    fn check(&mut self, Answer { published, delivered, removed }: Answer) -> Result<()> {
        let ledger = self.case.ledger(self.purpose);
        if let Some(count) = published {
            ensure!(count == 1, "the queue took {count} messages");
        }
        if let Some(body) = delivered {
            self.id = ledger.receive(body.as_deref(), &mut self.body)?;
        }
        if let Some(count) = removed {
            ensure!(
                count == 1,
                "the acknowledgement of message {} affected {count} messages",
                self.id
            );
            ledger.complete(self.id);
        }
        Ok(())
    }
}
