//! Asking a wire whether an address is in use. A host may ignore a ping, but not ARP.

use std::{
    collections::HashMap,
    io,
    net::Ipv4Addr,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use etherparse::{ArpEthIpv4Packet, ArpOperation, ArpPacket, EtherType, Ethernet2Header};
use muster_core::mac::MacAddr;
use nix::libc::ARPHRD_ETHER;
use socket2::Type;
use tokio::{sync::oneshot, time::timeout};

use super::{Endpoint, packet::PacketSocket};

const TRIES: u32 = 2;
/// All tries together leave an offer well within the second that firmware allows.
const WAIT: Duration = Duration::from_millis(125);

pub struct Prober {
    socket: PacketSocket,
    mac: [u8; 6],
    questions: Mutex<HashMap<Ipv4Addr, Question>>,
}

struct Question {
    /// The client that the address is meant for, which may well answer for it.
    except: Option<MacAddr>,
    answer: oneshot::Sender<MacAddr>,
}

impl Prober {
    pub fn open(endpoint: &Endpoint) -> io::Result<Self> {
        let socket = PacketSocket::open(endpoint.index, Type::RAW, EtherType::ARP, &[])?;
        let mac = socket.link.addr().filter(|_| socket.link.hatype() == ARPHRD_ETHER);
        let mac = mac.ok_or_else(|| io::Error::other("it is not Ethernet"))?;
        Ok(Self { socket, mac, questions: Mutex::default() })
    }

    pub fn is_probing(&self, address: Ipv4Addr) -> bool {
        self.questions().contains_key(&address)
    }

    /// Answers come only while [`Self::listen`] runs.
    pub async fn who_has(&self, address: Ipv4Addr, from: Ipv4Addr, except: Option<MacAddr>) -> Option<MacAddr> {
        let (answer, mut answered) = oneshot::channel();
        self.questions().insert(address, Question { except, answer });
        let frame = self.request(address, from);
        for _ in 0..TRIES {
            // What cannot be sent goes unanswered.
            let _ = self.socket.send(&frame);
            if let Ok(user) = timeout(WAIT, &mut answered).await {
                return user.ok();
            }
        }
        self.questions().remove(&address);
        None
    }

    /// Makes every host that knows `address` send its packets to us.
    pub fn announce(&self, address: Ipv4Addr) {
        // The next announcement makes up for one that cannot be sent.
        let _ = self.socket.send(&self.request(address, address));
    }

    fn request(&self, address: Ipv4Addr, from: Ipv4Addr) -> Vec<u8> {
        let link = Ethernet2Header { source: self.mac, destination: [0xff; 6], ether_type: EtherType::ARP };
        let request = ArpEthIpv4Packet {
            operation: ArpOperation::REQUEST,
            sender_mac: self.mac,
            sender_ipv4: from.octets(),
            target_mac: [0; 6],
            target_ipv4: address.octets(),
        };
        [&link.to_bytes()[..], &request.to_bytes()].concat()
    }

    pub async fn listen(&self) {
        let mut frame = [0; 64];
        loop {
            let length = self.socket.receive(&mut frame).await;
            let Some((address, user)) = frame.get(..length).and_then(sender) else { continue };
            let mut questions = self.questions();
            if questions.get(&address).is_some_and(|question| question.except != Some(user))
                && let Some(question) = questions.remove(&address)
            {
                let _ = question.answer.send(user);
            }
        }
    }

    fn questions(&self) -> MutexGuard<'_, HashMap<Ipv4Addr, Question>> {
        self.questions.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn sender(frame: &[u8]) -> Option<(Ipv4Addr, MacAddr)> {
    let packet = ArpPacket::from_slice(frame.get(Ethernet2Header::LEN..)?).ok()?.try_eth_ipv4().ok()?;
    Some((Ipv4Addr::from(packet.sender_ipv4), MacAddr::new(packet.sender_mac)))
}
