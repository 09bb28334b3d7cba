//! The one verifier. A folder is a stranger's data: only the plain files found in it are read.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use ssh_key::{HashAlg, PublicKey};
use walkdir::WalkDir;

use super::Signers;
use super::key::is_signed_by;
use super::limits::{LARGEST_FILE, LARGEST_RUN, MOST_FILES, check_density, check_length};
use super::names::{
    FINDING, MANIFEST, PLAN, PROGRESS, SIGNER, is_cohort, is_listed, is_site, next_signature_of,
    signature_of,
};
use crate::image::sha256_of_file;
use crate::judge;
use crate::model::{
    CaseResult, CellRecord, Cohort, FORMAT, Finding, Manifest, Original, Plan, PlannedCell, Site,
};

/// By name, the first thing found wrong with a file or folder.
pub type Problems = BTreeMap<String, String>;

/// What was found in the folder of a run, a cohort or a site.
#[derive(Default)]
pub struct Verification {
    pub root: PathBuf,
    pub problems: Problems,
    pub fingerprint: Option<String>,
    /// Whom the allowed signers know the key as.
    pub principal: Option<String>,
    /// The cases that are rightly signed and add up, even in a run that does not verify.
    pub sound_cases: usize,
    pub cohort: Option<Cohort>,
    pub site: Option<Site>,
    /// Whether a site's pages were drawn again, and came out the same.
    pub is_redrawn: bool,
    /// A site's runs and cohorts. Empty if anything was found wrong.
    pub sources: Vec<Verification>,
    /// Those of a run or a cohort, likewise.
    pub runs: Vec<Verified>,
    /// What a copy must hold, with each SHA-256. No signature covers `progress`, which is left out.
    pub files: BTreeMap<String, String>,
}

/// A run in which nothing was found wrong. Only `verify` makes one.
#[derive(Clone)]
pub struct Verified {
    pub root: PathBuf,
    pub plan: Plan,
    pub cells: Vec<(CellRecord, Vec<CaseResult>)>,
    /// Of the key that signed it.
    pub fingerprint: String,
    /// Of `manifest.json`, which stands for the whole run.
    pub manifest_sha256: String,
    /// Set in a run of `reproduce`. Only the original can show that it is true.
    pub finding: Option<Finding>,
    _checked: (),
}

impl Verification {
    /// A site's runs and cohorts, or else itself.
    pub fn parts(&self) -> &[Verification] {
        if self.site.is_some() { &self.sources } else { std::slice::from_ref(self) }
    }

    /// For what only `analysis` or `report` can find wrong.
    pub fn reject(&mut self, problems: Problems) {
        self.problems.extend(problems);
        if !self.problems.is_empty() {
            self.runs.clear();
            self.sources.clear();
        }
    }

    pub fn all_runs(&self) -> impl Iterator<Item = &Verified> {
        self.parts().iter().flat_map(|part| &part.runs)
    }

    /// The run, or a cohort's first.
    pub fn verified(&self) -> Option<&Verified> {
        self.runs.first()
    }
}

impl Verified {
    pub fn is(&self, original: &Original) -> bool {
        self.manifest_sha256 == original.manifest_sha256
    }

    /// As a reproduction refers to it.
    pub fn name(&self) -> Original {
        Original { run: self.plan.run.clone(), manifest_sha256: self.manifest_sha256.clone() }
    }
}

/// An error means that `root` is no run folder at all.
pub fn verify(root: &Path, signers: Option<&Signers>) -> Result<Verification> {
    ensure!(root.is_dir(), "{} is not a folder", root.display());
    ensure!(!is_cohort(root), "{} is a cohort; name a folder under its runs/", root.display());
    ensure!(!is_site(root), "{} is a site; name a folder under its evidence/", root.display());
    ensure!(
        [PLAN, MANIFEST, SIGNER].iter().any(|name| root.join(name).exists()),
        "{} has no {PLAN}; name the folder of one run, such as results/<run id>",
        root.display()
    );
    let mut verifier = Verifier::new(root, Extent::All, signers)?;
    let manifest = verifier.manifest();
    if let Some(plan) = verifier.signed::<Plan>(PLAN) {
        if manifest.as_ref().is_some_and(|manifest| manifest.run != plan.run) {
            verifier.problem(MANIFEST, "belongs to another run than the plan");
        }
        let cells = plan
            .cells
            .iter()
            .filter_map(|cell| verifier.cell(&plan, cell, manifest.is_some()))
            .collect();
        let finding = verifier.finding(&plan, manifest.is_some());
        let unplanned = verifier
            .files
            .keys()
            .filter(|name| name.ends_with(".json") && !verifier.read.contains(*name));
        for name in unplanned.cloned().collect::<Vec<_>>() {
            verifier.problem(&name, "is not in the plan");
        }
        let fingerprint = verifier.found.fingerprint.clone().unwrap_or_default();
        let manifest_sha256 = verifier.files.get(MANIFEST).cloned().unwrap_or_default();
        let root = root.into();
        let run =
            Verified { root, plan, cells, fingerprint, manifest_sha256, finding, _checked: () };
        verifier.found.runs.push(run);
    }
    Ok(verifier.finish())
}

