use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use clap::Args;

use super::launch::Launch;
use super::results::Format;
use super::{Exit, Failure, print, quoted, verify};
use crate::analysis::{Agreement, Reproduction, build_differences, command_for};
use crate::database::Registry;
use crate::evidence::{self, Bundle, provenance};
use crate::model::{FlushChoice, Mode, Plan, PlannedCell, one_line};
use crate::plan::{
    Request, RuntimeChoice, attach_data, attach_targets, check_recorded, foreign_code,
};
use crate::report;

#[derive(Args)]
#[group(id = "reproduce")]
pub struct Arguments {
    #[command(flatten)]
    original: verify::Arguments,
    /// Go on although this is not the build that made the run
    #[arg(long)]
    anyway: bool,
    /// Run the SQL scripts and server settings in its plan.json, which you have read
    #[arg(long)]
    trust: bool,
    /// The file of records, vectors or a set-up's rows that the run was given; may be repeated
    #[arg(long, value_name = "FILE")]
    data: Vec<PathBuf>,
    /// The target file that the run was given; may be repeated
    #[arg(long = "target", value_name = "FILE.toml")]
    targets: Vec<PathBuf>,
    #[command(flatten)]
    launch: Launch,
}

pub async fn reproduce(
    Arguments { original, anyway, trust, data, targets, mut launch }: Arguments,
    registry: &Registry,
) -> Exit {
    let verification = original.check()?;
    let Some(recorded) = verification.verified() else { return Ok(1) };
    let plan = &recorded.plan;
    check_build(plan, &original.dir, anyway)?;
    attach_targets(plan, &targets, registry).map_err(Failure::BadInput)?;
    let mut whole = plan.clone();
    attach_data(&mut whole.cells, &data).map_err(Failure::BadInput)?;
    let cells = check_recorded(&whole, registry).map_err(Failure::BadInput)?;
    if let Some(what) = foreign_code(plan).filter(|_| !trust) {
        return Err(Failure::BadInput(anyhow!(
            "the run has its publisher's {what}, which can run any program as the server's user; \
             read them in plan.json, then add --trust"
        )));
    }

    let has_processes = plan.cells.iter().any(|cell| cell.runtime == Some(Mode::Process));
    // Where auto does the same, an auditor without root can still repeat the work.
    let flush_control = match plan.flush_control.unwrap_or_default() {
        FlushChoice::On if !plan.cells.iter().any(PlannedCell::is_smoke) => FlushChoice::Auto,
        choice => choice,
    };
    let request = Request {
        flush_control,
        cells,
        files: data,
        limits: plan.limits.clone(),
        interleaved: plan.interleaved,
        versus: plan.versus.clone(),
        p99: plan.p99_us.map(std::time::Duration::from_micros),
        sources: launch.servers.hand_out(plan).map_err(Failure::BadInput)?,
        runtime: if has_processes { RuntimeChoice::Process } else { RuntimeChoice::Docker },
        ..Request::default()
    };
    let launched = launch.run(request, registry, &Format::default()).await?;
    let Some(folder) = launched.folder else { return Ok(launched.status) };

    let again = evidence::verify(&folder, None)?;
    let found =
        Reproduction::of(recorded, again.verified().context("the new run does not verify")?);
    print(&format!("\n{}", report::reproduction(&found)))?;
    Ok(match found.verdict {
        _ if launched.status != 0 => launched.status,
        Agreement::Consistent => 0,
        Agreement::Inconsistent => 1,
        Agreement::NotComparable => 3,
    })
}

fn check_build(plan: &Plan, folder: &Path, anyway: bool) -> Result<(), Failure> {
    let differences =
        build_differences(&plan.provenance, &provenance(Bundle::current()?.as_ref())?);
    if differences.is_empty() {
        return Ok(());
    }
    let differences: String =
        differences.iter().map(|line| format!("\n  {}", one_line(line))).collect();
    let told = format!("this is not the build that made the run:{differences}");
    if anyway {
        tracing::warn!("{told}");
        return Ok(());
    }
    let way = match command_for(&plan.provenance) {
        Ok(command) => format!(
            "To get it, run this in a clone of dbassay:\n  {command} reproduce {}",
            quoted(&std::path::absolute(folder)?)
        ),
        Err(why) => format!(
            "No command can rebuild it, because {why}. Ask its publisher for the exported bundle."
        ),
    };
    Err(Failure::BadInput(anyhow!(
        "{told}\n{way}\nOr add --anyway, which compares counts and digests but gives no verdict on speed."
    )))
}
