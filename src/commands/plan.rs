use std::path::PathBuf;

use clap::Args;

use super::{Exit, Failure, print};
use crate::database::Registry;
use crate::model::lookup;
use crate::plan::{JobSplit, PlanFile};
use crate::report;

#[derive(Args)]
pub struct Arguments {
    /// A plan, such as plans/published.toml
    file: PathBuf,
    /// target: a job for each database and node count. cell: a job for each cell, on every database
    #[arg(long, default_value = "target", value_parser = split)]
    split: JobSplit,
    /// Print the jobs as a GitHub Actions matrix, on one line
    #[arg(long)]
    json: bool,
}

pub fn plan(Arguments { file, split, json }: Arguments, registry: &Registry) -> Exit {
    let jobs = PlanFile::read(&file, registry).map_err(Failure::BadInput)?.jobs(split);
    print(&if json { report::matrix(&jobs) } else { report::jobs(&jobs) })
}

fn split(text: &str) -> Result<JobSplit, String> {
    let all = [("target", JobSplit::Target), ("cell", JobSplit::Cell)];
    lookup("split", text, &all, |split| split.0).map(|split| split.1)
}
