//! Where the figures come from, who signed them, and how to check and repeat them.

use maud::{Markup, html};

use super::conditions;
use super::page::{facts, frame};
use super::source::SiteRun;
use super::view::{SiteView, link};
use crate::analysis::command_for;
use crate::model::{Ci, Mode, Provenance, one_line};
use crate::report::cohort::{about, run_again};
use crate::report::words::{counted, distinct, joined, tally};

/// What kind of evidence this is, and of when, for the top of a page.
pub fn stamp(view: &SiteView) -> String {
    let cohorts = || view.sources().filter_map(|run| run.source.cohort.as_ref());
    let labels = view.runs.iter().map(|run| {
        let of_cohort = run.source.cohort.as_ref().and_then(|cohort| cohort.label.clone());
        of_cohort.or(run.verified.plan.label.clone())
    });
    let labels = distinct(labels);
    let again = cohorts().flat_map(|cohort| &cohort.jobs).filter_map(run_again).count();
    let days = view.runs.iter().map(|run| format!("{:.10}", run.verified.plan.created_at));
    let all = [
        // One run's label does not speak for the others.
        labels[0].clone().filter(|_| labels.len() == 1),
        joined(cohorts().map(|c| if c.local { "local cohort" } else { "CI cohort" }), " · "),
        Some(counted(view.runs.len(), "verified run")),
        (again > 0).then(|| format!("{} run again", counted(again, "job"))),
        joined(days.clone().min().into_iter().chain(days.max()), " to "),
    ];
    joined(all.into_iter().flatten(), " · ").unwrap_or_default()
}

/// A paragraph on the cohort that a run is in.
pub fn disclosure(run: &SiteRun) -> Option<String> {
    let cohort = run.source.cohort.as_ref()?;
    let signed = format!("This cohort is signed by {}.", run.source_signer);
    let again = cohort
        .jobs
        .iter()
        .filter_map(|job| Some(format!("Job {} was {}.", job.name, run_again(job)?)));
    joined([signed].into_iter().chain(again).chain(about(cohort)), " ")
}

pub fn outdated(view: &SiteView) -> Option<String> {
    let results = counted(view.outdated, "result");
    (view.outdated > 0).then(|| {
        format!("Later runs have outdated {results}, which only their own runs' pages rank.")
    })
}

pub fn commands(view: &SiteView) -> Vec<String> {
    let ranked = view.runs.iter().enumerate().filter(|(run, _)| view.current.contains(run));
    let reproduce = ranked.map(|(_, run)| format!("dbassay reproduce site/{}", arguments(run)));
    ["dbassay verify site".into()].into_iter().chain(reproduce).collect()
}

fn arguments(run: &SiteRun) -> String {
    let folder = one_line(&run.folder);
    let cells = run.verified.plan.cells.iter().filter(|cell| cell.runtime == Some(Mode::Url));
    let urls = distinct(cells.map(|cell| &cell.target)).len();
    let word = shlex::try_quote(&folder).unwrap_or_default();
    format!("{word}{}", " --url YOUR_SERVER".repeat(urls))
}

/// What is known of the cohorts, then the page's own `body`, then how to check it all.
fn section(view: &SiteView, body: Markup) -> Markup {
    html! {
        h2 { "Evidence" }
        @for run in view.sources() {
            @if let Some(text) = disclosure(run) {
                p { (text) " " a href={ (run.source_folder) "/cohort.json" } { "cohort.json" } }
            }
        }
        (body)
        h3.minor { "Check it yourself" }
        p {
            "With a copy of this site in the folder " code { "site" } ", " code { "verify" } " checks the "
            "signatures, recomputes the figures and draws the pages again. Add " code { "--signers" } " with the publisher's key, taken from elsewhere. "
            code { "reproduce" } " repeats a run on your machine and compares."
        }
        pre { (commands(view).join("\n")) }
    }
}

fn revision(provenance: &Provenance) -> String {
    let revision = provenance.source.revision.as_deref().unwrap_or("unknown");
    let dirty = provenance.source.dirty == Some(true);
    format!("{revision}{}", if dirty { ", with uncommitted changes" } else { "" })
}

