//! What this machine offers a plan, settled before anything starts.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use futures_util::future::try_join_all;

use super::limits::Shares;
use super::programs::Programs;
use crate::database::{Endpoints, Registry, ask_for_gaps};
use crate::evidence::{Bundle, machine};
use crate::image::Lock;
use crate::model::{FaultKind, Gap, LimitOptions, Machine, Mode, PlannedCell};
use crate::runtime::{Engine, EngineUrl, Network, cache_folder, cpus};

#[derive(Clone, Copy, PartialEq)]
pub enum RuntimeChoice {
    Auto,
    Docker,
    Process,
}

/// Where the servers come from and where they run, as the user said it.
#[derive(Args)]
pub struct ServerOptions {
    /// Measure a server that is already running
    #[arg(long, conflicts_with_all = ["runtime", "data_dir", "server_cpus", "memory"])]
    pub url: Option<String>,
    /// Run your own build of the server, from this folder or its bin
    #[arg(long, value_name = "DIR", conflicts_with_all = ["url", "image", "engines"])]
    pub programs: Option<PathBuf>,
    /// Run your own image of the server, which Docker must have
    #[arg(long, value_name = "REF", conflicts_with = "url")]
    pub image: Option<String>,
    /// A Docker engine for one node: unix://, tcp:// with TLS, or ssh://. Give it for each node
    #[arg(long = "engine", value_name = "URL", conflicts_with_all = ["url", "data_dir", "server_cpus"])]
    pub engines: Vec<EngineUrl>,
    /// Keep the databases' files under this folder [default: Docker volumes, or /var/tmp]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
}

pub struct Setup<'a> {
    pub registry: &'a Registry,
    pub bundle: Option<Bundle>,
    pub machine: Machine,
    pub shares: Shares,
    pub options: ServerOptions,
    pub programs: Option<Programs>,
    /// This host's, or one for each node. Empty without Docker.
    pub engines: Vec<Engine>,
}

