//! Datagrams for one of our own UDP sockets, as the kernel delivers them.

use std::{io, net::SocketAddrV4, os::fd::AsRawFd};

use etherparse::PacketBuilder;
use nix::{
    libc::BPF_RET,
    sys::socket::{MsgFlags, SockaddrIn, recv, sendto},
};
use socket2::{Domain, Protocol, SockFilter, Socket, Type};
use tokio::{io::Interest, net::UdpSocket};

use super::{Datagram, Endpoint, packet::udp_to_port};

/// What async-tftp reads of a request, with the longest headers.
const LONGEST_PACKET: usize = 4096 + 60 + 8;
/// No router passes it on, should the address stop being ours.
const ONE_HOP: u8 = 1;

/// Gets a copy of each datagram just before the socket does. Unlike a [`Tap`](super::Tap) it comes
/// after routing and the firewall, so what it answers has been let in.
pub struct Inlet {
    /// Raw, not UDP: the type only tells when it is ready.
    socket: UdpSocket,
    address: SocketAddrV4,
}

impl Inlet {
    /// Needs `CAP_NET_RAW`.
    pub fn open(endpoint: &Endpoint, port: u16) -> io::Result<Self> {
        let address = SocketAddrV4::new(endpoint.address, port);
        let socket = Socket::new(Domain::IPV4, Type::RAW.nonblocking(), Some(Protocol::UDP))?;
        // Until it is bound it hears every interface, and none of that may stay.
        socket.attach_filter(&[SockFilter::new(BPF_RET as u16, 0, 0, 0)])?;
        while recv(socket.as_raw_fd(), &mut [0], MsgFlags::empty()).is_ok() {}
        if !endpoint.is_loopback {
            socket.bind_device(Some(endpoint.interface.as_bytes()))?;
        }
        socket.bind(&address.into())?;
        socket.set_header_included_v4(true)?;
        socket.attach_filter(&udp_to_port(port))?;
        Ok(Self { socket: UdpSocket::from_std(socket.into())?, address })
    }

    pub async fn next(&self) -> Datagram {
        loop {
            if let Ok(Some(datagram)) = self.socket.async_io(Interest::READABLE, || self.read()).await {
                return datagram;
            }
        }
    }

    /// What has arrived by now, among at most `most` packets.
    pub fn waiting(&self, most: usize) -> impl Iterator<Item = Datagram> {
        std::iter::from_fn(|| self.read().ok()).take(most).flatten()
    }

    /// Gives our socket `payload` as if the sender of `original` had sent that. It passes the
    /// firewall as loopback traffic, and shows here again.
    pub fn redeliver(&self, original: &Datagram, payload: &[u8]) -> io::Result<()> {
        let (from, to) = (original.from, self.address);
        let mut packet = Vec::new();
        let headers = PacketBuilder::ipv4(from.ip().octets(), to.ip().octets(), ONE_HOP).udp(from.port(), to.port());
        headers.write(&mut packet, payload).map_err(io::Error::other)?;
        Ok(sendto(self.socket.as_raw_fd(), &packet, &SockaddrIn::from(to), MsgFlags::empty()).map(drop)?)
    }

    fn read(&self) -> io::Result<Option<Datagram>> {
        let mut buffer = [0; LONGEST_PACKET];
        let length = recv(self.socket.as_raw_fd(), &mut buffer, MsgFlags::empty())?;
        Ok(Datagram::parse(&buffer[..length]).filter(|datagram| datagram.to == self.address))
    }
}
