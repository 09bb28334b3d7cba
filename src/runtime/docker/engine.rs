//! The Docker engine: reaching it, giving it an image, and removing things by their labels.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, UdpSocket};
use std::path::PathBuf;
use std::sync::mpsc::Sender;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bollard::Docker;
use bollard::errors::Error;
use bollard::models::{Ipam, IpamConfig, NetworkCreateRequest};
use bollard::query_parameters::{
    EventsOptions, ImportImageOptions, InspectNetworkOptions, ListContainersOptions,
    ListNetworksOptions, ListVolumesOptions, RemoveContainerOptions, RemoveVolumeOptions,
};
use futures_util::future::{join_all, ready};
use futures_util::{StreamExt, TryStreamExt};
use tokio::time::timeout;
use tokio_util::io::ReaderStream;

use super::remote::{EngineUrl, REQUEST_SECONDS, Remote, by_socket};
use crate::image::Image;
use crate::model::Host;
use crate::runtime::names::random_hex;
use crate::runtime::owner::{Leftover, Liveness, Owner};

const OWNER: &str = "dbassay.owner";
const GROUP: &str = "dbassay.group";
/// After this, a separate host counts as cut off.
pub(super) const REMOTE_TIMEOUT: Duration = Duration::from_secs(15);

type Labels = HashMap<String, String>;

#[derive(Clone)]
pub struct Engine {
    pub(super) docker: Docker,
    pub(super) root: Option<PathBuf>,
    owner: Owner,
    pub(super) remote: Option<Remote>,
    /// Podman makes a network's bridge only for its first container.
    has_late_bridges: bool,
    pub host: Host,
    pub limits_memory: bool,
    pub limits_swap: bool,
    pub limits_cpus: bool,
}

impl EngineUrl {
    pub async fn connect(&self, number: usize) -> Result<Engine> {
        let engine = Engine::handshake(self.open(number)).await;
        engine.with_context(|| format!("engine {number} does not answer"))
    }
}

impl Engine {
    /// Connects to the socket that `DOCKER_HOST` names, or to the usual one.
    pub async fn connect() -> Result<Engine> {
        let host = std::env::var("DOCKER_HOST").ok().filter(|host| !host.is_empty());
        let host = host.unwrap_or("unix:///var/run/docker.sock".into());
        ensure!(host.starts_with("unix://"), "DOCKER_HOST does not name a local socket");
        let reach = async { Ok((by_socket(&host)?, None)) };
        Engine::handshake(reach)
            .await
            .with_context(|| format!("no Docker engine answers at {host}"))
    }

    async fn handshake(
        reach: impl Future<Output = Result<(Docker, Option<Remote>)>>,
    ) -> Result<Engine> {
        let handshake = async {
            let (docker, remote) = reach.await?;
            let docker = docker.negotiate_version().await?;
            anyhow::Ok((docker.info().await?, docker.version().await?, docker, remote))
        };
        let (info, about, docker, remote) = timeout(Duration::from_secs(30), handshake).await??;
        let is_podman = about.components.iter().flatten().any(|of| of.name.starts_with("Podman"));
        let is_rootless = info.security_options.iter().flatten().any(|of| of == "name=rootless");
        let product = if is_podman { "Podman" } else { "Docker" };
        let api = about.api_version.unwrap_or_default();
        let version = info.server_version.unwrap_or_default();
        let cgroups = info.cgroup_version.map(|v| format!(", cgroup v{v}")).unwrap_or_default();
        if let Some((remote, name)) = remote.as_ref().zip(info.name) {
            remote.url.host_name.get_or_init(|| name);
        }
        Ok(Engine {
            host: Host {
                transport: remote.as_ref().map_or("socket", |remote| remote.url.transport()).into(),
                engine: format!("{product} {version}, API {api}{cgroups}"),
                engine_id: info.id,
                operating_system: info.operating_system,
                kernel: info.kernel_version,
                logical_cpus: info.ncpu,
                memory_bytes: info.mem_total,
                ..Host::default()
            },
            docker,
            remote,
            has_late_bridges: is_podman && !is_rootless,
            root: info.docker_root_dir.map(PathBuf::from),
            owner: Owner::me()?,
            limits_memory: info.memory_limit == Some(true),
            limits_swap: info.swap_limit == Some(true),
            limits_cpus: info.cpu_set == Some(true),
        })
    }

