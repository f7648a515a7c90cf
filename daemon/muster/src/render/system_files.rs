//! The files that make an installed system into this machine.
//!
//! Only the runtime sees what the system contains, so every variant is rendered and it picks.

use muster_core::facts::InstallId;
use serde::Serialize;
use serde_json::json;
use url::Url;

use super::{RenderError, Setup, language::cloud_config, network::NetworkFile, setup::key_lines};
use crate::config::{Installer, Repository, Sudo};

pub(super) const INSTALL_ID_PATH: &str = "/etc/muster/install-id";
const SEED: &str = "/var/lib/cloud/seed/nocloud";
const CONTAINER_RUNTIMES: [&str; 3] = ["containerd", "crio", "docker"];
const COREOS_UPDATERS: [&str; 2] = ["rpm-ostreed", "zincati"];

pub(super) struct SystemFile {
    pub layer: Layer,
    pub mode: u32,
    pub path: String,
    pub content: String,
    /// It goes at the end of a file that the system may have.
    pub is_addition: bool,
}

/// What the system must have for a file to apply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Layer {
    Always,
    Apt,
    Dnf,
    CloudInit,
    Netplan,
    Networkd,
    NetworkManager,
    Ifupdown,
}

impl Layer {
    fn public(self, path: impl Into<String>, content: impl Into<String>) -> SystemFile {
        SystemFile { layer: self, mode: 0o644, path: path.into(), content: content.into(), is_addition: false }
    }

    fn private(self, path: impl Into<String>, content: impl Into<String>) -> SystemFile {
        SystemFile { mode: 0o600, ..self.public(path, content) }
    }

    fn addition(self, path: &str, content: String) -> SystemFile {
        SystemFile { is_addition: true, ..self.public(path, content) }
    }

    fn network(self, files: Vec<NetworkFile>) -> impl Iterator<Item = SystemFile> {
        files.into_iter().map(move |file| SystemFile { mode: file.mode, ..self.public(file.path, file.content) })
    }
}

pub(super) fn lines(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().map(|line| line + "\n").collect()
}

