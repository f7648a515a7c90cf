//! The answer to one request on one network: section 4.3 of RFC 2131.

use std::{net::Ipv4Addr, time::Duration};

use dhcproto::v4::{MessageType, OptionCode};
use jiff::Timestamp;

use super::{
    Asker, Change, ClientId, Decision, Grant, Host, Lease, Plan, Reason, Refusal, Reply, Request, Scope,
    boot::Booter,
    is_host_address,
    pool::{Binding, Holder, Pool},
    reply::Draft,
    settings::Settings,
};

/// PXE firmware collects offers for many seconds before it picks one.
const OFFER_HOLD: Duration = Duration::from_secs(30);
pub(super) const QUARANTINE: Duration = Duration::from_secs(600);
/// Short, so that a machine moves to its reservation soon after that comes free.
const STAND_IN_LEASE: Duration = Duration::from_secs(600);

type Answer = (Option<Reply>, Reason);

pub(super) struct Exchange<'a> {
    pub request: &'a Request,
    pub now: Timestamp,
    pub plan: &'a Plan,
    pub scope: &'a Scope,
    pub host: Option<&'a Host>,
    pub booter: Booter<'a>,
    pub mtu: u32,
    /// The client is not on the wire that its packet came from.
    pub is_routed: bool,
    pub probes: bool,
    pub pool: &'a mut Pool,
    pub changes: Vec<Change>,
}

impl<'a> Exchange<'a> {
    pub fn decide(mut self) -> Decision {
        let (reply, reason) = match (self.request.kind, self.other_server()) {
            _ if self.scope.range.is_none() && self.reservation().is_none() && self.known_address().is_none() => {
                (None, Reason::NoReservation(self.scope.name.clone()))
            }
            (MessageType::Discover, _) => self.discover(),
            (MessageType::Inform, _) => self.inform(),
            (MessageType::Request, Some(server)) => self.withdraw_offer(server),
            (_, Some(server)) => (None, Reason::ChoseOtherServer(server)),
            (MessageType::Request, None) => self.request(),
            (MessageType::Decline, None) => (None, self.decline()),
            (MessageType::Release, None) => (None, self.release()),
            (other, None) => (None, Reason::UnsupportedMessage(other.into())),
        };
        let delay = if matches!(reason, Reason::Offered(_)) { self.booter.offer_delay() } else { Duration::ZERO };
        Decision { changes: self.changes, reply, reason, delay }
    }

    fn discover(&mut self) -> Answer {
        let wishes = [self.reservation(), self.known_address(), self.request.requested_address()];
        let wished = wishes.into_iter().flatten().find(|address| self.check(*address).is_ok());
        let address = wished.or_else(|| self.pool.find_free(self.now)).or_else(|| self.offered_to_stranger());
        // A client that starts afresh has stopped using its old address.
        self.leave_all_but(address);
        let Some(address) = address else {
            return match self.blocked_reservation() {
                Some((reserved, why)) => (None, Reason::ReservationBlocked(reserved, why)),
                None if self.scope.range.is_none() => (None, Reason::NoReservation(self.scope.name.clone())),
                None => (None, Reason::PoolFull(self.scope.name.clone())),
            };
        };
        let until = self.after(OFFER_HOLD);
        let client = &self.request.client;
        // A machine that restarts may still answer for its own address.
        if self.probes && self.reservation() != Some(address) && !self.pool.was_offered(address, client) {
            self.pool.bind(address, Binding { holder: Holder::Probing(client.clone()), until });
            return (None, Reason::Probing(address));
        }
        let binding = match self.pool.current(address, self.now) {
            Some(held @ Binding { holder: Holder::Leased(_), .. }) => {
                Binding { until: held.until.max(until), ..held.clone() }
            }
            _ => Binding { holder: Holder::Offered(client.clone()), until },
        };
        self.pool.bind(address, binding);
        let grant = self.grant(address);
        (self.granting_reply(MessageType::Offer, &grant), Reason::Offered(grant))
    }

    /// For a declared card. Made-up MACs can keep a whole range on offer, and an offer is no promise.
    fn offered_to_stranger(&self) -> Option<Ipv4Addr> {
        let is_stranger = |client: &ClientId| client.mac().is_none_or(|mac| !self.plan.hosts.contains_key(&mac));
        self.host.and_then(|_| self.pool.find_offered(self.after(OFFER_HOLD), is_stranger))
    }

