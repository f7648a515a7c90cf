//! `muster machine export`.

use std::{fs, process::Stdio};

use anyhow::Result;
use muster_lab::{CommandExt, artefacts::PythonPackages, skip_unless_enabled};
use serde_json::{Value, json};

use crate::rig::Rig;

const SHARED: &str = "[profile.'web-1']\ninstaller = 'custom'\nimage = 'own'\n";
const SHEET: &str =
    "name,mac,ip,mac2,profile,installed\n007,52:54:00:00:00:03,192.168.25.13,52:54:00:00:00:04,web-1,yes\n";

fn rig() -> Result<Rig> {
    let rig = Rig::with(&format!(
        "bmc = {{ address = 'ipmi://192.168.25.200', username = 'a', password = 'hunter2' }}\n{SHARED}"
    ))?;
    rig.daemon.cli(&["machine", "import", &rig.write("lab.csv", SHEET)?])?;
    Ok(rig)
}

#[test]
fn no_cell_is_a_formula_or_a_number_and_another_muster_reads_the_sheet() -> Result<()> {
    skip_unless_enabled!();
    let rig = rig()?;
    let facts = json!({"vendor": "=HYPERLINK(\"x\")", "product": "\t@SUM(1);=2\n=3", "serial": "0012"});
    rig.node.post(&rig.node.netboot()?, &json!({"stage": "ssh-ready", "boot_id": "b", "facts": facts}))?;
    let sheet = rig.daemon.cli(&["machine", "export"])?;
    assert!(sheet.contains("\n'007,52:54:00:00:00:03,192.168.25.13,52:54:00:00:00:04,,web-1,,,,yes,"), "{sheet}");
    assert!(sheet.contains(r#","'=HYPERLINK(""x"")",'@SUM(1);'=2\n=3,'0012"#), "{sheet}");

    let other = Rig::with(SHARED)?;
    other.daemon.cli(&["machine", "import", &other.write("lab.csv", &sheet)?])?;
    let of_007 = |rig: &Rig| rig.daemon.cli(&["machine", "export", "007"]);
    assert_eq!(of_007(&other)?, of_007(&rig)?);
    Ok(())
}

#[test]
fn the_toml_takes_the_place_of_machines_d_and_has_no_password() -> Result<()> {
    skip_unless_enabled!();
    let rig = rig()?;
    let all = rig.daemon.cli(&["machine", "export", "--format", "toml"])?;
    assert!(!all.contains("hunter2") && all.contains("# `password` is left out"), "{all}");
    assert_eq!(
        json!(all.parse::<toml::Table>()?)["machine"]["node"]["bmc"],
        json!({"address": "ipmi://192.168.25.200", "username": "a"})
    );

    let before = rig.daemon.machine("007")?;
    let added = rig.daemon.cli(&["machine", "export", "--format", "toml", "--added"])?;
    fs::create_dir(rig.path("conf.d"))?;
    rig.write("conf.d/machines.toml", added)?;
    fs::remove_dir_all(rig.path("state/machines.d"))?;
    rig.daemon.cli(&["reload"])?;
    assert_eq!(rig.daemon.machine("007")?, before);
    Ok(())
}

#[test]
fn ansible_reads_the_inventory() -> Result<()> {
    skip_unless_enabled!();
    let (rig, ansible) = (rig()?, PythonPackages::ansible()?);
    let file = rig.write("inventory.ini", rig.daemon.cli(&["machine", "export", "--format", "ansible"])?)?;
    let mut command = ansible.program(&rig.controller, "ansible-inventory");
    command.args(["--list", "-i", &file]).env("ANSIBLE_HOME", rig.path("ansible")).env("LC_ALL", "C.UTF-8");
    let read: Value = serde_json::from_str(&command.stdin(Stdio::null()).checked()?)?;
    assert_eq!(read["muster"]["hosts"], json!(["007", "node", "own"]));
    assert_eq!([&read["profile_web_1"]["hosts"], &read["state_installed"]["hosts"]], [&json!(["007"]); 2]);
    assert_eq!(
        read["_meta"]["hostvars"]["007"],
        json!({"ansible_host": "192.168.25.13", "muster_mac": "52:54:00:00:00:03"})
    );
    Ok(())
}
