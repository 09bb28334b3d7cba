//! What has become of each message, across all clients. Keeps three bits a message.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, Result, bail, ensure};

use crate::measure::{BitSet, Progress};
use crate::model::{Readback, foreign};
use crate::workload::corpus::{Fields, Record};
use crate::workload::readback::{ReadbackChecker, record_hashes};

pub struct Ledger {
    seed: u64,
    messages: Mutex<Messages>,
    /// Confirmed publishes, less the acknowledgements that have begun. The queue holds at least these.
    pub owed: AtomicI64,
}

#[derive(Clone, Default)]
struct Messages {
    /// From when its publishing begins, since it may be received before that is confirmed.
    sent: BitSet,
    received: BitSet,
    completed: BitSet,
}

impl Ledger {
    pub fn new(seed: u64) -> Ledger {
        Ledger { seed, messages: Mutex::default(), owed: 0.into() }
    }

    fn messages(&self) -> MutexGuard<'_, Messages> {
        self.messages.lock().expect("no holder can panic")
    }

    pub fn clear(&self) {
        *self.messages() = Messages::default();
        self.owed.store(0, Relaxed);
    }

    /// Makes `body` that of a message about to be published.
    pub fn send(&self, id: u64, body: &mut Record) {
        self.messages().sent.insert(id);
        body.fill(self.seed, id, 1);
    }

    /// The id of a message, if it was sent, is intact and comes for the first time.
    pub fn receive(&self, body: Option<&[u8]>, scratch: &mut Record) -> Result<u64> {
        let Some(body) = body else { bail!("the queue is empty, so a message was lost") };
        let id = Fields::parse(body).context("a message has an altered body")?.id;
        let is_intact = scratch.fill(self.seed, id, 1).bytes() == body;
        let mut messages = self.messages();
        ensure!(messages.sent.contains(id), "message {} was never published", foreign(id));
        ensure!(is_intact, "message {id} has an altered body");
        ensure!(messages.received.insert(id), "message {id} was delivered twice");
        Ok(id)
    }

    pub fn complete(&self, id: u64) {
        self.messages().completed.insert(id);
    }

    /// The digests are of the messages that were published and of those that were completed.
    pub async fn readback(
        &self,
        is_published: impl Fn(u64) -> bool,
        held: u64,
        unanswered: u64,
        progress: &Progress,
    ) -> Readback {
        let Messages { sent, received, completed } = self.messages().clone();
        let hashes = |id| record_hashes(self.seed, id, [Some(1); 2]);
        let mut checker = ReadbackChecker::new("message", sent.end(), progress);
        for id in (1..completed.end()).filter(|id| completed.contains(*id)) {
            let allowed = hashes(id);
            checker.visit(id, allowed[0].context("no hash"), |_| allowed, String::new);
            if id.is_multiple_of(64) {
                tokio::task::yield_now().await;
            }
        }
        // After a failure the queue may hold it, or a client may have been about to complete it.
        let is_due = |id| held + unanswered == 0 && is_published(id) && !received.contains(id);
        let mut readback =
            checker.finish(|id| if is_due(id) { hashes(id) } else { [None; 2] }).await;
        let lost = u64::try_from(self.owed.load(Relaxed)).unwrap_or(0).saturating_sub(held);
        if lost > readback.missing {
            readback.missing = lost;
            readback.examples.push(format!("the queue holds {lost} fewer than were confirmed"));
        }
        let extra = held.saturating_sub(unanswered);
        readback.examples.extend((extra > 0).then(|| format!("the queue still holds {held}")));
        Readback { records: held, extra, ..readback }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::revealed;

    #[tokio::test]
    async fn a_message_must_come_once_and_intact_and_leave_the_queue() {
        let ledger = Ledger::new(7);
        let mut body = Record::default();
        let receive = |body: Option<&[u8]>| {
            ledger
                .receive(body, &mut Record::default())
                .map_err(|error| revealed(&error.to_string()))
        };
        assert_eq!(
            receive(Some(body.fill(7, 900, 1).bytes())),
            Err("message 900 was never published".into())
        );
        ledger.send(2, &mut body);
        let altered = body.json().replace("filler\":\"", "filler\":\"x");
        assert_eq!(receive(Some(altered.as_bytes())), Err("message 2 has an altered body".into()));
        assert_eq!(receive(Some(body.bytes())), Ok(2));
        assert_eq!(receive(Some(body.bytes())), Err("message 2 was delivered twice".into()));
        assert!(receive(None).unwrap_err().contains("lost"));

        let progress = Progress::new().0;
        let found = async |published: u64, held, unanswered| {
            let is_published = |id| (2..=published).contains(&id);
            let readback = ledger.readback(is_published, held, unanswered, &progress).await;
            crate::judge::check_readback(&readback).err().map(|error| error.to_string())
        };
        ledger.complete(2);
        assert_eq!(found(2, 0, 0).await, None);
        assert!(found(2, 1, 0).await.unwrap().contains("the queue still holds 1"));
        ledger.send(3, &mut body);
        assert!(found(3, 0, 0).await.unwrap().contains("message 3 is missing"));
        assert_eq!([found(3, 0, 1).await, found(3, 1, 1).await], [None, None]);
        assert!(found(3, 2, 1).await.unwrap().contains("1 extra"));
        ledger.owed.store(1, Relaxed);
        assert_eq!(found(3, 1, 1).await, None);
        assert!(found(3, 0, 1).await.unwrap().contains("1 fewer than were confirmed"));
    }
}
