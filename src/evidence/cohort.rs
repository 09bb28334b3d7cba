//! A cohort's folder: `cohort.json`, signed, and a copy of each job's run under `runs/`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::disk::{flush, flush_name, make_folders};
use super::gather::gather;
use super::names::{COHORT, SIGNER, is_cohort, signature_of};
use super::verifier::{Extent, Verifier};
use super::{Folder, Key, Signers, Verification, Verified, verify};
use crate::model::Cohort;

const RUNS: &str = "runs";

/// Verifies the folder of a run or of a cohort. An error means that `root` is neither.
pub fn open(root: &Path, signers: Option<&Signers>) -> Result<Verification> {
    if !is_cohort(root) {
        return verify(root, signers);
    }
    let mut verifier = Verifier::new(root, Extent::Top, signers)?;
    let stated = verifier.signed::<Cohort>(COHORT);
    let own = [COHORT, &signature_of(COHORT), SIGNER].map(String::from);
    let extra: Vec<_> = verifier.files.keys().filter(|name| !own.contains(name)).cloned().collect();
    extra.iter().for_each(|name| verifier.problem(name, "is extra: a cohort has no such file"));

    let mut runs = Vec::new();
    // Only folders that were found are opened, never one that the file names.
    for name in verifier.folders.clone().iter().filter(|name| *name != RUNS) {
        if Path::new(name).parent() != Some(Path::new(RUNS)) {
            verifier.problem(name, "is extra: a cohort has no such folder");
            continue;
        }
        if let Some(found) = verifier.inner(name, verify(&root.join(name), signers)) {
            runs.extend(found.runs);
        }
    }
    if let Some(stated) = stated.as_ref().filter(|_| verifier.found.problems.is_empty()) {
        runs.sort_by_key(|run| stated.jobs.iter().position(|job| run.root.ends_with(&job.name)));
        check(&mut verifier, stated, &runs)?;
        verifier.found.runs = runs;
    }
    verifier.found.cohort = stated;
    Ok(verifier.finish())
}

/// Compares the record with the one that its runs give.
fn check(verifier: &mut Verifier, stated: &Cohort, runs: &[Verified]) -> Result<()> {
    let root = verifier.found.root.clone();
    for job in &stated.jobs {
        let name = format!("{RUNS}/{}", job.name);
        match runs.iter().find(|run| run.root == root.join(&name)) {
            None => verifier.problem(&name, "is missing"),
            Some(run) if run.manifest_sha256 != job.manifest_sha256 => {
                verifier.problem(&name, format!("is not the run that {COHORT} lists"))
            }
            Some(_) => {}
        }
    }
    match gather(runs, &root, stated.created_at.clone(), stated.label.clone()) {
        Ok(derived) => {
            let stated = serde_json::to_value(stated)?;
            let derived = serde_json::to_value(derived)?;
            let mut fields = derived.as_object().into_iter().flatten();
            if let Some((field, _)) = fields.find(|(field, value)| stated[field] != **value) {
                verifier.problem(COHORT, format!("its `{field}` does not follow from its runs"));
            }
        }
        Err(problems) => problems.iter().for_each(|(name, what)| verifier.problem(name, what)),
    }
    Ok(())
}

/// Makes `root`, which must not exist, from a record and the runs that gave it.
pub fn write(root: &Path, key: Key, cohort: &Cohort, runs: &[Verification]) -> Result<()> {
    let mut folder = Folder::empty(root, key)?;
    let mut fill = || {
        for from in runs {
            let job =
                from.verified().and_then(|run| run.plan.job.as_ref()).context("a run is no job")?;
            copy(from, &root.join(RUNS).join(&job.name))
                .with_context(|| format!("cannot copy {}", from.root.display()))?;
        }
        folder.sign(COHORT, cohort)?;
        ensure!(open(root, None)?.verified().is_some(), "a run changed while it was copied");
        Ok(())
    };
    fill().inspect_err(|_| drop(fs::remove_dir_all(root)))
}

fn copy(from: &Verification, to: &Path) -> Result<()> {
    for name in from.files.keys() {
        let copy = to.join(name);
        copy.parent().map_or(Ok(()), make_folders)?;
        fs::copy(from.root.join(name), &copy)?;
        flush(&copy).and_then(|()| flush_name(&copy))?;
    }
    Ok(())
}
