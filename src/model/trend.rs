//! How a repetition that runs for a time changed as it went.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Trend {
    /// In the first and the last fifth of the time. Null if that has under two whole steps.
    pub per_second: Option<[f64; 2]>,
    pub mean_us: Option<[f64; 2]>,
    pub memory: Vec<MemorySample>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct MemorySample {
    /// From the start of the measured phase.
    pub seconds: f64,
    /// Of all nodes together, without the page cache.
    pub servers_bytes: Option<u64>,
    pub runner_bytes: Option<u64>,
}

impl Trend {
    /// The mean of the first and of the last fifth of the samples.
    pub fn bytes(&self, of: fn(&MemorySample) -> Option<u64>) -> Option<[f64; 2]> {
        let all: Vec<u64> = self.memory.iter().filter_map(of).collect();
        let fifth = all.len().div_ceil(5);
        let mean =
            |part: &[u64]| part.iter().map(|bytes| *bytes as f64).sum::<f64>() / fifth as f64;
        (all.len() > 1).then(|| [mean(&all[..fifth]), mean(&all[all.len() - fifth..])])
    }
}
