//! The steps of a session, each starting from the state that those before it leave.
//!
//! The base begins with five groups of one lane's size: three that `update`, `mixed-kv` and `mixed`
//! update, and two that the mixed steps delete. Each mixed step creates a group above the base.

use anyhow::{Result, ensure};

use super::mix::{Kind, Mix, Span};
use crate::model::Phase;

pub const FIRST: &str = "load";
pub const LAST: &str = "verify";

pub fn mix(step: &str, base: u64, lane: u64) -> Result<Mix> {
    let touched = lane.saturating_mul(5);
    ensure!(
        base > touched,
        "a session writes to five groups of {lane} records and reads the rest, so it needs more \
         than {touched} records and has {base}; raise --records or lower --operations"
    );
    let idle = Mix::named("random-read", base, 0)?;
    // After so many mixed steps, with `count` operations in each of the four lanes.
    let mixed = |earlier: u64, count: u64| Mix {
        updates: Span { after: (1 + earlier) * lane, count },
        deletes: Span { after: (3 + earlier) * lane, count },
        deleted_before: earlier * lane,
        creates: Span { after: base + earlier * lane, count },
        stable: Span { after: touched, count: base - touched },
        reads: count,
        ..idle
    };
    Ok(match step {
        FIRST => Mix::named("ingest", 0, base)?,
        "index" => idle,
        "mixed-kv" => Mix { lanes: 4, ..mixed(0, lane) },
        "mixed" => Mix { lanes: 5, queries: lane, asks: &[Kind::Search], ..mixed(1, lane) },
        LAST => mixed(2, 0),
        _ => Mix::named(step, base, lane)?,
    })
}

/// The writes of `mixed` alone. A target that cannot search makes them unmeasured, so that every
/// session ends with the same records.
pub fn writes_of_mixed(base: u64, lane: u64) -> Result<Mix> {
    Ok(Mix { lanes: 3, reads: 0, queries: 0, asks: &[], ..mix("mixed", base, lane)? })
}

/// The phases that a step does not have.
pub fn skipped_phases(step: &str, mix: &Mix, can_search: bool) -> Vec<Phase> {
    let phases = [
        (Phase::Load, step == FIRST || step == LAST && !can_search),
        (Phase::Index, step == "index"),
        (Phase::Warmup, false),
        (Phase::Measure, step != "index" && step != LAST),
        (Phase::Verify, mix.writes() > 0 || step == LAST),
        (Phase::Cleanup, step == LAST),
    ];
    phases.into_iter().filter_map(|(phase, has)| (!has).then_some(phase)).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;
    use crate::measure::{Settled, Split, WriteOutcomes};
    use crate::model::{Family, INVENTORY};
    use crate::workload::doc::schedule::Schedule;

    #[test]
    fn each_step_starts_from_what_the_last_one_left() {
        let mut stored = BTreeMap::new();
        for entry in &INVENTORY.family(Family::Session).cases {
            let schedule = Schedule::of(mix(&entry.name, 100, 12).unwrap(), 1729, 1);
            let step = entry.step.as_ref().unwrap();
            let planned = if step.loads { 100 } else { 12 * u64::from(step.lanes) };
            assert_eq!(schedule.operations, planned, "{}", entry.name);
            let holds = |stored: &BTreeMap<u64, u64>, when: usize| {
                (0..200).all(|id| schedule.versions(id)[when] == stored.get(&id).copied())
            };
            assert!(holds(&stored, 0), "before {}", entry.name);
            for number in 0..schedule.operations {
                match schedule.operation(number) {
                    (Kind::Create, id, _) => assert_eq!(stored.insert(id, 1), None),
                    (Kind::Update, id, _) => assert_eq!(stored.insert(id, 2), Some(1)),
                    (Kind::Delete, id, _) => assert_eq!(stored.remove(&id), Some(1)),
                    (Kind::Read, id, _) => assert_eq!(schedule.versions(id), [Some(1); 2]),
                    _ => {}
                }
            }
            assert!(holds(&stored, 1), "after {}", entry.name);
            assert_eq!((schedule.records().r#final, stored.len()), (100, 100));
        }
    }

    #[test]
    fn a_client_stays_in_one_lane_and_its_progress_decides_its_records() {
        let schedule = Schedule::of(mix("mixed", 100, 12).unwrap(), 1729, 1);
        let split = Split::Interleaved { group: 1 };
        let clients = vec![Settled { attempted: 3, acknowledged: 2 }; 10];
        let writes = WriteOutcomes::Closed { split, operations: 60, clients };
        let mut lanes = BTreeSet::new();
        for client in 0..10 {
            for (turn, number) in split.share(60, client, 10).enumerate() {
                let (kind, id, _) = schedule.operation(number);
                lanes.insert((client % 5, kind));
                if matches!(kind, Kind::Create | Kind::Update | Kind::Delete) {
                    let state = |done| schedule.versions(id)[usize::from(turn < done)];
                    assert_eq!(schedule.allowed(id, &writes), [state(2), state(3)]);
                }
            }
        }
        assert_eq!(lanes.len(), 5);
    }
}
