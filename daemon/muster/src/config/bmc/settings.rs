//! The keys of a `bmc`, and how a machine's own are laid over shared ones.

use std::path::PathBuf;

use muster_core::{
    digest::Sha256,
    name::{BmcName, MachineName},
    secret::Secret,
};

use super::{Bmc, BmcLogin, BootMode, Ipmi, IronicApi, Protocol, Trust, address};
use crate::config::{
    attachment,
    catalog::Catalog,
    problem::Checked,
    system,
    table::{Shape, Table},
    value::Value,
};

const LOGIN_KEYS: &[&str] = &["username", "password", "password_file"];
const TRUST_KEYS: &[&str] = &["ca_file", "fingerprint", "verify_tls"];
const OTHER_KEYS: &[&str] =
    &["address", "name", "fencing", "auth", "cipher_suite", "boot_mode", "cloud", "clouds_file", "args"];
const SHARED: Shape = Shape { kind: "bmc", example: "[bmc.NAME]", keys: &[OTHER_KEYS, LOGIN_KEYS, TRUST_KEYS] };
const OWN: Shape = Shape {
    kind: "bmc",
    example: "bmc = { address = \"redfish://10.0.0.21\", username = \"admin\", password_file = \"secrets/bmc\" }",
    keys: &[&["use"], OTHER_KEYS, LOGIN_KEYS, TRUST_KEYS],
};
/// IPMI 2.0 has room for no more.
const LONGEST_IPMI_PASSWORD: usize = 20;

#[derive(Default, Clone)]
pub struct Settings {
    address: Option<(String, Protocol)>,
    username: Option<String>,
    password: Option<Secret>,
    trust: Option<Trust>,
    name: Option<String>,
    fencing: Option<bool>,
    uses_session: Option<bool>,
    cipher_suite: Option<u8>,
    boot_mode: Option<BootMode>,
    cloud: Option<String>,
    clouds_file: Option<PathBuf>,
    args: Option<Vec<String>>,
}

pub fn shared(value: Value) -> Checked<Settings> {
    Settings::default().overlaid(&Table::open(value, &SHARED)?)
}

pub fn of_machine(value: Value, machine: &Checked<MachineName>, shared: &Catalog<BmcName, Settings>) -> Checked<Bmc> {
    let (base, table) = match value.node.as_str() {
        Some(text) if text.contains(':') => {
            return Err(value
                .refuse_key("`bmc` is a table, or the name of a [bmc.NAME]", format!("write it as {}", OWN.example)));
        }
        Some(_) => (shared.find(value).map(Some), Table::of(Vec::new(), &OWN)),
        None => Table::open(value, &OWN).map(|table| (table.optional("use", |name| shared.find(name)), table))?,
    };
    let settings = base.clone().ok().flatten().as_deref().cloned().unwrap_or_default().overlaid(&table);
    let bmc = base.and(settings)?.into_bmc(value, machine.as_ref().map_err(|reported| *reported)?)?;
    // Shared keys may be meant for other kinds of BMC.
    let keys = [OTHER_KEYS, LOGIN_KEYS, TRUST_KEYS].concat();
    match keys.into_iter().filter(|key| !takes(&bmc.protocol, key)).find_map(|key| table.get(key)) {
        Some(stray) => Err(stray.refuse_key(format!("`{}` means nothing for {}", stray.key, bmc.address), "remove it")),
        None => Ok(bmc),
    }
}

fn takes(protocol: &Protocol, key: &str) -> bool {
    let is_cloud = matches!(protocol, Protocol::Ironic(IronicApi::Cloud { .. }));
    match key {
        _ if LOGIN_KEYS.contains(&key) => {
            !is_cloud && !matches!(protocol, Protocol::Libvirt { .. } | Protocol::Wake { .. })
        }
        _ if TRUST_KEYS.contains(&key) => is_cloud || protocol.url().is_some(),
        "name" => protocol.is_hypervisor() || matches!(protocol, Protocol::Ironic(_) | Protocol::Command { .. }),
        "auth" => matches!(protocol, Protocol::Redfish { .. }),
        "cipher_suite" | "boot_mode" => matches!(protocol, Protocol::Ipmi(_)),
        "cloud" | "clouds_file" => is_cloud,
        "args" => matches!(protocol, Protocol::Command { .. }),
        _ => true,
    }
}

