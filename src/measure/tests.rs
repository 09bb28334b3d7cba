//! The loop against a client that misbehaves on demand, as no real server will.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tokio_util::sync::CancellationToken;

use super::tally::{Outcome, Tally};
use super::*;
use crate::judge::{derive_figures, histogram};
use crate::model::{Outcomes, Parameters, Profile, Repetition};

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    Error,
    WrongAnswer,
    Hang,
    Block,
    Slow,
    Panic,
}

/// Commits its fault on operation 10.
#[derive(Clone, Copy)]
struct Scripted(Fault, u64);

impl Client for Scripted {
    type Answer = u64;

    fn prepare(&mut self, _: Purpose, number: u64) -> usize {
        self.1 = number;
        0
    }

    async fn send(&mut self) -> Result<u64> {
        tokio::task::yield_now().await;
        match self.0 {
            _ if self.1 != 10 => {}
            Fault::None => {}
            Fault::Error => bail!("refused"),
            Fault::WrongAnswer => return Ok(0),
            Fault::Hang => std::future::pending().await,
            Fault::Block => std::thread::sleep(TIMEOUT * 2),
            Fault::Slow => tokio::time::sleep(SLOW).await,
            Fault::Panic => panic!("a broken driver"),
        }
        Ok(self.1)
    }

    fn check(&mut self, answer: u64) -> Result<()> {
        ensure!(answer == self.1, "wrong answer");
        Ok(())
    }
}

const TIMEOUT: Duration = Duration::from_millis(500);
const SLOW: Duration = Duration::from_secs(1);

fn stage(timeout: Duration) -> Stage {
    Stage::new(&["read"], 100, timeout)
}

async fn perform(
    fault: Fault,
    clients: u32,
    stage: Stage,
    progress: &Progress,
    stop: &CancellationToken,
) -> Result<(Repetition, Measured)> {
    let mut pool =
        ClientPool::connect(clients, 1, false, async move || Ok(Scripted(fault, 0))).await?;
    let mut record = Repetition::default();
    let measured = pool.run(stage, &mut record, progress, stop).await?;
    derive_figures(&mut record, &Parameters::new("random-read", Profile::Smoke, 1, 100))?;
    Ok((record, measured))
}

async fn run(fault: Fault, clients: u32, stage: Stage) -> Result<(Repetition, Measured)> {
    perform(fault, clients, stage, &Progress::new().0, &CancellationToken::new()).await
}

const TEN_OF_ELEVEN: Outcomes = Outcomes {
    attempted: 11,
    acknowledged: 10,
    failed: 0,
    cancelled: 0,
    unfinished: 0,
    rejected: 0,
};

fn said(measured: &Measured) -> Option<String> {
    measured.error.as_ref().map(|error| format!("{error:#}"))
}

#[tokio::test]
async fn every_operation_is_counted_once_with_all_clients_in_flight() {
    let (record, measured) = run(Fault::None, 7, stage(TIMEOUT)).await.unwrap();
    let all = Outcomes { attempted: 100, acknowledged: 100, ..Outcomes::default() };
    assert_eq!(record.operations["read"].outcomes, all);
    assert_eq!(record.timeline.as_ref().unwrap().acknowledged.iter().sum::<u64>(), 100);
    assert_eq!((record.clients.peak_in_flight, said(&measured)), (Some(7), None));
}

#[tokio::test]
async fn errors_and_wrong_answers_fail_and_give_no_latency() {
    for (fault, error) in [(Fault::Error, "refused"), (Fault::WrongAnswer, "wrong answer")] {
        let (record, measured) = run(fault, 1, stage(TIMEOUT)).await.unwrap();
        let read = &record.operations["read"];
        assert_eq!(read.outcomes, Outcomes { failed: 1, ..TEN_OF_ELEVEN });
        assert_eq!(histogram::decode(&read.histogram).unwrap().len(), 10);
        let happened = [9, 10, 11].map(|number| measured.writes.of(number));
        assert_eq!(happened, [Happened::Yes, Happened::Maybe, Happened::No]);
        assert_eq!(said(&measured), Some(format!("read failed: {error}")));
    }
}

#[tokio::test]
async fn a_late_or_absent_answer_is_unfinished() {
    for fault in [Fault::Hang, Fault::Block] {
        let (record, _) = run(fault, 1, stage(TIMEOUT)).await.unwrap();
        assert_eq!(record.operations["read"].outcomes, Outcomes { unfinished: 1, ..TEN_OF_ELEVEN });
    }
}

#[tokio::test]
async fn a_panic_in_a_driver_is_an_error() {
    assert!(run(Fault::Panic, 1, stage(TIMEOUT)).await.is_err());
}

