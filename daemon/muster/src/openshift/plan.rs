//! What a cluster is to be made of, as far as its configuration tells.

use std::{path::PathBuf, sync::Arc};

use muster_core::{
    cluster::{BadTopology, Method, Role, Topology},
    name::{MachineName, NetworkName},
    secret::Secret,
};
use serde_json::Value;

use super::install_config::HOST_PREFIX;
use crate::config::{Addressing, Balancer, Cluster, Config, Machine, Openshift, openshift::ignition_name, read_text};

pub struct Plan {
    pub topology: Topology,
    pub control_planes: Vec<Arc<Machine>>,
    pub workers: Vec<Arc<Machine>>,
    pub bootstrap: Option<Arc<Machine>>,
    /// Empty with an `install_dir`.
    pub pull_secret: Secret,
    /// The operator's.
    pub ssh_keys: Vec<String>,
}

/// Each with its mend.
#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    #[error(transparent)]
    Topology(#[from] BadTopology),
    #[error("it has no `{key}`; {mend}")]
    Lacks { key: &'static str, mend: &'static str },
    #[error("its pull secret {} {why}", path.display())]
    PullSecret { path: PathBuf, why: String },
    #[error("a single node cannot hold VIPs; {0}")]
    SingleNode(&'static str),
    #[error("{0} has no reserved address on the cluster's network, and a node's must never change; give it `ip`")]
    NoAddress(MachineName),
    #[error("the method \"{method}\" cannot honour the {key} of {machine}; remove that, or use \"user-provisioned\"")]
    Unhonoured { machine: MachineName, key: &'static str, method: Method },
    #[error("{0} has no card on the provisioning network {1}; add one to its `nics`, with network = \"{1}\"")]
    NoProvisioningCard(MachineName, NetworkName),
    #[error("muster knows no subnet for {0}; give its network a `subnet`")]
    NoSubnet(String),
    #[error("the `{key}` overlaps the network of its machines; give the cluster another")]
    Overlap { key: &'static str },
    #[error("its `pod_subnet` has room for {0} nodes, since each takes a /{HOST_PREFIX}; give it a larger one")]
    Crowded(usize),
    #[error("its `install_dir` {} has no bootstrap.ign; run `openshift-install create ignition-configs` there", .0.display())]
    Unmade(PathBuf),
    #[error("the cluster must switch {machine}, {why}")]
    Bmc { machine: MachineName, why: &'static str },
    #[error("{machine} has {shortfall}; give it more, or set check_hardware = false")]
    TooSmall { machine: MachineName, shortfall: String },
    #[error("{0} is of the architecture {1}; set the cluster's `architecture` to that of all its machines")]
    OtherArchitecture(MachineName, String),
}

/// What would stop `muster cluster create`, of all that needs no daemon.
pub fn obstacles(config: &Config, cluster: &Cluster) -> Vec<Obstacle> {
    let is_to_be_made = |settings: &&Openshift| cluster.is_own() && !settings.folder.holds_installation();
    let plan =
        cluster.openshift.as_ref().filter(is_to_be_made).map(|settings| Plan::of(config, cluster, settings, None));
    plan.and_then(Result::err).unwrap_or_default()
}

impl Plan {
    /// `founders` leaves out the members that have been declared since it was begun.
    pub(super) fn of(
        config: &Config,
        cluster: &Cluster,
        settings: &Openshift,
        founders: Option<&[MachineName]>,
    ) -> Result<Self, Vec<Obstacle>> {
        let members =
            config.members(&cluster.name).filter(|(it, _)| founders.is_none_or(|names| names.contains(&it.name)));
        let having = |role| Vec::from_iter(members.clone().filter(|(_, its)| *its == role).map(|(it, _)| it.clone()));
        let (control_planes, workers) = (having(Role::ControlPlane), having(Role::Worker));
        let topology = Topology::of(control_planes.len(), workers.len());
        let pull_secret =
            if settings.install_dir.is_some() { Ok(Secret::new(String::new())) } else { pull_secret(settings) };
        let of_profiles =
            members.clone().filter_map(|(machine, _)| machine.profile.as_ref()).flat_map(|it| &it.ssh_keys);
        let mut ssh_keys: Vec<_> =
            settings.ssh_keys.iter().chain(of_profiles).filter_map(|key| key.to_openssh().ok()).collect();
        ssh_keys.sort();
        ssh_keys.dedup();
        let bootstrap = settings.bootstrap.as_ref().and_then(|name| config.machines.get(name)).cloned();

        let mut obstacles = lacking_keys(cluster, settings, &ssh_keys, topology == Ok(Topology::SingleNode));
        for machine in members.map(|(it, _)| it).chain(bootstrap.iter().filter(|it| it.membership.is_none())) {
            obstacles.extend(machine.node_address(config).is_none().then(|| Obstacle::NoAddress(machine.name.clone())));
            obstacles.extend(unhonoured(machine, settings));
        }
        let room = 1 << HOST_PREFIX.saturating_sub(cluster.blueprint.pod_subnet.prefix_len());
        obstacles.extend((control_planes.len() + workers.len() > room).then_some(Obstacle::Crowded(room)));
        let is_unmade = |folder: &PathBuf| matches!(folder.join(ignition_name(None)).try_exists(), Ok(false));
        obstacles.extend(
            settings.install_dir.clone().filter(|it| founders.is_none() && is_unmade(it)).map(Obstacle::Unmade),
        );
        match (topology, pull_secret) {
            (Ok(topology), Ok(pull_secret)) if obstacles.is_empty() => {
                Ok(Self { topology, control_planes, workers, bootstrap, pull_secret, ssh_keys })
            }
            (topology, secret) => {
                Err(topology.err().map(Obstacle::from).into_iter().chain(secret.err()).chain(obstacles).collect())
            }
        }
    }

    pub fn members(&self) -> impl Iterator<Item = (&Arc<Machine>, Role)> {
        let control_planes = self.control_planes.iter().map(|machine| (machine, Role::ControlPlane));
        control_planes.chain(self.workers.iter().map(|machine| (machine, Role::Worker)))
    }

    /// Each once, the bootstrap machine first.
    pub fn machines(&self) -> impl Iterator<Item = &Arc<Machine>> {
        let others = self.members().map(|(machine, _)| machine).filter(|machine| machine.bootstraps.is_none());
        self.bootstrap.iter().chain(others)
    }
}

fn lacking_keys(cluster: &Cluster, settings: &Openshift, ssh_keys: &[String], is_single: bool) -> Vec<Obstacle> {
    let method = settings.method;
    let names_release = cluster.version.as_ref().is_some_and(|version| version.matches('.').count() > 1)
        || settings.hub.as_ref().is_none_or(|hub| hub.release_image.is_some());
    let lacks = [
        (
            "ssh_keys",
            ssh_keys.is_empty() && settings.install_dir.is_none(),
            "without one, you could not log in to a node that fails",
        ),
        (
            "bootstrap",
            method == Method::UserProvisioned && settings.bootstrap.is_none(),
            "name a spare machine, or a worker",
        ),
        (
            "api_vip",
            cluster.balancing.api_vip.is_none() && (!is_single || method == Method::UserProvisioned),
            "give a free address, which passes from the bootstrap machine to the control planes",
        ),
        ("version", !names_release, "give a whole one, such as \"4.20.2\", or the hub's `release_image`"),
    ];
    let single = match (method, cluster.balancing.by) {
        (Method::InstallerProvisioned, _) => Some("use the method \"agent\""),
        (_, Balancer::Cluster) => Some("remove `load_balancer`"),
        _ => None,
    };
    let lacks =
        lacks.into_iter().filter(|(_, is_lacking, _)| *is_lacking).map(|(key, _, mend)| Obstacle::Lacks { key, mend });
    lacks.chain(single.filter(|_| is_single).map(Obstacle::SingleNode)).collect()
}

/// The installer's own complaints would quote it.
fn pull_secret(settings: &Openshift) -> Result<Secret, Obstacle> {
    let mend = r#"give Red Hat's, or for OKD a file with {"auths":{"fake":{"auth":"aWQ6cGFzcwo="}}}"#;
    let path = settings.pull_secret_file.as_ref().ok_or(Obstacle::Lacks { key: "pull_secret_file", mend })?;
    let refuse = |why: String| Obstacle::PullSecret { path: path.clone(), why };
    let text =
        read_text(path).map_err(|error| refuse(format!("cannot be read: {error}; correct `pull_secret_file`")))?;
    let secret: Value = serde_json::from_str(&text).map_err(|error| {
        refuse(format!("is not JSON at line {}, column {}; download it again", error.line(), error.column()))
    })?;
    let registries = secret["auths"].as_object().filter(|all| !all.is_empty());
    let registries = registries.ok_or_else(|| refuse(format!("has no registry under `auths`; {mend}")))?;
    match registries.values().position(|entry| !entry["auth"].is_string() && !entry["credsStore"].is_string()) {
        Some(index) => {
            Err(refuse(format!("has no `auth` for its registry number {}; log in to that again", index + 1)))
        }
        None => Ok(Secret::new(secret.to_string())),
    }
}

/// What only muster's own install would do for it.
fn unhonoured(machine: &Machine, settings: &Openshift) -> Vec<Obstacle> {
    let (method, name) = (settings.method, &machine.name);
    let Some(profile) = machine.profile.as_ref().filter(|_| method.is_unguarded()) else { return Vec::new() };
    let (links, hint) = (&profile.networking, profile.disk.as_ref().filter(|_| method != Method::Hub));
    let is_by_id = |path: &String| path.starts_with("/dev/disk/") && !path.starts_with("/dev/disk/by-path/");
    let keys = [
        (
            "`bond`, `vlans` or static `addressing`",
            links.bond.is_some() || !links.vlans.is_empty() || links.addressing == Addressing::Static,
        ),
        ("`partitions`", !profile.system.partitions.is_empty()),
        ("`ignition_files`", !profile.ignition_files.is_empty()),
        ("`wipe_disks`", !profile.wipe_disks.is_empty()),
        ("`size` or `pick` in the `disk`", hint.is_some_and(|hint| hint.size.is_some() || hint.pick.is_some())),
        (
            "link in the `disk`, which is not below /dev/disk/by-path,",
            hint.is_some_and(|hint| hint.path.iter().any(is_by_id)),
        ),
    ];
    let given = keys.into_iter().filter(|(_, is_given)| *is_given);
    let network = settings.provisioner.as_ref().map(|provisioner| &provisioner.network);
    let cardless = network.filter(|network| machine.nics.iter().all(|nic| nic.network.as_ref() != Some(network)));
    given
        .map(|(key, _)| Obstacle::Unhonoured { machine: name.clone(), key, method })
        .chain(cardless.map(|network| Obstacle::NoProvisioningCard(name.clone(), network.clone())))
        .collect()
}
