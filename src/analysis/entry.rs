//! One target's result in one case, pooled from the runs that measured it alike.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::conditions::{Obstacle, blemishes, open_loop, other_work, unequal};
use super::ratio::{Ratio, speed};
use crate::evidence::Verified;
use crate::measure::{decode_histogram, latency_of, summarise};
use crate::model::*;

#[derive(Clone, Copy)]
pub struct Part<'a> {
    /// The run's place among those that were given.
    pub run: usize,
    pub label: Option<&'a str>,
    pub record: &'a CellRecord,
    pub result: &'a CaseResult,
    /// Whether its writes also kept up secondary indexes that an earlier step had built.
    keeps_indexes: bool,
    /// Where its run's targets took turns: how many verdicts that run has to give.
    comparisons: Option<usize>,
}

#[derive(Clone)]
pub struct Entry<'a> {
    /// Never empty.
    pub parts: Vec<Part<'a>>,
    /// Across the repetitions of all parts.
    pub summary: Option<Summary>,
}

/// Every result of the runs, in the order of their plans.
pub fn entries<'a>(runs: &[&'a Verified]) -> Result<Vec<Entry<'a>>> {
    let (mut entries, mut seen) = (Vec::<Entry>::new(), BTreeSet::new());
    for (run, verified) in runs.iter().enumerate() {
        // Pooled with itself, a run would seem perfectly steady.
        let id = &verified.plan.run;
        ensure!(seen.insert(id), "run {} is given twice; name each run once", one_line(id));
        let cells = &verified.plan.cells;
        let others = cells.iter().filter(|cell| cell.target != cells[0].target);
        let compared =
            others.flat_map(|cell| cell.cases.iter().filter(|case| cell.gap_of(case).is_none()));
        let comparisons = verified.plan.interleaved.then(|| compared.count());
        for (record, results) in &verified.cells {
            let (label, mut indexed) = (verified.plan.label.as_deref(), false);
            for result in results {
                let writes = result.repetitions.iter().any(Repetition::writes);
                let part = Part {
                    run,
                    label,
                    record,
                    result,
                    keeps_indexes: indexed && writes,
                    comparisons,
                };
                indexed |= result.case == "index" && result.status == Status::Qualified;
                match entries.iter_mut().find(|entry| entry.parts[0].is_repeated_by(&part)) {
                    Some(entry) => entry.parts.push(part),
                    None => {
                        entries.push(Entry { parts: vec![part], summary: result.summary.clone() })
                    }
                }
            }
        }
    }
    for entry in entries.iter_mut().filter(|entry| entry.parts.len() > 1 && entry.summary.is_some())
    {
        entry.summary = Some(summarise(&entry.repetitions().cloned().collect::<Vec<_>>())?);
    }
    Ok(entries)
}

impl Part<'_> {
    fn is_repeated_by(&self, other: &Part) -> bool {
        let (a, b) = (self.result, other.result);
        let version = |part: &Part| part.record.server.as_ref().map(|found| found.version.clone());
        (&a.target, &a.cell, &a.case) == (&b.target, &b.cell, &b.case)
            && (a.status, &a.reason, a.summary.is_some())
                == (b.status, &b.reason, b.summary.is_some())
            && a.provenance.binary_sha256 == b.provenance.binary_sha256
            && version(self) == version(other)
            // Nothing shows that two of a user's servers are one.
            && self.record.runtime != Some(Mode::Url)
            && blemishes(self.record, a) == blemishes(other.record, b)
            && other_work(a, b).is_empty()
            && a.work().pace == b.work().pace
            && self.keeps_indexes == other.keeps_indexes
            && self.record.tuning == other.record.tuning
            && unequal(self.record, other.record).is_empty()
    }
}

