//! The keys of a profile that shape the installed system's network.

mod fit;

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use muster_core::mac::MacAddr;

pub use fit::check;

use super::{
    Machine, Nic, addresses,
    problem::{Checked, check_all},
    table::{Shape, Table},
    value::Value,
};

pub const KEYS: &[&str] = &["addressing", "bond", "vlans"];

const BOND: Shape = Shape {
    kind: "bond",
    example: "\"802.3ad\", or as { mode = \"active-backup\", members = [\"52:54:00:12:34:56\"] }",
    keys: &[&["mode", "members", "miimon", "updelay", "downdelay", "lacp_rate", "min_links", "xmit_hash_policy"]],
};
const VLAN: Shape = Shape {
    kind: "VLAN",
    example: "{ id = 100, address = \"10.0.100.5/24\" }",
    keys: &[&["id", "address", "gateway", "nic"]],
};

const ADDRESSINGS: &[(&str, Addressing)] = &[("dhcp", Addressing::Dhcp), ("static", Addressing::Static)];
const LACP: &str = "802.3ad";
const MODES: &[&str] = &[LACP, "active-backup", "balance-rr", "balance-xor", "balance-tlb", "balance-alb", "broadcast"];
const HASHING_MODES: &[&str] = &[LACP, "balance-xor", "balance-tlb"];
const HASH_POLICIES: &[&str] = &["layer2", "layer2+3", "layer3+4", "encap2+3", "encap3+4"];
/// Without a monitor, the kernel keeps sending through a dead card.
const DEFAULT_MIIMON: u32 = 100;

#[derive(Debug, Clone, Default)]
pub struct Networking {
    pub addressing: Addressing,
    pub bond: Option<Bond>,
    pub vlans: Vec<Vlan>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Addressing {
    #[default]
    Dhcp,
    Static,
}

/// Names and words are those of the kernel's bonding driver. Times are in milliseconds.
#[derive(Debug, Clone, Default)]
pub struct Bond {
    pub mode: &'static str,
    /// `None`: every card.
    pub members: Option<Vec<MacAddr>>,
    pub miimon: u32,
    pub updelay: Option<u32>,
    pub downdelay: Option<u32>,
    pub lacp_rate: Option<&'static str>,
    pub min_links: Option<u32>,
    pub xmit_hash_policy: Option<&'static str>,
}

#[derive(Debug, Clone, Copy)]
pub struct Vlan {
    pub id: u16,
    /// `None`: DHCP.
    pub address: Option<Ipv4Net>,
    pub gateway: Option<Ipv4Addr>,
    /// `None`: the bond, or else the first card.
    pub nic: Option<MacAddr>,
}

impl Bond {
    pub fn has(&self, card: MacAddr) -> bool {
        self.members.as_ref().is_none_or(|members| members.contains(&card))
    }

    /// The member whose MAC and address the bond takes.
    pub fn holder<'a>(&self, nics: &'a [Nic]) -> Option<&'a Nic> {
        nics.iter().filter(|nic| self.has(nic.mac)).min_by_key(|nic| (nic.ip.is_none(), !nic.default_route))
    }
}

impl Networking {
    pub fn is_plain_dhcp(&self) -> bool {
        self.addressing == Addressing::Dhcp && self.bond.is_none() && self.vlans.is_empty()
    }

    /// The cards that have an address in the installed system: the bond's holder stands for its members.
    pub fn addressed<'a>(&self, nics: &'a [Nic]) -> impl Iterator<Item = &'a Nic> {
        nics.iter().filter(|nic| self.stand_in(nic.mac, nics) == nic.mac)
    }

    /// The one of [`Self::addressed`] that carries `vlan`.
    pub fn parent(&self, vlan: &Vlan, nics: &[Nic]) -> MacAddr {
        let holder = self.bond.as_ref().and_then(|bond| bond.holder(nics));
        self.stand_in(vlan.nic.unwrap_or(holder.unwrap_or(&nics[0]).mac), nics)
    }

    fn stand_in(&self, card: MacAddr, nics: &[Nic]) -> MacAddr {
        let bond = self.bond.as_ref().filter(|bond| bond.has(card));
        bond.and_then(|bond| bond.holder(nics)).map_or(card, |holder| holder.mac)
    }
}

impl Machine {
    /// Where the installed system answers without having asked any DHCP server.
    pub fn static_addresses(&self) -> Vec<Ipv4Addr> {
        let Some(networking) = self.profile.as_ref().map(|profile| &profile.networking) else { return Vec::new() };
        let cards = self.nics.iter().filter_map(|nic| nic.ip).filter(|_| networking.addressing == Addressing::Static);
        cards.chain(networking.vlans.iter().filter_map(|vlan| Some(vlan.address?.addr()))).collect()
    }
}

pub fn read(table: &Table, base: Networking) -> Checked<Networking> {
    let addressing = table.optional("addressing", |name| name.choice(ADDRESSINGS));
    let bond = table.optional("bond", |value| bond(value, base.bond.as_ref()));
    let vlans = table.optional("vlans", vlans);
    Ok(Networking {
        addressing: addressing?.unwrap_or(base.addressing),
        bond: bond?.unwrap_or(base.bond),
        vlans: vlans?.unwrap_or(base.vlans),
    })
}

