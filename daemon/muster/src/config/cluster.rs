//! `[cluster.NAME]`.

use std::{collections::BTreeMap, net::Ipv4Addr, sync::Arc};

use ipnet::Ipv4Net;
use muster_core::{
    cluster::{HostPort, Role},
    name::{ClusterName, MachineName, NetworkName},
};

use super::{
    Access, Balancer, Cluster, Config, Machine, Network, Server, balancing, blueprint,
    catalog::Catalog,
    cluster_access,
    declarations::Declarations,
    problem::Checked,
    table::{Shape, Table},
    value::Value,
};

pub const API_PORT: u16 = 6443;

const SHAPE: Shape = Shape {
    kind: "cluster",
    example: "[cluster.NAME]",
    keys: &[
        &["kind", "version", "network", "steps"],
        cluster_access::KEYS,
        balancing::KEYS,
        blueprint::KEYS,
        blueprint::OWN_KEYS,
    ],
};

pub fn read(name: Checked<ClusterName>, value: Value, networks: &Catalog<NetworkName, Network>) -> Checked<Cluster> {
    let table = Table::open(value, &SHAPE)?;
    let kind = table.optional("kind", |kind| kind.choice(&[("kubeadm", ())]));
    let access = cluster_access::read(&table);
    let node_local_proxy = table.optional("node_local_proxy", Value::boolean).map(Option::unwrap_or_default);
    let api_endpoint = table.optional("api_endpoint", |value| cluster_access::api_endpoint(value, node_local_proxy));
    let version = table.optional("version", version);
    let network = table.optional("network", |name| networks.find(name));
    let steps = table.optional("steps", super::steps::of_cluster);
    let (balancing, blueprint) = (balancing::read(&table), blueprint::read(&table));

    let lacks = |keys: &str, mend: &str| value.refuse_key(format!("cluster `{}` has no {keys}", value.key), mend);
    kind?.ok_or_else(|| lacks("`kind`", "add kind = \"kubeadm\""))?;
    let usual_steps = if matches!(access, Ok(Access::Own)) { super::steps::usual(value)? } else { Arc::default() };
    let cluster = Cluster {
        name: name?,
        version: version?,
        network: network?.map(|network| network.name.clone()),
        access: access?,
        api_endpoint: api_endpoint?,
        node_local_proxy: node_local_proxy?,
        balancing: balancing?,
        blueprint: blueprint?,
        steps: steps?.unwrap_or(usual_steps),
    };
    if !cluster.is_own() {
        super::steps::check_version(cluster.steps.iter(), Some(&cluster), value)?;
        return match balancing::KEYS.iter().chain(blueprint::OWN_KEYS).find_map(|key| table.get(key)) {
            None => Ok(cluster),
            Some(stray) => Err(stray.refuse_key(
                format!("`{}` is only for a cluster that muster makes", stray.key),
                "remove it; with `kubeconfig` or `ssh_host`, this is an existing cluster",
            )),
        };
    }
    if cluster.version.is_none() {
        let mend = "add one, as in version = \"1.34\"; or, for an existing cluster, give `kubeconfig` or `ssh_host`";
        return Err(lacks("`version`", mend));
    }
    if cluster.balancing.by == Balancer::External && cluster.shared_endpoint().is_none() {
        return Err(lacks("`api_vip` or `api_endpoint`", "give the address of its external balancer"));
    }
    let is_held = cluster.balancing.api_vip.is_some() && cluster.balancing.by != Balancer::External;
    if let Some(key) = table.get("api_endpoint").filter(|_| is_held)
        && cluster.api_endpoint.as_ref().is_some_and(|endpoint| endpoint.port != API_PORT)
    {
        let mend = "leave the port out, or set load_balancer = \"external\"";
        return Err(key.refuse(format!("`api_vip` is served only on port {API_PORT}"), mend));
    }
    let subnets = networks.all().into_iter().flatten().filter_map(|network| Some((&network.name, network.subnet?)));
    let inner = [("pod_subnet", cluster.blueprint.pod_subnet), ("service_subnet", cluster.blueprint.service_subnet)];
    for (network, subnet) in subnets {
        if let Some((key, taken)) = inner.iter().find(|(_, inner)| blueprint::overlap(*inner, subnet)) {
            let cause = format!("the `{key}` {taken} overlaps the network {network}, {subnet}");
            return Err(table.get(key).unwrap_or(value).refuse_key(cause, format!("give the cluster another `{key}`")));
        }
    }
    Ok(cluster)
}

fn version(value: Value) -> Checked<String> {
    let text = value.line()?;
    let numbers: Vec<_> = text.trim_start_matches('v').split('.').collect();
    if !(2..=3).contains(&numbers.len()) || !numbers.iter().all(|number| number.parse::<u16>().is_ok()) {
        return Err(value.refuse(format!("{text:?} is not a version of Kubernetes"), "write \"1.34\" or \"1.34.2\""));
    }
    Ok(text)
}

/// Control planes that all answer to the address of one would end with it.
pub fn check_endpoints(machines: &BTreeMap<MachineName, Arc<Machine>>, declared: &Declarations) {
    let mut seen = BTreeMap::<&ClusterName, u32>::new();
    let members = machines.values().filter_map(|machine| machine.membership.as_ref());
    for cluster in members.filter(|it| it.role == Role::ControlPlane).map(|it| &it.cluster) {
        let count = seen.entry(&cluster.name).or_default();
        *count += 1;
        if *count == 2
            && cluster.shared_endpoint().is_none()
            && let Some(declaration) = declared.find("cluster", cluster.name.as_str())
        {
            declaration.refuse_key(
                format!("cluster `{}` has several control planes and no address for them all", cluster.name),
                "add `api_vip`, a free address on its network; or `api_endpoint`, the name of your own balancer",
            );
        }
    }
}

impl Cluster {
    /// Whether muster makes it.
    pub fn is_own(&self) -> bool {
        self.access == Access::Own
    }

    /// Where nodes are to reach the API server, unless that is its only control plane.
    pub fn shared_endpoint(&self) -> Option<HostPort> {
        self.api_endpoint.clone().or(self.balancing.api_vip.map(|vip| HostPort::new(vip, API_PORT)))
    }

    /// The DNS name of its `api_vip`.
    pub fn api_name(&self, server: &Server) -> Option<String> {
        self.balancing.api_vip.and(server.domain.as_ref()).map(|domain| format!("api.{}.{domain}", self.name))
    }
}

impl Machine {
    /// Whether an address of its own is on that network, whose subnet may be unknown.
    pub fn has_on(&self, network: &NetworkName, subnet: Option<Ipv4Net>, address: Ipv4Addr) -> bool {
        // Where no interface tells the subnet, a machine with one link can be nowhere else.
        let has_one_link = || {
            matches!(&self.nics[..], [only] if only.network.is_none())
                && self.profile.as_ref().is_none_or(|profile| profile.networking.vlans.is_empty())
        };
        subnet.map_or_else(has_one_link, |subnet| subnet.contains(&address))
            || self.nics.iter().any(|nic| nic.ip == Some(address) && nic.network.as_ref() == Some(network))
    }
}

impl Config {
    /// By name.
    pub fn members<'c>(&'c self, cluster: &'c ClusterName) -> impl Iterator<Item = (&'c Arc<Machine>, Role)> + Clone {
        self.machines.values().filter_map(move |machine| {
            machine.membership.as_ref().filter(|it| it.cluster.name == *cluster).map(|it| (machine, it.role))
        })
    }
}