impl Settings {
    fn overlaid(self, table: &Table) -> Checked<Self> {
        let address = table.optional("address", |value| Ok((value.line()?, address::read(value)?)));
        let username = table.optional("username", Value::line);
        let (password, trust) = (attachment::secret(table, "password", "password_file"), trust(table));
        let name = table.optional("name", |name| match name.node.is_integer() {
            true => name.number(1..=u32::MAX).map(|id| id.to_string()),
            false => name.line(),
        });
        let fencing = table.optional("fencing", Value::boolean);
        let uses_session = table.optional("auth", |auth| auth.choice(&[("basic", false), ("session", true)]));
        // Suite 0 takes any password.
        let cipher_suite = table.optional("cipher_suite", |suite| suite.number(1..=17));
        let boot_mode = table.optional("boot_mode", |mode| mode.choice(BootMode::WORDS));
        let (cloud, clouds_file) = (table.optional("cloud", Value::line), table.optional("clouds_file", Value::path));
        let args = table.optional("args", |list| list.list(Value::line));
        Ok(Self {
            address: address?.or(self.address),
            username: username?.or(self.username),
            password: password?.or(self.password),
            trust: trust?.or(self.trust),
            name: name?.or(self.name),
            fencing: fencing?.or(self.fencing),
            uses_session: uses_session?.or(self.uses_session),
            cipher_suite: cipher_suite?.or(self.cipher_suite),
            boot_mode: boot_mode?.or(self.boot_mode),
            cloud: cloud?.or(self.cloud),
            clouds_file: clouds_file?.or(self.clouds_file),
            args: args?.or(self.args),
        })
    }

    fn into_bmc(self, value: Value, machine: &MachineName) -> Checked<Bmc> {
        let lacks =
            |key: &str| value.refuse_key(format!("this `bmc` has no {key}"), format!("write it as {}", OWN.example));
        let (address, protocol) = self.address.ok_or_else(|| lacks("`address`"))?;
        let protocol = match protocol {
            Protocol::Redfish { url, .. } => Protocol::Redfish { url, uses_session: self.uses_session == Some(true) },
            Protocol::Ipmi(ipmi) => {
                Protocol::Ipmi(Ipmi { cipher_suite: self.cipher_suite, boot_mode: self.boot_mode, ..ipmi })
            }
            Protocol::Ironic(IronicApi::Cloud { .. }) => {
                Protocol::Ironic(IronicApi::Cloud { cloud: self.cloud, clouds_file: self.clouds_file })
            }
            Protocol::Command { program, .. } => Protocol::Command { program, args: self.args.unwrap_or_default() },
            other => other,
        };
        let needs_login = matches!(
            protocol,
            Protocol::Ipmi(_)
                | Protocol::Proxmox { .. }
                | Protocol::Vsphere { .. }
                | Protocol::Redfish { uses_session: true, .. }
        );
        let login = match (self.username, self.password) {
            _ if !takes(&protocol, "username") => None,
            (Some(username), Some(password)) => Some(BmcLogin { username, password }),
            (None, None) if !needs_login => None,
            (None, _) => return Err(lacks("`username`")),
            (_, None) => return Err(lacks("`password_file` or `password`")),
        };
        if matches!(protocol, Protocol::Ipmi(_))
            && login.iter().any(|it| it.password.expose().len() > LONGEST_IPMI_PASSWORD)
        {
            let cause = format!("IPMI takes no password of more than {LONGEST_IPMI_PASSWORD} bytes");
            return Err(value.refuse_key(cause, "shorten it, or use Redfish"));
        }
        Ok(Bmc {
            address,
            follows_machine_name: self.name.is_none() && takes(&protocol, "name"),
            protocol,
            login,
            is_trust_given: self.trust.is_some(),
            trust: self.trust.unwrap_or_default(),
            name: self.name.unwrap_or_else(|| machine.to_string()),
            is_used_for_fencing: self.fencing.unwrap_or_default(),
        })
    }
}

fn trust(table: &Table) -> Checked<Option<Trust>> {
    let authorities = table.placed("ca_file", |files| system::certificates(files).map(Trust::Authorities));
    let fingerprint = table.placed("fingerprint", |value| fingerprint(value).map(Trust::Fingerprint));
    let verifies = table.placed("verify_tls", |it| Ok(if it.boolean()? { Trust::System } else { Trust::Any }));
    let mut given: Vec<_> = [authorities?, fingerprint?, verifies?].into_iter().flatten().collect();
    if given.len() > 1 {
        given.retain(|(trust, _)| *trust != Trust::System);
    }
    match &given[..] {
        [(_, first), (_, second), ..] => {
            Err(second.clash(*first, "the other", "two keys say which certificate to trust", "keep one"))
        }
        _ => Ok(given.pop().map(|(trust, _)| trust)),
    }
}

/// Also as openssl and browsers show it.
fn fingerprint(value: Value) -> Checked<Sha256> {
    let text = value.text()?.to_ascii_lowercase();
    let digits = text.rsplit('=').next().unwrap_or_default().trim_start_matches("sha256").replace([':', ' '], "");
    let mend = "give the 32 bytes that `openssl x509 -noout -fingerprint -sha256` prints";
    digits.parse().map_err(|_| value.refuse("this is not a SHA-256 fingerprint", mend))
}
