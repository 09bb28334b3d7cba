//! Which records a case writes and reads.
//!
//! Ids start at 1: the first are updated, the next deleted, the rest of the loaded ones read, and
//! new ones follow. No record is written twice, so the final state does not depend on timing.

use anyhow::{Result, bail};

use crate::model::Parameters;
use crate::workload::shape::require_records;

pub const FIRST_VERSION: u64 = 1;
pub const UPDATED_VERSION: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Read,
    Create,
    Update,
    Delete,
    Lookup,
    Range,
    Complex,
    OneWord,
    TwoWords,
    /// One word and two in turn, as one lane.
    Search,
}

impl Kind {
    pub const NAMES: &[&str] = &[
        "read",
        "create",
        "update",
        "delete",
        "lookup",
        "range",
        "complex",
        "one-word",
        "two-words",
        "search",
    ];
}

const GATE: &str = "gate";

/// `count` consecutive ids.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub after: u64,
    pub count: u64,
}

impl Span {
    pub fn last(self) -> u64 {
        self.after + self.count
    }
}

/// A case's operations, in this order: updates, deletes, creates, reads, queries.
#[derive(Clone, Copy, Debug)]
pub struct Mix {
    /// All records before these were updated by earlier cases.
    pub updates: Span,
    pub deletes: Span,
    /// How many records just before `deletes` were deleted by earlier cases.
    pub deleted_before: u64,
    pub creates: Span,
    /// The records that no write has touched or will, which reads and queries aim at.
    pub stable: Span,
    pub reads: u64,
    pub queries: u64,
    /// The kinds that the queries take in turn.
    pub asks: &'static [Kind],
    /// Above 1, the operations fall into this many equal parts that run side by side.
    pub lanes: u64,
    /// Whether ids ascend, and are not shuffled.
    pub ascending: bool,
}

/// The length of a group of operations, and its updates, deletes and creates. The rest only read.
pub fn writes_in_group(schedule: &str) -> Result<(u64, [u64; 3])> {
    Ok(match schedule {
        "sequential-read" | "random-read" | "lookup" | "range" | "complex" | "search" => {
            (1, [0, 0, 0])
        }
        "update" => (1, [1, 0, 0]),
        "delete" => (1, [0, 1, 0]),
        "create" | "ingest" => (1, [0, 0, 1]),
        "read-update-50" => (2, [1, 0, 0]),
        "read-update-95" | "open" => (20, [1, 0, 0]),
        "mixed-crud" => (4, [1, 1, 1]),
        GATE => (4, [0, 0, 2]),
        "gate-kv" => (2, [0, 0, 1]),
        _ => bail!("there is no schedule `{schedule}`"),
    })
}

/// One for each update and delete and, where the case also reads, as many again.
pub fn enough_records(parameters: &Parameters) -> u64 {
    writes_in_group(&parameters.schedule).map_or(0, |(group, [updates, deletes, _])| {
        parameters.operations.saturating_mul((updates + deletes) * group.min(2)) / group
    })
}

impl Mix {
    /// A case that starts from `loaded` new records.
    pub fn named(name: &str, loaded: u64, operations: u64) -> Result<Mix> {
        let asks: &[Kind] = match name {
            "lookup" => &[Kind::Lookup],
            "range" => &[Kind::Range],
            "complex" => &[Kind::Complex],
            "search" | GATE => &[Kind::OneWord, Kind::TwoWords],
            _ => &[],
        };
        let (group, shares) = writes_in_group(name)?;
        let [updates, deletes, creates] = shares.map(|share| operations / group * share);
        let rest = operations - updates - deletes - creates;
        require_records(name, loaded, updates + deletes + rest.min(1))?;
        let reads = match name {
            GATE => rest / 2,
            _ if asks.is_empty() => rest,
            _ => 0,
        };
        Ok(Mix {
            updates: Span { after: 0, count: updates },
            deletes: Span { after: updates, count: deletes },
            deleted_before: 0,
            creates: Span { after: loaded, count: creates },
            stable: Span { after: updates + deletes, count: loaded - updates - deletes },
            reads,
            queries: rest - reads,
            asks,
            lanes: 1,
            ascending: matches!(name, "sequential-read" | "ingest"),
        })
    }

    pub fn writes(&self) -> u64 {
        self.updates.count + self.deletes.count + self.creates.count
    }
}
