//! One repetition under a fault: clients write throughout, and then every node is read back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures_util::FutureExt;
use futures_util::future::try_join_all;
use tokio::time::{sleep, timeout};

use super::repetition::{conclude, count_clients};
use crate::database::Topology;
use crate::deploy::Deployed;
use crate::measure::Happened;
use crate::model::*;
use crate::runtime::{Runtime, node_name};
use crate::workload::fault::{FaultNode, Writes};
use crate::workload::shape;

/// For one look at whether the nodes are back, which may hang on one that is not.
const LOOK: Duration = Duration::from_secs(5);

struct FaultRun<'a> {
    deployed: &'a Deployed<'a>,
    runtime: &'a dyn Runtime,
    topology: &'a dyn Topology,
    kind: FaultKind,
    /// All nodes, the leader first.
    order: Vec<usize>,
    /// Those that the fault hits.
    hit: Vec<usize>,
    /// Whether the others are to take writes while the leader is away.
    fails_over: bool,
    /// Before the fault, at least during it, and after it.
    stretch: Duration,
    writes: Writes,
}

/// Leaves in `record` as much as was seen, and fails unless nothing was lost.
pub async fn run(
    deployed: &Deployed<'_>,
    cell: &CellRecord,
    kind: FaultKind,
    number: u32,
    result: &mut CaseResult,
    record: &mut Repetition,
) -> Result<()> {
    result.not_applicable = vec![Phase::Oracle, Phase::Index, Phase::Warmup, Phase::Cleanup];
    let outcome = write_through(deployed, cell, kind, number, &result.parameters, record).await;
    conclude(outcome, result, &result.parameters, record)
}

async fn write_through(
    deployed: &Deployed<'_>,
    cell: &CellRecord,
    kind: FaultKind,
    number: u32,
    parameters: &Parameters,
    record: &mut Repetition,
) -> Result<()> {
    let Cell { family, nodes: count } = cell.cell;
    let servers = deployed.deployment.runtime.as_deref().zip(deployed.database.topology());
    let (runtime, topology) =
        servers.context("a server that dbassay did not start is never killed")?;
    let leader = deployed.observe().await?.leader()?;
    let order: Vec<usize> = (0..count).map(|place| (leader + place) % count).collect();
    let through = order.iter().map(|node| deployed.through(*node));
    let through = through.collect::<Result<Vec<_>>>()?;
    let nodes = through.iter().map(|workload| workload.fault_node.clone());
    let nodes = nodes.collect::<Option<Vec<_>>>().context("the family cannot write")?;
    let guarantee = cell.guarantees.as_ref().context("no guarantee")?;

    let at = deployed.trial(number, parameters.clients, None);
    at.progress.enter(Phase::Load, number, None);
    deployed.step(nodes[0].create(&at.namespace)).await?;
    let leaders = if topology.elects() { count } else { 1 };
    let writes = Writes::new(parameters.seed, &at.namespace, nodes[..leaders].into());
    let shared = writes.clone();
    let mut pool = deployed.step(at.connect(false, async move |_| shared.client().await)).await?;
    record.clients.requested = parameters.clients;
    count_clients(deployed, &through[0], &at, record).await?;

    let hit: Vec<usize> = match kind {
        FaultKind::KillAll => (0..count).collect(),
        FaultKind::KillFollower => vec![order[count - 1]],
        FaultKind::KillLeader | FaultKind::Partition | FaultKind::LoseLeaderDisk => vec![leader],
    };
    let fails_over =
        hit == [leader] && leaders > 1 && guarantee.write != WriteGuarantee::FlushedOnAll;
    let seconds = INVENTORY.family(family).sizes[&parameters.profile].seconds;
    let stretch = Duration::from_secs(seconds.unwrap_or_default());
    let fault_run =
        FaultRun { deployed, runtime, topology, kind, order, hit, fails_over, stretch, writes };

    at.progress.enter(Phase::Measure, number, None);
    let stage = shape(family, parameters)?.stage;
    let mut made = None;
    let finish = pool.finish.clone().drop_guard();
    let play = async {
        let _finish = finish;
        let played = deployed.stop.run_until_cancelled(fault_run.play(Instant::now(), &mut made));
        played.await.context("stopped")?
    };
    let (measured, played) = tokio::join!(deployed.perform(&mut pool, stage, record), play);
    let silences = measured?.silences;
    record.fault = made.map(|(fault, sent)| {
        let writes = &fault_run.writes;
        // The judge works out for how long.
        let unavailable_seconds = writes.went_on_after(sent).then_some(0.0);
        Fault {
            silences,
            unavailable_seconds,
            acknowledged: writes.count(Happened::Yes),
            unknown: writes.count(Happened::Maybe),
            ..fault
        }
    });
    played?;
    deployed.step(pool.disconnect().map(Ok)).await?;

    at.progress.enter(Phase::Verify, number, None);
    let started = Instant::now();
    let mut readbacks =
        fault_run.read_back(&nodes).await.context("the readback failed")?.into_iter();
    record.readback = readbacks.next();
    record.copies = (count > 1).then(|| readbacks.collect());
    record.seconds.verify = Some(started.elapsed().as_secs_f64());
    Ok(())
}

