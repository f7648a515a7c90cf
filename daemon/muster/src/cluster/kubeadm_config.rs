//! The documents that kubeadm is given: muster's own, with the operator's merged over them.

use std::{fmt, net::Ipv4Addr};

use muster_core::{
    cluster::{HostPort, Role},
    secret::Secret,
};
use serde_json::{Value, json};

use super::{
    discovery::Discovery,
    survey::{Fitness, Newcomer},
    token::BootstrapToken,
};
use crate::config::{API_PORT, Cluster};

/// Where `templates/kubeadm-run.sh` puts it.
const DISCOVERY_FILE: &str = "/run/muster-join.d/discovery.conf";
const OLD_API: &str = "kubeadm.k8s.io/v1beta3";
const NEW_API: &str = "kubeadm.k8s.io/v1beta4";

/// The part of a Kubernetes version that decides what works together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Release(pub u32, pub u32);

impl Release {
    /// From `1.34`, `v1.34.3` and the like.
    pub fn parse(version: &str) -> Option<Self> {
        let mut numbers = version.trim_start_matches('v').split('.').map(str::parse);
        Some(Self(numbers.next()?.ok()?, numbers.next()?.ok()?))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.0, self.1)
    }
}

/// Each text is one line. A tab, which JSON never holds as such, stands for a line break.
pub(super) struct Settings {
    pub documents: Secret,
    pub discovery_file: Secret,
}

