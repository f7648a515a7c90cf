//! Asking a backend whether it is ready.

use std::{error::Error, io, iter::successors, net::SocketAddrV4};

use muster_core::{
    balancer::{CONNECT_TIMEOUT, Outcome, PROBE_TIMEOUT, Probe},
    text::printable,
};
use reqwest::{Client, StatusCode, redirect::Policy};
use tokio::{net::TcpStream, time::timeout};

const REASON_CHARS: usize = 200;

/// Probes send no secret and read only a status, and a new cluster's CA is not known yet: certificates are not verified.
pub(super) fn client() -> reqwest::Result<Client> {
    Client::builder()
        .tls_danger_accept_invalid_certs(true)
        .no_proxy()
        .redirect(Policy::none())
        // A connection that is kept would hide a port that takes no new ones.
        .pool_max_idle_per_host(0)
        .user_agent("muster-balancer")
        .timeout(PROBE_TIMEOUT)
        .build()
}

pub(super) async fn connect(backend: SocketAddrV4) -> Result<TcpStream, Outcome> {
    match timeout(CONNECT_TIMEOUT, TcpStream::connect(backend)).await {
        Ok(connected) => connected.map_err(|error| failure(&error)),
        Err(_) => Err(Outcome::Failed("it does not answer".into())),
    }
}

pub(super) async fn run(client: &Client, probe: Probe, backend: SocketAddrV4) -> Outcome {
    let (url, path) = match probe {
        Probe::Tcp => return connect(backend).await.err().unwrap_or(Outcome::Passed),
        Probe::Https { path } => (format!("https://{backend}{path}"), path),
        Probe::Http { port, path } => (format!("http://{}:{port}{path}", backend.ip()), path),
    };
    match client.get(url).send().await.map(|response| response.status()) {
        Ok(status) if status.is_success() => Outcome::Passed,
        Ok(status @ StatusCode::UNAUTHORIZED) => {
            Outcome::Failed(format!("{path} answers {status}; allow anonymous requests for that path"))
        }
        Ok(status) => Outcome::Failed(format!("{path} answers {status}")),
        Err(error) if error.is_timeout() => Outcome::Failed("it does not answer".into()),
        Err(error) => failure(&error),
    }
}

fn failure(error: &(dyn Error + 'static)) -> Outcome {
    let cause = successors(Some(error), |cause| (*cause).source()).last().unwrap_or(error);
    match cause.downcast_ref().map(io::Error::kind) {
        Some(io::ErrorKind::ConnectionRefused) => Outcome::Refused,
        Some(io::ErrorKind::HostUnreachable | io::ErrorKind::NetworkUnreachable) => {
            Outcome::Failed("it cannot be reached".into())
        }
        _ => Outcome::Failed(printable(&cause.to_string(), REASON_CHARS)),
    }
}
