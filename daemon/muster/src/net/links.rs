//! Interfaces and their IPv4 addresses, from rtnetlink.

use std::{io, net::IpAddr};

use futures_util::{FutureExt, StreamExt, TryStreamExt, stream::BoxStream};
use ipnet::Ipv4Net;
use muster_core::mac::MacAddr;
use rtnetlink::{
    Handle, MulticastGroup,
    packet_route::{
        address::{AddressAttribute, AddressHeaderFlags, AddressMessage},
        link::{InfoKind, LinkAttribute, LinkFlags, LinkInfo, LinkMessage},
    },
};
use tokio::task::JoinSet;

use super::{Mark, Vip};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Link {
    pub index: u32,
    pub name: String,
    pub mtu: u32,
    pub is_loopback: bool,
    pub is_bridge: bool,
    pub is_up: bool,
    pub has_carrier: bool,
    /// Shows a flap that is over already.
    pub carrier_changes: u32,
    pub mac: Option<MacAddr>,
    /// Each with its prefix length, the primary ones first. No VIP is among them.
    pub addresses: Vec<Ipv4Net>,
    /// Those that expire, as DHCP clients set them.
    pub leased: Vec<Ipv4Net>,
    pub vips: Vec<Vip>,
}

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("cannot open a netlink socket; a sandbox round muster must allow AF_NETLINK")]
    Open(#[source] io::Error),
    #[error("cannot list the network interfaces")]
    List(#[source] Box<rtnetlink::Error>),
}

pub struct LinkWatcher {
    pub(super) handle: Handle,
    changes: BoxStream<'static, ()>,
    /// Dropping it closes the sockets.
    _connections: JoinSet<()>,
}

impl LinkWatcher {
    pub fn open() -> Result<Self, LinkError> {
        // Two sockets, so that a burst of notices cannot crowd out the answer to a query.
        let (queries, handle, _) = rtnetlink::new_connection().map_err(LinkError::Open)?;
        let (notices, _, changes) =
            rtnetlink::new_multicast_connection(&[MulticastGroup::Link, MulticastGroup::Ipv4Ifaddr])
                .map_err(LinkError::Open)?;
        let mut connections = JoinSet::new();
        connections.spawn(queries);
        connections.spawn(notices);
        let changes = changes.map(drop).chain(futures_util::stream::pending()).boxed();
        Ok(Self { handle, changes, _connections: connections })
    }

    /// Waits until something may have changed. Notices can be lost, so their content is not used.
    pub async fn changed(&mut self) {
        self.changes.next().await;
        while self.changes.next().now_or_never().is_some() {}
    }

    pub async fn links(&mut self) -> Result<Vec<Link>, LinkError> {
        let failed = |error| LinkError::List(Box::new(error));
        let links = self.handle.link().get().execute().map_ok(read_link);
        let mut links: Vec<Link> = links.try_collect().await.map_err(failed)?;
        let addresses: Vec<_> = self.handle.address().get().execute().try_collect().await.map_err(failed)?;
        for message in addresses {
            if let Some(link) = links.iter_mut().find(|link| link.index == message.header.index) {
                let address = read_address(&message);
                if let Some((address, mark)) = address.zip(Mark::on(&message)) {
                    link.vips.push(Vip { address: address.addr(), mark, is_first: link.addresses.is_empty() });
                    continue;
                }
                link.addresses.extend(address);
                link.leased.extend(address.filter(|_| !message.header.flags.contains(AddressHeaderFlags::Permanent)));
            }
        }
        Ok(links)
    }
}

fn read_link(message: LinkMessage) -> Link {
    let has = |flag| message.header.flags.contains(flag);
    let mut link = Link {
        index: message.header.index,
        mtu: 1500,
        is_loopback: has(LinkFlags::Loopback),
        is_up: has(LinkFlags::Up),
        has_carrier: has(LinkFlags::LowerUp),
        ..Link::default()
    };
    for attribute in message.attributes {
        match attribute {
            LinkAttribute::IfName(name) => link.name = name,
            LinkAttribute::Mtu(mtu) => link.mtu = mtu,
            LinkAttribute::CarrierChanges(count) => link.carrier_changes = count,
            LinkAttribute::Address(bytes) => link.mac = bytes.try_into().ok().map(MacAddr::new),
            LinkAttribute::LinkInfo(info) => link.is_bridge = info.contains(&LinkInfo::Kind(InfoKind::Bridge)),
            _ => {}
        }
    }
    link
}

fn read_address(message: &AddressMessage) -> Option<Ipv4Net> {
    // On a point-to-point link, `Address` is the far end.
    message.attributes.iter().find_map(|attribute| match attribute {
        AddressAttribute::Local(IpAddr::V4(address)) => Ipv4Net::new(*address, message.header.prefix_len).ok(),
        _ => None,
    })
}
