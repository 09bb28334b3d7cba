//! One repetition under a fault: clients write throughout, and then every node is read back.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::FutureExt;
use tokio::time::{sleep, timeout};

use super::repetition::{conclude, count_clients};
use super::survivors::Survivors;
use crate::deploy::{Deployed, Inconclusive};
use crate::judge::check_readback;
use crate::measure::Happened;
use crate::model::*;
use crate::runtime::node_name;
use crate::workload::fault::Writes;
use crate::workload::shape;

/// For one look at whether the nodes are back, which may hang on one that is not.
const LOOK: Duration = Duration::from_secs(5);
/// A server that has just started may be slow, and a power cut after fewer writes would say little.
const LEAST_WRITES: u64 = 100;

/// The control times nothing, and must not fail a server for being slow to let its clients in again.
const CONTROL_WRITE_SECONDS: u64 = 10;

/// What a fault is made for.
#[derive(Clone, Copy)]
pub enum Occasion {
    Repetition(u32),
    /// It shows as no phase of its own, and ends as soon as writes resume.
    Control,
}

struct FaultRun<'a> {
    deployed: &'a Deployed<'a>,
    kind: FaultKind,
    leader: usize,
    /// The nodes that the fault hits.
    hit: Vec<usize>,
    /// Whether the others are to take writes while the leader is away.
    fails_over: bool,
    /// Before the fault, and at least during it.
    stretch: Duration,
    /// After the recovery.
    last_stretch: Duration,
    writes: &'a Writes,
}

/// A fault, as far as it got.
struct Made {
    fault: Fault,
    /// How many writes were sent before it held.
    sent: u64,
    /// The ids of those that were acknowledged before a power cut.
    before_cut: Vec<u64>,
    /// The requests to write that reached the disks meanwhile.
    disk_writes: u64,
}

/// Leaves in `record` as much as was seen, and fails unless nothing was lost.
pub async fn run(
    deployed: &Deployed<'_>,
    cell: &CellRecord,
    kind: FaultKind,
    occasion: Occasion,
    result: &mut CaseResult,
    record: &mut Repetition,
) -> Result<()> {
    result.not_applicable = vec![Phase::Oracle, Phase::Index, Phase::Warmup, Phase::Cleanup];
    let outcome = write_through(deployed, cell, kind, occasion, &result.parameters, record).await;
    conclude(outcome, result, &result.parameters, record)
}

async fn write_through(
    deployed: &Deployed<'_>,
    cell: &CellRecord,
    kind: FaultKind,
    occasion: Occasion,
    parameters: &Parameters,
    record: &mut Repetition,
) -> Result<()> {
    let Cell { family, nodes: count } = cell.cell;
    let topology = deployed.database.topology();
    let leader = if count > 1 { deployed.observe().await?.leader()? } else { 0 };
    let order: Vec<usize> = (0..count).map(|place| (leader + place) % count).collect();
    let through = order.iter().map(|node| deployed.through(*node));
    let through = through.collect::<Result<Vec<_>>>()?;
    let nodes = through.iter().map(|workload| workload.fault_node.clone());
    let nodes = nodes.collect::<Option<Vec<_>>>().context("the family cannot write")?;
    let guarantee = cell.guarantees.as_ref().context("no guarantee")?;
    let seconds = INVENTORY.family(family).sizes[&parameters.profile].seconds;
    let stretch = Duration::from_secs(seconds.unwrap_or_default());
    let (number, namespace, last_stretch) = match occasion {
        Occasion::Repetition(number) => (number, None, stretch),
        // The measured servers count their namespaces from 1.
        Occasion::Control => (0, Some(deployed.run.namespace_prefix() + "0"), Duration::ZERO),
    };
    let enter = |phase| {
        if let Occasion::Repetition(number) = occasion {
            deployed.run.progress.enter(phase, number, None);
        }
    };

    let at = deployed.trial(number, parameters.clients, namespace.as_deref());
    enter(Phase::Load);
    deployed.step(nodes[0].create(&at.namespace)).await?;
    let leaders = if topology.is_some_and(|nodes| nodes.elects()) { count } else { 1 };
    let writes = &Writes::new(parameters.seed, &at.namespace, nodes[..leaders].into());
    let shared = writes.clone();
    let mut pool = deployed.step(at.connect(false, async move |_| shared.client().await)).await?;
    record.clients.requested = parameters.clients;
    count_clients(deployed, &through[0], &at, record).await?;
    deployed.deployment.sync_disks()?;

    let hit: Vec<usize> = match kind {
        FaultKind::KillAll => (0..count).collect(),
        // The leader last, or the others would have time to flush what they have confirmed too soon.
        FaultKind::PowerCut => order.iter().copied().rev().collect(),
        FaultKind::KillFollower => vec![order[count - 1]],
        FaultKind::KillLeader | FaultKind::Partition | FaultKind::LoseLeaderDisk => vec![leader],
    };
    let fails_over =
        hit == [leader] && leaders > 1 && guarantee.write != WriteGuarantee::FlushedOnAll;
    let fault_run =
        FaultRun { deployed, kind, leader, hit, fails_over, stretch, last_stretch, writes };

    enter(Phase::Measure);
    let mut stage = shape(family, parameters)?.stage;
    if let Occasion::Control = occasion {
        stage.timeout = deployed.allowing(CONTROL_WRITE_SECONDS);
    }
    let mut made = None;
    let finish = pool.finish.clone().drop_guard();
    let play = async {
        let _finish = finish;
        let played = deployed.stop.run_until_cancelled(fault_run.play(Instant::now(), &mut made));
        played.await.context("stopped")?
    };
    let (measured, played) = tokio::join!(deployed.perform(&mut pool, stage, record), play);
    let silences = measured?.silences;
    record.fault = made.as_ref().map(|Made { fault, sent, .. }| Fault {
        silences,
        // The judge works out for how long.
        unavailable_seconds: writes.went_on_after(*sent).then_some(0.0),
        acknowledged: writes.count(Happened::Yes),
        unknown: writes.count(Happened::Maybe),
        ..fault.clone()
    });
    played?;
    deployed.step(pool.disconnect().map(Ok)).await?;

    enter(Phase::Verify);
    let started = Instant::now();
    let survivors = Survivors { deployed, writes, order: &order, nodes: &nodes };
    let readbacks = survivors.read_back(kind == FaultKind::LoseLeaderDisk).await;
    let mut readbacks = readbacks.context("the readback failed")?.into_iter();
    record.readback = readbacks.next();
    record.copies = (count > 1).then(|| readbacks.collect());
    let is_whole = record.final_readbacks().all(|copy| check_readback(copy).is_ok());
    if let Some((fault, made)) = record.fault.as_mut().zip(made)
        && kind == FaultKind::PowerCut
        && is_whole
    {
        made.check_disks(parameters.clients)?;
        if count > 1 {
            let counted = survivors.count_copies(cell, &made.before_cut).await;
            let counted = counted.context("the copies cannot be counted");
            fault.writes_by_copies = Some(counted.context(Inconclusive)?);
        }
    }
    record.seconds.verify = Some(started.elapsed().as_secs_f64());
    Ok(())
}

