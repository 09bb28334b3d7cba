//! What the loops drive.

use anyhow::Result;

use super::stage::Purpose;

/// One connection with one operation outstanding. Only `send` is timed.
pub trait Client: 'static {
    type Answer;

    /// Builds operation `number` of a stage and returns its index in the stage's kinds.
    fn prepare(&mut self, purpose: Purpose, number: u64) -> usize;
    /// Comes just before `send`. In an open loop, `prepare` may have come long before.
    fn begin(&mut self) {}
    async fn send(&mut self) -> Result<Self::Answer>;
    /// Judges the answer to the prepared operation.
    fn check(&mut self, answer: Self::Answer) -> Result<()>;
}

/// An error that counts its operation as unfinished: the server itself gave up waiting.
#[derive(Debug)]
pub struct TimedOut(pub String);

impl std::fmt::Display for TimedOut {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for TimedOut {}
