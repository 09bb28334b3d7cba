//! A site's folder: its pages, copies of the runs and cohorts behind them, and a signed list of both.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::limits::{MOST_RUNS, check_length};
use super::names::{EVIDENCE, PROGRESS, SIGNER, SITE, is_site, signature_of};
use super::verifier::{Extent, Verifier};
use super::{Folder, Key, Signers, Verification, cohort};
use crate::image::sha256;
use crate::model::{FORMAT, Release, Site};

/// Verifies the folder of a run, a cohort or a site. An error means that `root` is none of them.
/// Whether a site's pages follow from its evidence is for `report` to say.
pub fn open(root: &Path, signers: Option<&Signers>) -> Result<Verification> {
    if !is_site(root) {
        return cohort::open(root, signers);
    }
    let mut verifier = Verifier::new(root, Extent::TopAlone, signers)?;
    if !verifier.files.contains_key(SITE) {
        let why = "is missing, so nothing vouches for the pages; verify the folders in evidence/";
        verifier.problem(SITE, why);
    }
    let Some(site) = verifier.signed::<Site>(SITE) else { return Ok(verifier.finish()) };
    let mut sources = BTreeMap::new();
    let mut runs = 0;
    // Only folders that were found are opened, never one that the file names.
    for name in verifier.folders.clone().into_iter().filter(|name| name != EVIDENCE) {
        if Path::new(&name).parent() != Some(Path::new(EVIDENCE)) || !site.sources.contains(&name) {
            verifier.problem(&name, format!("is extra: {SITE} does not list it"));
        } else if let Some(found) = verifier.inner(&name, cohort::open(&root.join(&name), signers))
        {
            for run in &found.runs {
                let progress = run.root.join(PROGRESS);
                if let Some(name) = progress.strip_prefix(root).ok().filter(|_| progress.exists()) {
                    verifier.problem(&name.to_string_lossy(), "is extra: no signature covers it");
                }
            }
            runs += found.runs.len().max(1);
            ensure!(runs <= MOST_RUNS, "the site holds more than {MOST_RUNS} runs");
            sources.insert(name, found);
        }
    }
    let own = [SITE, &signature_of(SITE), SIGNER].map(String::from);
    verifier.compare(SITE, &site.files, |name| !own.iter().any(|own| own == name));
    for name in &site.sources {
        match sources.remove(name) {
            Some(found) => verifier.found.sources.push(found),
            None => verifier.problem(name, "is missing"),
        }
    }
    if site.sources.is_empty() {
        verifier.problem(SITE, "lists no evidence");
    }
    verifier.found.site = Some(site);
    Ok(verifier.finish())
}

/// Makes `root`, which must not exist. Each source comes with its place in the site. After an
/// error, nothing is left.
pub fn write(
    root: &Path,
    key: Key,
    pages: &[(String, String)],
    sources: &[(String, &Verification)],
    principals: BTreeMap<String, String>,
) -> Result<()> {
    let mut folder = Folder::empty(root, key)?;
    let fill = || {
        let mut files = BTreeMap::new();
        for (place, source) in sources {
            for name in source.files.keys() {
                let copy = root.join(place).join(name);
                copy.parent().map_or(Ok(()), fs::create_dir_all)?;
                fs::copy(source.root.join(name), copy)?;
            }
            files.extend(source.files_under(place));
        }
        for (name, text) in pages {
            check_length(text.len() as u64).context(name.clone())?;
            fs::write(root.join(name), text)?;
            files.insert(name.clone(), sha256(text.as_bytes()));
        }
        let site = Site {
            format: FORMAT,
            drawn_by: Release::current(),
            sources: sources.iter().map(|(place, _)| place.clone()).collect(),
            principals,
            files,
        };
        folder.sign(SITE, &site)
    };
    let filled = fill().inspect_err(|_| drop(fs::remove_dir_all(root)));
    filled.with_context(|| format!("cannot write {}", root.display()))
}
