//! What is stored of a cluster that muster makes. Its JSON is a stored format, as a machine's is.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{digest::Sha256, name::MachineName, secret::Secret};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterRecord {
    pub founded: Option<Founded>,
    /// Until `muster cluster create` or `rebuild`.
    pub destroyed: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Founded {
    pub at: Timestamp,
    pub by: MachineName,
    /// The administrator's.
    pub kubeconfig: Secret,
    /// The manifests that it has been given.
    #[serde(default)]
    pub applied: Vec<Sha256>,
}
