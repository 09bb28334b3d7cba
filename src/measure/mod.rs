//! Driving clients and timing their requests. Knows no workload and no database.

mod bits;
mod client;
mod closed_loop;
mod lost_time;
mod open_loop;
mod outcomes;
mod pool;
mod progress;
mod round;
mod split;
mod stage;
mod statement_times;
mod tally;
#[cfg(test)]
mod tests;
mod timeline;
mod timer;

pub use bits::BitSet;
pub use client::{Client, TimedOut};
pub use lost_time::cpu_quota;
pub use outcomes::{Happened, Settled, WriteOutcomes};
pub use pool::{ClientPool, Measured};
pub use progress::{Progress, Reading};
pub use split::Split;
pub use stage::{Loop, Pacing, Purpose, Stage};
pub use statement_times::StatementTimes;
pub use timer::Timer;
