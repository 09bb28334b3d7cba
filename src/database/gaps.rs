//! Which work a database can be given, and the reason where it cannot.

use anyhow::{Context, Result};
use tokio::time::timeout;

use super::conventions::operation_timeout;
use super::driver::FAMILIES;
use super::{Database, Endpoints, Opener, Support};
use crate::model::{Cell, Family, FaultKind, Gap, Parameters, PlannedCell, Status};
use crate::runtime::Network;
use crate::workload::{Feature, shape};

/// The families whose client traits a family can use, the best first.
fn builds_on(family: &Family) -> &[Family] {
    match family {
        Family::Ingest | Family::Open => &[Family::Doc],
        Family::Session | Family::Heavy => &[Family::Query, Family::Doc],
        Family::Fault => &[Family::Doc, Family::Queue],
        _ => std::slice::from_ref(family),
    }
}

/// Why a cell cannot run on the pinned build.
pub fn cell_gap(database: &dyn Database, cell: &Cell) -> Option<Gap> {
    opener(database, cell).err().or_else(|| match database.support(builds_on(&cell.family)[0]) {
        Support::Extension(_, reason) => Some(Gap::unavailable(reason)),
        _ => None,
    })
}

/// The way to a cell's workload on a database, or why there is none.
pub fn opener(database: &dyn Database, cell: &Cell) -> Result<Opener, Gap> {
    if let Support::NoAdapter(_) = database.support(Family::Doc) {
        return adapter(database, Family::Doc);
    }
    let name = database.name();
    let is_embedded = database.topology().is_none();
    let unavailable = |reason: String| Err(Gap::unavailable(reason));
    if cell.is_replicated() && is_embedded {
        return unavailable(format!("{name} is embedded in its client and has no replication"));
    }
    let needs = [
        cell.is_replicated().then_some(Feature::Replication),
        cell.is_session().then_some(Feature::Sessions),
    ];
    if let Some(gap) =
        needs.into_iter().flatten().find_map(|feature| feature_gap(database, feature))
    {
        return Err(gap);
    }
    let has_process =
        !is_embedded || database.driven().is_some() || database.fault_driver().is_some();
    let all = builds_on(&cell.family).iter().map(|family| adapter(database, *family));
    match (cell.family, all.reduce(Result::or).expect("each builds on one at least")) {
        (Family::Heavy, _) if !cell.is_replicated() => {
            unavailable("the gate is for three nodes".into())
        }
        (Family::Workflow, Ok(_)) if cell.is_replicated() => unavailable(
            "workflows are measured as workflow/rf1, whatever the server's standbys".into(),
        ),
        (Family::Fault, _) if !has_process => {
            unavailable(format!("{name} has no server that could be killed"))
        }
        (_, found) => found,
    }
}

pub fn query_gap(database: &dyn Database) -> Option<Gap> {
    adapter(database, Family::Query).err()
}

/// Why a database that runs a family does not run one of its cases.
pub fn case_gap(database: &dyn Database, family: Family, case: &Parameters) -> Option<Gap> {
    let reason = match (case.fault(), database.topology()) {
        (Some(FaultKind::KillLeader), Some(nodes)) if !nodes.elects() => {
            "this topology elects no new leader"
        }
        (Some(FaultKind::Partition), Some(nodes)) if nodes.network() == Network::SharedLoopback => {
            "the nodes share one network namespace, so none can be cut off"
        }
        _ => {
            let needs = shape(family, case).ok()?.needs;
            return needs.into_iter().find_map(|need| need_gap(database, case, need));
        }
    };
    Some(Gap::unavailable(reason))
}

/// A user's server may have what the pinned build lacks, and lack what that has.
pub async fn ask_for_gaps(
    database: &dyn Database,
    endpoints: &Endpoints,
    cell: &mut PlannedCell,
) -> Result<()> {
    let family = builds_on(&cell.cell.family)[0];
    let missing =
        async { timeout(operation_timeout(), database.missing(endpoints, family)).await? };
    let target = cell.target.clone();
    let cannot_ask = || format!("{target}: cannot ask the server whether it can run {family}");
    match database.support(family) {
        Support::Never(_) | Support::NoAdapter(_) => {}
        Support::Extension(..) => {
            let missing = missing.await.with_context(cannot_ask)?;
            cell.gap = opener(database, &cell.cell).err().or(missing.map(Gap::unavailable));
        }
        Support::NotInBuild(_) => {
            let missing = missing.await.with_context(cannot_ask)?;
            let found = missing.map_or_else(|| no_adapter(database, family), Gap::unavailable);
            let gaps = cell.cases.iter_mut().flat_map(|case| &mut case.gap).chain(&mut cell.gap);
            gaps.for_each(|gap| *gap = found.clone());
        }
        // A server that does not answer then fails the cell, with evidence.
        Support::Yes(_) | Support::Driven(_) | Support::NotImplemented => {
            cell.gap = cell.gap.take().or(missing.await.ok().flatten().map(Gap::unavailable));
        }
    }
    Ok(())
}

fn adapter(database: &dyn Database, family: Family) -> Result<Opener, Gap> {
    match database.support(family) {
        Support::Yes(open) | Support::Extension(open, _) => Ok(Box::new(open)),
        Support::Driven(open) => Ok(open),
        Support::NoAdapter(reason) => {
            Err(Gap { status: Status::NotImplemented, reason: reason.into() })
        }
        _ if matches!(family, Family::Sql | Family::Workflow) => {
            Err(Gap::unavailable("pgbench scripts and pg_durable are PostgreSQL's"))
        }
        Support::NotInBuild(reason) | Support::Never(reason) => Err(Gap::unavailable(reason)),
        Support::NotImplemented => Err(no_adapter(database, family)),
    }
}

/// Where the user's data is the cause, it says on which line.
fn need_gap(database: &dyn Database, case: &Parameters, need: Feature) -> Option<Gap> {
    let gap = feature_gap(database, need)?;
    let line = match (need, &case.data) {
        (Feature::Keeping(odd) | Feature::KeepingUnderUpdates(odd), Some(data)) => {
            data.oddities.get(&odd)
        }
        _ => None,
    };
    let place = line.map(|line| format!(", as on line {line} of the data")).unwrap_or_default();
    Some(Gap { reason: gap.reason + &place, ..gap })
}

fn feature_gap(database: &dyn Database, feature: Feature) -> Option<Gap> {
    if feature == Feature::Queries {
        return query_gap(database);
    }
    let lack = database.info().lacks.iter().find(|(lacked, _)| *lacked == feature);
    lack.map(|(_, reason)| Gap::unavailable(*reason))
}

fn no_adapter(database: &dyn Database, family: Family) -> Gap {
    let reason = match database.driven() {
        Some(_) if !FAMILIES.contains(&family) => {
            format!("the protocol of drivers has no {family}")
        }
        Some(_) => format!("the driver of {} has no {family}", database.name()),
        None => format!("dbassay has no {family} adapter for {}", database.name()),
    };
    Gap { status: Status::NotImplemented, reason }
}
