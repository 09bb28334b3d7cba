//! One cell's containers, each with its data on a volume.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use bollard::models::{ContainerCreateBody, HostConfig, VolumeCreateOptions};
use bollard::query_parameters::UploadToContainerOptions;
use futures_util::future::{join_all, try_join_all};
use tar::EntryType;
use tokio_util::task::AbortOnDropHandle;

use super::container::Container;
use super::engine::{Engine, new_group};
use super::hosts::{DockerHost, handshake};
use super::network::{NetworkMode, holder};
use crate::image::{self, DATA, PREFIX, USER_ID};
use crate::model::{Host, NodeUse};
use crate::runtime::cpus;
use crate::runtime::disk::unmount_disks;
use crate::runtime::node::{ContainerOptions, Network, Node, NodeLimits, Runtime, Slot, node_name};
use crate::runtime::procfs::device_written_bytes;
use crate::runtime::scratch::Scratch;

/// Docker's 64 MiB is too little for parallel index builds. Only what is used counts as memory.
const SHARED_MEMORY_BYTES: i64 = 1 << 30;

struct Containers {
    /// One for all nodes, or one for each.
    hosts: Vec<DockerHost>,
    group: String,
    scratch: Scratch,
    options: ContainerOptions,
    network: NetworkMode,
    slots: Vec<Slot>,
    first_volume: Option<PathBuf>,
    /// The names of containers, from a listener at each engine.
    memory_kills: Receiver<String>,
    _listeners: Vec<AbortOnDropHandle<()>>,
}

/// `loaded` is each engine with its id for the image.
pub fn containers(
    loaded: Vec<(Engine, String)>,
    scratch: Scratch,
    options: ContainerOptions,
) -> Box<dyn Runtime> {
    let group = new_group();
    let (names, memory_kills) = mpsc::channel();
    let listen = |(engine, _): &(Engine, String)| {
        let listener = engine.clone().report_memory_kills(group.clone(), names.clone());
        AbortOnDropHandle::new(tokio::spawn(listener))
    };
    Box::new(Containers {
        memory_kills,
        _listeners: loaded.iter().map(listen).collect(),
        hosts: loaded.into_iter().map(|(engine, image)| DockerHost { engine, image }).collect(),
        group,
        scratch,
        options,
        network: NetworkMode::Bridge,
        slots: Vec::new(),
        first_volume: None,
    })
}

impl Containers {
    fn host(&self, node: usize) -> &DockerHost {
        &self.hosts[node % self.hosts.len()]
    }

