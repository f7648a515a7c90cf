//! What a valid configuration is read as.

use std::time::Duration;

use muster_core::{disk::DiskHint, lifecycle::Timeouts};

use super::{Folder, KEY, machine, profile, utf16};
use crate::config::{DhcpMode, ImageFiles, Installer, Role, Source};

const MACHINE: &str = "[machine.m]\nmac = '525400000002'";

#[test]
fn defaults() {
    let config = Folder::lab_and("").load().unwrap();
    assert_eq!((config.server.http_port, config.server.socket.to_str()), (8888, Some("/run/muster/api.sock")));
    let lab = config.networks.values().next().unwrap();
    assert_eq!((lab.dhcp, lab.lease_time, lab.services.tftp), (DhcpMode::Server, Duration::from_hours(12), true));
    let node = profile(&config, "first");
    assert_eq!((node.protected, node.http_order_after), (false, Some(Duration::from_mins(2))));
    assert_eq!(machine(&config, "first").membership.as_ref().unwrap().role, Role::Worker);
}

#[test]
fn a_path_starts_at_the_file_that_holds_it() {
    let folder = Folder::lab_and("[image.z]\ndisk_image = './z.raw'");
    let config = folder.load().unwrap();
    for (image, path) in [("debian", "images/debian.raw"), ("z", "conf.d/z.raw")] {
        let ImageFiles::Disk { source, .. } = &config.images[&image.parse().unwrap()].files else { panic!() };
        assert_eq!(*source, Source::Path(folder.path(path)));
    }
}

#[test]
fn a_tilde_is_the_home_folder() {
    let loaded = Folder::lab_and("server.ipxe_dirs = '~/ipxe'").load();
    let expected = std::env::home_dir().map(|home| vec![home.join("ipxe")]);
    assert_eq!(loaded.ok().map(|config| config.server.ipxe_dirs), expected);
}

#[test]
fn a_machine_overrides_its_profile_and_timeouts_merge() {
    let overrides =
        "kernel_args = ['a b', 'ds=nocloud;s=x']\ntimeouts.boot = '1m'\nhttp_order_after = false\ndisk.wwn = 'w'";
    let config = Folder::lab_and(format!("{MACHINE}\nprofile = 'node'\n{overrides}")).load().unwrap();
    let own = profile(&config, "m");
    assert_eq!(own.name.as_ref().unwrap().as_str(), "node");
    assert_eq!(own.kernel_args, ["a", "b", "ds=nocloud;s=x"]);
    assert_eq!(
        own.timeouts,
        Timeouts { boot: Duration::from_mins(1), join: Duration::from_hours(1), ..Timeouts::default() }
    );
    assert_eq!((own.http_order_after, &own.disk), (None, &Some(DiskHint::wwn("w"))));
    assert_eq!(profile(&config, "first").kernel_args, ["quiet"]);
}

#[test]
fn a_machine_needs_no_profile() {
    let config = Folder::lab_and(format!("{MACHINE}\ninstaller = 'custom'\nimage = 'rescue'")).load().unwrap();
    assert_eq!((profile(&config, "m").installer, &profile(&config, "m").name), (Installer::Custom, &None));
    let config = Folder::lab_and(format!("{MACHINE}\ndisk = '/dev/sda'\nprotected = true")).load().unwrap();
    assert!(machine(&config, "m").profile.is_none());
}

#[test]
fn the_default_route_is_for_all_cards_unless_one_claims_it() {
    for (wish, expected) in
        [("", [true, true]), (", default_route = true", [false, true]), (", default_route = false", [true, false])]
    {
        let text = format!("[machine.m]\nnics = [{{ mac = '525400000002' }}, {{ mac = '525400000003'{wish} }}]");
        let config = Folder::lab_and(text).load().unwrap();
        assert_eq!(Vec::from_iter(machine(&config, "m").nics.iter().map(|nic| nic.default_route)), expected);
    }
}

#[test]
fn what_only_the_interface_can_tell_is_left_open() {
    Folder::lab_and(format!("[network.n]\ninterface = 'eth2'\n{MACHINE}\nip = '172.16.0.9'")).load().unwrap();
}

#[test]
fn two_subnets_may_share_an_interface() {
    Folder::lab_and("[network.n]\ninterface = 'eth1'\nsubnet = '10.1.0.0/24'").load().unwrap();
}

#[test]
fn keys_come_inline_and_from_files() {
    let security_key = "sk-ssh-ed25519@openssh.com \
        AAAAGnNrLXNzaC1lZDI1NTE5QG9wZW5zc2guY29tAAAAIEcyPhcOrCaj6sGullsTg6hDMQxhYmG29EqyPfmE58bsAAAABHNzaDo= token";
    let file = format!("# the team\r\n{}\r\n\r\n  {security_key}\r\n", KEY.replace(' ', "\t"));
    let folder = Folder::lab_and(format!("{MACHINE}\nprofile = 'node'\nssh_keys = ['ssh-keys/our team', '{KEY}']"));
    for contents in [format!("\u{feff}{file}").into_bytes(), utf16(&file, u16::to_le_bytes)] {
        let config = folder.write("conf.d/ssh-keys/our team", contents).load().unwrap();
        let keys = profile(&config, "m").ssh_keys.iter().map(|key| key.to_openssh().unwrap());
        assert_eq!(Vec::from_iter(keys), [KEY, security_key, KEY]);
    }
}

#[test]
fn a_duration_that_overflows_by_its_fraction_is_refused() {
    Folder::lab_and(format!("[dns]\nttl = '{}s 1000ms'", u64::MAX)).refused(1, &["is not a duration"]);
}
