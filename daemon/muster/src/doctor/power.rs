//! Whether the programs are there that switch the machines. No BMC is asked, since that could lock an account.

use std::{collections::BTreeMap, os::unix::fs::MetadataExt, path::Path};

use super::{
    Finding, Patient,
    finding::{or_ok, quoted},
    program,
};
use crate::config::Protocol;

pub fn check(patient: &Patient) -> Vec<Finding> {
    let machines = patient.config().into_iter().flat_map(|config| config.machines.values());
    let protocols: Vec<_> = machines.filter_map(|machine| Some(&machine.bmc.as_ref()?.protocol)).collect();
    if protocols.is_empty() {
        return Vec::new();
    }
    let missing: BTreeMap<_, _> = protocols.into_iter().filter_map(obstacle).collect();
    let findings = missing.into_iter().map(|(cause, mend)| Finding::fail(cause).run(mend));
    or_ok(findings.collect(), "no program that a `bmc` needs is missing; `muster power '*' status` tries them all")
}

/// With the command that mends it.
fn obstacle(protocol: &Protocol) -> Option<(String, Option<String>)> {
    let (name, for_dnf, for_apt) = match protocol {
        Protocol::Ipmi(_) => ("ipmitool", "ipmitool", "ipmitool"),
        Protocol::Libvirt { .. } => ("virsh", "libvirt-client", "libvirt-clients"),
        Protocol::Command { program, .. } => return unfit(program),
        _ => return None,
    };
    let lack = || (format!("a `bmc` needs {name}, which is not installed"), Some(program::install(for_dnf, for_apt)));
    program::find(name).is_none().then(lack)
}

fn unfit(program: &Path) -> Option<(String, Option<String>)> {
    let named = format!("the `command:` {}", program.display());
    match program.metadata() {
        Ok(found) if found.is_file() && found.mode() & 0o111 != 0 => None,
        Ok(_) => Some((format!("{named} is not executable"), Some(format!("chmod +x {}", quoted(program))))),
        Err(error) => Some((format!("{named} cannot be run: {error}"), None)),
    }
}
