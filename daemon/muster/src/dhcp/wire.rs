//! Datagrams, with the local addresses that a wildcard socket otherwise hides.

use std::{
    io::{self, IoSlice, IoSliceMut},
    net::{Ipv4Addr, SocketAddrV4},
    os::fd::AsRawFd,
};

use muster_core::dhcp::Reply;
use nix::{
    libc::{in_addr, in_pktinfo},
    sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, SockaddrIn, recvmsg, sendmsg},
};
use tokio::{io::Interest, net::UdpSocket};

#[derive(Clone, Copy)]
pub(super) struct Envelope {
    pub from: SocketAddrV4,
    /// The address of ours that it was sent to; `None` for a broadcast.
    pub to: Option<Ipv4Addr>,
}

pub(super) async fn receive<'a>(socket: &UdpSocket, buffer: &'a mut [u8]) -> io::Result<(&'a [u8], Envelope)> {
    let mut control = nix::cmsg_space!(in_pktinfo);
    let read = || {
        let mut parts = [IoSliceMut::new(buffer)];
        let message = recvmsg::<SockaddrIn>(socket.as_raw_fd(), &mut parts, Some(&mut control), MsgFlags::empty())?;
        let to = message.cmsgs()?.find_map(|control| match control {
            // The header's destination and the local address differ only for a broadcast.
            ControlMessageOwned::Ipv4PacketInfo(info) if info.ipi_addr.s_addr == info.ipi_spec_dst.s_addr => {
                Some(Ipv4Addr::from(info.ipi_addr.s_addr.to_ne_bytes()))
            }
            _ => None,
        });
        let from = message.address.ok_or(io::ErrorKind::InvalidData)?.into();
        Ok((message.bytes, Envelope { from, to }))
    };
    let (length, envelope) = socket.async_io(Interest::READABLE, read).await?;
    Ok((buffer.get(..length).unwrap_or_default(), envelope))
}

/// Never waits: a reply that the kernel has no room for is one more lost packet.
pub(super) fn send(socket: &UdpSocket, reply: &Reply) -> io::Result<()> {
    let source = in_pktinfo {
        ipi_ifindex: 0,
        ipi_spec_dst: in_addr { s_addr: u32::from_ne_bytes(reply.from.octets()) },
        ipi_addr: in_addr { s_addr: 0 },
    };
    let control = [ControlMessage::Ipv4PacketInfo(&source)];
    let to = SockaddrIn::from(reply.to);
    sendmsg(socket.as_raw_fd(), &[IoSlice::new(&reply.bytes)], &control, MsgFlags::empty(), Some(&to))?;
    Ok(())
}
