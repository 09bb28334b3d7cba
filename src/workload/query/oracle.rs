//! Makes each query and judges its answer, from twelve bytes a record and a table of word pairs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use super::{GROUP_LIMIT, Group, Query, RECORD_LIMIT};
use crate::model::foreign;
use crate::workload::corpus::{Facets, Fields, NUMBERS, Record, VOCABULARY, syllables};
use crate::workload::doc::mix::{FIRST_VERSION, Kind};
use crate::workload::doc::schedule::Schedule;
use crate::workload::random::{Permutation, Random};

/// About how many records pass the filter of a complex query.
const FILTERED: u64 = 100;

/// Knows the stable records, which are all there are unless the case also writes.
pub struct Oracle {
    pub schedule: Schedule,
    /// Number, id and category, in that order once finished.
    by_number: Vec<(u32, u32, u8)>,
    /// How many records have both of two words, up to 255.
    together: Vec<u8>,
    records: Permutation,
    numbers: Permutation,
}

/// A query, and for a search how many records it is sure to match.
pub struct Question {
    pub query: Query,
    pub matches: usize,
}

impl Oracle {
    pub fn new(schedule: Schedule) -> Oracle {
        let mut random = Random::new(&[schedule.seed]);
        Oracle {
            schedule,
            by_number: Vec::new(),
            together: vec![0; VOCABULARY * VOCABULARY],
            records: Permutation::new(schedule.mix.stable.count, &mut random),
            numbers: Permutation::new(NUMBERS, &mut random),
        }
    }

    pub fn learn(&mut self, id: u64) {
        let facets = Facets::of(self.schedule.seed, id, FIRST_VERSION);
        self.by_number.push((facets.number as u32, id as u32, facets.category as u8));
        let words = facets.first_words(usize::MAX);
        for pair in words.iter().flat_map(|a| words.iter().map(move |b| a * VOCABULARY + b)) {
            self.together[pair] = self.together[pair].saturating_add(1);
        }
    }

    pub fn finish(mut self) -> Oracle {
        self.by_number.sort_unstable();
        self
    }

    /// Lookups and searches are taken from a record, so that they find something.
    pub fn question(&self, kind: Kind, number: u64) -> Question {
        let stable = self.schedule.mix.stable;
        let id = stable.after + 1 + self.records.at(number % stable.count);
        let facets = Facets::of(self.schedule.seed, id, FIRST_VERSION);
        let from = self.numbers.at(number % NUMBERS);
        let query = match kind {
            Kind::Lookup => Query::Lookup { number: facets.number },
            Kind::Range => Query::Range { from },
            Kind::Complex => {
                Query::Complex { from, to: from + (FILTERED * NUMBERS).div_ceil(stable.count) }
            }
            _ => {
                let two = kind == Kind::TwoWords || kind == Kind::Search && number % 2 == 1;
                let words = facets.first_words(1 + usize::from(two));
                let pair = words[0] * VOCABULARY + words[words.len() - 1];
                return Question { query: search(&words), matches: self.together[pair].into() };
            }
        };
        Question { query, matches: 0 }
    }

    fn starting_at(&self, number: u64) -> impl Iterator<Item = (u64, u64, u8)> {
        let first = self.by_number.partition_point(|entry| u64::from(entry.0) < number);
        self.by_number[first..].iter().map(|&(number, id, of)| (number.into(), id.into(), of))
    }

    pub fn check_records(&self, question: &Question, found: &[Fields]) -> Result<()> {
        let mut ids = check_genuine(&self.schedule, &question.query, found)?;
        let expected: Vec<u64> = match question.query {
            Query::Lookup { number } => {
                ids.sort_unstable();
                let same = self.starting_at(number).take_while(|entry| entry.0 == number);
                same.map(|entry| entry.1).collect()
            }
            Query::Range { from } => {
                self.starting_at(from).take(RECORD_LIMIT).map(|entry| entry.1).collect()
            }
            Query::Search { .. } => {
                let count = found.len();
                let due = question.matches.min(RECORD_LIMIT);
                ensure!((due..=RECORD_LIMIT).contains(&count), "found {count} records, not {due}");
                return Ok(());
            }
            Query::Complex { .. } => bail!("gave records, not groups"),
        };
        ensure!(ids == expected, "found the records {ids:?}, not {expected:?}");
        Ok(())
    }

    pub fn check_groups(&self, question: &Question, found: &[Group]) -> Result<()> {
        let Query::Complex { from, to } = question.query else { bail!("gave groups, not records") };
        let mut totals = BTreeMap::<u8, (u64, u64)>::new();
        for (number, _, category) in self.starting_at(from).take_while(|entry| entry.0 < to) {
            let (count, sum) = totals.entry(category).or_default();
            *count += 1;
            *sum += number;
        }
        let mut totals: Vec<_> = totals.into_iter().collect();
        totals.sort_by_key(|(_, (count, _))| Reverse(*count));
        let group = |(of, (count, sum))| Group { category: format!("c{of:02}"), count, sum };
        let expected: Vec<Group> = totals.into_iter().take(GROUP_LIMIT).map(group).collect();
        ensure!(found == expected, "found {}, not {expected:?}", foreign(format!("{found:?}")));
        Ok(())
    }
}

