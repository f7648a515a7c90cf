//! The ports of each kind of cluster, and the listeners that follow from them.

use std::net::{Ipv4Addr, SocketAddrV4};

use ipnet::Ipv4Net;

use crate::name::{ClusterName, MachineName};

/// One of a cluster's two addresses, and with it the machines behind.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Front {
    Api,
    Ingress,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Probe {
    /// The service's port takes a connection.
    Tcp,
    /// On the service's port. The certificate is not verified.
    Https {
        path: &'static str,
    },
    Http {
        port: u16,
        path: &'static str,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Service {
    pub name: &'static str,
    pub front: Front,
    /// The same on the backends.
    pub port: u16,
    pub probe: Probe,
    /// A client's address decides its backend.
    pub is_sticky: bool,
    /// Only for clients on the cluster's networks.
    pub is_internal: bool,
}

const API: Service = Service {
    name: "api",
    front: Front::Api,
    port: 6443,
    // /healthz and the port itself stay good while a server that is shutting down asks to be left out.
    probe: Probe::Https { path: "/readyz" },
    is_sticky: false,
    is_internal: false,
};

const fn ingress(name: &'static str, port: u16, probe: Probe, is_sticky: bool) -> Service {
    Service { name, front: Front::Ingress, port, probe, is_sticky, is_internal: false }
}

pub const KUBEADM: &[Service] =
    &[API, ingress("http", 80, Probe::Tcp, false), ingress("https", 443, Probe::Tcp, false)];

const ROUTER: Probe = Probe::Http { port: 1936, path: "/healthz/ready" };

pub const OPENSHIFT: &[Service] = &[
    API,
    // It hands out Ignition, with the cluster's secrets, to whoever asks.
    Service { name: "machine-config", port: 22623, probe: Probe::Https { path: "/healthz" }, is_internal: true, ..API },
    ingress("http", 80, ROUTER, true),
    ingress("https", 443, ROUTER, true),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Duty {
    /// Stands in for the control planes until one is up.
    Bootstrap,
    ControlPlane,
    Worker,
}

#[derive(Debug, Clone)]
pub struct Member {
    pub machine: MachineName,
    pub duty: Duty,
    pub address: Option<Ipv4Addr>,
}

/// What a cluster has of each [`Front`].
#[derive(Debug, Clone, Copy)]
pub struct Fronts {
    pub api: Option<Ipv4Addr>,
    pub ingress: Option<Ipv4Addr>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Backend {
    pub machine: MachineName,
    pub address: Option<Ipv4Addr>,
    /// Used only when no other takes the connection.
    pub is_backup: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listener {
    pub cluster: ClusterName,
    pub service: Service,
    pub address: SocketAddrV4,
    pub backends: Vec<Backend>,
    /// Where its clients must be. `None`: anywhere.
    pub only_from: Option<Vec<Ipv4Net>>,
}

impl Listener {
    pub fn admits(&self, client: Ipv4Addr) -> bool {
        self.only_from.as_ref().is_none_or(|networks| networks.iter().any(|network| network.contains(&client)))
    }
}

/// One for each service whose address the cluster has.
pub fn listeners(
    cluster: &ClusterName,
    services: &[Service],
    fronts: Fronts,
    members: &[Member],
    networks: &[Ipv4Net],
) -> Vec<Listener> {
    let has_workers = members.iter().any(|member| member.duty == Duty::Worker);
    let routers = if has_workers { Duty::Worker } else { Duty::ControlPlane };
    let listener = |service: &Service| {
        let (address, duties) = match service.front {
            Front::Api => (fronts.api?, &[Duty::ControlPlane, Duty::Bootstrap][..]),
            Front::Ingress => (fronts.ingress?, &[routers][..]),
        };
        let backends = members.iter().filter(|member| duties.contains(&member.duty)).map(|member| Backend {
            machine: member.machine.clone(),
            address: member.address,
            is_backup: member.duty == Duty::Bootstrap,
        });
        Some(Listener {
            cluster: cluster.clone(),
            service: *service,
            address: SocketAddrV4::new(address, service.port),
            backends: backends.collect(),
            only_from: service.is_internal.then(|| networks.to_vec()),
        })
    };
    services.iter().filter_map(listener).collect()
}
