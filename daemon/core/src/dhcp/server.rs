//! The server's state, and finding the network that a request belongs to.

use std::{net::Ipv4Addr, time::Duration};

use dhcproto::v4::MessageType;
use jiff::Timestamp;

use super::{
    Arrival, Change, ClientId, Host, Lease, Plan, Reason, Reply, Request, Scope, Usage,
    boot::Booter,
    exchange::{Exchange, QUARANTINE},
    pool::{Binding, Holder, Pool},
    proxy::Proxy,
    watch::BootWatch,
};
use crate::{firmware::Loader, lifecycle::Netboot, mac::MacAddr, name::NetworkName};

/// In place of the `lease_time` of a network that is not present.
const DORMANT_LEASE_TIME: Duration = Duration::from_hours(24);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decision {
    /// To be stored in the order of the decisions, and before `reply` is sent.
    pub changes: Vec<Change>,
    pub reply: Option<Reply>,
    pub reason: Reason,
    /// How long to hold `reply` back.
    pub delay: Duration,
}

impl From<Reason> for Decision {
    fn from(reason: Reason) -> Self {
        Self { changes: Vec::new(), reply: None, reason, delay: Duration::ZERO }
    }
}

#[derive(Debug)]
pub struct Server {
    plan: Plan,
    /// One for each scope of the plan.
    pools: Vec<Pool>,
    /// Bindings in no present subnet, kept for when their interface comes back.
    dormant: Vec<(Ipv4Addr, Binding)>,
    watch: BootWatch,
}

impl Server {
    /// Serves nothing until it has a plan.
    pub fn new(stored: impl IntoIterator<Item = Lease>) -> Self {
        let binding = |lease: Lease| Binding { holder: Holder::Leased(lease.client), until: lease.expires };
        let dormant = stored.into_iter().map(|lease| (lease.address, binding(lease))).collect();
        Self { plan: Plan::default(), pools: Vec::new(), dormant, watch: BootWatch::default() }
    }

    /// Of each network whose addresses we give out.
    pub fn usage(&self, now: Timestamp) -> Vec<(NetworkName, Usage)> {
        let own = self.plan.scopes.iter().zip(&self.pools).filter(|(scope, _)| !scope.is_proxy);
        own.map(|(scope, pool)| (scope.name.clone(), pool.usage(now))).collect()
    }

    /// Every lease outlives a change of plan, even one that the new plan would not grant: its
    /// client goes on using the address until it is told otherwise.
    pub fn set_plan(&mut self, plan: Plan) {
        let mut bindings = std::mem::take(&mut self.dormant);
        bindings.extend(self.pools.drain(..).flat_map(Pool::into_bindings));
        // Where a client has two, the later is the one that it is known by.
        bindings.sort_by_key(|(address, binding)| (binding.until, *address));
        self.pools = plan.scopes.iter().map(|scope| Pool::new(&plan, scope)).collect();
        self.plan = plan;
        for (address, binding) in bindings {
            match self.scope_containing(address) {
                Some(index) => self.pools[index].bind(address, binding),
                None => self.dormant.push((address, binding)),
            }
        }
    }

    /// Takes over a lease that another server gave, and that is stored already.
    pub fn carry_over(&mut self, lease: Lease) {
        let binding = Binding { holder: Holder::Leased(lease.client), until: lease.expires };
        match self.scope_containing(lease.address) {
            Some(index) => self.pools[index].bind(lease.address, binding),
            None => self.dormant.push((lease.address, binding)),
        }
    }

    /// Clients count their leases by clocks of their own, so each keeps the time that it had left.
    ///
    /// That is at most one lease time: to a clock that was years behind, a lease from before it went
    /// wrong seemed to have years left.
    pub fn clock_set_forward(&mut self, from: Timestamp, to: Timestamp) -> Vec<Change> {
        let mut changes = Vec::new();
        let mut prolong = |address, binding: &mut Binding, most: Duration| {
            let Ok(left) = Duration::try_from(binding.until.duration_since(from)) else { return };
            let until = to.checked_add(left.min(most)).unwrap_or(Timestamp::MAX);
            if !left.is_zero() && until > binding.until {
                binding.until = until;
                if matches!(binding.holder, Holder::Leased(_)) {
                    changes.push(Change::Prolong { address, until });
                }
            }
        };
        for (scope, pool) in self.plan.scopes.iter().zip(&mut self.pools) {
            pool.move_ends(|address, binding| prolong(address, binding, scope.lease_time));
        }
        self.dormant.iter_mut().for_each(|(address, binding)| prolong(*address, binding, DORMANT_LEASE_TIME));
        changes
    }

