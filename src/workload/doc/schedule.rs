//! The operation for each number, and the state that follows from them.
//!
//! Numbers have no end. Past its `operations`, a case of one kind goes round again on further ids.

use anyhow::Result;

use super::cycle::Cycle;
use super::mix::{FIRST_VERSION, Kind, Mix, Span, UPDATED_VERSION};
use super::session;
use crate::measure::WriteOutcomes;
use crate::model::{Parameters, RecordCounts};
use crate::workload::random::{Permutation, Random};
use crate::workload::readback::Allowed;

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub seed: u64,
    pub operations: u64,
    pub mix: Mix,
    /// Takes the place of the mix where records must be updated again and again.
    pub cycle: Option<Cycle>,
    /// Within a lane, from an operation's number to its place in the mix.
    order: Option<Permutation>,
    /// Among the stable records. Without it, reads ascend from `first_read`.
    read_order: Option<Permutation>,
    first_read: u64,
}

impl Schedule {
    pub fn new(parameters: &Parameters, repetition: u32) -> Result<Schedule> {
        let Parameters { ref schedule, records, operations, .. } = *parameters;
        let cycle = Cycle::of(parameters, repetition)?;
        let mix = match parameters.lane {
            Some(lane) => session::mix(schedule, records, lane)?,
            None if cycle.is_some() => Mix::named("random-read", records, operations)?,
            None => Mix::named(schedule, records, operations)?,
        };
        Ok(Schedule { cycle, ..Schedule::of(mix, parameters.seed, repetition) })
    }

    pub fn of(mix: Mix, seed: u64, repetition: u32) -> Schedule {
        let operations = mix.writes() + mix.reads + mix.queries;
        let mut random = Random::new(&[seed, repetition.into()]);
        let mut shuffle = |length| (!mix.ascending).then(|| Permutation::new(length, &mut random));
        Schedule {
            seed,
            operations,
            mix,
            cycle: None,
            order: shuffle(operations / mix.lanes).filter(|_| mix.reads < operations),
            read_order: shuffle(mix.stable.count),
            first_read: random.below(mix.stable.count),
        }
    }

