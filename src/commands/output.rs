//! What a command prints, and how it ends.

use std::io::{self, ErrorKind, Write};

use crate::model::printable;
use crate::runtime::{STDERR, STDOUT};

pub enum Failure {
    /// Found before anything started.
    BadInput(anyhow::Error),
    Other(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Failure {
        Failure::Other(error.into())
    }
}

/// A command's exit status, or why it could not finish.
pub type Exit = Result<u8, Failure>;

/// Writes to stdout. A reader that has left, as `head` does, is no failure.
pub fn print(text: &str) -> Exit {
    STDERR.settle();
    let text = text.to_owned();
    let write = move || io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush());
    match STDOUT.wait_for(write) {
        Some(Err(error)) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(0),
    }
}

pub fn print_json(value: &impl serde::Serialize) -> Exit {
    print(&(serde_json::to_string_pretty(value)? + "\n"))
}

/// A path as one word of a shell command.
pub fn quoted(path: &std::path::Path) -> String {
    let path = printable(&path.to_string_lossy());
    shlex::try_quote(&path).map(String::from).unwrap_or_default()
}
