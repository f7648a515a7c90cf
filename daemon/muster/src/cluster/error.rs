//! What stops a join or a departure, and whether trying again can help.

use std::{io, net::Ipv4Addr, path::PathBuf};

use muster_core::{
    cluster::{HostPort, LostQuorum, Role, Skew},
    lifecycle::{Outcome, Step},
    name::{ClusterName, MachineName, NetworkName},
};

use crate::{error::chain, ssh::SshError, tracker::ApplyError};

#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    #[error("it is no longer a member of a cluster; give it `cluster` again")]
    NoCluster,
    #[error("cannot use the kubeconfig {origin}: {reason}")]
    Kubeconfig { origin: String, reason: String },
    #[error("cannot find an IPv4 address for the `ssh_host` {0}")]
    Unresolved(String),
    #[error("cannot log in to the control plane")]
    ControlHost(#[source] SshError),
    #[error("{user} may not log in to the control plane {host}; add {key} to that user's authorized_keys")]
    Denied { host: HostPort, user: String, key: String },
    #[error("the control plane {0} shows a host key other than the cluster's `ssh_host_key`")]
    WrongHostKey(HostPort),
    #[error(
        "the control plane {host} shows a host key other than at first; if you have changed that key, \
         give the new one as `ssh_host_key`, or remove {}", pin.display()
    )]
    ChangedHostKey { host: HostPort, pin: PathBuf },
    #[error("cannot use the pinned host key {}", path.display())]
    Pin { path: PathBuf, source: io::Error },
    #[error(
        "{user} cannot read /etc/kubernetes/admin.conf on {host}: {said}; `ssh_host` must be a control plane, and \
         `ssh_user` root or a user who may run `sudo cat /etc/kubernetes/admin.conf` without a password"
    )]
    AdminConf { host: HostPort, user: String, said: String },
    #[error("cannot reach the API server at {server}")]
    Unreachable { server: HostPort, source: io::Error },
    #[error(
        "the kubeconfig names {server}, which is this computer, and the API server is not here ({reason}); \
         give the cluster `api_endpoint` with the control plane's address"
    )]
    LoopbackKubeconfig { server: HostPort, reason: io::Error },
    #[error("the API server refused to {action}: {message}; the cluster's kubeconfig must be an administrator's")]
    Forbidden { action: &'static str, message: String },
    #[error("cannot {action}")]
    Api { action: &'static str, source: Box<kube::Error> },
    #[error(
        "the ConfigMap kube-public/cluster-info {0}; `kubeadm init phase bootstrap-token` on a control plane makes it"
    )]
    ClusterInfo(&'static str),
    #[error(
        "the cluster tells new nodes to reach it at {published}, which on a node is the node itself; give the \
         cluster api_endpoint = \"{advertised}\" or, if every node has a proxy there, node_local_proxy = true"
    )]
    LoopbackEndpoint { published: HostPort, advertised: String },
    #[error(
        "nodes are to reach the API server at {endpoint}, but its certificate is only for {}; give one of those as \
         `api_endpoint`, or add {} to `apiServer.certSANs` and make the certificate anew with \
         `kubeadm init phase certs apiserver`", names.join(", "), endpoint.host()
    )]
    NotCertified { endpoint: HostPort, names: Vec<String> },
    #[error(
        "kube-proxy looks for the API server at {found}, so no Service would work on a new node; run \
         `kubectl -n kube-system edit configmap kube-proxy` and set `server: https://{wanted}`"
    )]
    LoopbackKubeProxy { found: HostPort, wanted: HostPort },
    #[error("the cluster has not signed cluster-info for the new token; see that kube-controller-manager runs")]
    Unsigned,
    #[error("its join token has expired or was deleted; it gets a new one")]
    TokenLost,
    #[error(transparent)]
    Ssh(#[from] SshError),
    #[error(
        "the installed system has no kubeadm; put \"prepare-node\" among the cluster's `steps`, or use an image with kubeadm, kubelet and a container runtime"
    )]
    NoKubeadm,
    #[error("the installed system has kubeadm {found}, and the cluster's `version` is {wanted}; change one of them")]
    WrongVersion { found: String, wanted: String },
    #[error("its clock is {0} the cluster's, so certificates would not hold; give it a time server, or set its clock")]
    Clock(Skew),
    #[error("it has no address on the cluster's network {0}; reserve one with `nics`")]
    NoNodeAddress(NetworkName),
    #[error("its address on the cluster's network {network} is {address}, which none of its interfaces has")]
    AddressNotUp { network: NetworkName, address: Ipv4Addr },
    #[error("`kubeadm {verb}` exited with status {status}")]
    Kubeadm { verb: &'static str, status: u32, log: Vec<String> },
    #[error("its `cluster` or `role` was changed while it was joining")]
    Moved,
    #[error("the cluster has not been made yet")]
    Unborn,
    #[error("the API server at {0} is not ready")]
    Unready(HostPort),
    #[error("it is a node of another cluster, or of an earlier one; `muster install {0} --wipe` makes it a new one")]
    OtherCluster(MachineName),
    #[error("it is a {found} already; declare it as that, or run `muster install {name} --wipe`")]
    OtherRole { name: MachineName, found: Role },
    #[error(
        "it runs a cluster that muster did not make; to join workers to that, give the cluster `kubeconfig` or \
         `ssh_host`, and for a new one run `muster install {0} --wipe`"
    )]
    ForeignCluster(MachineName),
    #[error(
        "the cluster was made with the endpoint {made_with}, which kubeadm cannot change; declare that one again, \
         or run `muster cluster rebuild {cluster} --wipe`"
    )]
    OtherEndpoint { cluster: ClusterName, made_with: HostPort },
    #[error("it is the Node {node}, which cannot be renamed; name it so again, or run `muster install {name} --wipe`")]
    OtherName { name: MachineName, node: String },
    #[error("muster knows of no other control plane in the cluster")]
    NoOtherControlPlane,
    #[error("cannot ask etcd: {0}")]
    Etcd(String),
    #[error(transparent)]
    Quorum(#[from] LostQuorum),
    #[error(
        "the etcd member {0} is not healthy; bring it back, or take it out with `muster machine replace` or \
         `muster install --wipe --force`, for which a machine with its name or address must be declared"
    )]
    SickMember(String),
    #[error("another control plane cannot upload the cluster's certificates: {0}")]
    Upload(String),
    #[error("cannot evict the pod {pod}: {message}")]
    Eviction { pod: String, message: String },
    #[error("waiting for the pod {0} to end")]
    PodEnding(String),
    #[error("Pacemaker runs this cluster's etcd, so a node is replaced by Red Hat's procedure for two nodes")]
    Pacemaker,
    #[error("cannot record its progress")]
    Store(#[from] ApplyError),
    #[error("{0}")]
    NotReady(String),
}

