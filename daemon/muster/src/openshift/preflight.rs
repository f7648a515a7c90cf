//! A plan, held against the networks and the machines as the daemon knows them.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::Ipv4Net;
use muster_core::{
    cluster::{Capacity, Installation, Method, Topology},
    disk,
    firmware::Arch,
    name::MachineName,
};

use super::{
    Error, Site,
    bmc_access::BmcAccess,
    plan::{Obstacle, Plan},
};
use crate::config::{DhcpMode, Machine};

/// All that a method needs.
pub struct Survey {
    pub plan: Plan,
    pub machine_networks: Vec<Ipv4Net>,
    pub provisioning_network: Option<Ipv4Net>,
    /// Of each member, where the cluster or its hub switches them.
    pub bmcs: BTreeMap<MachineName, BmcAccess>,
    /// The operator's and muster's, a line each.
    pub ssh_keys: String,
    /// What may be amiss, and stops nothing.
    pub doubts: Vec<String>,
}

impl Survey {
    pub(super) fn of(
        site @ Site { app, cluster, settings }: Site,
        begun: Option<&Installation>,
    ) -> Result<Self, Error> {
        let (config, layout) = (app.config(), app.layout.borrow().clone());
        let plan = Plan::of(&config, cluster, settings, begun.map(|it| &it.founders[..])).map_err(Error::Unfit)?;
        let (mut obstacles, mut doubts, mut machine_networks) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        let mut unknown = Vec::new();
        for machine in plan.machines() {
            let network = machine.node_address(&config).and_then(|address| layout.network_of(address));
            match network.and_then(|name| config.networks.get(name).zip(layout.subnet_of(&config, name))) {
                Some((network, subnet)) => {
                    machine_networks.insert(subnet);
                    let lacks_route = network.dhcp == DhcpMode::Server && network.gateway.is_none();
                    doubts.extend(
                        lacks_route.then(|| {
                            format!("network {} has no `gateway`, and nodes need a default route", network.name)
                        }),
                    );
                }
                None => obstacles.push(Obstacle::NoSubnet(format!("the address of {}", machine.name))),
            }
            match shortcomings(site, &plan, machine).filter(|_| begun.is_none()) {
                Some(found) => obstacles.extend(found),
                None => unknown.push(machine.name.as_str()),
            }
        }
        if !unknown.is_empty() {
            doubts.insert(format!("the hardware of {} is not known yet, and so not checked", unknown.join(", ")));
        }
        let inner =
            [("pod_subnet", cluster.blueprint.pod_subnet), ("service_subnet", cluster.blueprint.service_subnet)];
        let overlaps = |inner: &Ipv4Net| machine_networks.iter().any(|it| it.contains(inner) || inner.contains(it));
        obstacles
            .extend(inner.into_iter().filter(|(_, inner)| overlaps(inner)).map(|(key, _)| Obstacle::Overlap { key }));
        let provisioning_network = settings.provisioner.as_ref().and_then(|provisioner| {
            let subnet = layout.subnet_of(&config, &provisioner.network);
            obstacles.extend(subnet.is_none().then(|| Obstacle::NoSubnet("the provisioning network".to_owned())));
            subnet
        });

        let is_switched = (plan.topology == Topology::TwoWithFencing && settings.install_dir.is_none())
            || settings.method == Method::InstallerProvisioned
            || settings.hub.as_ref().is_some_and(|hub| hub.owns_power);
        let mut bmcs = BTreeMap::new();
        for (machine, _) in plan.members().filter(|_| is_switched) {
            match BmcAccess::of(site, machine) {
                Ok(_)
                    if machine.power.is_some()
                        && (settings.provisioner.is_some() || settings.hub.iter().any(|it| it.owns_power)) =>
                {
                    let why = "and a machine has one owner of its power; remove its `power`";
                    obstacles.push(Obstacle::Bmc { machine: machine.name.clone(), why });
                }
                Ok(access) => drop(bmcs.insert(machine.name.clone(), access)),
                Err(obstacle) => obstacles.push(obstacle),
            }
        }
        if !obstacles.is_empty() {
            return Err(Error::Unfit(obstacles));
        }
        let ssh_keys = [&plan.ssh_keys[..], &[app.ssh_key.public_line().to_owned()]].concat().join("\n");
        let (machine_networks, doubts) = (machine_networks.into_iter().collect(), doubts.into_iter().collect());
        Ok(Self { plan, machine_networks, provisioning_network, bmcs, ssh_keys, doubts })
    }
}

/// `None` where its hardware is not known.
fn shortcomings(Site { app, settings, .. }: Site, plan: &Plan, machine: &Machine) -> Option<Vec<Obstacle>> {
    if !settings.checks_hardware {
        return Some(Vec::new());
    }
    let (record, name) = (app.tracker.record(&machine.name), &machine.name);
    let hint = machine.profile.as_ref().and_then(|profile| profile.disk.as_ref());
    let capacity = match (&record.facts, &machine.vm) {
        (Some(facts), _) => Capacity {
            cpus: facts.cpus,
            memory_bytes: facts.memory_bytes,
            disk_bytes: disk::target(&facts.disks, hint, None).map_or(0, |disk| disk.bytes),
        },
        (None, Some(vm)) => {
            Capacity { cpus: vm.cores.into(), memory_bytes: vm.memory_mib << 20, disk_bytes: vm.disk_mib << 20 }
        }
        (None, None) => return None,
    };
    // A bootstrap machine needs more than the worker that it becomes.
    let role = machine.membership.as_ref().filter(|_| machine.bootstraps.is_none()).map(|it| it.role);
    let shortfalls = capacity.shortfalls(plan.topology.minimum(role)).into_iter();
    let other =
        record.facts.as_ref().and_then(|facts| Arch::from_name(&facts.arch)).filter(|arch| *arch != settings.arch);
    let other = other.map(|arch| Obstacle::OtherArchitecture(name.clone(), arch.to_string()));
    Some(shortfalls.map(|shortfall| Obstacle::TooSmall { machine: name.clone(), shortfall }).chain(other).collect())
}
