//! `site.json`: what a report was drawn from and by what, and every file of it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Site {
    pub format: u32,
    pub drawn_by: Release,
    /// The folders of its runs and cohorts, in the order in which they were given.
    pub sources: Vec<String>,
    /// By fingerprint, what the pages call a key. These are from `report --signers`.
    pub principals: BTreeMap<String, String>,
    /// The SHA-256 of every file but this one, its signature and the key.
    pub files: BTreeMap<String, String>,
}

/// Builds of one release draw the same pages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Release {
    pub version: String,
    /// Of the files under `src/`.
    pub source_sha256: String,
}

impl Release {
    pub fn current() -> Release {
        Release {
            version: env!("CARGO_PKG_VERSION").into(),
            source_sha256: env!("DBASSAY_SOURCE_SHA256").into(),
        }
    }
}
