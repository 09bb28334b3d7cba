//! A series case and its clients.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;

use super::oracle::Source;
use super::{Ask, Point, Query, Rows, SeriesClient, SeriesStore};
use crate::measure::{Client, ClientPool, Happened, Progress, Purpose, WriteOutcomes};
use crate::model::{Parameters, QueryPlan, Readback, RecordCounts, foreign};
use crate::workload::case::QuestionOrder;
use crate::workload::readback::{ReadbackChecker, numbers_hash};
use crate::workload::shape::require_records;
use crate::workload::writer::{Writer, writer};
use crate::workload::{Case, Shape, Trial, Workload};

/// The first three in the order of `Ask`.
const KINDS: &[&str] = &["range", "latest", "window", "append"];

struct SeriesCase<S> {
    store: Arc<S>,
    parameters: Parameters,
    source: Source,
    /// None where the case appends.
    ask: Option<Ask>,
}

struct Worker<C> {
    client: C,
    source: Source,
    ask: Option<Ask>,
    order: QuestionOrder,
    operation: Operation,
}

#[derive(Clone, Copy)]
enum Operation {
    Append(Point),
    Query(Query),
}

enum Answer {
    Stored(u64),
    Rows(Rows),
}

fn ask(parameters: &Parameters) -> Result<Option<Ask>> {
    let kind = KINDS.iter().position(|kind| *kind == parameters.schedule);
    let kind = kind.with_context(|| format!("series has no case {}", parameters.schedule))?;
    Ok(Ask::ALL.get(kind).copied())
}

pub fn workload<S: SeriesStore>(store: S) -> Workload {
    Workload::new(store.storage(), store, SeriesCase::new, canary::<S>)
}

pub fn shape(parameters: &Parameters) -> Result<Shape> {
    require_records("series", parameters.records, 1)?;
    let added = if ask(parameters)?.is_none() { parameters.operations } else { 0 };
    let records = RecordCounts::growing(parameters.records, added);
    Ok(Shape { record_bytes: 32, ..Shape::new(KINDS, parameters, records) })
}

async fn canary<S: SeriesStore>(store: &S, namespace: &str) -> Result<Box<dyn Writer>> {
    store.load(namespace, std::iter::empty()).await?;
    let mut client = store.connect(namespace).await?;
    Ok(writer(async move |id, _| client.append(Source::new(0, 1).point(id as i64)).await))
}

impl<S: SeriesStore> SeriesCase<S> {
    async fn new(store: Arc<S>, parameters: &Parameters, _: &Progress) -> Result<Self> {
        let source = Source::new(parameters.seed, parameters.records);
        Ok(SeriesCase { store, parameters: parameters.clone(), source, ask: ask(parameters)? })
    }
}

#[async_trait(?Send)]
impl<S: SeriesStore> Case for SeriesCase<S> {
    async fn load(&self, at: &Trial) -> Result<()> {
        let points = (1..=self.source.loaded).map(|id| self.source.point(id));
        self.store.load(&at.namespace, points.inspect(|_| at.progress.advance())).await
    }

    async fn connect(self: Arc<Self>, at: &Trial) -> Result<ClientPool> {
        let SeriesCase { source, ask, .. } = *self;
        let questions = QuestionOrder::questions(self.parameters.operations);
        let order = QuestionOrder::new(questions, self.parameters.seed, at);
        let open = async move |at: &Trial| {
            let client = self.store.connect(&at.namespace).await?;
            Ok(Worker { client, source, ask, order, operation: Operation::Append(source.point(1)) })
        };
        at.connect(S::BLOCKING, open).await
    }

    fn kind(&self, _: &Trial, _: u64) -> usize {
        self.ask.map_or(KINDS.len() - 1, |ask| ask as usize)
    }