    pub fn records(&self) -> RecordCounts {
        let Mix { creates, deletes, deleted_before, .. } = self.mix;
        let initial = creates.after - deleted_before;
        let added = creates.count;
        let deleted = deletes.count;
        RecordCounts { initial, added, deleted, r#final: initial + added - deleted }
    }

    pub fn highest_id(&self, writes: &WriteOutcomes) -> u64 {
        match self.cycle {
            Some(cycle) => cycle.highest_id(writes),
            None if self.mix.creates.count == 0 => self.mix.creates.last(),
            None => self.mix.creates.last() + self.earlier_rounds(writes.end().saturating_sub(1)),
        }
    }

    /// The operations of the rounds before that of `number`.
    fn earlier_rounds(&self, number: u64) -> u64 {
        if number < self.operations { 0 } else { number - number % self.operations }
    }

    /// A kind, a record's id or a query's number, and the version that is written or must be read.
    /// Lanes take the numbers in turn, and so do clients, which keeps each client in one lane.
    pub fn operation(&self, number: u64) -> (Kind, u64, u64) {
        if let Some(cycle) = &self.cycle {
            return cycle.operation(number);
        }
        let Mix { reads, stable, asks, lanes, .. } = self.mix;
        let earlier = self.earlier_rounds(number);
        let number = number - earlier;
        let shuffled = |position| self.order.map_or(position, |order| order.at(position));
        // Most cases have one lane, and divisions show in the client's cost.
        let mut place = match lanes {
            1 => shuffled(number),
            _ => number % lanes * (self.operations / lanes) + shuffled(number / lanes),
        };
        for (kind, span) in self.writes() {
            if place < span.count {
                let version = if kind == Kind::Update { UPDATED_VERSION } else { FIRST_VERSION };
                return (kind, span.after + earlier + place + 1, version);
            }
            place -= span.count;
        }
        if let Some(query) = place.checked_sub(reads) {
            return (asks[query as usize % asks.len()], earlier + query, FIRST_VERSION);
        }
        let index = (self.first_read + earlier + place) % stable.count;
        let index = self.read_order.map_or(index, |order| order.at(index));
        (Kind::Read, stable.after + index + 1, FIRST_VERSION)
    }

    fn writes(&self) -> [(Kind, Span); 3] {
        let Mix { updates, deletes, creates, .. } = self.mix;
        [(Kind::Update, updates), (Kind::Delete, deletes), (Kind::Create, creates)]
    }

    /// A record's version before and after the whole schedule.
    pub fn versions(&self, id: u64) -> Allowed<u64> {
        let Mix { updates, deletes, creates, deleted_before, .. } = self.mix;
        let first_deleted = deletes.after - deleted_before + 1;
        [|span: Span| span.after, Span::last].map(|edge: fn(Span) -> u64| {
            let exists =
                (1..=edge(creates)).contains(&id) && !(first_deleted..=edge(deletes)).contains(&id);
            exists.then_some(if id <= edge(updates) { UPDATED_VERSION } else { FIRST_VERSION })
        })
    }

    /// What a record may be, given which operations have happened.
    pub fn allowed(&self, id: u64, writes: &WriteOutcomes) -> Allowed<u64> {
        if let Some(cycle) = &self.cycle {
            return cycle.allowed(id, writes);
        }
        let past_first = id.checked_sub(self.mix.creates.after + 1);
        let rounds = past_first.map_or(0, |place| self.earlier_rounds(place));
        let id = id - rounds;
        let [before, after] = self.versions(id);
        let mut earlier = 0;
        for (_, span) in self.writes() {
            if (span.after + 1..=span.last()).contains(&id) {
                let place = earlier + id - span.after - 1;
                let lanes = self.mix.lanes;
                let width = self.operations / lanes;
                let position = place % width;
                let position = self.order.map_or(position, |order| order.index_of(position));
                let number = position * lanes + place / width;
                return writes.of(rounds + number).states(before, after);
            }
            earlier += span.count;
        }
        [before, after]
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;
    use crate::measure::{Settled, Split};
    use crate::model::Profile;

    fn schedule(name: &str, records: u64, operations: u64, repetition: u32) -> Result<Schedule> {
        Schedule::new(&Parameters::new(name, Profile::Smoke, records, operations), repetition)
    }

    fn all(schedule: &Schedule) -> Vec<(Kind, u64)> {
        (0..schedule.operations)
            .map(|number| schedule.operation(number))
            .map(|(kind, id, _)| (kind, id))
            .collect()
    }

    const MIXES: [(&str, [usize; 4]); 9] = [
        ("sequential-read", [200, 0, 0, 0]),
        ("random-read", [200, 0, 0, 0]),
        ("create", [0, 200, 0, 0]),
        ("ingest", [0, 200, 0, 0]),
        ("update", [0, 0, 200, 0]),
        ("delete", [0, 0, 0, 200]),
        ("read-update-50", [100, 0, 100, 0]),
        ("read-update-95", [190, 0, 10, 0]),
        ("mixed-crud", [50, 50, 50, 50]),
    ];

    #[test]
    fn mixes_are_exact_and_no_record_is_used_twice() {
        for (name, expected) in MIXES {
            let operations = all(&schedule(name, 300, 200, 1).unwrap());
            let mut counts = [0; 4];
            operations.iter().for_each(|&(kind, _)| counts[kind as usize] += 1);
            assert_eq!(counts, expected, "{name}");
            assert_eq!(operations.iter().map(|(_, id)| id).collect::<BTreeSet<_>>().len(), 200);
        }
    }

    #[test]
    fn the_oracle_agrees_with_playing_the_operations_as_far_as_each_client_got() {
        let split = Split::Interleaved { group: 1 };
        // The last two go round several times, as they do for a --duration.
        let counted = MIXES.map(|(name, _)| (name, 200, 200));
        for (name, round, operations) in
            counted.into_iter().chain([("create", 20, u64::MAX), ("ingest", 9, u64::MAX)])
        {
            let schedule = schedule(name, 300, round, 2).unwrap();
            let mut stored: BTreeMap<u64, u64> = (1..=300).map(|id| (id, 1)).collect();
            let mut settled = Vec::new();
            let mut unknown = BTreeSet::new();
            for client in 0..7 {
                let mut lane = split.share(operations, client, 7);
                let done = u64::from(client) * 4;
                for (kind, id, _) in
                    lane.by_ref().take(done as usize).map(|n| schedule.operation(n))
                {
                    match kind {
                        Kind::Create => stored.insert(id, 1),
                        Kind::Update => stored.insert(id, 2),
                        Kind::Delete => stored.remove(&id),
                        _ => None,
                    };
                }
                let (kind, id, _) = schedule.operation(lane.next().unwrap());
                unknown.extend((kind != Kind::Read).then_some(id));
                settled.push(Settled { attempted: done + 1, acknowledged: done });
            }
            let writes = WriteOutcomes::Closed { split, operations, clients: settled };
            assert!(stored.keys().all(|id| *id <= schedule.highest_id(&writes)));
            for id in 1..=schedule.highest_id(&writes) {
                let [sure, possible] = schedule.allowed(id, &writes);
                assert_eq!(sure, stored.get(&id).copied(), "{name} {id}");
                assert_eq!(sure != possible, unknown.contains(&id), "{name} {id}");
            }
        }
    }

    #[test]
    fn sequential_reads_ascend_and_wrap() {
        let ids = all(&schedule("sequential-read", 30, 100, 1).unwrap());
        assert!(ids.windows(2).all(|pair| pair[1].1 == pair[0].1 % 30 + 1));
    }

    #[test]
    fn order_differs_between_repetitions() {
        for (name, _) in MIXES.into_iter().filter(|(name, _)| *name != "ingest") {
            let order = |repetition| all(&schedule(name, 300, 200, repetition).unwrap());
            assert_eq!(order(1), order(1));
            assert_ne!(order(1), order(2), "{name}");
        }
    }

    #[test]
    fn what_cannot_be_met_is_refused() {
        for (name, records, operations) in
            [("delete", 9, 10), ("mixed-crud", 4, 8), ("random-read", 0, 1)]
        {
            assert!(schedule(name, records, operations, 1).is_err(), "{name}");
        }
    }
}
