//! The built-in step `prepare-node`. What a node is to have is decided here; `templates/prepare-node` looks
//! what it has, and makes up the difference.

mod repositories;
#[cfg(test)]
mod tests;

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use jiff::Timestamp;
use muster_core::{cluster::Role, name::Domain, secret::Secret};
use url::Url;

use crate::{
    config::{
        CgroupDriver, Cluster, Cni, Firewall, Machine, Membership,
        Ports::{self, Tcp, Udp},
        Preparation,
    },
    render::shell_word,
};

macro_rules! parts {
    ($($name:literal),*) => {
        concat!($(include_str!(concat!("../../../../../templates/prepare-node/", $name, ".sh"))),*)
    };
}

const SCRIPT: &str = parts!("clock", "kernel", "firewall", "packages", "apt", "dnf", "runtime", "containerd", "main");

/// Names in the script, with their values.
type Settings = Vec<(&'static str, String)>;

const CONSTANTS: [(&str, &str); 11] = [
    // Both in seconds. kubeadm dates its certificates five minutes back.
    ("CLOCK_WAIT", "30"),
    ("CLOCK_TOLERANCE", "60"),
    ("TIME_DAEMONS", "chronyd chrony systemd-timesyncd ntpsec ntpd ntp openntpd ntpd-rs"),
    ("SWAP_SERVICES", "zramswap.service zram-config.service dphys-swapfile.service swapspace.service"),
    ("MODULES", "overlay br_netfilter"),
    ("SYSCTLS", "net.ipv4.ip_forward net.bridge.bridge-nf-call-iptables"),
    ("PROGRAMS", "kubeadm kubelet kubectl"),
    ("APT_TIME_PACKAGE", "systemd-timesyncd"),
    ("DNF_TIME_PACKAGE", "chrony"),
    // Ubuntu's small kernels and EL 10 keep br_netfilter apart.
    ("APT_MODULES_PACKAGE", "linux-modules-extra"),
    ("DNF_MODULES_PACKAGE", "kernel-modules-extra"),
];

/// kubelet, kube-proxy's health, NodePorts, and an ingress controller on the host's ports.
const NODE_PORTS: [Ports; 6] =
    [Tcp(10250..=10250), Tcp(10256..=10256), Tcp(30000..=32767), Udp(30000..=32767), Tcp(80..=80), Tcp(443..=443)];
/// The API server and etcd. kubeadm keeps the scheduler and the controller manager on loopback.
const CONTROL_PLANE_PORTS: [Ports; 2] = [Tcp(6443..=6443), Tcp(2379..=2380)];
const FLANNEL_VXLAN: Ports = Udp(8472..=8472);

/// What only the running daemon knows.
pub(super) struct Circumstances {
    pub now: Timestamp,
    pub domain: Option<Domain>,
    /// Where muster logs in.
    pub address: Ipv4Addr,
    /// That of the cluster's `network`.
    pub subnet: Option<Ipv4Net>,
}

pub(super) struct Plan<'a> {
    options: &'a Preparation,
    machine: &'a Machine,
    cluster: &'a Cluster,
    role: Role,
    /// A minor or an exact one, without a `v`.
    version: &'a str,
}

impl<'a> Plan<'a> {
    /// `None` without a version, which the configuration does not let happen.
    pub fn new(options: &'a Preparation, machine: &'a Machine) -> Option<Self> {
        let Membership { cluster, role, .. } = machine.membership.as_ref()?;
        let version = cluster.version.as_deref()?.trim_start_matches('v');
        Some(Self { options, machine, cluster, role: *role, version })
    }

    pub fn script(&self, circumstances: &Circumstances) -> String {
        let assign = |(name, value): (_, String)| format!("{name}={}\n", shell_word(&value));
        self.settings(circumstances).into_iter().map(assign).chain([SCRIPT.to_owned()]).collect()
    }

    /// It may hold a password, and so is no part of the script.
    pub fn proxy(&self) -> Option<Secret> {
        Some(Secret::new(self.proxy_url()?.as_str().trim_end_matches('/').to_owned()))
    }

    /// apt and dnf may print them as parts of URLs.
    pub fn passwords(&self) -> impl Iterator<Item = Secret> {
        let mirrors = [&self.options.packages, &self.options.containerd].map(|origin| origin.mirror.as_ref());
        let urls = mirrors.into_iter().chain([self.proxy_url()]).flatten();
        urls.filter_map(Url::password).map(|password| Secret::new(password.to_owned()))
    }

