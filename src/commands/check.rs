use std::path::{Path, PathBuf};

use clap::Args;

use super::launch::{Launch, runtime};
use super::results::Format;
use super::{Exit, Failure, print, quoted};
use crate::database::Registry;
use crate::model::Gap;
use crate::plan::{RuntimeChoice, ServerOptions, conformance};
use crate::report;
use crate::runtime::Scratch;

#[derive(Args)]
#[group(id = "check")]
pub struct Arguments {
    /// The target file
    #[arg(value_name = "FILE.toml")]
    file: PathBuf,
    /// auto, docker or process. auto is Docker where its containers can be reached
    #[arg(long, value_parser = runtime)]
    runtime: Option<RuntimeChoice>,
    /// Leave out the faults, which take a minute or two
    #[arg(long)]
    no_faults: bool,
    #[command(flatten)]
    servers: ServerOptions,
}

pub async fn check(arguments: Arguments, registry: &Registry) -> Exit {
    let scratch = Scratch::new(&std::env::temp_dir())?;
    let checked = stages(&arguments, scratch.path(), registry).await;
    scratch.remove().await?;
    checked
}

/// Each is a run of its own, so that the first thing to mend is told at once.
async fn stages(arguments: &Arguments, folder: &Path, registry: &Registry) -> Exit {
    let Arguments { file, runtime, no_faults, servers } = arguments;
    let all =
        conformance(file, servers.has_url(), !no_faults, registry).map_err(Failure::BadInput)?;
    let mut promises_flush = true;
    for (number, (stage, request)) in all.into_iter().enumerate() {
        let mut request = match request {
            Ok(request) => request,
            Err(reason) => {
                print(&report::untried(stage, &reason))?;
                continue;
            }
        };
        let cases = request.cells.iter_mut().flat_map(|cell| &mut cell.cases);
        for case in cases.filter(|case| case.parameters.cuts_power() && !promises_flush) {
            case.gap = Some(Gap::unavailable("the driver promises no flush"));
        }
        let launch = Launch::new(*runtime, servers.clone(), folder.join(number.to_string()));
        let launched = launch.run(request, registry, &Format::silent()).await?;
        if launched.status > 1 {
            return Ok(launched.status);
        }
        print(&report::stage(stage, &launched.cells))?;
        if launched.status == 1 {
            return Ok(1);
        }
        promises_flush &= launched.cells.iter().all(|(record, _)| record.promised_copies() > 0);
    }
    print(&format!("\nNothing to mend. {} works wherever a target's name does.\n", quoted(file)))
}