impl Setup<'_> {
    /// For the installers that end in the runtime's `configure_system`.
    pub(super) fn system_files(&self, install_id: InstallId) -> Result<Vec<SystemFile>, RenderError> {
        let (name, links) = (&self.machine.name, self.links()?);
        let meta_data = json!({"instance-id": install_id, "local-hostname": name});
        // ds-identify reads this list with grep, so it must stay on one line.
        let cloud_settings = "datasource_list: [ NoCloud, None ]\nssh_deletekeys: false\n";
        let mut files = vec![
            Layer::Always.public(INSTALL_ID_PATH, format!("{install_id}\n")),
            Layer::CloudInit.public("/etc/cloud/cloud.cfg.d/99-muster.cfg", cloud_settings),
            Layer::CloudInit.private(format!("{SEED}/meta-data"), format!("{meta_data:#}\n")),
            Layer::CloudInit.private(format!("{SEED}/user-data"), self.image_user_data()),
        ];
        // A kickstart file writes them itself, so that an operator's sections can add to them.
        if self.profile.installer != Installer::Kickstart {
            files.push(Layer::Always.private("/root/.ssh/authorized_keys", lines(self.root_keys())));
        }
        files.extend(Layer::CloudInit.network(links.cloud_init()));
        files.extend(Layer::Netplan.network(links.netplan()));
        files.extend(Layer::Networkd.network(links.networkd()));
        files.extend(Layer::NetworkManager.network(links.network_manager()));
        files.extend(Layer::Ifupdown.network(links.ifupdown()));
        files.extend(self.settings_files());
        Ok(files)
    }

    /// What the profile's keys come to where a file is enough, on any system.
    pub(super) fn settings_files(&self) -> Vec<SystemFile> {
        let system = &self.profile.system;
        let mut files = vec![Layer::Always.public("/etc/hostname", format!("{}\n", self.machine.name))];
        if let Some(language) = &system.language {
            files.push(Layer::Always.public("/etc/locale.conf", format!("LANG={language}\n")));
            files.push(Layer::Apt.public("/etc/default/locale", format!("LANG={language}\n")));
        }
        if let Some(layout) = &system.keyboard {
            files.push(Layer::Dnf.public("/etc/vconsole.conf", format!("KEYMAP={layout}\n")));
            let settings = format!("XKBMODEL=pc105\nXKBLAYOUT={layout}\nXKBVARIANT=\nXKBOPTIONS=\nBACKSPACE=guess\n");
            files.push(Layer::Apt.public("/etc/default/keyboard", settings));
        }
        if !system.ntp.is_empty() {
            let settings = format!("[Time]\nNTP={}\n", system.ntp.join(" "));
            files.push(Layer::Always.public("/etc/systemd/timesyncd.conf.d/muster.conf", settings));
        }
        for (number, certificate) in (1..).zip(&system.ca_certificates) {
            files.push(
                Layer::Dnf.public(format!("/etc/pki/ca-trust/source/anchors/muster-{number}.crt"), &*certificate.0),
            );
            files.push(
                Layer::Apt.public(format!("/usr/local/share/ca-certificates/muster-{number}.crt"), &*certificate.0),
            );
        }
        files.extend(self.sudoers());
        files.extend(self.proxy_files());
        files.extend(self.mirror_files());
        files.extend(system.repositories.iter().flat_map(|repository| self.repository_files(repository)));
        files
    }

    fn sudoers(&self) -> Option<SystemFile> {
        let rules = lines(self.accounts().filter_map(|(account, _)| match account.sudo {
            Sudo::No => None,
            Sudo::Password => Some(format!("{} ALL=(ALL:ALL) ALL", account.name)),
            Sudo::NoPassword => Some(format!("{} ALL=(ALL:ALL) NOPASSWD: ALL", account.name)),
        }));
        (!rules.is_empty()).then(|| SystemFile { mode: 0o440, ..Layer::Always.public("/etc/sudoers.d/muster", rules) })
    }

    /// A URL from the configuration holds no quote, backslash or white space.
    fn proxy_files(&self) -> Vec<SystemFile> {
        let Some(proxy) = self.proxy() else { return Vec::new() };
        let (exempt, no_proxy) = (self.no_proxy(), self.no_proxy().join(","));
        let variables = [("http_proxy", proxy), ("https_proxy", proxy), ("no_proxy", &no_proxy)];
        let variables = variables
            .iter()
            .flat_map(|(name, value)| [name.to_string(), name.to_uppercase()].map(|name| (name, value)));
        let environment = lines(variables.clone().map(|(name, value)| format!("{name}=\"{value}\"")));
        let unit = lines(variables.map(|(name, value)| format!("Environment=\"{name}={}\"", value.replace('%', "%%"))));
        // apt knows exceptions only by whole host name.
        let hosts = exempt.iter().filter(|host| !host.starts_with('.') && !host.contains(['*', '/', ':'])).cloned();
        let repositories = self.profile.system.repositories.iter().filter(|it| self.proxy_for(&it.url).is_none());
        let hosts = hosts.chain(repositories.filter_map(|it| Some(Url::parse(&it.url).ok()?.host_str()?.to_owned())));
        let apt = ["http", "https"].into_iter().flat_map(|scheme| {
            let direct = hosts.clone().map(move |host| format!("Acquire::{scheme}::Proxy::{host} \"DIRECT\";"));
            [format!("Acquire::{scheme}::Proxy \"{proxy}\";")].into_iter().chain(direct)
        });
        let mut files = vec![
            Layer::Always.addition("/etc/environment", environment),
            Layer::Apt.public("/etc/apt/apt.conf.d/90muster-proxy", lines(apt)),
            Layer::Dnf.addition("/etc/dnf/dnf.conf", format!("proxy={proxy}\n")),
        ];
        let updaters = COREOS_UPDATERS.into_iter().filter(|_| self.profile.installer == Installer::Ignition);
        files.extend(CONTAINER_RUNTIMES.into_iter().chain(updaters).map(|runtime| {
            Layer::Always.public(
                format!("/etc/systemd/system/{runtime}.service.d/muster-proxy.conf"),
                format!("[Service]\n{unit}"),
            )
        }));
        files
    }

    fn mirror_files(&self) -> Vec<SystemFile> {
        let mirrors = &self.profile.system.registry_mirrors;
        let quoted = |text: &str| toml::Value::from(text).to_string();
        let (mut files, mut containers) = (Vec::new(), String::new());
        for (registry, urls) in mirrors {
            let mut hosts = String::new();
            containers += &format!("[[registry]]\nlocation = {}\n\n", quoted(registry));
            for url in urls {
                let (origin, path) = (url.origin().ascii_serialization(), url.path().trim_end_matches('/'));
                let project =
                    path.strip_prefix("/v2").filter(|rest| rest.is_empty() || rest.starts_with('/')).unwrap_or(path);
                let host = quoted(&format!("{origin}/v2{project}"));
                hosts += &format!("[host.{host}]\ncapabilities = [\"pull\", \"resolve\"]\noverride_path = true\n\n");
                let location = quoted(&format!("{}{project}", url.authority()));
                containers +=
                    &format!("[[registry.mirror]]\nlocation = {location}\ninsecure = {}\n\n", url.scheme() == "http");
            }
            files.push(Layer::Always.public(format!("/etc/containerd/certs.d/{registry}/hosts.toml"), hosts));
        }
        if !mirrors.is_empty() {
            files.push(Layer::Always.public("/etc/containers/registries.conf.d/50-muster.conf", containers));
        }
        files
    }

    fn repository_files(&self, repository: &Repository) -> Vec<SystemFile> {
        let Repository { name, url, gpg_key, suite, components } = repository;
        let (rpm_key, apt_key) =
            (format!("/etc/pki/rpm-gpg/muster-{name}.asc"), format!("/etc/apt/keyrings/muster-{name}.asc"));
        let (rpm_trust, apt_trust) = match gpg_key {
            Some(_) => (format!("gpgcheck=1\ngpgkey=file://{rpm_key}"), format!("Signed-By: {apt_key}")),
            None => ("gpgcheck=0".to_owned(), "Trusted: yes".to_owned()),
        };
        let direct = if self.proxy().is_some() && self.proxy_for(url).is_none() { "proxy=_none_\n" } else { "" };
        let dnf = format!("[muster-{name}]\nname={name}\nbaseurl={url}\nenabled=1\n{rpm_trust}\n{direct}");
        let components =
            if components.is_empty() { String::new() } else { format!("Components: {}\n", components.join(" ")) };
        let apt =
            format!("Types: deb\nURIs: {url}\nSuites: {}\n{components}{apt_trust}\n", suite.as_deref().unwrap_or("./"));
        let mode = if Url::parse(url).is_ok_and(|url| crate::images::has_credentials(&url)) { 0o600 } else { 0o644 };
        let mut files = vec![
            SystemFile { mode, ..Layer::Dnf.public(format!("/etc/yum.repos.d/muster-{name}.repo"), dnf) },
            SystemFile { mode, ..Layer::Apt.public(format!("/etc/apt/sources.list.d/muster-{name}.sources"), apt) },
        ];
        if let Some(key) = gpg_key {
            files.extend([Layer::Dnf.public(rpm_key, &**key), Layer::Apt.public(apt_key, &**key)]);
        }
        files
    }

    /// For the cloud-init of a disk image.
    pub(super) fn image_user_data(&self) -> String {
        let name = &self.machine.name;
        let mut settings = json!({
            "hostname": name,
            "disable_root": false,
            "ssh_pwauth": false,
            // muster has been told these keys, and would refuse new ones.
            "ssh_deletekeys": false,
        });
        if let Some(domain) = &self.config.server.domain {
            settings["fqdn"] = format!("{name}.{domain}").into();
            settings["prefer_fqdn_over_hostname"] = false.into();
        }
        if !self.profile.ssh_keys.is_empty() {
            settings["ssh_authorized_keys"] = key_lines(&self.profile.ssh_keys).collect();
        }
        if let Some(language) = &self.profile.system.language {
            settings["locale"] = language.as_str().into();
        }
        cloud_config(&settings)
    }
}