    pub fn name(&self) -> String {
        self.remote.as_ref().map_or("Docker".into(), |remote| format!("engine {}", remote.number))
    }

    /// A request that a separate host must answer soon, since it may have been cut off.
    pub(super) async fn ask<T, E: Into<anyhow::Error>>(
        &self,
        request: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        let limit = if self.remote.is_some() {
            REMOTE_TIMEOUT
        } else {
            Duration::from_secs(REQUEST_SECONDS)
        };
        let answer = timeout(limit, request).await;
        answer.ok().with_context(|| format!("{} does not answer", self.name()))?.map_err(Into::into)
    }

    /// For work that may take long, and is given up only when the engine falls silent.
    async fn while_reachable<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let silence = async {
            loop {
                tokio::time::sleep(Duration::from_secs(1)).await;
                self.ask(self.docker.ping()).await?;
            }
        };
        tokio::select! {
            done = work => done,
            silent = silence => silent,
        }
    }

    /// Sends the name of each container of the group in which a process is killed for lack of memory.
    /// Its state would show that only once it has ended.
    pub(super) async fn report_memory_kills(self, group: String, names: Sender<String>) {
        let filters = [("event", "oom".to_owned()), ("label", format!("{GROUP}={group}"))];
        let filters = Some(filters.map(|(key, value)| (key.to_owned(), vec![value])).into());
        let options = EventsOptions { since: Some("1".into()), filters, ..Default::default() };
        let mut events = self.docker.events(Some(options));
        while let Some(Ok(event)) = events.next().await {
            if let Some(name) = event.actor.and_then(|actor| actor.attributes?.remove("name")) {
                let _ = names.send(name);
            }
        }
    }

    /// Takes the addresses of separate hosts and of their client out of a text that will be published.
    pub fn without_addresses<'a>(all: impl Iterator<Item = &'a Engine>, text: String) -> String {
        let known = all.filter_map(|engine| engine.remote.as_ref()?.addresses.get());
        let mut hidden: Vec<_> = known.flatten().collect();
        // The longest goes first, since another may be a part of it.
        hidden.sort_by_key(|(address, _)| std::cmp::Reverse(address.len()));
        hidden.iter().fold(text, |text, (address, name)| text.replace(address, name))
    }

    /// Of an image that the user has given the engine.
    pub async fn image_id(&self, reference: &str) -> Result<String> {
        let found = self.docker.inspect_image(reference).await.ok().and_then(|image| image.id);
        found.with_context(|| {
            format!("{} does not have the --image; pull or build it there first", self.name())
        })
    }

    /// Connects, and checks that this host is on the containers' networks. A published port would
    /// put a proxy into every measurement.
    pub async fn reachable() -> Result<Engine> {
        let engine = Engine::connect().await?;
        if !engine.has_late_bridges {
            let group = new_group();
            let network = engine.create_network(&group, None, true).await;
            let reached = network.and_then(|(_, gateway)| check_bridge(gateway));
            engine.remove_group(&group).await.and(reached)?;
        }
        Ok(engine)
    }

    pub(super) fn labels(&self, group: &str) -> Result<Option<Labels>> {
        let owner = serde_json::to_string(&self.owner)?;
        Ok(Some([(OWNER.into(), owner), (GROUP.into(), group.into())].into()))
    }

    /// Makes a bridge, with no route out if it is `internal`. Returns its subnet and gateway.
    pub(super) async fn create_network(
        &self,
        group: &str,
        subnet: Option<String>,
        internal: bool,
    ) -> Result<(String, Ipv4Addr)> {
        let config =
            subnet.map(|subnet| vec![IpamConfig { subnet: Some(subnet), ..Default::default() }]);
        let request = NetworkCreateRequest {
            name: group.into(),
            internal: Some(internal),
            ipam: config.map(|config| Ipam { config: Some(config), ..Default::default() }),
            labels: self.labels(group)?,
            ..Default::default()
        };
        self.ask(self.docker.create_network(request))
            .await
            .context("cannot make a Docker network")?;
        let network =
            self.ask(self.docker.inspect_network(group, None::<InspectNetworkOptions>)).await?;
        let ranges = network.ipam.and_then(|ipam| ipam.config).unwrap_or_default();
        let mut subnets = ranges.into_iter().filter_map(|range| range.subnet);
        let ipv4 = subnets.find_map(|subnet| gateway(&subnet).map(|gateway| (subnet, gateway)));
        ipv4.context("the Docker network has no IPv4 range")
    }

    /// Makes sure that the engine has exactly this image, and returns the engine's id for it.
    pub async fn load(&self, image: &Image) -> Result<String> {
        self.while_reachable(self.import(image)).await
    }

    async fn import(&self, image: &Image) -> Result<String> {
        if let Some(id) = self.find(image).await {
            return Ok(id);
        }
        let archive = tokio::fs::File::open(image.archive().await?).await?;
        tracing::info!("loading {} into {}", image.tag(), self.name());
        // A read error cuts the archive short, which the engine refuses.
        let chunks =
            ReaderStream::with_capacity(archive, 1 << 18).scan((), |(), chunk| ready(chunk.ok()));
        let options = ImportImageOptions { quiet: true, ..Default::default() };
        let replies = self.docker.import_image_stream(options, chunks, None);
        replies.try_collect::<Vec<_>>().await.context("Docker cannot load the image")?;
        self.find(image)
            .await
            .with_context(|| format!("Docker's {} is not the image that was loaded", image.tag()))
    }

    /// Engines know an image by the hash of its configuration or, with containerd's store, of its
    /// manifest. A tag proves nothing.
    async fn find(&self, image: &Image) -> Option<String> {
        for wanted in [&image.id, &image.digest] {
            let id = self.docker.inspect_image(wanted).await.ok().and_then(|found| found.id);
            if id.as_ref() == Some(wanted) {
                return id;
            }
        }
        None
    }

    pub(super) async fn remove_group(&self, group: &str) -> Result<()> {
        self.while_reachable(self.remove(|_, labels| labels[GROUP] == group)).await.map(drop)
    }

    pub(crate) async fn remove_orphans(&self) -> Result<Vec<Leftover>> {
        let mut spared = Vec::new();
        let is_dead = |what: &str, labels: &Labels| {
            let owner = labels.get(OWNER).and_then(|json| serde_json::from_str::<Owner>(json).ok());
            let liveness = owner.map_or(Liveness::Unseen, |owner| owner.liveness(&self.owner));
            spared.extend((liveness != Liveness::Dead).then(|| (what.to_owned(), liveness)));
            liveness == Liveness::Dead
        };
        let removed = self.remove(is_dead).await?;
        Ok([spared, removed].concat())
    }

    /// Removes the chosen containers, volumes and networks, going on after a failure.
    async fn remove(&self, mut chosen: impl FnMut(&str, &Labels) -> bool) -> Result<Vec<Leftover>> {
        // A label alone proves nothing: an image that was committed from a node passes it on.
        let mut chosen = |kind: &str, name: &str, labels: Option<&Labels>| {
            let is_ours =
                |labels: &&Labels| labels.get(GROUP).is_some_and(|of| name.starts_with(of));
            labels.filter(is_ours).is_some_and(|labels| chosen(&format!("{kind} {name}"), labels))
        };
        let docker = &self.docker;
        let filters = || Some([("label".into(), vec![OWNER.into()])].into());
        let options = ListContainersOptions { all: true, filters: filters(), ..Default::default() };
        let containers =
            settled(|| docker.list_containers(Some(options.clone()))).await?.into_iter();
        let names = containers.filter_map(|container| {
            let name = container.names?.pop()?.trim_start_matches('/').to_owned();
            chosen("container", &name, container.labels.as_ref()).then_some(name)
        });
        let mut outcomes = join_all(names.map(async |name| {
            // With the volumes that a user's image declares.
            let force = RemoveContainerOptions { force: true, v: true, ..Default::default() };
            (format!("container {name}"), docker.remove_container(&name, Some(force)).await)
        }))
        .await;
        let volumes = docker.list_volumes(Some(ListVolumesOptions { filters: filters() })).await?;
        let volumes = volumes.volumes.into_iter().flatten();
        for volume in volumes.filter(|volume| chosen("volume", &volume.name, Some(&volume.labels)))
        {
            let outcome = docker.remove_volume(&volume.name, None::<RemoveVolumeOptions>).await;
            outcomes.push((format!("volume {}", volume.name), outcome));
        }
        let networks =
            docker.list_networks(Some(ListNetworksOptions { filters: filters() })).await?;
        let names = networks.into_iter().filter_map(|network| {
            network.name.filter(|name| chosen("network", name, network.labels.as_ref()))
        });
        for name in names {
            outcomes.push((format!("network {name}"), docker.remove_network(&name).await));
        }
        let mut removed = Vec::new();
        let mut left = Vec::new();
        for (what, outcome) in outcomes {
            match outcome {
                Ok(()) => removed.push((what, Liveness::Dead)),
                Err(Error::DockerResponseServerError { status_code: 404, .. }) => {}
                Err(error) => left.push(format!("{what} ({error})")),
            }
        }
        if !left.is_empty() {
            bail!("cannot remove {}; try `dbassay clean` later", left.join(", "));
        }
        Ok(removed)
    }
}

