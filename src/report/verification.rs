//! What `verify` found, and what that does and does not show.

use super::answer::verdicts;
use super::cohort::cohort as describe_cohort;
use super::words::{lines, named, tally};
use crate::analysis::{Answer, Entry};
use crate::evidence::{Verification, Verified};

pub fn verification(found: &Verification) -> String {
    let fingerprint = found.fingerprint.as_deref().unwrap_or("an unknown key");
    let Some(first) = found.verified() else {
        return format!(
            "{}NOT verified. Cases that are signed by {fingerprint} and add up: {}.\n",
            named(&found.problems),
            found.sound_cases
        );
    };
    let signer = match &found.principal {
        Some(principal) => format!("Signed by {principal} ({fingerprint})."),
        None => {
            format!("Signed by {fingerprint}. Without --signers, nothing vouches for that key.")
        }
    };
    let content = match &found.cohort {
        Some(cohort) => format!(
            "Verified the cohort and its runs: {}.\n{}{}",
            tally(cohort.cases.iter().map(|case| case.status)),
            describe_cohort(cohort),
            found.runs.iter().map(errors).collect::<String>()
        ),
        None => run(first),
    };
    content
        + &lines([signer])
        + "The files are unchanged and their figures add up. Only `dbassay reproduce` tests the numbers.\n"
}

fn run(run: &Verified) -> String {
    let statuses = tally(run.cells.iter().flat_map(|(_, cases)| cases).map(|case| case.status));
    lines([format!("Verified run {}: {statuses}.", run.plan.run)])
        + &errors(run)
        + &Answer::of(&run.plan, &Entry::of_run(&run.plan, &run.cells))
            .iter()
            .map(verdicts)
            .collect::<String>()
        + &lines(run.plan.job.iter().map(|job| format!("Job: {}", job.name)))
        + &lines(run.plan.label.iter().map(|label| format!("Label: {label}")))
}

fn errors(run: &Verified) -> String {
    lines(run.cells.iter().flat_map(|(record, _)| {
        let first_lines = record.errors.iter().filter_map(|error| error.lines().next());
        first_lines.map(|error| format!("Error in {} {}: {error}", record.target, record.cell))
    }))
}
