//! Tries one rate after another, as the judge directs.

use anyhow::{Context, Result, bail};

use super::repetition::{Work, repeat};
use crate::deploy::Deployed;
use crate::judge::{Next, check_lag, holds, is_sustained, next_rate};
use crate::model::{CaseResult, Parameters, RateTrial, Repetition};
use crate::workload::with_enough_records;

/// Leaves every trial in `result`. Those at the rate found become its repetitions.
pub async fn find_rate(deployed: &Deployed<'_>, result: &mut CaseResult) -> Result<()> {
    let mut tried: Vec<(u64, bool)> = Vec::new();
    let mut said = String::new();
    let found = loop {
        let rate = match next_rate(result, &tried) {
            Next::Try(rate) => rate,
            Next::Found(rate) => break rate,
            Next::NoneHolds => bail!("no rate holds; the lowest tried, {said}"),
        };
        let parameters = with_enough_records(result.cell.family, result.parameters.at_rate(rate));
        let work = Work::prepare(deployed, parameters, result).await;
        let work = work.with_context(|| format!("at {rate} a second"))?;
        let number = tried.iter().filter(|trial| trial.0 == rate).count() as u32 + 1;
        let mut repetition = Repetition::default();
        let outcome = repeat(deployed, &work, number, None, result, &mut repetition).await;
        let trial = RateTrial { rate, holds: holds(result, rate, &repetition), repetition };
        said = format!("{rate} a second, {}", verdict(&trial, &work.parameters));
        tried.push((rate, trial.holds));
        result.search.get_or_insert_default().trials.push(trial);
        outcome.with_context(|| format!("at {rate} a second"))?;
        tracing::info!("{said}");
    };
    let search = result.search.get_or_insert_default();
    let at_rate = search.trials.extract_if(.., |trial| trial.rate == found);
    result.repetitions = at_rate.map(|trial| trial.repetition).collect();
    search.rate = Some(found);
    Ok(())
}

fn verdict(trial: &RateTrial, parameters: &Parameters) -> String {
    let kinds = trial.repetition.operations.iter();
    let slowest =
        kinds.filter_map(|(name, kind)| Some((kind.latency_us.as_ref()?.p99, name))).max();
    let p99 =
        slowest.map(|(us, kind)| format!(", with a p99 of {us} µs for {kind}")).unwrap_or_default();
    match check_lag(&trial.repetition, parameters) {
        _ if trial.holds => format!("holds{p99}"),
        Err(lag) => format!("cannot be judged: {lag}"),
        Ok(()) if !is_sustained(&trial.repetition, parameters) => "is not sustained".into(),
        Ok(()) => format!("does not hold{p99}"),
    }
}
