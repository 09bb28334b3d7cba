//! Which of a stage's operations have happened, for the oracle to judge the readback by.

use super::bits::BitSet;
use super::split::Split;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Happened {
    No,
    /// It was sent, and not acknowledged.
    Maybe,
    Yes,
}

/// How far one client got. It stops at its first operation that is not acknowledged.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Settled {
    pub attempted: u64,
    pub acknowledged: u64,
}

#[derive(Debug, PartialEq)]
pub enum WriteOutcomes {
    /// Before any operation.
    None,
    Closed {
        split: Split,
        operations: u64,
        clients: Vec<Settled>,
    },
    Open(Sent),
}

#[derive(Debug, Default, PartialEq)]
pub struct Sent {
    all: BitSet,
    /// At most one for each client.
    unanswered: Vec<u64>,
}

impl Happened {
    /// What something may be that the operation changes: the same twice, unless that is in doubt.
    pub fn states<T: Clone>(self, before: T, after: T) -> [T; 2] {
        match self {
            Happened::No => [before.clone(), before],
            Happened::Maybe => [before, after],
            Happened::Yes => [after.clone(), after],
        }
    }
}

impl WriteOutcomes {
    pub fn of(&self, number: u64) -> Happened {
        match self {
            WriteOutcomes::Closed { split, operations, clients } if number < *operations => {
                let (client, position) = split.place(*operations, number, clients.len() as u32);
                match clients[client] {
                    Settled { acknowledged, .. } if position < acknowledged => Happened::Yes,
                    Settled { attempted, .. } if position < attempted => Happened::Maybe,
                    _ => Happened::No,
                }
            }
            WriteOutcomes::Open(sent) if sent.unanswered.contains(&number) => Happened::Maybe,
            WriteOutcomes::Open(sent) if sent.all.contains(number) => Happened::Yes,
            _ => Happened::No,
        }
    }

    /// No operation from this number on was sent.
    pub fn end(&self) -> u64 {
        match self {
            WriteOutcomes::None => 0,
            WriteOutcomes::Closed { split: Split::Ranges, operations, .. } => *operations,
            WriteOutcomes::Closed { split, operations, clients } => {
                let most = clients.iter().map(|client| client.attempted).max().unwrap_or(0);
                (most.next_multiple_of(split.group()) * clients.len() as u64).min(*operations)
            }
            WriteOutcomes::Open(sent) => sent.all.end(),
        }
    }

    pub fn count(&self, happened: Happened) -> u64 {
        (0..self.end()).filter(|number| self.of(*number) == happened).count() as u64
    }

    /// In a closed loop, how far a client got.
    pub fn of_client(&self, client: u64) -> Settled {
        match self {
            WriteOutcomes::Closed { clients, .. } => clients[client as usize],
            _ => Settled::default(),
        }
    }
}

impl Sent {
    pub fn send(&mut self, number: u64) {
        self.all.insert(number);
        self.unanswered.push(number);
    }

    pub fn acknowledge(&mut self, number: u64) {
        if let Some(place) = self.unanswered.iter().position(|sent| *sent == number) {
            self.unanswered.swap_remove(place);
        }
    }

    pub fn merge(&mut self, other: Sent) {
        self.all.merge(&other.all);
        self.unanswered.extend(other.unanswered);
    }
}
