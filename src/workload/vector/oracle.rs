//! The right answers, by brute force, and the judgement of an answer by them.

use std::sync::Mutex;

use anyhow::{Result, bail, ensure};
use multiversion::multiversion;

use super::moves::Moves;
use super::space::{FIRST, MOVED, Space, distance, unit};
use super::{DIMENSIONS, Hit, NEAREST, Query, Vector};
use crate::measure::Progress;
use crate::model::{Found, foreign};

/// Items weighed at once. They fill the first-level cache, and their sums the vector registers.
const BLOCK: usize = 64;
/// Distances this close are tied. Servers work in single precision.
const TOLERANCE: f64 = 1e-5;

pub struct Oracle {
    pub space: Space,
    pub items: u64,
    /// The items up to this id get a new vector at some time during the case.
    pub moving: u64,
    pub filtered: bool,
    pub moves: Moves,
    by_question: Vec<Neighbours>,
    /// By the unmeasured searches, and by the measured.
    found: [Mutex<Found>; 2],
}

#[derive(Clone)]
struct Neighbours {
    /// The cosines of the nearest items that do not move, the highest first.
    staying: [f32; NEAREST],
    /// Cosine, id and version of each place of a moving item that is nearer than the last of those.
    moving: Vec<(f32, u64, u64)>,
}

impl Neighbours {
    fn weigh(&mut self, cosine: f32, moving: Option<(u64, u64)>) {
        match moving {
            Some((id, version)) => self.moving.push((cosine, id, version)),
            None => {
                self.staying[NEAREST - 1] = cosine;
                self.staying.sort_by(|a, b| b.total_cmp(a));
            }
        }
    }
}

impl Oracle {
    /// Keeps one block of items at a time, so memory does not grow with their number.
    pub async fn new(
        space: Space,
        items: u64,
        moving: u64,
        filtered: bool,
        questions: u64,
        progress: &Progress,
    ) -> Oracle {
        let queries = (0..questions).map(|number| space.query(number, filtered));
        let queries: Vec<_> =
            queries.map(|query| Query { vector: unit(&query.vector), ..query }).collect();
        let none = Neighbours { staying: [f32::MIN; NEAREST], moving: Vec::new() };
        let mut by_question = vec![none; queries.len()];
        // The moving items come last, so that few of them are kept.
        let passes = [(moving + 1, items, FIRST), (1, moving, FIRST), (1, moving, MOVED)];
        let blocks = passes.into_iter().flat_map(|(first, last, version)| {
            (first..=last).step_by(BLOCK).map(move |first| ((first..=last).take(BLOCK), version))
        });
        for (ids, version) in blocks {
            let mut columns = [[0.0; BLOCK]; DIMENSIONS];
            let mut block = Vec::new();
            for (place, id) in ids.enumerate() {
                let vector = unit(&space.vector(id, version));
                columns.iter_mut().zip(vector).for_each(|(column, value)| column[place] = value);
                block.push((space.category(id), (id <= moving).then_some((id, version))));
                progress.advance();
            }
            for (query, near) in queries.iter().zip(&mut by_question) {
                for (&cosine, (category, moves)) in
                    cosines(&query.vector, &columns).iter().zip(&block)
                {
                    if cosine > near.staying[NEAREST - 1]
                        && query.category.is_none_or(|c| c == *category)
                    {
                        near.weigh(cosine, *moves);
                    }
                }
            }
            // Lets a cancellation through.
            tokio::task::yield_now().await;
        }
        Oracle {
            space,
            items,
            moving,
            filtered,
            moves: Moves::new(moving),
            by_question,
            found: Default::default(),
        }
    }

    pub fn count(&self, is_measured: bool, more: Found) {
        let mut sum = self.found[usize::from(is_measured)].lock().expect("no holder can panic");
        sum.found += more.found;
        sum.wanted += more.wanted;
        sum.short += more.short;
    }

    /// Since the last call.
    pub fn take_found(&self, is_measured: bool) -> Found {
        std::mem::take(
            &mut self.found[usize::from(is_measured)].lock().expect("no holder can panic"),
        )
    }

    pub fn questions(&self) -> u64 {
        self.by_question.len() as u64
    }

    /// How many of the true nearest are among the hits, ties allowed. A hit that could not be in any
    /// answer is an error. An item that moved during the search counts only where it was met.
    pub fn judge(&self, question: u64, query: &Query, hits: &[Hit], began: u64) -> Result<Found> {
        let Neighbours { staying, moving } = &self.by_question[question as usize];
        let distances = self.distances(query, hits, began)?;
        let is_hit = |id| hits.iter().any(|hit| hit.id == id);
        let missed = moving.iter().filter(|&&(_, id, version)| {
            !is_hit(id) && self.moves.versions(id, began) == [version]
        });
        let cosines =
            staying.iter().filter(|cosine| **cosine > f32::MIN).chain(missed.map(|near| &near.0));
        let met = hits.iter().zip(&distances).filter(|(hit, _)| hit.id <= self.moving);
        let mut truth: Vec<f64> =
            cosines.map(|cosine| 1.0 - f64::from(*cosine)).chain(met.map(|met| *met.1)).collect();
        truth.sort_by(f64::total_cmp);
        let radius = truth.get(NEAREST - 1).unwrap_or(&f64::INFINITY) + TOLERANCE;
        let near = distances.iter().filter(|distance| **distance <= radius).count();
        let wanted = truth.len().min(NEAREST);
        // A walk through a graph may end before it has met enough that pass a filter.
        let least = if self.filtered { wanted.min(1) } else { wanted };
        Ok(Found {
            found: wanted.min(near) as u64,
            wanted: wanted as u64,
            short: (hits.len() < least).into(),
        })
    }

