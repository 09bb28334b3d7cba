//! What a node is, and what every runtime does with one.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use anyhow::Result;
use async_trait::async_trait;
use rustix::process::Signal;

use crate::model::{Host, NodeUse};

/// The place that a runtime has assigned to a node.
#[derive(Clone, Debug)]
pub struct Slot {
    pub name: String,
    /// Where the client and the other nodes reach the node.
    pub address: SocketAddr,
    /// What it must listen on, at the same port. Only behind published ports is that another.
    pub listen: IpAddr,
    /// A second port, for a database whose nodes talk to each other apart from their clients.
    pub peer_port: u16,
    /// For whatever else a database listens for.
    pub spare_ports: [u16; 2],
    /// The node's own folder, as the node sees it.
    pub folder: PathBuf,
}

/// How a database's nodes must be connected.
#[derive(Clone, Copy, PartialEq)]
pub enum Network {
    /// Each has an address of its own, where the runtime can give one.
    Apart,
    /// They reach each other's peer ports on 127.0.0.1.
    SharedLoopback,
    /// Apart, and so that one can be cut off.
    Cuttable,
}

/// What to run in a slot. It starts in an empty, writable folder of its own, with the image's
/// programs on its PATH.
#[derive(Clone)]
pub struct Node {
    pub program: &'static str,
    pub arguments: Vec<String>,
    pub environment: Vec<(String, String)>,
    /// Names and contents. Only the node's user can read them.
    pub files: Vec<(&'static str, String)>,
    /// Makes the program release what it holds of the host and end at once.
    pub quit: Signal,
}

impl Node {
    pub fn new(
        program: &'static str,
        arguments: Vec<String>,
        files: Vec<(&'static str, String)>,
    ) -> Node {
        Node { program, arguments, environment: Vec::new(), files, quit: Signal::KILL }
    }
}

/// The limits that nodes get, as far as a runtime can enforce them.
#[derive(Clone)]
pub struct NodeLimits {
    pub cpus: Option<Vec<usize>>,
    pub memory_bytes: u64,
}

pub struct ContainerOptions {
    /// Whether the volumes are folders in the scratch folder, as `--data-dir` asks.
    pub bound: bool,
    /// Each node's disk, which is mounted at its folder in the scratch folder. Mostly there are none.
    pub devices: Vec<PathBuf>,
    /// Whether the image is the user's, and so knows neither our user nor our folder.
    pub foreign: bool,
    /// A folder to mount, and the one in it whose programs come first.
    pub programs: Option<[PathBuf; 2]>,
}

/// The nodes of one cell. Nodes are numbered like the slots.
#[async_trait(?Send)]
pub trait Runtime {
    /// Finds a place for each node. Whatever is made from here on, `remove` takes away.
    async fn assign(&mut self, count: usize, network: Network) -> Result<Vec<Slot>>;
    async fn start(&mut self, nodes: &[Node], limits: &NodeLimits) -> Result<()>;
    async fn set_frozen(&self, node: usize, frozen: bool) -> Result<()>;
    /// SIGKILL to all of the node's processes. Returns when they are gone.
    async fn kill(&self, node: usize) -> Result<()>;
    /// Starts a killed node again, on its data.
    async fn restart(&self, node: usize) -> Result<()>;
    /// Cuts a node off from the others and from the client, or connects it again.
    async fn set_cut(&self, _node: usize, _cut: bool) -> Result<()> {
        anyhow::bail!("only a container can be cut off")
    }
    /// Empty unless the nodes have hosts of their own. They must be listening.
    async fn hosts(&self) -> Vec<Host> {
        Vec::new()
    }
    /// How the node ended, if it has.
    async fn ended(&self, node: usize) -> Result<Option<String>>;
    /// The nodes that were seen to lose a process for lack of memory, since this was last asked.
    fn take_memory_kills(&self) -> Vec<usize> {
        Vec::new()
    }
    /// Its memory may be left out unless `with_memory`, since that can take long to read.
    async fn sample(&self, node: usize, with_memory: bool) -> Result<NodeUse>;
    /// What the files in the node's folder take on the disk.
    async fn stored_bytes(&self, node: usize) -> Result<u64>;
    /// Of a long log, the start and the end, with a mark between them.
    async fn log(&self, node: usize) -> Result<String>;
    /// `/proc/mounts` as a container on each engine sees it. Its data is at `image::DATA`.
    async fn mounts(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
    /// A folder that the runner can write to, on the filesystem of the nodes' data.
    fn data_folder(&self) -> Option<PathBuf>;
    async fn remove(&mut self) -> Result<()>;
}

pub fn node_name(node: usize) -> String {
    format!("n{}", node + 1)
}
