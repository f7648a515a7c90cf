//! `vm`: a machine that `muster vm create` makes on its hypervisor.

use std::fmt;

use ipnet::Ipv4Net;
use muster_core::text::parse_byte_size;

use super::{
    BootMode, Protocol, network,
    problem::Checked,
    table::{Shape, Table},
    value::Value,
};

const SHAPE: Shape = Shape {
    kind: "vm",
    example: "vm = { cores = 4, memory = \"8GiB\", disk = \"100GiB\", bridges = [\"br0\"] }",
    keys: &[&[
        "cores",
        "memory",
        "disk",
        "bridges",
        "node",
        "storage",
        "firmware",
        "folder",
        "datacenter",
        "compute",
        "pool",
        "cpu",
    ]],
};
const BRIDGE: Shape = Shape {
    kind: "bridge",
    example: "{ name = \"br0\", vlan = 25 }",
    keys: &[&["name", "vlan", "create", "address", "nat"]],
};
const MIB: u64 = 1 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Vm {
    pub cores: u16,
    pub memory_mib: u64,
    pub disk_mib: u64,
    /// One for each of the machine's cards, in their order.
    pub bridges: Vec<Bridge>,
    /// Which of the hypervisor's hosts.
    pub node: Option<String>,
    pub storage: Option<String>,
    pub firmware: BootMode,
    pub folder: Option<String>,
    pub datacenter: Option<String>,
    /// A compute cluster of vSphere's, or a host that is in none.
    pub compute: Option<String>,
    /// A resource pool.
    pub pool: Option<String>,
    /// A CPU type of Proxmox's.
    pub cpu: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Bridge {
    pub name: String,
    pub vlan: Option<u16>,
    /// It is to be made, as a network of libvirt's.
    pub own: Option<OwnNetwork>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OwnNetwork {
    /// The hypervisor's own on it.
    pub address: Option<Ipv4Net>,
    pub nat: bool,
}

impl Vm {
    pub fn own_networks(&self) -> impl Iterator<Item = (&str, &OwnNetwork)> {
        self.bridges.iter().filter_map(|bridge| Some((bridge.name.as_str(), bridge.own.as_ref()?)))
    }
}

impl fmt::Display for OwnNetwork {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.address {
            Some(address) => write!(out, "{address} {} NAT", if self.nat { "with" } else { "without" }),
            None => out.write_str("no address"),
        }
    }
}

pub fn read(value: Value, hypervisor: &Protocol, cards: Checked<usize>) -> Checked<Vm> {
    if !hypervisor.is_hypervisor() {
        let mend = "give its `bmc` the address of a Proxmox, libvirt or vSphere host, or remove `vm`";
        return Err(value.refuse_key(format!("muster makes no VM through {}", hypervisor.name()), mend));
    }
    let table = Table::open(value, &SHAPE)?;
    let cores = table.optional("cores", |cores| cores.number(1..=1024));
    let [memory, disk] = ["memory", "disk"].map(|key| table.optional(key, mebibytes));
    let bridges = table.placed("bridges", |list| list.list(|it| bridge(it, hypervisor)));
    let [node, storage, folder] = ["node", "storage", "folder"].map(|key| table.optional(key, Value::line));
    let [datacenter, compute, pool, cpu] =
        ["datacenter", "compute", "pool", "cpu"].map(|key| table.optional(key, Value::line));
    let firmware = table.optional("firmware", |mode| mode.choice(BootMode::WORDS));
    let keys = SHAPE.keys.concat().into_iter().filter(|key| !takes(hypervisor, key));
    refuse_any(keys.filter_map(|key| table.get(key)), &format!("for {}", hypervisor.name()), "remove it")?;
    let (bridges, list) = bridges?
        .ok_or_else(|| value.refuse_key("this `vm` has no `bridges`", format!("write it as {}", SHAPE.example)))?;
    if bridges.len() != cards? {
        let cause = format!("the machine's cards and its bridges differ in number: {} and {}", cards?, bridges.len());
        return Err(list.refuse(cause, "name one bridge for each card, in their order"));
    }
    Ok(Vm {
        cores: cores?.unwrap_or(2),
        memory_mib: memory?.unwrap_or(4 << 10),
        disk_mib: disk?.unwrap_or(32 << 10),
        bridges,
        node: node?,
        storage: storage?,
        firmware: firmware?.unwrap_or(BootMode::Uefi),
        folder: folder?,
        datacenter: datacenter?,
        compute: compute?,
        pool: pool?,
        cpu: cpu?,
    })
}

fn takes(hypervisor: &Protocol, key: &str) -> bool {
    let is_libvirt = matches!(hypervisor, Protocol::Libvirt { .. });
    let is_vsphere = matches!(hypervisor, Protocol::Vsphere { .. });
    match key {
        "node" | "pool" => !is_libvirt,
        "folder" | "datacenter" | "compute" => is_vsphere,
        "cpu" => !is_vsphere,
        _ => true,
    }
}

fn refuse_any<'a>(mut strays: impl Iterator<Item = Value<'a>>, where_given: &str, mend: &str) -> Checked<()> {
    strays
        .next()
        .map_or(Ok(()), |stray| Err(stray.refuse_key(format!("`{}` means nothing {where_given}", stray.key), mend)))
}

