//! The choice of loaders. What real servers make of the lines is tested in namespaces.

use muster_core::firmware::Loader;

use super::{rules::Gap, *};
use crate::config;

const NODE: &str = "[machine.node]\nmac = '52:54:00:00:00:01'\ninstaller = 'custom'\nimage = 'own'\n";

fn rules(settings: &str, present: &[&str]) -> Rules {
    let dir = tempfile::tempdir().unwrap();
    let common = "[server]\nstate_dir = 'state'\n[image.own]\nkernel = 'k'\ninitrd = ['k']\n\
                  [network.lab]\ninterface = 'eth1'\ndhcp = 'off'\n";
    std::fs::write(dir.path().join("k"), "k").unwrap();
    std::fs::write(dir.path().join("muster.toml"), format!("{common}{settings}")).unwrap();
    let config = config::load(&dir.path().join("muster.toml")).unwrap();
    let present = present.iter().map(|name| loader(name)).collect();
    Rules::new(&config, config.networks.values().next().unwrap(), [10, 0, 0, 1].into(), &present)
}

fn loader(name: &str) -> Loader {
    Loader::from_file_name(name).unwrap()
}

fn first_files(rules: &Rules) -> Vec<&str> {
    rules.groups[0].answers.iter().map(|answer| answer.file.as_str()).collect()
}

#[test]
fn the_first_ipxe_build_that_is_there_is_named_and_a_platform_without_one_is_a_gap() {
    let rules = rules("", &["snp.efi", "ipxe.efi", "ipxe-arm64.efi"]);
    assert_eq!(first_files(&rules)[..2], ["snp.efi", "ipxe-arm64.efi"]);
    assert_eq!(rules.gaps, [Gap { machine: None, missing: Loader::BiosUndi }]);
}

#[test]
fn without_tftp_only_http_boot_gets_a_loader() {
    let rules = rules("services = ['http']\n", &["undionly.kpxe", "snponly.efi"]);
    assert_eq!(first_files(&rules), ["http://10.0.0.1:8888/_/ipxe/snponly.efi"]);
}

#[test]
fn a_shim_is_named_only_with_its_second_stage_which_the_profile_may_bring() {
    let without = rules(&format!("{NODE}loader = 'grub'\n"), &["shimx64.efi"]);
    assert_eq!(first_files(&without), [""; 0]);
    assert_eq!(without.gaps[0], Gap { machine: "node".parse().ok(), missing: loader("grubx64.efi") });

    let with = rules(&format!("{NODE}loader = 'grub'\ngrub = 'k'\n"), &["shimx64.efi"]);
    assert_eq!(first_files(&with)[0], "node/shimx64.efi");
    assert!(with.gaps.iter().all(|gap| gap.machine.is_none()));
}

#[test]
fn a_thousand_machines_with_loaders_of_their_own_are_rendered() {
    let machine = |number: u16| {
        let declared = NODE.replace("node", &format!("node{number}"));
        declared.replace("52:54:00:00:00:01", &format!("52540000{number:04x}")) + "loader = 'grub'\n"
    };
    let all: Vec<_> = Loader::all().map(Loader::file_name).collect();
    let rules = rules(&(0..1000).map(machine).collect::<String>(), &all);
    for lines in [rules.for_dnsmasq().unwrap(), rules.for_isc().unwrap(), rules.for_kea()] {
        assert!(lines.contains("node999/shimaa64.efi"));
    }
}
