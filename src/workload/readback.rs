//! Compares what a database holds, in any order, with what it should. Keeps one bit an item.

use anyhow::Result;
use sha2::{Digest as _, Sha256};

use super::corpus::{Fields, Record};
use crate::measure::{BitSet, Progress};
use crate::model::{Readback, foreign};

const EXAMPLES: usize = 5;

pub type Hash = [u8; 32];
/// What an item may be, where `None` is absent. The two differ only after a write of unknown outcome.
pub type Allowed<T> = [Option<T>; 2];

/// For items with the ids from 1 to `highest`. Only those are asked what they may be.
pub struct ReadbackChecker<'a> {
    noun: &'static str,
    highest: u64,
    progress: &'a Progress,
    seen: BitSet,
    actual: Digest,
    expected: Digest,
    readback: Readback,
}

impl<'a> ReadbackChecker<'a> {
    pub fn new(noun: &'static str, highest: u64, progress: &'a Progress) -> Self {
        let (seen, actual, expected, readback) = Default::default();
        ReadbackChecker { noun, highest, progress, seen, actual, expected, readback }
    }

    /// `difference` says how an altered item differs, to follow its name.
    pub fn visit(
        &mut self,
        id: u64,
        found: Result<Hash>,
        allowed: impl FnOnce(u64) -> Allowed<Hash>,
        difference: impl FnOnce() -> String,
    ) {
        self.progress.advance();
        self.readback.records += 1;
        found.iter().for_each(|hash| self.actual.add(*hash));
        let allowed = if self.covers(id) { allowed(id) } else { [None; 2] };
        let Some(newest) = allowed[1].or(allowed[0]) else {
            return self.note(|readback| &mut readback.extra, id, "should not exist");
        };
        if !self.seen.insert(id) {
            return self.note(|readback| &mut readback.duplicate, id, "is stored twice");
        }
        let how = match found {
            Ok(hash) if allowed.contains(&Some(hash)) => return self.expected.add(hash),
            Ok(_) => difference(),
            Err(error) => format!("is unreadable: {}", foreign(error)),
        };
        self.expected.add(newest);
        self.note(|readback| &mut readback.altered, id, &how);
    }

    /// For a record of the corpus, which `versions` says what it may be.
    pub fn visit_record(
        &mut self,
        seed: u64,
        id: u64,
        found: Result<Fields>,
        versions: impl Fn(u64) -> Allowed<u64>,
    ) {
        let (hash, fields) = match found {
            Ok(fields) => (Ok(fields.hash()), Some(fields)),
            Err(error) => (Err(error), None),
        };
        let difference = || {
            let (fields, allowed) = fields.zip(Some(versions(id)))?;
            let stored = Some(fields.version).filter(|version| allowed.contains(&Some(*version)));
            let version = stored.or(allowed[1]).or(allowed[0])?;
            Record::default().fill(seed, id, version).difference(&fields)
        };
        let allowed = |id| record_hashes(seed, id, versions(id));
        self.visit(id, hash, allowed, || difference().unwrap_or_default());
    }

    /// Finds what is missing. The copy is left to be named.
    pub async fn finish(mut self, allowed: impl Fn(u64) -> Allowed<Hash>) -> Readback {
        for id in 1..=self.highest {
            if !self.seen.contains(id)
                && let [Some(_), Some(newest)] = allowed(id)
            {
                self.expected.add(newest);
                self.note(|readback| &mut readback.missing, id, "is missing");
            }
            if id.is_multiple_of(4096) {
                tokio::task::yield_now().await;
            }
        }
        Readback {
            expected_digest: self.expected.finish(),
            actual_digest: self.actual.finish(),
            ..self.readback
        }
    }

    fn covers(&self, id: u64) -> bool {
        (1..=self.highest).contains(&id)
    }

    fn note(&mut self, count: fn(&mut Readback) -> &mut u64, id: u64, what: &str) {
        *count(&mut self.readback) += 1;
        if self.readback.examples.len() < EXAMPLES {
            let id = if self.covers(id) { id.to_string() } else { foreign(id) };
            self.readback.examples.push(format!("{} {id} {what}", self.noun));
        }
    }
}

