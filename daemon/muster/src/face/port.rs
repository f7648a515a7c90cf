//! The listener of `redfish.listen`.

use std::{io, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::{ConnectInfo, Request},
};
use rustls::sign::CertifiedKey;

use super::{identity, routes::Service};
use crate::{
    app::App,
    config::Config,
    net::{PortError, Purpose, SidePort, short_address},
};

const PORT: Purpose = Purpose {
    name: "Redfish",
    key: "redfish.listen",
    connections: 512,
    // Ironic asks about many machines at once.
    connections_per_peer: 64,
    opening_timeout: Duration::from_secs(10),
    lifetime: Duration::from_secs(90),
    keeps_alive: false,
};

#[derive(Debug, thiserror::Error)]
pub enum FaceError {
    #[error(transparent)]
    Port(#[from] PortError),
    #[error("cannot keep the certificate for Redfish in {path}: {1}", path = .0.display())]
    Certificate(PathBuf, io::Error),
    #[error("{} is damaged; restore it, or remove it and give Redfish's clients the new certificate", .0.display())]
    Damaged(PathBuf),
}

pub struct FacePort {
    port: SidePort,
    service: Arc<Service>,
}

impl Default for FacePort {
    fn default() -> Self {
        Self { port: SidePort::new(&PORT), service: Arc::default() }
    }
}

impl FacePort {
    /// Listens as `config` says from now on, or stays as it was. Requests go by the daemon's present configuration.
    pub async fn follow(&self, app: &App, config: &Config) -> Result<(), FaceError> {
        let face = config.face.as_ref();
        let identity = || face.map(|face| identity::of(face, &config.server.state_dir)).transpose();
        let routes = || {
            let (app, service) = (app.clone(), self.service.clone());
            Router::new().fallback(move |ConnectInfo(peer): ConnectInfo<SocketAddr>, request: Request| async move {
                service.answer(&app, short_address(peer), request).await
            })
        };
        self.port.follow(face.map(|face| face.listen.into()), identity, routes).await
    }

    pub async fn identity(&self) -> Option<Arc<CertifiedKey>> {
        self.port.identity().await
    }
}
