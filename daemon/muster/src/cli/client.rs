//! Talking to the daemon.

use std::{io, path::PathBuf, time::Duration};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Method, Request, header};
use hyper_util::rt::TokioIo;
use muster_core::name::MachineName;
use serde::{Serialize, de::DeserializeOwned};
use tokio::net::UnixStream;

use crate::api::{ErrorBody, MachineView};

const ANSWER_TIMEOUT: Duration = Duration::from_mins(1);
/// Between tries to reach a daemon that is restarting.
pub(super) const RECONNECT: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
pub(super) enum ClientError {
    #[error(
        "no daemon answers on {}; start `muster serve` (with the package: `sudo systemctl start muster`), or give this command \
         the daemon's --config. If it has stopped, `journalctl -u muster -e` says why", .0.display()
    )]
    Down(PathBuf),
    #[error(
        "you may not use {}; run this with sudo, or join the daemon's group and log in again: \
         `sudo usermod -aG muster $USER`. That gives all that root on its machines has", .0.display()
    )]
    Forbidden(PathBuf),
    #[error("the daemon did not answer")]
    Interrupted(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("the daemon's answer is not understood; restart it if muster has been upgraded")]
    Garbled(#[from] serde_json::Error),
    #[error("{0}")]
    Refused(String),
}

impl ClientError {
    pub fn may_be_a_restart(&self) -> bool {
        matches!(self, Self::Down(_) | Self::Interrupted(_))
    }
}

pub(super) struct Client {
    socket: PathBuf,
    patience: Duration,
}

impl Client {
    pub fn new(socket: PathBuf) -> Self {
        Self { socket, patience: ANSWER_TIMEOUT }
    }

    /// It waits for each answer for as long as that takes.
    pub fn patient(self) -> Self {
        self.waiting(Duration::MAX)
    }

    pub fn waiting(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    pub async fn text(&self, path: &str) -> Result<String, ClientError> {
        Ok(String::from_utf8_lossy(&self.send(Method::GET, path, Vec::new()).await?).into_owned())
    }

    pub async fn machine(&self, name: &MachineName) -> Result<MachineView, ClientError> {
        self.get(&format!("/v1/machines/{name}")).await
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ClientError> {
        self.request(Method::GET, path).await
    }

    pub async fn request<T: DeserializeOwned>(&self, method: Method, path: &str) -> Result<T, ClientError> {
        Ok(serde_json::from_slice(&self.send(method, path, Vec::new()).await?)?)
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T, ClientError> {
        Ok(serde_json::from_slice(&self.send(Method::POST, path, serde_json::to_vec(body)?).await?)?)
    }

    async fn send(&self, method: Method, path: &str, json: Vec<u8>) -> Result<Bytes, ClientError> {
        let stream = UnixStream::connect(&self.socket).await.map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => ClientError::Forbidden(self.socket.clone()),
            _ => ClientError::Down(self.socket.clone()),
        })?;
        let exchange = async {
            let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            let request = Request::builder()
                .method(method)
                .uri(path)
                .header(header::HOST, "muster")
                .header(header::CONTENT_TYPE, "application/json")
                .body(Full::<Bytes>::from(json))?;
            let (head, body) = sender.send_request(request).await?.into_parts();
            Ok((head.status, body.collect().await?.to_bytes()))
        };
        let answer = tokio::time::timeout(self.patience, exchange).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        let (status, body) = answer.map_err(ClientError::Interrupted)?;
        if status.is_success() {
            Ok(body)
        } else {
            Err(ClientError::Refused(serde_json::from_slice::<ErrorBody>(&body)?.error))
        }
    }
}
