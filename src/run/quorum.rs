//! Admits a cell: the database is ready, and on three nodes a write needs a second one.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;
use tokio::time::timeout;

use super::bench::Bench;
use super::deployment::explain;
use super::{guarantee, tuning};
use crate::database::Site;
use crate::judge::may_replicate;
use crate::model::{CellRecord, INVENTORY, Member, QuorumControl, Role};
use crate::runtime::{Runtime, node_name};

const UNREPLICATED: &str =
    "a write was acknowledged while both followers were frozen, so replication is asynchronous";

pub async fn admit(bench: &Bench<'_>, record: &mut CellRecord) -> Result<()> {
    bench.ready(bench.patience()).await?;
    let observed = bench.observe().await?;
    let members = observed.members.clone();
    *record = guarantee::confirm(record, observed)?;
    record.membership = Some(published(bench, &members));
    tuning::read_back(bench, record).await?;
    if let Some(runtime) = bench.deployment.runtime.as_ref().filter(|_| record.hosts.is_empty()) {
        record.hosts = bench.step(runtime.hosts().map(Ok)).await?;
    }
    if !record.cell.is_replicated() {
        explain(record, &["quorum_control", "repetitions.copies"], "an rf1 cell asks for one copy");
        return Ok(());
    }
    let cell = record.cell.clone();
    ensure!(
        members.len() == cell.nodes,
        "{cell} needs {} nodes, and the server reports {}",
        cell.nodes,
        members.len()
    );
    if bench.workload.copies().len() < cell.nodes {
        explain(
            record,
            &["repetitions.copies"],
            "--url does not name every follower, so not all were read back",
        );
    }
    match &bench.deployment.runtime {
        Some(runtime) => control(bench, runtime.as_ref(), &members, record).await?,
        None => explain(
            record,
            &["quorum_control"],
            "a server that dbassay did not start is never frozen",
        ),
    }
    // A fault goes on, to show what a weaker guarantee loses.
    if cell.is_fault() { Ok(()) } else { judge(record) }
}

/// Fails unless a cell of three nodes has shown that its writes need two.
pub fn judge(record: &CellRecord) -> Result<()> {
    let (cell, guarantees) = (&record.cell, record.guarantees.as_ref().context("no guarantee")?);
    ensure!(
        record.quorum_control.as_ref().is_none_or(|control| !control.acknowledged_while_frozen),
        UNREPLICATED
    );
    ensure!(
        !cell.is_replicated() || may_replicate(record),
        "replication is asynchronous: writes are {} ({}), and {cell} needs them flushed on two nodes",
        guarantees.write,
        guarantees.basis
    );
    Ok(())
}

/// A server of the user's calls its members by the user's names.
fn published(bench: &Bench<'_>, members: &[Member]) -> Vec<Member> {
    let (ours, mut members) = (bench.workload.copies(), members.to_vec());
    for (number, member) in members.iter_mut().enumerate() {
        if matches!(bench.site, Site::Url(_)) && !ours.contains(&member.name) {
            member.name = format!("{}-{number}", member.role);
        }
    }
    members
}

async fn control(
    bench: &Bench<'_>,
    runtime: &dyn Runtime,
    members: &[Member],
    record: &mut CellRecord,
) -> Result<()> {
    let follows = |node: &usize| {
        members.iter().any(|m| m.role == Role::Follower && m.name == node_name(*node))
    };
    let followers: Vec<usize> = (0..bench.deployment.nodes).filter(follows).collect();
    ensure!(
        followers.len() + 1 == members.len(),
        "the followers are not the nodes that were started"
    );
    let (namespace, frozen_for) =
        (bench.new_namespace(), Duration::from_secs(INVENTORY.timing.freeze_seconds));
    let trial = async {
        let mut canary = bench.workload.canary(&namespace).await?;
        canary.write().await.context("a replicated write failed")?;
        for &node in &followers {
            runtime.set_frozen(node, true).await?;
        }
        let acknowledged = matches!(timeout(frozen_for, canary.write()).await, Ok(Ok(())));
        // The first turn's stays, since cases have been judged by it.
        let first = record.quorum_control.get_or_insert(QuorumControl {
            frozen: followers.iter().copied().map(node_name).collect(),
            frozen_seconds: frozen_for.as_secs_f64(),
            acknowledged_while_frozen: acknowledged,
        });
        for &node in &followers {
            runtime.set_frozen(node, false).await?;
        }
        let goes_on = record.cell.is_fault() && first.acknowledged_while_frozen;
        ensure!(!acknowledged || goes_on, UNREPLICATED);
        Ok(canary)
    };
    let mut canary = bench.step(trial).await.context("the quorum control failed")?;
    bench.ready(bench.patience()).await?;
    bench.step(canary.write()).await.context("a replicated write failed after the thaw")?;
    drop(canary);
    bench.remove_namespace(&namespace).await
}
