//! What is asked for, until it becomes a plan.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::bounds::check_size;
use super::sources::Sources;
use crate::evidence::now;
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
