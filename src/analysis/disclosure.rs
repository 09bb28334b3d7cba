//! What a reader must know before taking some runs' figures at their word.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::evidence::Verified;
use crate::model::{CellRecord, Flag, Profile, WriteGuarantee};

/// Cases are named by their target, cell and case.
#[derive(Default, Serialize)]
pub struct Disclosure {
    /// By target, how it departs from the stock server.
    pub tuning: BTreeMap<String, BTreeSet<String>>,
    /// The cases whose sizes or load are not their profile's.
    pub custom: BTreeSet<String>,
    /// Those that are too small to time.
    pub smoke: BTreeSet<String>,
    pub flags: BTreeMap<Flag, BTreeSet<String>>,
    pub untested: BTreeSet<Untested>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Untested {
    pub target: String,
    pub nodes: usize,
    pub guarantee: WriteGuarantee,
    pub reason: String,
}

impl Disclosure {
    pub fn of<'a>(runs: impl Iterator<Item = &'a Verified>) -> Disclosure {
        let mut all = Disclosure::default();
        for (record, results) in runs.flat_map(|run| &run.cells) {
            for change in record.tuning.iter().flat_map(|tuning| tuning.changes()) {
                all.tuning.entry(record.target.clone()).or_default().insert(change);
            }
            all.untested.extend(untested(record));
            for result in results.iter().filter(|result| !result.repetitions.is_empty()) {
                let name = result.name();
                for flag in &result.flags {
                    all.flags.entry(*flag).or_default().insert(name.clone());
                }
                all.custom.extend(result.parameters.custom.then(|| name.clone()));
                all.smoke.extend((result.parameters.profile == Profile::Smoke).then_some(name));
            }
        }
        all
    }
}

fn untested(record: &CellRecord) -> Vec<Untested> {
    let Some(guarantees) = &record.guarantees else { return Vec::new() };
    let control = record.flush_control.as_ref().and_then(|control| control.reason.lines().next());
    let is_unfrozen = record.cell.is_replicated() && record.quorum_control.is_none();
    let reasons = [
        (guarantees.write == WriteGuarantee::Unknown).then(|| guarantees.basis.clone()),
        record.has_untested_flush().then(|| {
            format!("no power cut{}", control.map_or(String::new(), |why| format!(": {why}")))
        }),
        is_unfrozen.then(|| "its followers were not frozen".into()),
    ];
    let of = |reason| Untested {
        target: record.target.clone(),
        nodes: record.cell.nodes,
        guarantee: guarantees.write,
        reason,
    };
    reasons.into_iter().flatten().map(of).collect()
}
