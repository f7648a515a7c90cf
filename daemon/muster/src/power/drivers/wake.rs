//! Wake-on-LAN, which can only switch on.

use std::net::{Ipv4Addr, SocketAddrV4};

use async_trait::async_trait;
use muster_core::{
    mac::MacAddr,
    power::{Boot, Button, Reading},
};
use tokio::net::UdpSocket;

use super::{Driver, Fault, Target};

const DISCARD_PORT: u16 = 9;

pub struct Wake {
    cards: Vec<MacAddr>,
    addresses: Vec<SocketAddrV4>,
}

impl Wake {
    pub fn new(target: &Target, address: Option<SocketAddrV4>) -> Self {
        let usual = || target.broadcasts.iter().map(|broadcast| SocketAddrV4::new(*broadcast, DISCARD_PORT)).collect();
        Self { cards: target.cards.clone(), addresses: address.map_or_else(usual, |address| vec![address]) }
    }

    async fn send(&self, address: SocketAddrV4) -> std::io::Result<()> {
        let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await?;
        socket.set_broadcast(true)?;
        for card in &self.cards {
            socket.send_to(&[&[0xff; 6][..], &card.octets().repeat(16)].concat(), address).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Driver for Wake {
    async fn state(&mut self) -> Result<Reading, Fault> {
        Ok(Reading::Unknown)
    }

    async fn press(&mut self, button: Button) -> Result<(), Fault> {
        if button != Button::On {
            return Err(Fault::unsupported("Wake-on-LAN cannot switch a machine off"));
        }
        let mut outcome =
            Err(Fault::unreachable("it is on no network that muster serves now; write its address as wol://BROADCAST"));
        for &address in &self.addresses {
            let sent = self.send(address).await;
            outcome =
                outcome.or(sent.map_err(|error| Fault::unreachable(format!("cannot send to {address}: {error}"))));
        }
        outcome
    }

    async fn set_boot(&mut self, _: Boot) -> Result<(), Fault> {
        Err(Fault::unsupported("Wake-on-LAN cannot choose what a machine boots"))
    }
}
