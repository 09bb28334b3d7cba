//! The question that a run of `versus` asks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::vocabulary;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Versus {
    /// A ratio is settled once its interval is within this much of it.
    pub precision_percent: f64,
    /// No round begins that would end later. Null where the number of rounds is fixed.
    pub budget_seconds: Option<f64>,
    pub turns: TurnKind,
    pub thresholds: Thresholds,
    /// The first `-L`.
    pub list: Option<List>,
}

vocabulary! {
    TurnKind {
        /// A contender's servers start, do the round's work and are gone before the next one's start.
        Whole = "whole",
    }
}

/// How much worse than its baseline a target may be.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Thresholds {
    /// Less speed.
    pub percent: Option<f64>,
    /// A higher p99.
    pub p99_percent: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct List {
    pub name: String,
    /// A value that may be a path or a host is given by its number instead.
    pub values: Vec<String>,
    /// Each has the contender of each value.
    pub series: Vec<Vec<String>>,
}

impl Thresholds {
    pub fn are_set(&self) -> bool {
        self.percent.or(self.p99_percent).is_some()
    }
}
