//! The default network plugin: Flannel's own manifest, fitted to the cluster.

use ipnet::Ipv4Net;
use serde_json::{Value, json};

pub(super) const URL: &str =
    "https://raw.githubusercontent.com/flannel-io/flannel/v0.28.9/Documentation/kube-flannel.yml";
pub(super) const SHA256: &str = "e875824be2f552b45711dbda91af81b17eb961d00025d914d9fef18fad8f09c0";
/// What that manifest assumes.
const STOCK_SUBNET: &str = "10.244.0.0/16";

/// Changes only what is still as Flannel ships it, so that a copy of the manifest does as well as the default.
pub(super) fn fit(object: &mut Value, pod_subnet: Ipv4Net) {
    if object["kind"] == "ConfigMap"
        && object["metadata"]["name"] == "kube-flannel-cfg"
        && let Some(Value::String(settings)) = object.pointer_mut("/data/net-conf.json")
    {
        *settings = settings.replace(STOCK_SUBNET, &pod_subnet.to_string());
    }
    let containers = object.pointer_mut("/spec/template/spec/containers").and_then(Value::as_array_mut);
    for container in containers.into_iter().flatten().filter(|container| container["name"] == "kube-flannel") {
        // Left alone it would take the card with the default route, whichever the cluster's network is on.
        let has_chosen = container.to_string().to_lowercase().contains("iface");
        if let Some(Value::Array(environment)) = container.get_mut("env").filter(|_| !has_chosen) {
            environment
                .push(json!({"name": "FLANNELD_IFACE", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}}));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fitted(mut object: Value) -> String {
        fit(&mut object, "172.20.0.0/14".parse().unwrap());
        object.to_string()
    }

    #[test]
    fn it_gets_the_clusters_subnet_and_card_unless_it_has_its_own() {
        let settings = |subnet| json!({"kind": "ConfigMap", "metadata": {"name": "kube-flannel-cfg"}, "data": {"net-conf.json": subnet}});
        assert_eq!(fitted(settings(STOCK_SUBNET)), settings("172.20.0.0/14").to_string());
        assert_eq!(fitted(settings("10.9.0.0/16")), settings("10.9.0.0/16").to_string());

        let daemon = |name, argument| json!({"spec": {"template": {"spec": {"containers": [{"name": name, "args": [argument], "env": []}]}}}});
        assert!(fitted(daemon("kube-flannel", "--ip-masq")).contains("status.hostIP"));
        for other in [daemon("kube-flannel", "--iface=eth1"), daemon("calico", "--ip-masq")] {
            assert_eq!(fitted(other.clone()), other.to_string());
        }
    }
}
