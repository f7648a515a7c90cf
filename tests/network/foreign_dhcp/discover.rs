//! DISCOVERs as each kind of client sends them, and what the offers say.

use std::{
    io::ErrorKind,
    net::{Ipv4Addr, UdpSocket},
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use anyhow::Result;
use muster_core::mac::MacAddr;

use crate::firmware::Answer;

const OPTIONS: usize = 240;
/// Mask, router, vendor class, TFTP server and boot file, as ROMs ask for them.
const WANTED: &[u8] = &[1, 3, 60, 66, 67];

#[derive(Debug, Clone)]
pub struct Discover {
    mac: MacAddr,
    options: Vec<(u8, Vec<u8>)>,
}

#[derive(Debug)]
pub struct Offer {
    pub next_server: Ipv4Addr,
    pub file: String,
    pub vendor_class: Option<String>,
}

impl Discover {
    pub fn bare() -> Self {
        Self { mac: MacAddr::new([0x52, 0x54, 0, 0, 0, 0x99]), options: vec![(53, vec![1]), (55, WANTED.to_vec())] }
    }

    pub fn firmware(architecture: u16) -> Self {
        let kind = if matches!(architecture, 16 | 19) { "HTTPClient" } else { "PXEClient" };
        let vendor = format!("{kind}:Arch:{architecture:05}:UNDI:003016");
        Self::bare().with(60, vendor.as_bytes()).with(93, &architecture.to_be_bytes())
    }

    /// Its card's PCI id comes first, and real ones repeat a feature.
    pub fn nameless_ipxe(architecture: u16, features: &[u8]) -> Self {
        let listed = features.iter().chain(&[0x15, 0x15]).flat_map(|feature| [*feature, 1, 1]);
        let option: Vec<u8> = [0xb1, 5, 1, 0x80, 0x86, 0x10, 0x0e].into_iter().chain(listed).collect();
        Self::firmware(architecture).with(175, &option)
    }

    pub fn ipxe(architecture: u16, features: &[u8]) -> Self {
        Self::nameless_ipxe(architecture, features).with(77, b"iPXE")
    }

    pub fn with(mut self, code: u8, data: &[u8]) -> Self {
        self.options.push((code, data.to_vec()));
        self
    }

    pub fn sent_by(self, mac: &str) -> Self {
        Self { mac: mac.parse().unwrap(), ..self }
    }

    /// `None` if no offer comes within a second, as while the server starts.
    pub fn ask(&self, socket: &UdpSocket) -> Result<Option<Offer>> {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        let xid = NEXT.fetch_add(1, Ordering::Relaxed).to_be_bytes();
        socket.set_read_timeout(Some(Duration::from_secs(1)))?;
        socket.send_to(&self.packet(xid), "255.255.255.255:67")?;
        let mut reply = [0; 1500];
        loop {
            match socket.recv(&mut reply) {
                Ok(length) if reply[4..8] == xid => return Ok(Some(Offer::read(&reply[..length]))),
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn packet(&self, xid: [u8; 4]) -> Vec<u8> {
        let (ethernet_request, broadcast_reply) = ([1, 1, 6, 0], [0, 0, 0x80, 0]);
        let mut packet = [ethernet_request, xid, broadcast_reply].concat();
        packet.resize(OPTIONS - 4, 0);
        packet[28..34].copy_from_slice(&self.mac.octets());
        packet.extend([99, 130, 83, 99]);
        for (code, data) in &self.options {
            packet.extend([*code, data.len() as u8].iter().chain(data));
        }
        packet.push(255);
        packet.resize(packet.len().max(300), 0);
        packet
    }
}

impl Offer {
    fn read(reply: &[u8]) -> Self {
        let answer = Answer(reply.to_vec());
        Self {
            next_server: Ipv4Addr::new(reply[20], reply[21], reply[22], reply[23]),
            file: answer.file(),
            vendor_class: answer
                .option(60)
                .map(|class| String::from_utf8_lossy(class).trim_end_matches('\0').to_owned()),
        }
    }
}
