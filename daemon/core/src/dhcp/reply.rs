//! Writing the server's packet.

use std::net::{Ipv4Addr, SocketAddrV4};

use dhcproto::{
    Encodable,
    v4::{CLIENT_PORT, Flags, MIN_PACKET_SIZE, Message, MessageType, Opcode, OptionCode, SERVER_PORT},
};

use super::Request;

const HEADER_LENGTH: usize = 240;
const IP_AND_UDP_HEADERS: usize = 28;
/// The datagram that every client must accept.
const MIN_DATAGRAM: usize = 576;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reply {
    pub from: Ipv4Addr,
    pub to: SocketAddrV4,
    pub bytes: Vec<u8>,
}

/// A reply in the making. Options are added most needed first, since those that do not fit are
/// left out: overloading the header's fields would confuse old clients.
pub(super) struct Draft<'a> {
    request: &'a Request,
    from: Ipv4Addr,
    /// Where the client can be reached without a broadcast.
    client_address: Option<Ipv4Addr>,
    header: Message,
    options: Vec<u8>,
    codes: Vec<OptionCode>,
    room: usize,
}

impl<'a> Draft<'a> {
    pub fn new(request: &'a Request, kind: MessageType, from: Ipv4Addr, mtu: u32) -> Self {
        let none = Ipv4Addr::UNSPECIFIED;
        let client_address = request.current_address.filter(|_| kind == MessageType::Ack);
        let (current, relay) = (client_address.unwrap_or(none), request.relay.unwrap_or(none));
        let mut header = Message::new_with_id(request.xid, current, none, none, relay, &request.hardware);
        header.set_opcode(Opcode::BootReply).set_htype(request.hardware_type);
        // A relay cannot reach a refused client at its address, nor one without a MAC.
        let relay_must_broadcast = request.relay.is_some() && (kind == MessageType::Nak || request.hardware.is_empty());
        if request.wants_broadcast || relay_must_broadcast {
            header.set_flags(Flags::default().set_broadcast());
        }

        let datagram = usize::from(request.max_message_size().unwrap_or(0)).min(mtu as usize).max(MIN_DATAGRAM);
        let relay_option = request.option(OptionCode::RelayAgentInformation).map_or(0, |data| 2 + data.len());
        let end_marker = 1;
        let room = (datagram - IP_AND_UDP_HEADERS - HEADER_LENGTH).saturating_sub(relay_option + end_marker);
        let mut draft = Self { request, from, client_address, header, options: Vec::new(), codes: Vec::new(), room };
        draft.option(OptionCode::MessageType, &[kind.into()]);
        draft.option(OptionCode::ServerIdentifier, &request.server_id_override().unwrap_or(from).octets());
        draft
    }

    /// The first value of an option stands.
    pub fn option(&mut self, code: OptionCode, data: &[u8]) {
        if !data.is_empty() && !self.codes.contains(&code) && self.options.len() + 2 + data.len() <= self.room {
            self.codes.push(code);
            append(&mut self.options, code, data);
        }
    }

    pub fn unicast(&mut self) {
        self.client_address = self.request.current_address;
    }

    pub fn echo(&mut self, code: OptionCode) {
        self.option(code, self.request.option(code).unwrap_or_default());
    }

    pub fn lease(&mut self, address: Ipv4Addr, seconds: u32) {
        self.header.set_yiaddr(address);
        self.option(OptionCode::AddressLeaseTime, &seconds.to_be_bytes());
        self.option(OptionCode::Renewal, &(seconds / 2).to_be_bytes());
        self.option(OptionCode::Rebinding, &(seconds - seconds.div_ceil(8)).to_be_bytes());
    }

    /// shim, U-Boot and old ROMs read only the header, so it always names the server and file.
    pub fn boot_file(&mut self, location: &str) {
        self.header.set_siaddr(self.from).set_fname(location.as_bytes());
    }

    pub fn finish(self) -> Option<Reply> {
        let mut bytes = self.header.to_vec().ok()?;
        bytes.truncate(HEADER_LENGTH);
        bytes.extend(&self.options);
        // A relay wants its option back untouched and last; dhcproto would sort its parts.
        if let Some(data) = self.request.option(OptionCode::RelayAgentInformation) {
            append(&mut bytes, OptionCode::RelayAgentInformation, data);
        }
        bytes.push(OptionCode::End.into());
        // Linux's in-kernel client drops anything shorter.
        bytes.resize(bytes.len().max(MIN_PACKET_SIZE), 0);

        let to = match (self.request.relay, self.client_address) {
            (Some(relay), _) => SocketAddrV4::new(relay, SERVER_PORT),
            (None, Some(current)) => SocketAddrV4::new(current, CLIENT_PORT),
            // A client without an address cannot answer ARP.
            (None, None) => SocketAddrV4::new(Ipv4Addr::BROADCAST, CLIENT_PORT),
        };
        Some(Reply { from: self.from, to, bytes })
    }
}

fn append(bytes: &mut Vec<u8>, code: OptionCode, data: &[u8]) {
    if let Ok(length) = u8::try_from(data.len()) {
        bytes.extend([code.into(), length]);
        bytes.extend(data);
    }
}
