//! The daemon and the real sushy-tools.

use std::{fs, process::Command};

use anyhow::Result;
use muster_lab::{CommandExt, Emulated, Namespace, RedfishEmulator, skip_unless_enabled, wait_until};

use crate::{
    power::{
        certificates,
        room::{Powered, serve},
    },
    rig::PATIENCE,
};

fn login() -> String {
    format!("[bmc.all]\nusername = '{}'\npassword = '{}'\n", RedfishEmulator::USERNAME, RedfishEmulator::PASSWORD)
}

fn machine(name: &str, number: u8, address: &str, keys: &str) -> String {
    format!(
        "[machine.{name}]\nmac = '52:54:00:00:00:0{number}'\nbmc = {{ address = '{address}', use = 'all', {keys} }}\n"
    )
}

#[test]
fn an_order_finds_the_system_and_starts_it_from_the_network() -> Result<()> {
    skip_unless_enabled!();
    let (namespace, folder) = (Namespace::new()?, tempfile::tempdir()?);
    let emulator = RedfishEmulator::start(
        &namespace,
        folder.path(),
        8000,
        &Emulated::Fakes { names: &["a"], notify: None },
        None,
    )?;
    fs::write(folder.path().join("kernel"), "")?;
    let a = machine("a", 1, "redfish+http://127.0.0.1:8000", "") + "installer = 'custom'\nimage = 'own'\n";
    let daemon = serve(&namespace, folder.path(), &format!("{}{a}[image.own]\nkernel = 'kernel'\n", login()))?;
    assert_eq!(daemon.power("a status")?, "a off");

    daemon.cli(&["install", "a"])?;
    wait_until("it to be on", PATIENCE, || Ok(emulator.system("a")?["PowerState"] == "On"))?;
    let boot = &emulator.system("a")?["Boot"];
    assert_eq!([&boot["BootSourceOverrideTarget"], &boot["BootSourceOverrideMode"]], ["Pxe", "UEFI"]);

    daemon.power("a off")?;
    assert_eq!(emulator.system("a")?["PowerState"], "Off");
    daemon.change("use = 'all',", "use = 'all', auth = 'session'")?;
    assert!(daemon.refusal("power a status")?.contains("it has no sessions; set auth = \"basic\""));
    Ok(())
}

#[test]
fn tls_is_verified_unless_told_otherwise_and_a_wrong_password_is_sent_once() -> Result<()> {
    skip_unless_enabled!();
    let (namespace, folder) = (Namespace::new()?, tempfile::tempdir()?);
    let (certificate, key) = certificates::make(folder.path())?;
    let shown =
        Command::new("openssl").args("x509 -noout -fingerprint -sha256 -in".split(' ')).arg(&certificate).checked()?;
    let (pinned, other) = (format!("fingerprint = '{}'", shown.trim()), format!("fingerprint = '{}'", "0".repeat(64)));
    let machines = [
        ("signed", "ca_file = 'ca.crt'"),
        ("pinned", &pinned),
        ("any", "verify_tls = false"),
        ("unknown", ""),
        ("other", &other),
        ("wrong", "verify_tls = false, password = 'not-this-one'"),
    ];
    let systems = Emulated::Fakes { names: &machines.map(|(name, _)| name), notify: None };
    let emulator = RedfishEmulator::start(&namespace, folder.path(), 8443, &systems, Some((&certificate, &key)))?;
    let tables =
        machines.iter().zip(1..).map(|((name, keys), number)| machine(name, number, &emulator.address(name), keys));
    let daemon = serve(
        &namespace,
        folder.path(),
        &format!("[power]\ninterval = '1s'\n{}{}", login(), String::from_iter(tables)),
    )?;

    assert_eq!(daemon.power("any pinned signed status")?, "any off\npinned off\nsigned off");
    let digits = shown.trim().rsplit('=').next().unwrap().replace(':', "").to_lowercase();
    for name in ["unknown", "other"] {
        let said = daemon.refusal(&format!("power {name} status"))?;
        assert!(said.contains("not trusted") && said.contains(&digits), "{said}");
        assert!(!emulator.log()?.contains(&format!("Systems/{name}")));
    }

    daemon.change("[machine.wrong]\n", "[machine.wrong]\npower = 'on'\n")?;
    daemon.change("[machine.signed]\n", "[machine.signed]\npower = 'on'\n")?;
    wait_until("it to be on", PATIENCE, || Ok(emulator.system("signed")?["PowerState"] == "On"))?;
    let looks = || Ok::<_, anyhow::Error>(emulator.log()?.matches("GET /redfish/v1/Systems/signed").count());
    let before = looks()?;
    wait_until("three more looks", PATIENCE, || Ok(looks()? >= before + 3))?;
    assert_eq!(emulator.log()?.matches("\" 401 ").count(), 1);
    assert!(!daemon.log()?.contains("not-this-one"));

    daemon.change("127.0.0.1:8443/redfish/v1/Systems/any", "localhost:8443")?;
    assert!(daemon.refusal("power any status")?.contains("it has several systems"));
    Ok(())
}
