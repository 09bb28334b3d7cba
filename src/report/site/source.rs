//! The verified folders behind a report, and where their copies go.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::evidence::{Verification, Verified};
use crate::model::one_line;
use crate::report::words::signer;

/// The kinds of file that dbassay writes, none of which a browser would run.
const EXTENSIONS: [&str; 6] = ["json", "sig", "pub", "log", "lock", "sql"];

pub struct SiteRun<'a> {
    pub verified: &'a Verified,
    pub source: &'a Verification,
    pub signer: String,
    /// Where the site has the source, and where the run within it.
    pub source_folder: String,
    pub folder: String,
    pub page: String,
}

fn place(source: &Verification, number: usize) -> String {
    match (&source.cohort, source.verified()) {
        (None, Some(run)) => format!("evidence/{number}-{}", slug(&run.plan.run)),
        _ => format!("evidence/{number}-cohort"),
    }
}

pub fn runs(sources: &[Verification]) -> Vec<SiteRun<'_>> {
    let mut runs = Vec::new();
    for (number, source) in (1..).zip(sources) {
        for verified in &source.runs {
            let inner = verified.root.strip_prefix(&source.root).into_iter().flatten();
            let inner: String = inner.map(|name| format!("/{}", name.display())).collect();
            let source_folder = place(source, number);
            let folder = format!("{source_folder}{inner}");
            let page = format!("run-{}.html", runs.len() + 1);
            let is_own = source.fingerprint.as_ref() == Some(&verified.fingerprint);
            let signer = if is_own { signer(source) } else { verified.fingerprint.clone() };
            runs.push(SiteRun { verified, source, signer, source_folder, folder, page });
        }
    }
    runs
}

/// Each file and its place in the site.
pub fn originals(sources: &[Verification]) -> Result<Vec<(PathBuf, PathBuf)>> {
    let mut files = Vec::new();
    for (number, source) in (1..).zip(sources) {
        for name in &source.files {
            let path = source.root.join(name);
            ensure!(
                EXTENSIONS.iter().any(|known| path.extension() == Some(known.as_ref())),
                "{} is no kind of file that dbassay writes, so its run is not published",
                one_line(&path.to_string_lossy())
            );
            files.push((path, Path::new(&place(source, number)).join(name)));
        }
    }
    Ok(files)
}

/// A stranger's text as part of a file's name, an anchor or a command.
pub fn slug(text: &str) -> String {
    text.chars().take(80).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect()
}