impl Made {
    /// A client waits for each answer, so no two of its writes can have been flushed together.
    fn check_disks(&self, clients: u32) -> Result<()> {
        let Made { before_cut, disk_writes, .. } = self;
        let acknowledged = before_cut.len() as u64;
        if *disk_writes >= acknowledged / u64::from(clients) {
            return Ok(());
        }
        let error = anyhow!(
            "{acknowledged} writes outlasted it, but the disks took only {disk_writes} requests; \
             the server must keep its data in its node's folder"
        );
        Err(error.context(Inconclusive))
    }
}

impl FaultRun<'_> {
    async fn play(&self, began: Instant, made: &mut Option<Made>) -> Result<()> {
        let FaultRun { deployed, kind, leader, writes, .. } = *self;
        let deployment = deployed.deployment;
        let limit = deployed.step_timeout();
        let disk_writes_before = deployment.disk_writes()?;
        sleep(self.stretch).await;
        if let Some(error) = writes.refusal() {
            bail!("a write failed before the fault: {error}");
        }
        ensure!(self.goes_on(0, limit).await, "no write was acknowledged before the fault");
        if kind == FaultKind::PowerCut {
            self.goes_on(LEAST_WRITES, LOOK).await;
        }
        if deployed.cell.cell.is_replicated() {
            let now = deployed.observe().await.context("before the fault")?.leader()?;
            ensure!(now == leader, "another node came to lead before the fault");
        }

        let mut nodes = Vec::from_iter(self.hit.iter().copied().map(node_name));
        nodes.sort();
        let at_seconds = began.elapsed().as_secs_f64();
        let hit = match kind {
            FaultKind::Partition => deployment.set_cut(leader, true).await,
            _ => deployment.kill(&self.hit).await,
        };
        hit.context("the fault cannot be made")?;
        let disk_writes = deployment.disk_writes()? - disk_writes_before;
        let mut before_cut = Vec::new();
        if kind == FaultKind::PowerCut {
            deployment.cut_power().await?;
            before_cut = writes.acknowledged();
        }
        let Made { fault, sent, .. } = made.insert(Made {
            fault: Fault { nodes, at_seconds, note: kind.note().into(), ..Fault::default() },
            sent: writes.sent(),
            before_cut,
            disk_writes,
        });
        // If no new leader takes writes, that shows as the time unavailable.
        let failed_over = self.fails_over
            && self.goes_on(*sent, Duration::from_secs(INVENTORY.fault.election_seconds)).await;
        match kind {
            FaultKind::KillAll | FaultKind::PowerCut => {}
            FaultKind::LoseLeaderDisk if !failed_over => return Ok(()),
            _ => sleep(self.stretch).await,
        }
        if kind == FaultKind::LoseLeaderDisk {
            return Ok(());
        }

        let undone = began.elapsed();
        fault.undone_seconds = Some(undone.as_secs_f64());
        let undo = match kind {
            FaultKind::Partition => deployment.set_cut(leader, false).await,
            _ => deployment.restart(&self.hit).await,
        };
        undo.context("the fault cannot be undone")?;
        let watch_again = async {
            // A look at a separate host, from before the fault, may still be on its way.
            if !deployed.run.setup.options.engines.is_empty() {
                sleep(LOOK).await;
            }
            deployment.watch_again(&self.hit);
            Ok(())
        };
        let recover = async {
            if let Some(topology) = deployed.database.topology() {
                let look = async || timeout(LOOK, topology.recovered(deployed.endpoints)).await?;
                deployed.until(limit, look).await.context("after the fault")?;
            }
            ensure!(
                self.goes_on(writes.sent(), limit).await,
                "no write was acknowledged after the fault"
            );
            fault.recovery_seconds = Some((began.elapsed() - undone).as_secs_f64());
            sleep(self.last_stretch).await;
            Ok(())
        };
        tokio::try_join!(recover, watch_again).map(drop)
    }

    async fn goes_on(&self, sent: u64, limit: Duration) -> bool {
        let wait = async {
            while !self.writes.went_on_after(sent) {
                sleep(Duration::from_millis(10)).await;
            }
        };
        timeout(limit, wait).await.is_ok()
    }
}