/// Podman tells of passing states, such as `stopping`, that Docker's API does not have.
pub(super) async fn settled<T, F: Future<Output = Result<T, Error>>>(
    ask: impl Fn() -> F,
) -> Result<T, Error> {
    for _ in 0..300 {
        match ask().await {
            Err(Error::JsonDataError { message, .. }) if message.contains("unknown variant") => {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            answer => return answer,
        }
    }
    ask().await
}

/// The host's own address on a bridge.
pub(super) fn gateway(subnet: &str) -> Option<Ipv4Addr> {
    let base: Ipv4Addr = subnet.split_once('/')?.0.parse().ok()?;
    Some(Ipv4Addr::from_bits(base.to_bits().checked_add(1)?))
}

/// Fails unless this host is the gateway. Else the nodes' addresses could be a stranger's.
pub(super) fn check_bridge(gateway: Ipv4Addr) -> Result<()> {
    ensure!(
        our_address_towards(gateway) == Some(gateway.into()),
        "this engine's containers cannot be reached by their own addresses, as happens with \
         a rootless engine and Docker Desktop"
    );
    Ok(())
}

/// Connecting a UDP socket sends nothing, and shows which of our addresses the route starts from.
pub(super) fn our_address_towards(address: Ipv4Addr) -> Option<IpAddr> {
    let route = |socket: UdpSocket| socket.connect((address, 9)).and_then(|()| socket.local_addr());
    UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).and_then(route).ok().map(|from| from.ip())
}

pub(super) fn new_group() -> String {
    format!("dbassay-{}", random_hex::<6>())
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use bollard::models::ContainerStateStatusEnum as State;

    use super::*;

    #[tokio::test]
    async fn a_passing_state_is_waited_out_and_other_nonsense_is_not() {
        let state_after = async |first: &str| {
            let answer = Cell::new(first);
            let ask = || async {
                serde_json::from_str::<State>(answer.replace(r#""exited""#)).map_err(|error| {
                    Error::JsonDataError { message: error.to_string(), column: error.column() }
                })
            };
            settled(ask).await.ok()
        };
        assert_eq!(state_after(r#""configured""#).await, Some(State::EXITED));
        assert_eq!(state_after("7").await, None);
    }
}
