//! From a cluster's `Access` to a client of its API server.

use std::sync::Arc;

use futures_util::future::select_ok;
use kube::{Client, client::ConfigExt, config::Kubeconfig};
use muster_core::{cluster::HostPort, secret::Secret};
use rustls::pki_types::ServerName;

use super::{addresses, control_host, control_plane::ControlPlane, error::JoinError, route::Route};
use crate::{
    app::App,
    config::{API_PORT, Access, Cluster},
    kubeconfig::{configure, read},
    ssh::Session,
};

impl ControlPlane {
    /// The kubeconfig is read anew, since its credentials may have been renewed.
    pub async fn connect(app: &App, cluster: &Cluster) -> Result<Self, JoinError> {
        let (origin, kubeconfig, login) = match &cluster.access {
            Access::Kubeconfig(path) => (path.display().to_string(), read(path), None),
            Access::Own => return Self::connect_to_own(app, cluster).await,
            Access::Ssh(host) => {
                let login = control_host::log_in(app, host).await?;
                (format!("of {}", host.address), Ok(login.kubeconfig.clone()), Some(login))
            }
        };
        let unusable = |reason| JoinError::Kubeconfig { origin: origin.clone(), reason };
        let config = configure(kubeconfig.map_err(unusable)?).await.map_err(unusable)?;
        let named = named_route(&config, login.as_ref().map(|login| login.session.clone())).map_err(unusable)?;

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

    /// Through the first control plane that is ready, so that muster does not depend on a balancer. The
    /// endpoint is for a controller that cannot reach them.
    async fn connect_to_own(app: &App, cluster: &Cluster) -> Result<Self, JoinError> {
        let record = app.tracker.cluster(&cluster.name);
        let stored = match cluster.openshift {
            Some(_) => record.installation.as_ref().and_then(|installation| installation.kubeconfig.as_ref()),
            None => record.founded.as_ref().map(|founded| &founded.kubeconfig),
        };
        Self::connect_as(app, cluster, stored.ok_or(JoinError::Unborn)?).await
    }

    /// To the machines of a cluster that muster makes, with this kubeconfig.
    pub async fn connect_as(app: &App, cluster: &Cluster, stored: &Secret) -> Result<Self, JoinError> {
        let unusable = |reason| JoinError::Kubeconfig { origin: "that muster keeps".to_owned(), reason };
        let kubeconfig = Kubeconfig::from_yaml(stored.expose()).ok().and_then(control_host::only_embedded);
        let config =
            configure(kubeconfig.ok_or_else(|| unusable("it is damaged".to_owned()))?).await.map_err(unusable)?;
        let endpoint = named_route(&config, None).map_err(unusable)?;
        let ready = async |route: Route| {
            let server = route.to.clone();
            let certificate = route.certificate().await.map_err(|source| JoinError::Unreachable { server, source })?;
            let client = client(config.clone(), route.clone()).map_err(unusable)?;
            let authorities = config.root_cert.clone().unwrap_or_default();
            let control_plane = Self { client, route, certificate, authorities, _login: None };
            control_plane.require_ready().await.map(|()| control_plane)
        };
        // Each control plane's certificate has the endpoint's name.
        let direct = addresses::api_servers(app, cluster).into_iter();
        let direct = direct.map(|address| Route { to: HostPort::new(address, API_PORT), ..endpoint.clone() });
        match first_success(direct.map(&ready).collect()).await {
            Some(Ok(control_plane)) => Ok(control_plane),
            // Its endpoint is among those, and this host may not know it by name.
            Some(Err(error)) if cluster.openshift.is_some() => Err(error),
            Some(Err(error)) => ready(endpoint.clone()).await.or(Err(error)),
            None => ready(endpoint.clone()).await,
        }
    }
}

/// Of tries side by side. Otherwise the last error, or `None` for no try.
pub(super) async fn first_success<T, E>(tries: Vec<impl Future<Output = Result<T, E>>>) -> Option<Result<T, E>> {
    if tries.is_empty() {
        return None;
    }
    Some(select_ok(tries.into_iter().map(Box::pin)).await.map(|(first, _)| first))
}

/// What kubectl would do with this kubeconfig, on the computer where it lies.
pub(super) fn named_route(config: &kube::Config, through: Option<Arc<Session>>) -> Result<Route, String> {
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
