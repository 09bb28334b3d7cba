//! One short file for each command: its arguments, and the calls that compose it.

mod aggregate;
mod bundle;
mod clean;
mod compare;
mod completions;
mod export;
mod image;
mod key;
mod launch;
mod list;
mod output;
mod overview;
mod plan;
mod report;
mod reproduce;
mod run;
mod schema;
mod verify;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::output::{Exit, Failure, print, print_json, quoted};
use crate::database::Registry;
use crate::runtime::{STDERR, Signals};

/// A reproducible database benchmark: real servers, checked answers, signed results
#[derive(Parser)]
#[command(
    name = "dbassay",
    version,
    help_template = format!("{{about}}\n\n{}\n{{usage-heading}} {{usage}}\n\n{{all-args}}", overview::examples("postgres")),
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    run: run::Arguments,
}

#[derive(Subcommand)]
enum Command {
    /// Measure cells and sign the results (the default)
    Run(Box<run::Arguments>),
    /// Show the cells, cases and targets, with the reason for each gap
    List(list::Arguments),
    /// Check the signatures, files and figures of a run or a cohort
    Verify(verify::Arguments),
    /// Verify a run, repeat it here and compare
    Reproduce(Box<reproduce::Arguments>),
    /// Hold one run or cohort against another, case by case
    Compare(compare::Arguments),
    /// Write a static site, Markdown and CSV from runs and cohorts
    Report(report::Arguments),
    /// Print a run's figures as YCSB does
    Export(export::Arguments),
    /// Show the jobs of a plan file
    Plan(plan::Arguments),
    /// Bring the runs of a plan's jobs together in a signed cohort
    Aggregate(aggregate::Arguments),
    /// Lock, build and list the servers' images
    #[command(subcommand)]
    Image(image::Command),
    /// Check and describe the Nix bundle that this program belongs to
    Bundle,
    /// Remove the containers, processes and folders of dead runs
    Clean(clean::Arguments),
    /// Print the path of the signing key, making the key if need be
    Key(key::Arguments),
    /// Print the JSON Schema of a file in a run or a cohort
    Schema(schema::Arguments),
    /// Print shell completions
    Completions(completions::Arguments),
}

/// Runs the `dbassay` program on this process's arguments.
pub fn main(registry: &Registry) -> ExitCode {
    crate::report::log_to_stderr();
    let fail = |status, error: anyhow::Error| {
        tracing::error!("error: {}", without_secrets(format!("{error:#}")));
        status
    };
    let status = match start(registry) {
        Ok(status) => status,
        Err(Failure::BadInput(error)) => fail(2, error),
        Err(Failure::Other(error)) => fail(1, error),
    };
    STDERR.wait_for(|| ());
    Signals::heard().unwrap_or(status).into()
}

fn start(registry: &Registry) -> Exit {
    let cli = match Cli::try_parse() {
        _ if std::env::args_os().len() == 1 => None,
        Ok(cli) => Some(cli),
        Err(error) if error.use_stderr() => {
            let text = error.to_string().trim_start_matches("error: ").trim_end().to_owned();
            return Err(Failure::BadInput(anyhow::anyhow!(text)));
        }
        Err(help) => return print(&help.to_string()),
    };
    // Hundreds of clients need more files than the usual soft limit.
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit { current: maximum.map(|most| most.min(1 << 16)), maximum },
    );
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let exit = runtime.block_on(async {
        let Some(cli) = cli else { return overview::show().await };
        match cli.command.unwrap_or(Command::Run(cli.run.into())) {
            Command::Run(arguments) => run::run(*arguments, registry).await,
            Command::List(arguments) => list::list(arguments, registry),
            Command::Plan(arguments) => plan::plan(arguments, registry),
            Command::Aggregate(arguments) => aggregate::aggregate(arguments, registry),
            Command::Verify(arguments) => verify::verify(arguments),
            Command::Reproduce(arguments) => reproduce::reproduce(*arguments, registry).await,
            Command::Compare(arguments) => compare::compare(arguments),
            Command::Report(arguments) => report::report(arguments),
            Command::Export(arguments) => export::export(arguments),
            Command::Image(command) => image::image(command).await,
            Command::Bundle => bundle::check().await,
            Command::Clean(arguments) => clean::clean(arguments).await,
            Command::Key(arguments) => key::show(arguments),
            Command::Schema(arguments) => schema::schema(arguments),
            Command::Completions(arguments) => completions::completions(arguments, Cli::command()),
        }
    });
    // After a signal, a blocking task may still be hashing or flushing.
    runtime.shutdown_background();
    exit
}

/// An error may repeat an argument, and a misplaced connection string may hold a password.
fn without_secrets(mut text: String) -> String {
    for argument in std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()) {
        for mark in ["://", "password="] {
            if let Some((_, secret)) =
                argument.split_once(mark).filter(|(_, rest)| !rest.is_empty())
            {
                text = text.replace(&format!("{mark}{secret}"), &format!("{mark}…"));
            }
        }
    }
    text
}