pub fn overview(view: &SiteView) -> Markup {
    let body = html! {
        @for (number, run) in (1..).zip(view.runs) {
            @let plan = &run.verified.plan;
            @let cases = run.verified.cells.iter().flat_map(|(_, cases)| cases);
            tr {
                th scope="row" { a href=(run.page) { "Run " (number) } }
                td { (plan.job.as_ref().map_or(&plan.run, |job| &job.name)) }
                td { (distinct(plan.cells.iter().map(|cell| cell.target.as_str())).join(", ")) }
                td { (tally(cases.map(|case| case.status))) }
                td { (joined(plan.revision.iter().chain(&plan.label), " · ").unwrap_or_default()) }
                td { a href={ (link(&run.folder)) "/manifest.json" } { "manifest" } }
            }
        }
    };
    let each = |of: fn(&SiteRun) -> String| joined(view.runs.iter().map(of), "\n");
    let heads = ["page", "name", "targets", "cases", "revision and label", "original"];
    let runs = frame(html! { @for head in heads { th scope="col" { (head) } } }, body);
    let origins = facts([
        ("Signed by", each(|run| run.signer.clone())),
        ("Runner's revision", each(|run| revision(&run.verified.plan.provenance))),
        ("Runner's SHA-256", each(|run| run.verified.plan.provenance.binary_sha256.clone())),
    ]);
    html! { section.prose #evidence { (section(view, html! { @if let Some(said) = outdated(view) { p { (said) } } (runs) (origins) })) } }
}

pub fn run(view: &SiteView, run: &SiteRun) -> Markup {
    let plan = &run.verified.plan;
    let provenance = &plan.provenance;
    let ci = provenance.ci.as_ref().map(|Ci { repository, workflow, run, attempt, job }| {
        format!("{repository}, workflow {workflow}, run {run}, attempt {attempt}, job {job}")
    });
    let all = [
        ("Run", Some(plan.run.clone())),
        ("Job", plan.job.as_ref().map(|job| job.name.clone())),
        ("Label", plan.label.clone()),
        ("Database's revision", plan.revision.clone()),
        ("Started", Some(plan.created_at.clone())),
        ("Signed by", Some(run.signer.clone())),
        ("CI", ci.or(Some("none: a local run".into()))),
        ("dbassay", Some(format!("{}, method {}", provenance.version, plan.method_version))),
        ("Runner's revision", Some(revision(provenance))),
        ("Runner's SHA-256", Some(provenance.binary_sha256.clone())),
        ("Bundle", provenance.store_paths.as_ref().map(|paths| paths.bundle.clone())),
        ("Bundle's SHA-256", provenance.content_hashes.as_ref().map(|of| of.bundle.clone())),
        ("nixpkgs", provenance.nixpkgs.as_ref().map(|pin| pin.revision.clone())),
        ("Package set", provenance.package_set.clone()),
    ];
    let file = |name: &str| link(&format!("{}/{name}", run.folder));
    let body = html! {
        (facts(all))
        p.key {
            "Signed originals:"
            @for name in ["plan.json", "manifest.json", "manifest.json.sig", "signer.pub"] {
                " " a href=(file(name)) { (name) }
            }
        }
    };
    html! {
        section #conditions {
            h2 { "Conditions" }
            @for (cell, (record, _)) in plan.cells.iter().zip(&run.verified.cells) {
                @if record.runtime.is_some() { (conditions::record(record, &file(&cell.record_path()))) }
            }
        }
        section #evidence {
            (section(view, body))
            @match command_for(provenance) {
                Ok(command) => {
                    p { "To repeat it with the very build, read that revision, then run in a clone of dbassay:" }
                    pre { (command) " reproduce /path/to/site/" (arguments(run)) }
                },
                Err(why) => p {
                    "No command rebuilds this runner, because " (why) ". With another build, add "
                    code { "--anyway" } "."
                },
            }
        }
    }
}
