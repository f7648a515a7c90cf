//! `[redfish]`: the Redfish service that muster offers for machines whose BMC has none.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, SocketAddrV4},
    sync::Arc,
};

use muster_core::name::{Domain, MachineName};
use rustls::sign::CertifiedKey;

use super::{
    BmcLogin, Machine, Protocol, Server, attachment, catalog::Catalog, declarations::Declarations, identity,
    problem::Checked, server, table::Shape, value::Value,
};

const SHAPE: Shape = Shape {
    kind: "redfish",
    example: "[redfish]",
    keys: &[&["listen", "username", "password", "password_file", "machines", "names", "tls_cert_file", "tls_key_file"]],
};

#[derive(Debug, Clone)]
pub struct Face {
    pub listen: SocketAddrV4,
    pub login: BmcLogin,
    /// Addresses and host names, for the certificate that muster makes.
    pub names: Vec<String>,
    /// The operator's own certificate.
    pub identity: Option<Arc<CertifiedKey>>,
    /// `None` for all that can be served.
    machines: Option<BTreeSet<MachineName>>,
}

impl Face {
    pub fn serves(&self, machine: &Machine) -> bool {
        why_not(machine).is_none() && self.machines.as_ref().is_none_or(|chosen| chosen.contains(&machine.name))
    }
}

fn why_not(machine: &Machine) -> Option<&'static str> {
    match machine.bmc.as_ref().map(|bmc| &bmc.protocol) {
        None => Some("has no `bmc`"),
        Some(Protocol::Redfish { .. }) => Some("has a Redfish BMC of its own"),
        Some(Protocol::Wake { .. }) => {
            Some("is woken by Wake-on-LAN, which can neither switch it off nor tell its state")
        }
        Some(_) => None,
    }
}

pub fn read(
    declared: &Declarations,
    server: &Checked<Server>,
    machines: &Catalog<MachineName, Machine>,
) -> Checked<Option<Face>> {
    let Some(header) = declared.header(&SHAPE) else { return Ok(None) };
    let table = declared.single(&SHAPE);
    let lacks = |key: &str, mend: &str| header.refuse_key(format!("[redfish] has no {key}"), mend);
    let listen = table.optional("listen", |value| listen(value, server.as_ref().ok()));
    let listen =
        listen.and_then(|it| it.ok_or_else(|| lacks("`listen`", "add listen = \"192.168.25.1:8443\" or the like")));
    let no_login = |key| lacks(key, "give it the login that its clients are to use");
    let username = table.optional("username", username).and_then(|it| it.ok_or_else(|| no_login("`username`")));
    let password = attachment::secret(&table, "password", "password_file");
    let password = password.and_then(|it| it.ok_or_else(|| no_login("`password_file` or `password`")));
    let names = table.optional("names", |list| list.list(name));
    let machines = table.optional("machines", |list| list.list(|name| machine(name, machines)));
    let identity = match table.get("names").filter(|_| table.get("tls_cert_file").is_some()) {
        Some(names) => Err(names.refuse_key("`names` is for a certificate that muster makes", "remove it")),
        None => identity::read(&table),
    };
    Ok(Some(Face {
        listen: listen?,
        login: BmcLogin { username: username?, password: password? },
        names: names?.unwrap_or_default(),
        identity: identity?,
        machines: machines?.map(BTreeSet::from_iter),
    }))
}

fn listen(value: Value, server: Option<&Server>) -> Checked<SocketAddrV4> {
    let text = value.text()?;
    let mend = "write \"192.168.25.1:8443\" for one address of this host, or \"0.0.0.0:8443\" for all";
    let address = text.parse::<SocketAddrV4>().ok().filter(|address| address.port() != 0);
    let address = address.ok_or_else(|| value.refuse(format!("`{text}` is not an IPv4 address and a port"), mend))?;
    server::check_port_is_free(value, address.port(), server).map(|()| address)
}

fn username(value: Value) -> Checked<String> {
    match value.line()? {
        name if name.contains(':') => Err(value.refuse("HTTP takes no `:` in a user name", "choose another")),
        name => Ok(name),
    }
}

fn name(value: Value) -> Checked<String> {
    match value.text()?.parse::<Ipv4Addr>() {
        Ok(address) => Ok(address.to_string()),
        Err(_) => value.parse::<Domain>().map(|name| name.to_string()),
    }
}

fn machine(name: Value, machines: &Catalog<MachineName, Machine>) -> Checked<MachineName> {
    let machine = machines.find(name)?;
    match why_not(&machine) {
        Some(why) => Err(name.refuse(format!("{} {why}", machine.name), "take it out of this list")),
        None => Ok(machine.name.clone()),
    }
}
