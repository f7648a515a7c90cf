//! Listening sockets. All but a VIP's are tied to one interface.

use std::{
    io,
    net::{Ipv4Addr, SocketAddrV4, UdpSocket},
    os::fd::{AsRawFd, OwnedFd},
};

use nix::sys::socket::{
    AddressFamily, Backlog, SockFlag, SockType, SockaddrIn, bind, listen, setsockopt, socket, sockopt,
};
use tokio::net::TcpListener;

use super::Endpoint;

/// Each holds a roomful of machines that all ask at once.
const DHCP_RECEIVE_BUFFER: usize = 2 << 20;
const TFTP_RECEIVE_BUFFER: usize = 1 << 20;

/// Without `SO_REUSEADDR`, so that another DHCP server on the interface is noticed.
pub fn dhcp(endpoint: &Endpoint, port: u16) -> io::Result<tokio::net::UdpSocket> {
    let socket = open(SockType::Datagram)?;
    setsockopt(&socket, sockopt::BindToDevice, &endpoint.interface.clone().into())?;
    setsockopt(&socket, sockopt::Broadcast, &true)?;
    setsockopt(&socket, sockopt::Ipv4PacketInfo, &true)?;
    make_room(&socket, DHCP_RECEIVE_BUFFER)?;
    // Only the wildcard address hears broadcasts.
    bind(socket.as_raw_fd(), &SockaddrIn::from(SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, port)))?;
    tokio::net::UdpSocket::from_std(socket.into())
}

pub fn tftp(endpoint: &Endpoint, port: u16) -> io::Result<UdpSocket> {
    let socket = open(SockType::Datagram)?;
    make_room(&socket, TFTP_RECEIVE_BUFFER)?;
    bind_to(&socket, endpoint, port)?;
    Ok(socket.into())
}

pub fn dns(endpoint: &Endpoint, port: u16) -> io::Result<tokio::net::UdpSocket> {
    let socket = open(SockType::Datagram)?;
    bind_to(&socket, endpoint, port)?;
    tokio::net::UdpSocket::from_std(socket.into())
}

pub fn tcp(endpoint: &Endpoint, port: u16) -> io::Result<TcpListener> {
    let socket = open(SockType::Stream)?;
    // A restart must not wait for the old connections to time out.
    setsockopt(&socket, sockopt::ReuseAddr, &true)?;
    bind_to(&socket, endpoint, port)?;
    listen(&socket, Backlog::MAXCONN)?;
    TcpListener::from_std(socket.into())
}

/// It opens before the address is there, and is tied to no interface: routed clients may come in by any.
pub fn vip(address: SocketAddrV4) -> io::Result<TcpListener> {
    let socket = open(SockType::Stream)?;
    setsockopt(&socket, sockopt::ReuseAddr, &true)?;
    setsockopt(&socket, sockopt::IpFreebind, &true)?;
    bind(socket.as_raw_fd(), &SockaddrIn::from(address))?;
    listen(&socket, Backlog::MAXCONN)?;
    TcpListener::from_std(socket.into())
}

/// Without `CAP_NET_ADMIN`, `net.core.rmem_max` caps it.
fn make_room(socket: &OwnedFd, bytes: usize) -> nix::Result<()> {
    setsockopt(socket, sockopt::RcvBufForce, &bytes).or_else(|_| setsockopt(socket, sockopt::RcvBuf, &bytes))
}

fn open(kind: SockType) -> nix::Result<OwnedFd> {
    socket(AddressFamily::Inet, kind, SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK, None)
}

fn bind_to(socket: &OwnedFd, endpoint: &Endpoint, port: u16) -> nix::Result<()> {
    // Linux would otherwise take packets for this address from any interface.
    if !endpoint.is_loopback {
        setsockopt(socket, sockopt::BindToDevice, &endpoint.interface.clone().into())?;
    }
    bind(socket.as_raw_fd(), &SockaddrIn::from(SocketAddrV4::new(endpoint.address, port)))
}