    /// `netboot` is what the client's machine would be told to boot.
    pub fn decide(&mut self, request: &Request, arrival: Arrival<'_>, netboot: Netboot, now: Timestamp) -> Decision {
        let index = match self.scope_of(request, arrival) {
            Ok(index) => index,
            Err(reason) => return reason.into(),
        };
        if request.kind == MessageType::Discover {
            self.watch.discovering(request, now);
        }
        self.watch.bound_strangers(&self.plan);
        let (plan, scope, host) = (&self.plan, &self.plan.scopes[index], host(&self.plan, &request.client));
        let attached = scope.attachment.as_ref().filter(|attachment| attachment.interface == arrival.interface);
        let booter = Booter {
            request,
            host,
            netboot,
            discovers: scope.discovery,
            plan,
            services: if attached.is_some() { scope.services } else { scope.services.also_in(arrival.services) },
            our_address: attached.map_or(arrival.address, |attachment| attachment.address),
            watch: &mut self.watch,
            now,
        };
        match (scope.is_proxy, arrival.on_proxy_port) {
            (true, _) => Proxy { booter, scope, arrival }.decide(),
            (false, true) => Reason::NotServedHere.into(),
            (false, false) => Exchange {
                request,
                now,
                plan,
                scope,
                host,
                booter,
                mtu: arrival.mtu,
                is_routed: attached.is_none(),
                probes: scope.probe && arrival.can_probe && attached.is_some() && request.relay.is_none(),
                pool: &mut self.pools[index],
                changes: Vec::new(),
            }
            .decide(),
        }
    }

    /// Ends a [`Reason::Probing`], with the device that answered for the address, if any. The
    /// request is then to be decided again, unless this says that the client has moved on.
    pub fn probed(&mut self, client: &ClientId, address: Ipv4Addr, by: Option<MacAddr>, now: Timestamp) -> bool {
        let Some(pool) = self.scope_containing(address).map(|index| &mut self.pools[index]) else { return false };
        let Some(binding) = pool.current(address, now).filter(|it| it.holder == Holder::Probing(client.clone())) else {
            return false;
        };
        let binding = match by {
            Some(_) => Binding { holder: Holder::Nobody, until: now.checked_add(QUARANTINE).unwrap_or(now) },
            None => Binding { holder: Holder::Offered(client.clone()), until: binding.until },
        };
        pool.bind(address, binding);
        true
    }

    /// The client has the whole of `loader`, and should be heard from.
    pub fn loader_fetched(&mut self, client: &ClientId, loader: Loader, now: Timestamp) {
        if host(&self.plan, client).is_some() || self.watch.last_given(client).is_some() {
            self.watch.fetched(client, loader, now);
        }
    }

    /// The firmware has let the loader run, whatever becomes of it.
    pub fn loader_spoke(&mut self, client: &ClientId) {
        self.watch.spoke(client);
    }

    /// The client's loader runs: it has asked for its script.
    pub fn loader_started(&mut self, client: &ClientId) {
        self.watch.started(client);
    }

    pub fn last_loader(&self, client: &ClientId) -> Option<Loader> {
        self.watch.last_given(client)
    }

    fn scope_containing(&self, address: Ipv4Addr) -> Option<usize> {
        self.plan.scopes.iter().position(|scope| scope.subnet.contains(&address))
    }

    fn scope_of(&self, request: &Request, arrival: Arrival<'_>) -> Result<usize, Reason> {
        if let Some(link) = request.relayed_link() {
            return self.scope_containing(link).ok_or(Reason::UnknownRelay(link));
        }
        if let Some(index) = self.scope_containing(*arrival.sender.ip()).filter(|_| arrival.on_proxy_port) {
            return Ok(index);
        }
        // A client behind a relay renews and releases without it.
        if let Some(current) = request.current_address.filter(|_| arrival.unicast) {
            return self.scope_containing(current).ok_or(Reason::NotServedHere);
        }
        let host = host(&self.plan, &request.client);
        let is_declared_in = |scope: &Scope| {
            host.is_some_and(|host| {
                host.network.as_ref() == Some(&scope.name)
                    || host.reserved.is_some_and(|reserved| scope.subnet.contains(&reserved))
            })
        };
        // Several networks can share one wire.
        (self.plan.scopes.iter().enumerate())
            .filter(|(_, scope)| scope.attachment.as_ref().is_some_and(|at| at.interface == arrival.interface))
            .min_by_key(|(_, scope)| (!is_declared_in(scope), scope.is_proxy, scope.range.is_none()))
            .map(|(index, _)| index)
            .ok_or(Reason::NotServedHere)
    }
}

fn host<'a>(plan: &'a Plan, client: &ClientId) -> Option<&'a Host> {
    plan.hosts.get(&client.mac()?)
}
