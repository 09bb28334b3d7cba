//! Nodes as local processes on loopback, for machines without Docker.

use std::cell::RefCell;
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use rustix::process::Signal;

use super::cpus::Pinned;
use super::node::{Network, Node, NodeLimits, Runtime, Slot, node_name};
use super::procfs::{Process, device_written_bytes};
use super::scratch::{Scratch, allocated_bytes, ended};
use crate::model::NodeUse;

/// Servers refuse to run as root, so root runs them as `nobody`.
const NOBODY: u32 = 65534;

pub struct Processes {
    scratch: RefCell<Scratch>,
    folder: PathBuf,
    /// The user's own, which come before the pinned ones.
    programs: Option<PathBuf>,
    nodes: Vec<Node>,
    cpus: Option<Vec<usize>>,
    running: RefCell<Vec<(Process, Child)>>,
}

impl Processes {
    /// The image's programs must be installed in the scratch folder before `start`.
    pub fn new(scratch: Scratch, programs: Option<PathBuf>) -> Processes {
        Processes {
            folder: scratch.path().into(),
            scratch: scratch.into(),
            programs,
            nodes: Vec::new(),
            cpus: None,
            running: RefCell::default(),
        }
    }

    /// The host's C library, on which the nodes run.
    pub fn libc() -> Option<String> {
        let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
    }

    fn log_path(&self, node: usize) -> PathBuf {
        self.folder.join(node_name(node) + ".log")
    }

    fn root(&self, node: usize) -> Process {
        self.running.borrow()[node].0
    }

    fn launch(&self, index: usize) -> Result<(Process, Child)> {
        let _inherited = self.cpus.as_deref().map(Pinned::to).transpose()?;
        let child = self.spawn(index, &self.nodes[index]).with_context(|| {
            format!(
                "cannot start a node in {}. The folder must allow running programs, and under \
                 root the user `nobody` must be able to enter it; choose another with --data-dir",
                self.folder.display()
            )
        })?;
        let process = Process::with_id(child.id() as i32).context("cannot read /proc")?;
        self.scratch.borrow_mut().track(process, self.nodes[index].quit)?;
        Ok((process, child))
    }

    fn spawn(&self, index: usize, node: &Node) -> Result<Child> {
        let user = rustix::process::geteuid().is_root().then_some(NOBODY);
        let folder = self.folder.join(node_name(index));
        fs::create_dir_all(&folder)?;
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o700))?;
        for (name, content) in &node.files {
            let file = folder.join(name);
            fs::write(&file, content)?;
            fs::set_permissions(&file, fs::Permissions::from_mode(0o600))?;
            chown(file, user, user)?;
        }
        chown(&folder, user, user)?;
        let pinned = self.folder.join(crate::image::TREE).join("bin");
        let path: Vec<&PathBuf> = self.programs.iter().chain([&pinned]).collect();
        let log =
            File::options().create(true).append(true).mode(0o600).open(self.log_path(index))?;
        let program = path.iter().map(|bin| bin.join(node.program)).find(|file| file.is_file());
        let mut command = Command::new(program.context("its program is missing")?);
        command.args(&node.arguments).current_dir(&folder);
        command.env_clear().env("PATH", std::env::join_paths(path)?).env("HOME", &folder);
        command.envs(node.environment.clone());
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        // Ctrl-C in a terminal must reach the runner alone.
        command.process_group(0);
        if let Some(user) = user {
            command.uid(user).gid(user);
        }
        Ok(command.spawn()?)
    }
}

#[async_trait(?Send)]
impl Runtime for Processes {
    async fn assign(&mut self, count: usize, _: Network) -> Result<Vec<Slot>> {
        // All are held at once, so that they differ.
        let free = (0..4 * count).map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
        let free = free.collect::<Result<Vec<_>, _>>()?;
        let slot = |(node, ports): (usize, &[TcpListener])| {
            let port = |index: usize| ports[index].local_addr().map(|address| address.port());
            let address = ports[0].local_addr()?;
            Ok(Slot {
                name: node_name(node),
                address,
                listen: address.ip(),
                peer_port: port(1)?,
                spare_ports: [port(2)?, port(3)?],
                folder: self.folder.join(node_name(node)),
            })
        };
        free.chunks(4).enumerate().map(slot).collect()
    }

    async fn start(&mut self, nodes: &[Node], limits: &NodeLimits) -> Result<()> {
        self.nodes = nodes.into();
        self.cpus = limits.cpus.clone();
        for index in 0..nodes.len() {
            let started = self.launch(index)?;
            self.running.get_mut().push(started);
        }
        Ok(())
    }

    async fn set_frozen(&self, node: usize, frozen: bool) -> Result<()> {
        let root = self.root(node);
        let signal = if frozen { Signal::STOP } else { Signal::CONT };
        // The root goes first, so that it starts no child after the tree is listed.
        root.signal(signal);
        root.tree().into_iter().for_each(|process| process.signal(signal));
        Ok(())
    }

    async fn kill(&self, node: usize) -> Result<()> {
        // Frozen first, so that none sees another die and shuts down in good order.
        self.set_frozen(node, true).await?;
        let tree = self.root(node).tree();
        tree.iter().for_each(|process| process.signal(Signal::KILL));
        ensure!(ended(&tree, Duration::from_secs(30)).await, "a node's process cannot be ended");
        Ok(self.running.borrow_mut()[node].1.wait().map(drop)?)
    }

    async fn restart(&self, node: usize) -> Result<()> {
        let started = self.launch(node)?;
        self.running.borrow_mut()[node] = started;
        Ok(())
    }

    async fn ended(&self, node: usize) -> Result<Option<String>> {
        Ok(self.running.borrow_mut()[node].1.try_wait()?.map(|status| status.to_string()))
    }

    async fn sample(&self, node: usize, with_memory: bool) -> Result<NodeUse> {
        let root = self.root(node);
        let device = device_written_bytes(&self.folder);
        Ok(tokio::task::spawn_blocking(move || root.usage(node_name(node), with_memory, device))
            .await?)
    }

    async fn log(&self, node: usize) -> Result<String> {
        Ok(super::log::of_file(&self.log_path(node))?)
    }

    async fn stored_bytes(&self, node: usize) -> Result<u64> {
        Ok(allocated_bytes(&self.folder.join(node_name(node))))
    }

    fn data_folder(&self) -> Option<PathBuf> {
        Some(self.folder.clone())
    }

    async fn remove(&mut self) -> Result<()> {
        self.scratch.get_mut().remove().await?;
        for (_, mut child) in self.running.take() {
            child.wait()?;
        }
        Ok(())
    }
}
