//! The life of a run and of its cells. Knows the shape of a case, and no family or database.

mod bench;
mod case;
mod cases;
mod cell;
mod deployment;
mod fault;
mod guarantee;
mod jobs;
mod limits;
mod lock;
mod nodes;
mod open;
mod own;
mod plan;
mod preflight;
mod probe;
mod quorum;
mod recorded;
mod repetition;
mod search;
mod secrets;
mod servers;
mod session;
mod setup;
mod signals;
mod stamps;
mod streams;
mod sweep;
mod tuning;
mod turns;
mod watch;

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

pub use jobs::{PlanFile, Split, profile};
pub use limits::Shares;
pub use open::{OpenOptions, time};
pub use own::OwnWork;
pub use plan::{Selection, new_plan, select};
pub use preflight::hazards;
pub use recorded::{check_recorded, foreign_code};
pub use secrets::check_label;
pub use setup::{RuntimeChoice, ServerOptions, Setup};
pub use signals::{GRACE, Signals, graceful};
pub use streams::{STDERR, STDOUT};

use self::servers::{Ended, Servers};
use crate::database::Database;
use crate::evidence::Folder;
use crate::measure::Progress;
use crate::model::{CaseResult, CellRecord, Plan, PlannedCell, Profile, foreign};
use crate::runtime::{self, Engine, Liveness};

/// After a signal. Removal takes seconds; this is for an engine that has stopped answering.
const REMOVAL_PATIENCE: Duration = Duration::from_secs(45);

/// What a run came to. `errors` are those that no signed file could take.
#[derive(Default)]
pub struct Outcome {
    pub cells: Vec<(CellRecord, Vec<CaseResult>)>,
    pub errors: Vec<anyhow::Error>,
}

impl Outcome {
    fn add(&mut self, ended: Ended) {
        self.cells.push((ended.record, ended.results));
        self.errors.extend(ended.saved.err());
    }

    pub fn failed(&self) -> bool {
        let failed = |(record, cases): &(CellRecord, Vec<CaseResult>)| {
            !record.errors.is_empty() || cases.iter().any(|case| case.status.is_failure())
        };
        !self.errors.is_empty() || self.cells.iter().any(failed)
    }
}

/// What every part of a run needs.
struct Run<'a> {
    setup: &'a Setup<'a>,
    plan: &'a Plan,
    progress: &'a Progress,
    /// The run's folder.
    output: PathBuf,
    /// Cancelled by a signal.
    stop: &'a CancellationToken,
}

impl Run<'_> {
    /// Where scratch folders are made.
    fn data_parent(&self) -> PathBuf {
        self.setup.options.data_dir.clone().unwrap_or_else(runtime::default_data_folder)
    }

    /// The only way for an error to get into a result.
    fn describe(&self, error: &anyhow::Error) -> String {
        let text = Engine::without_addresses(
            self.setup.engines.iter(),
            self.setup.registry.describe(error),
        );
        let marks = |cell: &PlannedCell| {
            self.setup.registry.named(cell.database()).is_ok_and(Database::marks_foreign_text)
        };
        if self.plan.cells.iter().all(marks) { text } else { foreign(text) }
    }
}

/// Runs the plan's cells one after another and seals the folder. Whatever happens, what was
/// started is removed.
pub async fn execute(
    setup: &Setup<'_>,
    plan: &Plan,
    mut folder: Folder,
    progress: &Progress,
    stop: &CancellationToken,
) -> Outcome {
    folder.hurry_after(stop);
    let run = Run { setup, plan, progress, output: folder.root().into(), stop };
    let mut outcome = Outcome::default();
    let admitted = stop.run_until_cancelled(admit(&run)).await.transpose();
    let _lock = match admitted {
        Ok(lock) => lock,
        Err(error) => return Outcome { errors: vec![error], ..outcome },
    };
    let (folder, mut interrupted) = (RefCell::new(folder), Vec::new());
    let together = |a: &PlannedCell, b: &PlannedCell| {
        if plan.interleaved { a.cell == b.cell } else { a.shares_servers(b) }
    };
    for cells in plan.cells.chunk_by(together) {
        if outcome.errors.is_empty() && (plan.interleaved || cells[0].cell.is_fault()) {
            turns::take_turns(&run, cells, &folder, &mut interrupted)
                .await
                .into_iter()
                .for_each(|ended| outcome.add(ended));
            continue;
        }
        let mut servers = Servers::of(cells);
        while outcome.errors.is_empty()
            && let Some(ended) = servers.next(&run, &folder, &mut interrupted).await
        {
            outcome.add(ended);
        }
        interrupted.extend(servers.abandon(&run));
    }
    if outcome.errors.is_empty() {
        outcome.errors.extend(folder.into_inner().seal(plan).err());
    }
    // After a signal the evidence comes first: a CI runner follows up with SIGKILL.
    for removal in interrupted {
        outcome.errors.extend(graceful(stop, REMOVAL_PATIENCE, removal).await.err());
    }
    outcome
}

/// Waits for the machine, and rids it of what dead runs left.
async fn admit(run: &Run<'_>) -> Result<Option<std::fs::File>> {
    let mut cases = run.plan.cells.iter().flat_map(|cell| &cell.cases);
    let exclusive = cases.any(|case| case.parameters.profile != Profile::Smoke)
        || run.plan.cells.iter().any(|cell| cell.cell.is_gate());
    let lock = if exclusive { Some(lock::machine().await?) } else { None };
    // Even if this run has no use for Docker: a dead run's containers would disturb it.
    let (local, setup) = (Engine::connect().await.ok(), run.setup);
    let separate = setup.engines.iter().filter(|_| !setup.options.engines.is_empty());
    match runtime::clean(local.iter().chain(separate)).await {
        Ok(cleaned) => {
            cleaned
                .spared_lines(&[Liveness::Unseen])
                .iter()
                .for_each(|line| tracing::info!("{line}"));
            for what in cleaned.removed {
                tracing::info!("removed {what}, left by a dead run");
            }
        }
        Err(error) => tracing::warn!("{error:#}"),
    }
    Ok(lock)
}