pub fn record_hashes(seed: u64, id: u64, [older, newer]: Allowed<u64>) -> Allowed<Hash> {
    let hash = |version| Record::default().fill(seed, id, version).fields().hash();
    let first = older.map(hash);
    [first, if newer == older { first } else { newer.map(hash) }]
}

/// Of an item that is a list of numbers: a vector, a vertex or a point.
pub fn numbers_hash(id: u64, numbers: &[i64]) -> Hash {
    let bytes: Vec<u8> = numbers.iter().flat_map(|number| number.to_le_bytes()).collect();
    Sha256::new().chain_update(id.to_le_bytes()).chain_update(bytes).finalize().into()
}

/// A digest of records that does not depend on their order: their SHA-256 hashes are added up.
#[derive(Default)]
struct Digest {
    count: u64,
    sum: [u128; 2],
}

impl Digest {
    fn add(&mut self, hash: Hash) {
        self.count += 1;
        for (sum, half) in self.sum.iter_mut().zip(hash.as_chunks::<16>().0) {
            *sum = sum.wrapping_add(u128::from_le_bytes(*half));
        }
    }

    fn finish(&self) -> String {
        let [low, high] = self.sum.map(u128::to_le_bytes);
        let hash = Sha256::digest([&self.count.to_le_bytes()[..], &low, &high].concat());
        format!("sha256:{}", hex::encode(hash))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    /// Records 1 and 2 must be at version 2; the update of record 3 has an unknown outcome.
    fn check(stored: &[(u64, u64)]) -> Readback {
        let versions = |id| [Some(if id == 3 { 1 } else { 2 }), Some(2)];
        let progress = Progress::new().0;
        let mut checker = ReadbackChecker::new("record", 3, &progress);
        for &(id, version) in stored {
            checker.visit_record(
                7,
                id,
                Ok(Record::default().fill(7, id, version).fields()),
                versions,
            );
        }
        checker.finish(|id| record_hashes(7, id, versions(id))).now_or_never().unwrap()
    }

    fn counts(stored: &[(u64, u64)]) -> [u64; 4] {
        let Readback { missing, extra, duplicate, altered, .. } = check(stored);
        [missing, extra, duplicate, altered]
    }

    #[test]
    fn each_kind_of_difference_is_found() {
        assert_eq!(counts(&[(1, 2), (2, 2), (3, 2)]), [0, 0, 0, 0]);
        assert_eq!(counts(&[(1, 2), (3, 2)]), [1, 0, 0, 0]);
        assert_eq!(counts(&[(0, 2), (1, 2), (2, 2), (3, 2), (u64::MAX, 1)]), [0, 2, 0, 0]);
        assert_eq!(counts(&[(1, 2), (2, 2), (3, 2), (2, 2)]), [0, 0, 1, 0]);
        assert_eq!(check(&[(1, 1), (2, 2), (3, 2)]).examples, ["record 1 is at version 1, not 2"]);
    }

    #[test]
    fn a_write_of_unknown_outcome_may_have_happened_or_not() {
        assert_eq!(counts(&[(1, 2), (2, 2), (3, 1)]), [0, 0, 0, 0]);
        assert_eq!(counts(&[(1, 2), (2, 2), (3, 3)]), [0, 0, 0, 1]);
    }

    #[test]
    fn the_digests_alone_show_a_lost_update() {
        let agree = |found: Readback| found.expected_digest == found.actual_digest;
        assert!(agree(check(&[(1, 2), (2, 2), (3, 1)])));
        assert!(!agree(check(&[(1, 1), (2, 2), (3, 1)])));
    }

    #[test]
    fn the_digest_follows_content_and_not_order() {
        let digest = |stored: &[(u64, u64)]| check(stored).actual_digest;
        assert_eq!(digest(&[(1, 2), (2, 2)]), digest(&[(2, 2), (1, 2)]));
        assert_ne!(digest(&[(1, 2), (2, 2)]), digest(&[(1, 2), (2, 1)]));
    }
}
