//! The times of the parts of an operation, such as a script's statements, across all clients.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

pub struct StatementTimes(Vec<Sums>);

#[derive(Default)]
struct Sums {
    count: AtomicU64,
    total_ns: AtomicU64,
    longest_ns: AtomicU64,
}

impl StatementTimes {
    pub fn new(parts: usize) -> StatementTimes {
        StatementTimes((0..parts).map(|_| Sums::default()).collect())
    }

    pub async fn time<T>(&self, part: usize, work: impl Future<Output = T>) -> T {
        let started = Instant::now();
        let sums = &self.0[part];
        let done = work.await;
        let ns = started.elapsed().as_nanos() as u64;
        sums.count.fetch_add(1, Relaxed);
        sums.total_ns.fetch_add(ns, Relaxed);
        sums.longest_ns.fetch_max(ns, Relaxed);
        done
    }

    /// How often a part ran since the last call, and its mean and longest time in microseconds.
    pub fn take(&self, part: usize) -> (u64, Option<(f64, u64)>) {
        let Sums { count, total_ns, longest_ns } = &self.0[part];
        let [count, total, longest] = [count, total_ns, longest_ns].map(|sum| sum.swap(0, Relaxed));
        (count, total.checked_div(count).map(|mean| (mean as f64 / 1e3, longest.div_ceil(1000))))
    }
}
