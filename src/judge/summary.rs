//! A case's figures across its repetitions.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};

use super::histogram;
use super::statistics::spread;
use crate::model::{Arrivals, Figures, Latency, OpenSummary, Repetition, Summary};

/// Of all kinds of operation together.
pub fn latency_of(repetition: &Repetition) -> Result<Latency> {
    merged(repetition.operations.values().map(|kind| &kind.histogram))
}

fn merged<'a>(histograms: impl Iterator<Item = &'a String>) -> Result<Latency> {
    histogram::latency(&histogram::sum(histograms)?).context("no acknowledged operation")
}

pub fn summarise(repetitions: &[Repetition]) -> Result<Summary> {
    let kinds = repetitions.iter().flat_map(|r| &r.operations);
    // Overload may leave a kind with nothing acknowledged.
    let kinds = kinds.filter(|(_, kind)| kind.outcomes.acknowledged > 0).map(|(name, _)| name);
    let mut operations = BTreeMap::new();
    for kind in kinds.collect::<BTreeSet<_>>() {
        operations.insert(kind.clone(), across(repetitions, Some(kind))?);
    }
    let all = across(repetitions, None)?;
    let open: Option<Vec<&Arrivals>> = repetitions.iter().map(|r| r.open.as_ref()).collect();
    let open = open.map(|open| {
        anyhow::Ok(OpenSummary {
            sustained: open.iter().all(|arrivals| arrivals.sustained),
            service_us: merged(open.iter().map(|arrivals| &arrivals.service_histogram))?,
            lag_us: merged(open.iter().map(|arrivals| &arrivals.lag_histogram))?,
        })
    });
    Ok(Summary { all, operations, open: open.transpose()? })
}

/// The figures of one kind of operation, or of all together.
fn across(repetitions: &[Repetition], kind: Option<&String>) -> Result<Figures> {
    let wanted = |name: &String| kind.is_none_or(|kind| kind == name);
    let mut merged = histogram::empty();
    let mut rates = Vec::new();
    for repetition in repetitions {
        let before = merged.len();
        for (_, operations) in repetition.operations.iter().filter(|(name, _)| wanted(name)) {
            merged.add(histogram::decode(&operations.histogram)?)?;
        }
        let lane = kind.and_then(|kind| repetition.operations.get(kind)?.lane_seconds);
        let seconds = lane.or(repetition.seconds.measure).filter(|seconds| *seconds > 0.0);
        rates.push((merged.len() - before) as f64 / seconds.context("no measured time")?);
    }
    Ok(Figures {
        acknowledged: merged.len(),
        latency_us: histogram::latency(&merged).context("no acknowledged operation")?,
        per_second: spread(&rates),
    })
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::test_runner::{Config, RngSeed, TestRunner};

    use super::histogram::Histogram;
    use super::*;
    use crate::model::Operations;

    fn of(samples: &[u64]) -> Histogram {
        let mut histogram = histogram::empty();
        samples.iter().for_each(|&us| histogram.record(us).unwrap());
        histogram
    }

    fn repetition(samples: &[u64]) -> Repetition {
        let mut repetition = Repetition::default();
        repetition.seconds.measure = Some(1.0);
        let mut operations =
            Operations { histogram: histogram::encode(&of(samples)), ..Operations::default() };
        operations.outcomes.acknowledged = samples.len() as u64;
        repetition.operations.insert("read".into(), operations);
        repetition
    }

    #[test]
    fn a_lane_is_measured_over_its_own_time_and_the_whole_over_the_wall() {
        let mut both = repetition(&[5; 100]);
        both.operations.insert("update".into(), both.operations["read"].clone());
        for (lane, seconds) in both.operations.values_mut().zip([0.25, 1.0]) {
            lane.lane_seconds = Some(seconds);
        }
        let summary = summarise(&[both]).unwrap();
        assert_eq!(summary.operations["read"].per_second.mean, 400.0);
        assert_eq!(summary.all.per_second.mean, 200.0);
    }

    #[test]
    fn merging_lopsided_histograms_equals_pooling_their_samples() {
        let config = Config { cases: 24, rng_seed: RngSeed::Fixed(1729), ..Config::default() };
        let lopsided = (vec(1..2_000u64, 500..3_000), vec(1_000_000..120_000_000u64, 1..40));
        let outcome = TestRunner::new(config).run(&lopsided, |(fast, slow)| {
            let pooled = of(&[fast.as_slice(), &slow].concat());
            assert_eq!(of(&fast) + of(&slow), pooled);
            let summary = summarise(&[repetition(&fast), repetition(&slow)]).unwrap();
            assert_eq!(Some(&summary.all.latency_us), histogram::latency(&pooled).as_ref());
            // An average of the two medians would be at least half a second.
            assert!(summary.all.latency_us.p50 < 2_000);
            Ok(())
        });
        outcome.unwrap();
    }
}
