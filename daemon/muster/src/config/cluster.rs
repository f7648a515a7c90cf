//! `[cluster.NAME]`.

use std::{collections::BTreeMap, net::Ipv4Addr, sync::Arc};

use ipnet::Ipv4Net;
use muster_core::{
    cluster::{HostPort, Role},
    name::{ClusterName, MachineName, NetworkName},
};

use super::{
    Access, Balancer, Cluster, Config, Machine, Server, balancing, blueprint, cluster_access,
    declarations::Declarations,
    openshift,
    problem::{Checked, check_all},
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
        openshift::KEYS,
        openshift::OWN_KEYS,
    ],
};
const KUBEADM_KEYS: &[&str] =
    &["cni", "kubeadm_config", "kube_vip_image", "image_repository", "ssh_host", "api_endpoint", "node_local_proxy"];

pub fn read(name: Checked<ClusterName>, value: Value, known: openshift::Known) -> Checked<Cluster> {
    let (table, networks) = (Table::open(value, &SHAPE)?, known.networks);
    let kind = table.optional("kind", |kind| kind.choice(&[("kubeadm", false), ("openshift", true)]));
    let is_openshift = matches!(kind, Ok(Some(true)));
    let openshift = is_openshift.then(|| openshift::read(&name, value, &table, known)).transpose();
    let access = cluster_access::read(&table);
    let node_local_proxy = table.optional("node_local_proxy", Value::boolean).map(Option::unwrap_or_default);
    let api_endpoint = table.optional("api_endpoint", |value| cluster_access::api_endpoint(value, node_local_proxy));
    let version = table.optional("version", |value| version(value, is_openshift));
    let network = table.optional("network", |name| networks.find(name));
    let steps = table.optional("steps", super::steps::of_cluster);
    let (balancing, blueprint) = (balancing::read(&table), blueprint::read(&table, is_openshift));

    let lacks = |keys: &str, mend: &str| value.refuse_key(format!("cluster `{}` has no {keys}", value.key), mend);
    kind?.ok_or_else(|| lacks("`kind`", "add kind = \"kubeadm\" or \"openshift\""))?;
    let (other, its_keys) = match is_openshift {
        true => ("kubeadm", KUBEADM_KEYS.to_vec()),
        false => ("openshift", [openshift::KEYS, openshift::OWN_KEYS].concat()),
    };
    let stray =
        |key: Value| Err::<(), _>(key.refuse_key(format!("`{}` is only for kind = {other:?}", key.key), "remove it"));
    check_all(its_keys.iter().filter_map(|key| table.get(key)).map(stray))?;
    let (openshift, balancing) = (openshift?, balancing?);
    let balancing = balancing::fit(balancing, openshift.as_ref().map(|it| it.method), value, &table)?;
    let usual_steps =
        if matches!(access, Ok(Access::Own)) && !is_openshift { super::steps::usual(value)? } else { Arc::default() };
    let cluster = Cluster {
        name: name?,
        version: version?,
        network: network?.map(|network| network.name.clone()),
        access: access?,
        api_endpoint: api_endpoint?,
        node_local_proxy: node_local_proxy?,
        balancing,
        blueprint: blueprint?,
        openshift,
        steps: steps?.unwrap_or(usual_steps),
    };
    if !cluster.is_own() {
        super::steps::check_version(cluster.steps.iter(), Some(&cluster), value)?;
        return match balancing::KEYS
            .iter()
            .chain(blueprint::OWN_KEYS)
            .chain(openshift::OWN_KEYS)
            .find_map(|key| table.get(key))
        {
            None => Ok(cluster),
            Some(stray) => Err(stray.refuse_key(
                format!("`{}` is only for a cluster that muster makes", stray.key),
                "remove it; with `kubeconfig` or `ssh_host`, this is an existing cluster",
            )),
        };
    }
    if cluster.version.is_none() && !is_openshift {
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

fn version(value: Value, is_openshift: bool) -> Checked<String> {
    let text = value.line()?;
    // As in 4.20.0-okd-scos.1.
    let release = text.split_once('-').filter(|_| is_openshift).map_or(&*text, |(release, _)| release);
    let numbers: Vec<_> = release.trim_start_matches('v').split('.').collect();
    if !(2..=3).contains(&numbers.len()) || !numbers.iter().all(|number| number.parse::<u16>().is_ok()) {
        let (product, minor) = if is_openshift { ("OpenShift", "4.20") } else { ("Kubernetes", "1.34") };
        return Err(value
            .refuse(format!("{text:?} is not a version of {product}"), format!("write \"{minor}\" or \"{minor}.2\"")));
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
                match cluster.openshift {
                    Some(_) => "add `api_vip`, a free address on its network",
                    None => {
                        "add `api_vip`, a free address on its network; or `api_endpoint`, the name of your own balancer"
                    }
                },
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

    /// The DNS name of its `api_vip`, for kubeadm.
    pub fn api_name(&self, server: &Server) -> Option<String> {
        self.balancing
            .api_vip
            .filter(|_| self.openshift.is_none())
            .and(server.domain.as_ref())
            .map(|domain| format!("api.{}.{domain}", self.name))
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
