//! What `run`, `versus` and `reproduce` share: where and how a plan runs, and running it.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::Args;

use super::results::Format;
use super::{Failure, print_exact, print_json};
use crate::analysis::Answer;
use crate::database::Registry;
use crate::evidence::{Boundary, Folder, ForeignText, Key, provenance};
use crate::measure::Progress;
use crate::model::{CaseResult, CellRecord, FlushChoice, lookup};
use crate::plan::{
    Request, RunId, RuntimeChoice, ServerOptions, Setup, check_flush_control, check_hazards,
    check_label, flush_choice, refuse_gaps,
};
use crate::report::{self, Display};
use crate::run;
use crate::runtime::{GRACE, Signals, cpus, graceful};

/// The name keeps clap from taking the list for a repeated option.
type CpuList = Vec<usize>;

#[derive(Args, Default)]
#[command(next_help_heading = "Where and how")]
pub struct Launch {
    /// auto, docker or process. auto is Docker where its containers can be reached
    #[arg(long, value_parser = runtime)]
    runtime: Option<RuntimeChoice>,
    #[command(flatten)]
    pub servers: ServerOptions,
    /// The run's folder, which must not exist [default: results/<run id>]
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// The client's CPUs, such as 0-1 [default: a quarter of the cores]
    #[arg(long, value_name = "LIST", value_parser = cpus::parse)]
    client_cpus: Option<CpuList>,
    /// The CPUs that the nodes share [default: the other cores]
    #[arg(long, value_name = "LIST", value_parser = cpus::parse, conflicts_with = "engines")]
    server_cpus: Option<CpuList>,
    /// Each node's memory, such as 512M [default: 4G where it fits]
    #[arg(long, value_name = "SIZE", value_parser = bytes)]
    memory: Option<u64>,
    /// auto, on or off: first cut the power of servers like these, to test their flushes. It needs
    /// root. auto does so where it can, except at smoke
    #[arg(long, value_name = "WHEN", value_parser = flush_choice)]
    pub flush_control: Option<FlushChoice>,
    /// An OpenSSH Ed25519 key to sign with [default: one made on first use]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// A note to keep with the run
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    /// The commit or version of the database under test, which names the run in a history
    #[arg(long, value_name = "TEXT")]
    revision: Option<String>,
    /// Check the options and print the plan, starting nothing
    #[arg(long)]
    dry_run: bool,
    /// For the VM's launcher: check the options, and print what the run needs of this host
    #[arg(long, hide = true)]
    list_inputs: bool,
}

#[derive(Default)]
pub struct Launched {
    pub status: u8,
    /// What the thresholds of `versus` make of it.
    pub gate: u8,
    /// Absent unless the run went to its end.
    pub folder: Option<PathBuf>,
    /// With what the servers said, which the signed files may withhold.
    pub cells: Vec<(CellRecord, Vec<CaseResult>)>,
}

impl Launched {
    fn early(status: u8) -> Launched {
        Launched { status, ..Launched::default() }
    }
}

impl Launch {
    pub fn new(runtime: Option<RuntimeChoice>, servers: ServerOptions, output: PathBuf) -> Launch {
        Launch { runtime, servers, output: Some(output), ..Launch::default() }
    }

