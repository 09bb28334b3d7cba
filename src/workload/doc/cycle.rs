//! The schedule of a mix that runs for a time, and so must update each record again and again.
//!
//! Each client writes only records of its own, in groups that keep the mix exact. It updates them in
//! turn, each time to a new version, and for each that it creates it deletes its oldest. So the
//! data keeps its size, and its state follows from how far each client got.
//!
//! No write is covered unseen. A group's first read is of an updated record, so that each version is
//! read before the next replaces it. A delete must find what was created, and no id is used again.

use anyhow::Result;

use super::mix::{FIRST_VERSION, Kind, writes_in_group};
use crate::measure::WriteOutcomes;
use crate::model::Parameters;
use crate::workload::random::{Permutation, Random};
use crate::workload::readback::Allowed;
use crate::workload::shape::require_records;

/// The ids are, in this order: those that are updated, those that are only read, and those to delete.
#[derive(Clone, Copy, Debug)]
pub struct Cycle {
    key: [u64; 2],
    records: u64,
    clients: u64,
    /// A group begins with these, and the rest of it are reads.
    writes: &'static [Kind],
    pub group: u64,
    /// How many records each client updates, and how many it has ready to delete.
    updated: u64,
    spare: u64,
    /// Scatters the updated records, so that reading them in turn is no sequential read.
    order: Permutation,
}

impl Cycle {
    /// Absent for a case that needs none.
    pub fn of(parameters: &Parameters, repetition: u32) -> Result<Option<Cycle>> {
        let Some(Ok((group @ 2.., [1, deletes, _]))) =
            parameters.timed().map(|_| writes_in_group(&parameters.schedule))
        else {
            return Ok(None);
        };
        let records = parameters.records;
        let clients = u64::from(parameters.clients);
        require_records(&parameters.schedule, records, 4 * clients)?;
        let writes = &[Kind::Update, Kind::Create, Kind::Delete][..1 + 2 * deletes as usize];
        let spare = deletes * records / 4 / clients;
        // Where a group has one read, it reaches only the records that are updated. So all are.
        let has_one_read = group == writes.len() as u64 + 1;
        let updated = if has_one_read { records / clients - spare } else { records / 4 / clients };
        let key = [parameters.seed, repetition.into()];
        let order = Permutation::new(updated * clients, &mut Random::new(&key));
        Ok(Some(Cycle { key, records, clients, writes, group, updated, spare, order }))
    }

    fn before_spare(&self) -> u64 {
        self.records - self.spare * self.clients
    }

    /// Kind, id and version.
    pub fn operation(&self, number: u64) -> (Kind, u64, u64) {
        // Clients take turns, a group each.
        let turn = number / self.group;
        let round = turn / self.clients;
        let updated = |kind, ahead: u64| {
            let place = (round + ahead) % self.updated;
            let id = 1 + self.order.at(place * self.clients + turn % self.clients);
            (kind, id, self.version_after(round + 1, place))
        };
        let step = (number % self.group) as usize;
        match self.writes.get(step) {
            Some(Kind::Update) => updated(Kind::Update, 0),
            Some(Kind::Create) => (Kind::Create, self.records + turn + 1, FIRST_VERSION),
            Some(_) => (Kind::Delete, self.before_spare() + turn + 1, FIRST_VERSION),
            // Half way between two updates of a record, so that neither warms a cache for the read.
            None if step == self.writes.len() => updated(Kind::Read, self.updated / 2),
            None => {
                let after = self.updated * self.clients;
                let mut random = Random::new(&[self.key[0], self.key[1], number]);
                (Kind::Read, after + 1 + random.below(self.before_spare() - after), FIRST_VERSION)
            }
        }
    }

    /// Of the record at a place in a client's turn, once that client has made so many updates.
    fn version_after(&self, updates: u64, place: u64) -> u64 {
        FIRST_VERSION + updates.saturating_sub(place).div_ceil(self.updated)
    }

    pub fn highest_id(&self, writes: &WriteOutcomes) -> u64 {
        self.records + if self.spare > 0 { writes.end().div_ceil(self.group) } else { 0 }
    }

    pub fn allowed(&self, id: u64, writes: &WriteOutcomes) -> Allowed<u64> {
        if id <= self.updated * self.clients {
            let index = self.order.index_of(id - 1);
            let got = writes.of_client(index % self.clients);
            // Each group begins with its update.
            let after =
                |done: u64| self.version_after(done.div_ceil(self.group), index / self.clients);
            return [Some(after(got.acknowledged)), Some(after(got.attempted))];
        }
        // The create and the delete are a group's second and third operation.
        let happened = |step: u64, after: u64| {
            let turn = id.checked_sub(after + 1).filter(|_| self.spare > 0);
            turn.map(|turn| writes.of(turn * self.group + step).states(false, true))
        };
        let created = happened(1, self.records).unwrap_or([true; 2]);
        let deleted = happened(2, self.before_spare()).unwrap_or([false; 2]);
        [0, 1].map(|state| (created[state] && !deleted[state]).then_some(FIRST_VERSION))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;
    use crate::measure::{Happened, Settled, Split};
    use crate::model::Profile;

    const MIXES: [&str; 3] = ["read-update-50", "read-update-95", "mixed-crud"];

    fn cycle(name: &str, records: u64) -> Cycle {
        let counted = Parameters::new(name, Profile::Smoke, records, 1);
        Cycle::of(&Parameters { clients: 3, duration_us: Some(1), ..counted }, 2).unwrap().unwrap()
    }

    #[test]
    fn the_oracle_agrees_with_playing_the_operations_as_far_as_each_client_got() {
        for name in MIXES {
            let cycle = cycle(name, 50);
            let clients = [0, 203, 402].map(|done| Settled { attempted: done, acknowledged: done });
            let split = Split::Interleaved { group: cycle.group };
            let writes =
                WriteOutcomes::Closed { split, operations: u64::MAX, clients: clients.into() };
            let mut stored: BTreeMap<u64, u64> = (1..=50).map(|id| (id, 1)).collect();
            for number in (0..2000).filter(|number| writes.of(*number) == Happened::Yes) {
                match cycle.operation(number) {
                    (Kind::Update, id, version) => {
                        assert_eq!(stored.insert(id, version), Some(version - 1))
                    }
                    (Kind::Create, id, _) => assert_eq!(stored.insert(id, 1), None),
                    (Kind::Delete, id, _) => assert_eq!(stored.remove(&id), Some(1)),
                    (_, id, version) => assert_eq!(stored.get(&id), Some(&version)),
                }
            }
            assert!(stored.keys().all(|id| *id <= cycle.highest_id(&writes)));
            for id in 1..=cycle.highest_id(&writes) {
                assert_eq!(
                    cycle.allowed(id, &writes),
                    [stored.get(&id).copied(); 2],
                    "{name} {id}"
                );
            }
        }
    }

    #[test]
    fn each_update_is_read_before_the_next_one_covers_it() {
        for cycle in MIXES.into_iter().flat_map(|name| [12, 13, 50].map(|size| cycle(name, size))) {
            let mut unread = BTreeSet::new();
            for number in 0..3000 {
                let client = number / cycle.group % 3;
                match cycle.operation(number) {
                    (Kind::Update, id, _) => assert!(unread.insert((client, id)), "{cycle:?}"),
                    (Kind::Read, id, _) => _ = unread.remove(&(client, id)),
                    (_, id, _) => assert!(id > cycle.before_spare()),
                }
            }
        }
    }
}
