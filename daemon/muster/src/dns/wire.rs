//! From packets to requests, and from replies to packets that fit.

use std::io;

use hickory_proto::{
    op::{Edns, Header, Message, MessageType, Metadata, OpCode, Query, ResponseCode},
    serialize::binary::BinDecodable,
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::forwarder::Question;

/// Passes any likely path without being fragmented.
const LARGEST_DATAGRAM: u16 = 1232;
/// Far more than one question with all its options needs.
pub const LARGEST_REQUEST: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    Udp,
    Tcp,
}

/// A standard query with one question.
pub struct Request {
    pub query: Query,
    message: Message,
    transport: Transport,
}

/// Why a packet is no [`Request`], and what its sender is told.
pub enum Unfit {
    Malformed { why: String, reply: Option<Vec<u8>> },
    Unsupported { reply: Option<Vec<u8>> },
}

impl Request {
    pub fn read(packet: &[u8], transport: Transport) -> Result<Self, Unfit> {
        let dropped = |why: &str| Unfit::Malformed { why: why.to_owned(), reply: None };
        let header = Header::from_bytes(packet).map_err(|_| dropped("it has no header"))?.metadata;
        if header.message_type == MessageType::Response {
            // To answer it could start an endless exchange with another server.
            return Err(dropped("it is a response"));
        }
        let bare = Message::new(header.id, MessageType::Query, header.op_code);
        let error = |request: &Message, code| {
            let mut reply = reply_to(request);
            reply.metadata.response_code = code;
            reply.to_vec().ok()
        };
        let malformed = |request, why| Unfit::Malformed { why, reply: error(request, ResponseCode::FormErr) };
        let message = Message::from_vec(packet).map_err(|why| malformed(&bare, why.to_string()))?;
        match &message.queries[..] {
            _ if header.op_code != OpCode::Query => {
                Err(Unfit::Unsupported { reply: error(&message, ResponseCode::NotImp) })
            }
            _ if message.version() > 0 => Err(Unfit::Unsupported { reply: error(&message, ResponseCode::BADVERS) }),
            [query] => Ok(Self { query: query.clone(), message, transport }),
            queries => Err(malformed(&message, format!("it has {} questions", queries.len()))),
        }
    }

    pub fn blank_reply(&self) -> Message {
        reply_to(&self.message)
    }

    /// `query`, with this asker's wishes about DNSSEC.
    pub fn question(&self, query: Query) -> Question {
        let dnssec_ok = self.message.edns.as_ref().is_some_and(|edns| edns.flags().dnssec_ok);
        Question { query, dnssec_ok, checking_disabled: self.message.checking_disabled }
    }

    pub fn encode(&self, mut reply: Message) -> Option<Vec<u8>> {
        let room = match self.transport {
            Transport::Udp => self.message.max_payload().min(LARGEST_DATAGRAM),
            Transport::Tcp => u16::MAX,
        };
        let fitted = |reply: &Message| reply.to_vec().ok().filter(|packet| packet.len() <= room.into());
        fitted(&reply).or_else(|| {
            // RFC 2181, section 9: to leave these out is no truncation.
            reply.additionals.clear();
            fitted(&reply).or_else(|| fitted(&reply.truncate()))
        })
    }
}

fn reply_to(request: &Message) -> Message {
    let mut reply = Message::response(request.id, request.op_code);
    reply.metadata = Metadata::response_from_request(request);
    if request.queries.len() == 1 {
        reply.queries.clone_from(&request.queries);
    }
    reply.edns = request.edns.as_ref().map(|theirs| edns(theirs.flags().dnssec_ok));
    reply
}

pub fn edns(dnssec_ok: bool) -> Edns {
    let mut edns = Edns::new();
    edns.set_max_payload(LARGEST_DATAGRAM).set_dnssec_ok(dnssec_ok);
    edns
}

/// One message of a TCP stream. One of more than `most` bytes is `InvalidData`.
pub async fn read_frame(stream: &mut (impl AsyncRead + Unpin), most: usize) -> io::Result<Vec<u8>> {
    let length = usize::from(stream.read_u16().await?);
    if length > most {
        return Err(io::Error::new(io::ErrorKind::InvalidData, format!("it is {length} bytes long")));
    }
    let mut packet = vec![0; length];
    stream.read_exact(&mut packet).await?;
    Ok(packet)
}

pub async fn write_frame(stream: &mut (impl AsyncWrite + Unpin), packet: &[u8]) -> io::Result<()> {
    let length = u16::try_from(packet.len()).map_err(io::Error::other)?;
    stream.write_all(&[&length.to_be_bytes(), packet].concat()).await
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Asks for `a.`, with a TXT record beside it, and EDNS with a client subnet.
    const QUERY: &[u8] = b"\0\x07\x01\0\0\x01\0\0\0\0\0\x02\x01a\0\0\x01\0\x01\
        \xc0\x0c\0\x10\0\x01\0\0\0\0\0\x14\x01b\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\
        \0\0\x29\x04\xd0\0\0\0\0\0\x0b\0\x08\0\x07\0\x01\x18\0\x0a\0\x01";

    #[test]
    fn no_changed_byte_causes_a_panic_or_a_reply_larger_than_the_request() {
        assert!(Request::read(QUERY, Transport::Udp).is_ok());
        for (at, byte) in (0..QUERY.len()).flat_map(|at| (0..=u8::MAX).map(move |byte| (at, byte))) {
            let mut packet = QUERY.to_vec();
            packet[at] = byte;
            let reply = match Request::read(&packet, Transport::Udp) {
                Ok(request) => request.encode(request.blank_reply()),
                Err(Unfit::Malformed { reply, .. } | Unfit::Unsupported { reply }) => reply,
            };
            assert!(reply.is_none_or(|reply| reply.len() <= packet.len()), "{packet:?}");
        }
    }
}