    /// The request's limits and flush control apply where no option says otherwise.
    pub async fn run(
        self,
        mut request: Request,
        registry: &Registry,
        format: &Format,
    ) -> Result<Launched, Failure> {
        let revision = self.revision.map(|text| text.trim().to_owned()).or(request.revision.take());
        request.revision = revision.filter(|text| !text.is_empty());
        request.label = self.label;
        for (option, text) in [("--label", &request.label), ("--revision", &request.revision)] {
            check_label(option, text.as_deref().unwrap_or_default()).map_err(Failure::BadInput)?;
        }
        request.check_size().map_err(Failure::BadInput)?;
        request.flush_control = self.flush_control.unwrap_or(request.flush_control);
        let has_server_cpus = self.server_cpus.is_some();
        let limits = &mut request.limits;
        if self.client_cpus.is_some() || self.server_cpus.is_some() {
            limits.client_cpus = self.client_cpus;
            limits.server_cpus = self.server_cpus;
        }
        limits.node_memory_bytes = self.memory.or(limits.node_memory_bytes);

        let for_own_servers = [
            ("--runtime", self.runtime.is_some()),
            ("--data-dir", self.servers.data_dir.is_some()),
            ("--server-cpus", has_server_cpus),
            ("--memory", self.memory.is_some()),
        ];
        let mut setup =
            Setup::new(registry, &mut request, self.servers).map_err(Failure::BadInput)?;
        let runtime = self.runtime.unwrap_or(request.runtime);
        check_placing(&setup, &request, runtime, for_own_servers).map_err(Failure::BadInput)?;
        let provenance = provenance(setup.bundle.as_ref())?;
        let id = RunId::now();
        let root = self.output.unwrap_or_else(|| PathBuf::from("results").join(&id.name));
        check_new(&root).map_err(Failure::BadInput)?;
        let is_versus = request.versus.is_some();
        // What a server of the user's can do is known only once it has been asked.
        let pinned =
            request.cells.iter().filter(|cell| is_versus && setup.url(&cell.target).is_none());
        refuse_gaps(pinned).map_err(Failure::BadInput)?;
        if self.list_inputs {
            return Ok(Launched::early(print_exact(&inputs(&setup, &request, format)?)?));
        }
        if self.dry_run {
            return Ok(Launched::early(print_json(&request.into_plan(id, provenance))?));
        }
        let key = Key::open(self.key.as_deref()).map_err(Failure::BadInput)?;

        let signals = Signals::listen()?;
        let placing = setup.place(&mut request.cells, runtime);
        match (graceful(&signals.stop, GRACE, placing).await, signals.exit_status()) {
            (Err(_), Some(status)) => return Ok(Launched::early(status)),
            (placed, _) => placed?,
        }
        refuse_gaps(request.cells.iter().filter(|_| is_versus)).map_err(Failure::BadInput)?;
        let plan = request.into_plan(id, provenance);
        check_flush_control(&setup, &plan).map_err(Failure::BadInput)?;
        match signals.stop.run_until_cancelled(check_hazards(&setup, &plan.cells)).await {
            Some(harmless) => harmless.map_err(Failure::BadInput)?,
            None => {
                return Ok(Launched::early(signals.exit_status().unwrap_or(1)));
            }
        }
        let has_url = setup.sources.values().any(|source| source.url.is_some());
        let private = Boundary::private_path(&root);
        let foreign = match (plan.has_data(), has_url) {
            (true, _) => ForeignText::Dropped,
            (false, true) => ForeignText::SetAside(private.clone()),
            (false, false) => ForeignText::Signed,
        };
        let boundary = Boundary::new(foreign, setup.names());
        let folder = Folder::create(&root, key, &plan, boundary).map_err(Failure::BadInput)?;
        let (progress, changes) = Progress::new();
        let display = Display::start(progress.clone(), changes, folder.progress_path())?;
        let watcher = |round, answer: &Answer| tracing::info!("{}", report::round(round, answer));
        let outcome = run::execute(&setup, &plan, folder, &progress, &signals.stop, &watcher).await;
        drop(display);

        outcome.errors.iter().for_each(|error| tracing::error!("error: {error:#}"));
        let gate = format.show(
            &plan,
            &outcome,
            &root,
            Some(&*private).filter(|path| has_url && path.exists()),
        )?;
        let status = signals.exit_status().unwrap_or(outcome.failed().into());
        Ok(Launched {
            status,
            gate,
            folder: Some(root).filter(|_| status <= 1 && outcome.errors.is_empty()),
            cells: outcome.cells,
        })
    }
}

/// Refuses an option about servers that the run does not have.
fn check_placing(
    setup: &Setup,
    request: &Request,
    runtime: RuntimeChoice,
    for_own_servers: [(&str, bool); 4],
) -> anyhow::Result<()> {
    let starts_any = request.cells.iter().any(|cell| setup.url(&cell.target).is_none());
    for (option, is_given) in for_own_servers {
        ensure!(starts_any || !is_given, "--url cannot be used with {option}");
    }
    ensure!(
        request.flush_control != FlushChoice::On
            || request.cells.iter().all(|cell| setup.url(&cell.target).is_none()),
        "--flush-control on cannot be used with a URL: a server that dbassay did not start never loses power"
    );
    let needs_docker = setup.has_image() || !setup.options.engines.is_empty();
    ensure!(
        runtime != RuntimeChoice::Process || !needs_docker,
        "an image and --engine need Docker, not local processes"
    );
    Ok(())
}

/// Kinds and paths, each ended by a NUL. A URL and an image have only their kind.
fn inputs(setup: &Setup, request: &Request, format: &Format) -> anyhow::Result<String> {
    let mut all = Vec::from_iter(request.files.iter().map(|file| ("file", file.as_path())));
    all.extend(format.file().map(|file| ("markdown", file)));
    all.extend(setup.target_folders.iter().map(|folder| ("target", folder.as_path())));
    for source in setup.sources.values() {
        all.extend(source.programs.as_deref().map(|folder| ("programs", folder)));
        all.extend(source.url.iter().map(|_| ("url", Path::new("/"))));
        all.extend(source.image.iter().map(|_| ("image", Path::new("/"))));
    }
    all.extend(setup.options.engines.iter().map(|_| ("engine", Path::new("/"))));
    let line = |(kind, path)| {
        // Without a last slash.
        let path: PathBuf = std::path::absolute(path)?.components().collect();
        Ok(format!("{kind}\0{}\0", path.to_str().context("a path is not UTF-8")?))
    };
    all.into_iter().map(line).collect()
}

pub fn check_new(output: &Path) -> anyhow::Result<()> {
    let is_new = output.symlink_metadata().is_err();
    ensure!(is_new, "{} exists already; give --output a new folder", output.display());
    let parent = std::path::absolute(output)?.ancestors().find_map(|path| path.canonicalize().ok());
    let is_signed = |folder: &&Path| {
        let has = |name| folder.join(name).exists();
        has("signer.pub")
            && ["plan.json.sig", "cohort.json.sig", "site.json.sig"].into_iter().any(has)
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

pub fn runtime(text: &str) -> Result<RuntimeChoice, String> {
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
