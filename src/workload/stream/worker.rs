//! A client at work on streams.

use anyhow::{Context, Result, ensure};

use super::schedule::{Kind, Operation, Schedule, id};
use super::{PAGE, Place, StreamClient};
use crate::measure::{Client, Purpose};
use crate::model::foreign;
use crate::workload::corpus::Record;

pub const KINDS: &[&str] = &["append", "read", "stale"];
pub const VERSION: u64 = 1;
/// A stale append has a body of its own, so the readback would show one that was kept.
const STALE_VERSION: u64 = 2;

pub struct Worker<C> {
    client: C,
    schedule: Schedule,
    repetition: u32,
    operation: Operation,
    body: Record,
}

pub enum Answer {
    Accepted(bool),
    Events(Vec<(u64, Vec<u8>)>),
}

impl<C> Worker<C> {
    pub fn new(client: C, schedule: Schedule, repetition: u32) -> Self {
        let operation = schedule.operation(repetition, 0);
        Worker { client, schedule, repetition, operation, body: Record::default() }
    }

    fn judge(&mut self, answer: Answer) -> Result<()> {
        let Operation { kind, at, length } = self.operation;
        match answer {
            Answer::Accepted(true) => {
                ensure!(kind == Kind::Append, "a stale revision was accepted")
            }
            Answer::Accepted(false) => {
                ensure!(kind == Kind::Stale, "the right revision was refused")
            }
            Answer::Events(events) => {
                let found = events.iter().map(|event| event.0);
                let wanted = at.revision..=length.min(at.revision + PAGE - 1);
                ensure!(
                    found.clone().eq(wanted.clone()),
                    "the read gave revisions {}, not {wanted:?}",
                    foreign(format!("{:?}", found.collect::<Vec<_>>()))
                );
                for (revision, body) in events {
                    let expected =
                        self.body.fill(self.schedule.seed, id(Place { revision, ..at }), VERSION);
                    ensure!(body == expected.bytes(), "revision {revision} has an altered body");
                }
            }
        }
        Ok(())
    }
}

impl<C: StreamClient> Client for Worker<C> {
    type Answer = Answer;

    fn prepare(&mut self, purpose: Purpose, number: u64) -> usize {
        self.operation = match purpose {
            Purpose::Measure => self.schedule.operation(self.repetition, number),
            // An append cannot be undone, but one that is refused leaves nothing behind.
            Purpose::Rehearse if number.is_multiple_of(2) => {
                self.schedule.at_random(Kind::Stale, 0, number)
            }
            _ => self.schedule.at_random(Kind::Read, 0, number),
        };
        let Operation { kind, at, .. } = self.operation;
        if kind != Kind::Read {
            let version = if kind == Kind::Stale { STALE_VERSION } else { VERSION };
            self.body.fill(self.schedule.seed, id(at), version);
        }
        kind as usize
    }

    async fn send(&mut self) -> Result<Answer> {
        match self.operation {
            Operation { kind: Kind::Read, at, .. } => {
                self.client.read(at).await.map(Answer::Events)
            }
            Operation { at, .. } => {
                self.client.append(at, self.body.bytes()).await.map(Answer::Accepted)
            }
        }
    }

    fn check(&mut self, answer: Answer) -> Result<()> {
        let Place { stream, revision } = self.operation.at;
        self.judge(answer).with_context(|| format!("stream {stream} at revision {revision}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Parameters;

    #[test]
    fn a_read_must_have_its_events_in_order_and_intact() {
        let parameters = Parameters::new("read", crate::model::Profile::Smoke, 40, 1);
        let schedule = Schedule::new(&Parameters { seed: 7, ..parameters }).unwrap();
        let mut worker = Worker::new((), schedule, 1);
        let at = |revision| Place { stream: 2, revision };
        worker.operation = Operation { kind: Kind::Read, at: at(18), length: 20 };
        let mut judge = |events: &[(u64, u64)]| {
            let body = |of| Record::default().fill(7, id(at(of)), VERSION).bytes().to_vec();
            let events = events.iter().map(|&(revision, of)| (revision, body(of))).collect();
            worker.judge(Answer::Events(events)).map_err(|error| error.to_string())
        };
        assert_eq!(judge(&[(18, 18), (19, 19), (20, 20)]), Ok(()));
        assert!(judge(&[(18, 18), (20, 20), (19, 19)]).unwrap_err().contains("[18, 20, 19]"));
        assert!(judge(&[(18, 18), (19, 19)]).unwrap_err().contains("not 18..=20"));
        assert!(judge(&[(18, 18), (19, 20), (20, 19)]).unwrap_err().contains("19 has an altered"));
    }
}