    fn withdraw_offer(&mut self, chosen: Ipv4Addr) -> Answer {
        if let Some((address, Binding { holder: Holder::Probing(_) | Holder::Offered(_), .. })) = self.held() {
            self.pool.vacate(address);
        }
        (None, Reason::ChoseOtherServer(chosen))
    }

    /// Selecting names a server, init-reboot only an address, and renewing or rebinding neither.
    fn request(&mut self) -> Answer {
        let Some(address) = self.request.requested_address().or(self.request.current_address) else {
            return (None, Reason::NoAddressNamed);
        };
        let is_extending = self.request.current_address.is_some();
        let is_stranger =
            self.request.chosen_server().is_none() && self.reservation().is_none() && self.known_address().is_none();
        match self.check(address) {
            // A stranger that is using a free address keeps it, which heals a lost database.
            Ok(()) if is_stranger && !is_extending => (None, Reason::NoRecord(address)),
            Err(Refusal::OutsideRange) if is_stranger => (None, Reason::NoRecord(address)),
            Ok(()) => self.acknowledge(address, is_extending),
            Err(why) => {
                let mut draft = self.draft(MessageType::Nak);
                // RFC 2131 broadcasts this, and a client that renews from afar would never hear it.
                if self.is_routed {
                    draft.unicast();
                }
                draft.echo(OptionCode::ClientIdentifier);
                draft.option(OptionCode::Message, b"address not available");
                (draft.finish(), Reason::Refused(address, why))
            }
        }
    }

    fn acknowledge(&mut self, address: Ipv4Addr, is_extending: bool) -> Answer {
        self.leave_all_but(Some(address));
        let grant = self.grant(address);
        let client = &self.request.client;
        let mut expires = self.after(Duration::from_secs(self.lease_seconds(&grant).into()));
        // This ACK may be lost, and the client then relies on the promise before it.
        if let Some(Binding { holder: Holder::Leased(_), until }) = self.pool.current(address, self.now) {
            expires = expires.max(*until);
        }
        self.pool.bind(address, Binding { holder: Holder::Leased(client.clone()), until: expires });
        self.changes.push(Change::Put(Lease {
            client: client.clone(),
            address,
            network: self.scope.name.clone(),
            hostname: self.host.map(|host| host.name.to_string()).or_else(|| self.request.hostname()),
            expires,
        }));
        self.booter.note_given(&grant.boot);
        let reply = self.granting_reply(MessageType::Ack, &grant);
        (reply, if is_extending { Reason::Renewed(grant) } else { Reason::Leased(grant) })
    }

    fn decline(&mut self) -> Reason {
        let Some((address, _)) = self.held().filter(|(held, _)| self.request.requested_address() == Some(*held)) else {
            return Reason::NotHolder;
        };
        self.pool.bind(address, Binding { holder: Holder::Nobody, until: self.after(QUARANTINE) });
        self.changes.push(Change::Remove(address));
        Reason::Declined(address)
    }

    fn release(&mut self) -> Reason {
        let Some((address, held)) = self.held().filter(|(held, _)| self.request.current_address == Some(*held)) else {
            return Reason::NotHolder;
        };
        self.pool.bind(address, Binding { until: self.now, ..held });
        self.changes.push(Change::End { address, at: self.now });
        Reason::Released(address)
    }

    fn inform(&self) -> Answer {
        let Some(address) = self.request.current_address.filter(|own| is_host_address(self.scope.subnet, *own)) else {
            return (None, Reason::NoAddressNamed);
        };
        let mut draft = self.draft(MessageType::Ack);
        self.settings().add_routing(&mut draft);
        self.add_the_rest(&mut draft);
        (draft.finish(), Reason::Informed(address))
    }

    fn other_server(&self) -> Option<Ipv4Addr> {
        self.request.chosen_server().filter(|server| {
            *server != self.booter.our_address
                && !self.plan.own_addresses.contains(server)
                && self.request.server_id_override() != Some(*server)
        })
    }

    fn reservation(&self) -> Option<Ipv4Addr> {
        self.host?.reserved.filter(|reserved| self.plan.is_assignable(self.scope, *reserved))
    }

