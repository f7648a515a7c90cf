//! muster.toml(5), put together from the pages under docs/ so that the two cannot differ.

use super::{MANUAL, SOURCE, markdown};

macro_rules! page {
    ($name:literal) => {
        include_str!(concat!("../../../../../docs/", $name))
    };
}

/// What follows configuration.md: a title, a page, and which of its sections. None means all.
const CHAPTERS: &[(&str, &str, &[&str])] = &[
    ("The installed system", page!("profiles.md"), &[]),
    ("The installed system's network", page!("host-network.md"), &[]),
    ("Post-install steps", page!("steps.md"), &["Keys", "Scripts", "Git repositories"]),
    ("Node preparation", page!("node-preparation.md"), &["Options"]),
    ("Disks", page!("disks.md"), &["Hints", "Erasing other disks"]),
    ("Ignition", page!("ignition.md"), &["Your own configs"]),
    ("Your own templates", page!("templates.md"), &[]),
    ("Custom runtimes", page!("boot-port.md"), &["A runtime that cannot be changed"]),
    ("Loaders", page!("booting.md"), &["Which loader"]),
    ("[server.ipxe_build]", page!("loaders.md"), &["Building iPXE"]),
    ("DHCP options", page!("network.md"), &["More options"]),
    ("[dns]", page!("dns.md"), &["Keys"]),
    ("Power", page!("power.md"), &["Addresses", "Keys", "Desired power", "IPMI", "Your own command"]),
    ("Virtual machines", page!("virtual-machines.md"), &["The vm table", "libvirt"]),
    ("Redfish", page!("redfish.md"), &["The driver", "Keys"]),
    ("Proxmox VE", page!("proxmox.md"), &["Keys"]),
    ("vSphere", page!("vsphere.md"), &["Keys"]),
    ("Ironic", page!("ironic.md"), &["Keys", "Where a cloud is found"]),
    ("[host_leases]", page!("host-leases.md"), &["Keys"]),
    ("The API and webhooks", page!("api.md"), &["Keys", "Webhooks"]),
    ("OpenShift", page!("openshift.md"), &["Keys"]),
    ("OpenShift's other methods", page!("openshift-methods.md"), &["A spoke of a hub", "Installer-provisioned"]),
];

const SEE_ALSO: &str = "# See also\n\n`muster`(1), `muster-check`(1), and the whole manual in `/usr/share/doc/muster`.";

pub(super) fn page() -> String {
    let mut roff = format!(".TH muster.toml 5 \" \" \"{SOURCE}\" \"{MANUAL}\"\n");
    roff += ".SH NAME\nmuster.toml \\- the configuration of muster\n";
    roff += &markdown::to_roff(&format!("## Description\n{}", without_title(page!("configuration.md"))), 2);
    for (title, page, headings) in CHAPTERS {
        let body = match headings {
            [] => without_title(page).to_owned(),
            _ => headings.iter().filter_map(|heading| section(page, heading)).collect(),
        };
        roff += &markdown::to_roff(&format!("# {title}\n{body}"), 1);
    }
    roff + &markdown::to_roff(SEE_ALSO, 1)
}

fn without_title(page: &str) -> &str {
    page.split_once('\n').unwrap_or_default().1
}

fn section(page: &str, heading: &str) -> Option<String> {
    let found = page.split("\n## ").find(|section| section.lines().next() == Some(heading))?;
    Some(format!("\n## {found}\n"))
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeSet, fs, path::Path};

    use super::*;

    #[test]
    fn every_section_that_is_named_exists() {
        for (title, page, headings) in CHAPTERS {
            for heading in *headings {
                assert!(section(page, heading).is_some(), "the page of {title:?} has no section {heading:?}");
            }
        }
    }

    /// The keys of each `Shape` below `dir`, and those of the lists that shapes are made of.
    fn known_keys(dir: &Path) -> BTreeSet<String> {
        let mut keys = BTreeSet::new();
        for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
            if path.ends_with("tests") || path.ends_with("unsupported.rs") {
                continue;
            }
            if path.is_dir() {
                keys.extend(known_keys(&path));
                continue;
            }
            let source = fs::read_to_string(&path).unwrap();
            let mut lists: Vec<&str> = ["keys: &[", "KEYS: &[&str] ="].into();
            let shared = source.split("keys: &[").skip(1).filter_map(|rest| rest.split_once(']'));
            let shared: Vec<String> = shared.map(|(name, _)| format!("const {name}: &[&str] =")).collect();
            lists.extend(shared.iter().map(String::as_str));
            for rest in lists.iter().flat_map(|start| source.split(start).skip(1)) {
                let list = rest.split(';').next().unwrap();
                keys.extend(list.split('"').skip(1).step_by(2).map(str::to_owned));
            }
        }
        keys
    }

    #[test]
    fn every_key_that_is_accepted_is_in_the_page() {
        let keys = known_keys(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/config"));
        for sample in ["http_port", "lease_time", "cname", "kickstart", "lacp_rate", "offer_delay", "post_scripts"] {
            assert!(keys.contains(sample), "the search for keys misses {sample}");
        }
        // Prose does not count: a key is described where it is set as code.
        let page = page().replace("\\-", "-");
        let code = page.split("\\fB").skip(1).filter_map(|rest| rest.split("\\fP").next());
        let words: BTreeSet<&str> =
            code.flat_map(|code| code.split(|it: char| !it.is_alphanumeric() && !"_-".contains(it))).collect();
        let missing: Vec<_> = keys.iter().filter(|key| !words.contains(key.as_str())).collect();
        assert!(missing.is_empty(), "describe {missing:?} in docs/configuration.md, or in a section of CHAPTERS");
    }
}
