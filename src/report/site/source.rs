//! The verified folders behind a report, and where their copies go.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use walkdir::WalkDir;

use crate::evidence::{Evidence, Verification, Verified};
use crate::model::{Cohort, one_line};

/// The kinds of file that dbassay writes, none of which a browser would run.
const EXTENSIONS: [&str; 6] = ["json", "sig", "pub", "log", "lock", "sql"];

/// A run or a cohort in which nothing was found wrong.
pub struct SignedFolder {
    pub root: PathBuf,
    pub cohort: Option<Cohort>,
    pub runs: Vec<(PathBuf, Verified)>,
    /// In words, with what vouches for the key.
    pub signer: String,
    fingerprint: String,
}

pub struct SiteRun<'a> {
    pub verified: &'a Verified,
    pub source: &'a SignedFolder,
    /// Where the site has the source, and where the run within it.
    pub source_folder: String,
    pub folder: String,
    pub page: String,
}

impl SignedFolder {
    pub fn of(root: &Path, found: &Verification<Evidence>) -> Option<SignedFolder> {
        let Evidence { cohort, runs } = found.verified()?;
        let fingerprint = found.fingerprint.clone()?;
        let signer = match &found.principal {
            Some(principal) => format!("{principal} ({fingerprint})"),
            None => format!("{fingerprint}, for which nothing vouches without --signers"),
        };
        let root = root.into();
        Some(SignedFolder { root, cohort: cohort.clone(), runs: runs.clone(), signer, fingerprint })
    }

    fn place(&self, number: usize) -> String {
        match (&self.cohort, self.runs.first()) {
            (None, Some((_, run))) => format!("evidence/{number}-{}", slug(&run.plan.run)),
            _ => format!("evidence/{number}-cohort"),
        }
    }
}

impl SiteRun<'_> {
    pub fn signer(&self) -> &str {
        let own = &self.verified.fingerprint;
        if *own == self.source.fingerprint { &self.source.signer } else { own }
    }
}

pub fn runs(sources: &[SignedFolder]) -> Vec<SiteRun<'_>> {
    let mut runs = Vec::new();
    for (number, source) in (1..).zip(sources) {
        for (path, verified) in &source.runs {
            let inner = path.strip_prefix(&source.root).into_iter().flatten();
            let inner: String = inner.map(|name| format!("/{}", name.display())).collect();
            let source_folder = source.place(number);
            let folder = format!("{source_folder}{inner}");
            let page = format!("run-{}.html", runs.len() + 1);
            runs.push(SiteRun { verified, source, source_folder, folder, page });
        }
    }
    runs
}

/// Each file and its place in the site. No signature covers `progress`, which is left out.
pub fn originals(sources: &[SignedFolder]) -> Result<Vec<(PathBuf, PathBuf)>> {
    let mut files = Vec::new();
    for (number, source) in (1..).zip(sources) {
        for entry in WalkDir::new(&source.root).min_depth(1) {
            let entry = entry?;
            let path = entry.path();
            let unsigned = source.runs.iter().any(|(run, _)| path == run.join("progress"));
            if !entry.file_type().is_file() || unsigned {
                continue;
            }
            ensure!(
                EXTENSIONS.iter().any(|known| path.extension() == Some(known.as_ref())),
                "{} is no kind of file that dbassay writes, so its run is not published",
                one_line(&path.to_string_lossy())
            );
            let place = Path::new(&source.place(number)).join(path.strip_prefix(&source.root)?);
            files.push((path.into(), place));
        }
    }
    Ok(files)
}

/// A stranger's text as part of a file's name, an anchor or a command.
pub fn slug(text: &str) -> String {
    text.chars().take(80).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect()
}
