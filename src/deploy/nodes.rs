//! Gets a database's programs, makes a runtime for them and starts its nodes.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use walkdir::WalkDir;

use super::context::RunContext;
use super::deployment::{Deployment, Needs, explain};
use crate::database::{Endpoints, Settings, Topology};
use crate::image::{Cache, Image, Lock, TREE};
use crate::model::{CellRecord, FaultKind, Mode, PlannedCell, Sizing};
use crate::runtime::{
    self, ContainerOptions, Engine, Network, NodeLimits, Processes, Scratch, random_hex,
};

impl Deployment {
    pub(super) async fn prepare(
        &mut self,
        run: &RunContext<'_>,
        cell: &PlannedCell,
        topology: &dyn Topology,
        needs: Needs,
        record: &mut CellRecord,
    ) -> Result<()> {
        let setup = run.setup;
        let parent = &run.setup.data_parent();
        let image_id = setup.images.get(&cell.target);
        let programs = setup.programs.get(&cell.target);
        self.check_build(run, cell)?;
        let lock = setup.registry.lock_of(cell)?.context("it has no lock")?;
        let cache = Cache::under(&runtime::cache_folder()?);
        record.provenance.lock_sha256 = image_id.is_none().then(|| lock.sha256.clone());
        if record.runtime != Some(Mode::Docker) {
            record.network_path = Some("loopback".into());
            record.runtime_version = Processes::libc();
            let limits = ["limits.node_memory_bytes", "limits.node_swap_bytes"];
            explain(record, &limits, "not enforced: local processes have no memory limit");
            let scratch = Scratch::new(parent)?;
            let work = scratch.path().to_owned();
            self.runtime =
                Some(Box::new(Processes::new(scratch, programs.map(|own| own.bin.clone()))));
            self.make_disks(&work, needs, cell.cell.nodes)?;
            cache.install(&lock, &work, None).await?;
            // Not the folders: a server may keep a cache beside its programs.
            for entry in WalkDir::new(work.join(TREE)) {
                let entry = entry?;
                if entry.file_type().is_file() {
                    self.installed.add(entry.path());
                }
            }
            return Ok(());
        }
        let engines = &setup.engines[..record.cell.nodes.min(setup.engines.len())];
        describe(run, engines, topology, record);
        let mut loaded = Vec::new();
        match image_id {
            Some(id) => {
                record.provenance.image_digest = Some(id.clone());
                loaded.extend(engines.iter().map(|engine| (engine.clone(), id.clone())));
            }
            None => {
                let image = self.image(run, &lock, &cache, record).await?;
                for engine in engines {
                    loaded.push((engine.clone(), engine.load(&image).await?));
                }
            }
        }
        // Kept here until the runtime has it, so that a failure removes it.
        let folder = self.scratch.insert(Scratch::new(parent)?).path().to_owned();
        self.make_disks(&folder, needs, cell.cell.nodes)?;
        let options = ContainerOptions {
            bound: setup.options.data_dir.is_some(),
            devices: self.disks.iter().map(|disk| disk.device.clone()).collect(),
            foreign: image_id.is_some(),
            programs: programs.map(|own| [own.mount.clone(), own.bin.clone()]),
        };
        self.runtime =
            self.scratch.take().map(|scratch| runtime::containers(loaded, scratch, options));
        Ok(())
    }

    /// Fails if the nodes' programs are no longer those whose hash is signed. An image is run by its hash.
    pub fn check_build(&self, run: &RunContext<'_>, cell: &PlannedCell) -> Result<()> {
        let name = |path: &Path| path.file_name().unwrap_or_default().display().to_string();
        if let Some(path) = self.installed.changed(&[]) {
            bail!("the installed programs changed during the run, at {}", name(path));
        }
        let own = [run.output.clone(), run.setup.data_parent()].map(|path| path.canonicalize());
        let own: Vec<_> = own.into_iter().flatten().collect();
        let file = run.setup.registry.of(cell)?.driven();
        if let Some(path) = file.and_then(|file| file.stamps().changed(&own)) {
            bail!(
                "{} changed during the run, so the target file's hashes are not of what ran",
                name(path)
            );
        }
        let programs = run.setup.programs.get(&cell.target);
        if let Some(path) = programs.and_then(|programs| programs.stamps.changed(&own)) {
            bail!(
                "--programs changed during the run, at {}, so its hash is not of what ran",
                name(path)
            );
        }
        Ok(())
    }

