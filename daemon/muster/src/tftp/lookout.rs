//! Reads a copy of each request, for what async-tftp drops or does not tell.

use std::{
    collections::VecDeque,
    io,
    net::SocketAddrV4,
    sync::{Mutex, MutexGuard, PoisonError},
};

use tracing::debug;

use super::request::Request;
use crate::{
    net::{Datagram, Endpoint, Inlet},
    witness::{Protocol, Witness},
};

/// About as many requests as the inlet's receive buffer holds.
const BACKLOG: usize = 256;

pub(super) struct Lookout {
    inlet: Inlet,
    witness: Witness,
    /// Those whose last request was not in octet mode, the latest last.
    text_clients: Mutex<VecDeque<SocketAddrV4>>,
}

impl Lookout {
    pub fn open(endpoint: &Endpoint, port: u16, witness: &Witness) -> io::Result<Self> {
        Ok(Self { inlet: Inlet::open(endpoint, port)?, witness: witness.clone(), text_clients: Mutex::default() })
    }

    /// Never returns.
    pub async fn watch(&self) {
        loop {
            self.inspect(&self.inlet.next().await);
        }
    }

    /// Of a request that async-tftp has read. The kernel gave us our copy first, so it is here or waiting.
    pub fn wants_text(&self, client: SocketAddrV4) -> bool {
        self.inlet.waiting(BACKLOG).for_each(|datagram| self.inspect(&datagram));
        self.text_clients().contains(&client)
    }

    fn inspect(&self, datagram: &Datagram) {
        match Request::parse(&datagram.payload) {
            Ok(Request::Understood { is_octet }) => self.note_mode(datagram.from, is_octet),
            Ok(Request::Mended(packet)) => {
                if let Err(error) = self.inlet.redeliver(datagram, &packet) {
                    debug!("cannot pass on the mended TFTP request of {}: {error}", datagram.from);
                }
            }
            Err(why) => self.witness.malformed(Protocol::Tftp, datagram.from, why),
        }
    }

    fn note_mode(&self, client: SocketAddrV4, is_octet: bool) {
        let mut clients = self.text_clients();
        clients.retain(|other| *other != client);
        if !is_octet {
            if clients.len() == BACKLOG {
                clients.pop_front();
            }
            clients.push_back(client);
        }
    }

    fn text_clients(&self) -> MutexGuard<'_, VecDeque<SocketAddrV4>> {
        self.text_clients.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