pub fn search(words: &[usize]) -> Query {
    Query::Search { words: words.iter().map(|&word| syllables(word).concat()).collect() }
}

/// Each record is there once, as it was before or after the schedule, with the words or number asked for.
/// Returns their ids.
pub fn check_genuine(schedule: &Schedule, query: &Query, found: &[Fields]) -> Result<Vec<u64>> {
    let mut ids = Vec::with_capacity(found.len());
    let mut expected = Record::default();
    for fields @ Fields { id, version, text, .. } in found {
        let allowed = schedule.versions(*id);
        let version = Some(*version).filter(|version| allowed.contains(&Some(*version)));
        let version = version.or(allowed[1]).or(allowed[0]);
        let version =
            version.with_context(|| format!("record {} should not exist", foreign(id)))?;
        if let Some(difference) = expected.fill(schedule.seed, *id, version).difference(fields) {
            bail!("record {id} {difference}");
        }
        if let Query::Search { words } = query {
            let has = |word: &String| text.split(' ').any(|other| other == word);
            ensure!(words.iter().all(has), "record {id} does not have the words");
        }
        if let Query::Lookup { number } = query {
            ensure!(fields.number == *number, "record {id} does not have the number");
        }
        ensure!(!ids.contains(id), "record {id} came twice");
        ids.push(*id);
    }
    Ok(ids)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::revealed;
    use crate::workload::doc::mix::Mix;

    /// An oracle, and its records as a database would hold them.
    fn corpus() -> (Oracle, Vec<Record>) {
        let mut oracle = Oracle::new(Schedule::of(Mix::named("search", 2000, 1).unwrap(), 7, 1));
        let mut records: Vec<Record> = (0..2000).map(|_| Record::default()).collect();
        for (id, record) in (1..).zip(&mut records) {
            oracle.learn(id);
            record.fill(7, id, 1);
        }
        records.sort_by_key(|record| (record.fields().number, record.fields().id));
        (oracle.finish(), records)
    }

    fn scan<'a>(records: &'a [Record], query: &Query) -> Vec<Fields<'a>> {
        let matches = |fields: &Fields| match query {
            Query::Lookup { number } => fields.number == *number,
            Query::Range { from } => fields.number >= *from,
            Query::Search { words } => words.iter().all(|word| fields.text.contains(word)),
            Query::Complex { from, to } => (*from..*to).contains(&fields.number),
        };
        records.iter().map(Record::fields).filter(matches).collect()
    }

    #[test]
    fn a_right_answer_passes_and_each_wrong_one_fails() {
        let (oracle, records) = corpus();
        for kind in [Kind::Lookup, Kind::Range, Kind::OneWord, Kind::TwoWords] {
            let question = oracle.question(kind, 3);
            let judge = |change: &dyn Fn(&mut Vec<Fields>)| {
                let mut found = scan(&records, &question.query);
                found.truncate(RECORD_LIMIT);
                change(&mut found);
                oracle
                    .check_records(&question, &found)
                    .map_err(|error| revealed(&error.to_string()))
            };
            assert_eq!(judge(&|_| {}), Ok(()));
            assert!(judge(&|found| _ = found.pop()).unwrap_err().starts_with("found"));
            assert!(judge(&|found| found[0].number += 1).unwrap_err().contains("altered"));
            assert!(judge(&|found| found[0].version = 2).unwrap_err().contains("version 2"));
            assert!(judge(&|found| found[0].id = 2001).unwrap_err().contains("should not exist"));
            assert_eq!(judge(&|found| found.reverse()).is_err(), kind == Kind::Range);

            let mut found = scan(&records, &question.query);
            found.truncate(RECORD_LIMIT);
            found[0] = records[0].fields();
            assert!(oracle.check_records(&question, &found).is_err());
        }
        let question = oracle.question(Kind::OneWord, 3);
        let mut found = scan(&records, &question.query);
        assert!(oracle.check_records(&question, &found[..RECORD_LIMIT + 1]).is_err());
        found[1] = scan(&records, &question.query).remove(0);
        let twice = oracle.check_records(&question, &found[..RECORD_LIMIT]).unwrap_err();
        assert!(twice.to_string().contains("twice"));
    }

    #[test]
    fn groups_must_have_the_right_counts_sums_and_order() {
        let (oracle, records) = corpus();
        let question = oracle.question(Kind::Complex, 3);
        let judge = |change: fn(&mut Vec<Group>)| {
            let mut found = scan(&records, &question.query);
            found.sort_by(|a, b| a.category.cmp(&b.category));
            let groups = found.chunk_by(|a, b| a.category == b.category).map(|same| Group {
                category: same[0].category.to_string(),
                count: same.len() as u64,
                sum: same.iter().map(|fields| fields.number).sum(),
            });
            let mut groups: Vec<Group> = groups.collect();
            groups.sort_by_key(|group| Reverse(group.count));
            groups.truncate(GROUP_LIMIT);
            change(&mut groups);
            oracle.check_groups(&question, &groups).is_ok()
        };
        assert!(judge(|_| {}));
        assert!(!judge(|groups| groups[4].sum += 1) && !judge(|groups| groups[0].count += 1));
        assert!(!judge(|groups| groups.swap(3, 4)) && !judge(|groups| _ = groups.pop()));
    }
}
