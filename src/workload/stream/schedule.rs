//! Which events there are, and what each operation does. One client works on a stream at a time.

use anyhow::{Result, bail};

use super::{PAGE, Place};
use crate::measure::Happened;
use crate::model::{Parameters, RecordCounts};
use crate::workload::random::Random;
use crate::workload::shape::require_records;

/// The events that each stream is loaded with. The last stream may have fewer.
const LENGTH: u64 = 20;
/// The operations that a client makes on one stream before it takes the next.
pub const GROUP: u64 = 10;
/// No stream grows longer.
const ROOM: u64 = LENGTH + GROUP;
const MIXED: [Kind; GROUP as usize] = {
    use Kind::{Append, Read, Stale};
    [Append, Read, Append, Read, Append, Read, Append, Stale, Read, Read]
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Append,
    Read,
    /// An append at a revision that is taken, which must be refused.
    Stale,
}

#[derive(Clone, Copy, Debug)]
pub struct Operation {
    pub kind: Kind,
    pub at: Place,
    /// The stream's events before it.
    pub length: u64,
}

#[derive(Clone, Copy)]
pub struct Schedule {
    pub seed: u64,
    loaded: u64,
    operations: u64,
    /// What each group does. A case that only reads has none.
    pattern: Option<[Kind; GROUP as usize]>,
}

/// The id of the record that is an event's body. No event has the id 0.
pub fn id(Place { stream, revision }: Place) -> u64 {
    let before = stream.checked_sub(1).filter(|_| (1..=ROOM).contains(&revision));
    before.and_then(|before| before.checked_mul(ROOM)?.checked_add(revision)).unwrap_or(0)
}

pub fn place(id: u64) -> Place {
    Place { stream: 1 + (id - 1) / ROOM, revision: 1 + (id - 1) % ROOM }
}

impl Schedule {
    pub fn new(parameters: &Parameters) -> Result<Schedule> {
        require_records("stream", parameters.records, 1)?;
        let pattern = match parameters.schedule.as_str() {
            "append" => Some([Kind::Append; _]),
            "read" => None,
            "mixed" => Some(MIXED),
            other => bail!("stream has no case {other}"),
        };
        let Parameters { seed, records: loaded, operations, .. } = *parameters;
        Ok(Schedule { seed, loaded, operations, pattern })
    }

    pub fn records(&self) -> RecordCounts {
        let groups = self.operations / GROUP;
        let rest = self.operations % GROUP;
        RecordCounts::growing(
            self.loaded,
            groups * self.appends_before(GROUP) + self.appends_before(rest),
        )
    }

    /// After so many operations.
    pub fn highest_id(&self, operations: u64) -> u64 {
        let written = self.pattern.map_or(0, |_| operations.div_ceil(GROUP));
        self.loaded.div_ceil(LENGTH).max(written) * ROOM
    }

    /// The places of the loaded events, in order.
    pub fn loaded(&self) -> impl Iterator<Item = Place> {
        (0..self.loaded).map(loaded_place)
    }

    fn first_length(&self, stream: u64) -> u64 {
        self.loaded.saturating_sub((stream - 1) * LENGTH).min(LENGTH)
    }

    fn appends_before(&self, turn: u64) -> u64 {
        let earlier = self.pattern.iter().flat_map(|pattern| &pattern[..turn as usize]);
        earlier.filter(|kind| **kind == Kind::Append).count() as u64
    }

    /// A read, or a stale append, at a loaded event. It holds while nothing has been appended.
    pub fn at_random(&self, kind: Kind, repetition: u32, number: u64) -> Operation {
        let at =
            loaded_place(Random::new(&[self.seed, repetition.into(), number]).below(self.loaded));
        Operation { kind, at, length: self.first_length(at.stream) }
    }

    pub fn operation(&self, repetition: u32, number: u64) -> Operation {
        let Some(pattern) = self.pattern else {
            return self.at_random(Kind::Read, repetition, number);
        };
        let stream = 1 + number / GROUP;
        let turn = number % GROUP;
        let kind = pattern[turn as usize];
        let length = self.first_length(stream) + self.appends_before(turn);
        let revision = match kind {
            Kind::Append => length + 1,
            // The end of the stream, which shows the client's own appends.
            Kind::Read => 1 + length.saturating_sub(PAGE),
            Kind::Stale => length,
        };
        Operation { kind, at: Place { stream, revision }, length }
    }

    pub fn exists(&self, at: Place, happened: impl Fn(u64) -> Happened) -> Happened {
        let Some(earlier) = at.revision.checked_sub(self.first_length(at.stream) + 1) else {
            return Happened::Yes;
        };
        let turns = (0..).zip(self.pattern.into_iter().flatten());
        let turn = turns.filter(|(_, kind)| *kind == Kind::Append).nth(earlier as usize);
        let number = turn.map(|(turn, _)| (at.stream - 1) * GROUP + turn);
        number.map_or(Happened::No, happened)
    }
}

fn loaded_place(index: u64) -> Place {
    Place { stream: 1 + index / LENGTH, revision: 1 + index % LENGTH }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn the_oracle_agrees_with_a_replay() {
        for pattern in [None, Some(MIXED), Some([Kind::Append; _])] {
            for (loaded, operations) in [(1, 1), (45, 67), (400, 30)] {
                let schedule = Schedule { seed: 7, loaded, operations, pattern };
                let mut lengths: BTreeMap<u64, u64> =
                    schedule.loaded().map(|at| (at.stream, at.revision)).collect();
                for Operation { kind, at, length } in
                    (0..operations).map(|n| schedule.operation(1, n))
                {
                    let real = lengths.entry(at.stream).or_default();
                    assert_eq!(length, *real);
                    assert_eq!(kind == Kind::Append, at.revision == length + 1);
                    assert!((1..=length + 1).contains(&at.revision));
                    *real += u64::from(kind == Kind::Append);
                }
                assert_eq!(lengths.values().sum::<u64>(), schedule.records().r#final);
                assert!(lengths.len() as u64 * ROOM <= schedule.highest_id(operations));
                for at in (1..=schedule.highest_id(operations)).map(place) {
                    let is_there = at.revision <= lengths.get(&at.stream).copied().unwrap_or(0);
                    let happened =
                        |number| if number < operations { Happened::Yes } else { Happened::No };
                    assert_eq!(schedule.exists(at, happened) == Happened::Yes, is_there);
                    assert_eq!(place(id(at)), at);
                }
            }
        }
    }
}
