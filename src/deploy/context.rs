//! What every part of a run needs.

use std::path::PathBuf;

use tokio_util::sync::CancellationToken;

use super::clock::Clock;
use crate::measure::Progress;
use crate::model::{Plan, PlannedCell, foreign};
use crate::plan::Setup;
use crate::runtime::Engine;

pub struct RunContext<'a> {
    pub setup: &'a Setup<'a>,
    pub plan: &'a Plan,
    pub progress: &'a Progress,
    /// The run's folder.
    pub output: PathBuf,
    /// Cancelled by a signal.
    pub stop: &'a CancellationToken,
    pub clock: Clock,
}

impl RunContext<'_> {
    pub fn namespace_prefix(&self) -> String {
        format!("dbassay_{}_", self.plan.run.replace('-', "_"))
    }

    /// The only way for an error to get into a result.
    pub fn describe(&self, error: &anyhow::Error) -> String {
        let text = Engine::without_addresses(
            self.setup.engines.iter(),
            self.setup.registry.describe(error),
        );
        let marks = |cell: &PlannedCell| {
            self.setup.registry.of(cell).is_ok_and(|found| found.info().marks_foreign_text)
        };
        if self.plan.cells.iter().all(marks) { text } else { foreign(text) }
    }
}
