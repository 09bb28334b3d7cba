//! How much of the right answers a repetition's vector searches found.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// In the place of an effort: the vector index is left out, and all that passes the filter is sorted.
pub const EXACT_EFFORT: u32 = 0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Found {
    /// The true nearest vectors that the searches gave.
    pub found: u64,
    /// Those that they should have given.
    pub wanted: u64,
    /// Answers with too few hits. Only a sweep keeps this, since one fails a measured search.
    #[serde(skip)]
    pub short: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Recall {
    /// Of the measured searches: `found` over `wanted`. Null if there were none.
    pub recall: Option<f64>,
    #[serde(flatten)]
    pub counts: Found,
    /// The server's name for the search parameter. Null for an exact search.
    pub parameter: Option<String>,
    /// Its value while measuring, chosen from the sweep. 0 is an exact search through the filter's index.
    pub effort: Option<u32>,
    /// The values that were tried before measuring, the lowest first.
    pub sweep: Vec<SweepStep>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SweepStep {
    pub effort: u32,
    pub recall: f64,
    pub searches: u64,
    pub per_second: f64,
    /// Answers with too few hits, which rule the effort out.
    #[serde(default)]
    pub short: u64,
}

impl Found {
    pub fn recall(self) -> f64 {
        if self.wanted == 0 { 1.0 } else { self.found as f64 / self.wanted as f64 }
    }
}
