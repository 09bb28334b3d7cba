//! The limits within which any case must stay.

use anyhow::{Result, ensure};

use crate::model::{Family, INVENTORY, Parameters};

const LONGEST_US: u64 = 86_400_000_000;

pub fn check_bounds(family: Family, parameters: &Parameters) -> Result<()> {
    check_pace(parameters)?;
    let bounds = &INVENTORY.bounds;
    let family = INVENTORY.family(family);
    let each = if parameters.pace.is_some() { 1 } else { family.each() };
    let operations = parameters.lane.unwrap_or(parameters.operations) / each;
    let lanes = family.step(&parameters.schedule).map_or(1, |step| step.lanes);
    ensure!(
        lanes < 2 || parameters.clients <= bounds.clients,
        "{} has {lanes} lanes with --clients each, and there may be {} in all",
        parameters.schedule,
        bounds.clients
    );
    let is_fault = parameters.fault().is_some();
    for (option, value, range) in [
        ("records", parameters.records, 0..=bounds.records),
        ("operations", operations, if is_fault { 0..=0 } else { 1..=bounds.operations }),
        ("clients", parameters.clients.into(), 1..=bounds.clients.into()),
        ("repetitions", parameters.repetitions.into(), 1..=bounds.repetitions.into()),
    ] {
        ensure!(
            range.contains(&value),
            "--{option} must be from {} to {}",
            range.start(),
            range.end()
        );
    }
    ensure!(parameters.duration_us.is_none_or(|us| us <= LONGEST_US), "--duration is at most 24h");
    ensure!(parameters.warmup_us.is_none_or(|us| us <= 60_000_000), "a warm-up is at most 60 s");
    let samples = parameters.operations * u64::from(parameters.repetitions);
    let is_bounded = parameters.duration_us.is_none() && parameters.pace.is_none();
    ensure!(
        !parameters.raw_samples || samples <= bounds.raw_samples && is_bounded,
        "--raw-samples keeps at most {} of all repetitions together, and so takes no --duration",
        bounds.raw_samples
    );
    Ok(())
}

fn check_pace(parameters: &Parameters) -> Result<()> {
    let Some(pace) = parameters.pace else { return Ok(()) };
    let bounds = &INVENTORY.bounds;
    ensure!((1..=bounds.rate).contains(&pace.rate), "--rate must be from 1 to {}", bounds.rate);
    ensure!(
        (1..=bounds.operations).contains(&parameters.operations),
        "a rate of {} for that time makes {} arrivals, and there must be from 1 to {}",
        pace.rate,
        parameters.operations,
        bounds.operations
    );
    let longest = bounds.backlog_seconds;
    ensure!(
        pace.p99_limit_us.is_none_or(|limit| limit <= longest * 500_000),
        "--find-rate takes a p99 of at most {} s",
        longest / 2
    );
    ensure!(pace.backlog_us <= longest * 1_000_000, "--backlog is at most {longest} s");
    Ok(())
}