    /// The hits' true distances, if the server has stated them rightly.
    pub fn distances(&self, query: &Query, hits: &[Hit], began: u64) -> Result<Vec<f64>> {
        ensure!(hits.len() <= NEAREST, "it has {} hits", hits.len());
        let check = |(place, &Hit { id, distance: stated }): (usize, &Hit)| {
            ensure!((1..=self.items).contains(&id), "vector {} does not exist", foreign(id));
            ensure!(hits[..place].iter().all(|other| other.id != id), "vector {id} is given twice");
            ensure!(
                query.category.is_none_or(|category| category == self.space.category(id)),
                "vector {id} does not pass the filter"
            );
            let versions = self.moves.versions(id, began).iter();
            let mut all =
                versions.map(|version| distance(&query.vector, &self.space.vector(id, *version)));
            match all.find(|distance| (distance - stated).abs() <= TOLERANCE) {
                Some(distance) => Ok(distance),
                None => bail!(
                    "vector {id} is not at the distance {}, so it is stale or altered",
                    foreign(format!("{stated:.5}"))
                ),
            }
        };
        hits.iter().enumerate().map(check).collect()
    }
}

/// Each sum has one order, so every instruction set gives the same bits.
#[multiversion(targets("x86_64+avx2"))]
fn cosines(query: &Vector, columns: &[[f32; BLOCK]; DIMENSIONS]) -> [f32; BLOCK] {
    let mut sums = [0.0; BLOCK];
    for (component, column) in query.iter().zip(columns) {
        // Not an iterator, which an unoptimised build would take minutes over.
        let mut place = 0;
        while place < BLOCK {
            sums[place] += component * column[place];
            place += 1;
        }
    }
    sums
}

#[cfg(test)]
mod tests {
    use super::*;

    const ITEMS: u64 = 700;

    async fn oracle(moving: u64, filtered: bool) -> Oracle {
        Oracle::new(Space::new(7), ITEMS, moving, filtered, 12, &Progress::new().0).await
    }

    /// Every item that passes the filter, the nearest first, in double precision.
    fn ranked(space: &Space, query: &Query, version: impl Fn(u64) -> u64) -> Vec<Hit> {
        let ids = (1..=ITEMS).filter(|id| query.category.is_none_or(|c| c == space.category(*id)));
        let hit =
            |id| Hit { id, distance: distance(&query.vector, &space.vector(id, version(id))) };
        let mut hits: Vec<Hit> = ids.map(hit).collect();
        hits.sort_by(|a, b| a.distance.total_cmp(&b.distance));
        hits
    }

    #[tokio::test]
    async fn it_agrees_with_a_plain_sort_and_counts_each_miss() {
        for filtered in [false, true] {
            let oracle = oracle(0, filtered).await;
            for question in 0..oracle.questions() {
                let query = oracle.space.query(question, filtered);
                let all = ranked(&oracle.space, &query, |_| FIRST);
                let wanted = all.len().min(NEAREST) as u64;
                for missed in [0, 1, wanted].map(|missed| missed.min(wanted)) {
                    let hits = &all[missed as usize..all.len().min(missed as usize + NEAREST)];
                    let found = oracle.judge(question, &query, hits, 0).unwrap();
                    let short = (hits.is_empty() && wanted > 0).into();
                    assert_eq!(found, Found { found: wanted - missed, wanted, short });
                }
            }
        }
    }

    #[tokio::test]
    async fn a_moving_item_is_wanted_where_it_is_and_may_be_at_either_place_only_as_it_moves() {
        let oracle = oracle(300, false).await;
        let query = oracle.space.query(0, false);
        let [old, new] = [FIRST, MOVED].map(|version| {
            ranked(&oracle.space, &query, |id| if id <= 300 { version } else { FIRST })
        });
        let found = |all: &[Hit], missed: usize, began| {
            oracle.judge(0, &query, &all[missed..][..NEAREST], began).ok().map(|found| found.found)
        };
        assert!((0..=10).all(|missed| found(&old, missed, 0) == Some(10 - missed as u64)));
        assert_eq!(found(&new, 0, 0), None);
        assert_eq!(oracle.judge(0, &query, &old[..NEAREST - 1], 0).unwrap().short, 1);
        (1..=300).for_each(|id| oracle.moves.send(id));
        assert_eq!([found(&old, 0, 0), found(&new, 0, 0)], [Some(10); 2]);
        (1..=300).for_each(|id| oracle.moves.acknowledge(id));
        let now = oracle.moves.now();
        assert_eq!([found(&old, 0, 0), found(&old, 0, now)], [Some(10), None]);
        assert!((0..=10).all(|missed| found(&new, missed, now) == Some(10 - missed as u64)));
    }

    #[tokio::test]
    async fn a_hit_that_no_index_could_give_is_an_error() {
        let oracle = oracle(0, true).await;
        let query = oracle.space.query(0, true);
        let Hit { id, distance } = ranked(&oracle.space, &query, |_| FIRST)[0];
        let stale = ranked(&oracle.space, &query, |_| MOVED).swap_remove(0);
        let other = (1..).find(|id| oracle.space.category(*id) != 0).unwrap();
        for (hits, cause) in [
            (vec![stale], "stale or altered"),
            (vec![Hit { id, distance: f64::NAN }], "stale or altered"),
            (vec![Hit { id, distance }, Hit { id, distance }], "given twice"),
            (vec![Hit { id: ITEMS + 1, distance }], "does not exist"),
            (vec![Hit { id: other, distance }], "does not pass the filter"),
        ] {
            let error = oracle.judge(0, &query, &hits, 0).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
