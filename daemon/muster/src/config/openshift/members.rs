//! What an OpenShift cluster means for its machines, its networks and the images.

use std::{sync::Arc, time::Duration};

use muster_core::{cluster::Role, dhcp::Services, lifecycle::Timeouts};

use crate::config::{Config, DhcpMode, Installer, Profile, declarations::Declarations, problem::Checked, value::Value};

/// A node's first boot waits for the bootstrap machine, and a worker's for the control planes too.
const FIRST_BOOT: Duration = Duration::from_mins(90);

pub fn fit_profile(profile: Arc<Profile>, machine: Value) -> Checked<Arc<Profile>> {
    if profile.installer != Installer::Ignition {
        let cause =
            format!("OpenShift runs on CoreOS, and `{}` has the installer \"{}\"", machine.key, profile.installer);
        return Err(machine.refuse_key(cause, "give it no profile, or one with installer = \"ignition\""));
    }
    let (usual, given) = (Timeouts::default(), profile.timeouts);
    let raised = |given, usual| if given == usual { FIRST_BOOT } else { given };
    let timeouts =
        Timeouts { reboot: raised(given.reboot, usual.reboot), join: raised(given.join, usual.join), ..given };
    Ok(Arc::new(Profile { timeouts, ..Profile::clone(&profile) }))
}

pub fn check_members(config: &Config, declared: &Declarations) {
    for (cluster, settings) in config.clusters.values().filter_map(|it| Some((it, it.openshift.as_ref()?))) {
        let entries = declared.find("cluster", cluster.name.as_str()).and_then(|table| table.entries("").ok());
        let named = [
            ("bootstrap", settings.bootstrap.as_ref()),
            ("provisioner", settings.provisioner.as_ref().map(|it| &it.machine)),
        ];
        for (key, name) in named.into_iter().filter_map(|(key, name)| Some((key, name?))) {
            let Some(value) = entries.iter().flatten().find(|value| value.key == key) else { continue };
            let Some(machine) = config.machines.get(name) else {
                if declared.find("machine", name.as_str()).is_none() {
                    value.refuse(format!("unknown machine `{name}`"), format!("declare it as [machine.{name}]"));
                }
                continue;
            };
            let is_its = machine.openshift().is_some_and(|(its, _)| its.name == cluster.name);
            let is_control_plane = machine.membership.as_ref().is_some_and(|it| it.role == Role::ControlPlane);
            match key {
                "bootstrap" if !is_its || is_control_plane => value.refuse(
                    format!("`{name}` cannot be the bootstrap machine, since it has another task"),
                    "name a machine that is in no cluster, or a worker of this one",
                ),
                "provisioner" if is_its => value.refuse(
                    format!("`{name}` would be erased by its own installer"),
                    "name a machine outside the cluster",
                ),
                _ => continue,
            };
        }
    }
}

pub fn settle(config: &mut Config) {
    for settings in config.clusters.values().filter_map(|cluster| cluster.openshift.as_ref()) {
        // Until the cluster has brought its stream, there is nothing to fetch, list or miss.
        if settings.is_own_stream(&settings.image) && !settings.folder.stream().exists() {
            config.images.remove(&settings.image.name);
        }
        if let Some(network) = settings.provisioner.as_ref().and_then(|it| config.networks.get_mut(&it.network)) {
            let network = Arc::make_mut(network);
            (network.dhcp, network.services) = (DhcpMode::Off, Services { dns: false, tftp: false, http: false });
        }
    }
}
