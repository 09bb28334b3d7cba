use std::path::PathBuf;

use anyhow::anyhow;
use clap::Args;

use super::launch::Launch;
use super::{Exit, Failure};
use crate::database::Registry;
use crate::model::lookup;
use crate::plan::{PlanFile, Request, Selection, select};

/// The options whose place a plan file takes.
const SELECTING: [&str; 12] = [
    "cells",
    "targets",
    "profile",
    "cases",
    "records",
    "operations",
    "clients",
    "repetitions",
    "seed",
    "settings",
    "baseline",
    "interleave",
];

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    launch: Launch,
    /// Take the cells, targets and sizes from one job of this plan
    #[arg(long, value_name = "FILE", requires = "job", conflicts_with_all = SELECTING)]
    #[arg(conflicts_with_all = ["url", "programs", "image"])]
    plan: Option<PathBuf>,
    /// That job; `dbassay plan FILE` shows them
    #[arg(long, value_name = "NAME", requires = "plan", conflicts_with_all = SELECTING)]
    job: Option<String>,
}

pub async fn run(arguments: Arguments, registry: &Registry) -> Exit {
    let Arguments { mut selection, launch, plan, job } = arguments;
    if selection.cells.is_empty() {
        selection.cells = selection.user_work.implied_cells();
    }
    let mut request = Request { interleaved: selection.is_interleaved(), ..Request::default() };
    request.cells = match plan.zip(job) {
        Some((plan, name)) => {
            let jobs = PlanFile::read(&plan, registry).map_err(Failure::BadInput)?.every_job();
            let planned = lookup("job", &name, &jobs, |planned| &planned.job.name)
                .map_err(|error| Failure::BadInput(anyhow!(error)))?;
            request.job = Some(planned.job.clone());
            planned.cells.clone()
        }
        None => select(&selection, registry).map_err(Failure::BadInput)?,
    };
    Ok(launch.run(request, registry).await?.status)
}
