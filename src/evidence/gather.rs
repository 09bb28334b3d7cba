//! Which runs belong together, and the record that they give. `aggregate` and the verifier share
//! this judgement.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{Problems, Verified};
use crate::model::{
    CaseResult, CellRecord, Cohort, CohortCase, CohortJob, FORMAT, Job, Mode, Plan, Provenance,
    Status, WorkflowRun,
};

struct Member<'a> {
    name: String,
    job: &'a Job,
    run: &'a Verified,
}

/// The cohort of exactly these runs, or by name each run that does not belong and each job that
/// has none. A run is named by its path from `base`.
pub fn gather(
    runs: &[Verified],
    base: &Path,
    created_at: String,
    label: Option<String>,
) -> Result<Cohort, Problems> {
    let mut problems = Problems::new();
    let mut members = Vec::new();
    for run in runs {
        let name = run.root.strip_prefix(base).unwrap_or(&run.root).display().to_string();
        match job_of(&run.plan) {
            Ok(job) => members.push(Member { name, job, run }),
            Err(error) => drop(problems.insert(name, error.to_string())),
        }
    }
    // The odd one out is named, whichever came first.
    let origins: Vec<_> = members.iter().map(origin).collect();
    let alike = |at: &usize| origins.iter().filter(|other| **other == origins[*at]).count();
    let Some(commonest) = (0..members.len()).rev().max_by_key(alike) else {
        problems.insert("the cohort".into(), "has no sound run".into());
        return Err(problems);
    };
    let Member { name, job: Job { jobs, plan_sha256, .. }, run } = &members[commonest];
    for (member, origin) in members.iter().zip(&origins) {
        let difference = origin.iter().zip(&origins[commonest]).find(|(own, usual)| own != usual);
        if let Some(((what, own), (_, usual))) = difference {
            let [own, usual] =
                [own, usual].map(|json| json.replace('"', "").replace("null", "none"));
            let mixed = format!("is mixed in: its {what} is {own}, and that of {name} is {usual}");
            problems.insert(member.name.clone(), mixed);
        }
    }

    let mut ordered = Vec::new();
    for job in jobs {
        let mut of_job = members.iter().filter(|member| member.job.name == *job);
        let Some(first) = of_job.next() else {
            problems.insert(format!("job {job}"), "is missing: no sound run is of it".into());
            continue;
        };
        for again in of_job {
            let duplicate = format!("is a duplicate: {} is job {job} too", first.name);
            problems.entry(again.name.clone()).or_insert(duplicate);
        }
        ordered.push(first);
    }
    let mut gates = Vec::new();
    for member in &ordered {
        for (gate, cases) in member.run.cells.iter().filter(|(record, _)| record.cell.is_gate()) {
            gates.push(gate.target.clone());
            if let Some(problem) = gate_problem(gate, cases, &ordered) {
                problems.insert(member.name.clone(), problem);
            }
        }
    }
    if !problems.is_empty() {
        return Err(problems);
    }
    let workflow = workflow(&run.plan);
    Ok(Cohort {
        format: FORMAT,
        created_at,
        label,
        method_version: run.plan.method_version,
        plan_sha256: plan_sha256.clone(),
        local: workflow.is_none(),
        workflow,
        provenance: Provenance { ci: None, ..run.plan.provenance.clone() },
        jobs: ordered.iter().map(|member| member.entry()).collect(),
        gates,
        cases: ordered.iter().flat_map(|member| member.cases()).collect(),
    })
}

/// A plan file can ask only for stock servers that dbassay starts.
fn job_of(plan: &Plan) -> Result<&Job> {
    ensure!(plan.reproduces.is_none(), "is a reproduction, which no plan can ask for");
    for cell in &plan.cells {
        ensure!(cell.tuning.is_none(), "has `tuning`, which no plan can ask for");
        ensure!(
            cell.runtime != Some(Mode::Url),
            "has the `runtime` url, which no plan can ask for"
        );
    }
    plan.job.as_ref().filter(|job| job.jobs.contains(&job.name)).context("is not a job of a plan")
}

/// A gate vouches only for the servers that it ran on.
fn gate_problem(gate: &CellRecord, cases: &[CaseResult], members: &[&Member]) -> Option<String> {
    let passed = cases.iter().any(|case| case.status == Status::Qualified);
    if !passed || cases.iter().any(|case| case.status.is_failure()) || !gate.errors.is_empty() {
        return Some(format!("did not pass the heavy-load gate of {}", gate.target));
    }
    let image = |of: &CellRecord| json!([of.provenance.image_digest, of.provenance.lock_sha256]);
    let differs = |(other, _): &(CellRecord, _)| {
        other.target == gate.target && other.server.is_some() && image(other) != image(gate)
    };
    let other = members.iter().find(|member| member.run.cells.iter().any(differs))?;
    Some(format!("is the gate of another image of {} than that of {}", gate.target, other.name))
}

/// What all runs of a cohort have in common, with the most telling first.
fn origin(Member { job, run, .. }: &Member) -> [(&'static str, String); 8] {
    let provenance = &run.plan.provenance;
    [
        ("source", json!(provenance.source)),
        ("bundle", json!(provenance.content_hashes)),
        ("runner", json!(provenance.binary_sha256)),
        ("build", json!(Provenance { ci: None, ..provenance.clone() })),
        ("workflow run", json!(workflow(&run.plan))),
        ("method version", json!(run.plan.method_version)),
        ("plan", json!(job.plan_sha256)),
        ("list of jobs", json!(job.jobs)),
    ]
    .map(|(what, value)| (what, value.to_string()))
}

fn workflow(plan: &Plan) -> Option<WorkflowRun> {
    let ci = plan.provenance.ci.clone()?;
    Some(WorkflowRun { repository: ci.repository, workflow: ci.workflow, run: ci.run })
}

impl Member<'_> {
    fn entry(&self) -> CohortJob {
        CohortJob {
            name: self.job.name.clone(),
            run: self.run.plan.run.clone(),
            attempt: self.run.plan.provenance.ci.as_ref().map(|ci| ci.attempt.clone()),
            signer: self.run.fingerprint.clone(),
            manifest_sha256: self.run.manifest_sha256.clone(),
        }
    }

    fn cases(&self) -> impl Iterator<Item = CohortCase> {
        self.run.cells.iter().flat_map(|(_, cases)| cases).map(|result| {
            let figures = result.summary.as_ref().map(|summary| &summary.all);
            CohortCase {
                job: self.job.name.clone(),
                target: result.target.clone(),
                cell: result.cell.clone(),
                case: result.case.clone(),
                profile: result.parameters.profile,
                status: result.status,
                reason: result.reason.clone(),
                flags: result.flags.clone(),
                per_second: figures.map(|figures| figures.per_second.clone()),
                latency_us: figures.map(|figures| figures.latency_us.clone()),
            }
        })
    }
}
