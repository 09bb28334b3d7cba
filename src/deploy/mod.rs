//! Starting servers, their readiness, the controls, and their removal.

mod admission;
mod clock;
mod context;
mod deployed;
mod deployment;
mod faults;
pub mod guarantee;
mod lock;
mod nodes;
mod probe;
mod room;
mod sampler;
mod watch;

pub use admission::admit;
pub use clock::Clock;
pub use context::RunContext;
pub use deployed::Deployed;
pub use deployment::{Deployment, Needs, explain};
pub use faults::Inconclusive;
pub use lock::claim_machine;
pub use probe::probe;
pub use sampler::Sampler;
pub use watch::{keep_samples, or_death, runner_memory, watch};
