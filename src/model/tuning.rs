//! How a server departs from the stock one.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Ends the name of the stock target that the others are held against.
pub const BASELINE: &str = "-baseline";

/// A target that does not state its database is named after it.
pub fn database_of<'a>(target: &'a str, stated: Option<&'a str>) -> &'a str {
    stated.or(target.strip_suffix(BASELINE)).unwrap_or(target)
}

/// The database that a reader would take a target for.
pub fn namesake_of(target: &str) -> &str {
    target.trim_end_matches(BASELINE).split(['@', '+']).next().unwrap_or(target)
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tuning {
    /// As `--set` gave them. What the server made of them is among its own settings.
    pub settings: BTreeMap<String, String>,
    pub settings_sha256: Option<String>,
    /// Of the names, contents and links under `--programs`.
    pub programs_sha256: Option<String>,
    /// That folder, if it is in the Nix store. Any other path is the user's own business.
    pub programs_store_path: Option<String>,
    /// The engine's id for `--image`, which is a hash of its content.
    pub image_id: Option<String>,
}

impl Tuning {
    /// Each change in a few words.
    pub fn changes(&self) -> Vec<String> {
        let settings = self.settings.iter().map(|(name, value)| format!("{name}={value}"));
        let programs = self.programs_sha256.iter().map(|hash| format!("programs {hash:.12}"));
        let image = self.image_id.iter().map(|id| format!("image {id:.19}"));
        settings.chain(programs).chain(image).collect()
    }
}
