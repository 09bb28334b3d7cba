//! What follows from a case's parameters alone, before any server or oracle.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::corpus::RECORD_BYTES;
use crate::measure::{Purpose, Split, Stage};
use crate::model::{INVENTORY, Oddity, Parameters, RecordCounts};

pub struct Shape {
    /// The measured operations as a counted loop. Any other load is made from it.
    pub stage: Stage,
    /// The warm-up's operations, and how many of them belong together.
    pub rehearsals: u64,
    pub rehearsal_group: u64,
    /// For the planned number of operations.
    pub records: RecordCounts,
    pub record_bytes: u64,
    pub writes: bool,
    /// What a database needs for this case, beyond its family.
    pub needs: Vec<Feature>,
    /// How many of the adapter's requests make one operation.
    pub requests: u32,
}

/// What a database may lack although it has a family.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feature {
    Replication,
    /// Keeping the data from one case to the next.
    Sessions,
    Queries,
    /// Counting and summing by groups.
    Grouping,
    ExactSearch,
    Hnsw,
    FilteredSearch,
    IvfFlat,
    MetricsBesideCosine,
    InnerProduct,
    IndexOver2000Dimensions,
    HnswOver1000Hits,
    Scans,
    /// Finding records by a field, and the same while others are written.
    Finds,
    FindsUnderWrites,
    /// Updating a field within another.
    NestedUpdates,
    Keeping(Oddity),
    /// The same in a record of which another field is updated.
    KeepingUnderUpdates(Oddity),
    /// Taking a number of writes that is not known beforehand.
    TimedWrites,
}

impl Shape {
    /// Of a case that writes only if it adds or deletes.
    pub fn new(kinds: &[impl AsRef<str>], parameters: &Parameters, records: RecordCounts) -> Shape {
        let timeout = Duration::from_secs(INVENTORY.timing.operation_seconds);
        let stage = Stage::new(kinds, parameters.operations, timeout);
        Shape {
            stage: Stage { raw_samples: parameters.raw_samples, ..stage },
            rehearsals: INVENTORY.timing.warmup_operations,
            rehearsal_group: 1,
            records,
            record_bytes: RECORD_BYTES as u64,
            writes: records.added + records.deleted > 0,
            needs: Vec::new(),
            requests: 1,
        }
    }

    /// So many consecutive operations belong to one client, in order.
    pub fn in_groups_of(mut self, group: u64) -> Shape {
        self.stage.split = Split::Interleaved { group };
        self
    }

    /// Whether the longer it runs, the more it stores.
    pub fn grows(&self) -> bool {
        self.records.added > self.records.deleted
    }

    /// A counted loop that is not measured.
    pub fn unmeasured(&self, purpose: Purpose, operations: u64) -> Stage {
        let group = if purpose == Purpose::Rehearse { self.rehearsal_group } else { 1 };
        Stage {
            purpose,
            split: Split::Interleaved { group },
            ..Stage::new(&self.stage.kinds, operations, self.stage.timeout)
        }
    }
}

pub fn require_records(case: &str, loaded: u64, least: u64) -> Result<()> {
    let noun = if least == 1 { "record" } else { "records" };
    ensure!(
        loaded >= least,
        "{case} needs at least {least} {noun} and has {loaded}; raise --records, or run less"
    );
    Ok(())
}
