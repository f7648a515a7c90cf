//! Keeping the kubeconfig that muster holds from expiring.

use jiff::{SignedDuration, Timestamp};
use muster_core::{
    cluster::{Founded, HostPort},
    secret::Secret,
};
use tracing::{info, warn};

use super::{addresses, connection::first_success, control_host::read_admin_conf, keeper::edit};
use crate::{app::App, config::Cluster, ssh::Login};

const NOTICE: SignedDuration = SignedDuration::from_hours(24 * 90);

/// An administrator's certificate lasts a year. `kubeadm upgrade` and `kubeadm certs renew` make new ones, on the
/// control planes.
pub(super) async fn renew_kubeconfig(app: &App, cluster: &Cluster, made: &Founded) {
    let Some(expiry) = expiry_of(&made.kubeconfig) else { return };
    if expiry.duration_since(Timestamp::now()) > NOTICE {
        return;
    }
    let control_planes = addresses::control_planes(app, &cluster.name);
    let reads = control_planes.iter().map(async |(machine, login)| {
        let session = app.log_in(machine, login).await.map_err(drop)?;
        let host = HostPort::new(login.address, login.port);
        let (_, text) = read_admin_conf(&session, &host, Login::OURS.user).await.map_err(drop)?;
        if expiry_of(&text) > Some(expiry) { Ok(text) } else { Err(()) }
    });
    let name = &cluster.name;
    match first_success(reads.collect()).await {
        Some(Ok(newer)) => {
            if edit(app, cluster, made, move |made| made.kubeconfig = newer).await.is_ok() {
                info!(cluster = %name, "cluster {name}: took over a renewed kubeconfig");
            }
        }
        _ => warn!(
            cluster = %name,
            "cluster {name}: its administrator's certificate lasts until {expiry:.0}; upgrade the cluster, or run \
             `kubeadm certs renew all` on its control planes, and then `muster reload`"
        ),
    }
}

fn expiry_of(kubeconfig: &Secret) -> Option<Timestamp> {
    let kubeconfig = kube::config::Kubeconfig::from_yaml(kubeconfig.expose()).ok()?;
    let encoded = kubeconfig.auth_infos.into_iter().find_map(|named| named.auth_info?.client_certificate_data)?;
    let (_, pem) = x509_parser::pem::parse_x509_pem(&data_encoding::BASE64.decode(encoded.as_bytes()).ok()?).ok()?;
    Timestamp::from_second(pem.parse_x509().ok()?.validity().not_after.timestamp()).ok()
}
