//! A machine's firmware, played with plain sockets and curl, so that it can stop at any step.

use std::{
    net::{Ipv4Addr, UdpSocket},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use muster_lab::{Daemon, wait_for};
use nix::sys::socket::{setsockopt, sockopt};
use serde_json::Value;

use crate::{
    clients::Client,
    site::{PATIENCE, Site},
};

pub const NODE: &str = "[machine.node]\nmac = '52:54:00:00:00:01'\nprofile = 'own'\n";
pub const MUSTER: Ipv4Addr = Ipv4Addr::new(10, 0, 1, 1);
pub const DISCOVER: u8 = 1;
pub const REQUEST: u8 = 3;

pub struct Firmware {
    pub client: Client,
    pub socket: UdpSocket,
    number: u8,
    /// Sent with every request.
    options: Vec<u8>,
}

pub struct Answer(pub Vec<u8>);

impl Firmware {
    pub fn plug(site: &Site, number: u8, architecture: u8) -> Result<Self> {
        let client = site.plug("lab0", number)?;
        let socket = client.namespace.run(|| Ok(UdpSocket::bind("0.0.0.0:68")?))?;
        client.namespace.run(|| Ok(setsockopt(&socket, sockopt::BindToDevice, &"eth0".into())?))?;
        socket.set_broadcast(true)?;
        socket.set_read_timeout(Some(Duration::from_secs(1)))?;
        Ok(Self { client, socket, number, options: [&[93, 2, 0, architecture, 60, 9][..], b"PXEClient"].concat() })
    }

    pub fn start_ipxe(&mut self) {
        self.options.extend([175, 6, 0x13, 1, 1, 0x24, 1, 1]);
    }

    pub fn packet(&self, kind: u8, more: &[u8]) -> Vec<u8> {
        let mut header = [0; 240];
        header[..12].copy_from_slice(&[1, 1, 6, 0, 1, 2, 3, self.number, 0, 0, 0x80, 0]);
        header[28..34].copy_from_slice(&[0x52, 0x54, 0, 0, 0, self.number]);
        header[236..].copy_from_slice(&[99, 130, 83, 99]);
        [&header[..], &[53, 1, kind], &self.options, more, &[255]].concat()
    }

    pub fn broadcast(&self, packet: &[u8]) -> Result<()> {
        Ok(self.socket.send_to(packet, "255.255.255.255:67").map(drop)?)
    }

    /// Repeats the packet until `server` answers with a message of type `kind`.
    pub fn exchange(&self, packet: &[u8], to: &str, server: Ipv4Addr, kind: u8) -> Result<Answer> {
        wait_for("a DHCP reply", PATIENCE, || {
            self.socket.send_to(packet, to)?;
            let mut buffer = [0; 1500];
            while let Ok((length, from)) = self.socket.recv_from(&mut buffer) {
                let answer = Answer(buffer[..length].to_vec());
                if from.ip() == server && answer.0[33] == self.number && answer.option(53) == Some(&[kind]) {
                    return Ok(Some(answer));
                }
            }
            Ok(None)
        })
    }

    pub fn offer_from(&self, server: Ipv4Addr) -> Result<Answer> {
        self.exchange(&self.packet(DISCOVER, &[]), "255.255.255.255:67", server, 2)
    }

    /// Takes the server's lease, and its address.
    pub fn lease_from(&self, server: Ipv4Addr) -> Result<Answer> {
        let address = self.offer_from(server)?.address();
        let choice = [&[50, 4][..], &address.octets(), &[54, 4], &server.octets()].concat();
        let ack = self.exchange(&self.packet(REQUEST, &choice), "255.255.255.255:67", server, 5)?;
        self.client.namespace.ip(&format!("address replace {address}/24 dev eth0"))?;
        Ok(ack)
    }

    /// A URL, or a name on muster's TFTP.
    pub fn fetch(&self, file: &str) -> Result<String> {
        let url = if file.contains("://") { file.to_owned() } else { format!("tftp://{MUSTER}/{file}") };
        let output = self.client.output("curl", &["-sSf", "--max-time", "30", &url])?;
        ensure!(output.status.success(), "{url}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

impl Answer {
    pub fn address(&self) -> Ipv4Addr {
        Ipv4Addr::new(self.0[16], self.0[17], self.0[18], self.0[19])
    }

    pub fn file(&self) -> String {
        String::from_utf8_lossy(&self.0[108..236]).trim_end_matches('\0').to_owned()
    }

    pub fn option(&self, wanted: u8) -> Option<&[u8]> {
        let mut rest = &self.0[240..];
        while let [code @ 1..=254, length, tail @ ..] = rest {
            let data;
            (data, rest) = tail.split_at_checked(usize::from(*length))?;
            if *code == wanted {
                return Some(data);
            }
        }
        None
    }
}

/// Waits until `explain` gives `cause`, and returns all that it prints.
pub fn explained(daemon: &Daemon, who: &str, cause: &str) -> Result<String> {
    let story = || daemon.cli(&["explain", who]);
    wait_for(&format!("the cause {cause}"), PATIENCE, || {
        let explanation: Value = serde_json::from_str(&daemon.cli(&["explain", who, "--json"])?)?;
        (explanation["cause"] == cause).then(story).transpose()
    })
    .with_context(|| story().unwrap_or_default())
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in\n{text}");
    }
}
