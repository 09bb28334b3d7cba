use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use clap::parser::ValueSource;
use clap::{Arg, CommandFactory, Parser};

use super::launch::Launch;
use super::results::Format;
use super::{Exit, Failure};
use crate::database::Registry;
use crate::plan::{Selection, VersusOptions, read_options};

const EXAMPLES: &str = "\
Examples:
  dbassay versus postgres valkey mongodb
  dbassay versus postgres@17 postgres@18 --workload a
  dbassay versus -L size 64MB,256MB,1GB 'postgres --set shared_buffers={size}'
  dbassay versus 'postgres --programs main' 'postgres --programs branch' --threshold 10
  dbassay versus postgres://bench@old/db postgres://bench@new/db --script order.sql";

#[derive(Parser)]
#[command(name = "dbassay versus", after_help = EXAMPLES)]
#[command(mut_arg("repetitions", |arg| arg.help("Run exactly this many rounds, whatever they show")))]
#[command(mut_arg("profile", |arg| arg.help("The sizes of smoke, standard or full [default: small ones, for rounds of seconds]")))]
pub struct Arguments {
    #[command(flatten)]
    options: VersusOptions,
    /// Take contenders and options from this TOML file, unless they are given here
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    launch: Launch,
}

pub async fn versus(mut arguments: Arguments, registry: &Registry) -> Exit {
    let mut base = PathBuf::new();
    if let Some(file) = arguments.file.clone() {
        if arguments.options.contenders.is_empty() {
            base.extend(file.parent());
        }
        let merged = with_file(&file).with_context(|| format!("cannot use {}", file.display()));
        arguments = merged.map_err(Failure::BadInput)?;
    }
    let Arguments { options, file, format, selection, launch } = arguments;
    format.check(registry).map_err(Failure::BadInput)?;
    let mut request = options.request(selection, &base, registry).map_err(Failure::BadInput)?;
    request.files.extend(file);
    let launched = launch.run(request, registry, &format).await?;
    Ok(if launched.status == 0 { launched.gate } else { launched.status })
}

/// Reads the command line again, after the file's words.
fn with_file(file: &Path) -> Result<Arguments> {
    let typed: Vec<OsString> = std::env::args_os().skip(2).collect();
    let mut command = Arguments::command().no_binary_name(true);
    let given = command.try_get_matches_from_mut(&typed)?;
    let is_given =
        |arg: &&Arg| given.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine);
    let excludes = |a: &Arg, b: &Arg| command.get_arg_conflicts_with(a).contains(&b);
    let is_overruled = |arg: &Arg| {
        let mut given = command.get_arguments().filter(is_given);
        given.any(|other| other == arg || excludes(arg, other) || excludes(other, arg))
    };
    let words = read_options(file, &Vec::from_iter(command.get_arguments()), is_overruled)?;
    let all = ["versus".to_owned()].into_iter().chain(words).map(OsString::from).chain(typed);
    Arguments::try_parse_from(all).map_err(|error| {
        let text = error.to_string();
        anyhow!("{}", text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default())
    })
}
