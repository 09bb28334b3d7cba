//! What a run of `reproduce` says of the run that it repeats.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::vocabulary;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Original {
    pub run: String,
    /// Of its `manifest.json`, which stands for the whole run.
    pub manifest_sha256: String,
}

/// `reproduction.json`. It follows from the two runs, and `verify` derives it again from them.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub format: u32,
    pub run: String,
    pub original: Original,
    pub verdict: Agreement,
    /// In a run of `versus`, each ratio to the baseline.
    pub cases: Vec<CaseFinding>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CaseFinding {
    pub name: String,
    pub verdict: Agreement,
    /// The new speed or ratio over the original one. Null where either is lacking.
    pub ratio: Option<f64>,
}

vocabulary! {
    Agreement {
        NotComparable = "not comparable",
        Consistent = "consistent",
        Inconsistent = "inconsistent",
    }
}