    fn proxy_url(&self) -> Option<&'a Url> {
        self.machine.profile.as_ref()?.system.proxy.as_ref()
    }

    fn settings(&self, circumstances: &Circumstances) -> Settings {
        let (options, blueprint) = (self.options, &self.cluster.blueprint);
        let system = self.machine.profile.as_ref().map(|profile| &profile.system);
        let firewall = match options.firewall {
            Firewall::Open => "open",
            Firewall::Off => "off",
            Firewall::Keep => "keep",
        };
        let has_mirrors = system.is_some_and(|system| !system.registry_mirrors.is_empty());
        let usual_repository = if self.cluster.is_own() { "registry.k8s.io" } else { "" };
        let mut settings = vec![
            ("VERSION", self.version.to_owned()),
            ("CONTROLLER_TIME", circumstances.now.as_second().to_string()),
            ("NTP_SERVERS", system.map(|system| system.ntp.join(" ")).unwrap_or_default()),
            ("SWAP", if self.keeps_swap() { "keep" } else { "off" }.to_owned()),
            ("SELINUX", if options.keeps_selinux { "keep" } else { "permissive" }.to_owned()),
            ("FIREWALL", firewall.to_owned()),
            ("PORTS", self.ports().map(|ports| ports.to_string()).collect::<Vec<_>>().join(" ")),
            ("NODE_SUBNET", circumstances.subnet.unwrap_or(circumstances.address.into()).to_string()),
            ("POD_SUBNET", blueprint.pod_subnet.to_string()),
            ("SERVICE_SUBNET", blueprint.service_subnet.to_string()),
            ("CGROUP_DRIVER", self.cgroup_driver().to_owned()),
            ("IMAGE_REPOSITORY", blueprint.image_repository.as_deref().unwrap_or(usual_repository).to_owned()),
            ("HAS_REGISTRY_MIRRORS", if has_mirrors { "yes" } else { "" }.to_owned()),
            ("NO_PROXY_HOSTS", self.no_proxy(circumstances).join(",")),
        ];
        settings.extend(CONSTANTS.map(|(name, value)| (name, value.to_owned())));
        settings.extend(repositories::kubernetes(&options.packages, self.version));
        settings.extend(repositories::containerd(&options.containerd));
        settings
    }

    fn ports(&self) -> impl Iterator<Item = Ports> {
        let mut ports = NODE_PORTS.to_vec();
        ports.extend(CONTROL_PLANE_PORTS.into_iter().filter(|_| self.role == Role::ControlPlane));
        // A manifest may be Flannel's too, as may an existing cluster's plugin.
        ports.extend([FLANNEL_VXLAN].into_iter().filter(|_| self.cluster.blueprint.cni != Cni::None));
        let more: Vec<_> = self.options.ports.iter().filter(|it| !ports.contains(it)).cloned().collect();
        ports.into_iter().chain(more)
    }

    fn kubelet_setting(&self, key: &str) -> Option<&serde_json::Value> {
        self.cluster.blueprint.kubeadm.get("KubeletConfiguration")?.get(key)
    }

    fn keeps_swap(&self) -> bool {
        self.options.keeps_swap || self.kubelet_setting("failSwapOn").is_some_and(|fails| fails == false)
    }

    fn cgroup_driver(&self) -> &'static str {
        match self.options.cgroup_driver {
            Some(CgroupDriver::Cgroupfs) => "cgroupfs",
            None if self.kubelet_setting("cgroupDriver").is_some_and(|driver| driver == "cgroupfs") => "cgroupfs",
            Some(CgroupDriver::Systemd) | None => "systemd",
        }
    }

    /// The script adds muster's address.
    fn no_proxy(&self, circumstances: &Circumstances) -> Vec<String> {
        let blueprint = &self.cluster.blueprint;
        let subnets = [blueprint.pod_subnet, blueprint.service_subnet].into_iter().chain(circumstances.subnet);
        let listed = self.machine.profile.iter().flat_map(|profile| profile.system.no_proxy.iter().cloned());
        let mut hosts = Vec::from(["localhost", "127.0.0.1", ".svc", ".cluster.local"].map(str::to_owned));
        hosts.extend(circumstances.domain.iter().map(|domain| format!(".{domain}")));
        hosts.extend(subnets.map(|subnet| subnet.to_string()).chain(listed));
        hosts
    }
}
