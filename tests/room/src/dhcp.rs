//! A relay, with any number of clients behind it.

use std::{
    collections::HashMap,
    net::{Ipv4Addr, UdpSocket},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use muster_core::mac::MacAddr;
use nix::sys::socket::{setsockopt, sockopt};
use tokio::{sync::oneshot, time::timeout};

use crate::{Machine, RELAY, SERVER};

const OPTIONS: usize = 240;
const DISCOVER: u8 = 1;
const OFFER: u8 = 2;
const REQUEST: u8 = 3;
const ACK: u8 = 5;
const MOST_NAKS: u32 = 20;

#[derive(Clone, Copy)]
pub enum Client {
    System,
    Firmware,
    Ipxe,
}

pub struct Lease {
    pub address: Ipv4Addr,
    pub file: String,
    /// For the offer and for the acknowledgement, from the first try on.
    pub waits: [Duration; 2],
}

/// A transaction, and whether an offer is meant: a repeated one must not pass for the answer to a request.
type Awaited = ([u8; 4], bool);
type Waiting = Mutex<HashMap<Awaited, oneshot::Sender<(Vec<u8>, Instant)>>>;

#[derive(Clone)]
pub struct Relay {
    socket: Arc<UdpSocket>,
    waiting: Arc<Waiting>,
    /// For the answer to each try, give or take a quarter, as RFC 2131 asks.
    waits: &'static [Duration],
}

impl Relay {
    /// It listens on a thread of its own, so that the time of an answer is not that of a busy client.
    pub(crate) fn open(waits: &'static [Duration]) -> Result<Self> {
        let relay = Self { socket: Arc::new(UdpSocket::bind((RELAY, 67))?), waiting: Arc::default(), waits };
        setsockopt(&*relay.socket, sockopt::RcvBufForce, &(8 << 20))?;
        relay.socket.set_read_timeout(Some(Duration::from_secs(1)))?;
        let (socket, waiting) = (relay.socket.clone(), Arc::downgrade(&relay.waiting));
        std::thread::spawn(move || {
            let mut packet = [0; 1500];
            while waiting.strong_count() > 0 {
                let Ok(length @ OPTIONS..) = socket.recv(&mut packet) else { continue };
                let client = waiting.upgrade().and_then(|it| it.lock().unwrap().remove(&awaited(&packet[..length])));
                let _ = client.map(|client| client.send((packet[..length].to_vec(), Instant::now())));
            }
        });
        Ok(relay)
    }

    /// It begins again after a NAK, as clients do: dnsmasq offers one address to several of them.
    pub async fn lease(&self, mac: MacAddr, client: Client) -> Result<Lease> {
        for _ in 0..MOST_NAKS {
            if let Some(lease) = self.lease_once(mac, client).await? {
                return Ok(lease);
            }
        }
        bail!("DHCP refuses what it offers")
    }

    async fn lease_once(&self, mac: MacAddr, client: Client) -> Result<Option<Lease>> {
        static TRANSACTIONS: AtomicU32 = AtomicU32::new(1);
        let id = TRANSACTIONS.fetch_add(1, Ordering::Relaxed).to_be_bytes();
        let (offer, first_wait) = self.exchange(&packet(id, mac, client, DISCOVER, &[])).await?;
        let (ack, second_wait) = self.exchange(&packet(id, mac, client, REQUEST, &choice(&offer)?)).await?;
        if option(&ack, 53) != Some(&[ACK]) {
            return Ok(None);
        }
        let file = option(&ack, 67).unwrap_or(&ack[108..236]).split(|byte| *byte == 0).next().unwrap_or_default();
        let address = <[u8; 4]>::try_from(&ack[16..20])?.into();
        Ok(Some(Lease { address, file: String::from_utf8(file.to_vec())?, waits: [first_wait, second_wait] }))
    }

    /// A DISCOVER whose offer nobody waits for.
    pub fn discover(&self, mac: MacAddr) {
        let _ = self.socket.send_to(&packet([0; 4], mac, Client::Firmware, DISCOVER, &[]), (SERVER, 67));
    }

    async fn exchange(&self, request: &[u8]) -> Result<(Vec<u8>, Duration)> {
        let (client, mut answer) = oneshot::channel();
        self.waiting.lock().unwrap().insert(awaited(request), client);
        let began = Instant::now();
        for wait in self.waits {
            // A link that is down loses it, as any other may.
            let _ = self.socket.send_to(request, (SERVER, 67));
            if let Ok(answer) = timeout(wait.mul_f64(0.75 + f64::from(request[7]) / 512.0), &mut answer).await {
                let (packet, at) = answer?;
                return Ok((packet, at - began));
            }
        }
        bail!("DHCP does not answer")
    }
}

/// So many new clients take leases, some at a time. One thread does all, which leaves the cores to the server.
pub fn take_leases(clients: u32, in_flight: u32) -> Result<Vec<Ipv4Addr>> {
    let socket = UdpSocket::bind((RELAY, 67))?;
    socket.set_read_timeout(Some(Duration::from_secs(10)))?;
    let send = |number: u32, kind, more: &[u8]| {
        let request = packet(number.to_be_bytes(), Machine(number).mac(), Client::System, kind, more);
        socket.send_to(&request, (SERVER, 67)).map(drop)
    };
    let (mut waiting, mut addresses, mut buffer) = (0..clients, Vec::new(), [0; 1500]);
    waiting.by_ref().take(in_flight as usize).try_for_each(|number| send(number, DISCOVER, &[]))?;
    while addresses.len() < clients as usize {
        let length = socket.recv(&mut buffer).context("DHCP does not answer")?;
        let (reply, number) = (&buffer[..length], u32::from_be_bytes(buffer[4..8].try_into()?));
        match option(reply, 53) {
            Some([OFFER]) => send(number, REQUEST, &choice(reply)?)?,
            Some([ACK]) => {
                addresses.push(<[u8; 4]>::try_from(&reply[16..20])?.into());
                waiting.next().map(|next| send(next, DISCOVER, &[])).transpose()?;
            }
            _ => send(number, DISCOVER, &[])?,
        }
    }
    Ok(addresses)
}

/// The options that take up an offer.
fn choice(offer: &[u8]) -> Result<Vec<u8>> {
    Ok([&[50, 4], &offer[16..20], &[54, 4], option(offer, 54).context("no server")?].concat())
}

fn awaited(packet: &[u8]) -> Awaited {
    ([packet[4], packet[5], packet[6], packet[7]], matches!(option(packet, 53), Some([DISCOVER | OFFER])))
}

fn packet(id: [u8; 4], mac: MacAddr, client: Client, kind: u8, more: &[u8]) -> Vec<u8> {
    let mut packet = vec![0; OPTIONS];
    packet[..8].copy_from_slice([[1, 1, 6, 1], id].as_flattened());
    packet[24..28].copy_from_slice(&RELAY.octets());
    packet[28..34].copy_from_slice(&mac.octets());
    packet[236..].copy_from_slice(&[99, 130, 83, 99]);
    let firmware: &[u8] = b"\x3c\x20PXEClient:Arch:00007:UNDI:003016\x5d\x02\x00\x07";
    // Its name, and that it has HTTP and starts EFI programs.
    let ipxe: &[u8] = b"\x4d\x04iPXE\xaf\x06\x13\x01\x01\x24\x01\x01";
    let identity = match client {
        Client::System => Vec::new(),
        Client::Firmware => firmware.to_vec(),
        Client::Ipxe => [firmware, ipxe].concat(),
    };
    packet.extend([&[53, 1, kind, 55, 4, 1, 3, 66, 67], &identity[..], more, &[255]].concat());
    packet.resize(packet.len().max(300), 0);
    packet
}

fn option(packet: &[u8], wanted: u8) -> Option<&[u8]> {
    let mut rest = packet.get(OPTIONS..)?;
    while let [code @ 1..=254, length, after @ ..] = rest {
        let (value, after) = after.split_at_checked(usize::from(*length))?;
        if *code == wanted {
            return Some(value);
        }
        rest = after;
    }
    None
}
