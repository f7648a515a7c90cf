//! From a cluster's `Access` to a client of its API server.

use std::{path::Path, sync::Arc};

use kube::{
    Client,
    client::ConfigExt,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use muster_core::cluster::HostPort;
use rustls::pki_types::ServerName;

use super::{
    control_host::{self, AdminLogin},
    control_plane::ControlPlane,
    error::JoinError,
    route::{REQUEST_TIMEOUT, Route},
};
use crate::{
    app::App,
    config::{Access, Cluster},
};

impl ControlPlane {
    /// The kubeconfig is read anew, since its credentials may have been renewed.
    pub async fn connect(app: &App, cluster: &Cluster) -> Result<Self, JoinError> {
        let (origin, kubeconfig, login) = match &cluster.access {
            Access::Kubeconfig(path) => (path.display().to_string(), read(path), None),
            Access::Own => return Err(JoinError::NoCluster),
            Access::Ssh(host) => {
                let login = control_host::log_in(app, host).await?;
                (format!("of {}", host.address), Ok(login.kubeconfig.clone()), Some(login))
            }
        };
        let unusable = |reason| JoinError::Kubeconfig { origin: origin.clone(), reason };
        let config = configure(kubeconfig.map_err(unusable)?).await.map_err(unusable)?;
        let named = named_route(&config, login.clone()).map_err(unusable)?;

        let (route, certificate) = match named.certificate().await {
            Ok(certificate) => (named, certificate),
            Err(source) => match detour(cluster, &named.to) {
                Some(to) => {
                    let route = Route { to, through: None, ..named };
                    let shown = route.certificate().await;
                    let server = route.to.clone();
                    (route, shown.map_err(|source| JoinError::Unreachable { server, source })?)
                }
                None if named.to.is_loopback() => {
                    return Err(JoinError::LoopbackKubeconfig { server: named.to, reason: source });
                }
                None => return Err(JoinError::Unreachable { server: named.to, source }),
            },
        };
        let authorities = config.root_cert.clone().unwrap_or_default();
        let client = client(config, route.clone()).map_err(unusable)?;
        Ok(Self { client, route, certificate, authorities, _login: login })
    }
}

fn read(path: &Path) -> Result<Kubeconfig, String> {
    Kubeconfig::read_from(path).map_err(|error| match error {
        KubeconfigError::ReadConfig(error, _) => error.to_string(),
        // A parser's message may quote the file's keys.
        _ => "it is not a valid kubeconfig".to_owned(),
    })
}

async fn configure(kubeconfig: Kubeconfig) -> Result<kube::Config, String> {
    let config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
    let mut config = config.map_err(|error| error.to_string())?;
    if config.accept_invalid_certs {
        return Err(
            "it has `insecure-skip-tls-verify`; give it the cluster's `certificate-authority-data` instead".into()
        );
    }
    // HTTPS_PROXY is for downloads.
    config.proxy_url = None;
    config.connect_timeout = Some(REQUEST_TIMEOUT);
    config.read_timeout = Some(REQUEST_TIMEOUT);
    Ok(config)
}

/// What kubectl would do with this kubeconfig, on the computer where it lies.
fn named_route(config: &kube::Config, through: Option<Arc<AdminLogin>>) -> Result<Route, String> {
    let to = HostPort::of_server(&config.cluster_url.to_string()).ok_or("its `server` is not https://HOST:PORT")?;
    let name = config.tls_server_name.as_deref().unwrap_or(to.host());
    let name = ServerName::try_from(name.to_owned()).map_err(|_| "its server's name cannot be in a certificate")?;
    let tls = config.rustls_client_config().map_err(|error| error.to_string())?;
    Ok(Route { to, through, name, tls: Arc::new(tls).into() })
}

/// For a kubeconfig that was copied from the control plane, and for an sshd that forwards nothing.
fn detour(cluster: &Cluster, server: &HostPort) -> Option<HostPort> {
    let given = cluster.api_endpoint.clone().filter(|endpoint| !endpoint.is_loopback());
    match (&cluster.access, server.is_loopback()) {
        (Access::Kubeconfig(_), true) => given,
        (Access::Kubeconfig(_), false) | (Access::Own, _) => None,
        (Access::Ssh(host), true) => Some(host.address.at_port(server.port)),
        (Access::Ssh(_), false) => given.or_else(|| Some(server.clone())),
    }
}

fn client(mut config: kube::Config, route: Route) -> Result<Client, String> {
    if route.through.is_some() {
        return Ok(Client::new(tower::service_fn(move |request| route.clone().send(request)), "default"));
    }
    let url = format!("https://{}{}", route.to, config.cluster_url.path());
    config.cluster_url = url.parse().map_err(|_| format!("{url} is not a URL"))?;
    config.tls_server_name = Some(route.name.to_str().into_owned());
    Client::try_from(config).map_err(|error| error.to_string())
}
