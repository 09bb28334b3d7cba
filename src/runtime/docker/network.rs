//! How containers reach each other, and how the client reaches them.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Context, Result, ensure};
use bollard::models::{
    ContainerCreateBody, EndpointIpamConfig, EndpointSettings, NetworkConnectRequest,
    NetworkDisconnectRequest, NetworkingConfig, PortBinding,
};
use futures_util::future::try_join_all;

use super::container::Container;
use super::engine::{Engine, check_bridge, our_address_towards};
use super::hosts::DockerHost;
use crate::runtime::names::random_hex;
use crate::runtime::node::{Network, Slot, node_name};

/// The first port at each address of a bridge. A node takes four.
const PORT: u16 = 7000;

#[derive(Clone, Copy, PartialEq)]
pub enum NetworkMode {
    /// One engine: each node has an address on a bridge with no route out.
    Bridge,
    /// The same with one address, which an idle container holds, so that any node can be killed.
    Shared,
    /// Separate engines: each node is on its host's own network.
    Host,
    /// The same behind published ports, since a host's own network is not ours to cut.
    Published,
}

pub fn holder(group: &str) -> String {
    format!("{group}-network")
}

impl NetworkMode {
    pub fn of(network: Network, nodes: usize, is_remote: bool) -> NetworkMode {
        match (network, is_remote) {
            (Network::Cuttable, true) => NetworkMode::Published,
            (_, true) => NetworkMode::Host,
            (Network::SharedLoopback, _) if nodes > 1 => NetworkMode::Shared,
            _ => NetworkMode::Bridge,
        }
    }

    /// Makes the networks, and finds each node its place.
    pub async fn assign(
        self,
        hosts: &[DockerHost],
        group: &str,
        count: usize,
    ) -> Result<Vec<Slot>> {
        let slot = |node: usize, address: Ipv4Addr, port: u16| Slot {
            name: node_name(node),
            address: (address, port).into(),
            listen: if self == NetworkMode::Published { Ipv4Addr::UNSPECIFIED } else { address }
                .into(),
            peer_port: port + 1,
            spare_ports: [port + 2, port + 3],
            folder: crate::image::DATA.into(),
        };
        if let NetworkMode::Bridge | NetworkMode::Shared = self {
            let first = fixed_network(&hosts[0].engine, group).await?.to_bits() + 1;
            let on_bridge = |node: usize| match self {
                NetworkMode::Shared => slot(node, first.into(), PORT + 4 * node as u16),
                _ => slot(node, (first + node as u32).into(), PORT),
            };
            return Ok((0..count).map(on_bridge).collect());
        }
        let addresses = try_join_all(hosts.iter().map(|host| host.address(group))).await?;
        for (node, DockerHost { engine, .. }) in hosts.iter().enumerate() {
            ensure!(!addresses[..node].contains(&addresses[node]), "two engines have one address");
            if let Some(remote) = &engine.remote {
                let client =
                    our_address_towards(addresses[node]).map(|ours| (ours, "client".into()));
                let both = [(addresses[node].into(), node_name(node))].into_iter().chain(client);
                let both = both.map(|(address, name): (IpAddr, _)| (address.to_string(), name));
                remote.addresses.get_or_init(|| both.collect());
            }
            if self == NetworkMode::Published {
                engine.create_network(group, None, false).await?;
            }
        }
        // Below the ports that the kernel hands out, and by chance apart from any other run's.
        let port = 20_000 + 4 * (u16::from_str_radix(&random_hex::<2>(), 16)? % 2500);
        Ok((0..addresses.len()).map(|node| slot(node, addresses[node], port)).collect())
    }

    /// Once the nodes run, and before anything is sent to them.
    pub fn check_reach(self, slots: &[Slot]) -> Result<()> {
        match (self, slots[0].address.ip()) {
            (NetworkMode::Bridge | NetworkMode::Shared, IpAddr::V4(first)) => {
                check_bridge(Ipv4Addr::from_bits(first.to_bits() - 1))
                    .context("use --runtime process")
            }
            _ => Ok(()),
        }
    }

    pub fn attach(self, body: &mut ContainerCreateBody, slot: &Slot, group: &str) {
        let host = body.host_config.get_or_insert_default();
        host.network_mode = Some(match self {
            NetworkMode::Bridge | NetworkMode::Published => group.into(),
            NetworkMode::Shared => format!("container:{}", holder(group)),
            NetworkMode::Host => "host".into(),
        });
        // Docker refuses a host name or an address for a container that joins another network namespace.
        if let NetworkMode::Shared | NetworkMode::Host = self {
            return;
        }
        body.hostname = Some(slot.name.clone());
        let endpoints_config = Some([(group.into(), self.endpoint(slot.address.ip()))].into());
        body.networking_config = Some(NetworkingConfig { endpoints_config });
        if self == NetworkMode::Published {
            let ports =
                || [slot.address.port(), slot.peer_port].into_iter().chain(slot.spare_ports);
            let binding = |port: u16| PortBinding {
                host_ip: Some(slot.address.ip().to_string()),
                host_port: Some(port.to_string()),
            };
            host.port_bindings = Some(
                ports().map(|port| (format!("{port}/tcp"), Some(vec![binding(port)]))).collect(),
            );
            body.exposed_ports =
                Some(ports().map(|port| (format!("{port}/tcp"), HashMap::new())).collect());
        }
    }

    fn endpoint(self, address: IpAddr) -> EndpointSettings {
        let fixed =
            EndpointIpamConfig { ipv4_address: Some(address.to_string()), ..Default::default() };
        EndpointSettings {
            ipam_config: (self == NetworkMode::Bridge).then_some(fixed),
            ..Default::default()
        }
    }

    pub async fn set_cut(
        self,
        node: Container<'_>,
        group: &str,
        slot: &Slot,
        cut: bool,
    ) -> Result<()> {
        let Container { engine, name } = node;
        if cut {
            let request = NetworkDisconnectRequest { container: Some(name), force: None };
            return engine.ask(engine.docker.disconnect_network(group, request)).await;
        }
        let endpoint_config = Some(self.endpoint(slot.address.ip()));
        let request = NetworkConnectRequest { container: Some(name), endpoint_config };
        engine.ask(engine.docker.connect_network(group, request)).await
    }
}

/// Docker gives fixed addresses only in a subnet that was asked for. So it first chooses a free
/// one, which another run may take in between. Returns the gateway.
async fn fixed_network(engine: &Engine, group: &str) -> Result<Ipv4Addr> {
    let mut tries = 0;
    loop {
        let (subnet, _) = engine.create_network(group, None, true).await?;
        engine.docker.remove_network(group).await?;
        match engine.create_network(group, Some(subnet), true).await {
            Err(_) if tries < 5 => tries += 1,
            made => return Ok(made?.1),
        }
    }
}
