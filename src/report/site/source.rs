//! The verified folders behind a report, and where their copies go.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use crate::evidence::{EVIDENCE, Verification, Verified};
use crate::model::one_line;
use crate::report::words::key;

/// The kinds of file that dbassay writes, none of which a browser would run.
const EXTENSIONS: [&str; 6] = ["json", "sig", "pub", "log", "lock", "sql"];

pub struct SiteRun<'a> {
    pub verified: &'a Verified,
    pub source: &'a Verification,
    pub signer: String,
    pub source_signer: String,
    /// Where the site has the source, and where the run within it.
    pub source_folder: String,
    pub folder: String,
    pub page: String,
}

fn place(source: &Verification, number: usize) -> String {
    match (&source.cohort, source.verified()) {
        (None, Some(run)) => format!("{EVIDENCE}/{number}-{}", slug(&run.plan.run)),
        _ => format!("{EVIDENCE}/{number}-cohort"),
    }
}

/// By fingerprint, whom the allowed signers know a key as.
pub type Principals = BTreeMap<String, String>;

pub fn runs<'a>(sources: &'a [Verification], principals: &Principals) -> Vec<SiteRun<'a>> {
    let mut runs = Vec::new();
    for (number, source) in (1..).zip(sources) {
        let fingerprint = source.fingerprint.as_deref().unwrap_or_default();
        for verified in &source.runs {
            let inner = verified.root.strip_prefix(&source.root).into_iter().flatten();
            let inner: String = inner.map(|name| format!("/{}", name.display())).collect();
            let source_folder = place(source, number);
            let folder = format!("{source_folder}{inner}");
            let page = format!("run-{}.html", runs.len() + 1);
            let source_signer = key(fingerprint, principals.get(fingerprint));
            let is_own = fingerprint == verified.fingerprint;
            let signer = if is_own { &source_signer } else { &verified.fingerprint }.clone();
            runs.push(SiteRun {
                verified,
                source,
                signer,
                source_signer,
                source_folder,
                folder,
                page,
            });
        }
    }
    runs
}

/// Each source with its place in the site.
pub fn placed(sources: &[Verification]) -> Result<Vec<(String, &Verification)>> {
    for source in sources {
        for path in source.files.keys().map(|name| source.root.join(name)) {
            ensure!(
                EXTENSIONS.iter().any(|known| path.extension() == Some(known.as_ref())),
                "{} is no kind of file that dbassay writes, so its run is not published",
                one_line(&path.to_string_lossy())
            );
        }
    }
    Ok((1..).zip(sources).map(|(number, source)| (place(source, number), source)).collect())
}

/// A stranger's text as part of a file's name, an anchor or a command.
pub fn slug(text: &str) -> String {
    text.chars().take(80).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect()
}
