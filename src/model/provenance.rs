//! What produced a result, and the manifest that closes a run.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Why a build without the `servers` feature refuses something.
pub const SQLITE_ONLY: &str =
    "this build has only SQLite; for the other databases, build without --no-default-features";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Provenance {
    /// The version of dbassay.
    pub version: String,
    pub binary_sha256: String,
    /// Cargo's profile: `debug`, `release` or, fully optimised, `dist`. Null before method 3.
    #[serde(default)]
    pub build_profile: Option<String>,
    /// Whether it was built without the databases that have a server.
    #[serde(default)]
    pub sqlite_only: bool,
    pub source: Source,
    /// The OCI manifest digest. Null where no image ran.
    pub image_digest: Option<String>,
    /// The SHA-256 of the image's lock, which also pins the process runtime's programs.
    pub lock_sha256: Option<String>,
    /// Null outside Nix.
    pub store_paths: Option<BundleParts>,
    /// The SHA-256 of each part of `store_paths`: of a manifest, the binary or the archive.
    pub content_hashes: Option<BundleParts>,
    pub nixpkgs: Option<Pin>,
    /// What built the bundle: `nixpkgs`, or `offline` for the host's own tools.
    pub package_set: Option<String>,
    /// Null outside a CI job.
    pub ci: Option<Ci>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Source {
    pub revision: Option<String>,
    /// Whether the tree differed from the revision. Untracked files count.
    pub dirty: Option<bool>,
    pub nar_hash: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BundleParts {
    pub bundle: String,
    pub runner: String,
    pub image: Option<String>,
    pub vm: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pin {
    pub revision: String,
    pub nar_hash: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ci {
    pub repository: String,
    pub workflow: String,
    pub run: String,
    pub attempt: String,
    pub job: String,
}

/// `manifest.json`, written last.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Manifest {
    pub format: u32,
    pub run: String,
    pub finished_at: String,
    /// The SHA-256 of every file but `progress` and the manifest's own two.
    pub files: BTreeMap<String, String>,
}

impl Provenance {
    /// What all files of one run share: everything but a cell's image.
    pub fn without_image(&self) -> Provenance {
        let strip = |parts: &Option<BundleParts>| {
            parts.clone().map(|parts| BundleParts { image: None, ..parts })
        };
        Provenance {
            image_digest: None,
            lock_sha256: None,
            store_paths: strip(&self.store_paths),
            content_hashes: strip(&self.content_hashes),
            ..self.clone()
        }
    }
}