/// What a file of any format has.
#[derive(Deserialize)]
struct Head {
    format: u32,
}

/// How much of a folder is its own. What lies deeper than two levels belongs to an inner folder.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    All,
    /// The inner folders count towards its size.
    Top,
    /// Each inner folder has limits of its own.
    TopAlone,
}

#[derive(Default)]
pub(super) struct Verifier {
    /// The SHA-256 of every plain file that is not too large.
    pub files: BTreeMap<String, String>,
    pub folders: Vec<String>,
    read: BTreeSet<String>,
    signer: Option<PublicKey>,
    pub found: Verification,
}

impl Verifier {
    /// Lists `root`, and finds its signer.
    pub fn new(root: &Path, extent: Extent, signers: Option<&Signers>) -> Result<Verifier> {
        let mut verifier = Verifier::default();
        verifier.found.root = root.into();
        verifier.list(extent)?;
        verifier.identify(signers);
        Ok(verifier)
    }

    pub fn finish(mut self) -> Verification {
        self.found.reject(Problems::new());
        self.found.files.extend(self.files.into_iter().filter(|(name, _)| name != PROGRESS));
        self.found
    }

    /// Takes over what is wrong with a folder inside this one.
    pub fn inner(&mut self, name: &str, found: Result<Verification>) -> Option<Verification> {
        let found = found.map_err(|error| self.problem(name, format!("{error:#}"))).ok()?;
        self.found.sound_cases += found.sound_cases;
        for (file, what) in &found.problems {
            self.problem(&format!("{name}/{file}"), what);
        }
        Some(found)
    }

    pub fn problem(&mut self, file: &str, what: impl Into<String>) {
        // It may quote a field of any length.
        self.found.problems.entry(file.into()).or_insert(format!("{:.2000}", what.into()));
    }

    /// Nothing is read until all sizes are known, since a sparse file costs its sender nothing.
    fn list(&mut self, extent: Extent) -> Result<()> {
        let depth = if extent == Extent::TopAlone { 2 } else { usize::MAX };
        let entries = WalkDir::new(&self.found.root).min_depth(1).max_depth(depth);
        let mut plain = Vec::new();
        let mut total = 0;
        for (count, entry) in entries.into_iter().enumerate() {
            ensure!(count < MOST_FILES, "the folder holds more than {MOST_FILES} files");
            let entry = entry?;
            let name = entry.path().strip_prefix(&self.found.root)?.to_string_lossy().into_owned();
            let metadata = entry.metadata()?;
            total += if metadata.len() <= LARGEST_FILE { metadata.len() } else { 0 };
            if extent != Extent::All && entry.depth() > 2 {
                continue;
            } else if metadata.is_dir() {
                self.folders.push(name);
            } else if !metadata.is_file() {
                self.problem(&name, "is not a plain file");
            } else if let Err(error) = check_length(metadata.len()) {
                self.problem(&name, error.to_string());
            } else {
                plain.push((name, entry.into_path()));
            }
        }
        ensure!(total <= LARGEST_RUN, "the folder holds more than {} GiB", LARGEST_RUN >> 30);
        for (name, path) in plain {
            self.files.insert(name, sha256_of_file(&path)?);
        }
        Ok(())
    }

    fn bytes(&mut self, name: &str) -> Option<Vec<u8>> {
        let path = self.found.root.join(name);
        let read = || {
            ensure!(self.files.contains_key(name), "is missing");
            Ok(fs::read(&path)?)
        };
        read().map_err(|error| self.problem(name, error.to_string())).ok()
    }

    fn identify(&mut self, signers: Option<&Signers>) {
        let Some(bytes) = self.bytes(SIGNER) else { return };
        let key = PublicKey::from_openssh(&String::from_utf8_lossy(&bytes)).ok();
        let Some(key) = key.filter(|key| key.algorithm().is_ed25519()) else {
            return self.problem(SIGNER, "is not an Ed25519 public key");
        };
        self.found.fingerprint = Some(key.fingerprint(HashAlg::Sha256).to_string());
        self.found.principal =
            signers.and_then(|signers| signers.principal(&key)).map(String::from);
        if signers.is_some() && self.found.principal.is_none() {
            self.problem(SIGNER, "is not among the allowed signers");
        }
        self.signer = Some(key);
    }

