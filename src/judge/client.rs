//! How hard the client worked in a repetition, and what it lost.

use crate::model::{FlagThresholds, Repetition};

/// A driver is part of the client, and may be able to use only one CPU.
fn driving_seconds(done: &Repetition) -> f64 {
    done.driver.iter().flat_map(|of| of.cpu_seconds).sum()
}

/// Of the busiest thread.
pub fn busy_seconds(done: &Repetition) -> Option<f64> {
    Some(done.clients.busiest_thread_cpu_seconds? + driving_seconds(done))
}

/// For which it was kept from its CPUs.
pub fn lost_seconds(done: &Repetition) -> Option<f64> {
    let lost = done.clients.lost?;
    let starved = (lost.starved_seconds - driving_seconds(done)).max(0.0);
    Some(starved + lost.throttled_seconds + lost.paused_seconds)
}

pub fn is_busy(done: &Repetition, limits: &FlagThresholds) -> bool {
    let times = busy_seconds(done).zip(done.seconds.measure);
    times.is_some_and(|(busy, seconds)| busy > seconds * limits.client_bound_share)
}

pub fn is_starved(done: &Repetition, limits: &FlagThresholds) -> bool {
    let Some(seconds) = done.seconds.measure else { return false };
    let most = (seconds * limits.starved_share).max(limits.starved_seconds);
    done.clients.lost.is_some_and(|lost| lost.paused_seconds > 0.0)
        || lost_seconds(done) > Some(most)
}
