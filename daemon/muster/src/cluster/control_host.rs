//! Logging in to a control plane. The admin kubeconfig of an existing cluster is read into memory, and never stored.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{Arc, Mutex, PoisonError, Weak},
    time::{Duration, Instant},
};

use kube::config::{AuthInfo, Kubeconfig};
use muster_core::{cluster::HostPort, lifecycle::SshTarget, secret::Secret, text::log_tail};
use tokio::{net::lookup_host, time::timeout};
use tracing::info;

use super::error::JoinError;
use crate::{
    app::App,
    config::ControlHost,
    ssh::{Login, Pin, Session, SshError},
};

const READ_ADMIN_CONF: &str = include_str!("../../../../templates/kubeadm-admin-conf.sh");
const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// After this a login gets no new users, since its credentials may have been renewed.
const SHARED_FOR: Duration = Duration::from_mins(5);

/// Machines that join together share one login: sshd turns a crowd away.
#[derive(Default)]
pub(super) struct Logins(Mutex<HashMap<HostPort, Arc<Latest>>>);

type Latest = tokio::sync::Mutex<Weak<AdminLogin>>;

pub(super) struct AdminLogin {
    pub session: Arc<Session>,
    pub kubeconfig: Kubeconfig,
    host: ControlHost,
    began: Instant,
}

pub(super) async fn log_in(app: &App, host: &ControlHost) -> Result<Arc<AdminLogin>, JoinError> {
    let latest = {
        let mut logins = app.clusters.logins.0.lock().unwrap_or_else(PoisonError::into_inner);
        logins.entry(host.address.clone()).or_default().clone()
    };
    let mut latest = latest.lock().await;
    let is_usable =
        |it: &Arc<AdminLogin>| it.host == *host && !it.session.is_closed() && it.began.elapsed() < SHARED_FOR;
    if let Some(login) = latest.upgrade().filter(is_usable) {
        return Ok(login);
    }
    let session = Arc::new(open_session(app, host).await?);
    let (kubeconfig, _) = read_admin_conf(&session, &host.address, &host.user).await?;
    let login = Arc::new(AdminLogin { session, kubeconfig, host: host.clone(), began: Instant::now() });
    *latest = Arc::downgrade(&login);
    Ok(login)
}

async fn open_session(app: &App, host: &ControlHost) -> Result<Session, JoinError> {
    let (address, user) = (&host.address, &host.user);
    let mut found = lookup_host((address.host(), address.port)).await.into_iter().flatten();
    let Some(SocketAddr::V4(peer)) = found.find(SocketAddr::is_ipv4) else {
        return Err(JoinError::Unresolved(address.host().to_owned()));
    };
    let pin = Pin::of(&app.config().server.state_dir, address);
    let pin_error = |source| JoinError::Pin { path: pin.path.clone(), source };
    let host_keys = match host.host_keys.is_empty() {
        true => Vec::from_iter(pin.read().map_err(pin_error)?),
        false => host.host_keys.clone(),
    };
    let target = SshTarget { address: *peer.ip(), port: peer.port(), host_keys };
    let login = Login { user, identity_file: host.identity_file.as_deref() };
    let session = Session::open_as(&target, login, &app.ssh_key).await.map_err(|error| match error {
        SshError::WrongHostKey(_) if host.host_keys.is_empty() => {
            JoinError::ChangedHostKey { host: address.clone(), pin: pin.path.clone() }
        }
        SshError::WrongHostKey(_) => JoinError::WrongHostKey(address.clone()),
        SshError::Denied { .. } => {
            let key = match &host.identity_file {
                Some(path) => format!("the public key of {}", path.display()),
                None => format!("`{}`", app.ssh_key.public_line()),
            };
            JoinError::Denied { host: address.clone(), user: user.clone(), key }
        }
        other => JoinError::ControlHost(other),
    })?;
    if let Some(shown) = session.host_key().filter(|_| target.host_keys.is_empty()) {
        pin.keep(shown).map_err(pin_error)?;
        info!("pinned the host key of the control plane {address}: {}", shown.0);
    }
    Ok(session)
}

/// Also as text.
pub(super) async fn read_admin_conf(
    session: &Session,
    host: &HostPort,
    user: &str,
) -> Result<(Kubeconfig, Secret), JoinError> {
    let unread = |said: String| JoinError::AdminConf { host: host.clone(), user: user.to_owned(), said };
    let answer = timeout(READ_TIMEOUT, session.run(READ_ADMIN_CONF, &[])).await;
    let answer = answer.map_err(|_| unread("the command does not end".into()))?.map_err(JoinError::ControlHost)?;
    let encoded = answer.value("kubeconfig");
    if answer.status != 0 && encoded.is_none() {
        return Err(unread(log_tail(&answer.output).pop().unwrap_or_else(|| format!("status {}", answer.status))));
    }
    let text = encoded.and_then(|it| String::from_utf8(data_encoding::BASE64.decode(it.as_bytes()).ok()?).ok());
    let kubeconfig =
        text.and_then(|text| Some((only_embedded(Kubeconfig::from_yaml(&text).ok()?)?, Secret::new(text))));
    kubeconfig.ok_or_else(|| unread("it is not a kubeconfig that holds its own certificates and key".into()))
}

/// Another computer's kubeconfig must not make this one run a program or read a file.
pub(super) fn only_embedded(mut kubeconfig: Kubeconfig) -> Option<Kubeconfig> {
    for cluster in kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        cluster.certificate_authority = None;
    }
    let mut has_key = false;
    for user in kubeconfig.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        let AuthInfo { client_certificate_data, client_key_data, .. } = std::mem::take(user);
        has_key |= client_key_data.is_some();
        *user = AuthInfo { client_certificate_data, client_key_data, ..AuthInfo::default() };
    }
    has_key.then_some(kubeconfig)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn programs_and_files_that_a_remote_kubeconfig_names_are_dropped() {
        let read = |user: &str| {
            let clusters = "clusters: [{name: c, cluster: {certificate-authority: /ca}}]";
            only_embedded(
                Kubeconfig::from_yaml(&format!("{clusters}\nusers: [{{name: u, user: {{{user}}}}}]")).unwrap(),
            )
        };
        let kept = read("client-key-data: YWJj, tokenFile: /token, exec: {command: /program}").unwrap();
        let kept = serde_json::to_string(&kept).unwrap();
        assert!(kept.contains("YWJj") && !kept.contains('/'), "{kept}");
        assert!(read("client-key: /key").is_none());
    }
}
