use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::case::YcsbCase;
use super::worker::Worker;
use super::*;
use crate::measure::{Client, Progress, Purpose};
use crate::model::{Parameters, Profile};

/// Notes what it is asked, and holds nothing.
#[derive(Clone, Default)]
struct Calls(Arc<Mutex<Vec<&'static str>>>);

impl Calls {
    fn note<T>(&self, call: &'static str, answer: T) -> Result<T> {
        self.0.lock().unwrap().push(call);
        Ok(answer)
    }

    fn take(&self) -> Vec<&'static str> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

impl RowClient for Calls {
    fn encode(&mut self, _: &Row) {
        self.note("encode", ()).unwrap();
    }

    async fn get(&mut self, _: &str, _: Option<&str>) -> Result<Found> {
        let later = self.clone();
        self.note("get", Box::new(move || later.note("decode", None)))
    }

    async fn set(&mut self, _: &str, _: &Row) -> Result<u64> {
        self.note("set", 1)
    }

    async fn add(&mut self, _: &str, _: &Row) -> Result<u64> {
        unreachable!()
    }

    async fn erase(&mut self, _: &str) -> Result<u64> {
        unreachable!()
    }

    async fn range(&mut self, _: &str, _: u64, _: Option<&str>) -> Result<Scanned> {
        unreachable!()
    }
}

/// Only `send` is timed.
#[tokio::test]
async fn rows_are_encoded_before_the_clock_starts_and_decoded_after_it_stops() {
    let mix = "readproportion=0\nupdateproportion=0\nreadmodifywriteproportion=1";
    let ycsb = Some(Properties::of(pairs(mix)).unwrap().work);
    let parameters = Parameters { ycsb, ..Parameters::new("f", Profile::Smoke, 5, 1) };
    let calls = Calls::default();
    let (progress, _changes) = Progress::new();
    let case = YcsbCase::new(Arc::new(()), &parameters, &progress).await.unwrap();
    let mut worker = Worker::new(calls.clone(), case.oracle, 1);

    worker.prepare(Purpose::Measure, 0);
    assert_eq!(calls.take(), ["encode"]);
    let answer = worker.send().await.unwrap();
    assert_eq!(calls.take(), ["get", "set"]);
    assert_eq!(worker.check(answer).unwrap_err().root_cause().to_string(), "is missing");
    assert_eq!(calls.take(), ["decode"]);
}
