//! The names of the files of a run, a cohort and a site, and the time in them.

pub const COHORT: &str = "cohort.json";
pub const SITE: &str = "site.json";
pub const EVIDENCE: &str = "evidence";
pub const FINDING: &str = "reproduction.json";
pub const PLAN: &str = "plan.json";
pub const MANIFEST: &str = "manifest.json";
pub const SIGNER: &str = "signer.pub";
pub const PROGRESS: &str = "progress";

/// The time, in RFC 3339 and UTC.
pub fn now() -> String {
    humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string()
}

pub fn is_cohort(root: &std::path::Path) -> bool {
    [COHORT, &signature_of(COHORT)].iter().any(|name| root.join(name).exists())
}

/// Also one that has lost its record.
pub fn is_site(root: &std::path::Path) -> bool {
    let has = |name| root.join(name).exists();
    has(SITE) || has("index.html") && has(EVIDENCE)
}

pub fn signature_of(path: &str) -> String {
    format!("{path}.sig")
}

/// Where a file's new signature waits while the file is replaced.
pub fn next_signature_of(path: &str) -> String {
    format!("{path}.sig.next")
}

pub fn lock_path(name: &str) -> String {
    format!("images/{name}.lock")
}

/// Whether the manifest lists a file.
pub fn is_listed(path: &str) -> bool {
    path != PROGRESS && path != MANIFEST && path != signature_of(MANIFEST)
}
