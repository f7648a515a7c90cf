//! `dhcp_options`, of a network or a machine.

use std::{collections::BTreeMap, net::Ipv4Addr};

use ipnet::Ipv4Net;
use muster_core::dhcp::{Extras, MOST_ROUTES, Route};

use super::{
    addresses, network,
    problem::{Checked, check_all},
    table::{Shape, Table},
    value::Value,
};

const SHAPE: Shape = Shape {
    kind: "dhcp_options",
    example: "{ ntp = [\"192.168.25.1\"], mtu = 9000 }",
    keys: &[&["ntp", "mtu", "routes", "raw"]],
};
const ROUTE: Shape =
    Shape { kind: "route", example: "{ to = \"10.0.0.0/8\", via = \"192.168.25.2\" }", keys: &[&["to", "via"]] };
const RAW: Shape = Shape {
    kind: "raw option",
    example: "{ code = 252, text = \"…\" }",
    keys: &[&["code", "text", "hex", "addresses"]],
};

const MTU: u8 = 26;
const NTP: u8 = 42;

/// `subnet` is that of the network, where it is known.
pub fn read(value: Value, subnet: Option<Ipv4Net>) -> Checked<Extras> {
    let table = Table::open(value, &SHAPE)?;
    let ntp = table.placed("ntp", |servers| Ok((NTP, address_bytes(servers)?)));
    let mtu = table.placed("mtu", |mtu| Ok((MTU, mtu.number(576..=u16::MAX)?.to_be_bytes().into())));
    let routes = table.optional("routes", |list| routes(list, subnet));
    let raw = table.optional("raw", |list| list.list(|item| Ok((raw(item)?, item))));

    let mut options = BTreeMap::new();
    let all = ntp?.into_iter().chain(mtu?).chain(raw?.unwrap_or_default());
    check_all(all.map(|((code, data), place)| match data.len() {
        256.. => Err(place.refuse(format!("option {code} is {} bytes long", data.len()), "give at most 255")),
        _ if options.contains_key(&code) => Err(place.refuse(format!("option {code} is set twice"), "remove one")),
        _ => Ok(options.insert(code, data)),
    }))?;
    Ok(Extras { routes: routes?, options })
}

fn address_bytes(list: Value) -> Checked<Vec<u8>> {
    Ok(list.list(Value::address)?.iter().flat_map(Ipv4Addr::octets).collect())
}

fn routes(list: Value, subnet: Option<Ipv4Net>) -> Checked<Vec<Route>> {
    let routes = list.list(|item| {
        let table = Table::open(item, &ROUTE)?;
        let to = table.optional("to", network::subnet);
        let via = table.optional("via", |via| addresses::host_within(via, via.address()?, subnet));
        let route = to?.zip(via?).map(|(to, via)| Route { to, via });
        route.ok_or_else(|| item.refuse("a route needs `to` and `via`", format!("write it as {}", ROUTE.example)))
    })?;
    if routes.len() > MOST_ROUTES {
        return Err(list.refuse("DHCP cannot carry so many routes", format!("list at most {MOST_ROUTES}")));
    }
    Ok(routes)
}

fn raw(item: Value) -> Checked<(u8, Vec<u8>)> {
    let table = Table::open(item, &RAW)?;
    let code = table.optional("code", |value| match value.number(1..=254)? {
        code if Extras::is_reserved(code) => {
            Err(value.refuse(format!("option {code} is muster's own to set"), "remove it"))
        }
        code => Ok(code),
    });
    let forms = check_all([
        table.optional("text", |text| text.any_text().map(Vec::from)),
        table.optional("hex", hex),
        table.optional("addresses", address_bytes),
    ]);
    let mut forms = forms?.into_iter().flatten();
    match (code?, forms.next(), forms.next()) {
        (Some(code), Some(data), None) => Ok((code, data)),
        _ => Err(item.refuse(
            "a raw option needs a `code` and one value",
            format!("give one of `text`, `hex` and `addresses`, as in {}", RAW.example),
        )),
    }
}

fn hex(value: Value) -> Checked<Vec<u8>> {
    let text = value.text()?;
    let digits = text.strip_prefix("0x").unwrap_or(text).replace([':', ' ', '-'], "");
    let mend = "write two hexadecimal digits for each byte, as in \"01:04:c0:a8\"";
    hex::decode(digits).map_err(|_| value.refuse(format!("{text:?} is not a string of bytes"), mend))
}
