//! What stops an OpenShift cluster. None quotes a secret.

use std::{
    io,
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use muster_core::name::{ClusterName, MachineName};

use super::plan::Obstacle;
use crate::{
    cluster::{BadManifest, JoinError},
    images::ImageError,
    ssh::SshError,
    tracker::ApplyError,
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} is an existing cluster, which muster only adds workers to; it makes those without `kubeconfig`")]
    NotOwn(ClusterName),
    #[error("the cluster cannot be made as it is declared:{}", .0.iter().map(|it| format!("\n  {it}")).collect::<String>())]
    Unfit(Vec<Obstacle>),
    #[error(
        "{machine} runs the API server of a cluster to which muster has no key; give its directory as `install_dir` \
         or its `kubeconfig`, or erase it with `muster cluster rebuild {cluster} --wipe`"
    )]
    Running { cluster: ClusterName, machine: MachineName },
    #[error(
        "{} is left of a cluster {cluster} that does not answer, and may only be down; start its control planes and \
         repeat this to take it up, or give it up with `muster cluster destroy {cluster}`",
        folder.display()
    )]
    Unrecorded { cluster: ClusterName, folder: PathBuf },
    #[error("{why}; to erase the install disk of every machine of cluster {cluster}, repeat the command with `--wipe`")]
    NeedsWipe { cluster: ClusterName, why: String },
    #[error("{name} would not be installed: {why}")]
    WouldNotInstall { name: MachineName, why: String },
    #[error("{name} must be off before the installer begins, and its BMC fails: {why}")]
    StillOn { name: MachineName, why: String },
    #[error("with a `provisioner`, muster switches the members off and the installer starts them; drop `--no-power`")]
    NeedsPower,
    #[error("cannot {action} {}", path.display())]
    File { action: &'static str, path: PathBuf, source: io::Error },
    #[error(
        "cannot run {}: {error}; give the cluster `openshift_install`, a path that muster's user can execute", program.display()
    )]
    NoInstaller { program: PathBuf, error: io::Error },
    #[error("`openshift-install {words}` {end}:\n  {}", log.join("\n  "))]
    Installer { words: String, end: String, log: Vec<String> },
    #[error("openshift-install is of version {found}, and the cluster's `version` is {wanted}; change one of them")]
    WrongVersion { found: String, wanted: String },
    #[error("cannot use {}: {why}", path.display())]
    Unusable { path: PathBuf, why: String },
    #[error(
        "the certificates in {} expired at {at:.0}; make the directory anew, from an empty one, and use it within 12 hours",
        path.display()
    )]
    Expired { path: PathBuf, at: Timestamp },
    #[error("cannot {action} {object}: {why}")]
    Api { action: &'static str, object: String, why: String },
    #[error("the cluster has no {0}")]
    Lacks(&'static str),
    #[error("the hub {lack}; mend that, or let muster with `prepare = true` in the cluster's `hub`")]
    UnreadyHub { lack: String },
    #[error("the hub has a {0} that this installation did not make; remove it, or give the `hub` another `namespace`")]
    Foreign(String),
    #[error("cannot fetch the agent's {file} from the hub: {why}")]
    Download { file: &'static str, why: String },
    #[error("the provisioner {machine} {why}")]
    Provisioner { machine: MachineName, why: String },
    #[error("it was made with a `{0}`, which it needs again")]
    Undeclared(&'static str),
    #[error(
        "it was made on another hub namespace or provisioner; declare that again, and run `muster cluster destroy {0}` first"
    )]
    Moved(ClusterName),
    #[error("{0}; `--force` forgets the cluster all the same")]
    LeftBehind(String),
    #[error(transparent)]
    Cluster(Box<JoinError>),
    #[error(transparent)]
    Ssh(#[from] SshError),
    #[error(transparent)]
    Manifest(#[from] BadManifest),
    #[error(transparent)]
    Image(#[from] ImageError),
    #[error(transparent)]
    Apply(#[from] ApplyError),
}

impl From<JoinError> for Error {
    fn from(error: JoinError) -> Self {
        Self::Cluster(Box::new(error))
    }
}

impl Error {
    pub(super) fn file(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::File { action, path: path.to_owned(), source }
    }

    pub(super) fn unusable(path: &Path, why: impl ToString) -> Self {
        Self::Unusable { path: path.to_owned(), why: why.to_string() }
    }
}
