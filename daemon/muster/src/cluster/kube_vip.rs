//! kube-vip's static pod, with which the control planes hold the API's address among themselves.

use serde_json::json;

use super::survey::Fitness;
use crate::config::{API_PORT, Balancer, Cluster};

const IMAGE: &str = "ghcr.io/kube-vip/kube-vip:v1.2.3";
pub(super) const ADMIN: &str = "/etc/kubernetes/admin.conf";
/// Since 1.29 `admin.conf` has no rights until `kubeadm init` has granted them, through the address.
pub(super) const SUPER_ADMIN: &str = "/etc/kubernetes/super-admin.conf";

/// In one line, which is empty for a cluster with another balancer. `kubeconfig` is a path on the node.
pub(super) fn pod(cluster: &Cluster, node: &str, fitness: &Fitness, kubeconfig: &str) -> String {
    let Some(vip) = cluster.balancing.api_vip.filter(|_| cluster.balancing.by == Balancer::KubeVip) else {
        return String::new();
    };
    let (vip, port) = (vip.to_string(), API_PORT.to_string());
    let settings = [
        ("address", vip.as_str()),
        ("port", &port),
        ("vip_subnet", "32"),
        // If empty, it takes that of the default route.
        ("vip_interface", fitness.interface.as_deref().unwrap_or_default()),
        ("vip_nodename", node),
        ("vip_arp", "true"),
        ("vip_leaderelection", "true"),
        ("cp_enable", "true"),
        ("cp_namespace", "kube-system"),
    ];
    let container = json!({
        "name": "kube-vip",
        "image": cluster.blueprint.kube_vip_image.as_deref().unwrap_or(IMAGE),
        "args": ["manager"],
        "env": settings.map(|(name, value)| json!({"name": name, "value": value})),
        "securityContext": {"capabilities": {"add": ["NET_ADMIN", "NET_RAW"]}},
        "volumeMounts": [{"name": "kubeconfig", "mountPath": ADMIN, "readOnly": true}],
    });
    let spec = json!({
        "hostNetwork": true,
        "priorityClassName": "system-node-critical",
        // It reaches its own node's API server under this name, which the certificate has.
        "hostAliases": [{"ip": "127.0.0.1", "hostnames": ["kubernetes"]}],
        "containers": [container],
        "volumes": [{"name": "kubeconfig", "hostPath": {"path": kubeconfig, "type": "File"}}],
    });
    let metadata = json!({"name": "kube-vip", "namespace": "kube-system"});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}).to_string()
}
