//! One connection to a machine.

use std::{
    net::SocketAddrV4,
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use muster_core::{
    cluster::HostPort,
    lifecycle::{HostKey, SshTarget},
};
use russh::{
    ChannelMsg, ChannelStream, Preferred, client,
    keys::{Algorithm, PrivateKey, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate},
};
use tokio::{net::TcpStream, time::timeout};

use super::{Login, SshKey};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const LOGIN_TIMEOUT: Duration = Duration::from_mins(1);
const KEEPALIVE: Duration = Duration::from_secs(20);
/// Only the end of a command's output is kept.
const OUTPUT_KEPT: usize = 32 << 10;

#[derive(Debug, thiserror::Error)]
pub enum SshError {
    #[error("SSH to {0}: {1}")]
    Connect(SocketAddrV4, std::io::ErrorKind),
    #[error("no address of it is known; give it `ip`, or wait for its lease")]
    NoAddress,
    #[error("SSH to {0}: no answer")]
    Silent(SocketAddrV4),
    #[error("SSH to {0}: it shows a host key other than the machine's")]
    WrongHostKey(SocketAddrV4),
    #[error("SSH to {peer}: {user} may not log in with muster's key{}", if *with_identity { " or the profile's" } else { "" })]
    Denied { peer: SocketAddrV4, user: String, with_identity: bool },
    #[error("`ssh_identity_file` must be a private key without a passphrase, and {} cannot be used", .0.display())]
    Identity(PathBuf, #[source] russh::keys::Error),
    #[error("SSH to {0}: the connection ended before the command did")]
    Dropped(SocketAddrV4),
    #[error("SSH to {0}")]
    Protocol(SocketAddrV4, #[source] russh::Error),
}

pub struct Session {
    handle: client::Handle<HostCheck>,
    peer: SocketAddrV4,
    host_key: Option<HostKey>,
}

#[derive(Debug)]
pub struct Finished {
    pub status: u32,
    /// Standard output and error, mixed.
    pub output: String,
}

impl Finished {
    /// The value of the last line of the form `name=value`. A login script may print anything before.
    pub fn value(&self, name: &str) -> Option<&str> {
        self.output.lines().rev().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).map(str::trim)
    }
}

struct HostCheck {
    /// `None` on first use. Keys that cannot be parsed are left out, and so match nothing.
    expected: Option<Vec<PublicKey>>,
    shown: Arc<OnceLock<HostKey>>,
}

impl client::Handler for HostCheck {
    type Error = russh::Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, russh::Error> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = shown else { return Ok(false) };
        let _ = self.shown.set(HostKey(key.to_openssh()?));
        Ok(self.expected.as_ref().is_none_or(|keys| keys.iter().any(|known| known.key_data() == key.key_data())))
    }
}

impl HostCheck {
    /// A host may have more keys than it told us of, so ask first for the kinds that we can check.
    fn preferred(&self) -> Preferred {
        let same_kind =
            |a: &Algorithm, b: Algorithm| *a == b || matches!((a, b), (Algorithm::Rsa { .. }, Algorithm::Rsa { .. }));
        let mut preferred = Preferred::default();
        let known = self.expected.as_deref().unwrap_or_default();
        preferred.key.to_mut().sort_by_key(|kind| !known.iter().any(|key| same_kind(kind, key.algorithm())));
        preferred
    }
}

impl Session {
    pub async fn open(target: &SshTarget, key: &SshKey) -> Result<Self, SshError> {
        Self::open_as(target, Login::OURS, key).await
    }

    pub async fn open_as(target: &SshTarget, login: Login<'_>, key: &SshKey) -> Result<Self, SshError> {
        // That would be this host.
        if target.address.is_unspecified() {
            return Err(SshError::NoAddress);
        }
        let load =
            |path| russh::keys::load_secret_key(path, None).map_err(|why| SshError::Identity(PathBuf::from(path), why));
        let identity = login.identity_file.map(load).transpose()?;
        let keys = identity.map(Arc::new).into_iter().chain([key.private.clone()]).collect();
        let peer = SocketAddrV4::new(target.address, target.port);
        let stream = timeout(CONNECT_TIMEOUT, TcpStream::connect(peer))
            .await
            .map_err(|_| SshError::Silent(peer))?
            .map_err(|error| SshError::Connect(peer, error.kind()))?;
        timeout(LOGIN_TIMEOUT, Self::log_in(stream, peer, &target.host_keys, login, keys))
            .await
            .map_err(|_| SshError::Silent(peer))?
    }

    async fn log_in(
        stream: TcpStream,
        peer: SocketAddrV4,
        host_keys: &[HostKey],
        login: Login<'_>,
        keys: Vec<Arc<PrivateKey>>,
    ) -> Result<Self, SshError> {
        let explain = |error| match error {
            russh::Error::UnknownKey => SshError::WrongHostKey(peer),
            other => SshError::Protocol(peer, other),
        };
        let expected = (!host_keys.is_empty())
            .then(|| host_keys.iter().filter_map(|key| PublicKey::from_openssh(&key.0).ok()).collect());
        let shown = Arc::new(OnceLock::new());
        let check = HostCheck { expected, shown: shown.clone() };
        let config = client::Config {
            preferred: check.preferred(),
            keepalive_interval: Some(KEEPALIVE),
            inactivity_timeout: Some(KEEPALIVE * 6),
            nodelay: true,
            ..client::Config::default()
        };
        let mut handle = client::connect_stream(Arc::new(config), stream, check).await.map_err(explain)?;
        for key in keys {
            let hash = match key.algorithm().is_rsa() {
                true => handle.best_supported_rsa_hash().await.map_err(explain)?.flatten(),
                false => None,
            };
            let credential = PrivateKeyWithHashAlg::new(key, hash);
            if handle.authenticate_publickey(login.user, credential).await.map_err(explain)?.success() {
                return Ok(Self { handle, peer, host_key: shown.get().cloned() });
            }
        }
        Err(SshError::Denied { peer, user: login.user.to_owned(), with_identity: login.identity_file.is_some() })
    }

    pub fn host_key(&self) -> Option<&HostKey> {
        self.host_key.as_ref()
    }

    pub fn is_closed(&self) -> bool {
        self.handle.is_closed()
    }

    /// A TCP connection that the other side makes for us.
    pub async fn forward(&self, to: &HostPort) -> Result<ChannelStream<client::Msg>, SshError> {
        let channel = self.handle.channel_open_direct_tcpip(to.host(), to.port.into(), "127.0.0.1", 0).await;
        Ok(channel.map_err(|error| SshError::Protocol(self.peer, error))?.into_stream())
    }

    /// Commands are fixed text. Whatever varies goes in `input`, where it is neither parsed by the
    /// login shell nor seen in a process list.
    pub async fn run(&self, command: &'static str, input: &[u8]) -> Result<Finished, SshError> {
        self.execute(command, input, OUTPUT_KEPT).await
    }

    /// As [`Self::run`], with the last `bytes` of the output.
    pub async fn run_keeping(&self, command: &'static str, input: &[u8], bytes: usize) -> Result<Finished, SshError> {
        self.execute(command, input, bytes).await
    }

    /// A command that the operator wrote, for the login shell to read as it stands.
    pub async fn run_configured(&self, command: &str) -> Result<Finished, SshError> {
        self.execute(command, &[], OUTPUT_KEPT).await
    }

    async fn execute(&self, command: &str, input: &[u8], kept: usize) -> Result<Finished, SshError> {
        let protocol_error = |error| SshError::Protocol(self.peer, error);
        let mut channel = self.handle.channel_open_session().await.map_err(protocol_error)?;
        channel.exec(true, command).await.map_err(protocol_error)?;
        // A command may be over before it has read its input; its status is what counts.
        let _ = channel.data(input).await;
        let _ = channel.eof().await;
        let (mut output, mut status) = (Vec::new(), None);
        while let Some(message) = channel.wait().await {
            match message {
                ChannelMsg::Data { data } | ChannelMsg::ExtendedData { data, .. } => {
                    output.extend_from_slice(&data);
                    output.drain(..output.len().saturating_sub(kept));
                }
                ChannelMsg::ExitStatus { exit_status } => status = Some(exit_status),
                ChannelMsg::Failure | ChannelMsg::Close => break,
                _ => {}
            }
        }
        let status = status.ok_or(SshError::Dropped(self.peer))?;
        Ok(Finished { status, output: String::from_utf8_lossy(&output).into_owned() })
    }
}
