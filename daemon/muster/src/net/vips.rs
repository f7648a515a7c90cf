//! The addresses that a muster adds to an interface, and how they are told from all others.
//!
//! A VIP is a /32, so it brings no route, and removing it takes no other address along.

use std::{io, net::Ipv4Addr, os::unix::ffi::OsStrExt, path::Path};

use ring::digest::{SHA256, digest};
use rtnetlink::{
    AddressMessageBuilder,
    packet_route::address::{AddressAttribute, AddressMessage},
};

use super::LinkWatcher;

const ANY_MUSTER: [u8; 2] = *b"mu";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Vip {
    pub address: Ipv4Addr,
    pub mark: Mark,
    /// Ahead of the interface's own addresses, where the kernel may choose it as a source.
    pub is_first: bool,
}

/// Says which muster added an address. It is the address's metric, which means nothing for a /32. Unlike a file, that
/// comes and goes with the address; unlike a label, it fits beside any interface's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mark(u32);

impl Mark {
    /// Only one daemon can have a state folder.
    pub fn of(state_dir: &Path) -> Self {
        let real = state_dir.canonicalize().unwrap_or_else(|_| state_dir.to_owned());
        let hash = digest(&SHA256, real.as_os_str().as_bytes());
        Self(u32::from_be_bytes([ANY_MUSTER[0], ANY_MUSTER[1], hash.as_ref()[0], hash.as_ref()[1]]))
    }

    pub(super) fn on(message: &AddressMessage) -> Option<Self> {
        let metric = message.attributes.iter().find_map(|attribute| match attribute {
            AddressAttribute::RoutePriority(metric) => Some(*metric),
            _ => None,
        })?;
        (message.header.prefix_len == 32 && metric.to_be_bytes().starts_with(&ANY_MUSTER)).then_some(Self(metric))
    }
}

impl LinkWatcher {
    /// Needs `CAP_NET_ADMIN`.
    pub async fn add_vip(&mut self, index: u32, address: Ipv4Addr, mark: Mark) -> io::Result<()> {
        let mut request = self.handle.address().add(index, address.into(), 32);
        request.message_mut().attributes.push(AddressAttribute::RoutePriority(mark.0));
        request.execute().await.map_err(as_io)
    }

    /// It is no error if it has gone already.
    pub async fn remove_vip(&mut self, index: u32, address: Ipv4Addr) -> io::Result<()> {
        let message = AddressMessageBuilder::<Ipv4Addr>::new().index(index).address(address, 32).build();
        match self.handle.address().del(message).execute().await.map_err(as_io) {
            Err(error) if error.kind() == io::ErrorKind::AddrNotAvailable => Ok(()),
            other => other,
        }
    }
}

fn as_io(error: rtnetlink::Error) -> io::Error {
    match error {
        rtnetlink::Error::NetlinkError(refusal) => refusal.to_io(),
        other => io::Error::other(other),
    }
}
