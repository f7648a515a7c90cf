//! From the configuration and the machines' present addresses to listeners.

use std::{collections::BTreeSet, net::Ipv4Addr, sync::Arc};

use muster_core::{
    balancer::{self, Duty, Fronts, Listener, Member},
    cluster::{Installation, Role},
};

use crate::{
    app::App,
    config::{API_PORT, Balancer, Cluster, Config, Machine},
    net::Layout,
};

/// Those whose VIPs are muster's to hold, as far as the configuration tells.
pub fn balanced_clusters(config: &Config) -> impl Iterator<Item = &Cluster> {
    config.clusters.values().map(AsRef::as_ref).filter(|cluster| cluster.balancing.by == Balancer::Muster)
}

/// What is to be served now. It is asked every second.
pub(super) fn served(app: &App, config: &Config, layout: &Layout) -> Vec<Listener> {
    let addresses = |machine: &Machine| app.addresses(machine);
    let living = balanced_clusters(config).filter(|cluster| !app.tracker.cluster(&cluster.name).destroyed);
    let of_cluster = |cluster: &Cluster| {
        let records: Vec<_> =
            config.members(&cluster.name).map(|(it, _)| (&it.name, app.tracker.record(&it.name))).collect();
        let seats: Vec<_> = records.iter().filter_map(|(name, record)| Some((*name, record.seat.as_ref()?))).collect();
        let mut outsiders = balancer::outsiders(&cluster.name, &seats);
        if cluster.openshift.is_some() {
            // An earlier cluster's machine would hand its own Ignition to the new one's.
            let is_of_the_past = |machine: &&Arc<Machine>| {
                let record = app.tracker.record(&machine.name);
                record.install.is_some() && record.written_part(&cluster.name).is_none()
            };
            let is_made = app.tracker.cluster(&cluster.name).installation.is_some();
            outsiders.extend(config.machines.values().filter(|_| is_made).filter(is_of_the_past).map(|it| &it.name));
        }
        // Its nodes know only the address that it was made with.
        let api = app.tracker.cluster(&cluster.name).founded.as_ref().and_then(|founded| founded.api_vip);
        let fronts = Fronts { api: api.or(cluster.balancing.api_vip), ingress: cluster.balancing.ingress_vip };
        let installation = app.tracker.cluster(&cluster.name).installation.clone();
        let mut listeners = listeners_at(fronts, installation.as_ref(), config, layout, cluster, addresses);
        listeners.iter_mut().for_each(|it| it.backends.retain(|backend| !outsiders.contains(&backend.machine)));
        listeners
    };
    living.flat_map(of_cluster).collect()
}

/// `addresses` gives a machine's reserved and leased ones, the likeliest first.
pub fn listeners_of(
    config: &Config,
    layout: &Layout,
    cluster: &Cluster,
    addresses: impl Fn(&Machine) -> Vec<Ipv4Addr>,
) -> Vec<Listener> {
    let fronts = Fronts { api: cluster.balancing.api_vip, ingress: cluster.balancing.ingress_vip };
    listeners_at(fronts, None, config, layout, cluster, addresses)
}

/// For another computer, which serves the API where nodes look for it: without `api_vip`, on all of its addresses.
pub fn listeners_elsewhere(
    config: &Config,
    layout: &Layout,
    cluster: &Cluster,
    addresses: impl Fn(&Machine) -> Vec<Ipv4Addr>,
) -> Vec<Listener> {
    let api = cluster.balancing.api_vip.or(Some(Ipv4Addr::UNSPECIFIED));
    let mut listeners =
        listeners_at(Fronts { api, ingress: cluster.balancing.ingress_vip }, None, config, layout, cluster, addresses);
    if let Some(endpoint) = &cluster.api_endpoint {
        listeners.iter_mut().filter(|it| it.service.port == API_PORT).for_each(|it| it.address.set_port(endpoint.port));
    }
    listeners
}

fn listeners_at(
    fronts: Fronts,
    installation: Option<&Installation>,
    config: &Config,
    layout: &Layout,
    cluster: &Cluster,
    addresses: impl Fn(&Machine) -> Vec<Ipv4Addr>,
) -> Vec<Listener> {
    let subnet = cluster.network.as_ref().and_then(|network| layout.subnet_of(config, network));
    let member = |(machine, duty): (&Arc<Machine>, Duty)| {
        // An old lease of what is now a VIP would send connections round in a circle.
        let mut known =
            addresses(machine).into_iter().chain(machine.static_addresses()).filter(|it| !config.is_vip(*it));
        let address =
            known.find(|address| cluster.network.as_ref().is_none_or(|it| machine.has_on(it, subnet, *address)));
        Member { machine: machine.name.clone(), duty, address }
    };
    let members: Vec<_> = duties(config, cluster, installation).into_iter().map(member).collect();
    let services = if cluster.openshift.is_some() { balancer::OPENSHIFT } else { balancer::KUBEADM };
    let homes = members.iter().filter_map(|it| layout.subnet_of(config, layout.network_of(it.address?)?));
    let networks: BTreeSet<_> = homes.chain(subnet).collect();
    balancer::listeners(&cluster.name, services, fronts, &members, &Vec::from_iter(networks))
}

fn duties<'c>(
    config: &'c Config,
    cluster: &'c Cluster,
    installation: Option<&Installation>,
) -> Vec<(&'c Arc<Machine>, Duty)> {
    let bootstrap = match installation {
        Some(installation) => installation.bootstrap.as_ref().filter(|_| !installation.is_past_bootstrap()),
        None => cluster.openshift.as_ref().and_then(|settings| settings.bootstrap.as_ref()),
    };
    let mut duties =
        Vec::from_iter(bootstrap.and_then(|name| config.machines.get(name)).map(|it| (it, Duty::Bootstrap)));
    for (machine, role) in config.members(&cluster.name) {
        if role == Role::ControlPlane {
            duties.push((machine, Duty::ControlPlane));
        }
        // Its routers stay where they are when workers are added.
        if role == Role::Worker || installation.is_some_and(|it| it.is_compact) {
            duties.push((machine, Duty::Worker));
        }
    }
    duties
}
