//! What a client is told about its network. A machine's extras come before its network's, and
//! those before what muster would say.

use std::net::Ipv4Addr;

use dhcproto::v4::OptionCode;

use super::{Extras, Host, Plan, Scope, extras::classless_routes, reply::Draft, request::address};

pub(super) struct Settings<'a> {
    pub plan: &'a Plan,
    pub scope: &'a Scope,
    pub host: Option<&'a Host>,
    pub own_resolver: Option<Ipv4Addr>,
    pub is_for_rom: bool,
}

impl Settings<'_> {
    pub fn add_routing(&self, draft: &mut Draft<'_>) {
        draft.option(OptionCode::SubnetMask, &self.scope.subnet.netmask().octets());
        if let Some(gateway) = self.gateway() {
            draft.option(OptionCode::Router, self.extra(OptionCode::Router).unwrap_or(&gateway.octets()));
        }
    }

    pub fn add_names_and_extras(&self, draft: &mut Draft<'_>) {
        let resolvers = self.scope.dns.as_deref().unwrap_or(self.own_resolver.as_slice());
        let resolvers: Vec<u8> = resolvers.iter().take(255 / 4).flat_map(Ipv4Addr::octets).collect();
        let name = self.host.map_or("", |host| host.name.as_str());
        let domain = self.plan.domain.as_ref().map_or("", |domain| domain.as_str());
        let routes = self.layers().find_map(|extras| extras.routes.as_deref()).unwrap_or_default();
        for (code, usual) in [
            (OptionCode::DomainNameServer, &*resolvers),
            (OptionCode::Hostname, name.as_bytes()),
            (OptionCode::DomainName, domain.as_bytes()),
            (OptionCode::ClasslessStaticRoute, &classless_routes(routes, self.scope.subnet, self.gateway())),
        ] {
            draft.option(code, self.extra(code).unwrap_or(usual));
        }
        for (code, data) in self.layers().flat_map(|extras| &extras.options) {
            match OptionCode::from(*code) {
                OptionCode::Router => {}
                // ROMs read it as a C string.
                code @ OptionCode::TFTPServerName if self.is_for_rom => draft.option(code, &[data, &[0][..]].concat()),
                code => draft.option(code, data),
            }
        }
    }

    fn gateway(&self) -> Option<Ipv4Addr> {
        let gateway = self.extra(OptionCode::Router).and_then(address).or(self.scope.gateway);
        gateway.filter(|_| self.host.is_none_or(|host| host.default_route))
    }

    fn layers(&self) -> impl Iterator<Item = &Extras> {
        self.host.map(|host| &host.extras).into_iter().chain([&self.scope.extras])
    }

    fn extra(&self, code: OptionCode) -> Option<&[u8]> {
        self.layers().find_map(|extras| extras.options.get(&code.into())).map(Vec::as_slice)
    }
}
