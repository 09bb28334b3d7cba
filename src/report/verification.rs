//! What `verify` found, and what that does and does not show.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::answer::verdicts;
use super::cohort::cohort as describe_cohort;
use super::words::{counted, lines, listed, named, some_of, tally};
use crate::analysis::{Answer, Disclosure, Entry};
use crate::evidence::{Verification, Verified};
use crate::model::{CaseResult, Finding, Release};

pub fn verification(all: &[Verification]) -> String {
    let each = all.iter().map(|found| match all.len() {
        1 => folder(found, all),
        _ => lines([format!("{}:", found.root.display())]) + &folder(found, all),
    });
    let text = each.collect::<Vec<_>>().join("\n");
    if !all.iter().all(|found| found.problems.is_empty()) {
        return text;
    }
    text + "The files are unchanged and their figures add up. Only `dbassay reproduce` tests the numbers.\n"
}

fn folder(found: &Verification, all: &[Verification]) -> String {
    let fingerprint = found.fingerprint.as_deref().unwrap_or("an unknown key");
    let Some(first) = found.all_runs().next() else {
        return format!(
            "{}NOT verified. Cases that are signed by {fingerprint} and add up: {}.\n",
            named(&found.problems),
            found.sound_cases
        );
    };
    let statuses = tally(found.all_runs().flat_map(cases).map(|case| case.status));
    let content = match (&found.site, &found.cohort) {
        (Some(site), _) => {
            let runs = counted(found.all_runs().count(), "run");
            lines([
                format!("Verified the site and its {runs}: {statuses}."),
                pages(found, &site.drawn_by),
            ])
        }
        (_, Some(cohort)) => {
            format!("Verified the cohort and its runs: {statuses}.\n{}", describe_cohort(cohort))
        }
        _ => lines([format!("Verified run {}: {statuses}.", first.plan.run)]) + &run(first),
    };
    let signer = match &found.principal {
        Some(principal) => format!("Signed by {principal} ({fingerprint})."),
        None => {
            format!("Signed by {fingerprint}. Without --signers, nothing vouches for that key.")
        }
    };
    let others = found.all_runs().map(|run| &run.fingerprint).filter(|key| *key != fingerprint);
    let others = BTreeSet::from_iter(others);
    let others =
        (!others.is_empty()).then(|| format!("Runs in it are signed by {}.", listed(others)));
    content
        + &lines(found.all_runs().flat_map(errors))
        + &lines(found.all_runs().filter_map(|run| reproduction(run, all)))
        + &lines(disclosure(&Disclosure::of(found.all_runs())))
        + &lines([signer].into_iter().chain(others))
}

fn cases(run: &Verified) -> impl Iterator<Item = &CaseResult> {
    run.cells.iter().flat_map(|(_, cases)| cases)
}

fn pages(found: &Verification, Release { version, source_sha256 }: &Release) -> String {
    if found.is_redrawn {
        return "Its pages, Markdown and CSV were drawn again from the evidence, and are the same."
            .into();
    }
    format!(
        "Another version of dbassay drew it ({version:.20}, source {source_sha256:.12}), so its pages \
         were checked only against their signed list, NOT against the evidence. To see what the \
         evidence gives, pass the site to `dbassay report`."
    )
}

fn run(run: &Verified) -> String {
    let entries = Entry::of_run(&run.plan, &run.cells);
    Answer::of(&run.plan, &entries).iter().map(verdicts).collect::<String>()
        + &lines(run.plan.job.iter().map(|job| format!("Job: {}", job.name)))
        + &lines(run.plan.label.iter().map(|label| format!("Label: {label}")))
        + &lines(run.plan.revision.iter().map(|revision| format!("Revision: {revision}")))
}

fn errors(run: &Verified) -> impl Iterator<Item = String> {
    run.cells.iter().flat_map(|(record, _)| {
        let first_lines = record.errors.iter().filter_map(|error| error.lines().next());
        first_lines.map(|error| format!("Error in {} {}: {error}", record.target, record.cell))
    })
}

/// A verdict that did not follow from its original would have failed the verification.
fn is_derived(finding: &Finding, all: &[Verification]) -> bool {
    all.iter().flat_map(Verification::all_runs).any(|run| run.is(&finding.original))
}

fn reproduction(run: &Verified, all: &[Verification]) -> Option<String> {
    let finding = run.finding.as_ref()?;
    let ground = match is_derived(finding, all) {
        true => "That verdict was derived again from both.",
        false => "That is its own word; give the original too, to have it derived again.",
    };
    let Finding { run, original, verdict, .. } = finding;
    Some(format!("Run {run} reproduces run {}: {verdict}. {ground}", original.run))
}

fn disclosure(Disclosure { tuning, custom, smoke, flags, untested }: &Disclosure) -> Vec<String> {
    let mut said = Vec::new();
    said.extend(
        tuning.iter().map(|(target, all)| format!("Tuned: {target}, with {}.", some_of(all))),
    );
    for (what, cases) in [("Custom sizes or load", custom), ("Too small to time (smoke)", smoke)] {
        said.extend((!cases.is_empty()).then(|| format!("{what}: {}.", some_of(cases))));
    }
    said.extend(flags.iter().map(|(flag, cases)| format!("Flagged {flag}: {}.", some_of(cases))));
    said.extend(untested.iter().map(|of| {
        let nodes = counted(of.nodes, "node");
        format!(
            "Not tested: the guarantee of {} on {nodes}, {} ({}).",
            of.target, of.guarantee, of.reason
        )
    }));
    said
}

pub fn verification_json(all: &[Verification]) -> Value {
    let run = |run: &Verified| {
        let mut statuses = BTreeMap::new();
        cases(run).for_each(|case| *statuses.entry(case.status).or_insert(0) += 1);
        let reproduces = run.finding.as_ref().map(|finding| {
            let Finding { original, verdict, .. } = finding;
            json!({ "original": original, "verdict": verdict, "derived": is_derived(finding, all) })
        });
        json!({
            "run": run.plan.run,
            "path": run.root.to_string_lossy(),
            "label": run.plan.label,
            "revision": run.plan.revision,
            "signer": run.fingerprint,
            "manifest_sha256": run.manifest_sha256,
            "cases": statuses,
            "errors": Vec::from_iter(errors(run)),
            "reproduces": reproduces,
        })
    };
    let folder = |found: &Verification| {
        let site = found.site.as_ref();
        json!({
            "path": found.root.to_string_lossy(),
            "verified": found.problems.is_empty(),
            "signer": found.fingerprint,
            "principal": found.principal,
            "site": site.map(|site| json!({ "drawn_by": site.drawn_by, "redrawn": found.is_redrawn })),
        })
    };
    let problems = all.iter().flat_map(|found| {
        let problems = found.problems.iter();
        problems.map(|(file, what)| json!({ "folder": found.root.to_string_lossy(), "file": file, "problem": what }))
    });
    let runs = || all.iter().flat_map(Verification::all_runs);
    json!({
        "verified": all.iter().all(|found| found.problems.is_empty()),
        "problems": Vec::from_iter(problems),
        "folders": Vec::from_iter(all.iter().map(folder)),
        "runs": Vec::from_iter(runs().map(run)),
        "summary": Disclosure::of(runs()),
    })
}
