//! What dbassay costs beside pgbench and valkey-benchmark, and on its own. See docs/instrument.md.

mod bare;
mod bench;
mod null;
mod pairs;
mod postgres;
mod servers;
mod valkey;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use self::bench::Bench;

#[derive(Parser)]
pub struct Options {
    /// Only these parts
    parts: Vec<Part>,
    /// The dbassay to measure
    #[arg(long, default_value = env!("CARGO_BIN_EXE_dbassay"))]
    program: PathBuf,
    #[arg(long, default_value_t = 9, value_parser = clap::value_parser!(u32).range(1..))]
    pairs: u32,
    /// The records loaded, and the operations of a run with 16 clients
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u64).range(2000..))]
    size: u64,
    /// `cargo bench` passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Postgres,
    Valkey,
    Null,
    Adapters,
    Sampling,
}

fn main() -> Result<()> {
    let options = Options::parse();
    // `cargo test --all-targets` starts every benchmark too.
    if !options.bench {
        return Ok(());
    }
    let parts = if options.parts.is_empty() { Part::value_variants() } else { &options.parts };
    let bench = Bench::new(&options)?;
    println!("Medians of {} rounds, and of their ratios with the range.", options.pairs);
    parts.iter().try_for_each(|part| match part {
        Part::Postgres => postgres::compare(&bench),
        Part::Valkey => valkey::compare(&bench),
        Part::Null => null::compare(&bench),
        Part::Adapters => servers::adapters(&bench),
        Part::Sampling => servers::sampling(&bench),
    })
}
