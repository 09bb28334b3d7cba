//! What is asked for, until it becomes a plan.

use std::cell::Cell;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;

use super::bounds::check_size;
use super::sources::Sources;
use crate::evidence::{Verified, now};
use crate::model::{
    FORMAT, FlushChoice, INVENTORY, Job, LimitOptions, Plan, PlannedCell, Provenance, Versus,
};
use crate::runtime::random_hex;

/// `Setup` gives its cells their builds, their runtimes and the gaps that follow from those.
#[derive(Default)]
pub struct Request {
    pub cells: Vec<PlannedCell>,
    pub limits: LimitOptions,
    pub label: Option<String>,
    pub revision: Option<String>,
    pub rerun: Option<Rc<Rerun>>,
    pub job: Option<Job>,
    pub interleaved: bool,
    pub versus: Option<Versus>,
    pub flush_control: FlushChoice,
    pub p99: Option<Duration>,
    /// Those that were read for it.
    pub files: Vec<PathBuf>,
    pub sources: Sources,
    pub runtime: RuntimeChoice,
    /// For `dbassay check`.
    pub tries_messages: bool,
}

/// The run that `reproduce` repeats.
pub struct Rerun {
    pub original: Verified,
    /// What is left for repetitions beyond the planned ones.
    pub budget: Cell<Duration>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum RuntimeChoice {
    #[default]
    Auto,
    Docker,
    Process,
}

pub struct RunId {
    pub name: String,
    created_at: String,
}

impl Rerun {
    /// No repetitions are added where they could make the run too large to verify.
    pub fn of(original: Verified, cells: &[PlannedCell], budget: Duration) -> Rerun {
        let mut longest = cells.to_vec();
        for case in longest.iter_mut().flat_map(|cell| &mut cell.cases) {
            case.parameters.repetitions *= INVENTORY.reproduce.repetitions_factor;
        }
        let budget = check_size(&longest).map_or(Duration::ZERO, |()| budget);
        Rerun { original, budget: budget.into() }
    }
}

impl RunId {
    pub fn now() -> RunId {
        let created_at = now();
        let time = created_at.replace(['-', ':', 'Z'], "").replace('T', "-");
        RunId { name: format!("{time}-{}", random_hex::<4>()), created_at }
    }
}

impl Request {
    /// Wherever its cells came from: the options, a plan file or a recorded run.
    pub fn check_size(&self) -> Result<()> {
        check_size(&self.cells)
    }

    pub fn into_plan(self, id: RunId, provenance: Provenance) -> Plan {
        let Request { cells, limits, label, job, interleaved, versus, flush_control, p99, .. } =
            self;
        Plan {
            format: FORMAT,
            run: id.name,
            method_version: INVENTORY.method_version,
            created_at: id.created_at,
            label,
            revision: self.revision,
            reproduces: self.rerun.map(|rerun| rerun.original.name()),
            job,
            interleaved,
            versus,
            flush_control: Some(flush_control),
            p99_us: p99.map(|time| time.as_micros() as u64),
            limits,
            provenance,
            cells,
        }
    }
}
