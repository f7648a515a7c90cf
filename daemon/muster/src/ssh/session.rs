//! One connection to a machine.

use std::{
    net::SocketAddrV4,
    sync::{Arc, OnceLock},
    time::Duration,
};

use muster_core::lifecycle::{HostKey, SshTarget};
use russh::{
    ChannelMsg, Preferred, client,
    keys::{Algorithm, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate},
};
use tokio::{net::TcpStream, time::timeout};

use super::SshKey;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const LOGIN_TIMEOUT: Duration = Duration::from_mins(1);
const KEEPALIVE: Duration = Duration::from_secs(20);
/// Only the end of a command's output is kept.
const OUTPUT_KEPT: usize = 32 << 10;

#[derive(Debug, thiserror::Error)]
pub enum SshError {
    #[error("SSH to {0}: {1}")]
    Connect(SocketAddrV4, std::io::ErrorKind),
    #[error("SSH to {0}: no answer")]
    Silent(SocketAddrV4),
    #[error("SSH to {0}: it shows a host key other than the machine's")]
    WrongHostKey(SocketAddrV4),
    #[error("SSH to {0}: root may not log in with muster's key")]
    Denied(SocketAddrV4),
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
        let peer = SocketAddrV4::new(target.address, target.port);
        let stream = timeout(CONNECT_TIMEOUT, TcpStream::connect(peer))
            .await
            .map_err(|_| SshError::Silent(peer))?
            .map_err(|error| SshError::Connect(peer, error.kind()))?;
        timeout(LOGIN_TIMEOUT, Self::log_in(stream, peer, &target.host_keys, key))
            .await
            .map_err(|_| SshError::Silent(peer))?
    }

    async fn log_in(
        stream: TcpStream,
        peer: SocketAddrV4,
        host_keys: &[HostKey],
        key: &SshKey,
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
        let credential = PrivateKeyWithHashAlg::new(key.private.clone(), None);
        if !handle.authenticate_publickey("root", credential).await.map_err(explain)?.success() {
            return Err(SshError::Denied(peer));
        }
        Ok(Self { handle, peer, host_key: shown.get().cloned() })
    }

    pub fn host_key(&self) -> Option<&HostKey> {
        self.host_key.as_ref()
    }

    /// Commands are fixed text. Whatever varies goes in `input`, where it is neither parsed by the
    /// login shell nor seen in a process list.
    pub async fn run(&self, command: &'static str, input: &[u8]) -> Result<Finished, SshError> {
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
                    output.drain(..output.len().saturating_sub(OUTPUT_KEPT));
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
