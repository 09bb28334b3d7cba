use std::path::PathBuf;

use anyhow::anyhow;
use clap::Args;

use super::launch::Launch;
use super::results::Format;
use super::{Exit, Failure};
use crate::database::Registry;
use crate::model::lookup;
use crate::plan::{PlanFile, Request, Selection, Turns, select};

/// The options whose place a plan file takes.
const SELECTING: [&str; 15] = [
    "VectorOptions",
    "load",
    "user_work",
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
#[command(mut_arg("cells", |cells| {
    cells.required_unless_present_any(["plan", "job", "scripts", "workloads", "data"])
}))]
pub struct Arguments {
    /// The databases to measure, one after another, or `all`; postgres@17 is a pinned version,
    /// and FILE.toml a target file [default: that of --url, or postgres]
    #[arg(long = "target", value_name = "NAME,…")]
    #[arg(value_delimiter = ',', help_heading = "What to measure")]
    targets: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    /// Let the targets take turns, and report paired ratios to the first
    #[arg(long, conflicts_with = "url", help_heading = "Comparing")]
    interleave: bool,
    /// Take turns with this stock target, and report paired ratios to it
    #[arg(long, value_name = "TARGET", conflicts_with = "url", help_heading = "Comparing")]
    baseline: Option<String>,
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
    let Arguments { mut targets, mut selection, interleave, baseline, launch, plan, job } =
        arguments;
    if targets.is_empty() {
        targets.push(launch.servers.implied_target().map_err(Failure::BadInput)?.into());
    }
    if selection.cells.is_empty() {
        selection.cells = selection.user_work.implied_cells();
    }
    let interleaved = interleave || baseline.is_some();
    selection.turns = if interleaved { Turns::Fixed } else { Turns::None };
    let mut request = Request {
        interleaved,
        p99: selection.p99,
        files: selection.user_work.files(),
        ..Request::default()
    };
    request.cells = match plan.zip(job) {
        Some((plan, name)) => {
            let jobs = PlanFile::read(&plan, registry).map_err(Failure::BadInput)?.every_job();
            let planned = lookup("job", &name, &jobs, |planned| &planned.job.name)
                .map_err(|error| Failure::BadInput(anyhow!(error)))?;
            request.job = Some(planned.job.clone());
            request.flush_control = planned.flush_control.unwrap_or_default();
            if launch.flush_control.zip(planned.flush_control).is_some_and(|(a, b)| a != b) {
                let planned = request.flush_control;
                return Err(Failure::BadInput(anyhow!(
                    "the plan sets flush_control to {planned}, which --flush-control cannot change"
                )));
            }
            planned.cells.clone()
        }
        None => select(&selection, &targets, baseline.as_deref(), registry)
            .map_err(Failure::BadInput)?,
    };
    Ok(launch.run(request, registry, &Format::default()).await?.status)
}
