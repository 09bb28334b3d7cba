//! A cohort's folder: `cohort.json`, signed, and a copy of each job's run under `runs/`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::disk::{flush, flush_name, make_folders};
use super::gather::gather;
use super::names::{COHORT, PROGRESS, SIGNER, is_cohort, signature_of};
use super::verify::Verifier;
use super::{Folder, Key, Signers, Verification, Verified, verify};
use crate::model::Cohort;

const RUNS: &str = "runs";

/// What a folder holds, if nothing in it was found wrong.
pub struct Evidence {
    /// Absent for the folder of one run.
    pub cohort: Option<Cohort>,
    /// Each run with its folder, which is the one that was opened or lies in it.
    pub runs: Vec<(PathBuf, Verified)>,
}

/// Verifies the folder of a run or of a cohort. An error means that `root` is neither.
pub fn open(root: &Path, signers: Option<&Signers>) -> Result<Verification<Evidence>> {
    if !is_cohort(root) {
        let mut found = verify(root, signers)?;
        let runs = found.content.take().map(|run| vec![(root.to_owned(), run)]);
        return Ok(found.with(runs.map(|runs| Evidence { cohort: None, runs })));
    }
    // What lies deeper belongs to a run, which answers for it.
    let mut verifier = Verifier::new(root, 2, signers)?;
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
        match verify(&root.join(name), signers) {
            Ok(found) => {
                verifier.found.sound_cases += found.sound_cases;
                for (file, what) in &found.problems {
                    verifier.problem(&format!("{name}/{file}"), what);
                }
                runs.extend(found.verified().map(|run| (PathBuf::from(name), run.clone())));
            }
            Err(error) => verifier.problem(name, format!("{error:#}")),
        }
    }
    if let Some(stated) = stated.as_ref().filter(|_| verifier.found.problems.is_empty()) {
        check(&mut verifier, stated, &runs)?;
        runs.sort_by_key(|(path, _)| stated.jobs.iter().position(|job| path.ends_with(&job.name)));
    }
    let runs = runs.into_iter().map(|(path, run)| (root.join(path), run)).collect();
    Ok(verifier.found.with(stated.map(|cohort| Evidence { cohort: Some(cohort), runs })))
}

/// Compares the record with the one that its runs give.
fn check(verifier: &mut Verifier, stated: &Cohort, runs: &[(PathBuf, Verified)]) -> Result<()> {
    for job in &stated.jobs {
        let name = format!("{RUNS}/{}", job.name);
        match runs.iter().find(|(path, _)| *path == Path::new(&name)) {
            None => verifier.problem(&name, "is missing"),
            Some((_, run)) if run.manifest_sha256 != job.manifest_sha256 => {
                verifier.problem(&name, format!("is not the run that {COHORT} lists"))
            }
            Some(_) => {}
        }
    }
    match gather(runs, stated.created_at.clone(), stated.label.clone()) {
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
pub fn write(root: &Path, key: Key, cohort: &Cohort, runs: &[(PathBuf, Verified)]) -> Result<()> {
    let mut folder = Folder::empty(root, key)?;
    let mut fill = || {
        for (from, run) in runs {
            let job = run.plan.job.as_ref().context("a run is no job")?;
            copy(from, &root.join(RUNS).join(&job.name))
                .with_context(|| format!("cannot copy {}", from.display()))?;
        }
        folder.sign(COHORT, cohort)?;
        ensure!(open(root, None)?.verified().is_some(), "a run changed while it was copied");
        Ok(())
    };
    fill().inspect_err(|_| drop(fs::remove_dir_all(root)))
}

/// Leaves out `progress`, which no signature covers.
fn copy(from: &Path, to: &Path) -> Result<()> {
    // Listed first, since `to` may lie inside `from`.
    for entry in WalkDir::new(from).into_iter().collect::<Result<Vec<_>, _>>()? {
        let name = entry.path().strip_prefix(from)?;
        if entry.file_type().is_file() && name != Path::new(PROGRESS) {
            let copy = to.join(name);
            copy.parent().map_or(Ok(()), make_folders)?;
            fs::copy(entry.path(), &copy)?;
            flush(&copy).and_then(|()| flush_name(&copy))?;
        }
    }
    Ok(())
}
