//! What a run would ask of a server, for the preflight to hold against what that can bear.

use anyhow::Result;

use crate::model::{Family, Load, Parameters};
use crate::workload::shape;

/// The harness's own connections, beside the clients': the sampler's, and one for each step.
const OWN_CONNECTIONS: u32 = 2;

/// Of some cases of one family. Sizes are those of the records, before a server's overhead.
pub struct Demand<'a> {
    pub family: Family,
    pub cases: Vec<&'a Parameters>,
    /// How often a case that grows for a time may go through its operations.
    pub rounds: u64,
    /// The most that are open at once.
    pub connections: u32,
    /// The most that are stored at once. What a script stores is not known, and counts as none.
    pub records: u64,
    pub stored_bytes: u64,
    /// By all repetitions together. Absent where a script or the clock decides it.
    pub written_bytes: Option<u64>,
}

impl<'a> Demand<'a> {
    pub fn of(family: Family, cases: Vec<&'a Parameters>, rounds: u64) -> Result<Demand<'a>> {
        let mut demand = Demand {
            family,
            cases: cases.clone(),
            rounds,
            connections: 0,
            records: 0,
            stored_bytes: 0,
            written_bytes: Some(0),
        };
        for case in cases {
            let shape = shape(family, case)?;
            let rounds = if shape.grows() { rounds } else { 1 };
            let loaded = shape.records.initial + shape.rehearsals;
            // A queue is drained as it is filled.
            let is_drained = shape.records.r#final == 0;
            let added = if is_drained { case.clients.into() } else { shape.records.added * rounds };
            demand.connections = demand.connections.max(case.clients + OWN_CONNECTIONS);
            demand.records = demand.records.max(loaded + added);
            demand.stored_bytes =
                demand.stored_bytes.max((loaded + added).saturating_mul(shape.record_bytes));

            let is_known = case.scripts.as_ref().is_none_or(|user| user.files.is_empty())
                && (case.timed().is_none() || !shape.writes || shape.grows());
            // Every operation of a case that writes counts as a write.
            let writes = if shape.writes { case.operations * rounds } else { 0 };
            let records = writes + if case.is_step() { 0 } else { loaded };
            let written = records.saturating_mul(shape.record_bytes * u64::from(case.repetitions));
            demand.written_bytes =
                demand.written_bytes.filter(|_| is_known).map(|sum| sum.saturating_add(written));
        }
        Ok(demand)
    }

    /// How to ask for fewer operations, which depends on the load.
    pub fn fewer_operations(&self) -> &'static str {
        match self.cases.first().map(|case| case.load()) {
            Some(Load::Timed(_)) => "give --operations in place of --duration",
            Some(Load::Open(_) | Load::Search(_)) => "lower --rate or --duration",
            _ => "lower --operations",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Profile;

    #[test]
    fn reads_add_nothing_to_what_is_written() {
        let written = |schedule, operations| {
            let case = Parameters::new(schedule, Profile::Smoke, 4000, operations);
            Demand::of(Family::Doc, vec![&case], 1).unwrap().written_bytes.unwrap()
        };
        assert_eq!(written("random-read", 10), written("random-read", 1_000_000));
        assert!(written("create", 10) < written("create", 20));
    }

    #[test]
    fn a_timed_case_is_not_told_to_lower_an_option_that_it_cannot_have() {
        let advice = |duration_us| {
            let counted = Parameters::new("create", Profile::Smoke, 4000, 10);
            let case = Parameters { duration_us, ..counted };
            Demand::of(Family::Doc, vec![&case], 1).unwrap().fewer_operations()
        };
        assert_eq!(advice(None), "lower --operations");
        assert!(advice(Some(1_000_000)).ends_with("in place of --duration"));
    }
}
