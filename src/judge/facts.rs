//! Whether a repetition's facts can all be true at once. An honest run never fails these checks.

use anyhow::{Context, Result, ensure};

use super::histogram::{self, HIGHEST_US, Histogram};
use super::summary::latency_of;
use crate::model::*;

/// A histogram rounds each latency, by up to a microsecond and by up to a thousandth.
fn least_seconds(us: f64) -> f64 {
    (us - 1.0) * 0.99e-6
}

pub fn check_outcomes(repetition: &Repetition) -> Result<()> {
    for (name, kind) in &repetition.operations {
        let adds_up = kind.outcomes.settled() == kind.outcomes.attempted.into();
        ensure!(adds_up, "the outcomes of {name} do not add up to its attempts");
    }
    Ok(())
}

/// A qualified case has timed the phases that it has, and no others.
pub fn check_phases(result: &CaseResult) -> Result<()> {
    let qualified = result.repetitions.iter().filter(|_| result.status == Status::Qualified);
    for Repetition { seconds, fault, .. } in qualified {
        // A fault loads nothing, and a signal may come just before the clean-up.
        for (phase, time, is_due) in [
            (Phase::Load, seconds.load, fault.is_none()),
            (Phase::Index, seconds.index, true),
            (Phase::Warmup, seconds.warmup, true),
            (Phase::Measure, seconds.measure, true),
            (Phase::Verify, seconds.verify, true),
            (Phase::Cleanup, seconds.cleanup, false),
        ] {
            let fits = match result.not_applicable.contains(&phase) {
                true => time.is_none(),
                false => time.is_some() || !is_due,
            };
            ensure!(fits, "seconds.{phase} and `not_applicable` disagree");
        }
    }
    Ok(())
}

pub fn check_times(repetition: &Repetition, parameters: &Parameters) -> Result<()> {
    let seconds = repetition.seconds.measure.unwrap_or_default();
    let mut all = histogram::empty();
    for (name, kind) in &repetition.operations {
        let latencies = histogram::decode(&kind.histogram)?;
        ensure!(
            latencies.len() == kind.outcomes.acknowledged,
            "the histogram of {name} does not hold its acknowledged operations"
        );
        let possible = least_seconds(latencies.max() as f64)..=seconds;
        ensure!(possible.contains(&seconds), "seconds.measure is shorter than the slowest {name}");
        ensure!(
            kind.lane_seconds.is_none_or(|lane| parameters.is_step() && possible.contains(&lane)),
            "the lane of {name} cannot have taken that time"
        );
        all.add(latencies)?;
    }
    if let Some(samples) = &repetition.samples_us {
        let mut raw = histogram::empty();
        samples.iter().try_for_each(|us| raw.record(*us))?;
        ensure!(raw == all, "the raw samples are not those of the histograms");
    }
    check_timeline(repetition, &all, seconds)?;
    check_activity(repetition)?;
    let in_flight = match (&repetition.open, parameters.pace.and(repetition.seconds.measure)) {
        (Some(open), Some(_)) => check_arrivals(repetition, open, parameters)?,
        (None, None) => all,
        _ => anyhow::bail!("it is half an open loop"),
    };
    // A client has one operation in flight at a time.
    let busy = least_seconds(in_flight.mean()) * in_flight.len() as f64;
    ensure!(
        busy <= seconds * f64::from(parameters.clients),
        "seconds.measure is too short for {} clients to have waited out all latencies",
        parameters.clients
    );
    let Clients { requested, peak_in_flight, .. } = repetition.clients;
    let is_measured = repetition.seconds.measure.is_some();
    ensure!(
        !is_measured || requested == parameters.clients && peak_in_flight <= Some(requested),
        "clients.requested or clients.peak_in_flight is not that of its parameters"
    );
    ensure!(
        repetition.trend.is_some() == (is_measured && parameters.duration_us.is_some()),
        "it has a `trend` without a duration, or none with one"
    );
    repetition.fault.as_ref().map_or(Ok(()), |fault| check_fault(repetition, fault, parameters))
}

