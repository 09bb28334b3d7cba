//! An engine's host. Of a separate one, more is learnt by running a few lines of bash on its network.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bollard::models::{
    ContainerCreateBody, HealthConfig, HostConfig, HostConfigLogConfig, ResourcesUlimits,
};
use bollard::query_parameters::{ListNetworksOptions, WaitContainerOptions};
use futures_util::StreamExt;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use super::container::Container;
use super::engine::{Engine, REMOTE_TIMEOUT, gateway};
use crate::model::Host;
use crate::runtime::names::random_hex;
use crate::runtime::node::Slot;

/// Engines give from 1,024, too few for a thousand clients, to a billion. One that runs in a
/// container may not be allowed many more than this.
const OPEN_FILES: i64 = 16_384;
const HANDSHAKES: usize = 5;
/// Arguments: a name, an address and a port, again and again.
const TIME_HANDSHAKES: &str = r#"
while (($#)); do
  began=$EPOCHREALTIME
  exec 3<>"/dev/tcp/$2/$3" && echo "$1 $began $EPOCHREALTIME" && exec 3>&-
  shift 3
done"#;

/// An engine, with its id for the image.
pub struct DockerHost {
    pub engine: Engine,
    pub image: String,
}

impl DockerHost {
    /// What all our containers share, whatever the image would do by itself.
    pub fn plain(&self, program: &str, group: &str) -> Result<ContainerCreateBody> {
        Ok(ContainerCreateBody {
            image: Some(self.image.clone()),
            entrypoint: Some(vec![program.into()]),
            healthcheck: Some(HealthConfig {
                test: Some(vec!["NONE".into()]),
                ..Default::default()
            }),
            labels: self.engine.labels(group)?,
            host_config: Some(self.plain_host()),
            ..Default::default()
        })
    }

    pub fn plain_host(&self) -> HostConfig {
        // An engine's own limit would drop the start of a log without a mark.
        let config = Some([("max-size".into(), "1000g".into())].into());
        HostConfig {
            ulimits: Some(vec![ResourcesUlimits {
                name: Some("nofile".into()),
                soft: Some(OPEN_FILES),
                hard: Some(OPEN_FILES),
            }]),
            cap_drop: Some(vec!["ALL".into()]),
            log_config: Some(HostConfigLogConfig { typ: Some("json-file".into()), config }),
            ..Default::default()
        }
    }

    /// Its container goes with the rest of the group.
    async fn run(&self, group: &str, script: &str, arguments: Vec<String>) -> Result<String> {
        let name = format!("{group}-{}", random_hex::<3>());
        let container = Container { engine: &self.engine, name };
        let host_config = HostConfig { network_mode: Some("host".into()), ..self.plain_host() };
        let body = ContainerCreateBody {
            cmd: Some([vec!["-c".into(), script.into(), "bash".into()], arguments].concat()),
            host_config: Some(host_config),
            ..self.plain("bash", group)?
        };
        container.create(body).await?;
        container.start().await?;
        let mut ends =
            self.engine.docker.wait_container(&container.name, None::<WaitContainerOptions>);
        // What it printed counts, however it ended.
        let _ = timeout(REMOTE_TIMEOUT, ends.next()).await;
        container.log().await
    }

    /// The host's own address, at which its node will listen.
    pub(super) async fn address(&self, group: &str) -> Result<Ipv4Addr> {
        let remote = self.engine.remote.as_ref().context("the engine is this host's")?;
        let trie = self.run(group, r#"echo "$(</proc/net/fib_trie)""#, Vec::new()).await?;
        let mut own = local_addresses(&trie);
        let engine = self.engine.name();
        if let Some(address) = remote.url.address {
            ensure!(own.contains(&address), "the host of {engine} does not have the ?address");
            return Ok(address);
        }
        let named =
            lookup_host((remote.url.host().unwrap_or("0.0.0.0"), 0)).await.into_iter().flatten();
        let named: Vec<IpAddr> = named.map(|found| found.ip()).collect();
        let networks =
            self.engine.ask(self.engine.docker.list_networks(None::<ListNetworksOptions>)).await?;
        let ranges = networks.into_iter().filter_map(|network| network.ipam?.config).flatten();
        let bridges: Vec<_> = ranges.filter_map(|range| gateway(&range.subnet?)).collect();
        own.retain(|address| !address.is_loopback() && !bridges.contains(address));
        let count = own.len();
        let found =
            own.into_iter().find(|address| count == 1 || named.contains(&(*address).into()));
        found.with_context(|| {
            format!("the host of {engine} has {count} addresses; add ?address=IPV4 to its URL")
        })
    }

    pub(super) async fn describe(&self, group: &str, own: &Slot, all: &[Slot]) -> Host {
        let peers = || all.iter().filter(|slot| slot.name != own.name);
        let words = |slot: &Slot| {
            [slot.name.clone(), slot.address.ip().to_string(), slot.address.port().to_string()]
        };
        let arguments = peers().flat_map(|slot| vec![words(slot); HANDSHAKES]).flatten().collect();
        let printed = self.run(group, TIME_HANDSHAKES, arguments).await.unwrap_or_default();
        let quickest = |name: &str| {
            let times =
                printed.lines().filter_map(|line| line.strip_prefix(name)?.trim().split_once(' '));
            let us = |time: &str| time.replace(['.', ','], "").parse::<u64>().ok();
            times.filter_map(|(began, ended)| us(ended)?.checked_sub(us(began)?)).min()
        };
        let mut round_trip_us: BTreeMap<_, _> =
            peers().map(|slot| (slot.name.clone(), quickest(&slot.name))).collect();
        let mut from_client = Vec::new();
        for _ in 0..HANDSHAKES {
            from_client.extend(handshake(own.address).await.map(|time| time.as_micros() as u64));
        }
        round_trip_us.insert("client".into(), from_client.into_iter().min());
        Host { node: own.name.clone(), round_trip_us, ..self.engine.host.clone() }
    }
}

/// How long a host takes to accept or refuse a connection, if it does either.
pub async fn handshake(address: SocketAddr) -> Option<Duration> {
    let began = Instant::now();
    let error = timeout(REMOTE_TIMEOUT, TcpStream::connect(address)).await.ok()?.err();
    error
        .is_none_or(|error| error.kind() == std::io::ErrorKind::ConnectionRefused)
        .then(|| began.elapsed())
}

/// In the kernel's routing trie, each of them is followed by a line that says `/32 host LOCAL`.
fn local_addresses(trie: &str) -> BTreeSet<Ipv4Addr> {
    let mut leaf = None;
    let mut found = BTreeSet::new();
    for line in trie.lines().map(str::trim) {
        match line.strip_prefix("|-- ") {
            Some(address) => leaf = address.parse::<Ipv4Addr>().ok(),
            None => found.extend(leaf.filter(|_| line == "/32 host LOCAL")),
        }
    }
    found
}
