//! What is stored of a cluster that muster makes. Its JSON is a stored format, as a machine's is.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{digest::Sha256, name::MachineName, secret::Secret};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterRecord {
    pub founded: Option<Founded>,
    /// In place of `founded`, for OpenShift.
    pub installation: Option<super::Installation>,
    /// Until `muster cluster create` or `rebuild`.
    pub destroyed: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Founded {
    pub at: Timestamp,
    pub by: MachineName,
    /// The administrator's.
    pub kubeconfig: Secret,
    /// This and the next stay in force until a rebuild, whatever is declared meanwhile.
    pub pod_subnet: Ipv4Net,
    /// If muster's balancer held it.
    pub api_vip: Option<Ipv4Addr>,
    /// The manifests that it has been given.
    #[serde(default)]
    pub applied: Vec<Sha256>,
}
