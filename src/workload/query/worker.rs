//! A client that also queries. Operations on a record are left to the document worker.

use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::oracle::{Oracle, Question};
use super::{QueryClient, Rows};
use crate::measure::{Client, Purpose};
use crate::workload::doc::mix::{FIRST_VERSION, Kind};
use crate::workload::doc::schedule::Schedule;
use crate::workload::doc::worker as doc;

pub struct Worker<C> {
    documents: doc::Worker<C>,
    oracle: Arc<Oracle>,
    question: Option<Question>,
}

pub enum Answer<F> {
    Document(doc::Answer<F>),
    Rows(Rows<F>),
}

impl<C> Worker<C> {
    pub fn new(client: C, schedule: Schedule, oracle: Arc<Oracle>) -> Self {
        Worker { documents: doc::Worker::new(client, schedule), oracle, question: None }
    }
}

impl<C: QueryClient> Client for Worker<C> {
    type Answer = Answer<C::Found>;

    fn prepare(&mut self, purpose: Purpose, number: u64) -> usize {
        self.question = None;
        let schedule = &self.documents.schedule;
        let (kind, which, version) = match purpose {
            Purpose::Rehearse => return self.documents.prepare(purpose, number),
            Purpose::Measure => schedule.operation(number),
            // The queries that follow the measured ones, so that no answer is cached for those.
            Purpose::Warm => {
                let asks = schedule.mix.asks;
                (asks[number as usize % asks.len()], schedule.operations + number, FIRST_VERSION)
            }
        };
        if matches!(kind, Kind::Read | Kind::Create | Kind::Update | Kind::Delete) {
            return self.documents.aim((kind, which, version));
        }
        self.question = Some(self.oracle.question(kind, which));
        kind as usize
    }

    async fn send(&mut self) -> Result<Self::Answer> {
        let Some(Question { query, .. }) = &self.question else {
            return self.documents.send().await.map(Answer::Document);
        };
        let rows = self.documents.client.query(query).await;
        rows.map(Answer::Rows).with_context(|| format!("{query:?}"))
    }

    fn check(&mut self, answer: Self::Answer) -> Result<()> {
        let (rows, question) = match (answer, &self.question) {
            (Answer::Document(answer), _) => return self.documents.check(answer),
            (Answer::Rows(rows), Some(question)) => (rows, question),
            (Answer::Rows(_), None) => bail!("no query was made"),
        };
        let judge = || match &rows {
            Rows::Groups(groups) => self.oracle.check_groups(question, groups),
            Rows::Records(found) => {
                let found = found.iter().map(C::fields).collect::<Result<Vec<_>>>()?;
                self.oracle.check_records(question, &found)
            }
        };
        judge().with_context(|| format!("{:?}", question.query))
    }
}
