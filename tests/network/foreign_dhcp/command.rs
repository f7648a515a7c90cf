//! How `muster dhcp-config` finds its network and address, and what it says when it cannot.

use std::process::Output;

use anyhow::Result;
use muster_lab::skip_unless_enabled;

use crate::site::{LAB, Site};

const OFF: &str = "[network.lab]\ninterface = 'lab0'\ndhcp = 'off'\n";
const RELAYED: &str = "[network.rack]\nsubnet = '10.0.2.0/24'\ndhcp = 'off'\n";

pub fn run(site: &Site, arguments: &[&str]) -> Result<Output> {
    let mut command = site.namespace.command(env!("CARGO_BIN_EXE_muster"));
    Ok(command.arg("--config").arg(site.path("muster.toml")).arg("dhcp-config").args(arguments).output()?)
}

#[test]
fn a_given_address_needs_no_interface_and_a_missing_loader_is_told_apart_from_the_lines() -> Result<()> {
    skip_unless_enabled!();
    let node = "[machine.node]\nmac = '52:54:00:00:00:01'\nprofile = 'own'\nloader = 'signed-ipxe'\n";
    let site = Site::new(&format!("{OFF}{RELAYED}{node}"))?;
    let output = run(&site, &["dnsmasq", "--network", "rack", "--address", "10.0.7.7"])?;
    let (lines, said) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
    assert!(output.status.success(), "{said}");
    assert!(lines.contains("http://10.0.7.7:8888/_/boot.ipxe") && !lines.contains("ipxe-shim"), "{lines}");
    assert!(said.contains("ipxe-shimx64.efi is missing, so node on UEFI gets no boot file"), "{said}");
    assert!(!site.path("state").exists());
    Ok(())
}

#[test]
fn each_refusal_names_its_cause_and_its_mend() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new("")?;
    site.namespace.ip("link add bare0 type bridge")?;
    for (config, arguments, status, cause, mend) in [
        (LAB.to_owned(), "", 1, "no network has dhcp = \"off\"", "set that"),
        (LAB.to_owned(), "--network lab", 1, "muster itself names the boot files", "set dhcp = \"off\""),
        (OFF.to_owned(), "--network lob", 1, "no network lob", "one of: lab"),
        (format!("{OFF}{RELAYED}"), "", 1, "several networks", "--network one of: lab, rack"),
        (RELAYED.to_owned(), "", 1, "rack has no interface", "--address"),
        (OFF.replace("lab0", "gone0"), "", 1, "does not exist", "--address"),
        (OFF.replace("lab0", "bare0"), "", 1, "bare0 has no IPv4 address", "--address"),
        (format!("{OFF}services = ['tftp']\n"), "", 1, "without HTTP", "add \"http\""),
        (OFF.to_owned(), "--address 0.0.0.0", 2, "invalid value", "one of muster's IPv4 addresses"),
    ] {
        site.configure(&config)?;
        let output = run(&site, &["kea"].into_iter().chain(arguments.split_whitespace()).collect::<Vec<_>>())?;
        let said = String::from_utf8(output.stderr)?;
        assert_eq!((output.status.code(), output.stdout), (Some(status), vec![]), "{said}");
        assert!(said.contains(cause) && said.contains(mend), "{said}");
    }
    Ok(())
}
