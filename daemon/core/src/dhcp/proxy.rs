//! proxyDHCP: another server gives the address, and we say only what to boot.

use std::{net::SocketAddrV4, time::Duration};

use dhcproto::v4::{MessageType, OptionCode};

use super::{
    Arrival, BootFile, Decision, Reason, Reply, Scope, boot::Booter, is_host_address, reply::Draft,
    request::sub_options,
};

const DISCOVERY_CONTROL: u8 = 6;
/// Fetch the file that this offer names, without looking for a boot server.
const SKIP_DISCOVERY: u8 = 8;
const BOOT_ITEM: u8 = 71;
const END: u8 = 255;

pub(super) struct Proxy<'a> {
    pub booter: Booter<'a>,
    pub scope: &'a Scope,
    pub arrival: Arrival<'a>,
}

impl Proxy<'_> {
    pub fn decide(mut self) -> Decision {
        let request = self.booter.request;
        let names_us = request.chosen_server().is_some_and(|server| self.booter.plan.own_addresses.contains(&server));
        let seeks_boot_server = request.current_address.is_some() && self.boot_item().is_some();
        let (reply, reason) = match (request.kind, self.arrival.on_proxy_port) {
            (MessageType::Discover, false) => self.answer(MessageType::Offer),
            (MessageType::Request | MessageType::Inform, true) => self.answer(MessageType::Ack),
            (MessageType::Request, false) if names_us || seeks_boot_server => self.answer(MessageType::Ack),
            (MessageType::Request, false) => (None, self.overhear()),
            (other, _) => (None, Reason::UnsupportedMessage(other.into())),
        };
        let is_offer = reply.is_some() && request.kind == MessageType::Discover;
        let delay = if is_offer { self.booter.offer_delay() } else { Duration::ZERO };
        Decision { changes: Vec::new(), reply, reason, delay }
    }

    fn overhear(&self) -> Reason {
        let request = self.booter.request;
        let address = request.requested_address().or(request.current_address);
        match address.filter(|address| is_host_address(self.scope.subnet, *address)) {
            Some(address) => Reason::Took { address, server: request.chosen_server() },
            None => Reason::NoAddressNamed,
        }
    }

    fn answer(&mut self, kind: MessageType) -> (Option<Reply>, Reason) {
        let boot = self.booter.choose();
        // BIOS and iPXE need no more than the offer, so that is what counts as a try.
        if kind == MessageType::Offer {
            self.booter.note_given(&boot);
        }
        let reply = boot.as_ref().ok().and_then(|boot| self.reply(kind, &boot.file));
        (reply, Reason::Proxied { boot, asked_at: self.sender().map(|sender| *sender.ip()) })
    }

    fn reply(&self, kind: MessageType, file: &BootFile) -> Option<Reply> {
        let request = self.booter.request;
        let mut draft = Draft::new(request, kind, self.booter.our_address, self.arrival.mtu);
        self.booter.write(&mut draft, file);
        draft.option(OptionCode::ClassIdentifier, b"PXEClient");
        draft.echo(OptionCode::ClientMachineIdentifier);
        match self.boot_item() {
            Some(&[a, b, c, d]) => draft.option(OptionCode::VendorExtensions, &[BOOT_ITEM, 4, a, b, c, d, END]),
            // Some UEFI ignores an offer that skips discovery. Without this option it asks on port 4011.
            _ if kind == MessageType::Offer && request.architecture() == 0 => {
                draft.option(OptionCode::VendorExtensions, &[DISCOVERY_CONTROL, 1, SKIP_DISCOVERY, END]);
            }
            _ => {}
        }
        draft.echo(OptionCode::ClientIdentifier);
        // ROMs ask from port 68 or from 4011, and listen only there.
        draft.finish().map(|reply| Reply { to: self.sender().unwrap_or(reply.to), ..reply })
    }

    /// Of a request to port 4011.
    fn sender(&self) -> Option<SocketAddrV4> {
        let sender = self.arrival.sender;
        (self.arrival.on_proxy_port && is_host_address(self.scope.subnet, *sender.ip())).then_some(sender)
    }

    fn boot_item(&self) -> Option<&[u8]> {
        let mut all = sub_options(self.booter.request.option(OptionCode::VendorExtensions)?);
        all.find(|(code, _)| *code == BOOT_ITEM).map(|(_, data)| data)
    }
}
