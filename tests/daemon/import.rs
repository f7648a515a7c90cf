//! `muster machine import` and `rename`.

use std::fs;

use anyhow::Result;
use muster_lab::{CommandExt, skip_unless_enabled};
use serde_json::{Value, json};

use crate::{
    power::room::Powered,
    rig::{Host, Rig},
};

const PROFILE: &str = "[profile.own]\ninstaller = 'custom'\nimage = 'own'\n";
const SHEET: &str = "Hostname;MAC address;IP;Profile;Installed;Owner\n\
    old;52-54-00-00-00-03;192.168.25.13;own;yes;Müller\n\
    new;5254.0000.0004;192.168.25.14;own;;\n\
    node;52:54:00:00:00:02;;;;\n";

fn everything(rig: &Rig) -> Result<(Value, String, usize)> {
    let files = fs::read_dir(rig.path("state/machines.d")).map_or(0, Iterator::count);
    Ok((rig.json(&["machine", "list"])?, rig.daemon.cli(&["events", "--json"])?, files))
}

#[test]
fn a_sheet_is_tried_then_taken_and_a_repeat_changes_nothing() -> Result<()> {
    skip_unless_enabled!();
    let mut rig = Rig::with(PROFILE)?;
    let (sheet, before) = (rig.write("lab.csv", SHEET)?, everything(&rig)?);
    let tried = rig.json(&["machine", "import", &sheet, "--dry-run"])?;
    assert_eq!(everything(&rig)?, before);
    assert!(tried["notes"].to_string().contains("not read: Owner"), "{tried}");

    let utf16: Vec<u8> =
        format!("\u{feff}{}", SHEET.replace(';', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1: Vec<u8> = SHEET.chars().map(|c| c as u8).collect();
    for bytes in [utf16, latin1] {
        assert_eq!(rig.json(&["machine", "import", &rig.write("other.csv", bytes)?, "--dry-run"])?, tried);
    }
    let taken = rig.json(&["machine", "import", &sheet])?;
    assert_eq!(taken["machines"], tried["machines"]);
    assert_eq!([0, 1, 2].map(|row| taken["machines"][row]["added"].clone()), [true, true, false]);

    rig.restart()?;
    let after = everything(&rig)?;
    let again = rig.daemon.command(&["machine", "import", "-"]).stdin(fs::File::open(&sheet)?).checked()?;
    assert!(again.ends_with("added 0 machines; declared already: 3; marked as installed: 0\n"), "{again}");
    assert_eq!(everything(&rig)?, after);

    let (old, new) = (Host::new(&rig.controller, "old", 3)?, Host::new(&rig.controller, "new", 4)?);
    assert!(old.boots_its_disk()? && rig.daemon.state("old")? == "installed");
    assert!(rig.refusal(&["install", "old"])?.contains("--wipe"));
    new.netboot()?;

    let exported = rig.write("exported.csv", rig.daemon.cli(&["machine", "export", "own"])?)?;
    rig.daemon.cli(&["machine", "import", &exported, "--installed"])?;
    assert!(rig.own.boots_its_disk()?, "an exported sheet does not overrule the flag");

    rig.daemon.cli(&["machine", "remove", "new"])?;
    rig.restart()?;
    assert!(rig.refusal(&["machine", "show", "new"])?.contains("no machine"));
    assert_eq!(rig.daemon.state("old")?, "installed");
    Ok(())
}

#[test]
fn one_bad_row_keeps_all_out_and_every_bad_row_is_named() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::with(PROFILE)?;
    let before = everything(&rig)?;
    let refusal = |rows: &str| {
        let sheet =
            rig.write("lab.csv", format!("name,mac,ip,profile\ngood,52:54:00:00:00:10,192.168.25.20,own\n{rows}"))?;
        rig.refusal(&["machine", "import", &sheet, "--installed"])
    };
    let said = refusal(
        "a,52:54:00:00:00:10\nb,52:54:00:00:00:11,192.168.25.12\ngood,52:54:00:00:00:12\n\
         node,52:54:00:00:00:02,192.168.25.99\nc,52:54:00:00:00:13,,owm\nd,nonsense\n",
    )?;
    for part in [
        "row 3: the MAC 52:54:00:00:00:10 is also that of good in row 2",
        "row 4: the address 192.168.25.12 is also that of node",
        "row 5: the name good is in row 2 too",
        "has the address 192.168.25.12",
        "row 7: unknown profile",
        "row 8: \"nonsense\" is not a MAC",
    ] {
        assert!(said.contains(part), "{part} is not in {said}");
    }
    let far = rig.write("far.csv", "name,mac,ip\nfar,52:54:00:00:00:11,10.9.9.9")?;
    assert!(
        rig.json(&["machine", "import", &far, "--dry-run"])?["notes"]
            .to_string()
            .contains("row 2: 10.9.9.9 lies in none")
    );
    assert!(rig.refusal(&["machine", "import", &rig.write("lab.xlsx", b"PK\x03\x04\0")?])?.contains("as CSV"));

    // A folder that cannot be made stands for a disk that cannot be written.
    fs::write(rig.path("state/machines.d"), "")?;
    assert!(refusal("")?.contains("cannot change"));
    fs::remove_file(rig.path("state/machines.d"))?;
    assert_eq!((rig.json(&["machine", "list"])?, 0), (before.0, before.2));
    rig.daemon.cli(&["machine", "import", &rig.path("lab.csv").to_string_lossy()])?;
    assert_eq!(rig.daemon.state("good")?, "pending", "the mark went with the import that failed");
    Ok(())
}

#[test]
fn a_machine_without_an_address_is_never_looked_for_on_the_controller() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::new()?;
    rig.daemon.cli(&["machine", "import", "--installed", &rig.write("hosts", "dhcp-host=52:54:00:00:00:09,far")?])?;
    assert!(rig.refusal(&["ssh", "far", "true"])?.contains("no address of far is known"));
    assert!(rig.refusal(&["resume", "far", "--from", "setup"])?.contains("no address of far"));
    Ok(())
}

