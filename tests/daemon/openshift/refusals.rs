//! What stops `cluster create` before anything is touched, and what needs no running cluster.

use std::fs;

use anyhow::{Context, Result};
use data_encoding::BASE64;
use muster_lab::skip_unless_enabled;
use serde_json::{Value, json};

use super::site::{Site, assert_has, control_planes, machine};
use crate::power::room::Powered;

const KEYS: &str = "api_vip = '192.168.25.2'\nbootstrap = 'boot'\n";

pub fn site(keys: &str) -> Result<Site> {
    Site::new(&format!("{KEYS}{keys}\n{}{}", control_planes(3, ""), machine("boot", 5, "", "")))
}

#[test]
fn each_obstacle_is_named_and_nothing_is_ordered() -> Result<()> {
    skip_unless_enabled!();
    let site = site("")?;
    let small = "[machine.cp1]\nbmc.address = 'qemu:///system'\nvm = { bridges = ['a'], memory = '8GiB' }";
    let lone_worker = machine("w1", 4, "worker", "") + "[machine.boot]";
    for (old, new, said) in [
        ("[machine.boot]", lone_worker.as_str(), &["two routers need two workers"][..]),
        ("bootstrap = 'boot'", "# none", &["no `bootstrap`"]),
        ("bootstrap = 'boot'", "bootstrap = 'boot'\npod_subnet = '10.128.0.0/22'", &["room for 2 nodes"]),
        ("bootstrap = 'boot'", "bootstrap = 'boot'\ninstall_dir = 'nowhere'", &["has no bootstrap.ign"]),
        ("ssh_keys =", "# ssh_keys =", &["no `ssh_keys`"]),
        ("pull-secret.json", "extra.yaml", &["is not JSON at line 1"]),
        ("ip = '192.168.25.12'", "# no address", &["cp2 has no reserved address"]),
        ("[machine.cp1]", small, &["cp1 has 2 CPUs, and needs 4", "8 GB of memory", "34 GB on its install disk"]),
        ("[machine.cp1]", "[machine.cp1]\nprotected = true", &["cp1 is protected"]),
        (
            "[machine.cp1]",
            "[machine.cp1]\nbmc.address = 'command:/bin/false'",
            &["cp1 would not be installed: its BMC fails"],
        ),
        ("kind = \"openshift\"", "kind = 'openshift'\nversion = '4.2'", &["is of version 4.20.3"]),
        ("network = \"lab\"", "openshift_install = 'bin/none'", &["cannot run", "bin/none"]),
        ("bootstrap = 'boot'", "method = 'agent'", &["writes to any disk", "--wipe"]),
    ] {
        site.daemon.change(old, new)?;
        assert_has(&site.daemon.refusal("cluster create ocp")?, said);
        site.daemon.change(new, old)?;
    }
    fs::rename(site.path("web/first-rootfs"), site.path("rootfs"))?;
    assert_has(&site.daemon.refusal("cluster create ocp")?, &["first-rootfs"]);
    fs::rename(site.path("rootfs"), site.path("web/first-rootfs"))?;
    assert_has(
        &site.cli("cluster create ocp --dry-run")?,
        &["three nodes can be made", "hardware of boot, cp1, cp2, cp3 is not known"],
    );
    site.wait_for("pending")?;
    assert!(!site.cli("events")?.contains("ordered"));
    let mut left = site.path("state/openshift/ocp").read_dir().into_iter().flatten().flatten();
    assert!(left.all(|entry| entry.file_name() == "cache"));
    assert_has(&site.cli("explain cp1")?, &["would send it to its disk", "muster cluster create ocp"]);

    site.write("state/openshift/ocp/cache/download", "")?;
    site.daemon.change("bootstrap = 'boot'", "")?;
    for command in ["check", "doctor"] {
        let output = site.daemon.command(&[command]).output()?;
        assert_has(&String::from_utf8([output.stdout, output.stderr].concat())?, &["no `bootstrap`"]);
    }
    site.keeps_secrets(&[])
}

#[test]
fn a_clone_is_pointed_to_its_ignition() -> Result<()> {
    skip_unless_enabled!();
    let mut site = site("")?;
    let (boot, stranger) = (site.host("boot", 5)?, site.host("cp1", 1)?);
    assert_has(&site.daemon.refusal("render boot guestinfo")?, &["muster cluster create ocp"]);
    site.cli("cluster create ocp")?;
    site.wait_for_machine("boot", "ordered to install")?;
    let properties = site.cli("render boot guestinfo")?;
    assert_has(
        &properties,
        &["network-kargs=ip=192.168.25.15::192.168.25.1:255.255.255.0:boot::none nameserver=192.168.25.1\n"],
    );
    let data =
        properties.lines().find_map(|line| line.strip_prefix("guestinfo.ignition.config.data=")).context("no data")?;
    let pointer: Value = serde_json::from_slice(&BASE64.decode(data.as_bytes())?)?;
    let path = pointer["ignition"]["config"]["merge"][0]["source"]
        .as_str()
        .unwrap()
        .trim_start_matches("http://192.168.25.1:8888");

    assert_eq!([stranger.get(path)?.status, boot.get(&format!("{path}x"))?.status], [403, 403]);
    let (served, aside) = (site.path("state/openshift/ocp/bootstrap.ign"), site.path("aside"));
    fs::rename(&served, &aside)?;
    assert_eq!(boot.get(path)?.status, 503);
    assert_eq!(site.daemon.machine("boot")?["state"], json!("pending"));
    fs::rename(&aside, &served)?;
    let config = boot.get(path)?.body;
    assert_eq!(boot.get(path)?.body, config);
    let installed = site.daemon.machine("boot")?;
    assert_eq!(installed["state"], json!("rebooting"));
    assert_has(&config, &[installed["install"]["id"].as_str().unwrap(), "/etc/hostname", "\"merge\""]);

    site.daemon.kill()?;
    assert_has(&site.cli("render cp1 guestinfo")?, &["cp1::none nameserver=SERVER"]);
    Ok(())
}
