//! A BMC's address, which chooses its driver. The forms for Redfish and IPMI are Metal3's.

use std::net::SocketAddrV4;

use muster_core::cluster::HostPort;
use url::Url;

use super::{Ipmi, IronicApi, Protocol};
use crate::config::{problem::Checked, spelling, value::Value};

const REDFISH: [&str; 7] = [
    "redfish",
    "redfish-virtualmedia",
    "redfish-uefihttp",
    "idrac-redfish",
    "idrac-virtualmedia",
    "ilo5-redfish",
    "ilo5-virtualmedia",
];
const SCHEMES: [&str; 7] = ["redfish", "ipmi", "ironic", "proxmox", "qemu", "vsphere", "wol"];
const PRIVILEGES: [&str; 2] = ["ADMINISTRATOR", "OPERATOR"];
const IPMI_PORT: u16 = 623;
const PROXMOX_PORT: u16 = 8006;
const WAKE_PORT: u16 = 9;

/// With defaults for what other keys give.
pub fn read(value: Value) -> Checked<Protocol> {
    let text = value.line()?;
    if let Some(program) = text.strip_prefix("command:") {
        return command(value, program.trim_start_matches("//").trim());
    }
    let (scheme, rest) = text.split_once("://").unwrap_or(("ipmi", &text));
    let scheme = scheme.to_ascii_lowercase();
    let (driver, transport) = scheme.split_once('+').map_or((&*scheme, None), |(driver, it)| (driver, Some(it)));
    let login = rest.rsplit_once('@').map(|(login, _)| login);
    // libvirt's URIs name the user of their SSH.
    if login.is_some_and(|login| driver != "qemu" || login.contains(':')) {
        return Err(value.refuse_key("an address takes no credentials", "give them as `username` and `password_file`"));
    }
    let web = |port| web_url(value, transport, rest, port);
    let origin = |port| web(port).and_then(|url| without_path(value, url));
    match (driver, transport) {
        _ if REDFISH.contains(&driver) => {
            Ok(Protocol::Redfish { url: system(value, web(None)?)?, uses_session: false })
        }
        // Metal3 means VirtualBMC by `libvirt://`.
        ("ipmi" | "libvirt", None) => ipmi(value, rest).map(Protocol::Ipmi),
        ("ironic", None) if rest.is_empty() => {
            Ok(Protocol::Ironic(IronicApi::Cloud { cloud: None, clouds_file: None }))
        }
        ("ironic", None) => Err(value.refuse(
            "`ironic://` stands for a cloud, and takes no host",
            "give the node as `name` and the cloud as `cloud`, or write ironic+https://HOST:6385",
        )),
        ("ironic", _) => Ok(Protocol::Ironic(IronicApi::Direct(web(None)?))),
        ("proxmox", _) => Ok(Protocol::Proxmox { url: origin(Some(PROXMOX_PORT))? }),
        ("vsphere", _) => Ok(Protocol::Vsphere { url: origin(None)? }),
        ("qemu", _) => Ok(Protocol::Libvirt { uri: format!("{scheme}://{rest}") }),
        ("wol", None) => wake_target(value, rest.trim_end_matches('/')).map(|target| Protocol::Wake { target }),
        ("http" | "https", _) => Err(value.refuse(
            "this address does not say which driver to use",
            format!(
                "begin it with redfish+{driver}://, proxmox+{driver}://, vsphere+{driver}:// or ironic+{driver}://"
            ),
        )),
        ("idrac" | "ilo4" | "ilo4-virtualmedia" | "ilo5" | "irmc" | "ibmc", _) => Err(value
            .refuse(format!("muster does not speak the vendor's protocol `{driver}`"), "use redfish:// or ipmi://")),
        _ => Err(value.refuse(format!("no driver takes `{scheme}://`"), spelling::suggest(driver, &SCHEMES))),
    }
}

fn command(value: Value, program: &str) -> Checked<Protocol> {
    if program.is_empty() {
        return Err(value.refuse("`command:` names no program", "write it as in \"command:scripts/pdu\""));
    }
    Ok(Protocol::Command { program: value.plain_path(program)?, args: Vec::new() })
}

fn web_url(value: Value, transport: Option<&str>, rest: &str, default_port: Option<u16>) -> Checked<Url> {
    let transport = transport.unwrap_or("https");
    if !["http", "https"].contains(&transport) {
        return Err(value.refuse(format!("`+{transport}` is no transport"), "write +https, +http, or neither"));
    }
    let mend = "give a host, with an optional port, and no query";
    let authority = rest.split('/').next().unwrap_or_default();
    let url = Url::parse(&format!("{transport}://{rest}")).ok();
    let url = url.filter(|url| !authority.is_empty() && url.query().is_none() && url.fragment().is_none());
    let mut url = url.ok_or_else(|| value.refuse("this is not a valid address", mend))?;
    // `Url` forgets a port that is its scheme's own.
    let has_port = authority.rsplit(']').next().is_some_and(|after_host| after_host.contains(':'));
    if !has_port {
        let _ = url.set_port(default_port);
    }
    Ok(url)
}

fn without_path(value: Value, mut url: Url) -> Checked<Url> {
    if !["", "/sdk", "/api2/json"].contains(&url.path().trim_end_matches('/')) {
        return Err(value.refuse("this address takes no path", "give the host alone, and the VM as `name`"));
    }
    url.set_path("/");
    Ok(url)
}

fn system(value: Value, mut url: Url) -> Checked<Url> {
    match url.path().trim_end_matches('/') {
        "" | "/redfish" | "/redfish/v1" | "/redfish/v1/Systems" => url.set_path("/"),
        path if path.contains("/redfish/") => {}
        _ => {
            let mend = "write it as /redfish/v1/Systems/ID, or leave it out to have the system found";
            return Err(value.refuse("this is not the path of a Redfish system", mend));
        }
    }
    Ok(url)
}

fn ipmi(value: Value, rest: &str) -> Checked<Ipmi> {
    let (host, query) = rest.split_once('?').map_or((rest, None), |(host, query)| (host, Some(query)));
    let mend = "write ipmi://HOST or ipmi://HOST:PORT; for a VM of libvirt's, qemu:///system";
    let host = HostPort::parse(host.trim_end_matches('/'), IPMI_PORT);
    let host = host.ok_or_else(|| value.refuse("this is not the address of an IPMI BMC", mend))?;
    let asked = query.map_or(Some(PRIVILEGES[0]), |query| query.strip_prefix("privilegelevel="));
    let privilege = PRIVILEGES.into_iter().find(|level| asked.is_some_and(|asked| level.eq_ignore_ascii_case(asked)));
    let mend = "the only one is ?privilegelevel=OPERATOR, or ADMINISTRATOR";
    let privilege = privilege.ok_or_else(|| value.refuse("an IPMI address cannot have this query", mend))?;
    Ok(Ipmi { host, privilege, cipher_suite: None, boot_mode: None })
}

fn wake_target(value: Value, rest: &str) -> Checked<Option<SocketAddrV4>> {
    if rest.is_empty() {
        return Ok(None);
    }
    let target = rest.parse().or_else(|_| rest.parse().map(|address| SocketAddrV4::new(address, WAKE_PORT)));
    let mend = "write wol:// alone, or with a broadcast address as in wol://192.168.26.255; the MAC is the machine's";
    target.map(Some).map_err(|_| value.refuse("this is not an IPv4 address with an optional port", mend))
}
