//! What `run` and `reproduce` share: where and how a plan runs, and running it.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;

use super::{Failure, print, print_json, quoted};
use crate::analysis;
use crate::database::Registry;
use crate::evidence::{self, Boundary, Folder, Key, provenance};
use crate::measure::Progress;
use crate::model::{Job, LimitOptions, PlannedCell, lookup};
use crate::report::{self, Display};
use crate::run::{self, RuntimeChoice, ServerOptions, Setup, Signals};
use crate::runtime::{EngineUrl, cpus};

/// The name keeps clap from taking the list for a repeated option.
type CpuList = Vec<usize>;

#[derive(Args)]
#[command(next_help_heading = "Where and how")]
pub struct Launch {
    /// auto, docker or process. auto is Docker where its containers can be reached
    #[arg(long, value_parser = runtime)]
    pub runtime: Option<RuntimeChoice>,
    /// Measure a server that is already running
    #[arg(long, conflicts_with_all = ["runtime", "data_dir", "server_cpus", "memory"])]
    pub url: Option<String>,
    /// Run your own build of the server, from this folder or its bin
    #[arg(long, value_name = "DIR", conflicts_with_all = ["url", "image", "engine"])]
    programs: Option<PathBuf>,
    /// Run your own image of the server, which Docker must have
    #[arg(long, value_name = "REF", conflicts_with = "url")]
    image: Option<String>,
    /// A Docker engine for one node: unix://, tcp:// with TLS, or ssh://. Give it for each node
    #[arg(long, value_name = "URL", conflicts_with_all = ["url", "data_dir", "server_cpus"])]
    pub engine: Vec<EngineUrl>,
    /// The run's folder, which must not exist [default: results/<run id>]
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Keep the databases' files under this folder [default: Docker volumes, or /var/tmp]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The client's CPUs, such as 0-1 [default: a quarter of the cores]
    #[arg(long, value_name = "LIST", value_parser = cpus::parse)]
    client_cpus: Option<CpuList>,
    /// The CPUs that the nodes share [default: the other cores]
    #[arg(long, value_name = "LIST", value_parser = cpus::parse)]
    server_cpus: Option<CpuList>,
    /// Each node's memory, such as 512M [default: 4G where it fits]
    #[arg(long, value_name = "SIZE", value_parser = bytes)]
    memory: Option<u64>,
    /// An OpenSSH Ed25519 key to sign with [default: one made on first use]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// A note to keep with the run
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    /// Check the options and print the plan, starting nothing
    #[arg(long)]
    dry_run: bool,
    #[arg(skip)]
    pub job: Option<Job>,
    #[arg(skip)]
    pub interleaved: bool,
}

pub struct Launched {
    pub status: u8,
    /// Absent unless the run went to its end.
    pub folder: Option<PathBuf>,
}

