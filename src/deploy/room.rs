//! How much a case may store on a server of the user's.

use anyhow::{Context, Result, ensure};

use super::deployed::Deployed;
use crate::database::{Demand, Endpoints};
use crate::model::{Family, Parameters};
use crate::plan::refuse_hazards;
use crate::workload::Shape;

/// What a case may store beyond what its plan fixes. Few servers show their free space.
const MOST_GROWTH_BYTES: u64 = 1 << 30;

impl Deployed<'_> {
    /// Asks a server of the user's again what a case would damage, since a server changes, and so
    /// does a search's `work`. Returns how many operations it has room for, where that has a limit.
    pub async fn room_for(
        &self,
        planned: &Parameters,
        work: &Parameters,
        shape: &Shape,
    ) -> Result<Option<u64>> {
        if !matches!(self.endpoints, Endpoints::Url(_)) {
            return Ok(None);
        }
        let family = self.cell.cell.family;
        if planned.is_search() {
            check_growth(family, planned, work)?;
        }
        let mut room = most_operations(work, shape);
        // The cases that are still to run share the room that is left in a log.
        let cases = self.cell.cases.iter().filter(|case| case.gap.is_none());
        let done = cases.clone().position(|case| case.parameters == *planned).unwrap_or(0);
        let left = cases.skip(done).map(|case| &case.parameters);
        loop {
            let rounds = room.map_or(1, |room| room.div_ceil(work.operations));
            let cases = if rounds > 1 { left.clone().collect() } else { vec![work] };
            let demand = Demand::of(family, cases, rounds)?;
            let hazards = self.step(self.database.hazards(self.endpoints, &demand)).await;
            let hazards = hazards.context("cannot tell whether the case would harm the server")?;
            if hazards.is_empty() || rounds == 1 {
                return refuse_hazards("the case", hazards).map(|()| room);
            }
            room = Some(rounds / 2 * work.operations);
        }
    }
}

/// A search's size goes up with the rate, which nobody knew beforehand.
fn check_growth(family: Family, planned: &Parameters, work: &Parameters) -> Result<()> {
    let stored = |case| Demand::of(family, vec![case], 1).map(|demand| demand.stored_bytes);
    let growth = stored(work)?.saturating_sub(stored(planned)?);
    ensure!(
        growth <= MOST_GROWTH_BYTES,
        "the trial would store {} MiB more than the first, and over 1 GiB could harm this server; \
         lower --duration, or start from a higher --rate",
        growth.div_ceil(1 << 20)
    );
    Ok(())
}

/// Set where a case grows for a time.
fn most_operations(work: &Parameters, shape: &Shape) -> Option<u64> {
    work.timed().filter(|_| shape.grows())?;
    let records = MOST_GROWTH_BYTES / shape.record_bytes;
    Some(records * work.operations / shape.records.added)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{INVENTORY, Profile};
    use crate::workload::shape;
    use crate::workload::ycsb::{Properties, pairs};

    #[test]
    fn a_timed_case_may_add_a_gibibyte_however_many_operations_it_was_planned_with() {
        // The first insert is the 87th operation.
        for operations in [20, 1000, 2_000_000] {
            let properties = pairs("insertproportion=0.05\nupdateproportion=0\nfieldlength=1000");
            let work = Parameters {
                ycsb: Some(Properties::of(properties).unwrap().work),
                duration_us: Some(1),
                ..Parameters::new("d", Profile::Smoke, 10, operations)
            };
            let room = most_operations(&work, &shape(Family::Ycsb, &work).unwrap()).unwrap();
            let added = room as f64 * 0.05 * 10_160.0 / MOST_GROWTH_BYTES as f64;
            assert!((0.45..=1.0).contains(&added), "{operations}: {added}");
        }
    }

    #[test]
    fn a_search_may_store_a_gibibyte_more_than_its_first_trial() {
        let counted = Parameters::new("create", Profile::Smoke, 10, 0);
        let planned = Parameters { operations: 100_000, ..INVENTORY.at_usual_pace(counted, 1000) };
        let check = |rate| check_growth(Family::Doc, &planned, &planned.at_rate(rate));
        assert!(check(500).is_ok() && check(11_000).is_ok());
        assert!(check(12_000).unwrap_err().to_string().contains("1075 MiB more"));
    }
}
