use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};
use clap::Args;

use super::launch::Launch;
use super::results::Format;
use super::verify::AllowedSigners;
use super::{Exit, Failure, print, quoted};
use crate::analysis::{Reproduction, build_differences, check_finding, command_for};
use crate::database::Registry;
use crate::evidence::{self, Bundle, provenance};
use crate::judge::check_versus;
use crate::model::{Agreement, FlushChoice, INVENTORY, Mode, Plan, PlannedCell, one_line};
use crate::plan::{
    Request, Rerun, RuntimeChoice, attach_data, attach_targets, check_recorded, foreign_code, time,
};
use crate::report;

#[derive(Args)]
#[group(id = "reproduce")]
pub struct Arguments {
    /// The folder of a run
    dir: PathBuf,
    #[command(flatten)]
    signers: AllowedSigners,
    /// Where noise prevents a verdict, add repetitions for up to this long [default: 10min]
    #[arg(long, value_name = "TIME", value_parser = time)]
    budget: Option<Duration>,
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
    Arguments { dir, signers, budget, anyway, trust, data, targets, mut launch }: Arguments,
    registry: &Registry,
) -> Exit {
    let verification =
        evidence::verify(&dir, signers.read()?.as_ref()).map_err(Failure::BadInput)?;
    print(&report::verification(std::slice::from_ref(&verification)))?;
    let Some(recorded) = verification.verified() else { return Ok(1) };
    let plan = &recorded.plan;
    check_build(plan, &dir, anyway)?;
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
    let mut versus = plan.versus.clone();
    // Its rounds go on by themselves until each ratio is known.
    if let Some((own, given)) =
        versus.as_mut().and_then(|of| of.budget_seconds.as_mut()).zip(budget)
    {
        *own = given.as_secs_f64();
    }
    versus.iter().try_for_each(check_versus).map_err(Failure::BadInput)?;
    let budget = budget.unwrap_or(Duration::from_secs(INVENTORY.reproduce.budget_seconds));
    let rerun = Rerun::of(recorded.clone(), &cells, budget);
    let request = Request {
        revision: plan.revision.clone(),
        rerun: Some(rerun.into()),
        flush_control,
        cells,
        files: data,
        limits: plan.limits.clone(),
        interleaved: plan.interleaved,
        versus,
        p99: plan.p99_us.map(Duration::from_micros),
        sources: launch.servers.hand_out(plan).map_err(Failure::BadInput)?,
        runtime: if has_processes { RuntimeChoice::Process } else { RuntimeChoice::Docker },
        ..Request::default()
    };
    let launched = launch.run(request, registry, &Format::default()).await?;
    let Some(folder) = launched.folder else { return Ok(launched.status) };

    let again = evidence::verify(&folder, None)?;
    let again = again.verified().context("the new run does not verify")?;
    check_finding(recorded, again)?;
    let found = Reproduction::of(recorded, &again.plan, &again.cells);
    print(&format!(
        "Its verdict is signed. Derive it again: dbassay verify {} {}\n",
        quoted(&dir),
        quoted(&folder)
    ))?;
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
