//! What this machine offers a plan, settled before anything starts.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::env;
use std::mem::take;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::try_join_all;

use super::limits::Shares;
use super::programs::Programs;
use super::request::{Request, Rerun, RuntimeChoice};
use super::sources::{ServerOptions, Source, Sources};
use super::stock::stock_source;
use crate::database::{Endpoints, Registry, ask_for_gaps};
use crate::evidence::{Bundle, machine};
use crate::model::{FaultKind, Gap, Machine, Mode, PlannedCell};
use crate::runtime::{
    Disk, Engine, EngineUrl, Network, Scratch, cache_folder, cpus, default_data_folder,
};

pub struct Setup<'a> {
    pub registry: &'a Registry,
    pub bundle: Option<Bundle>,
    pub machine: Machine,
    pub shares: Shares,
    pub options: ServerOptions,
    pub sources: Sources,
    /// By target.
    pub programs: BTreeMap<String, Programs>,
    /// Those of the target files.
    pub target_folders: Vec<PathBuf>,
    /// Whether each message of a driver is tried before the first case.
    pub tries_messages: bool,
    pub rerun: Option<Rc<Rerun>>,
    /// The engines' id for the image of each target that has one.
    pub images: BTreeMap<String, String>,
    /// This host's, or one for each node. Empty without Docker.
    pub engines: Vec<Engine>,
    /// Why this machine makes no disk for a power cut, once that has been tried.
    no_disk: OnceCell<Option<String>>,
}

