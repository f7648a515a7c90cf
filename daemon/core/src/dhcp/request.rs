//! Reading a client's packet.

use std::{collections::BTreeMap, fmt, net::Ipv4Addr, ops::Range};

use dhcproto::v4::{
    HType, MessageType, Opcode, OptionCode,
    borrowed::{DhcpOptionIterator, Message},
};

use super::ClientId;
use crate::text::printable;

const SNAME_FIELD: Range<usize> = 44..108;
pub(super) const FILE_FIELD: Range<usize> = 108..236;
const LINK_SELECTION: u8 = 5;
const SERVER_ID_OVERRIDE: u8 = 11;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("it is shorter than a DHCP header")]
    TooShort,
    #[error("it is not a request")]
    NotARequest,
    #[error("its hardware address is longer than the field that holds it")]
    HardwareLength,
    #[error("it has no DHCP message type, and plain BOOTP is not served")]
    NoMessageType,
    #[error("it has neither a usable MAC address nor a client identifier")]
    NoIdentity,
    #[error("its relay address or relay option is impossible")]
    Relay,
}

#[derive(Debug, Clone)]
pub struct Request {
    pub client: ClientId,
    pub(super) kind: MessageType,
    pub(super) xid: u32,
    pub(super) wants_broadcast: bool,
    pub(super) hardware_type: HType,
    pub(super) hardware: Vec<u8>,
    /// `giaddr`.
    pub(super) relay: Option<Ipv4Addr>,
    /// `ciaddr`, where it can be believed.
    pub(super) current_address: Option<Ipv4Addr>,
    options: BTreeMap<u8, Vec<u8>>,
}

impl Request {
    /// Options stay raw: dhcproto's full decoder drops all that follow one it dislikes, such as a
    /// Latin-1 host name.
    pub fn parse(packet: &[u8]) -> Result<Self, Malformed> {
        let message = Message::new(packet).map_err(|_| Malformed::TooShort)?;
        if message.opcode() != Opcode::BootRequest {
            return Err(Malformed::NotARequest);
        }
        if message.hlen() > 16 {
            return Err(Malformed::HardwareLength);
        }
        let options = read_options(&message, packet);
        let option = |code: OptionCode| options.get(&code.into()).map(Vec::as_slice);
        let kind = option(OptionCode::MessageType).and_then(<[u8]>::first).ok_or(Malformed::NoMessageType)?;
        let kind = MessageType::from(*kind);
        let relay = specified(message.giaddr());
        if relay.is_some_and(|relay| relay.is_broadcast() || relay.is_multicast() || relay.is_loopback())
            || option(OptionCode::RelayAgentInformation).is_some_and(|data| data.len() > 255)
        {
            return Err(Malformed::Relay);
        }
        // Some clients leave an old address in `ciaddr` while they ask for a new one.
        let is_stale = match kind {
            MessageType::Discover => true,
            MessageType::Request => option(OptionCode::RequestedIpAddress).and_then(address).is_some(),
            _ => false,
        };
        Ok(Self {
            client: ClientId::new(message.chaddr(), option(OptionCode::ClientIdentifier))
                .ok_or(Malformed::NoIdentity)?,
            kind,
            xid: message.xid(),
            wants_broadcast: message.flags().broadcast(),
            hardware_type: message.htype(),
            hardware: message.chaddr().to_vec(),
            relay,
            current_address: specified(message.ciaddr()).filter(|_| !is_stale),
            options,
        })
    }

    /// The firmware's UUID. Unrelated machines share one, so it is shown and never relied on.
    pub fn uuid(&self) -> Option<Uuid> {
        let bytes = self.option(OptionCode::ClientMachineIdentifier)?.strip_prefix(&[0])?;
        bytes.try_into().ok().map(Uuid)
    }

    pub(super) fn option(&self, code: impl Into<u8>) -> Option<&[u8]> {
        self.options.get(&code.into()).map(Vec::as_slice)
    }

    pub(super) fn requested_address(&self) -> Option<Ipv4Addr> {
        self.option(OptionCode::RequestedIpAddress).and_then(address)
    }

    pub(super) fn chosen_server(&self) -> Option<Ipv4Addr> {
        self.option(OptionCode::ServerIdentifier).and_then(address)
    }

    pub(super) fn hostname(&self) -> Option<String> {
        let name = String::from_utf8_lossy(self.option(OptionCode::Hostname)?);
        Some(printable(name.trim_end_matches('\0'), 63)).filter(|name| !name.is_empty())
    }

    pub(super) fn max_message_size(&self) -> Option<u16> {
        self.option(OptionCode::MaxMessageSize)?.first_chunk().copied().map(u16::from_be_bytes)
    }

    /// An address on a relayed client's own subnet, which the relay's address need not be.
    pub(super) fn relayed_link(&self) -> Option<Ipv4Addr> {
        let relay = self.relay?;
        let selected = || self.option(OptionCode::SubnetSelection).and_then(address);
        Some(self.relay_address(LINK_SELECTION).or_else(selected).unwrap_or(relay))
    }

    /// The address by which a relay wants the client to know us (RFC 5107).
    pub(super) fn server_id_override(&self) -> Option<Ipv4Addr> {
        self.relay.and(self.relay_address(SERVER_ID_OVERRIDE))
    }

    fn relay_address(&self, wanted: u8) -> Option<Ipv4Addr> {
        let mut all = sub_options(self.option(OptionCode::RelayAgentInformation)?);
        all.find(|(code, _)| *code == wanted).and_then(|(_, data)| address(data))
    }
}

/// Parts of one option are joined in the order of RFC 3396: options area, `file`, `sname`.
pub(super) fn read_options(message: &Message<'_>, packet: &[u8]) -> BTreeMap<u8, Vec<u8>> {
    fn collect(options: &mut BTreeMap<u8, Vec<u8>>, area: DhcpOptionIterator<'_>) {
        for option in area {
            options.entry(option.code().into()).or_default().extend_from_slice(option.data());
        }
    }
    let mut options = BTreeMap::new();
    collect(&mut options, message.opts());
    let overload = options.get(&OptionCode::OptionOverload.into()).and_then(|data| data.first().copied()).unwrap_or(0);
    for (bit, field) in [(1, FILE_FIELD), (2, SNAME_FIELD)] {
        if overload & bit != 0 {
            collect(&mut options, DhcpOptionIterator::new(packet.get(field).unwrap_or_default()));
        }
    }
    options
}

/// The code and data of each sub-option, up to the first that is cut short.
pub(super) fn sub_options(mut rest: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let (&[code, length], tail) = rest.split_first_chunk()?;
        let data;
        (data, rest) = tail.split_at_checked(length.into())?;
        Some((code, data))
    })
}

pub(super) fn address(data: &[u8]) -> Option<Ipv4Addr> {
    data.first_chunk::<4>().copied().map(Ipv4Addr::from).and_then(specified)
}

fn specified(address: Ipv4Addr) -> Option<Ipv4Addr> {
    (!address.is_unspecified()).then_some(address)
}

/// A UUID as firmware sends it, with its first three fields in little-endian order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Uuid([u8; 16]);

impl fmt::Display for Uuid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c, d, e, f, g, h, i, j, node @ ..] = self.0;
        let fields: [&[u8]; 5] = [&[d, c, b, a], &[f, e], &[h, g], &[i, j], &node];
        out.pad(&fields.map(hex::encode).join("-"))
    }
}
