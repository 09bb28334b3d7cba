//! Admits a cell: the database is ready, and on three nodes a write needs a second one.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;
use tokio::time::timeout;

use super::deployed::Deployed;
use super::deployment::{Needs, explain};
use super::guarantee;
use crate::database::Endpoints;
use crate::judge::{UNREPLICATED, check_flushes, check_replication};
use crate::model::{CellRecord, INVENTORY, Member, QuorumControl, Role};
use crate::runtime::{Runtime, node_name};
use crate::workload::{Record, shape};

pub async fn admit(deployed: &Deployed<'_>, needs: Needs, record: &mut CellRecord) -> Result<()> {
    deployed.ready(deployed.step_timeout()).await?;
    let observed = deployed.observe().await?;
    let members = observed.members.clone();
    let leader = observed.leader();
    *record = guarantee::confirm(record, observed)?;
    record.membership = Some(published(deployed, &members));
    check_flushes(record)?;
    read_settings(deployed, record).await?;
    if let Some(runtime) = deployed.deployment.runtime.as_ref().filter(|_| record.hosts.is_empty())
    {
        record.hosts = deployed.step(runtime.hosts().map(Ok)).await?;
    }
    let is_due = deployed.run.setup.tries_messages && record.earlier_cells.is_empty();
    if let Some(file) = deployed.database.driven().filter(|_| is_due) {
        // The preflight lets a server pass that it could not ask.
        let case = &deployed.cell.cases[0].parameters;
        deployed.room_for(case, case, &shape(record.cell.family, case)?).await?;
        let first = deployed.new_namespace();
        let second = deployed.claim(format!("{first}0"));
        deployed.step(file.try_messages(deployed.endpoints, [&first, &second])).await?;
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
    if deployed.workload.copies.len() < cell.nodes {
        explain(
            record,
            &["repetitions.copies"],
            "--url does not name every follower, so not all were read back",
        );
    }
    match &deployed.deployment.runtime {
        Some(runtime) => {
            control(deployed, runtime.as_ref(), &members, leader?, needs, record).await?
        }
        None => explain(
            record,
            &["quorum_control"],
            "a server that dbassay did not start is never frozen",
        ),
    }
    // A fault goes on, to show what a weaker guarantee loses.
    if needs.fault.is_some() { Ok(()) } else { check_replication(record) }
}

/// Sees that the user's settings have taken effect, and records what the server made of them.
async fn read_settings(deployed: &Deployed<'_>, record: &mut CellRecord) -> Result<()> {
    let asked =
        record.tuning.as_ref().map(|tuning| &tuning.settings).filter(|asked| !asked.is_empty());
    let Some((asked, topology)) = asked.zip(deployed.database.topology()) else { return Ok(()) };
    let Some(reported) = deployed.step(topology.read_back(deployed.endpoints, asked)).await? else {
        explain(
            record,
            &["server.settings"],
            "the server checks the settings of --set, but does not report them",
        );
        return Ok(());
    };
    for name in asked.keys() {
        let is_known = reported.keys().any(|known| known.eq_ignore_ascii_case(name));
        ensure!(
            is_known,
            "the server does not report the setting {name}, so it may have had no effect"
        );
    }
    record.server.iter_mut().for_each(|server| server.settings.extend(reported.clone()));
    Ok(())
}

/// A server of the user's calls its members by the user's names.
fn published(deployed: &Deployed<'_>, members: &[Member]) -> Vec<Member> {
    let ours = &deployed.workload.copies;
    let mut members = members.to_vec();
    for (number, member) in members.iter_mut().enumerate() {
        if matches!(deployed.endpoints, Endpoints::Url(_)) && !ours.contains(&member.name) {
            member.name = format!("{}-{number}", member.role);
        }
    }
    members
}

async fn control(
    deployed: &Deployed<'_>,
    runtime: &dyn Runtime,
    members: &[Member],
    leader: usize,
    needs: Needs,
    record: &mut CellRecord,
) -> Result<()> {
    let follows = |node: &usize| {
        members.iter().any(|m| m.role == Role::Follower && m.name == node_name(*node))
    };
    let followers: Vec<usize> = (0..deployed.deployment.nodes).filter(follows).collect();
    ensure!(
        followers.len() + 1 == members.len(),
        "the followers are not the nodes that were started"
    );
    let namespace = deployed.new_namespace();
    let frozen_for = Duration::from_secs(INVENTORY.timing.freeze_seconds);
    let trial = async {
        let mut writer = deployed.through(leader)?.store.canary(&namespace).await?;
        let mut write = async move |id| {
            let count = writer.write(id, Record::default().fill(0, id, 1)).await?;
            ensure!(count == 1, "the write affected {count} records");
            Ok(())
        };
        write(1).await.context("a replicated write failed")?;
        for &node in &followers {
            runtime.set_frozen(node, true).await?;
        }
        let acknowledged = matches!(timeout(frozen_for, write(2)).await, Ok(Ok(())));
        // The first turn's stays, since cases have been judged by it.
        let first = record.quorum_control.get_or_insert(QuorumControl {
            frozen: followers.iter().copied().map(node_name).collect(),
            frozen_seconds: frozen_for.as_secs_f64(),
            acknowledged_while_frozen: acknowledged,
        });
        for &node in &followers {
            runtime.set_frozen(node, false).await?;
        }
        let goes_on = needs.fault.is_some() && first.acknowledged_while_frozen;
        ensure!(!acknowledged || goes_on, UNREPLICATED);
        Ok(write)
    };
    let mut write = deployed.step(trial).await.context("the quorum control failed")?;
    deployed.ready(deployed.step_timeout()).await?;
    deployed.step(write(3)).await.context("a replicated write failed after the thaw")?;
    drop(write);
    deployed.remove_namespace(&namespace).await
}
