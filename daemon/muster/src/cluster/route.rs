//! A way to the API server. Whichever it is, the certificate is verified.

use std::{io, sync::Arc, time::Duration};

use hyper::{Request, Response, body::Incoming, header::HOST};
use hyper_util::rt::TokioIo;
use kube::client::Body;
use muster_core::cluster::HostPort;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::{TlsConnector, client::TlsStream};
use tower::BoxError;

use crate::{error::chain, kubeconfig::REQUEST_TIMEOUT, ssh::Session};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const PROBE_TIMEOUT: Duration = Duration::from_secs(4);

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

#[derive(Clone)]
pub(super) struct Route {
    pub to: HostPort,
    /// The control plane that makes the connection, if this computer does not.
    pub through: Option<Arc<Session>>,
    /// What the certificate must be for.
    pub name: ServerName<'static>,
    pub tls: TlsConnector,
}

impl Route {
    pub async fn certificate(&self) -> io::Result<CertificateDer<'static>> {
        let ask = async {
            let mut stream = self.open().await?;
            let shown = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).map(|it| it.clone().into_owned());
            let _ = stream.shutdown().await;
            shown.ok_or_else(|| io::Error::other("it shows no certificate"))
        };
        timeout(HANDSHAKE_TIMEOUT, ask).await?
    }

    /// One connection for each request, so that none can go stale inside the SSH connection.
    pub async fn send(self, mut request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
        request.headers_mut().insert(HOST, self.to.to_string().parse()?);
        let exchange = async {
            let (mut sender, connection) =
                hyper::client::conn::http1::handshake(TokioIo::new(self.open().await?)).await?;
            tokio::spawn(timeout(REQUEST_TIMEOUT, connection));
            Ok::<_, BoxError>(sender.send_request(request).await?)
        };
        timeout(REQUEST_TIMEOUT, exchange).await?
    }

    /// Whether anything there speaks TLS. An external balancer takes connections even with nothing behind it.
    pub async fn is_served(to: HostPort) -> bool {
        let Some(provider) = rustls::crypto::CryptoProvider::get_default() else { return false };
        let builder = rustls::ClientConfig::builder_with_provider(provider.clone());
        let Ok(builder) = builder.with_safe_default_protocol_versions() else { return false };
        let trusts_nobody = builder.with_root_certificates(rustls::RootCertStore::empty());
        let tls = Arc::new(trusts_nobody.with_no_client_auth()).into();
        let route = Self { to, through: None, name: ServerName::from(std::net::Ipv4Addr::UNSPECIFIED), tls };
        let Ok(Err(error)) = timeout(PROBE_TIMEOUT, route.open()).await else { return false };
        error.get_ref().is_some_and(|cause| matches!(cause.downcast_ref(), Some(rustls::Error::InvalidCertificate(_))))
    }

    async fn open(&self) -> io::Result<TlsStream<Box<dyn Stream>>> {
        let stream: Box<dyn Stream> = match &self.through {
            Some(session) => Box::new(session.forward(&self.to).await.map_err(|why| io::Error::other(chain(&why)))?),
            None => Box::new(TcpStream::connect((self.to.host(), self.to.port)).await?),
        };
        self.tls.connect(self.name.clone(), stream).await
    }
}
