//! kubeadm's `JoinConfiguration`.

use std::{fmt, net::Ipv4Addr};

use muster_core::{name::MachineName, secret::Secret};
use serde_json::json;

use super::control_plane::{BootstrapToken, Discovery};

/// The part of a Kubernetes version that decides what works together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Release(u32, u32);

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

pub(super) fn document(
    kubeadm: Release,
    name: &MachineName,
    address: Ipv4Addr,
    discovery: &Discovery,
    token: &BootstrapToken,
) -> Secret {
    let (api_version, kubelet_arguments) = if kubeadm >= Release(1, 31) {
        ("kubeadm.k8s.io/v1beta4", json!([{"name": "node-ip", "value": address}]))
    } else {
        ("kubeadm.k8s.io/v1beta3", json!({"node-ip": address}))
    };
    let document = json!({
        "apiVersion": api_version,
        "kind": "JoinConfiguration",
        "discovery": {"bootstrapToken": {
            "apiServerEndpoint": discovery.endpoint,
            "token": token.whole().expose(),
            "caCertHashes": discovery.ca_hashes.iter().map(|hash| format!("sha256:{hash}")).collect::<Vec<_>>(),
        }},
        "nodeRegistration": {"name": name, "kubeletExtraArgs": kubelet_arguments},
    });
    Secret::new(document.to_string())
}
