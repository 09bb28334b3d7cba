//! One case under its load.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};

use super::fault::{self, Occasion};
use super::repetition::{Work, repeat};
use super::search;
use crate::deploy::{Deployed, guarantee, probe};
use crate::judge::{check_lag, has_erred};
use crate::model::{CaseResult, CellRecord, Load, Repetition, Turn};

/// Adds to `result` the repetitions with these numbers. An error leaves in it what was measured.
/// The steps of a cell work in its `shared` namespace.
pub async fn measure(
    deployed: &Deployed<'_>,
    record: &CellRecord,
    shared: Option<&str>,
    turn: Option<&Turn>,
    numbers: RangeInclusive<u32>,
    result: &mut CaseResult,
) -> Result<()> {
    let parameters = result.parameters.clone();
    let blank = Repetition { turn: turn.map(|turn| turn.number), ..Repetition::default() };
    match parameters.load() {
        Load::Fault(kind) => {
            for number in numbers {
                let mut done = blank.clone();
                let occasion = Occasion::Repetition(number);
                let outcome = fault::run(deployed, record, kind, occasion, result, &mut done).await;
                result.repetitions.push(done);
                outcome.with_context(|| format!("repetition {number}"))?;
            }
            Ok(())
        }
        Load::Search(_) if parameters.rounds => {
            let round = async |result: &mut CaseResult| {
                let mut alone = result.blank_search();
                let outcome = search::find_rate(deployed, &mut alone).await;
                let found = alone.repetitions.pop().unwrap_or_default();
                result.repetitions.push(Repetition {
                    turn: blank.turn,
                    search: alone.search,
                    ..found
                });
                result.not_applicable = alone.not_applicable;
                result.oracle_seconds = alone.oracle_seconds;
                result.query_plans = alone.query_plans;
                outcome.with_context(|| format!("round {}", numbers.start()))
            };
            watched(deployed, record, result, round).await
        }
        Load::Search(_) => {
            watched(deployed, record, result, async |result| {
                search::find_rate(deployed, result).await
            })
            .await
        }
        Load::Counted | Load::Timed(_) | Load::Open(_) => {
            let all = async |result: &mut CaseResult| {
                let work = Work::prepare(deployed, parameters, result).await?;
                for number in numbers {
                    let mut done = blank.clone();
                    let outcome = repeat(deployed, &work, number, shared, result, &mut done).await;
                    let outcome = outcome.and_then(|()| check_lag(&done, &work.parameters));
                    result.repetitions.push(done);
                    outcome.with_context(|| format!("repetition {number}"))?;
                }
                Ok(())
            };
            watched(deployed, record, result, all).await
        }
    }
}

/// After a signal, drops the repetitions from a place on, so that the earlier ones stand. Returns
/// false, and drops none, if one has already gone wrong.
pub fn take_back(result: &mut CaseResult, from: usize) -> bool {
    let is_sound = !result.repetitions[from..].iter().any(has_erred);
    if is_sound {
        result.repetitions.truncate(from);
    }
    is_sound
}

/// Probes the machine on both sides of the work, and sees that the servers stayed as they were.
async fn watched(
    deployed: &Deployed<'_>,
    record: &CellRecord,
    result: &mut CaseResult,
    work: impl AsyncFnOnce(&mut CaseResult) -> Result<()>,
) -> Result<()> {
    let links = deployed.observe().await?.links;
    if result.probe_before.is_none() {
        result.probe_before = Some(deployed.step(probe(deployed.deployment.data_folder())).await?);
    }
    work(result).await?;
    result.probe_after = Some(deployed.step(probe(deployed.deployment.data_folder())).await?);

    let observed = deployed.observe().await?;
    ensure!(
        !record.cell.is_replicated() || observed.links == links,
        "a follower dropped out during the case, so not all of it ran on three nodes"
    );
    guarantee::confirm(record, observed).map(drop)
}
