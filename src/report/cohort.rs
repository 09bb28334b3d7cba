//! A plan's jobs, and what became of them.

use serde_json::json;

use super::table::{row, table};
use super::words::{lines, named, tally};
use crate::evidence::Problems;
use crate::model::{Cohort, CohortJob, PlannedCell, PlannedJob, WorkflowRun};

pub fn jobs(jobs: &[PlannedJob]) -> String {
    let mut rows = vec![row(["job", "images", "target", "cell", "profile", "cases", ""])];
    for PlannedJob { job, images, cells, .. } in jobs {
        let images = if images.is_empty() { "none".into() } else { images.join(",") };
        let mut head = [job.name.as_str(), &images];
        for cell in cells {
            let gap = cell.gap.as_ref().map(|gap| format!("{}: {}", gap.status, gap.reason));
            let [job, images] = std::mem::take(&mut head);
            let name = cell.cell.to_string();
            let cases = cell.cases.len().to_string();
            let gap = gap.unwrap_or_default();
            rows.push(row([job, images, &cell.target, &name, profile(cell), &cases, &gap]));
        }
    }
    format!(
        "{}\nJobs: {}. Plan: {}\nRun each: dbassay --plan FILE --job NAME\n",
        table(&rows, 5..6),
        jobs.len(),
        jobs.first().map_or("", |first| &first.job.plan_sha256),
    )
}

/// One line, as a step's output must be. A matrix would take any further key for a dimension.
pub fn matrix(jobs: &[PlannedJob]) -> String {
    let cell = |cell: &PlannedCell| {
        let PlannedCell { target, cell: name, gap, .. } = cell;
        let gap = gap.as_ref().map(|gap| gap.status);
        json!({ "target": target, "cell": name, "profile": profile(cell), "gap": gap })
    };
    let job = |PlannedJob { job, images, cells, .. }: &PlannedJob| {
        let cells: Vec<_> = cells.iter().map(cell).collect();
        json!({ "job": job.name, "images": images, "cells": cells })
    };
    format!("{}\n", json!({ "include": jobs.iter().map(job).collect::<Vec<_>>() }))
}

fn profile(cell: &PlannedCell) -> &'static str {
    cell.cases.first().map_or("", |case| case.parameters.profile.name())
}

pub fn cohort(cohort: &Cohort) -> String {
    let mut rows = vec![row(["job", "cases", ""])];
    for job in &cohort.jobs {
        let cases = cohort.cases.iter().filter(|case| case.job == job.name);
        let statuses = tally(cases.map(|case| case.status));
        rows.push(row([&job.name, &statuses, &run_again(job).unwrap_or_default()]));
    }
    table(&rows, 0..0) + &lines(about(cohort))
}

pub fn run_again(job: &CohortJob) -> Option<String> {
    let attempt = job.attempt.as_ref().filter(|attempt| *attempt != "1")?;
    Some(format!("run again: this is attempt {attempt}"))
}

/// Where its jobs ran, the gates that were passed, and its label.
pub fn about(cohort: &Cohort) -> impl Iterator<Item = String> {
    let origin = match &cohort.workflow {
        Some(WorkflowRun { repository, workflow, run }) => {
            format!("The jobs are of run {run} of the workflow {workflow} in {repository}.")
        }
        None => "This is a local cohort: its jobs did not run in CI.".into(),
    };
    let label = cohort.label.iter().map(|label| format!("Label: {label}"));
    let gates = (!cohort.gates.is_empty())
        .then(|| format!("Passed the heavy-load gate: {}.", cohort.gates.join(", ")));
    [origin].into_iter().chain(gates).chain(label)
}

pub fn rejection(problems: &Problems) -> String {
    named(problems)
        + "No cohort was made. It takes one sound run of each job, all from one plan, build and \
           workflow run, and signed by the signing key or one in --signers.\n"
}
