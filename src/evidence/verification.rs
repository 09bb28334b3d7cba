//! What was found in a folder.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::model::{CaseResult, CellRecord, Cohort, Finding, Original, Plan, Site};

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
    pub(super) _checked: (),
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

    /// Its files, as a folder that holds it at `place` names them.
    pub(super) fn files_under(&self, place: &str) -> impl Iterator<Item = (String, String)> {
        self.files.iter().map(move |(name, hash)| (format!("{place}/{name}"), hash.clone()))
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