    async fn image(
        &mut self,
        run: &RunContext<'_>,
        lock: &Lock,
        cache: &Cache,
        record: &mut CellRecord,
    ) -> Result<Image> {
        // No bundle has the image of a target file.
        let bundle = run.setup.bundle.as_ref().filter(|_| lock.is_embedded());
        let image = match bundle {
            Some(bundle) => bundle.image(lock)?,
            None => {
                let work = self.scratch.insert(Scratch::new(&runtime::cache_folder()?)?);
                let image = cache.image(lock, work.path()).await?;
                work.remove().await?;
                image
            }
        };
        let provenance = &mut record.provenance;
        ensure!(
            *provenance.image_digest.get_or_insert_with(|| image.digest.clone()) == image.digest,
            "the image changed between two turns"
        );
        if let Some((paths, hashes)) =
            bundle.and(provenance.store_paths.as_mut()).zip(provenance.content_hashes.as_mut())
        {
            paths.image = Some(image.folder.display().to_string());
            hashes.image = Some(image.archive_sha256.clone());
        }
        Ok(image)
    }

    pub(super) async fn start_nodes(
        &mut self,
        run: &RunContext<'_>,
        topology: &dyn Topology,
        needs: Needs,
        record: &mut CellRecord,
    ) -> Result<Endpoints> {
        let setup = run.setup;
        let runtime = self.runtime.as_mut().context("no runtime")?;
        let shares = &setup.shares;
        let is_remote = !setup.options.engines.is_empty();
        let can_pin = !is_remote && setup.engines.iter().all(|engine| engine.limits_cpus);
        record.limits.server_cpus =
            shares.cpus.clone().filter(|_| can_pin).map(|(_, servers)| servers);
        if record.limits.server_cpus.is_none() {
            let reason = match is_remote {
                true => "each node has all CPUs of its own host",
                false => "not enforced: there is one core, or the engine has no CPU sets",
            };
            explain(record, &["limits.server_cpus"], reason);
        }
        let settings = record.tuning.clone().unwrap_or_default().settings;
        record.sizing =
            overlay(topology.sizing(shares.node_memory_bytes, needs.clients), &settings);
        let cuts = needs.fault == Some(FaultKind::Partition);
        let network = if cuts { Network::Cuttable } else { topology.network() };
        let slots = runtime.assign(record.cell.nodes, network).await?;
        let password = random_hex::<16>();
        self.memory_kills_seen.set(runtime::memory_kills().filter(|_| !is_remote));
        let limits = NodeLimits {
            cpus: record.limits.server_cpus.clone(),
            memory_bytes: shares.node_memory_bytes,
        };
        runtime.start(&topology.nodes(&slots, &password, &record.sizing), &limits).await?;
        self.nodes = slots.len();
        Ok(Endpoints::Nodes { slots, password, settings, under_fault: needs.fault.is_some() })
    }
}

/// Records what the engines can enforce, and what lies between client and server.
fn describe(
    run: &RunContext,
    engines: &[Engine],
    topology: &dyn Topology,
    record: &mut CellRecord,
) {
    let path = match topology.network() {
        _ if !run.setup.options.engines.is_empty() => {
            "the hosts' own networks; for a partition, their published ports"
        }
        Network::SharedLoopback if record.cell.is_replicated() => {
            "an internal Docker bridge to one network namespace, in which the nodes talk over loopback"
        }
        _ => "an internal Docker bridge, straight to each container's address",
    };
    record.network_path = Some(path.into());
    record.runtime_version = engines.first().map(|engine| engine.host.engine.clone());
    let memory = engines.iter().all(|engine| engine.limits_memory);
    let swap = memory && engines.iter().all(|engine| engine.limits_swap);
    record.limits.node_memory_bytes = memory.then_some(run.setup.shares.node_memory_bytes);
    record.limits.node_swap_bytes = swap.then_some(0);
    if !swap {
        explain(record, &["limits.node_swap_bytes"], "not enforced: the engine cannot limit swap");
    }
    if !memory {
        explain(
            record,
            &["limits.node_memory_bytes"],
            "not enforced: the engine cannot limit memory",
        );
    }
}

/// The user's settings take the place of ours.
fn overlay(mut sizing: Vec<Sizing>, settings: &Settings) -> Vec<Sizing> {
    sizing.retain(|ours| !settings.keys().any(|name| name.eq_ignore_ascii_case(&ours.setting)));
    let theirs = |(setting, value)| Sizing { setting, value, source: "--set".into() };
    sizing.into_iter().chain(settings.clone().into_iter().map(theirs)).collect()
}