impl FaultRun<'_> {
    /// Leaves the fault as far as it got, with the number of writes that were sent before it held.
    async fn play(&self, began: Instant, made: &mut Option<(Fault, u64)>) -> Result<()> {
        let runtime = self.runtime;
        let cuts = self.kind == FaultKind::Partition;
        let limit = self.deployed.step_timeout();
        sleep(self.stretch).await;
        if let Some(error) = self.writes.refusal() {
            bail!("a write failed before the fault: {error}");
        }
        ensure!(self.goes_on(0, limit).await, "no write was acknowledged before the fault");
        let leader = self.deployed.observe().await.context("before the fault")?.leader()?;
        ensure!(leader == self.order[0], "another node came to lead before the fault");

        self.deployed.deployment.faulted.replace(self.hit.clone());
        let nodes = self.hit.iter().copied().map(node_name).collect();
        let at_seconds = began.elapsed().as_secs_f64();
        let hit = async |node: &usize| {
            if cuts { runtime.set_cut(*node, true).await } else { runtime.kill(*node).await }
        };
        try_join_all(self.hit.iter().map(hit)).await.context("the fault cannot be made")?;
        let fault = Fault { nodes, at_seconds, note: NO_POWER_CUT.into(), ..Fault::default() };
        let (fault, sent) = made.insert((fault, self.writes.sent()));
        // If no new leader takes writes, that shows as the time unavailable.
        let failed_over = self.fails_over
            && self.goes_on(*sent, Duration::from_secs(INVENTORY.fault.election_seconds)).await;
        match self.kind {
            FaultKind::KillAll => {}
            FaultKind::LoseLeaderDisk if !failed_over => return Ok(()),
            _ => sleep(self.stretch).await,
        }
        if self.kind == FaultKind::LoseLeaderDisk {
            return Ok(());
        }

        let undone = began.elapsed();
        fault.undone_seconds = Some(undone.as_secs_f64());
        let undo = async |node: &usize| {
            if cuts { runtime.set_cut(*node, false).await } else { runtime.restart(*node).await }
        };
        try_join_all(self.hit.iter().map(undo)).await.context("the fault cannot be undone")?;
        // Late enough that no look at a killed node is still on its way.
        let watch_again = async {
            sleep(LOOK).await;
            self.deployed.deployment.faulted.take();
            Ok(())
        };
        let look = async || timeout(LOOK, self.topology.recovered(self.deployed.endpoints)).await?;
        let recover = async {
            self.deployed.until(limit, look).await.context("after the fault")?;
            ensure!(
                self.goes_on(self.writes.sent(), limit).await,
                "no write was acknowledged after the fault"
            );
            fault.recovery_seconds = Some((began.elapsed() - undone).as_secs_f64());
            sleep(self.stretch).await;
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

    /// Each node must have every acknowledged write. Where the leader is gone, one of the others must.
    async fn read_back(&self, nodes: &[Arc<dyn FaultNode>]) -> Result<Vec<Readback>> {
        let is_gone = self.kind == FaultKind::LoseLeaderDisk;
        let drains = nodes[0].drains();
        let first = usize::from(is_gone);
        let last = nodes.len();
        let groups: Vec<_> = match (drains, is_gone) {
            (true, _) => std::iter::once(first..first + 1).collect(),
            (_, true) => std::iter::once(first..last).collect(),
            _ => (first..last).map(|node| node..node + 1).collect(),
        };
        let settle = Duration::from_secs(INVENTORY.fault.settle_seconds);
        let mut readbacks = Vec::new();
        for group in groups {
            let copy = Vec::from_iter(group.clone().map(|place| node_name(self.order[place])))
                .join(" and ");
            // A follower may still be applying what it has flushed, and has time while it gains.
            let mut deadline = Instant::now() + settle;
            let mut least = u64::MAX;
            let readback = loop {
                let is_last = drains
                    || last == 1
                    || Instant::now() > deadline
                    || self.deployed.stop.is_cancelled();
                let read = self.writes.read_back(&nodes[group.clone()], self.deployed.run.progress);
                match self.deployed.step(read).await {
                    found if is_last || found.as_ref().is_ok_and(|found| found.missing == 0) => {
                        break found?;
                    }
                    Ok(found) if found.missing < least => {
                        deadline = Instant::now() + settle;
                        least = found.missing;
                    }
                    _ => sleep(Duration::from_millis(250)).await,
                }
            };
            readbacks.push(Readback { copy, ..readback });
        }
        Ok(readbacks)
    }
}