impl JoinError {
    fn may_pass(&self) -> bool {
        matches!(
            self,
            Self::Unresolved(_)
                | Self::ControlHost(_)
                | Self::Unreachable { .. }
                | Self::LoopbackKubeconfig { .. }
                | Self::Api { .. }
                | Self::Unsigned
                | Self::TokenLost
                | Self::Ssh(_)
                | Self::Clock(_)
                | Self::NoNodeAddress(_)
                | Self::AddressNotUp { .. }
                | Self::NotReady(_)
                | Self::Unready(_)
                | Self::NoOtherControlPlane
                | Self::Etcd(_)
                | Self::Quorum(_)
                | Self::SickMember(_)
                | Self::Upload(_)
                | Self::Store(_)
        )
    }
}

impl From<JoinError> for Outcome {
    fn from(error: JoinError) -> Self {
        let cause = chain(&error);
        match error {
            _ if error.may_pass() => Self::Trouble(cause),
            JoinError::Kubeadm { log, .. } => Self::Failed { step: Step::Join, cause, log },
            _ => Self::Failed { step: Step::Join, cause, log: Vec::new() },
        }
    }
}

pub fn api_error(action: &'static str) -> impl Fn(kube::Error) -> JoinError {
    move |error| match error {
        kube::Error::Api(status) if matches!(status.code, 401 | 403) => {
            JoinError::Forbidden { action, message: status.message }
        }
        other => JoinError::Api { action, source: Box::new(other) },
    }
}
