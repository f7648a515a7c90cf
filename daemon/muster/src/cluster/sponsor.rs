//! A control plane that does, for another, what can only be done from inside: etcd's members, and the certificates.

use std::{net::Ipv4Addr, sync::Arc, time::Duration};

use muster_core::{
    cluster::{EtcdMember, check_removal},
    secret::Secret,
};
use tokio::time::timeout;
use tracing::info;

use super::{
    addresses, connection::first_success, error::JoinError, etcd::Etcd, kubeadm::last_complaint, openshift_etcd,
};
use crate::{
    app::App,
    config::{Cluster, Machine},
    ssh::Session,
};

const UPLOAD: &str = include_str!("../../../../templates/kubeadm-upload-certs.sh");
const UPLOAD_TIMEOUT: Duration = Duration::from_mins(3);

pub(super) struct Sponsor {
    /// OpenShift's etcd is reached without.
    session: Option<Arc<Session>>,
    etcd: Etcd,
    /// On the cluster's network.
    pub address: Ipv4Addr,
}

/// Whether a machine may be asked how it is.
#[derive(Clone, Copy, PartialEq)]
pub enum Life {
    MayBeUp,
    Dead,
}

impl Sponsor {
    /// The first control plane but `other` whose etcd answers.
    pub async fn find(app: &App, cluster: &Cluster, other: &Machine) -> Result<Self, JoinError> {
        let mut candidates = addresses::control_planes(app, &cluster.name);
        candidates.retain(|(machine, _)| machine.name != other.name);
        let keys = match cluster.openshift {
            Some(_) if !candidates.is_empty() => Some(openshift_etcd::keys(app, cluster).await?),
            _ => None,
        };
        let tries = candidates.iter().map(async |(machine, login)| {
            let address = addresses::for_kubelet(app, machine, cluster, login, &[])?;
            let (session, etcd) = match &keys {
                Some(keys) => (None, Etcd::with_keys(None, address, keys.each_ref().map(Secret::expose)).await?),
                None => {
                    let session = Arc::new(app.log_in(machine, login).await.map_err(JoinError::ControlHost)?);
                    (Some(session.clone()), Etcd::reach(&session, address).await?)
                }
            };
            etcd.members(|_| true).await?;
            Ok(Self { session, etcd, address })
        });
        first_success(tries.collect()).await.unwrap_or(Err(JoinError::NoOtherControlPlane))
    }

    /// All members, and the one of `machine` if there is one and etcd can do without it.
    pub async fn spare(
        &self,
        app: &App,
        machine: &Machine,
        life: Life,
    ) -> Result<(Vec<EtcdMember>, Option<EtcdMember>), JoinError> {
        let addresses = app.all_addresses(machine);
        let is_its = |member: &EtcdMember| member.is_of(&machine.name, &addresses);
        let members = self.etcd.members(|member| life == Life::Dead && is_its(member)).await?;
        let its =
            members.iter().filter(|member| is_its(member)).min_by_key(|it| it.name != machine.name.as_str()).cloned();
        its.iter().try_for_each(|its| check_removal(&members, its))?;
        Ok((members, its))
    }

    /// Returns the members that stay, and the one that went.
    pub async fn remove(
        &self,
        app: &App,
        machine: &Machine,
        life: Life,
    ) -> Result<(Vec<EtcdMember>, Option<EtcdMember>), JoinError> {
        let _turn = app.clusters.etcd_changes.lock().await;
        let (mut members, its) = self.spare(app, machine, life).await?;
        if let Some(its) = &its {
            self.etcd.remove(its).await?;
            info!(machine = %machine.name, stage = "leaving", "removed its etcd member {:x}", its.id);
            members.retain(|member| member != its);
        }
        Ok((members, its))
    }

    /// A member that a failed join has left goes first. kubeadm would fail over one that is not healthy.
    pub async fn make_room(&self, app: &App, machine: &Machine) -> Result<(), JoinError> {
        match self.remove(app, machine, Life::MayBeUp).await?.0.iter().find(|member| !member.is_healthy) {
            Some(member) => Err(JoinError::SickMember(member.label())),
            None => Ok(()),
        }
    }

    pub async fn upload_certificates(&self, settings: &Secret) -> Result<(), JoinError> {
        let session = self.session.as_ref().ok_or(JoinError::NoOtherControlPlane)?;
        let finished = timeout(UPLOAD_TIMEOUT, session.run(UPLOAD, settings.expose().as_bytes())).await;
        let finished = finished.map_err(|_| JoinError::Upload("kubeadm does not end".to_owned()))?;
        let finished = finished.map_err(JoinError::ControlHost)?;
        match finished.status {
            0 => Ok(()),
            _ => Err(JoinError::Upload(last_complaint(&finished.output))),
        }
    }
}