#[tokio::test]
async fn what_is_in_flight_at_a_stop_is_cancelled() {
    let progress = Progress::new().0;
    let stop = CancellationToken::new();
    let stopper = async {
        while progress.read().completed < 10 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
        stop.cancel();
    };
    let running = perform(Fault::Hang, 1, stage(LONG), &progress, &stop);
    let (measured, ()) = tokio::join!(running, stopper);
    assert_eq!(
        measured.unwrap().0.operations["read"].outcomes,
        Outcomes { cancelled: 1, ..TEN_OF_ELEVEN }
    );
}

#[test]
fn a_latency_beyond_the_histogram_is_a_failure() {
    let mut tally = Tally::new(&stage(LONG), Default::default());
    let long = Duration::from_secs(121);
    tally.attempt(0);
    assert!(!tally.settle(0, long, Outcome::Acknowledged(long)));
    assert!(tally.error.unwrap().1.root_cause().to_string().contains("overflows the histogram"));
}

/// 100 arrivals in a fifth of a second.
async fn open(
    fault: Fault,
    clients: u32,
    backlog: Duration,
    timeout: Duration,
) -> (Repetition, Measured) {
    let driven = Loop::Open(Pacing { rate: 500, backlog, planned: vec![100] });
    run(fault, clients, Stage { driven, ..stage(timeout) }).await.unwrap()
}

const LONG: Duration = Duration::from_secs(60);

#[tokio::test]
async fn arrivals_behind_a_slow_answer_count_their_wait_and_not_as_lag() {
    let (record, measured) = open(Fault::Slow, 1, LONG, LONG).await;
    let read = &record.operations["read"];
    let arrivals = record.open.clone().unwrap();
    assert_eq!(
        read.outcomes,
        Outcomes { attempted: 100, acknowledged: 100, ..Outcomes::default() }
    );
    assert!(read.latency_us.as_ref().unwrap().p50 > 800_000);
    assert!(arrivals.service_us.unwrap().p50 < 400_000 && arrivals.lag_us.unwrap().p50 < 400_000);
    assert_eq!(measured.writes.count(Happened::Yes), 100);
}

#[tokio::test]
async fn arrivals_beyond_the_backlog_are_rejected() {
    let (record, measured) = open(Fault::Slow, 1, SLOW * 3 / 4, LONG).await;
    let outcomes = Outcomes { attempted: 100, acknowledged: 11, rejected: 89, ..TEN_OF_ELEVEN };
    assert_eq!((record.operations["read"].outcomes, said(&measured)), (outcomes, None));
    assert_eq!([10, 11].map(|number| measured.writes.of(number)), [Happened::Yes, Happened::No]);
}

#[tokio::test]
async fn an_unanswered_arrival_is_unknown_and_the_other_clients_go_on() {
    let (record, measured) = open(Fault::Hang, 2, LONG, SLOW).await;
    let outcomes = Outcomes { attempted: 100, acknowledged: 99, unfinished: 1, ..TEN_OF_ELEVEN };
    assert_eq!((record.operations["read"].outcomes, said(&measured)), (outcomes, None));
    assert_eq!(measured.writes.of(10), Happened::Maybe);
}

#[tokio::test]
async fn a_wrong_answer_ends_an_open_loop_with_every_arrival_counted() {
    let (record, measured) = open(Fault::WrongAnswer, 1, LONG, LONG).await;
    let outcomes = Outcomes { attempted: 100, failed: 1, cancelled: 89, ..TEN_OF_ELEVEN };
    assert_eq!(record.operations["read"].outcomes, outcomes);
    assert_eq!(said(&measured).as_deref(), Some("read failed: wrong answer"));
}

#[tokio::test]
async fn a_timed_client_ends_its_group_and_an_open_loop_keeps_a_group_in_order() {
    let split = Split::Interleaved { group: 7 };
    let driven = Loop::Timed(Duration::from_millis(5));
    let timed = Stage { operations: u64::MAX, split, driven, ..stage(LONG) };
    let (_, Measured { writes, .. }) = run(Fault::None, 3, timed).await.unwrap();
    let done = [0, 1, 2].map(|client| writes.of_client(client).acknowledged);
    assert!(done.iter().all(|count| *count > 0 && count % 7 == 0), "{done:?}");

    let driven = Loop::Open(Pacing { rate: 500, backlog: LONG, planned: vec![100] });
    let (_, open) = run(Fault::Hang, 3, Stage { split, driven, ..stage(SLOW) }).await.unwrap();
    let unsent = (0..100).filter(|number| open.writes.of(*number) == Happened::No);
    assert!(unsent.eq(11..14));
}
