//! One question to one resolver.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
};

use hickory_proto::{
    ProtoError,
    op::{Message, MessageType, ResponseCode},
};
use tokio::net::{TcpStream, UdpSocket};

use super::{forwarder::Question, wire};

/// Some resolvers send more than they are asked to.
const LARGEST_DATAGRAM: usize = 4096;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Encoding(#[from] ProtoError),
    #[error("its answer cannot be read, or is to another question")]
    Garbled,
    #[error("it answers \"{0}\"")]
    Declined(ResponseCode),
}

/// The answer, or the word that there is none. The caller sets the deadline.
pub async fn ask(resolver: SocketAddr, question: &Question) -> Result<Message, Error> {
    // A random id from a random port, so that an answer is hard to forge.
    let mut request = Message::query();
    request.metadata.recursion_desired = true;
    request.metadata.checking_disabled = question.checking_disabled;
    request.add_query(question.query.clone()).set_edns(wire::edns(question.dnssec_ok));

    let mut answer = over_udp(resolver, &request).await?;
    if answer.response_code == ResponseCode::FormErr {
        // RFC 6891, section 7: so says a resolver that does not know EDNS.
        request.edns = None;
        answer = over_udp(resolver, &request).await?;
    }
    if answer.truncation {
        answer = over_tcp(resolver, &request).await?;
    }
    match answer.response_code {
        ResponseCode::NoError | ResponseCode::NXDomain => Ok(answer),
        code => Err(Error::Declined(code)),
    }
}

async fn over_udp(resolver: SocketAddr, request: &Message) -> Result<Message, Error> {
    let any: IpAddr = if resolver.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(resolver).await?;
    socket.send(&request.to_vec()?).await?;
    let mut buffer = vec![0; LARGEST_DATAGRAM];
    loop {
        let length = socket.recv(&mut buffer).await?;
        if let Some(answer) = answer_to(request, &buffer[..length]) {
            return Ok(answer);
        }
    }
}

async fn over_tcp(resolver: SocketAddr, request: &Message) -> Result<Message, Error> {
    let mut stream = TcpStream::connect(resolver).await?;
    wire::write_frame(&mut stream, &request.to_vec()?).await?;
    let packet = wire::read_frame(&mut stream, u16::MAX.into()).await?;
    answer_to(request, &packet).filter(|answer| !answer.truncation).ok_or(Error::Garbled)
}

fn answer_to(request: &Message, packet: &[u8]) -> Option<Message> {
    let answer = Message::from_vec(packet).ok()?;
    // An error may come without the question.
    let is_error = !matches!(answer.response_code, ResponseCode::NoError | ResponseCode::NXDomain);
    let fits = answer.queries == request.queries || (is_error && answer.queries.is_empty());
    (answer.message_type == MessageType::Response && answer.id == request.id && fits).then_some(answer)
}

#[cfg(test)]
mod tests {
    use hickory_proto::{op::Query, rr::RecordType};

    use super::*;

    #[test]
    fn only_a_response_with_the_same_id_and_question_is_an_answer() {
        let mut request = Message::query();
        request.add_query(Query::query("a.example.".parse().unwrap(), RecordType::A));
        let is_taken = |change: fn(&mut Message)| {
            let mut answer = request.clone().into_response();
            change(&mut answer);
            answer_to(&request, &answer.to_vec().unwrap()).is_some()
        };
        assert!(is_taken(|_| {}));
        assert!(!is_taken(|answer| answer.metadata.id ^= 1));
        assert!(!is_taken(|answer| answer.metadata.message_type = MessageType::Query));
        assert!(!is_taken(|answer| answer.queries[0].name = "b.example.".parse().unwrap()));
        assert!(!is_taken(|answer| answer.queries.clear()));
    }
}