    fn container(&self, node: usize) -> Container<'_> {
        let name = format!("{}-{}", self.group, node_name(node));
        Container { engine: &self.host(node).engine, name }
    }

    fn is_remote(&self) -> bool {
        self.hosts[0].engine.remote.is_some()
    }

    /// The runner must be able to remove what nodes write into its own folders.
    fn user(&self) -> u32 {
        let me = rustix::process::geteuid();
        if self.options.bound && !me.is_root() { me.as_raw() } else { USER_ID }
    }

    async fn create_volume(&self, node: usize) -> Result<PathBuf> {
        let Container { engine, name } = self.container(node);
        let mut options = HashMap::new();
        let folder = self.scratch.path().join(node_name(node));
        let source = match self.options.devices.get(node) {
            // The engine may not see our mounts. Its own of the device shares our filesystem.
            Some(device) => Some(("ext4", "nodev,nosuid,noinit_itable", device)),
            None => self.options.bound.then_some(("none", "bind", &folder)),
        };
        if let Some((kind, flags, device)) = source {
            fs::create_dir_all(&folder)?;
            fs::set_permissions(&folder, fs::Permissions::from_mode(0o700))?;
            chown(&folder, Some(self.user()), None)?;
            let mount = [("type", kind), ("o", flags), ("device", &device.to_string_lossy())];
            options.extend(mount.map(|(key, value)| (key.to_owned(), value.to_owned())));
        }
        let volume = VolumeCreateOptions {
            name: Some(name),
            driver_opts: Some(options),
            labels: engine.labels(&self.group)?,
            ..Default::default()
        };
        Ok(engine.ask(engine.docker.create_volume(volume)).await?.mountpoint.into())
    }

    fn describe(
        &self,
        index: usize,
        node: &Node,
        limits: &NodeLimits,
    ) -> Result<ContainerCreateBody> {
        let host = self.host(index);
        let Container { engine, name } = self.container(index);
        let ContainerOptions { bound, devices, foreign, programs } = &self.options;
        let memory = Some(limits.memory_bytes as i64).filter(|_| engine.limits_memory);
        // Docker would otherwise give the volume the owner and the content of the image's folder.
        let copy = if *bound || *foreign || !devices.is_empty() { ":nocopy" } else { "" };
        let mounted = programs.iter().map(|[root, _]| format!("{0}:{0}:ro", root.display()));
        let host_config = HostConfig {
            binds: Some(mounted.chain([format!("{name}:{DATA}{copy}")]).collect()),
            cpuset_cpus: limits.cpus.as_deref().map(cpus::list),
            memory,
            // The limit on memory and swap together: equal, so there is no swap.
            memory_swap: memory.filter(|_| engine.limits_swap),
            shm_size: Some(SHARED_MEMORY_BYTES),
            ..host.plain_host()
        };
        let path = programs.iter().map(|[_, bin]| format!("PATH={}:{PREFIX}/bin", bin.display()));
        let variables = node.environment.iter().map(|(name, value)| format!("{name}={value}"));
        let mut body = ContainerCreateBody {
            user: Some(format!("{0}:{0}", self.user())),
            working_dir: Some(DATA.into()),
            env: Some(path.chain(variables).collect()),
            cmd: Some(node.arguments.clone()),
            host_config: Some(host_config),
            ..host.plain(node.program, &self.group)?
        };
        self.network.attach(&mut body, &self.slots[index], &self.group);
        Ok(body)
    }

    /// A name that ends in a slash is a folder's.
    async fn upload(
        &self,
        node: usize,
        folder: &str,
        mode: u32,
        files: &[(&str, String)],
    ) -> Result<()> {
        let mut archive = tar::Builder::new(Vec::new());
        for (name, content) in files {
            let kind = if name.ends_with('/') { EntryType::Directory } else { EntryType::Regular };
            let mut header = image::tar_header(kind, mode, self.user(), content.len() as u64);
            archive.append_data(&mut header, name, content.as_bytes())?;
        }
        let options = UploadToContainerOptions { path: folder.into(), ..Default::default() };
        let body = bollard::body_full(archive.into_inner()?.into());
        let Container { engine, name } = self.container(node);
        engine.ask(engine.docker.upload_to_container(&name, Some(options), body)).await
    }

    async fn start_one(&self, index: usize, node: &Node, limits: &NodeLimits) -> Result<PathBuf> {
        let volume = self.create_volume(index).await?;
        self.container(index).create(self.describe(index, node, limits)?).await?;
        if self.options.foreign {
            self.upload(index, "/", 0o700, &[(&format!("{}/", &DATA[1..]), String::new())]).await?;
        }
        self.upload(index, DATA, 0o600, &node.files).await?;
        if self.options.foreign || self.user() != USER_ID {
            self.upload(index, "/etc", 0o644, &[("passwd", image::passwd(self.user()))]).await?;
        }
        self.restart(index).await.map(|()| volume)
    }
}

#[async_trait(?Send)]
impl Runtime for Containers {
    async fn assign(&mut self, count: usize, network: Network) -> Result<Vec<Slot>> {
        self.network = NetworkMode::of(network, count, self.is_remote());
        self.slots = self.network.assign(&self.hosts, &self.group, count).await?;
        Ok(self.slots.clone())
    }

    async fn start(&mut self, nodes: &[Node], limits: &NodeLimits) -> Result<()> {
        if self.network == NetworkMode::Shared {
            let host = self.host(0);
            let holder = Container { engine: &host.engine, name: holder(&self.group) };
            let mut body = ContainerCreateBody {
                cmd: Some(vec!["infinity".into()]),
                ..host.plain("sleep", &self.group)?
            };
            NetworkMode::Bridge.attach(&mut body, &self.slots[0], &self.group);
            holder.create(body).await?;
            holder.start().await?;
        }
        for (index, node) in nodes.iter().enumerate() {
            let volume = self.start_one(index, node, limits).await;
            let volume =
                volume.with_context(|| format!("Docker cannot start node {}", node_name(index)))?;
            self.first_volume.get_or_insert(volume);
        }
        self.network.check_reach(&self.slots)
    }

