//! Whether runs are the whole of a plan, and nothing else.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::evidence::{Problems, Verification, gather, now};
use crate::model::{Cohort, FlushChoice, Plan, PlannedCell, PlannedJob};

/// `jobs` are the plan's, however it is split. The error names every input at fault.
pub fn aggregate(
    inputs: &[Verification],
    jobs: &[PlannedJob],
    label: Option<String>,
) -> Result<Cohort, Problems> {
    let mut problems = Problems::new();
    let mut runs = Vec::new();
    for found in inputs {
        for (file, what) in &found.problems {
            problems.insert(found.root.join(file).display().to_string(), what.clone());
        }
        let Some(run) = found.verified() else { continue };
        match check_job(&run.plan, jobs) {
            Ok(()) => runs.push(run.clone()),
            Err(error) => drop(problems.insert(run.root.display().to_string(), error.to_string())),
        }
    }
    match gather(&runs, Path::new(""), now(), label) {
        Ok(cohort) if problems.is_empty() => return Ok(cohort),
        Ok(_) => {}
        Err(more) => problems.extend(more),
    }
    Err(problems)
}

/// A verified run has a result for each case of its own plan, so that plan must be the job's.
fn check_job(plan: &Plan, jobs: &[PlannedJob]) -> Result<()> {
    let job = plan.job.as_ref().context("is not a job of a plan; run it with --plan and --job")?;
    let planned = jobs.iter().find(|planned| planned.job == *job).with_context(|| {
        format!("is job {} of another plan, or of this one as another dbassay read it", job.name)
    })?;
    ensure!(
        planned.flush_control.is_none() || planned.flush_control == plan.flush_control,
        "has another `flush_control` than planned"
    );
    let needs_root = planned.flush_control == Some(FlushChoice::On);
    let wanted = cases(&planned.cells, needs_root);
    let found = cases(&plan.cells, needs_root);
    for (case, work) in &wanted {
        let done = found.get(case).with_context(|| format!("lacks the planned case {case}"))?;
        ensure!(done == work, "has {case} with other parameters or another gap than planned");
    }
    if let Some(case) = found.keys().find(|case| !wanted.contains_key(*case)) {
        bail!("has {case}, which is not in job {}", job.name);
    }
    Ok(())
}

fn cases(cells: &[PlannedCell], needs_root: bool) -> BTreeMap<String, Value> {
    let all = cells.iter().flat_map(|cell| cell.cases.iter().map(move |case| (cell, case)));
    all.map(|(cell, case)| {
        // Otherwise it depends on the machine whether the power can be cut.
        let gap = case.gap.as_ref().filter(|_| needs_root || !case.parameters.cuts_power());
        (
            format!("{} {} {}", cell.target, cell.cell, case.case),
            json!([case.parameters, gap, cell.gap, cell.target_file]),
        )
    })
    .collect()
}
