//! Which resolvers there are to forward to.

use std::{
    net::{SocketAddr, SocketAddrV6},
    path::PathBuf,
    time::{Duration, Instant},
};

use nix::net::if_::if_nametoindex;
use resolv_conf::ScopedIp;
use tokio::sync::Mutex;
use tracing::{info, warn};

use super::PORT;
use crate::config::Forwarders;

/// The file is small, and often a link whose target is replaced, so reading it again beats watching it.
const READ_AGAIN_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Resolvers {
    last_read: Mutex<Option<(PathBuf, Instant, Vec<SocketAddr>)>>,
}

impl Resolvers {
    pub async fn current(&self, source: &Forwarders) -> Vec<SocketAddr> {
        let path = match source {
            Forwarders::None => return Vec::new(),
            Forwarders::Listed(listed) => return listed.clone(),
            Forwarders::File(path) => path,
        };
        let mut last_read = self.last_read.lock().await;
        last_read.take_if(|(file, ..)| file != path);
        if let Some((.., resolvers)) = last_read.as_ref().filter(|(_, at, _)| at.elapsed() < READ_AGAIN_AFTER) {
            return resolvers.clone();
        }
        let text = tokio::fs::read(path).await;
        let resolvers = text.as_deref().map(named_in).unwrap_or_default();
        if last_read.as_ref().is_none_or(|(.., before)| *before != resolvers) {
            match text {
                Ok(_) => info!("the resolvers in {} are {resolvers:?}", path.display()),
                Err(error) => warn!("cannot read the resolvers in {}: {error}", path.display()),
            }
        }
        *last_read = Some((path.clone(), Instant::now(), resolvers.clone()));
        resolvers
    }
}

/// Like the C library, this skips the lines that it does not understand.
pub(super) fn named_in(text: &[u8]) -> Vec<SocketAddr> {
    let (file, _) = resolv_conf::Config::parse_with_errors(text);
    let address = |server| match server {
        ScopedIp::V4(ip) => SocketAddr::from((ip, PORT)),
        ScopedIp::V6(ip, scope) => {
            let index = scope.and_then(|scope| scope.parse().ok().or_else(|| if_nametoindex(&*scope).ok()));
            SocketAddrV6::new(ip, PORT, 0, index.unwrap_or(0)).into()
        }
    };
    file.nameservers.into_iter().map(address).filter(|address| !address.ip().is_unspecified()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_lines_cost_no_resolver() {
        let text = b"# caf\xe9\noptions new-one\nnameserver bad\nnameserver 192.0.2.1\nnameserver fe80::1%7\n";
        assert_eq!(named_in(text), ["192.0.2.1:53".parse().unwrap(), "[fe80::1%7]:53".parse().unwrap()]);
    }
}