#[test]
fn a_renamed_machine_keeps_its_state_and_its_story_in_either_kind_of_file() -> Result<()> {
    skip_unless_enabled!();
    let mut rig = Rig::with(&format!("# the last\n{PROFILE}"))?;
    rig.daemon.cli(&["machine", "import", "--installed", &rig.write("lab.csv", SHEET)?])?;
    let config = fs::read_to_string(rig.path("muster.toml"))?;
    for (old, new) in [("old", "older"), ("node", "worker")] {
        let (mut before, events) = (rig.daemon.machine(old)?, rig.events(old)?.len());
        rig.daemon.cli(&["machine", "rename", old, new])?;
        rig.restart()?;
        assert_eq!(before["state"], "installed");
        before["name"] = json!(new);
        assert_eq!(rig.daemon.machine(new)?, before);
        assert_eq!((rig.events(new)?.len(), &rig.events(new)?[0]["machine"]), (events, &json!(new)));
        assert!(rig.refusal(&["machine", "show", old])?.contains("no machine"));
    }
    assert_eq!(fs::read_to_string(rig.path("muster.toml"))?, config.replace("machine.node", "machine.worker"));
    rig.daemon.cli(&["machine", "add", "old", "--mac", "52:54:00:00:00:30"])?;
    assert_eq!(rig.daemon.state("old")?, "pending");

    assert!(rig.refusal(&["machine", "rename", "own", "older"])?.contains("that of older"));
    rig.edit("[image.own]", "[image.own]\nnonsense = 1")?;
    assert!(rig.refusal(&["machine", "rename", "own", "mine"])?.contains("nonsense"));
    rig.edit("\nnonsense = 1", "")?;
    rig.daemon.change("[machine.worker]", "[machine.worker]\nbmc.address = 'command:/bin/true'")?;
    assert!(rig.refusal(&["machine", "rename", "worker", "web"])?.contains("give that a `name`"));
    rig.daemon.change("bmc.address", "bmc.name = 'worker'\nbmc.address")?;
    rig.daemon.cli(&["machine", "rename", "worker", "web"])?;
    rig.own.netboot()?;
    assert!(rig.refusal(&["machine", "rename", "own", "mine"])?.contains("has not ended"));
    assert!(fs::read_to_string(rig.path("muster.toml"))?.contains("[machine.own]"));
    Ok(())
}
