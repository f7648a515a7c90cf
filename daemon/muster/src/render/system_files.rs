//! The files that make a written disk image into this machine.
//!
//! Only the runtime sees what the image contains, so every variant is rendered and it picks.

use muster_core::{facts::InstallId, mac::MacAddr, name::Domain};
use serde::Serialize;
use serde_json::json;

use crate::config::{Machine, Profile};

pub const INSTALL_ID_PATH: &str = "/etc/muster/install-id";
const SEED: &str = "/var/lib/cloud/seed/nocloud";

#[derive(Debug, Serialize)]
pub struct SystemFile {
    layer: Layer,
    mode: &'static str,
    path: String,
    content: String,
}

/// What the image must have for a file to apply.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Layer {
    Always,
    CloudInit,
    Networkd,
    NetworkManager,
    Ifupdown,
}

impl Layer {
    fn public(self, path: impl Into<String>, content: String) -> SystemFile {
        SystemFile { layer: self, mode: "0644", path: path.into(), content }
    }

    fn private(self, path: impl Into<String>, content: String) -> SystemFile {
        SystemFile { mode: "0600", ..self.public(path, content) }
    }
}

pub struct System<'a> {
    pub machine: &'a Machine,
    pub profile: &'a Profile,
    pub domain: Option<&'a Domain>,
    /// muster's public key.
    pub muster_key: &'a str,
}

impl System<'_> {
    pub fn files(&self, install_id: InstallId) -> Vec<SystemFile> {
        let name = &self.machine.name;
        let keys = [self.muster_key.to_owned()].into_iter().chain(self.operator_keys()).map(|key| key + "\n");
        let meta_data = json!({"instance-id": install_id, "local-hostname": name});
        // ds-identify reads this list with grep, so it must stay on one line.
        let cloud_settings = "datasource_list: [ NoCloud, None ]\nssh_deletekeys: false\n";
        let mut files = vec![
            Layer::Always.public("/etc/hostname", format!("{name}\n")),
            Layer::Always.private("/root/.ssh/authorized_keys", keys.collect()),
            Layer::Always.public(INSTALL_ID_PATH, format!("{install_id}\n")),
            Layer::CloudInit.public("/etc/cloud/cloud.cfg.d/99-muster.cfg", cloud_settings.to_owned()),
            Layer::CloudInit.private(format!("{SEED}/meta-data"), format!("{meta_data:#}\n")),
            Layer::CloudInit.private(format!("{SEED}/user-data"), self.user_data()),
            Layer::CloudInit.private(format!("{SEED}/network-config"), self.cloud_network()),
            Layer::Networkd.public("/etc/systemd/network/10-muster.network", self.networkd()),
            Layer::Ifupdown.public("/etc/network/interfaces.d/muster", self.ifupdown()),
        ];
        files.extend(self.cards().map(|(id, mac)| {
            let keyfile = format!(
                "[connection]\nid={id}\ntype=ethernet\n\n[ethernet]\nmac-address={mac}\n\n[ipv4]\nmethod=auto\n"
            );
            Layer::NetworkManager.private(format!("/etc/NetworkManager/system-connections/{id}.nmconnection"), keyfile)
        }));
        files
    }

    /// JSON is YAML, and leaves no doubt about what is a string.
    pub fn user_data(&self) -> String {
        let name = &self.machine.name;
        let mut settings = json!({
            "hostname": name,
            "disable_root": false,
            "ssh_pwauth": false,
            // muster has been told these keys, and would refuse new ones.
            "ssh_deletekeys": false,
        });
        if let Some(domain) = self.domain {
            settings["fqdn"] = format!("{name}.{domain}").into();
            settings["prefer_fqdn_over_hostname"] = false.into();
        }
        if !self.profile.ssh_keys.is_empty() {
            settings["ssh_authorized_keys"] = self.operator_keys().collect();
        }
        format!("#cloud-config\n{settings:#}\n")
    }

    fn operator_keys(&self) -> impl Iterator<Item = String> {
        self.profile.ssh_keys.iter().filter_map(|key| key.to_openssh().ok())
    }

    fn cards(&self) -> impl Iterator<Item = (String, MacAddr)> {
        self.machine.nics.iter().enumerate().map(|(index, nic)| (format!("muster{index}"), nic.mac))
    }

    fn cloud_network(&self) -> String {
        let ethernets: serde_json::Map<_, _> = self
            .cards()
            .map(|(id, mac)| (id, json!({"match": {"macaddress": mac}, "dhcp4": true, "dhcp-identifier": "mac"})))
            .collect();
        format!("{:#}\n", json!({"version": 2, "ethernets": ethernets}))
    }

    fn networkd(&self) -> String {
        let macs: Vec<String> = self.cards().map(|(_, mac)| mac.to_string()).collect();
        // `Type` keeps out bridges and VLANs, which borrow their card's address.
        format!(
            "[Match]\nMACAddress={}\nType=ether\n\n[Network]\nDHCP=ipv4\n\n[DHCPv4]\nClientIdentifier=mac\n",
            macs.join(" ")
        )
    }

    fn ifupdown(&self) -> String {
        self.cards().map(|(id, mac)| format!("auto mac/{mac}={id}\niface {id} inet dhcp\n")).collect()
    }
}
