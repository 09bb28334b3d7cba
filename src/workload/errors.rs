//! Errors that say more than their text.

use anyhow::Result;

/// An error, and one that came while dealing with it.
#[derive(Debug)]
pub struct TwoErrors(pub [anyhow::Error; 2]);

impl std::fmt::Display for TwoErrors {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:#}; then {:#}", self.0[0], self.0[1])
    }
}

impl std::error::Error for TwoErrors {}

/// The context of an error after which a write has surely not happened.
#[derive(Debug)]
pub struct NoEffect;

impl std::fmt::Display for NoEffect {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("it had no effect")
    }
}

/// Adds a later error to the first one, which it must not hide.
pub fn first_and_then(first: Result<()>, then: Result<()>) -> Result<()> {
    match (first, then) {
        (Err(first), Err(then)) => Err(TwoErrors([first, then]).into()),
        (first, then) => first.and(then),
    }
}