    async fn set_frozen(&self, node: usize, frozen: bool) -> Result<()> {
        let Container { engine, name } = self.container(node);
        match frozen {
            true => engine.ask(engine.docker.pause_container(&name)).await,
            false => engine.ask(engine.docker.unpause_container(&name)).await,
        }
    }

    async fn kill(&self, node: usize) -> Result<()> {
        self.container(node).kill().await
    }

    async fn restart(&self, node: usize) -> Result<()> {
        self.container(node).start().await
    }

    async fn set_cut(&self, node: usize, cut: bool) -> Result<()> {
        self.network.set_cut(self.container(node), &self.group, &self.slots[node], cut).await
    }

    async fn hosts(&self) -> Vec<Host> {
        let mut hosts = Vec::new();
        // One at a time, so that they do not slow each other.
        for (host, slot) in self.hosts.iter().zip(&self.slots).filter(|_| self.is_remote()) {
            hosts.push(host.describe(&self.group, slot, &self.slots).await);
        }
        hosts
    }

    async fn ended(&self, node: usize) -> Result<Option<String>> {
        let container = self.container(node);
        let state = container.state().await?;
        let address = self.slots[node].address;
        // Its engine may answer by another way than the node's.
        if self.is_remote() && handshake(address).await.is_none() {
            let engine = container.engine.name();
            bail!("the host of {engine} cannot be reached at port {}", address.port());
        }
        let memory = if state.oom_killed == Some(true) { ", out of memory" } else { "" };
        let how = || format!("exit status: {}{memory}", state.exit_code.unwrap_or_default());
        Ok((state.running != Some(true)).then(how))
    }

    fn take_memory_kills(&self) -> Vec<usize> {
        let names: Vec<String> = self.memory_kills.try_iter().collect();
        (0..self.slots.len()).filter(|node| names.contains(&self.container(*node).name)).collect()
    }

    async fn sample(&self, node: usize, with_memory: bool) -> Result<NodeUse> {
        let device = self.data_folder().and_then(|folder| device_written_bytes(&folder));
        self.container(node).usage(node_name(node), with_memory, device).await
    }

    async fn log(&self, node: usize) -> Result<String> {
        let engines = self.hosts.iter().map(|host| &host.engine);
        Ok(Engine::without_addresses(engines, self.container(node).log().await?))
    }

    async fn mounts(&self) -> Result<Vec<String>> {
        let read = async |node| self.container(node).output(&["cat", "/proc/mounts"]).await;
        try_join_all((0..self.hosts.len()).map(read)).await
    }

    async fn stored_bytes(&self, node: usize) -> Result<u64> {
        let printed = self.container(node).output(&["du", "-sk", DATA]).await?;
        Ok(printed.split_whitespace().next().unwrap_or_default().parse::<u64>()? * 1024)
    }

    fn data_folder(&self) -> Option<PathBuf> {
        let scratch = self.scratch.path();
        let bound = self.options.bound;
        let device = |path: &std::path::Path| fs::metadata(path).ok().map(|found| found.dev());
        // Only root can enter the volumes, but anyone can see which disk holds them.
        let volume = self.first_volume.clone().filter(|volume| !bound && device(volume).is_some());
        let beside =
            bound || self.hosts[0].engine.root.as_deref().and_then(device) == device(scratch);
        volume.or(beside.then(|| scratch.into())).filter(|_| !self.is_remote())
    }

    async fn remove(&mut self) -> Result<()> {
        // First, since an engine may hang. It has mounts of its own, and an error comes again below.
        let _ = unmount_disks(self.scratch.path());
        let removals = self.hosts.iter().map(|host| host.engine.remove_group(&self.group));
        let mut left = Vec::new();
        for (node, removed) in join_all(removals).await.into_iter().enumerate() {
            let Container { engine, name } = self.container(node);
            left.extend(removed.err().map(|error| match engine.remote {
                Some(_) => format!(
                    "the container and the volume {name} may be left on {} ({error:#}); \
                     `dbassay clean --engine URL` removes them",
                    engine.name()
                ),
                None => format!("{error:#}"),
            }));
        }
        left.extend(self.scratch.remove().await.err().map(|error| format!("{error:#}")));
        if left.is_empty() { Ok(()) } else { bail!(left.join("; ")) }
    }
}
