//! From the configuration and the machines' present addresses to listeners.

use std::net::Ipv4Addr;

use muster_core::{
    balancer::{self, Duty, Fronts, Listener, Member},
    cluster::Role,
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
        let outsiders = balancer::outsiders(&cluster.name, &seats);
        // Its nodes know only the address that it was made with.
        let api = app.tracker.cluster(&cluster.name).founded.as_ref().and_then(|founded| founded.api_vip);
        let fronts = Fronts { api: api.or(cluster.balancing.api_vip), ingress: cluster.balancing.ingress_vip };
        let mut listeners = listeners_at(fronts, config, layout, cluster, addresses);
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
    listeners_at(fronts, config, layout, cluster, addresses)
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
        listeners_at(Fronts { api, ingress: cluster.balancing.ingress_vip }, config, layout, cluster, addresses);
    if let Some(endpoint) = &cluster.api_endpoint {
        listeners.iter_mut().filter(|it| it.service.port == API_PORT).for_each(|it| it.address.set_port(endpoint.port));
    }
    listeners
}

fn listeners_at(
    fronts: Fronts,
    config: &Config,
    layout: &Layout,
    cluster: &Cluster,
    addresses: impl Fn(&Machine) -> Vec<Ipv4Addr>,
) -> Vec<Listener> {
    let subnet = cluster.network.as_ref().and_then(|network| layout.subnet_of(config, network));
    let members = config.members(&cluster.name).map(|(machine, role)| {
        // An old lease of what is now a VIP would send connections round in a circle.
        let mut known =
            addresses(machine).into_iter().chain(machine.static_addresses()).filter(|it| !config.is_vip(*it));
        let duty = match role {
            Role::ControlPlane => Duty::ControlPlane,
            Role::Worker => Duty::Worker,
        };
        let address =
            known.find(|address| cluster.network.as_ref().is_none_or(|it| machine.has_on(it, subnet, *address)));
        Member { machine: machine.name.clone(), duty, address }
    });
    balancer::listeners(&cluster.name, balancer::KUBEADM, fronts, &members.collect::<Vec<_>>(), subnet.as_slice())
}
