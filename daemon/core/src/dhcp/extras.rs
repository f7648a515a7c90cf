//! Options that the operator adds to a network or a machine.

use std::{collections::BTreeMap, net::Ipv4Addr};

use ipnet::Ipv4Net;

/// With the default route beside them, the longest routes still fit one option.
pub const MOST_ROUTES: usize = 27;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Extras {
    pub routes: Option<Vec<Route>>,
    /// Each option's bytes, by its code.
    pub options: BTreeMap<u8, Vec<u8>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Route {
    pub to: Ipv4Net,
    pub via: Ipv4Addr,
}

impl Extras {
    /// Whether the exchange itself depends on the option, so that only the server may set it.
    pub fn is_reserved(code: u8) -> bool {
        matches!(code, 0 | 1 | 50..=55 | 57..=61 | 67 | 82 | 97 | 118 | 255)
    }
}

/// Option 121 (RFC 3442). A client that reads it ignores the router option, so the gateway is repeated.
pub(super) fn classless_routes(routes: &[Route], subnet: Ipv4Net, gateway: Option<Ipv4Addr>) -> Vec<u8> {
    let mut routes: Vec<Route> = routes.iter().filter(|route| subnet.contains(&route.via)).copied().collect();
    if !routes.is_empty() && routes.iter().all(|route| route.to.prefix_len() > 0) {
        routes.extend(gateway.map(|via| Route { to: Ipv4Net::default(), via }));
    }
    let encode = |Route { to, via }: Route| {
        let significant = to.network().octets().into_iter().take(to.prefix_len().div_ceil(8).into());
        [to.prefix_len()].into_iter().chain(significant).chain(via.octets())
    };
    routes.into_iter().flat_map(encode).collect()
}
