//! One machine's install, and what its templates are told of it.

use muster_core::secret::Secret;
use russh::keys::PublicKey;
use serde_json::{Value, json};

use super::{
    RenderError, Urls,
    language::{Language, Template},
    network::{Links, Surroundings},
    proxy::{no_proxy, proxy, proxy_for},
};
use crate::{
    config::{
        Account, Config, FileSystem, Installer, Machine, Partition, Password, Profile, Script, Sudo,
        ignition::IgnitionFile,
    },
    images::{self, Release},
};

const KEY_PLACEHOLDER: &str = "ssh-ed25519 MUSTER-KEY muster";
pub(super) const RUNTIME_PATH: &str = "/run/muster/runtime.sh";
const SCRIPT: Template = Template { name: "script", language: Language::Shell, source: "" };
/// Words that mean something to an installer alone.
const INSTALLER_PREFIXES: [&str; 3] = ["inst.", "coreos.inst.", "coreos.live."];

pub struct Setup<'a> {
    pub config: &'a Config,
    pub machine: &'a Machine,
    pub profile: &'a Profile,
    pub urls: Urls,
    /// muster's public key.
    pub muster_key: &'a str,
    /// `None` where the image does not tell, or has not been pulled.
    pub release: Option<Release>,
    pub surroundings: Surroundings,
    /// What its OpenShift cluster gives to its role.
    pub role_config: Option<IgnitionFile>,
}

impl<'a> Setup<'a> {
    /// With placeholders for what only the daemon knows.
    pub fn preview(config: &'a Config, machine: &'a Machine, profile: &'a Profile) -> Self {
        let release = images::known_release(&config.server.state_dir, &profile.image);
        Self::preview_of(config, machine, profile, release)
    }

    pub(super) fn preview_of(
        config: &'a Config,
        machine: &'a Machine,
        profile: &'a Profile,
        release: Option<Release>,
    ) -> Self {
        let urls = Urls::placeholders(config.server.http_port, &machine.name);
        let surroundings = Surroundings::placeholders(config, machine);
        Self {
            config,
            machine,
            profile,
            urls,
            muster_key: KEY_PLACEHOLDER,
            release,
            surroundings,
            role_config: super::ignition::role_preview(machine),
        }
    }

    /// A mistake in what the profile asks for.
    pub(super) fn refuse(&self, cause: impl Into<String>) -> RenderError {
        let owner = self.profile.name.as_ref().map(|name| format!("profile {name}"));
        RenderError::new(owner.unwrap_or_else(|| format!("machine {}", self.machine.name)), cause)
    }