fn mebibytes(value: Value) -> Checked<u64> {
    let mend = "give a number and its unit in quotes, from \"64MiB\" to \"64TiB\"";
    let text = value.node.as_str().ok_or_else(|| value.mistyped("a size", mend))?;
    let size =
        parse_byte_size(text.trim()).map(|bytes| bytes.div_ceil(MIB)).filter(|size| (64..=64 << 20).contains(size));
    size.ok_or_else(|| value.refuse(format!("`{}` cannot be {text:?}", value.key), mend))
}

fn bridge(value: Value, hypervisor: &Protocol) -> Checked<Bridge> {
    if value.node.is_str() {
        return Ok(Bridge { name: value.line()?, vlan: None, own: None });
    }
    let table = Table::open(value, &BRIDGE)?;
    let (name, vlan) = (table.optional("name", Value::line), table.optional("vlan", |tag| tag.number(1..=4094)));
    let lacks_name = || value.refuse("this bridge has no `name`", format!("write it as {}", BRIDGE.example));
    let own = own_network(&table, hypervisor);
    Ok(Bridge { name: name?.ok_or_else(lacks_name)?, vlan: vlan?, own: own? })
}

fn own_network(table: &Table, hypervisor: &Protocol) -> Checked<Option<OwnNetwork>> {
    let given = |keys: &'static [&str]| keys.iter().filter_map(|key| table.get(key));
    if table.optional("create", Value::boolean)? != Some(true) {
        return refuse_any(given(&["address", "nat"]), "without `create = true`", "add that, or remove this")
            .map(|()| None);
    }
    if !matches!(hypervisor, Protocol::Libvirt { .. }) {
        refuse_any(
            given(&["create"]),
            &format!("for {}", hypervisor.name()),
            "make the bridge there, and remove this",
        )?;
    }
    let mend = "make a network for each VLAN, or name a bridge that filters VLANs";
    refuse_any(given(&["vlan"]), "on a network that muster makes", mend)?;
    table.optional("name", network::interface)?;
    let (address, nat) =
        (table.optional("address", host_address)?, table.optional("nat", Value::boolean)? == Some(true));
    if nat && address.is_none() {
        refuse_any(given(&["nat"]), "without an `address`", "give the host's, as in \"192.168.25.1/24\"")?;
    }
    Ok(Some(OwnNetwork { address, nat }))
}

fn host_address(value: Value) -> Checked<Ipv4Net> {
    let address = value.text()?.parse::<Ipv4Net>().ok();
    address.filter(|it| ![it.network(), it.broadcast()].contains(&it.addr())).ok_or_else(|| {
        value.refuse("this is not a host's address with its prefix length", "write it as in \"192.168.25.1/24\"")
    })
}