impl<'a> Entry<'a> {
    pub fn result(&self) -> &'a CaseResult {
        self.parts[0].result
    }

    pub fn record(&self) -> &'a CellRecord {
        self.parts[0].record
    }

    pub fn repetitions(&self) -> impl Iterator<Item = &'a Repetition> {
        self.parts.iter().flat_map(|part| &part.result.repetitions)
    }

    pub fn flags(&self) -> BTreeSet<Flag> {
        self.parts.iter().flat_map(|part| part.result.flags.iter().copied()).collect()
    }

    pub fn rate(&self) -> Option<&Spread> {
        self.summary.as_ref().map(|summary| &summary.all.per_second)
    }

    pub fn offered_rate(&self) -> Option<u64> {
        self.result().parameters.offered_rate()
    }

    pub fn open(&self) -> Option<&OpenSummary> {
        self.summary.as_ref()?.open.as_ref()
    }

    pub fn speed(&self) -> Option<Spread> {
        Some(speed(&self.result().parameters, self.summary.as_ref()?, self.repetitions()))
    }

    /// Its speed over another's, if the two took turns in the same runs.
    pub fn paired_with(&self, other: &Entry) -> Option<Ratio> {
        let runs = |entry: &Entry| {
            entry.parts.iter().map(|part| part.result.run.clone()).collect::<Vec<_>>()
        };
        let comparisons = self.parts.iter().map(|part| part.comparisons).min()??;
        if runs(self) != runs(other) || self.summary.is_none() || other.summary.is_none() {
            return None;
        }
        let speed = |r: &Repetition| match self.offered_rate() {
            Some(_) => Some(1.0 / latency_of(r).ok()?.p99 as f64),
            None => r.operations.values().map(|kind| kind.per_second).sum(),
        };
        let ratios =
            self.repetitions().zip(other.repetitions()).map(|(a, b)| Some(speed(a)? / speed(b)?));
        Some(Ratio::paired(ratios.collect::<Option<Vec<_>>>()?.into_iter(), comparisons))
    }

    /// Its speed over another's, if both have one.
    pub fn over(&self, other: &Entry) -> Option<Ratio> {
        self.paired_with(other).or_else(|| Some(Ratio::of(&self.speed()?, &other.speed()?)))
    }

    /// Why this figure cannot be held against any other.
    pub fn unfit(&self) -> Vec<Obstacle> {
        let single = (self.repetitions().count() < 2)
            .then(|| Obstacle::new("one repetition", "it has no interval; pool several runs"));
        let open =
            self.summary.iter().flat_map(|found| open_loop(&self.result().parameters, found));
        open.chain(blemishes(self.record(), self.result())).chain(single).collect()
    }

    /// Whether the client held it back, so that its true speed is this or more.
    pub fn is_lower_bound(&self) -> bool {
        self.summary.is_some() && self.flags().into_iter().any(Flag::is_lower_bound)
    }

    /// Whether nothing else keeps a lower bound from being held against another figure.
    pub fn is_bounded_equal_of(&self, other: &Entry) -> bool {
        let bounds: Vec<_> =
            self.flags().into_iter().filter(|flag| flag.is_lower_bound()).collect();
        let is_bound = |found: &Obstacle| bounds.iter().any(|flag| flag.name() == found.name);
        self.is_lower_bound()
            && self.unfit().iter().all(is_bound)
            && other.unfit().is_empty()
            && self.unlike(other).is_empty()
    }

    /// The low end of its ratio's interval, if it is a lower bound and sure to be faster even so.
    pub fn least_lead_over(&self, other: &Entry) -> Option<f64> {
        let ratio = self.over(other)?;
        let [least, _] = ratio.interval(ratio.confidence)?;
        (least > 1.0 && self.is_bounded_equal_of(other)).then_some(least)
    }

    /// How its work and conditions differ from another's.
    pub fn unlike(&self, other: &Entry) -> Vec<Obstacle> {
        let conditions = unequal(self.record(), other.record()).into_iter();
        let differences = conditions.chain(other_work(self.result(), other.result()));
        let indexes = match (self.parts[0].keeps_indexes, other.parts[0].keeps_indexes) {
            (true, false) => {
                Some(Obstacle::new("more indexes", "its writes keep up secondary ones"))
            }
            (false, true) => {
                Some(Obstacle::new("fewer indexes", "its writes keep up no secondary ones"))
            }
            _ => None,
        };
        differences.map(Obstacle::from).chain(indexes).collect()
    }

    /// The mean of something that every repetition of a qualified case has.
    pub fn mean(&self, of: impl Fn(&Repetition) -> Option<f64>) -> Option<f64> {
        let values: Vec<f64> = self.repetitions().map(of).collect::<Option<_>>()?;
        (self.result().status == Status::Qualified && !values.is_empty())
            .then(|| values.iter().sum::<f64>() / values.len() as f64)
    }

    /// What a step that measures no operations took.
    pub fn step_seconds(&self) -> Option<f64> {
        let took = self.mean(|r| r.seconds.index.or(r.seconds.verify));
        took.filter(|_| self.result().cell.is_session() && self.summary.is_none())
    }

    pub fn recall(&self) -> Option<f64> {
        self.mean(|r| r.recall.as_ref()?.recall)
    }

    /// Some databases build their index as they load.
    pub fn seconds_to_search(&self) -> Option<f64> {
        self.mean(|r| Some(r.seconds.load? + r.seconds.index.unwrap_or(0.0)))
    }

    /// The CPUs that all nodes together kept busy while measuring.
    pub fn server_cpus(&self) -> Option<f64> {
        self.mean(|r| Some(of_nodes(r, |node| node.cpu_seconds)? / r.seconds.measure?))
    }

    pub fn client_cpus(&self) -> Option<f64> {
        self.mean(|r| Some(r.clients.cpu_seconds? / r.seconds.measure?))
    }

    /// What all nodes together held when measuring ended.
    pub fn server_memory_bytes(&self) -> Option<f64> {
        self.mean(|r| of_nodes(r, |node| Some(node.memory_bytes? as f64)))
    }

    pub fn server_written_bytes(&self) -> Option<f64> {
        self.mean(|r| of_nodes(r, |node| Some(node.disk_written_bytes? as f64)))
    }

    /// From the merged histograms, for each `n` the microseconds that all but one operation in `n`
    /// stayed within. It ends where fewer than ten samples would lie beyond.
    pub fn tail(&self, one_in: &[u64]) -> Vec<(u64, u64)> {
        let all = self.repetitions().flat_map(|r| r.operations.values());
        let histograms = all.filter_map(|found| decode_histogram(&found.histogram).ok());
        let Some(merged) = histograms.reduce(|a, b| a + b).filter(|_| self.summary.is_some())
        else {
            return Vec::new();
        };
        let (count, mut seen) = (merged.len(), 0);
        let ranks = merged.iter_recorded().map(|bucket| {
            seen += bucket.count_at_value();
            (seen, bucket.value_iterated_to())
        });
        let ranks: Vec<(u64, u64)> = ranks.collect();
        let at = |n: u64| Some((n, ranks.iter().find(|rank| rank.0 >= count - count / n)?.1));
        one_in.iter().filter(|n| count / **n >= 10).filter_map(|n| at(*n)).collect()
    }
}

fn of_nodes(repetition: &Repetition, of: fn(&NodeUse) -> Option<f64>) -> Option<f64> {
    repetition.servers.as_ref().filter(|nodes| !nodes.is_empty())?.iter().map(of).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::verify;

    #[test]
    fn the_tail_agrees_with_the_summary_and_ends_with_the_samples() {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/1");
        let found = verify(folder.as_ref(), None).unwrap();
        let entries = entries(&[found.verified().unwrap()]).unwrap();
        // Of its 40 operations, only two lie beyond the 95th percentile.
        let median = entries[0].summary.as_ref().unwrap().all.latency_us.p50;
        assert_eq!(entries[0].tail(&[2, 20]), [(2, median)]);
    }
}
