//! The name server: muster's own names for anyone, and other names for its own networks.
//!
//! hickory reads and writes the messages. Its ready-made server is not used, because that has no bound
//! on queries or connections and keeps malformed packets from its handler.

mod authority;
mod cache;
mod directory;
mod exchange;
mod forwarder;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod listen;
mod resolvers;
mod wire;

use std::{net::Ipv4Addr, sync::Arc};

use hickory_proto::{
    op::{Message, Query, ResponseCode},
    rr::{DNSClass, RecordType},
};

use crate::{
    app::App,
    config::Forwarders,
    metrics::COUNTERS,
    net::{Seat, Seats},
    witness::Protocol,
};
use directory::Directory;
use forwarder::{Forwarder, Question};
use wire::{Request, Transport, Unfit};

pub const PORT: u16 = 53;

/// Each costs a few sockets, for some seconds at most.
const FORWARDS: usize = 512;
const FORWARDS_PER_ASKER: usize = 128;
const CONNECTIONS: usize = 256;
const CONNECTIONS_PER_ASKER: usize = 32;

/// Who asks, and at which of our addresses.
#[derive(Debug, Clone, Copy)]
struct Ends {
    asker: Ipv4Addr,
    server: Ipv4Addr,
}

/// One cache and one set of bounds for all addresses.
#[derive(Clone)]
pub struct NameServer {
    app: App,
    forwarder: Arc<Forwarder>,
    forwards: Seats,
    connections: Seats,
}

enum Reaction {
    Silence,
    Reply(Vec<u8>),
    Forward(Box<Errand>),
}

/// A reply that waits for another server's answer.
struct Errand {
    request: Request,
    /// Holds our own aliases, where those led to the question.
    reply: Message,
    question: Question,
    _seat: Seat,
}

impl NameServer {
    pub fn new(app: App) -> Self {
        Self {
            forwarder: Arc::new(Forwarder::new(app.clone())),
            forwards: Seats::new(FORWARDS, FORWARDS_PER_ASKER),
            connections: Seats::new(CONNECTIONS, CONNECTIONS_PER_ASKER),
            app,
        }
    }

    /// Never waits, so that slow forwarders cannot hold up muster's own names.
    fn react(&self, packet: &[u8], ends: Ends, transport: Transport) -> Reaction {
        let reaction = self.decide(packet, ends, transport);
        COUNTERS.dns_requests.count(match &reaction {
            Reaction::Silence => "ignored",
            Reaction::Forward(_) => "forwarded",
            Reaction::Reply(reply) => {
                COUNTERS.dns_bytes.inc_by(reply.len() as u64);
                "answered"
            }
        });
        reaction
    }

    fn decide(&self, packet: &[u8], ends: Ends, transport: Transport) -> Reaction {
        let request = match Request::read(packet, transport) {
            Ok(request) => request,
            Err(Unfit::Unsupported { reply }) => return reply.map_or(Reaction::Silence, Reaction::Reply),
            Err(Unfit::Malformed { why, reply }) => {
                self.app.witness.malformed(Protocol::Dns, ends.asker, why);
                return reply.map_or(Reaction::Silence, Reaction::Reply);
            }
        };
        let (config, query) = (&self.app.config(), &request.query);
        let network = self.app.network_of(ends.asker);
        let is_transfer = matches!(query.query_type, RecordType::AXFR | RecordType::IXFR);
        let mut reply = request.blank_reply();
        if !self.app.services_for(ends.asker).dns || query.query_class != DNSClass::IN || is_transfer {
            return conclude(&request, reply, ResponseCode::Refused);
        }
        reply.metadata.recursion_available = network.is_some() && config.dns.forwarders != Forwarders::None;
        let may_forward = reply.recursion_available && reply.recursion_desired;

        let directory = Directory { config, book: &self.app.book, layout: &self.app.layout.borrow(), ends };
        match authority::answer(&directory, query, &mut reply) {
            Some(name) if may_forward => {
                let Some(seat) = self.forwards.take(ends.asker) else {
                    return conclude(&request, reply, ResponseCode::ServFail);
                };
                let question = request.question(Query::query(name.to_lowercase(), query.query_type));
                Reaction::Forward(Box::new(Errand { request, reply, question, _seat: seat }))
            }
            Some(_) if reply.answers.is_empty() => conclude(&request, reply, ResponseCode::Refused),
            _ => request.encode(reply).map_or(Reaction::Silence, Reaction::Reply),
        }
    }

    async fn forward(&self, errand: Box<Errand>) -> Option<Vec<u8>> {
        let Errand { request, mut reply, question, _seat } = *errand;
        match self.forwarder.ask(&question).await {
            Some(answer) => {
                reply.metadata.response_code = answer.response_code;
                reply.answers.extend(answer.answers);
                reply.authorities = answer.authorities;
                reply.additionals = answer.additionals;
            }
            None => reply.metadata.response_code = ResponseCode::ServFail,
        }
        request.encode(reply).inspect(|reply| _ = COUNTERS.dns_bytes.inc_by(reply.len() as u64))
    }
}

fn conclude(request: &Request, mut reply: Message, code: ResponseCode) -> Reaction {
    reply.metadata.response_code = code;
    request.encode(reply).map_or(Reaction::Silence, Reaction::Reply)
}
