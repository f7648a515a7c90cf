//! The server's state, and finding the network that a request belongs to.

use std::net::Ipv4Addr;

use jiff::Timestamp;

use super::{
    Arrival, Change, ClientId, Host, Lease, Plan, Reason, Reply, Request, Scope,
    boot::LoopWatch,
    exchange::Exchange,
    pool::{Binding, Holder, Pool},
};
use crate::name::MachineName;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decision {
    /// To be stored in the order of the decisions, and before `reply` is sent.
    pub changes: Vec<Change>,
    pub reply: Option<Reply>,
    pub reason: Reason,
}

#[derive(Debug)]
pub struct Server {
    plan: Plan,
    /// One for each scope of the plan.
    pools: Vec<Pool>,
    /// Bindings in no present subnet, kept for when their interface comes back.
    dormant: Vec<(Ipv4Addr, Binding)>,
    loops: LoopWatch,
}

impl Server {
    /// Serves nothing until it has a plan.
    pub fn new(stored: impl IntoIterator<Item = Lease>) -> Self {
        let binding = |lease: Lease| Binding { holder: Holder::Leased(lease.client), until: lease.expires };
        let dormant = stored.into_iter().map(|lease| (lease.address, binding(lease))).collect();
        Self { plan: Plan::default(), pools: Vec::new(), dormant, loops: LoopWatch::default() }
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

    pub fn machine(&self, client: &ClientId) -> Option<&MachineName> {
        host(&self.plan, client).map(|host| &host.name)
    }

    pub fn holder(&self, address: Ipv4Addr, now: Timestamp) -> Option<&ClientId> {
        self.pools[self.scope_containing(address)?].current(address, now)?.client()
    }

    pub fn decide(&mut self, request: &Request, arrival: Arrival<'_>, now: Timestamp) -> Decision {
        let index = match self.scope_of(request, arrival) {
            Ok(index) => index,
            Err(reason) => return Decision { changes: Vec::new(), reply: None, reason },
        };
        let scope = &self.plan.scopes[index];
        let attached = scope.attachment.as_ref().filter(|attachment| attachment.interface == arrival.interface);
        Exchange {
            request,
            now,
            plan: &self.plan,
            scope,
            host: host(&self.plan, &request.client),
            our_address: attached.map_or(arrival.address, |attachment| attachment.address),
            tftp: scope.tftp && (attached.is_some() || arrival.tftp),
            mtu: arrival.mtu,
            is_routed: attached.is_none(),
            pool: &mut self.pools[index],
            loops: &mut self.loops,
            changes: Vec::new(),
        }
        .decide()
    }

    fn scope_containing(&self, address: Ipv4Addr) -> Option<usize> {
        self.plan.scopes.iter().position(|scope| scope.subnet.contains(&address))
    }

    fn scope_of(&self, request: &Request, arrival: Arrival<'_>) -> Result<usize, Reason> {
        if let Some(link) = request.relayed_link() {
            return self.scope_containing(link).ok_or(Reason::UnknownRelay(link));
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
            .min_by_key(|(_, scope)| (!is_declared_in(scope), scope.range.is_none()))
            .map(|(index, _)| index)
            .ok_or(Reason::NotServedHere)
    }
}

fn host<'a>(plan: &'a Plan, client: &ClientId) -> Option<&'a Host> {
    plan.hosts.get(&client.mac()?)
}
