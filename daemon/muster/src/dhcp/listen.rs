//! One interface: its requests, its probes, and what other servers say on it.

use std::{
    net::Ipv4Addr,
    sync::{Arc, Weak},
};

use futures_util::future::OptionFuture;
use jiff::Timestamp;
use muster_core::{
    dhcp::{CLIENT_PORT, Overheard, Reason, Request},
    trail::Step,
};
use tokio::net::UdpSocket;
use tracing::{debug, warn};

use super::{
    Dhcp, Interface, journal,
    wire::{self, Envelope},
};
use crate::{
    net::{Prober, Tap},
    witness::Protocol,
};

/// Room for any request that fits an ordinary Ethernet frame, and more.
const MAX_REQUEST_BYTES: usize = 4096;
/// For one request. A router that answers ARP for everything must not cost the whole pool at once.
const MAX_PROBES: usize = 8;

struct Listener {
    dhcp: Dhcp,
    interface: Interface,
    socket: Weak<UdpSocket>,
    prober: Option<Prober>,
    on_proxy_port: bool,
}

impl Dhcp {
    pub async fn serve(self, socket: UdpSocket, interface: Interface) {
        let unable = |what: &str, error| {
            warn!("muster cannot {what} on {}: {error}; it needs Ethernet and CAP_NET_RAW", interface.name());
        };
        let prober = interface.probes.then(|| Prober::open(interface.endpoint()));
        let prober = prober.and_then(|prober| prober.map_err(|error| unable("probe addresses", error)).ok());
        let tap =
            Tap::open(interface.endpoint(), CLIENT_PORT).map_err(|error| unable("hear other DHCP servers", error));
        let socket = Arc::new(socket);
        let listener =
            Arc::new(Listener { dhcp: self, interface, socket: Arc::downgrade(&socket), prober, on_proxy_port: false });
        tokio::join!(
            listener.receive(&socket),
            OptionFuture::from(listener.prober.as_ref().map(Prober::listen)),
            OptionFuture::from(tap.ok().map(|tap| listener.overhear(tap))),
        );
    }

    pub async fn serve_proxy_port(self, socket: UdpSocket, interface: Interface) {
        let socket = Arc::new(socket);
        let listener =
            Listener { dhcp: self, interface, socket: Arc::downgrade(&socket), prober: None, on_proxy_port: true };
        Arc::new(listener).receive(&socket).await;
    }
}

impl Listener {
    async fn receive(self: &Arc<Self>, socket: &UdpSocket) {
        let mut buffer = vec![0; MAX_REQUEST_BYTES];
        loop {
            match wire::receive(socket, &mut buffer).await {
                Ok((bytes, envelope)) => match Request::parse(bytes) {
                    Ok(request) => self.handle(request, envelope),
                    Err(why) => self.dhcp.outlet.around.witness.malformed(Protocol::Dhcp, envelope.from, why),
                },
                Err(error) => debug!("cannot receive DHCP on {}: {error}", self.interface.name()),
            }
        }
    }

    fn handle(self: &Arc<Self>, request: Request, envelope: Envelope) {
        if let Some(uuid) = request.uuid() {
            debug!(mac = %request.client, stage = "dhcp", "firmware with UUID {uuid} on {}", self.interface.name());
        }
        match self.answer(&request, envelope) {
            Some(Reason::Probing(address)) => {
                let is_for_machine = self.dhcp.outlet.machine(&request.client).is_some();
                self.dhcp.outlet.spawn(is_for_machine, self.clone().probe(request, envelope, address))
            }
            Some(Reason::ChoseOtherServer(server)) => {
                self.dhcp.outlet.around.witness.rival(server, self.interface.name())
            }
            _ => {}
        }
    }

    fn answer(&self, request: &Request, envelope: Envelope) -> Option<Reason> {
        let arrival = self.interface.arrival(envelope, self.on_proxy_port, self.prober.is_some());
        self.dhcp.answer(request, arrival, self.socket.clone())
    }

    async fn probe(self: Arc<Self>, request: Request, envelope: Envelope, mut address: Ipv4Addr) {
        for _ in 0..MAX_PROBES {
            // The answer to its earlier request is on its way.
            let Some(prober) = self.prober.as_ref().filter(|prober| !prober.is_probing(address)) else { return };
            let user = prober.who_has(address, self.interface.address_beside(address), request.client.mac()).await;
            if !self.dhcp.server().probed(&request.client, address, user, Timestamp::now()) {
                return;
            }
            if let Some(by) = user {
                self.dhcp.outlet.tell(&request.client, request.asker(), &Reason::Occupied { address, by });
            }
            let Some(Reason::Probing(next)) = self.answer(&request, envelope) else { return };
            address = next;
        }
    }

    async fn overhear(&self, tap: Tap) {
        let outlet = &self.dhcp.outlet;
        loop {
            let Some(Overheard { server, client, boot_file }) = Overheard::parse(&tap.next().await.payload) else {
                continue;
            };
            if self.interface.has_address(server) {
                continue;
            }
            if self.interface.gives_addresses {
                outlet.around.witness.rival(server, self.interface.name());
            } else if let Some(file) = boot_file
                && outlet.machine(&client).is_some_and(|machine| machine.profile.is_some())
            {
                journal::other_boot_file(&client, server, &file);
                outlet.around.witness.note(&client, Step::OtherBootFile { server, file });
            }
        }
    }
}