    fn blocked_reservation(&self) -> Option<(Ipv4Addr, Refusal)> {
        let reserved = self.reservation()?;
        self.check_unheld(reserved).err().map(|why| (reserved, why))
    }

    fn known_address(&self) -> Option<Ipv4Addr> {
        self.pool.address_of(&self.request.client)
    }

    fn held(&self) -> Option<(Ipv4Addr, Binding)> {
        let address = self.known_address()?;
        Some((address, self.pool.current(address, self.now)?.clone()))
    }

    /// Whether the client may have `address` now.
    fn check(&self, address: Ipv4Addr) -> Result<(), Refusal> {
        if !self.scope.subnet.contains(&address) {
            return Err(Refusal::WrongNetwork(self.scope.name.clone()));
        }
        match self.reservation() {
            Some(reserved) if reserved == address => return self.check_unheld(address),
            Some(reserved) if self.check_unheld(reserved).is_ok() => return Err(Refusal::HasReservation(reserved)),
            _ => {}
        }
        if self.pool.is_withheld(address) {
            return Err(Refusal::Withheld);
        }
        self.check_unheld(address)?;
        if !self.pool.is_dynamic(address) {
            return Err(Refusal::OutsideRange);
        }
        match self.held() {
            // A late copy of an old request must not free the address that is in use.
            Some((held, _)) if held != address && self.pool.is_dynamic(held) => Err(Refusal::HasOther(held)),
            _ if !self.pool.has_room_for(address) => Err(Refusal::TableFull),
            _ => Ok(()),
        }
    }

    fn check_unheld(&self, address: Ipv4Addr) -> Result<(), Refusal> {
        let Some(binding) = self.pool.obstacle(address, &self.request.client, self.now) else { return Ok(()) };
        Err(match binding.client() {
            Some(client) => Refusal::Held { client: client.clone(), until: binding.until },
            None => Refusal::Quarantined,
        })
    }

    fn leave_all_but(&mut self, kept: Option<Ipv4Addr>) {
        if let Some(old) = self.known_address().filter(|old| Some(*old) != kept) {
            self.pool.vacate(old);
            self.changes.push(Change::Remove(old));
        }
    }

    fn after(&self, duration: Duration) -> Timestamp {
        self.now.checked_add(duration).unwrap_or(Timestamp::MAX)
    }

    fn grant(&self, address: Ipv4Addr) -> Grant {
        let (network, boot) = (self.scope.name.clone(), self.booter.choose());
        Grant { address, network, boot, instead_of: self.blocked_reservation() }
    }

    fn lease_seconds(&self, grant: &Grant) -> u32 {
        let limit = if grant.instead_of.is_some() { STAND_IN_LEASE } else { Duration::MAX };
        // All ones would mean for ever.
        self.scope.lease_time.min(limit).as_secs().clamp(1, u64::from(u32::MAX - 1)) as u32
    }

    fn draft(&self, kind: MessageType) -> Draft<'a> {
        Draft::new(self.request, kind, self.booter.our_address, self.mtu)
    }

    fn granting_reply(&self, kind: MessageType, grant: &Grant) -> Option<Reply> {
        let mut draft = self.draft(kind);
        draft.lease(grant.address, self.lease_seconds(grant));
        self.settings().add_routing(&mut draft);
        if let Ok(boot) = &grant.boot {
            self.booter.write(&mut draft, &boot.file);
        }
        draft.echo(OptionCode::ClientMachineIdentifier);
        self.add_the_rest(&mut draft);
        draft.finish()
    }

    fn add_the_rest(&self, draft: &mut Draft<'_>) {
        // RFC 6842 and RFC 3011: a client that sent these drops a reply without them.
        draft.echo(OptionCode::ClientIdentifier);
        if self.request.relay.is_some() {
            draft.echo(OptionCode::SubnetSelection);
        }
        self.settings().add_names_and_extras(draft);
    }

    fn settings(&self) -> Settings<'a> {
        let own_resolver = self.booter.services.dns.then_some(self.booter.our_address);
        Settings {
            plan: self.plan,
            scope: self.scope,
            host: self.host,
            own_resolver,
            is_for_rom: matches!(self.request.asker(), Asker::Firmware(_)),
        }
    }
}
