//! Other servers' replies, as they pass on the wire.

use std::net::Ipv4Addr;

use dhcproto::v4::{Opcode, OptionCode, borrowed::Message};

use super::{
    ClientId,
    request::{FILE_FIELD, address, read_options},
};
use crate::text::printable;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Overheard {
    pub server: Ipv4Addr,
    pub client: ClientId,
    /// Printable.
    pub boot_file: Option<String>,
}

impl Overheard {
    pub fn parse(packet: &[u8]) -> Option<Self> {
        let message = Message::new(packet).ok().filter(|it| it.opcode() == Opcode::BootReply && it.hlen() <= 16)?;
        let options = read_options(&message, packet);
        let option = |code: OptionCode| options.get(&code.into()).map(Vec::as_slice);
        let header_file = packet.get(FILE_FIELD).filter(|_| option(OptionCode::OptionOverload).is_none());
        let names = [option(OptionCode::BootfileName), header_file].into_iter().flatten();
        let boot_file = names.filter_map(|name| name.split(|byte| *byte == 0).next()).find(|name| !name.is_empty());
        Some(Self {
            server: address(option(OptionCode::ServerIdentifier)?)?,
            client: ClientId::new(message.chaddr(), option(OptionCode::ClientIdentifier))?,
            boot_file: boot_file.map(|name| printable(&String::from_utf8_lossy(name), 127)),
        })
    }
}