    pub(super) fn check_image(&self) -> Result<(), RenderError> {
        let (image, installer) = (&self.profile.image.name, self.profile.installer);
        match self.release.as_ref().map(|release| (release.distribution, Installer::of(release.distribution))) {
            Some((distribution, fit)) if fit != installer && !matches!(installer, Installer::DiskImage) => {
                Err(self.refuse(format!("image {image} holds {distribution}; write installer = \"{fit}\"")))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn links(&self) -> Result<Links, RenderError> {
        Links::of(self.machine, self.profile, self.config, &self.surroundings)
            .map_err(|error| self.refuse(error.to_string()))
    }

    /// muster's key, then the profile's.
    pub(super) fn root_keys(&self) -> Vec<String> {
        [self.muster_key.to_owned()].into_iter().chain(key_lines(&self.profile.ssh_keys)).collect()
    }

    /// The admin first. Each comes with all the keys that let it in.
    pub(super) fn accounts(&self) -> impl Iterator<Item = (&Account, Vec<String>)> {
        let system = &self.profile.system;
        let admin = system.admin.iter().map(|admin| (admin, &self.profile.ssh_keys[..]));
        let all = admin.chain(system.users.iter().map(|user| (user, &[][..])));
        all.map(|(account, shared)| (account, key_lines(shared).chain(key_lines(&account.ssh_keys)).collect()))
    }

    /// The profile's, and those that its other keys need of a distribution.
    pub(super) fn packages(&self) -> Vec<String> {
        let system = &self.profile.system;
        let needed = [
            ("openssh-server", true),
            ("sudo", self.accounts().any(|(account, _)| account.sudo != Sudo::No)),
            ("ca-certificates", !system.ca_certificates.is_empty()),
        ];
        let needed = needed.into_iter().filter(|(_, is_needed)| *is_needed).map(|(name, _)| name.to_owned());
        needed.filter(|name| !system.packages.contains(name)).chain(system.packages.iter().cloned()).collect()
    }

    /// Those of the installed system.
    pub(super) fn kernel_args(&self) -> Vec<String> {
        let console = self.profile.system.serial_console.iter().flat_map(|console| console.kernel_args());
        let is_for_installer = |word: &String| INSTALLER_PREFIXES.iter().any(|prefix| word.starts_with(prefix));
        console.chain(self.profile.kernel_args.iter().cloned()).filter(|word| !is_for_installer(word)).collect()
    }

    pub(super) fn proxy(&self) -> Option<&str> {
        proxy(self.profile)
    }

    pub(super) fn no_proxy(&self) -> Vec<String> {
        no_proxy(self.profile, &self.urls, self.config.server.domain.as_ref())
    }

    pub(super) fn proxy_for(&self, url: &str) -> Option<&str> {
        proxy_for(self.profile, &self.urls, self.config.server.domain.as_ref(), url)
    }

    /// Each with its name.
    pub(super) fn scripts(&self) -> Result<Vec<(String, String)>, RenderError> {
        let render = |script: &Script| match script {
            Script::Plain { name, text } => Ok((name.clone(), text.to_string())),
            Script::Template(own) => {
                let name = own.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
                Ok((name, SCRIPT.render_own(Some(own), &self.values())?))
            }
        };
        self.profile.system.post_scripts.iter().map(render).collect()
    }

    /// A line of shell that fetches the runtime into the installer.
    pub(super) fn fetch_runtime(&self) -> String {
        let options = "-gfsS --noproxy '*' --retry 60 --retry-delay 3 --retry-connrefused";
        format!("mkdir -p /run/muster && curl {options} -o {RUNTIME_PATH} '{}'", self.urls.runtime())
    }

    /// A line of shell that runs one phase of the runtime.
    pub(super) fn runtime_phase(phase: &str) -> String {
        format!("sh {RUNTIME_PATH} {phase}")
    }

    /// What every template may use. These names are promised to operators.
    pub(super) fn values(&self) -> Value {
        let Self { machine, profile, .. } = self;
        let (system, domain) = (&profile.system, self.config.server.domain.as_ref());
        let usual_file_system = match profile.installer {
            Installer::Preseed | Installer::Autoinstall => FileSystem::Ext4,
            _ => FileSystem::Xfs,
        };
        let layout = if system.partitions.is_empty() { Partition::whole_disk() } else { system.partitions.clone() };
        let repository = |it: &crate::config::Repository| {
            json!({"name": it.name, "url": it.url, "proxy": self.proxy_for(&it.url), "gpg_key": it.gpg_key.as_deref(),
                   "suite": it.suite, "components": it.components})
        };
        json!({
            "name": machine.name,
            "domain": domain,
            "fqdn": domain.map_or(machine.name.to_string(), |domain| format!("{}.{domain}", machine.name)),
            "nics": Vec::from_iter(machine.nics.iter().map(|nic| json!({"mac": nic.mac, "ip": nic.ip}))),
            "cluster": machine.membership.as_ref().map(|membership| &membership.cluster.name),
            "distribution": self.release.as_ref().map(|release| release.distribution),
            "version": self.release.as_ref().map(|release| &release.version).or(profile.image.version.as_ref()),
            "status_url": self.urls.status(),
            "repository_url": self.urls.repository(&profile.image),
            "language": system.language.as_deref().unwrap_or("en_US.UTF-8"),
            "keyboard": system.keyboard.as_deref().unwrap_or("us"),
            "timezone": system.timezone.as_deref().unwrap_or("UTC"),
            "ntp": system.ntp,
            "ssh_keys": self.root_keys(),
            "root_password_hash": system.root_password.as_ref().map(Password::hash).map(Secret::expose),
            "users": Vec::from_iter(self.accounts().map(user_values)),
            "packages": self.packages(),
            "repositories": Vec::from_iter(system.repositories.iter().map(repository)),
            "proxy": self.proxy(),
            "no_proxy": self.no_proxy(),
            "ca_certificates": Vec::from_iter(system.ca_certificates.iter().map(|certificate| &*certificate.0)),
            "partitions": Vec::from_iter(layout.iter().map(|partition| partition_values(partition, usual_file_system))),
            "lvm": system.lvm,
            "kernel_args": self.kernel_args(),
            "vars": profile.templates.variables,
        })
    }
}

pub(super) fn key_lines(keys: &[PublicKey]) -> impl Iterator<Item = String> {
    keys.iter().filter_map(|key| key.to_openssh().ok())
}

fn user_values((account, keys): (&Account, Vec<String>)) -> Value {
    let Account { name, sudo, groups, shell, password, .. } = account;
    let hash = password.as_ref().map(Password::hash).map(Secret::expose);
    json!({"name": name, "password_hash": hash, "ssh_keys": keys, "sudo": sudo, "groups": groups, "shell": shell})
}

pub(super) fn partition_values(partition: &Partition, usual: FileSystem) -> Value {
    let Partition { mount, size_mib, filesystem } = partition;
    let filesystem = if mount == Partition::SWAP { json!(Partition::SWAP) } else { json!(filesystem.unwrap_or(usual)) };
    json!({"mount": mount, "size_mib": size_mib, "filesystem": filesystem, "volume": partition.volume()})
}