impl Launch {
    /// `limits` are those that apply where no option says otherwise.
    pub async fn run(
        self,
        mut cells: Vec<PlannedCell>,
        mut limits: LimitOptions,
        registry: &Registry,
    ) -> Result<Launched, Failure> {
        if self.client_cpus.is_some() || self.server_cpus.is_some() {
            (limits.client_cpus, limits.server_cpus) = (self.client_cpus, self.server_cpus);
        }
        limits.node_memory_bytes = self.memory.or(limits.node_memory_bytes);

        let Launch { url, data_dir, programs, image, engine: engines, .. } = self;
        if self.runtime == Some(RuntimeChoice::Process) && (image.is_some() || !engines.is_empty())
        {
            return Err(Failure::BadInput(anyhow!(
                "--image and --engine need Docker, not local processes"
            )));
        }
        let options = ServerOptions { url, data_dir, programs, image, engines };
        let mut setup =
            Setup::new(registry, &mut cells, &limits, options).map_err(Failure::BadInput)?;
        let provenance = provenance(setup.bundle.as_ref())?;
        let mut plan =
            run::new_plan(Vec::new(), self.label, limits, provenance).map_err(Failure::BadInput)?;
        (plan.job, plan.interleaved) = (self.job, self.interleaved);
        let root = self.output.unwrap_or_else(|| PathBuf::from("results").join(&plan.run));
        check_new(&root).map_err(Failure::BadInput)?;
        if self.dry_run {
            plan.cells = cells;
            return Ok(Launched { status: print_json(&plan)?, folder: None });
        }
        let key = Key::open(self.key.as_deref()).map_err(Failure::BadInput)?;

        let signals = Signals::listen()?;
        let placing = setup.place(&mut cells, self.runtime.unwrap_or(RuntimeChoice::Auto));
        match (run::graceful(&signals.stop, run::GRACE, placing).await, signals.exit_status()) {
            (Err(_), Some(status)) => return Ok(Launched { status, folder: None }),
            (placed, _) => placed?,
        }
        match signals.stop.run_until_cancelled(run::hazards(&setup, &cells)).await {
            Some(harmless) => harmless.map_err(Failure::BadInput)?,
            None => {
                return Ok(Launched { status: signals.exit_status().unwrap_or(1), folder: None });
            }
        }
        plan.cells = cells;
        let private = setup.options.url.as_ref().map(|_| Boundary::private_path(&root));
        let boundary = Boundary::new(private.clone(), setup.names());
        let folder = Folder::create(&root, key, &plan, boundary).map_err(Failure::BadInput)?;
        let (progress, changes) = Progress::new();
        let display = Display::start(progress.clone(), changes, folder.progress_path())?;
        let outcome = run::execute(&setup, &plan, folder, &progress, &signals.stop).await;
        drop(display);

        outcome.errors.iter().for_each(|error| tracing::error!("error: {error:#}"));
        let root_word = quoted(&root);
        print(&format!("\n{}", report::results(&outcome.cells)))?;
        if plan.interleaved && outcome.errors.is_empty() && signals.exit_status().is_none() {
            print(&paired(&root)?)?;
        }
        print(&format!("Results: {root_word}\nCheck them: dbassay verify {root_word}\n"))?;
        if let Some(private) = private.filter(|path| path.exists()) {
            print(&format!(
                "What the server said, unsigned and not for publishing: {}\n",
                quoted(&private)
            ))?;
        }
        let status = signals.exit_status().unwrap_or(outcome.failed().into());
        Ok(Launched {
            status,
            folder: Some(root).filter(|_| status <= 1 && outcome.errors.is_empty()),
        })
    }
}

/// Each target against the first, from the signed files.
fn paired(root: &Path) -> anyhow::Result<String> {
    let found = evidence::verify(root, None)?;
    let run = found.verified().context("the new run does not verify")?;
    let (entries, cells) = (analysis::entries(&[run])?, &run.plan.cells);
    let others = cells[1..].iter().take_while(|cell| cell.cell == cells[0].cell);
    let targets: Vec<_> = others.map(|cell| [cells[0].target.as_str(), &cell.target]).collect();
    Ok(report::paired(&analysis::pairs([&entries; 2], &targets, |_| true)))
}

pub fn check_new(output: &Path) -> anyhow::Result<()> {
    let is_new = output.symlink_metadata().is_err();
    ensure!(is_new, "{} exists already; give --output a new folder", output.display());
    let parent = std::path::absolute(output)?.ancestors().find_map(|path| path.canonicalize().ok());
    let is_signed = |folder: &&Path| {
        let has = |name| folder.join(name).exists();
        has("signer.pub") && (has("plan.json.sig") || has("cohort.json.sig"))
    };
    if let Some(signed) = parent.iter().flat_map(|parent| parent.ancestors()).find(is_signed) {
        bail!(
            "{} lies in {}, which would then no longer verify; give --output a folder elsewhere",
            output.display(),
            signed.display()
        );
    }
    Ok(())
}

fn runtime(text: &str) -> Result<RuntimeChoice, String> {
    let all = [
        ("auto", RuntimeChoice::Auto),
        ("docker", RuntimeChoice::Docker),
        ("process", RuntimeChoice::Process),
    ];
    lookup("runtime", text, &all, |choice| choice.0).map(|choice| choice.1)
}

/// As for Docker, M and G are powers of two, however they are spelt.
fn bytes(text: &str) -> Result<u64, String> {
    let text = text.trim().to_lowercase();
    let text = text.trim_end_matches('b').trim_end_matches('i');
    let scaled = |unit, shift: u32| {
        Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * f64::from(1 << shift))
    };
    scaled('m', 20)
        .or(scaled('g', 30))
        .map(|bytes| bytes as u64)
        .ok_or("a size looks like 512M or 4G".into())
}