fn word(value: Value, words: &[&'static str]) -> Checked<&'static str> {
    value.choice(&words.iter().map(|word| (*word, *word)).collect::<Vec<_>>())
}

fn bond(value: Value, base: Option<&Bond>) -> Checked<Option<Bond>> {
    let plain = |mode| Bond { mode, miimon: DEFAULT_MIIMON, ..Bond::default() };
    if value.node.as_bool() == Some(false) {
        return Ok(None);
    }
    if value.node.is_str() {
        return word(value, MODES).map(plain).map(Some);
    }
    let table = Table::open(value, &BOND)?;
    let mode = table.optional("mode", |mode| word(mode, MODES));
    let members = table.optional("members", members);
    let miimon = table.optional("miimon", |time| time.number(1..=60_000));
    let [updelay, downdelay] = ["updelay", "downdelay"].map(|key| table.optional(key, |it| it.number(0..=600_000)));
    let lacp_rate = table.optional("lacp_rate", |rate| word(rate, &["slow", "fast"]));
    let min_links = table.optional("min_links", |count| count.number(0..=64));
    let xmit_hash_policy = table.optional("xmit_hash_policy", |policy| word(policy, HASH_POLICIES));

    let lacks_mode = || value.refuse("this bond has no `mode`", "add mode = \"802.3ad\" or \"active-backup\"");
    let base = mode?.map(plain).or(base.cloned()).ok_or_else(lacks_mode)?;
    let bond = Bond {
        mode: base.mode,
        members: members?.or(base.members),
        miimon: miimon?.unwrap_or(base.miimon),
        updelay: updelay?.or(base.updelay),
        downdelay: downdelay?.or(base.downdelay),
        lacp_rate: lacp_rate?.or(base.lacp_rate),
        min_links: min_links?.or(base.min_links),
        xmit_hash_policy: xmit_hash_policy?.or(base.xmit_hash_policy),
    };
    check_options(&bond, value, &table).map(|()| Some(bond))
}

/// NetworkManager refuses a whole connection for an option that does not suit it, and the kernel rounds delays down.
fn check_options(bond: &Bond, value: Value, table: &Table) -> Checked<()> {
    let suited = [("lacp_rate", &[LACP][..]), ("min_links", &[LACP]), ("xmit_hash_policy", HASHING_MODES)];
    let unsuited = suited.into_iter().filter(|(_, modes)| !modes.contains(&bond.mode)).filter_map(|(key, modes)| {
        let cause = format!("`{key}` does nothing in the mode {}", bond.mode);
        Some(table.get(key)?.refuse_key(cause, format!("remove it, or use the mode {}", modes.join(" or "))))
    });
    let delays = [("updelay", bond.updelay), ("downdelay", bond.downdelay)];
    let uneven = delays.into_iter().filter_map(|(key, delay)| {
        delay.filter(|delay| delay % bond.miimon != 0)?;
        let mend = format!("give a multiple of {} milliseconds", bond.miimon);
        Some(table.get(key).unwrap_or(value).refuse(format!("`{key}` is not a multiple of `miimon`"), mend))
    });
    check_all(unsuited.chain(uneven).map(Err::<(), _>)).map(drop)
}

fn members(list: Value) -> Checked<Vec<MacAddr>> {
    let mut seen = Vec::new();
    list.list(|item| match item.parse()? {
        mac if seen.contains(&mac) => Err(item.refuse(format!("{mac} is listed twice"), "remove one")),
        mac => {
            seen.push(mac);
            Ok(())
        }
    })?;
    if seen.is_empty() {
        return Err(list.refuse("this bond has no members", "list their MACs, or remove `members` to bond every card"));
    }
    Ok(seen)
}

fn vlans(list: Value) -> Checked<Vec<Vlan>> {
    let vlans = list.list(|item| Ok((vlan(item)?, item)))?;
    let mut routed = vlans.iter().filter(|(vlan, _)| vlan.gateway.is_some()).map(|(_, item)| *item);
    if let (Some(first), Some(second)) = (routed.next(), routed.next()) {
        let mend = "keep `gateway` on the one that is to have the default route";
        return Err(second.clash(first, "first given here", "two VLANs have a `gateway`", mend));
    }
    Ok(vlans.into_iter().map(|(vlan, _)| vlan).collect())
}

fn vlan(item: Value) -> Checked<Vlan> {
    let table = Table::open(item, &VLAN)?;
    let id = table.optional("id", |id| id.number(1..=4094));
    let address = table.optional("address", address_with_prefix);
    let gateway = table.optional("gateway", |value| gateway(value, address));
    let nic = table.optional("nic", Value::parse);
    let id = id?.ok_or_else(|| item.refuse("this VLAN has no `id`", format!("write it as {}", VLAN.example)))?;
    Ok(Vlan { id, address: address?, gateway: gateway?, nic: nic? })
}

fn address_with_prefix(value: Value) -> Checked<Ipv4Net> {
    let text = value.text()?;
    let unclear = || {
        let cause = format!("{text:?} is not an IPv4 address with a prefix length");
        value.refuse(cause, "write it as in \"10.0.100.5/24\", or remove `address` for DHCP")
    };
    let (host, length) = text.split_once('/').ok_or_else(unclear)?;
    let length = length.parse().ok().filter(|length| *length > 0).ok_or_else(unclear)?;
    let address = Ipv4Net::new(value.address_in(host)?, length).map_err(|_| unclear())?;
    addresses::host_within(value, address.addr(), Some(address.trunc())).map(|_| address)
}

fn gateway(value: Value, address: Checked<Option<Ipv4Net>>) -> Checked<Ipv4Addr> {
    let gateway = value.address()?;
    let Some(address) = address? else {
        let mend = "give the VLAN an `address`, or remove `gateway` and let DHCP name it";
        return Err(value.refuse_key("`gateway` needs an `address`", mend));
    };
    if gateway == address.addr() {
        return Err(value.refuse(format!("{gateway} is the VLAN's own address"), "give the router's"));
    }
    addresses::host_within(value, gateway, Some(address.trunc()))
}