    async fn readback(&self, at: &Trial, copy: usize, writes: &WriteOutcomes) -> Result<Readback> {
        let numbers = |point: Point| [point.series, point.time, point.value];
        let expected = |id: u64| numbers(self.source.point(id as i64));
        let loaded = self.parameters.records;
        let allowed = |id: u64| {
            let stored =
                id.checked_sub(loaded + 1).map_or(Happened::Yes, |number| writes.of(number));
            stored.states(None, Some(numbers_hash(id, &expected(id))))
        };
        let highest = loaded + if self.ask.is_none() { writes.end() } else { 0 };
        let mut checker = ReadbackChecker::new("point", highest, &at.progress);
        let visit = |point: Point| {
            let id = point.id as u64;
            let difference = || format!("is {}, not {:?}", quoted(numbers(point)), expected(id));
            checker.visit(id, Ok(numbers_hash(id, &numbers(point))), allowed, difference);
        };
        self.store.scan(&at.namespace, copy, visit).await?;
        Ok(checker.finish(allowed).await)
    }

    async fn plans(&self, at: &Trial) -> Result<BTreeMap<String, QueryPlan>> {
        let Some(ask) = self.ask else { return Ok(BTreeMap::new()) };
        let plan = self.store.explain(&at.namespace, self.source.query(ask, 0)).await?;
        Ok(plan.map(|plan| (KINDS[ask as usize].into(), plan)).into_iter().collect())
    }
}

impl<C: SeriesClient> Client for Worker<C> {
    type Answer = Answer;

    fn prepare(&mut self, purpose: Purpose, number: u64) -> usize {
        if self.ask.is_none() && purpose == Purpose::Measure {
            self.operation =
                Operation::Append(self.source.point(self.source.loaded + 1 + number as i64));
            return KINDS.len() - 1;
        }
        // An append cannot be undone everywhere, so its warm-up only reads.
        let ask = self.ask.unwrap_or(Ask::Latest);
        self.operation = Operation::Query(self.source.query(ask, self.order.question(number)));
        ask as usize
    }

    async fn send(&mut self) -> Result<Answer> {
        match self.operation {
            Operation::Append(point) => self.client.append(point).await.map(Answer::Stored),
            Operation::Query(query) => self.client.query(query).await.map(Answer::Rows),
        }
    }

    fn check(&mut self, answer: Answer) -> Result<()> {
        match (self.operation, answer) {
            (Operation::Append(Point { id, .. }), Answer::Stored(count)) => {
                ensure!(count == 1, "the append of point {id} stored {count} points");
                Ok(())
            }
            (Operation::Query(query), Answer::Rows(found)) => {
                compare(&found, &self.source.answer(query))
                    .with_context(|| format!("series {}", query.series))
            }
            _ => unreachable!("an answer is of its operation's kind"),
        }
    }
}

fn quoted(found: impl Debug) -> String {
    foreign(format!("{found:?}"))
}

fn compare(found: &Rows, expected: &Rows) -> Result<()> {
    fn rows<T: PartialEq + Debug>(found: &[T], expected: &[T]) -> Result<()> {
        let same = found.iter().zip(expected).take_while(|(a, b)| a == b).count();
        match (found.get(same), expected.get(same)) {
            (Some(found), Some(expected)) => {
                bail!("it gave {} in the place of {expected:?}", quoted(found))
            }
            (None, Some(missing)) => bail!("it left out {missing:?}"),
            (Some(extra), None) => bail!("it added {}", quoted(extra)),
            (None, None) => Ok(()),
        }
    }
    match (found, expected) {
        (Rows::Points(found), Rows::Points(expected)) => rows(found, expected),
        (Rows::Windows(found), Rows::Windows(expected)) => rows(found, expected),
        _ => bail!("it gave another kind of rows"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::revealed;

    #[test]
    fn a_dropped_added_or_misplaced_point_is_named() {
        let rows =
            |ids: &[i64]| Rows::Points(ids.iter().map(|id| Source::new(7, 1).point(*id)).collect());
        let said = |ids| {
            compare(&rows(ids), &rows(&[1, 2, 3])).map_err(|error| revealed(&error.to_string()))
        };
        assert_eq!(said(&[1, 2, 3]), Ok(()));
        assert!(said(&[1, 2]).unwrap_err().starts_with("it left out Point { id: 3,"));
        assert!(said(&[1, 2, 3, 3]).unwrap_err().starts_with("it added Point { id: 3,"));
        assert!(said(&[1, 3, 2]).unwrap_err().contains("in the place of Point { id: 2,"));
    }
}
