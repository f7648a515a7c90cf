//! Joining an installed machine to an existing kubeadm cluster, as a worker.

mod control_plane;
mod join_config;
mod worker;

use std::path::PathBuf;

use muster_core::lifecycle::{Outcome, Step};
pub use worker::join;

use crate::{error::chain, ssh::SshError};

#[derive(Debug, thiserror::Error)]
enum JoinError {
    #[error("it is no longer a member of a cluster; give it `cluster` again")]
    NoCluster,
    #[error("cannot use the kubeconfig {}: {reason}", path.display())]
    Kubeconfig { path: PathBuf, reason: String },
    #[error("the API server refused to {action}: {message}; the cluster's kubeconfig must be an administrator's")]
    Forbidden { action: &'static str, message: String },
    #[error("cannot {action}")]
    Api { action: &'static str, source: Box<kube::Error> },
    #[error(
        "the ConfigMap kube-public/cluster-info {0}; `kubeadm init phase bootstrap-token` on a control plane makes it"
    )]
    ClusterInfo(&'static str),
    #[error(
        "the cluster tells new nodes to reach it at {0}, which on a node is the node itself; correct `server` in the ConfigMap kube-public/cluster-info"
    )]
    LoopbackEndpoint(String),
    #[error("the cluster has not signed cluster-info for the new token; see that kube-controller-manager runs")]
    Unsigned,
    #[error(transparent)]
    Ssh(#[from] SshError),
    #[error("the installed system has no kubeadm; use an image with kubeadm, kubelet and a container runtime")]
    NoKubeadm,
    #[error("the installed system has kubeadm {found}, and the cluster's `version` is {wanted}; change one of them")]
    WrongVersion { found: String, wanted: String },
    #[error("it has no address on the cluster's network {0}; reserve one with `nics`")]
    NoNodeAddress(muster_core::name::NetworkName),
    #[error("`kubeadm join` exited with status {status}")]
    Kubeadm { status: u32, log: Vec<String> },
    #[error("{0}")]
    NotReady(String),
}

impl From<JoinError> for Outcome {
    fn from(error: JoinError) -> Self {
        let cause = chain(&error);
        match error {
            JoinError::Api { .. } | JoinError::Unsigned | JoinError::Ssh(_) | JoinError::NotReady(_) => {
                Self::Trouble(cause)
            }
            JoinError::Kubeadm { log, .. } => Self::Failed { step: Step::Join, cause, log },
            _ => Self::Failed { step: Step::Join, cause, log: Vec::new() },
        }
    }
}