impl<'a> Setup<'a> {
    /// Fails only on bad input, and reaches no engine or server.
    pub fn new(
        registry: &'a Registry,
        cells: &mut [PlannedCell],
        limits: &LimitOptions,
        options: ServerOptions,
    ) -> Result<Setup<'a>> {
        let machine = machine()?;
        let bundle = Bundle::current()?;
        if let Some(folder) = &options.data_dir {
            ensure!(folder.is_dir(), "--data-dir {} is not a folder", folder.display());
        }
        let most = cells.iter().map(|cell| cell.cell.nodes).max().unwrap_or(1);
        ensure!([0, most, 3].contains(&options.engines.len()), "give --engine once for each node");
        let has_nodes = |cell: &PlannedCell| {
            registry.named(cell.database()).is_ok_and(|found| found.topology().is_some())
        };
        ensure!(
            options.engines.is_empty() || cells.iter().any(has_nodes),
            "an embedded database has no node for an --engine"
        );
        for cell in cells.iter() {
            let database = registry.named(cell.database())?;
            if let Some(url) = &options.url {
                ensure!(
                    cell.target == cells[0].target,
                    "--url is one server, so name one --target"
                );
                ensure!(
                    cell.tuning.is_none(),
                    "dbassay never changes a server that it did not start"
                );
                database.check_url(url)?;
            } else if let Some((bundle, topology)) = bundle.as_ref().zip(database.topology())
                && cell.gap.is_none()
                && (options.image.is_none() || cell.is_baseline())
            {
                bundle.image(&Lock::named(topology.image())?)?;
            }
        }
        let shares = Shares::of(limits, &cpus::cores()?, machine.memory_bytes)?;
        let mut setup = Setup {
            registry,
            bundle,
            machine,
            shares,
            options,
            programs: None,
            engines: Vec::new(),
        };
        setup.take_own_build(cells)?;
        Ok(setup)
    }

    /// A recorded plan names its build by hash, and must be given the same again.
    fn take_own_build(&mut self, cells: &mut [PlannedCell]) -> Result<()> {
        let ServerOptions { programs, image, .. } = &self.options;
        let cells: Vec<_> = cells.iter_mut().filter(|cell| !cell.is_baseline()).collect();
        let Some(first) = cells.first() else { return Ok(()) };
        let database = self.registry.named(first.database())?;
        let recorded = || cells.iter().filter_map(|cell| cell.tuning.as_ref());
        let hashes: Vec<_> = recorded().filter_map(|own| own.programs_sha256.clone()).collect();
        ensure!(
            hashes.is_empty() || programs.is_some(),
            "the run used its publisher's build; name it with --programs"
        );
        ensure!(
            recorded().all(|own| own.image_id.is_none()) || image.is_some(),
            "the run used its publisher's image; name it with --image"
        );
        if programs.is_some() || image.is_some() {
            ensure!(
                cells.iter().all(|cell| cell.target == first.target),
                "a build is of one database, so name one --target"
            );
            ensure!(
                database.topology().is_some(),
                "{} is embedded, and has no server to replace",
                first.target
            );
        }
        let Some(folder) = programs else { return Ok(()) };
        let own = Programs::open(folder, database)
            .with_context(|| format!("cannot use --programs {}", folder.display()))?;
        ensure!(
            hashes.iter().all(|hash| *hash == own.sha256),
            "--programs is not the build that the run used"
        );
        for tuning in cells.into_iter().map(|cell| cell.tuning.get_or_insert_default()) {
            tuning.programs_sha256 = Some(own.sha256.clone());
            tuning.programs_store_path = own.store_path.clone();
        }
        self.programs = Some(own);
        Ok(())
    }

    /// The user's names that a server's log or an error may hold, with what stands in for each.
    pub fn names(&self) -> Vec<(String, &'static str)> {
        let ServerOptions { data_dir, programs, engines, .. } = &self.options;
        let own_host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let short_host = own_host.split('.').next().map(String::from);
        let hosts = engines.iter().flat_map(EngineUrl::names).chain(short_host).chain([own_host]);
        let user = env::var("USER").or(env::var("LOGNAME")).ok().filter(|user| user != "root");
        let folders = [
            env::home_dir(),
            env::current_dir().ok(),
            cache_folder().ok(),
            env::var_os("TMPDIR").map(PathBuf::from),
            data_dir.clone(),
            programs.clone(),
        ];
        let folders = folders.into_iter().flatten();
        let folders = folders.flat_map(|path| [path.canonicalize(), std::path::absolute(path)]);
        let folders = folders.flatten().map(|path| (path.display().to_string(), "[folder]"));
        let hosts = hosts.filter(|host| host != "localhost").map(|host| (host, "[host]"));
        hosts.chain(user.map(|user| (user, "[user]"))).chain(folders).collect()
    }

    /// Gives each cell its runtime, and the gaps that follow from that.
    pub async fn place(&mut self, cells: &mut [PlannedCell], choice: RuntimeChoice) -> Result<()> {
        let mut for_servers = self.options.url.is_some().then_some(Mode::Url);
        for cell in cells {
            let database = self.registry.named(cell.database())?;
            if let Some(endpoints) = self.options.url.clone().map(Endpoints::Url) {
                ask_for_gaps(database, &endpoints, cell).await?;
            }
            let shares_loopback =
                database.topology().is_some_and(|nodes| nodes.network() == Network::SharedLoopback);
            let barred = match cell.cell.is_replicated()
                && shares_loopback
                && !self.options.engines.is_empty()
            {
                true => Some("its nodes must share one network namespace, and so one host"),
                false => self
                    .options
                    .url
                    .as_ref()
                    .filter(|_| cell.cell.is_fault())
                    .map(|_| "a server that dbassay did not start is never killed"),
            };
            cell.gap = cell.gap.take().or(barred.map(Gap::unavailable));
            if cell.gap.is_some() {
                continue;
            }
            let mode = match (database.topology(), for_servers) {
                (_, Some(Mode::Url)) => Mode::Url,
                (None, _) => Mode::Embedded,
                (Some(_), Some(mode)) => mode,
                (Some(_), None) => *for_servers.insert(self.choose(choice).await?),
            };
            cell.runtime = Some(mode);
            for case in cell.cases.iter_mut().filter(|case| {
                case.parameters.fault() == Some(FaultKind::Partition) && mode == Mode::Process
            }) {
                case.gap
                    .get_or_insert(Gap::unavailable("only a container can be cut off; use Docker"));
            }
            if let Some(reference) = self.options.image.as_ref().filter(|_| !cell.is_baseline()) {
                for engine in &self.engines {
                    let id = engine.image_id(reference).await?;
                    let earlier =
                        cell.tuning.get_or_insert_default().image_id.get_or_insert(id.clone());
                    ensure!(
                        *earlier == id,
                        "the --image of {} is {id}, and should be {earlier}",
                        engine.name()
                    );
                }
            }
        }
        Ok(())
    }

    async fn choose(&mut self, choice: RuntimeChoice) -> Result<Mode> {
        const VM: &str = "a bundle runs servers only in Docker; without it, use `nix run .#vm` with the same arguments";
        let ServerOptions { image, engines, .. } = &self.options;
        if !engines.is_empty() {
            self.engines =
                try_join_all((1..).zip(engines).map(|(number, url)| url.connect(number))).await?;
            return Ok(Mode::Docker);
        }
        // Any other build than Nix's is likely to need this host's libraries.
        let needs_host = self.bundle.is_none()
            && self.programs.as_ref().is_some_and(|own| own.store_path.is_none());
        if choice == RuntimeChoice::Process || choice == RuntimeChoice::Auto && needs_host {
            ensure!(self.bundle.is_none(), VM);
            return Ok(Mode::Process);
        }
        match Engine::reachable().await {
            Ok(engine) => {
                self.engines.push(engine);
                Ok(Mode::Docker)
            }
            Err(error) if self.bundle.is_some() => bail!("{error:#}; {VM}"),
            Err(error) if choice == RuntimeChoice::Auto && image.is_none() => {
                tracing::info!("using local processes, because {error:#}");
                Ok(Mode::Process)
            }
            Err(error) => Err(error).context("cannot use Docker (the other ways to run are --runtime process, --url and `nix run .#vm`)"),
        }
    }
}
