//! The keys that upstream's `pkg/types` has, as far as muster's tests use them. As there, any other is an error.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

macro_rules! strict {
    ($($item:item)*) => {
        $(#[derive(Serialize, Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "camelCase")]
        $item)*
    };
}

strict! {
    pub struct InstallConfig {
        api_version: String,
        pub base_domain: String,
        pub metadata: Metadata,
        control_plane: Pool,
        compute: [Pool; 1],
        networking: Networking,
        platform: Platform,
        pub pull_secret: String,
        ssh_key: String,
        feature_set: Option<String>,
        fips: Option<bool>,
    }
    pub struct Metadata { pub name: String }
    struct Pool { name: Role, replicas: usize, architecture: String, hyperthreading: Option<String>, fencing: Option<Fencing> }
    enum Role { Master, Worker }
    struct Fencing { credentials: [Credential; 2] }
    struct Credential { host_name: String, address: String, username: String, password: String, certificate_verification: String }
    struct Networking { network_type: String, cluster_network: Vec<PodNetwork>, service_network: Vec<String>, machine_network: Vec<Network> }
    struct PodNetwork { cidr: String, host_prefix: u8 }
    struct Network { cidr: String }
    enum Platform { None {}, Baremetal(Box<BareMetal>) }
    struct BareMetal {
        #[serde(rename = "apiVIPs")]
        api_vips: [Ipv4Addr; 1],
        #[serde(rename = "ingressVIPs")]
        ingress_vips: [Ipv4Addr; 1],
        provisioning_network: Option<String>,
        #[serde(rename = "provisioningNetworkCIDR")]
        provisioning_network_cidr: Option<String>,
        external_bridge: Option<String>,
        provisioning_bridge: Option<String>,
        hosts: Option<Vec<MetalHost>>,
    }
    struct MetalHost {
        name: String,
        role: Role,
        #[serde(rename = "bootMACAddress")]
        boot_mac_address: String,
        boot_mode: String,
        bmc: Bmc,
        root_device_hints: Option<DiskHints>,
    }
    struct Bmc { address: String, username: String, password: String, disable_certificate_verification: bool }
    struct DiskHints {
        device_name: Option<String>,
        serial_number: Option<String>,
        wwn: Option<String>,
        model: Option<String>,
        rotational: Option<bool>,
    }

    pub struct AgentConfig {
        api_version: String,
        kind: String,
        metadata: Metadata,
        #[serde(rename = "rendezvousIP")]
        rendezvous_ip: Ipv4Addr,
        #[serde(rename = "bootArtifactsBaseURL")]
        pub boot_artifacts_base_url: Option<String>,
        #[serde(rename = "additionalNTPSources")]
        additional_ntp_sources: Option<Vec<String>>,
        hosts: Vec<AgentHost>,
    }
    struct AgentHost { hostname: String, role: Role, interfaces: Vec<Interface>, root_device_hints: Option<DiskHints> }
    struct Interface { name: String, mac_address: String }
}

impl InstallConfig {
    pub fn validate(&self, has_two_nodes_by_default: bool) -> Result<()> {
        ensure!(self.api_version == "v1", "install-config version must be \"v1\"");
        let pull_secret: serde_json::Value = serde_json::from_str(&self.pull_secret).context("pullSecret")?;
        ensure!(pull_secret["auths"].is_object(), "pullSecret: auths required");
        let fencing = self.control_plane.fencing.as_ref();
        ensure!(
            fencing.is_some() == (self.control_plane.replicas == 2),
            "two control planes, and only those, take fencing"
        );
        ensure!(
            fencing.is_none() || has_two_nodes_by_default || self.feature_set.is_some(),
            "fencing needs the gate DualReplica"
        );
        let mut credentials = fencing.iter().flat_map(|fencing| &fencing.credentials);
        ensure!(
            credentials.all(|it| it.address.contains("redfish")),
            "fencing only supports redfish-compatible BMC addresses"
        );
        if let Platform::Baremetal(metal) = &self.platform {
            let replicas = self.control_plane.replicas + self.compute[0].replicas;
            ensure!(metal.api_vips != metal.ingress_vips, "VIP for API must not be one of the Ingress VIPs");
            ensure!(metal.hosts.as_ref().is_none_or(|hosts| hosts.len() >= replicas), "not enough hosts");
        }
        Ok(())
    }
}
