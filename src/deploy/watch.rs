//! What goes on beside the cases: the watch for a node's death, and the samples.

use std::cell::OnceCell;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Error, anyhow};
use tokio::time::sleep;

use super::deployed::Deployed;
use super::faults::Inconclusive;
use crate::model::{MemorySample, Phase, Sample};
use crate::runtime::field;

const MOST_SAMPLES: usize = 512;
/// Each takes a little of the client's CPU while it is measuring.
const MEMORY_SAMPLES: u32 = 60;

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
        // Sampling takes the client's CPU, so a measured phase is sampled only at its two ends.
        if deployed.run.progress.read().phase != Phase::Measure
            && let Ok(Some(nodes)) = deployed.deployment.sample().await
        {
            samples.push(Sample { seconds: started.elapsed().as_secs_f64(), nodes });
        }
        if samples.len() == MOST_SAMPLES {
            *samples = samples.drain(..).step_by(2).collect();
            pause *= 2;
        }
        sleep(pause).await;
    }
}

/// Through a measured phase of that length.
pub async fn follow_memory(
    deployed: &Deployed<'_>,
    length: Duration,
    samples: &mut Vec<MemorySample>,
) -> Infallible {
    let started = Instant::now();
    let pause = (length / MEMORY_SAMPLES).max(Duration::from_secs(2));
    loop {
        sleep(pause).await;
        let nodes = deployed.deployment.sample().await.ok().flatten();
        samples.push(MemorySample {
            seconds: started.elapsed().as_secs_f64(),
            servers_bytes: nodes.and_then(|nodes| nodes.iter().map(|node| node.memory_bytes).sum()),
            runner_bytes: runner_memory("VmRSS"),
        });
    }
}

pub fn runner_memory(name: &str) -> Option<u64> {
    field("/proc/self/status", name)?.parse().ok().map(|kib: u64| kib * 1024)
}
