//! Where an OpenShift cluster's files lie. All of it is for the daemon alone.

use std::path::{Path, PathBuf};

use muster_core::{cluster::Role, facts::InstallId, name::ClusterName};

#[derive(Debug, Clone)]
pub struct Folder(PathBuf);

impl Folder {
    pub fn of(state_dir: &Path, cluster: &ClusterName) -> Self {
        Self(state_dir.join("openshift").join(cluster.as_str()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The installer's downloads, which serve the next installation too.
    pub fn cache(&self) -> PathBuf {
        self.0.join("cache")
    }

    pub fn holds_installation(&self) -> bool {
        self.0.read_dir().into_iter().flatten().flatten().any(|entry| entry.path() != self.cache())
    }

    /// Of the CoreOS that its machines are installed from now.
    pub fn stream(&self) -> PathBuf {
        self.0.join("stream.json")
    }

    /// What a machine is written with now. `None` stands for the bootstrap machine.
    pub fn ignition(&self, role: Option<Role>) -> PathBuf {
        self.0.join(ignition_name(role))
    }

    /// The installer's directory for one installation.
    pub fn work(&self, installation: InstallId) -> PathBuf {
        self.0.join(installation.to_string())
    }

    /// `name` is `kernel`, `initrd0` or `rootfs`.
    pub fn agent_file(&self, installation: InstallId, name: impl std::fmt::Display) -> PathBuf {
        self.work(installation).join(format!("agent-{name}"))
    }
}

/// As the installer calls them.
pub fn ignition_name(role: Option<Role>) -> String {
    format!("{}.ign", role.map_or("bootstrap", pool_name))
}

pub fn pool_name(role: Role) -> &'static str {
    match role {
        Role::ControlPlane => "master",
        Role::Worker => "worker",
    }
}
