//! What goes on beside the cases: the watch for a node's death, and the samples.

use std::cell::OnceCell;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Error, anyhow};
use tokio::time::sleep;

use super::deployed::Deployed;
use super::faults::Inconclusive;
use crate::model::{Counters, Phase, Sample};
use crate::runtime::field;

const MOST_SAMPLES: usize = 512;

/// Stops the cell when a node dies.
pub async fn watch(deployed: &Deployed<'_>, death: &OnceCell<String>) -> Infallible {
    // A separate host is also asked by a connection, which costs its server something.
    let pause =
        Duration::from_secs(if deployed.run.setup.options.engines.is_empty() { 2 } else { 5 });
    loop {
        sleep(pause).await;
        if let Some(how) = deployed.deployment.death().await {
            death.get_or_init(|| how);
            deployed.stop.cancel();
            return std::future::pending().await;
        }
    }
}

/// A node's death explains an error better than the error does.
pub fn or_death(error: Error, death: &OnceCell<String>) -> Error {
    match death.get() {
        Some(death) if error.is::<Inconclusive>() => anyhow!("{death}").context(Inconclusive),
        Some(death) => anyhow!("{death}"),
        None => error,
    }
}

/// Samples less often as the cell goes on, so that the record stays small.
pub async fn keep_samples(deployed: &Deployed<'_>, samples: &mut Vec<Sample>) -> Infallible {
    let started = Instant::now();
    let mut pause = Duration::from_secs(5);
    loop {
        // A measured phase has a sampler of its own.
        if deployed.run.progress.read().phase != Phase::Measure
            && let Ok(Some(nodes)) = deployed.deployment.sample(true).await
        {
            let seconds = started.elapsed().as_secs_f64();
            samples.push(Sample { seconds, nodes, counters: Counters::new() });
        }
        thin(samples, MOST_SAMPLES, &mut pause);
        sleep(pause).await;
    }
}

/// At `most`, keeps every other sample and doubles the pause between two.
pub fn thin<T>(samples: &mut Vec<T>, most: usize, pause: &mut Duration) {
    if samples.len() == most {
        *samples = samples.drain(..).skip(1).step_by(2).collect();
        *pause *= 2;
    }
}

pub fn runner_memory(name: &str) -> Option<u64> {
    field("/proc/self/status", name)?.parse().ok().map(|kib: u64| kib * 1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_of_samples_stays_few_and_evenly_spaced() {
        let mut samples = Vec::new();
        let mut pause = Duration::from_secs(1);
        let mut now = 0;
        while now < 86_400 {
            now += pause.as_secs();
            samples.push(now);
            thin(&mut samples, 100, &mut pause);
        }
        assert_eq!(samples, Vec::from_iter((1..=85).map(|step| step * 1024)));
    }
}
