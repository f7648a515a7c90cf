//! Whether machines could join their clusters. The daemon tries it, since the credentials are its own.

use muster_core::name::ClusterName;

use super::{Finding, Patient};
use crate::{cluster::ClusterCheck, openshift};

pub fn check(patient: &Patient, checks: Option<&[ClusterCheck]>) -> Vec<Finding> {
    if checks.is_none() && patient.config().is_some_and(|config| !config.clusters.is_empty()) {
        return vec![Finding::unseen("only the daemon can try the clusters, and it did not answer")];
    }
    let unfit = |name: &ClusterName| {
        let config = patient.config()?;
        openshift::obstacles(config, config.clusters.get(name)?).first().map(ToString::to_string)
    };
    let judge = |ClusterCheck { name, obstacle }: &ClusterCheck| match obstacle.clone().or_else(|| unfit(name)) {
        Some(obstacle) => Finding::warn(format!("cluster {name} cannot be joined yet")).advise(&obstacle),
        None => Finding::ok(format!("cluster {name} can be joined")),
    };
    checks.into_iter().flatten().map(judge).collect()
}