fn check_timeline(repetition: &Repetition, all: &Histogram, seconds: f64) -> Result<()> {
    let Some(timeline) = &repetition.timeline else {
        ensure!(all.is_empty(), "the timeline is absent");
        return Ok(());
    };
    let last_step = timeline.acknowledged.len().saturating_sub(1) as f64;
    ensure!(
        last_step * timeline.step_seconds as f64 <= seconds,
        "the timeline is longer than the measured time"
    );
    ensure!(
        timeline.acknowledged.iter().copied().map(u128::from).sum::<u128>() == all.len().into(),
        "the timeline does not hold the acknowledged operations"
    );
    let steps = timeline.acknowledged.iter().zip(&timeline.mean_us);
    let total_us: f64 = steps.map(|(count, mean)| *count as f64 * mean.unwrap_or(0) as f64).sum();
    let mean_us = total_us / all.len().max(1) as f64;
    let max_us = timeline.max_us.iter().flatten().max().map_or(0, |us| HIGHEST_US.min(*us));
    ensure!(
        (mean_us - all.mean()).abs() <= 2.0 + all.mean() / 500.0
            && all.equivalent(max_us, all.max()),
        "the timeline's mean_us and max_us are not those of the histograms"
    );
    Ok(())
}

fn check_activity(Repetition { activity, servers, .. }: &Repetition) -> Result<()> {
    let Some(last) = activity.last() else { return Ok(()) };
    ensure!(
        activity.is_sorted_by_key(|sample| sample.seconds)
            && last.nodes == servers.as_deref().unwrap_or_default(),
        "its `activity` is out of order, or does not end with its `servers`"
    );
    Ok(())
}

/// Returns the service times.
fn check_arrivals(
    repetition: &Repetition,
    open: &Arrivals,
    parameters: &Parameters,
) -> Result<Histogram> {
    let service = histogram::decode(&open.service_histogram)?;
    let lag = histogram::decode(&open.lag_histogram)?;
    let acknowledged = repetition.total(|outcomes| outcomes.acknowledged);
    let failed = repetition.total(|outcomes| outcomes.failed);
    let cancelled = repetition.total(|outcomes| outcomes.cancelled);
    let sent = acknowledged + failed + repetition.total(|outcomes| outcomes.unfinished);
    ensure!(
        acknowledged == service.len().into()
            && (sent..=sent + cancelled).contains(&lag.len().into()),
        "the histograms of service and lag do not hold its arrivals"
    );
    let scheduled = parameters.window_seconds().map(|window| window * 0.999);
    ensure!(
        failed + cancelled > 0 || repetition.seconds.measure >= scheduled,
        "it is shorter than its schedule"
    );
    if let Some(part) = &open.service_us {
        let all = |of: &Latency| [of.p50, of.p95, of.p99, of.max];
        let mut pairs = all(&latency_of(repetition)?).into_iter().zip(all(part));
        ensure!(
            pairs.all(|(whole, part)| whole >= part),
            "its latency is below the service time that is part of it"
        );
    }
    Ok(service)
}

fn check_fault(repetition: &Repetition, fault: &Fault, parameters: &Parameters) -> Result<()> {
    ensure!(parameters.fault().is_some(), "it has a fault outside that family");
    let acknowledged = repetition.total(|outcomes| outcomes.acknowledged);
    let attempted = repetition.total(|outcomes| outcomes.attempted);
    ensure!(
        acknowledged == fault.acknowledged.into()
            && acknowledged + u128::from(fault.unknown) <= attempted,
        "the fault's writes are not its operations"
    );
    // A whole step without an acknowledgement must lie in a silence.
    let timeline = repetition.timeline.as_ref().context("it has no timeline")?;
    for (at, _) in timeline.acknowledged.iter().enumerate().filter(|(_, count)| **count == 0) {
        let middle = (at as f64 + 0.5) * timeline.step_seconds as f64;
        ensure!(
            fault.silences.iter().any(|[from, to]| (*from..*to).contains(&middle)),
            "a gap in the timeline is no silence"
        );
    }
    Ok(())
}
