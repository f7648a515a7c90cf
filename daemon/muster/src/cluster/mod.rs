//! Making kubeadm clusters and taking installed machines into them; and, for any cluster, its API server, its nodes
//! and taking them out again.

mod addresses;
mod apply;
mod check;
mod connection;
mod control_host;
mod control_plane;
mod departure;
mod discovery;
mod drain;
mod error;
mod etcd;
mod flannel;
mod founding;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod join;
mod keeper;
mod kube_vip;
mod kubeadm;
mod kubeadm_config;
mod leave_check;
mod manifests;
mod node;
mod node_log;
mod openshift_etcd;
mod orders;
mod renewal;
mod route;
mod serving;
mod serving_request;
mod sponsor;
mod survey;
mod token;
mod usher;

use std::{collections::HashMap, sync::Mutex};

pub use addresses::{in_cluster, serves_api};
pub use check::{CHECK_TIMEOUT, ClusterCheck, check_all};
pub use control_plane::ControlPlane;
pub use departure::depart;
pub use discovery::endpoint_of;
pub use error::{JoinError, api_error};
pub use founding::awaits_rebuild;
pub use join::join;
pub use keeper::upkeep;
pub use kubeadm_config::merge;
pub use leave_check::{CannotLeave, Leaving, check_may_leave, may_be_control_plane};
pub use manifests::{BadManifest, check_local_manifests, load_manifests};
use muster_core::name::ClusterName;
pub use node::{NodeView, nodes, readiness};
pub use node_log::last_log_lines;
pub use openshift_etcd::guard_quorum;
pub use orders::{OrderError, create, destroy, giving_up, rebuild};
pub use sponsor::Life;

use crate::app::App;

/// What the daemon holds of all clusters, beside their records.
#[derive(Default)]
pub struct Clusters {
    logins: control_host::Logins,
    upkeep: Mutex<HashMap<ClusterName, keeper::Upkeep>>,
    /// Held from a look at etcd's members until one is removed.
    etcd_changes: tokio::sync::Mutex<()>,
    /// Held from the check that a control plane can be spared until its order is stored.
    pub ordering: tokio::sync::Mutex<()>,
}

/// All that belongs to no single machine.
pub async fn look_after(app: App) {
    tokio::join!(usher::run(&app), keeper::run(&app), serving::approve_serving_certificates(&app));
}
