//! Checks of what is loaded from a folder, with the guard that keeps the loading inside it.

use std::{fs, path::Path};

use toml::de::DeValue;

use super::assert_is_told;
use crate::{
    config::{
        Trust,
        cloud::{Cloud, Entrance, Environment},
        encoding,
        file::File,
        problem::Report,
        read,
        syntax::Document,
    },
    fuzz::{Parser, seeds},
};

/// Their paths are on the installed machine, and are never opened here.
const KEYS_OF_THE_MACHINE: [&str; 4] = ["path", "mount", "disk", "wipe_disks"];

const LAB: &str = "[network.lab]\ninterface = 'eth1'\nsubnet = '10.0.0.0/24'\nrange = '10.0.0.100-10.0.0.199'\n\
    gateway = '10.0.0.1'\n[image.debian]\ndisk_image = 'images/debian.raw'\n\
    [profile.node]\ninstaller = 'disk-image'\nimage = 'debian'\nkernel_args = 'quiet'\ntimeouts = { boot = '5m' }\n\
    [cluster.prod]\nkind = 'kubeadm'\nkubeconfig = 'admin.conf'\n\
    [machine.first]\nmac = '52:54:00:ab:00:01'\nip = '10.0.0.101'\nprofile = 'node'\ncluster = 'prod'\n";

const ADDITIONS: [&str; 5] = [
    "[server]\ndomain = 'lab.example'\n[dns]\nforwarders = ['192.0.2.2:5353']\n\
     [dns.records]\n'@' = '10.0.0.2'\n'*.Apps' = '10.0.0.2'\n'quay.example.' = ['10.0.0.2', '2001:db8::2']\n",
    "[profile.bonded]\ninstaller = 'disk-image'\nimage = 'debian'\naddressing = 'static'\n\
     bond = { mode = '802.3ad', lacp_rate = 'fast' }\n[machine.two]\nprofile = 'bonded'\n\
     nics = [{ mac = '02:00:00:00:00:01', ip = '10.0.0.5' }, { mac = '02:00:00:00:00:02' }]\n\
     bond.miimon = 50\nvlans = { id = 7, address = '10.7.0.5/24' }\n",
    "[image.tree]\ntree = 'https://mirror.example/os'\n\
     [machine.m]\nmac = '52:54:00:00:00:09'\ninstaller = 'kickstart'\nimage = 'tree'\nlanguage = 'de-de.utf8'\n\
     serial_console = 'console=ttyS1,57600n8'\npackages = 'vim, tmux'\n\
     files = { path = '/a', content = 'a', mode = 0o600 }\n\
     admin = 'ops'\nusers = [{ name = 'a', sudo = true, password = 'x' }, 'b']\nsteps = [{ run = 'a', name = 'x' }]\n\
     disk = { serial = 'S1' }\n",
    "[machine.cp]\nmac = '52:54:00:ab:00:02'\nip = '10.0.0.11'\ncluster = 'ocp'\nrole = 'control-plane'\n\
     [cluster.ocp]\nkind = 'openshift'\nbase_domain = 'Example.com.'\nmethod = 'agent'\n",
    "[machine.m]\nmac = '52:54:00:ab:00:02'\n\
     bmc = { address = 'redfish://10.0.0.21', username = 'admin', password_file = 'secret' }\n",
];

pub const WHOLE: Parser = Parser {
    name: "configuration",
    check: loads,
    seeds: || seeds(&ADDITIONS.map(|addition| format!("{LAB}{addition}"))),
};

fn loads(input: &[u8]) -> bool {
    if !stays_in_its_folder(input) {
        return false;
    }
    let root = tempfile::tempdir().unwrap();
    // Signed loaders are looked for up to three folders above a kernel.
    let folder = root.path().join("a/b/c");
    fs::create_dir_all(folder.join("conf.d")).unwrap();
    fs::write(folder.join("conf.d/state.toml"), "[server]\nstate_dir = 'state'\n").unwrap();
    fs::write(folder.join("secret"), "hunter2\n").unwrap();
    fs::write(folder.join("muster.toml"), input).unwrap();
    let report = Report::default();
    let loaded = report.conclude(read(&folder.join("muster.toml"), None, &report));
    let Ok(config) = loaded.inspect_err(assert_is_told) else { return false };
    let cards: usize = config.machines.values().map(|machine| machine.nics.len()).sum();
    assert_eq!(config.machines_by_mac.len(), cards, "a card is declared twice");
    assert!(config.machines.values().all(|machine| !machine.nics.is_empty()));
    true
}

/// It looks at the same values as the loading does: with escapes resolved, and broken sections dropped.
fn stays_in_its_folder(input: &[u8]) -> bool {
    let encoding::Decoded { text, first_invalid } = encoding::decode(input);
    let file = File::new("muster.toml".into(), text, first_invalid);
    let document = Document::parse(&file, &Report::default());
    document.root.iter().all(|(key, value)| stays(key.get_ref(), value.get_ref()))
}

fn stays(key: &str, value: &DeValue) -> bool {
    match value {
        // It is looked up in the host's database of zones.
        _ if key == "timezone" => false,
        DeValue::Table(table) => table.iter().all(|(key, value)| stays(key.get_ref(), value.get_ref())),
        DeValue::Array(items) => items.iter().all(|item| stays(key, item.get_ref())),
        DeValue::String(text) if !KEYS_OF_THE_MACHINE.contains(&key) => {
            let text = text.trim().to_ascii_lowercase();
            !["/", "~", "credential:", "file:"].iter().any(|start| text.starts_with(start))
                && !Path::new(&text).iter().any(|name| name == "..")
        }
        _ => true,
    }
}

pub const CLOUDS: Parser = Parser {
    name: "clouds-yaml",
    check: |input| {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("clouds.yaml");
        fs::write(&file, input).unwrap();
        // With the trust given, `cacert` is not opened.
        let Ok(cloud) = Cloud::find(None, Some(&file), Some(&Trust::System), &Environment::default()) else {
            return false;
        };
        let url = match cloud.entrance {
            Entrance::Direct { endpoint, .. } => endpoint,
            Entrance::Keystone(keystone) => keystone.url,
        };
        assert!(url.scheme().starts_with("http") && url.username().is_empty() && url.password().is_none());
        true
    },
    seeds: || {
        seeds(&[
            "clouds:\n  lab:\n    auth_type: http_basic\n    endpoint: http://ironic:6385\n    \
             auth: {username: a, password: b}\n",
            "clouds:\n  lab:\n    regions: [{name: one, values: {interface: internal}}]\n    auth:\n      \
             auth_url: https://{region_name}.example/v3\n      username: a\n      password: b\n      \
             project_name: c\n      user_domain_name: d\n      project_domain_name: d\n",
        ])
    },
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_a_file_outside_the_folder_is_loaded() {
        for value in ["'/a'", "' /a'", r#""\u002fa""#, "'''\n/a'''", "['a', 'b/../../a']", "'~/a'", "'credential:a'"] {
            let text = format!("[broken\n[profile.p]\nssh_keys = {value}\n");
            assert!(!stays_in_its_folder(text.as_bytes()), "{value}");
        }
    }
}
