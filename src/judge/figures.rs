//! The figures of one repetition, from its counts, histograms and times.

use anyhow::{Context, Result};

use super::histogram::{self, latency};
use crate::model::{Outcomes, Parameters, Repetition, Timeline};

/// The least share of the offered rate that a sustained one achieves.
const SUSTAINED_SHARE: f64 = 0.95;

/// Fills in every field that follows from the others.
pub fn derive_figures(repetition: &mut Repetition, parameters: &Parameters) -> Result<()> {
    let measured = repetition.seconds.measure.unwrap_or_default();
    let mut all = histogram::empty();
    for (name, kind) in &mut repetition.operations {
        let latencies = histogram::decode(&kind.histogram)
            .with_context(|| format!("the histogram of {name}"))?;
        let seconds = kind.lane_seconds.unwrap_or(measured);
        kind.error_rate = error_rate(kind.outcomes);
        kind.per_second = (seconds > 0.0).then(|| kind.outcomes.acknowledged as f64 / seconds);
        kind.latency_us = latency(&latencies);
        all.add(latencies)?;
    }
    repetition.min_us = (!all.is_empty()).then(|| all.min());
    repetition.mean_us = (!all.is_empty()).then(|| all.mean());

    // Lanes start together, so all of them run until the first one ends.
    let lanes = repetition.operations.values().filter_map(|kind| kind.lane_seconds);
    repetition.overlap = lanes.reduce(f64::min).filter(|_| measured > 0.0).map(|s| s / measured);

    let sustained = is_sustained(repetition, parameters);
    if let Some(open) = &mut repetition.open {
        let service =
            histogram::decode(&open.service_histogram).context("the service histogram")?;
        let lag = histogram::decode(&open.lag_histogram).context("the lag histogram")?;
        open.sustained = sustained;
        open.service_us = latency(&service);
        open.lag_us = latency(&lag);
    }
    if let Some(trend) = &mut repetition.trend {
        let ends = repetition.timeline.as_ref().and_then(|timeline| fifths(timeline, measured));
        trend.per_second = ends.map(|ends| ends.map(|(rate, _)| rate));
        trend.mean_us = ends.and_then(|[first, last]| Some([first.1?, last.1?]));
    }
    if let Some(recall) = &mut repetition.recall {
        recall.recall = recall.recall.map(|_| recall.counts.recall());
    }
    let lost = repetition.final_readbacks().map(|readback| readback.missing).max();
    if let Some(fault) = &mut repetition.fault {
        let after = fault.silences.iter().filter(|[_, to]| *to > fault.at_seconds);
        let silent = after.fold(0.0, |sum, [from, to]| sum + (to - from));
        fault.unavailable_seconds = fault.unavailable_seconds.map(|_| silent);
        fault.lost = lost;
    }
    Ok(())
}

pub fn error_rate(outcomes: Outcomes) -> Option<f64> {
    let attempted = outcomes.attempted as f64;
    (attempted > 0.0).then(|| (attempted - outcomes.acknowledged as f64) / attempted)
}

pub fn is_sustained(repetition: &Repetition, parameters: &Parameters) -> bool {
    let times = repetition.seconds.measure.zip(parameters.window_seconds());
    repetition.total(|outcomes| outcomes.acknowledged) == parameters.operations.into()
        && times.is_some_and(|(measured, window)| measured * SUSTAINED_SHARE <= window)
}

/// The throughput and the mean latency in the first and in the last fifth of the whole steps.
fn fifths(timeline: &Timeline, seconds: f64) -> Option<[(f64, Option<f64>); 2]> {
    let step = timeline.step_seconds.max(1) as f64;
    let whole = ((seconds / step) as usize).min(timeline.acknowledged.len());
    let fifth = whole.div_ceil(5);
    let of = |first: usize| {
        let steps = || timeline.acknowledged.iter().zip(&timeline.mean_us).skip(first).take(fifth);
        let count: f64 = steps().map(|(count, _)| *count as f64).sum();
        let us: f64 = steps().map(|(count, mean)| *count as f64 * mean.unwrap_or(0) as f64).sum();
        (count / (fifth as f64 * step), (count > 0.0).then(|| us / count))
    };
    (whole > 1).then(|| [of(0), of(whole - fifth)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ends_leave_out_the_partial_last_step() {
        let acknowledged = vec![100, 300, 9, 9, 9, 9, 9, 9, 50, 50, 1];
        let mean_us = acknowledged.iter().map(|count| Some(1000 / count)).collect();
        let timeline = Timeline { step_seconds: 2, acknowledged, mean_us, max_us: Vec::new() };
        assert_eq!(fifths(&timeline, 20.01), Some([(100.0, Some(4.75)), (25.0, Some(20.0))]));
    }
}
