//! Why leases cannot be watched or written.

use std::{error::Error, iter::successors};

#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error("cannot use the kubeconfig of [host_leases]: {0}")]
    Kubeconfig(String),
    #[error("the cluster does not define it")]
    Undefined,
    #[error("{0}; the kubeconfig needs the account and the rights of host-lease-rbac.yaml")]
    Refused(String),
    #[error("the API server says: {0}")]
    Api(String),
    #[error("there are too many; set `namespace` in [host_leases]")]
    TooMany,
    #[error("the API server does not answer")]
    Silent,
    #[error("cannot talk to the API server: {0}")]
    Connection(String),
}

impl From<kube::Error> for ClusterError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.code == 404 => Self::Undefined,
            kube::Error::Api(status) if matches!(status.code, 401 | 403) => Self::Refused(status.message),
            kube::Error::Api(status) => Self::Api(status.message),
            other => {
                let causes = successors(Some(&other as &dyn Error), |cause| (*cause).source());
                Self::Connection(causes.last().map(ToString::to_string).unwrap_or_default())
            }
        }
    }
}
