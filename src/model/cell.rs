//! A cell: a family on one or three nodes.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Family, lookup};

/// A family and a node count, written `doc/rf3`. A family alone means the fewest nodes it takes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(extend("pattern" = "^[a-z0-9]+/rf[13]$"))]
pub struct Cell {
    pub family: Family,
    pub nodes: usize,
}

impl Cell {
    /// Within its target's folder.
    pub fn folder(&self) -> String {
        format!("{}-rf{}", self.family, self.nodes)
    }

    pub const NODE_COUNTS: [usize; 2] = [1, 3];

    pub fn is_replicated(&self) -> bool {
        self.nodes > 1
    }

    /// Whether its cases are steps of one pass over one namespace.
    pub fn is_session(&self) -> bool {
        self.family == Family::Session
    }

    /// Whether its cases break the servers, so that each repetition needs its own.
    pub fn is_fault(&self) -> bool {
        self.family == Family::Fault
    }

    /// Whether it only passes or fails, and publishes no timings.
    pub fn is_gate(&self) -> bool {
        self.family == Family::Heavy
    }
}

impl FromStr for Cell {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.to_lowercase();
        let (family, nodes) = text.split_once('/').unwrap_or((&text, ""));
        let family = *lookup("family", family, Family::ALL, |family| family.name())?;
        let nodes = match nodes.trim() {
            "" if family == Family::Heavy => 3,
            "" | "rf1" => 1,
            "rf3" => 3,
            _ => {
                return Err(format!(
                    "a cell has one node or three: use {family}/rf1 or {family}/rf3"
                ));
            }
        };
        Ok(Cell { family, nodes })
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/rf{}", self.family, self.nodes)
    }
}

impl TryFrom<String> for Cell {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Cell> for String {
    fn from(cell: Cell) -> String {
        cell.to_string()
    }
}
