//! The client threads of one repetition. They connect once, then run stage after stage.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use rustix::time::{ClockId, clock_gettime};
use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::lost_time::{Watch, waited_seconds};
use super::progress::Counter;
use super::round::Round;
use super::tally::Tally;
use super::{Client, Progress, Settled, Stage, WriteOutcomes, closed_loop, open_loop};
use crate::model::Repetition;

/// How long a cancelled stage waits for a thread that is stuck inside a blocking driver.
const ABORT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct ClientPool {
    clients: u32,
    blocking: bool,
    threads: Vec<mpsc::UnboundedSender<Request>>,
    abort: CancellationToken,
    /// Ends a stage once what is in flight has ended.
    pub finish: CancellationToken,
    /// Nothing is ever sent: it closes when the last thread has closed its connections.
    gone: mpsc::Receiver<()>,
    _abort_on_drop: DropGuard,
}

/// What a stage came to, besides what it recorded.
pub struct Measured {
    pub writes: WriteOutcomes,
    /// Of a tolerant stage.
    pub silences: Vec<[f64; 2]>,
    /// The earliest operation that went wrong.
    pub error: Option<anyhow::Error>,
}

/// A client in its loops. Only those are compiled for each type of client.
#[async_trait(?Send)]
trait Driver {
    async fn drive(
        &mut self,
        id: u32,
        slot: usize,
        round: &Round,
        tally: &RefCell<Tally>,
    ) -> Result<()>;
}

#[async_trait(?Send)]
impl<C: Client> Driver for C {
    async fn drive(
        &mut self,
        id: u32,
        slot: usize,
        round: &Round,
        tally: &RefCell<Tally>,
    ) -> Result<()> {
        match round.stage.pacing() {
            Some(pacing) => open_loop::drive(self, pacing, round, tally).await?,
            None => closed_loop::drive(self, id, slot, round, tally).await,
        }
        Ok(())
    }
}

type Connect = dyn Fn() -> LocalBoxFuture<'static, Result<Box<dyn Driver>>> + Send + Sync;
type Request = (Arc<Round>, Counter, oneshot::Sender<Result<Report>>);

struct Report {
    tally: Tally,
    cpu_seconds: f64,
    /// For a CPU.
    waited_seconds: f64,
}

impl ClientPool {
    /// Returns when `open` has made every client, each on the thread that will drive it. Threads
    /// inherit the caller's CPU set. A client whose `send` is `blocking` gets one of its own.
    pub async fn connect<C: Client>(
        clients: u32,
        cpus: usize,
        blocking: bool,
        open: impl AsyncFn() -> Result<C> + Send + Sync + 'static,
    ) -> Result<ClientPool> {
        let open = Arc::new(open);
        let connect = move || {
            let open = open.clone();
            async move { Ok(Box::new(open().await?) as Box<dyn Driver>) }.boxed_local()
        };
        ClientPool::start(clients, cpus, blocking, Arc::new(connect)).await
    }

    async fn start(
        clients: u32,
        cpus: usize,
        blocking: bool,
        connect: Arc<Connect>,
    ) -> Result<ClientPool> {
        let count = if blocking { clients } else { clients.min(cpus as u32) };
        let abort = CancellationToken::new();
        let (alive, gone) = mpsc::channel(1);
        let _abort_on_drop = abort.clone().drop_guard();
        let mut threads = Vec::new();
        let mut connected = Vec::new();
        for first in 0..count {
            let (requests, inbox) = mpsc::unbounded_channel();
            let (ready, is_ready) = oneshot::channel();
            let ids = (first..clients).step_by(count as usize).collect();
            let connect = connect.clone();
            let abort = abort.clone();
            let alive = alive.clone();
            let thread = move || {
                work(&*connect, blocking, ids, ready, inbox, &abort);
                drop(alive);
            };
            std::thread::Builder::new().spawn(thread).context("cannot start a client thread")?;
            threads.push(requests);
            connected.push(is_ready);
        }
        for ready in connected {
            ready.await.context("a client thread died")??;
        }
        let finish = CancellationToken::new();
        Ok(ClientPool { clients, blocking, threads, abort, finish, gone, _abort_on_drop })
    }

