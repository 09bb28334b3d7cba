//! What follows from the recorded facts alone: figures, status, flags and guarantees. A run fills
//! them in with this code, and the verifier derives them again with the same.

mod check;
mod client;
mod conclude;
mod facts;
mod figures;
mod flags;
mod gate;
mod guarantee;
pub mod histogram;
mod limit;
mod plan;
mod power_cut;
mod records;
mod repetition;
mod search;
mod session;
mod statistics;
mod summary;

pub use check::{check_case, check_cell, follows};
pub use conclude::{UNREPLICATED, check_replication, disqualify, qualify};
pub use figures::{derive_figures, is_sustained};
pub use gate::withhold_timings;
pub use guarantee::{flushes_each_write, guarantees, synchronous_standbys};
pub use limit::{name_limits, server_cpus};
pub use plan::{check_plan, check_versus, is_prescribed};
pub use power_cut::{check_copies, check_flushes};
pub use records::{check_readback, writes};
pub use repetition::{check_lag, check_repetition, has_erred};
pub use search::{Next, holds, next_rate};
pub use session::unmet_prerequisite;
pub use statistics::{spread, student_t};
pub use summary::{latency_of, summarise};
