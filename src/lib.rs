//! A reproducible database benchmark: real servers, checked answers, signed results.
//!
//! The product is the `dbassay` program, and the library is that program as a function:
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     dbassay::main(&dbassay::Registry::builtin())
//! }
//! ```
//!
//! [`adapter`] adds a database of your own to it.

// What only the servers use is checked in the default build.
#![cfg_attr(not(feature = "servers"), allow(dead_code, unused_imports))]

// Data flows one way: each folder imports only from those above it.
mod model;

mod judge;

mod measure;

mod workload;

mod image;

mod runtime;

mod database;

mod evidence;

mod analysis;

mod plan;

mod deploy;

mod run;

mod report;

mod commands;

pub use commands::main;
pub use database::{Registry, adapter};