    /// Releases all clients at once. On `stop`, what is in flight is counted as cancelled.
    pub async fn run(
        &mut self,
        stage: Stage,
        record: &mut Repetition,
        progress: &Progress,
        stop: &CancellationToken,
    ) -> Result<Measured> {
        let mut tally = Tally::new(&stage, Counter::default());
        let watch = Watch::start();
        let runner_before = cpu_seconds(ClockId::ProcessCPUTime);
        let round = Arc::new(Round::start(stage, self.clients, self.blocking));
        let mut reports = Vec::new();
        for thread in &self.threads {
            let (reply, report) = oneshot::channel();
            // A dead thread shows below, as a report that never comes.
            let _ = thread.send((round.clone(), progress.counter(), reply));
            reports.push(report);
        }
        let mut of_threads = Vec::new();
        let mut waited = 0.0;
        let collect = async {
            for report in reports {
                let report: Report = report.await.context("a client thread died")??;
                tally.merge(report.tally);
                of_threads.push(report.cpu_seconds);
                waited = report.waited_seconds.max(waited);
            }
            anyhow::Ok(())
        };
        let abort = async {
            if stop.run_until_cancelled(self.finish.cancelled()).await.is_some() {
                round.closed.store(true, Relaxed);
                stop.cancelled().await;
            }
            round.closed.store(true, Relaxed);
            self.abort.cancel();
            tokio::time::sleep(ABORT_TIMEOUT).await;
        };
        tokio::select! {
            collected = collect => collected.inspect_err(|_| round.closed.store(true, Relaxed))?,
            () = abort => anyhow::bail!("a client did not stop in time to be counted"),
            never = watch.keep_beating() => match never {},
        }
        let runner_cpu_seconds = cpu_seconds(ClockId::ProcessCPUTime) - runner_before;
        let stage = &round.stage;
        if let Some(pacing) = stage.pacing() {
            tally.turn_away(&pacing.planned, round.closed.load(Relaxed));
            // The last arrival has its share of the time too, or the rate would seem exceeded.
            if !tally.was_cut_short() {
                tally.elapsed = tally.elapsed.max(pacing.due(stage.operations));
            }
        }
        let clients = &mut record.clients;
        clients.peak_in_flight = Some(round.peak_in_flight());
        clients.threads = Some(of_threads.len() as u32);
        clients.cpu_seconds = Some(of_threads.iter().sum());
        clients.busiest_thread_cpu_seconds = of_threads.into_iter().reduce(f64::max);
        clients.runner_cpu_seconds = Some(runner_cpu_seconds);
        clients.lost = Some(watch.finish(waited, runner_cpu_seconds));
        let error = tally.error.take().map(|(_, error)| error);
        Ok(Measured { writes: tally.record(stage, record), silences: round.silences(), error })
    }

    /// Closes every connection and waits for the threads to end.
    pub async fn disconnect(mut self) {
        self.threads.clear();
        self.gone.recv().await;
    }
}

/// The life of one thread, whose clients are `ids`.
fn work(
    connect: &Connect,
    blocking: bool,
    ids: Vec<u32>,
    ready: oneshot::Sender<Result<()>>,
    mut inbox: mpsc::UnboundedReceiver<Request>,
    abort: &CancellationToken,
) {
    let mut builder = Builder::new_current_thread();
    if !blocking {
        builder.enable_io();
    }
    let runtime = match builder.enable_time().build_local(LocalOptions::default()) {
        Ok(runtime) => runtime,
        Err(error) => return drop(ready.send(Err(error.into()))),
    };
    runtime.block_on(async {
        let mut clients = Vec::new();
        for id in ids {
            match abort.run_until_cancelled(connect()).await {
                Some(Ok(client)) => clients.push((id, client)),
                Some(Err(error)) => {
                    let error = error.context(format!("client {} was not admitted", id + 1));
                    return drop(ready.send(Err(error)));
                }
                None => return,
            }
        }
        let _ = ready.send(Ok(()));
        while let Some((round, counter, reply)) = inbox.recv().await {
            let _ = reply.send(perform(&mut clients, round, counter, abort).await);
        }
    });
}

async fn perform(
    clients: &mut Vec<(u32, Box<dyn Driver>)>,
    round: Arc<Round>,
    counter: Counter,
    abort: &CancellationToken,
) -> Result<Report> {
    let waited_before = waited_seconds();
    let cpu_before = cpu_seconds(ClockId::ThreadCPUTime);
    let mut tally = Tally::new(&round.stage, counter);
    tally.settled.extend(clients.iter().map(|(id, _)| (*id, Settled::default())));
    let tally = Rc::new(RefCell::new(tally));
    let mut tasks = JoinSet::new();
    for (slot, (id, mut client)) in clients.drain(..).enumerate() {
        let round = round.clone();
        let tally = tally.clone();
        tasks.spawn_local(async move {
            client.drive(id, slot, &round, &tally).await?;
            anyhow::Ok((id, client))
        });
    }
    let finish = async {
        while let Some(task) = tasks.join_next().await {
            // A panic in a driver ends the thread, which fails the case.
            clients.push(task.expect("a client panicked").context("a client's timer failed")?);
        }
        anyhow::Ok(())
    };
    if abort.run_until_cancelled(finish).await.transpose()?.is_none() {
        tasks.shutdown().await;
        tally.borrow_mut().cancel(round.started.elapsed());
    }
    let cpu_seconds = cpu_seconds(ClockId::ThreadCPUTime) - cpu_before;
    Ok(Report {
        tally: tally.replace(Tally::new(&round.stage, Counter::default())),
        cpu_seconds,
        waited_seconds: waited_seconds() - waited_before,
    })
}

fn cpu_seconds(clock: ClockId) -> f64 {
    let time = clock_gettime(clock);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}
