//! Which cells get the flush control.

use anyhow::{Result, bail};

use super::setup::Setup;
use crate::database::cell_gap;
use crate::model::{Cell, Family, FlushChoice, Plan, PlannedCell};

/// Why a cell gets no flush control, as far as that is known before a server has been asked.
pub fn why_no_flush_control(setup: &Setup, plan: &Plan, cell: &PlannedCell) -> Option<String> {
    let Some(mode) = cell.runtime else { return Some("the cell does not run".into()) };
    match plan.flush_control.unwrap_or_default() {
        FlushChoice::Off => Some("--flush-control is off".into()),
        FlushChoice::Auto if cell.is_smoke() => {
            Some("at the profile smoke it needs --flush-control on".into())
        }
        _ => {
            let fault = Cell { family: Family::Fault, nodes: cell.cell.nodes };
            let gap = cell_gap(setup.registry.of(cell).ok()?, &fault).map(|gap| gap.reason);
            gap.or_else(|| setup.no_power_cut(mode).map(String::from))
        }
    }
}

/// Refuses a plan that requires a control which cannot be run.
pub fn check_flush_control(setup: &Setup, plan: &Plan) -> Result<()> {
    let is_required = plan.requires_flush_control();
    for cell in plan.cells.iter().filter(|cell| is_required && cell.runtime.is_some()) {
        if let Some(reason) = why_no_flush_control(setup, plan, cell) {
            let asker = if plan.job.is_some() { "the job" } else { "--flush-control on" };
            bail!(
                "{asker} requires the flush control, which {} cannot have: {reason}",
                cell.target
            );
        }
    }
    Ok(())
}
