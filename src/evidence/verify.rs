//! Verifies a run: its manifest, and each file that its plan calls for.

use std::path::Path;

use anyhow::{Result, ensure};

use super::names::{FINDING, MANIFEST, PLAN, SIGNER, is_cohort, is_listed, is_site};
use super::verifier::{Extent, Verifier};
use super::{Signers, Verification, Verified};
use crate::judge;
use crate::model::{CaseResult, CellRecord, Finding, Manifest, Plan, PlannedCell};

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

impl Verifier {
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
