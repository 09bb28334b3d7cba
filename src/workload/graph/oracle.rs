//! The graph, a pure function of the seed and its size, and the breadth-first search of it.

use std::collections::HashSet;

use anyhow::{Result, bail};

use super::{DEPTH, Walk};
use crate::model::foreign;
use crate::workload::random::Random;

/// Degrees follow Pareto's law with the exponent 2, from here up to the most. Their mean is 10.
const DEGREE_SCALE: f64 = 5.06;
const MOST_EDGES: u64 = 200;

#[derive(Clone, Copy)]
pub struct Graph {
    pub seed: u64,
    pub vertices: u64,
}

/// Stands for a set of ids, in any order.
#[derive(Clone, Copy, PartialEq)]
pub struct Fingerprint(u64);

impl Graph {
    /// In rising order, without the vertex itself. Low ids are the popular targets.
    pub fn edges(&self, from: u64) -> Vec<u64> {
        let mut random = Random::new(&[self.seed, from]);
        let share = (1 + random.below(1 << 32)) as f64 / (1u64 << 32) as f64;
        let degree = ((DEGREE_SCALE / share.sqrt()).round() as u64).min(MOST_EDGES);
        let mut targets = Vec::new();
        while (targets.len() as u64) < degree.min(self.vertices / 2) {
            let bound = 1 + random.below(self.vertices);
            let to = 1 + random.below(bound);
            if let (Err(place), true) = (targets.binary_search(&to), to != from) {
                targets.insert(place, to);
            }
        }
        targets
    }

    pub fn reach(&self, walk: Walk, from: u64) -> Vec<u64> {
        let mut seen = HashSet::from([from]);
        let mut queue = vec![from];
        let mut next = 0;
        for _ in 0..if walk == Walk::Traverse { DEPTH } else { 1 } {
            let level = next..queue.len();
            next = level.end;
            for place in level {
                queue.extend(self.edges(queue[place]).into_iter().filter(|to| seen.insert(*to)));
            }
        }
        queue.split_off(1)
    }

    /// Only a wrong answer costs a search, to say what is wrong with it.
    pub fn check(
        &self,
        walk: Walk,
        from: u64,
        expected: Fingerprint,
        mut found: Vec<u64>,
    ) -> Result<()> {
        found.retain(|id| walk == Walk::Neighbors || *id != from);
        if Fingerprint::of(&found) != expected {
            bail!("the answer for vertex {from} {}", difference(&found, &self.reach(walk, from)));
        }
        Ok(())
    }
}

impl Fingerprint {
    pub fn of(ids: &[u64]) -> Fingerprint {
        Fingerprint(ids.iter().fold(0, |sum, id| sum.wrapping_add(Random::new(&[*id]).next())))
    }
}

pub fn difference<T: Eq + std::hash::Hash + std::fmt::Display>(
    found: &[T],
    expected: &[T],
) -> String {
    let [ours, theirs] = [expected, found].map(HashSet::<&T>::from_iter);
    match (
        expected.iter().find(|id| !theirs.contains(id)),
        found.iter().find(|id| !ours.contains(id)),
    ) {
        (Some(missing), _) => format!("does not lead to vertex {missing}"),
        (None, Some(extra)) => format!("should not lead to vertex {}", foreign(extra)),
        (None, None) => "leads to a vertex twice".into(),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::model::revealed;

    const GRAPH: Graph = Graph { seed: 1729, vertices: 20_000 };

    #[test]
    fn degrees_are_skewed_around_a_mean_of_ten() {
        let all: Vec<Vec<u64>> = (1..=GRAPH.vertices).map(|id| GRAPH.edges(id)).collect();
        let edges: usize = all.iter().map(Vec::len).sum();
        assert!((196_000..204_000).contains(&edges), "{edges}");
        assert_eq!(all.iter().map(Vec::len).max(), Some(200));
        let incoming = |id| all.iter().filter(|targets| targets.contains(&id)).count();
        assert!(incoming(1) > 50 && incoming(19_000) < 5);
    }

    #[test]
    fn a_traversal_is_the_ends_of_all_paths_of_up_to_three_edges() {
        let step =
            |from: &Vec<u64>| from.iter().flat_map(|id| GRAPH.edges(*id)).collect::<Vec<_>>();
        for from in [1, 77, 20_000] {
            let ends = std::iter::successors(Some(GRAPH.edges(from)), |ends| Some(step(ends)));
            let ends: BTreeSet<u64> = ends.take(3).flatten().collect();
            let expected = Fingerprint::of(&GRAPH.reach(Walk::Traverse, from));
            let check = |found: &[&[u64]]| {
                GRAPH
                    .check(Walk::Traverse, from, expected, found.concat())
                    .map_err(|e| revealed(&e.to_string()))
            };
            let ends: Vec<u64> = ends.into_iter().filter(|id| *id != from).collect();
            assert_eq!((check(&[&ends]), check(&[&ends, &[from]])), (Ok(()), Ok(())));
            assert!(
                check(&[&ends[1..]])
                    .unwrap_err()
                    .ends_with(&format!("not lead to vertex {}", ends[0]))
            );
            assert!(check(&[&ends, &[0]]).unwrap_err().ends_with("should not lead to vertex 0"));
            assert!(check(&[&ends, &ends[..1]]).unwrap_err().ends_with("twice"));
        }
    }
}
