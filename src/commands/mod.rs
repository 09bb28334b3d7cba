//! The commands: their arguments, and the calls that compose them. The longer ones have a file each.

mod aggregate;
mod check;
mod clean;
mod compare;
mod export;
mod image;
mod launch;
mod output;
mod overview;
mod report;
mod reproduce;
mod results;
mod run;
mod schema;
mod verify;
mod versus;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::output::{Exit, Failure, print, print_exact, print_json, quoted};
use crate::database::{Registry, sqlite_driver};
use crate::evidence::Key;
use crate::model::lookup;
use crate::plan::{JobSplit, PlanFile};
use crate::report::{Catalogue, jobs, matrix};
use crate::runtime::{EngineUrl, STDERR, Signals};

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
    /// Say which of some servers is faster, by how much, and how surely
    Versus(Box<versus::Arguments>),
    /// Measure cells and sign the results (the default)
    Run(Box<run::Arguments>),
    /// Show the cells, cases and targets, with the reason for each gap
    List {
        /// Print JSON, with every size and bound of the method
        #[arg(long)]
        json: bool,
    },
    /// Try a target file and its driver, and say what to mend next
    Check(Box<check::Arguments>),
    /// Check the signatures, files and figures of runs and cohorts, and the pages of a site
    Verify(verify::Arguments),
    /// Verify a run, repeat it here, and sign what that shows
    Reproduce(Box<reproduce::Arguments>),
    /// Hold one run or cohort against another, case by case
    Compare(compare::Arguments),
    /// Write a static site, Markdown and CSV from runs and cohorts, with their history
    Report(report::Arguments),
    /// Print a run's figures as YCSB does
    Export(export::Arguments),
    /// Show the jobs of a plan file
    Plan {
        /// A plan, such as plans/published.toml
        file: PathBuf,
        /// target: a job for each database and node count. cell: a job for each cell, on every database
        #[arg(long, default_value = "target", value_parser = split)]
        split: JobSplit,
        /// Print the jobs as a GitHub Actions matrix, on one line
        #[arg(long)]
        json: bool,
    },
    /// Bring the runs of a plan's jobs together in a signed cohort
    Aggregate(aggregate::Arguments),
    /// Lock, build and list the servers' images
    #[command(subcommand)]
    Image(image::Command),
    /// Check and describe the Nix bundle that this program belongs to
    Bundle,
    /// Remove the containers, processes and folders of dead runs
    Clean {
        /// Also look on this Docker engine; may be repeated
        #[arg(long, value_name = "URL")]
        engine: Vec<EngineUrl>,
    },
    /// Print the path of the signing key, making the key if need be
    Key {
        /// Check this key in place of the default one
        #[arg(long, value_name = "FILE")]
        key: Option<PathBuf>,
    },
    /// Print the JSON Schema of a signed file, or of the drivers' protocol
    Schema {
        #[arg(value_enum, default_value = "case", ignore_case = true)]
        file: schema::File,
    },
    /// Print shell completions
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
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
    // Not among the commands, since completions would offer it.
    if std::env::args_os().skip(1).eq([sqlite_driver::COMMAND]) {
        return Ok(sqlite_driver::serve().map(|()| 0)?);
    }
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
            Command::Versus(arguments) => versus::versus(*arguments, registry).await,
            Command::Run(arguments) => run::run(*arguments, registry).await,
            Command::List { json: true } => print_json(&Catalogue::of(registry)),
            Command::List { json: false } => print(&Catalogue::of(registry).text()),
            Command::Plan { file, split, json } => {
                let all = PlanFile::read(&file, registry).map_err(Failure::BadInput)?.jobs(split);
                print(&if json { matrix(&all) } else { jobs(&all) })
            }
            Command::Aggregate(arguments) => aggregate::aggregate(arguments, registry),
            Command::Check(arguments) => check::check(*arguments, registry).await,
            Command::Verify(arguments) => verify::verify(arguments),
            Command::Reproduce(arguments) => reproduce::reproduce(*arguments, registry).await,
            Command::Compare(arguments) => compare::compare(arguments),
            Command::Report(arguments) => report::report(arguments),
            Command::Export(arguments) => export::export(arguments),
            Command::Image(command) => image::image(command).await,
            Command::Bundle => image::check_bundle().await,
            Command::Clean { engine } => clean::clean(&engine).await,
            Command::Key { key } => {
                let key = Key::open(key.as_deref()).map_err(Failure::BadInput)?;
                print_exact(&format!("{}\n", key.path.display()))
            }
            Command::Schema { file } => schema::schema(file),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "dbassay", &mut script);
                print_exact(&String::from_utf8(script)?)
            }
        }
    });
    // After a signal, a blocking task may still be hashing or flushing.
    runtime.shutdown_background();
    exit
}

fn split(text: &str) -> Result<JobSplit, String> {
    let all = [("target", JobSplit::Target), ("cell", JobSplit::Cell)];
    lookup("split", text, &all, |split| split.0).map(|split| split.1)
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