    /// The content of a JSON file, if the folder's signer signed exactly these bytes.
    pub fn signed<T: DeserializeOwned>(&mut self, name: &str) -> Option<T> {
        self.read.insert(name.into());
        let bytes = self.bytes(name)?;
        let signature = self.bytes(&signature_of(name))?;
        // A run may have been killed while it signed the file again.
        let next = next_signature_of(name);
        let waits = self.files.contains_key(&next) && !self.files.contains_key(MANIFEST);
        let next = waits.then(|| self.bytes(&next)).flatten();
        let signer = self.signer.as_ref()?;
        let parse = || {
            ensure!(
                next.iter().chain([&signature]).any(|either| is_signed_by(signer, &bytes, either)),
                "does not match {} and {SIGNER}",
                signature_of(name)
            );
            check_density(&bytes)?;
            let Head { format } = serde_json::from_slice(&bytes)?;
            ensure!(format == FORMAT, "has format {format}, which needs a newer dbassay");
            Ok(serde_json::from_slice(&bytes)?)
        };
        parse().map_err(|error| self.problem(name, error.to_string())).ok()
    }

    fn manifest(&mut self) -> Option<Manifest> {
        if !self.files.contains_key(MANIFEST) {
            self.problem(
                MANIFEST,
                "is missing, so the run is incomplete: it was killed, or is still going",
            );
            return None;
        }
        let manifest: Manifest = self.signed(MANIFEST)?;
        self.compare("the manifest", &manifest.files, is_listed);
        Some(manifest)
    }

    /// Holds the files that `list` should have against the hashes in it.
    pub fn compare(
        &mut self,
        list: &str,
        hashes: &BTreeMap<String, String>,
        is_listed: impl Fn(&str) -> bool,
    ) {
        let names = hashes.keys().chain(self.files.keys().filter(|name| is_listed(name)));
        for name in names.cloned().collect::<BTreeSet<_>>() {
            match (hashes.get(&name), self.files.get(&name)) {
                (Some(_), None) => self.problem(&name, "is missing"),
                (None, _) => self.problem(&name, format!("is extra: {list} does not list it")),
                (listed, actual) if listed != actual => {
                    self.problem(&name, format!("is altered: {list} has another SHA-256"))
                }
                _ => {}
            }
        }
    }

    fn finding(&mut self, plan: &Plan, finished: bool) -> Option<Finding> {
        let is_due = finished || self.files.contains_key(FINDING);
        let original = plan.reproduces.as_ref().filter(|_| is_due)?;
        let finding: Finding = self.signed(FINDING)?;
        if finding.run != plan.run || finding.original != *original {
            self.problem(FINDING, "belongs to other runs than the plan");
        }
        Some(finding)
    }

    fn cell(
        &mut self,
        plan: &Plan,
        cell: &PlannedCell,
        finished: bool,
    ) -> Option<(CellRecord, Vec<CaseResult>)> {
        if let Err(error) = judge::check_plan(plan, cell) {
            self.problem(PLAN, format!("{error:#}"));
        }
        // Without a manifest, what the run never wrote is no news.
        let due = |verifier: &Self, name: &str| finished || verifier.files.contains_key(name);
        let name = cell.record_path();
        let record = due(self, &name).then(|| self.signed::<CellRecord>(&name)).flatten();
        if let Some(record) = &record {
            let lock = record.provenance.lock_sha256.as_ref();
            if lock.is_some_and(|lock| !self.files.values().any(|hash| hash == lock)) {
                self.problem(&name, "names a lock that is not under images/");
            }
            if let Err(error) = judge::check_cell(plan, cell, record) {
                self.problem(&name, error.to_string());
            }
        }
        let mut results = Vec::new();
        for case in &cell.cases {
            let name = cell.case_path(case);
            if self.read.contains(&name) {
                self.problem(PLAN, format!("plans {name} twice"));
                continue;
            }
            let Some(result) = due(self, &name).then(|| self.signed(&name)).flatten() else {
                continue;
            };
            match judge::check_case(plan, cell, case, record.as_ref(), &result, &results) {
                Ok(()) => results.push(result),
                Err(error) => self.problem(&name, format!("{error:#}")),
            }
        }
        self.found.sound_cases += results.len();
        Some((record?, results))
    }
}