impl<'a> Setup<'a> {
    /// Fails only on bad input, and reaches no engine or server.
    pub fn new(
        registry: &'a Registry,
        Request { cells, limits, sources, tries_messages, rerun, .. }: &mut Request,
        options: ServerOptions,
    ) -> Result<Setup<'a>> {
        let machine = machine()?;
        let bundle = Bundle::current()?;
        if let Some(folder) = &options.data_dir {
            ensure!(folder.is_dir(), "--data-dir {} is not a folder", folder.display());
        }
        let most = cells.iter().map(|cell| cell.cell.nodes).max().unwrap_or(1);
        ensure!([0, most, 3].contains(&options.engines.len()), "give --engine once for each node");
        let has_nodes =
            |cell: &PlannedCell| registry.of(cell).is_ok_and(|found| found.topology().is_some());
        ensure!(
            options.engines.is_empty() || cells.iter().any(has_nodes),
            "an embedded database has no node for an --engine"
        );
        ensure!(
            options.engines.is_empty() || !cells.iter().any(PlannedCell::has_data),
            "your data would travel unencrypted to the host of an --engine; \
             run dbassay on that host, or give a --url with TLS"
        );
        let mut setup = Setup {
            registry,
            bundle,
            shares: Shares::of(limits, &cpus::cores()?, machine.memory_bytes)?,
            machine,
            sources: options.sources(cells, take(sources))?,
            options,
            programs: BTreeMap::new(),
            target_folders: Vec::new(),
            tries_messages: *tries_messages,
            rerun: rerun.clone(),
            images: BTreeMap::new(),
            engines: Vec::new(),
            no_disk: OnceCell::new(),
        };
        cells.iter_mut().try_for_each(|cell| setup.take_source(cell))?;
        Ok(setup)
    }

    /// Set where the target is a server of the user's.
    pub fn url(&self, target: &str) -> Option<Endpoints> {
        self.sources.get(target)?.url.clone().map(Endpoints::Url)
    }

    pub fn has_image(&self) -> bool {
        self.sources.values().any(|source| source.image.is_some())
    }

    /// A recorded plan names its build by hash, and must be given the same again.
    fn take_source(&mut self, cell: &mut PlannedCell) -> Result<()> {
        let database = self.registry.of(cell)?;
        if let Some(file) = database.driven() {
            self.target_folders.push(file.folder().into());
        }
        let source = self.sources.entry(cell.target.clone()).or_default();
        if *source == Source::default() && cell.gap.is_none() {
            *source = stock_source(database, self.bundle.as_ref())?;
            source.check(cell, !self.options.engines.is_empty())?;
        }
        let Source { url, programs, image, is_stock } = source.clone();
        if let Some(url) = url {
            return database.check_url(&url);
        }
        let Some(lock) = self.registry.lock_of(cell)? else {
            ensure!(
                programs.is_none() && image.is_none(),
                "{} is embedded, and has no server to replace",
                cell.database()
            );
            return Ok(());
        };
        if let Some(bundle) = self
            .bundle
            .as_ref()
            .filter(|_| cell.gap.is_none() && image.is_none() && lock.is_embedded())
        {
            bundle.image(&lock)?;
        }
        let Some(folder) = programs else { return Ok(()) };
        if !self.programs.contains_key(&cell.target) {
            let own = Programs::open(&folder, database)
                .with_context(|| format!("cannot use --programs {}", folder.display()))?;
            self.programs.insert(cell.target.clone(), own);
        }
        if is_stock {
            return Ok(());
        }
        let own = &self.programs[&cell.target];
        let tuning = cell.tuning.get_or_insert_default();
        ensure!(
            *tuning.programs_sha256.get_or_insert_with(|| own.sha256.clone()) == own.sha256,
            "--programs is not the build that the run used for {}",
            cell.target
        );
        tuning.programs_store_path.clone_from(&own.store_path);
        Ok(())
    }

    /// The user's names that a server's log or an error may hold, with what stands in for each.
    pub fn names(&self) -> Vec<(String, &'static str)> {
        let ServerOptions { data_dir, engines, .. } = &self.options;
        let own_host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let short_host = own_host.split('.').next().map(String::from);
        let hosts = engines.iter().flat_map(EngineUrl::names).chain(short_host).chain([own_host]);
        let mut users = ["USER", "LOGNAME", "SUDO_USER"].into_iter().flat_map(env::var);
        let user = users.find(|user| user != "root");
        let folders = [
            env::home_dir(),
            env::current_dir().ok(),
            cache_folder().ok(),
            env::var_os("TMPDIR").map(PathBuf::from),
            data_dir.clone(),
        ];
        let programs = self.sources.values().map(|source| source.programs.clone());
        let folders =
            folders.into_iter().chain(programs).flatten().chain(self.target_folders.clone());
        let folders = folders.flat_map(|path| [path.canonicalize(), std::path::absolute(path)]);
        let folders = folders.flatten().map(|path| (path.display().to_string(), "[folder]"));
        let hosts = hosts.filter(|host| host != "localhost").map(|host| (host, "[host]"));
        hosts.chain(user.map(|user| (user, "[user]"))).chain(folders).collect()
    }

    /// Gives each cell its runtime, and the gaps that follow from that.
    pub async fn place(&mut self, cells: &mut [PlannedCell], choice: RuntimeChoice) -> Result<()> {
        let mut for_servers = None;
        for cell in cells {
            let database = self.registry.of(cell)?;
            let url = self.url(&cell.target);
            if let Some(endpoints) = &url {
                ask_for_gaps(database, endpoints, cell).await?;
            }
            let shares_loopback =
                database.topology().is_some_and(|nodes| nodes.network() == Network::SharedLoopback);
            let barred = match cell.cell.is_replicated()
                && shares_loopback
                && !self.options.engines.is_empty()
            {
                true => Some("its nodes must share one network namespace, and so one host"),
                false => url
                    .as_ref()
                    .filter(|_| cell.cell.is_fault())
                    .map(|_| "a server that dbassay did not start is never killed"),
            };
            cell.gap = cell.gap.take().or(barred.map(Gap::unavailable));
            if cell.gap.is_some() {
                continue;
            }
            let mode = match (database.topology(), for_servers) {
                _ if url.is_some() => Mode::Url,
                (None, _) => Mode::Embedded,
                (Some(_), Some(mode)) => mode,
                (Some(_), None) => *for_servers.insert(self.choose(choice).await?),
            };
            cell.runtime = Some(mode);
            for case in cell.cases.iter_mut().filter(|case| case.gap.is_none()) {
                case.gap = match case.parameters.fault() {
                    Some(FaultKind::Partition) if mode == Mode::Process => {
                        Some(Gap::unavailable("only a container can be cut off; use Docker"))
                    }
                    Some(FaultKind::PowerCut) => self.no_power_cut(mode).map(Gap::unavailable),
                    _ => None,
                };
            }
            self.find_image(cell).await?;
        }
        Ok(())
    }

    /// Where scratch folders are made.
    pub fn data_parent(&self) -> PathBuf {
        self.options.data_dir.clone().unwrap_or_else(default_data_folder)
    }

    /// Why a database that runs in this way cannot lose power.
    pub fn no_power_cut(&self, mode: Mode) -> Option<&str> {
        match mode {
            Mode::Url => Some("a server that dbassay did not start never loses power"),
            Mode::Docker if !self.options.engines.is_empty() => {
                Some("a power cut needs the nodes on this host, without --engine")
            }
            _ => self.no_disk.get_or_init(|| try_disk(&self.data_parent()).err()).as_deref(),
        }
    }

    /// All engines must have the same, and so must a recorded plan.
    async fn find_image(&mut self, cell: &mut PlannedCell) -> Result<()> {
        let Some(Source { image: Some(reference), is_stock, .. }) = self.sources.get(&cell.target)
        else {
            return Ok(());
        };
        for engine in &self.engines {
            let id = engine.image_id(reference).await?;
            let recorded = cell.tuning.as_ref().and_then(|tuning| tuning.image_id.clone());
            let earlier =
                self.images.entry(cell.target.clone()).or_insert(recorded.unwrap_or(id.clone()));
            ensure!(
                *earlier == id,
                "the --image of {} is {id}, and should be {earlier}",
                engine.name()
            );
            if !is_stock {
                cell.tuning.get_or_insert_default().image_id = Some(id);
            }
        }
        Ok(())
    }

    async fn choose(&mut self, choice: RuntimeChoice) -> Result<Mode> {
        const VM: &str = "a bundle runs servers only in Docker; without it, use `nix run .#vm` with the same arguments";
        let engines = &self.options.engines;
        if !engines.is_empty() {
            self.engines =
                try_join_all((1..).zip(engines).map(|(number, url)| url.connect(number))).await?;
            return Ok(Mode::Docker);
        }
        // Any other build than Nix's is likely to need this host's libraries.
        let needs_host = self.bundle.is_none()
            && !self.has_image()
            && self.programs.values().any(|own| own.store_path.is_none());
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
            Err(error) if choice == RuntimeChoice::Auto && !self.has_image() => {
                tracing::info!("using local processes, because {error:#}");
                Ok(Mode::Process)
            }
            Err(error) => Err(error).context("cannot use Docker (the other ways to run are --runtime process, --url and `nix run .#vm`)"),
        }
    }
}

/// Root in a container may still be refused a mount.
fn try_disk(parent: &Path) -> Result<(), String> {
    Disk::requirements().map_err(|error| error.to_string())?;
    let tried = Scratch::new(parent).and_then(|scratch| {
        let made = Disk::new(scratch.path().join("trial")).map(drop);
        scratch.remove_files().and(made)
    });
    tried.map_err(|error| format!("no disk can be made for a power cut: {error:#}"))
}
