//! `[redfish]`: the Redfish service that muster offers for machines whose BMC has none.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, SocketAddrV4},
    sync::Arc,
};

use muster_core::name::{Domain, MachineName};
use rustls::{
    crypto::ring::sign::any_supported_type,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};

use super::{
    BmcLogin, Machine, Protocol, Server, attachment,
    catalog::Catalog,
    credential,
    declarations::Declarations,
    problem::Checked,
    table::{Shape, Table},
    value::Value,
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
    let identity = identity(&table);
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
    let ports = server.into_iter().flat_map(|it| [Some(it.http_port), it.metrics_listen.map(|at| at.port())]);
    match ports.zip(["the boot port", "that of the metrics"]).find(|(port, _)| *port == Some(address.port())) {
        Some((_, whose)) => Err(value.refuse(format!("port {} is {whose}", address.port()), "choose another port")),
        None => Ok(address),
    }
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

fn identity(table: &Table) -> Checked<Option<Arc<CertifiedKey>>> {
    let [chain, key] = ["tls_cert_file", "tls_key_file"].map(|key| table.placed(key, attachment::text));
    let ((chain, chain_file), (key, key_file)) = match (chain?, key?) {
        (None, None) => return Ok(None),
        (Some(chain), Some(key)) => (chain, key),
        (Some((_, one)), None) | (None, Some((_, one))) => {
            let mend = "give both `tls_cert_file` and `tls_key_file`, or neither";
            return Err(one.refuse_key("a certificate and its key go together", mend));
        }
    };
    if let Some(names) = table.get("names") {
        return Err(names.refuse_key("`names` is for a certificate that muster makes", "remove it"));
    }
    if [&chain, &key].into_iter().any(|text| credential::is_placeholder(key_file, text)) {
        return Ok(None);
    }
    let chain = CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    if chain.is_empty() {
        return Err(chain_file.refuse("this holds no certificate", "give it in PEM, followed by any intermediates"));
    }
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).ok().and_then(|key| any_supported_type(&key).ok());
    let mend = "give it in PEM, without a passphrase: RSA of 2048 bits or more, ECDSA or Ed25519";
    let identity =
        CertifiedKey::new(chain, key.ok_or_else(|| key_file.refuse("this holds no usable private key", mend))?);
    match identity.keys_match() {
        Ok(()) => Ok(Some(Arc::new(identity))),
        Err(rustls::Error::InconsistentKeys(_)) => {
            let mend = "give the key of the file's first certificate";
            Err(key_file.clash(chain_file, "the certificate", "this key is not the certificate's", mend))
        }
        Err(error) => {
            Err(chain_file.refuse(format!("TLS cannot use this: {error}"), "give an X.509 version 3 certificate"))
        }
    }
}