pub(super) fn for_init(node: &Newcomer, fitness: &Fitness) -> Settings {
    let (cluster, version) = (node.cluster(), api_version(node.cluster(), fitness));
    let blueprint = &cluster.blueprint;
    let endpoint = cluster.shared_endpoint().unwrap_or(HostPort::new(fitness.address, API_PORT));
    let vip = cluster.balancing.api_vip.map(|vip| vip.to_string());
    let names: Vec<String> = cluster.api_name(&node.app.config().server).into_iter().chain(vip).collect();
    let mut whole = json!({
        "apiVersion": version,
        "kind": "ClusterConfiguration",
        "clusterName": cluster.name,
        "kubernetesVersion": kubernetes_version(cluster, fitness),
        "controlPlaneEndpoint": endpoint.to_string(),
        "networking": {"podSubnet": blueprint.pod_subnet, "serviceSubnet": blueprint.service_subnet},
        "apiServer": {"certSANs": names},
    });
    if let Some(repository) = &blueprint.image_repository {
        whole["imageRepository"] = json!(repository);
    }
    let init = json!({
        "apiVersion": version,
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": fitness.address},
        "nodeRegistration": registration(node, fitness),
        // kubeadm insists on making one, which nobody needs.
        "bootstrapTokens": [{"ttl": "1m"}],
    });
    let kubelet = json!({"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "serverTLSBootstrap": true});
    let proxy = json!({"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration"});
    Settings { documents: merged(cluster, [init, whole, kubelet, proxy]), discovery_file: Secret::new(String::new()) }
}

/// A control plane is given the key of the certificates that have been uploaded for it.
pub(super) fn for_join(
    node: &Newcomer,
    fitness: &Fitness,
    discovery: &Discovery,
    token: &BootstrapToken,
    certificate_key: &Secret,
) -> Settings {
    let token = token.whole();
    let (method, file) = if discovery.endpoint == discovery.published {
        let hashes: Vec<_> = discovery.ca_hashes().map(|hash| format!("sha256:{hash}")).collect();
        let endpoint = discovery.endpoint.to_string();
        let by_token = json!({"apiServerEndpoint": endpoint, "token": token.expose(), "caCertHashes": hashes});
        (json!({"bootstrapToken": by_token}), String::new())
    } else {
        // Discovery by token ends at the published server, whichever it began at.
        let method = json!({"file": {"kubeConfigPath": DISCOVERY_FILE}, "tlsBootstrapToken": token.expose()});
        (method, discovery_file(discovery, &token))
    };
    let mut join = json!({
        "apiVersion": api_version(node.cluster(), fitness),
        "kind": "JoinConfiguration",
        "discovery": method,
        "nodeRegistration": registration(node, fitness),
    });
    if node.seat.role == Role::ControlPlane {
        let endpoint = json!({"advertiseAddress": fitness.address});
        join["controlPlane"] = json!({"localAPIEndpoint": endpoint, "certificateKey": certificate_key.expose()});
    }
    Settings { documents: merged(node.cluster(), [join]), discovery_file: Secret::new(file) }
}

/// For the control plane that uploads its certificates. What kubeadm is not told, it would look up. Newer ones
/// use the API server at `sponsor`, and not the one in admin.conf.
pub(super) fn for_upload(cluster: &Cluster, fitness: &Fitness, sponsor: Ipv4Addr, certificate_key: &Secret) -> Secret {
    let version = api_version(cluster, fitness);
    let init = json!({
        "apiVersion": version,
        "kind": "InitConfiguration",
        "certificateKey": certificate_key.expose(),
        "localAPIEndpoint": {"advertiseAddress": sponsor},
        "nodeRegistration": {"criSocket": "unix:///unused"},
    });
    let whole =
        json!({"apiVersion": version, "kind": "ClusterConfiguration", "kubernetesVersion": fitness.exact_version});
    in_one_line([init, whole])
}

/// With only a minor version, kubeadm would ask the internet for the newest.
fn kubernetes_version(cluster: &Cluster, fitness: &Fitness) -> String {
    let exact = cluster.version.as_deref().filter(|version| version.split('.').count() == 3);
    exact.map_or_else(|| fitness.exact_version.clone(), |exact| format!("v{}", exact.trim_start_matches('v')))
}

/// The operator's documents decide, since they are merged as they are.
fn api_version(cluster: &Cluster, fitness: &Fitness) -> &'static str {
    let given = ["ClusterConfiguration", "InitConfiguration", "JoinConfiguration"].into_iter();
    let mut given = given.filter_map(|kind| cluster.blueprint.kubeadm.get(kind)?.get("apiVersion"));
    if fitness.release < Release(1, 31) || given.any(|version| version == OLD_API) { OLD_API } else { NEW_API }
}

fn registration(node: &Newcomer, fitness: &Fitness) -> Value {
    let arguments = match api_version(node.cluster(), fitness) {
        OLD_API => json!({"node-ip": fitness.address}),
        _ => json!([{"name": "node-ip", "value": fitness.address}]),
    };
    let mut registration = json!({"name": node.machine.name, "kubeletExtraArgs": arguments});
    // From its first moment, so that nothing is scheduled there in between.
    if let Some(taints) = &node.membership.marks.taints {
        registration["taints"] = json!(taints);
    }
    registration
}

fn merged<const N: usize>(cluster: &Cluster, documents: [Value; N]) -> Secret {
    in_one_line(documents.map(|mut document| {
        if let Some(given) = document["kind"].as_str().and_then(|kind| cluster.blueprint.kubeadm.get(kind)) {
            merge(&mut document, &Value::Object(given.clone()));
        }
        document
    }))
}

/// Tables are merged, lists joined, and anything else replaced.
pub fn merge(ours: &mut Value, given: &Value) {
    match (ours, given) {
        (Value::Object(ours), Value::Object(given)) => {
            given.iter().for_each(|(key, value)| merge(ours.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(ours), Value::Array(given)) => ours.extend(given.iter().cloned()),
        (_, Value::Null) => {}
        (ours, given) => *ours = given.clone(),
    }
}

fn in_one_line<const N: usize>(documents: [Value; N]) -> Secret {
    Secret::new(documents.map(|document| format!("---\t{document}")).join("\t"))
}

/// Older kubeadms replace the file's server with the published one if they can read cluster-info.
/// Only anonymous requests may, so the file has the token.
fn discovery_file(discovery: &Discovery, token: &Secret) -> String {
    let server = format!("https://{}", discovery.endpoint);
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "cluster", "cluster": {"server": server, "certificate-authority-data": discovery.ca_data}}],
        "users": [{"name": "node", "user": {"token": token.expose()}}],
        "contexts": [{"name": "join", "context": {"cluster": "cluster", "user": "node"}}],
        "current-context": "join",
    })
    .to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_operators_settings_are_added_to_musters() {
        let mut ours = json!({"apiServer": {"certSANs": ["vip"]}, "networking": {"podSubnet": "p"}, "on": true});
        merge(&mut ours, &json!({"apiServer": {"certSANs": ["own"], "x": {"y": 1}}, "networking": null, "on": false}));
        let wanted = json!({"apiServer": {"certSANs": ["vip", "own"], "x": {"y": 1}}, "networking": {"podSubnet": "p"}, "on": false});
        assert_eq!(ours, wanted);
    }
}
