//! The vSphere driver, against govmomi's simulator.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use muster_lab::{Daemon, Namespace, Simulator, skip_unless_enabled, wait_until};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::room::{self, Powered};
use crate::rig::PATIENCE;

const MAC: &str = "52:54:00:00:00:0a";
const N1: &str = "[machine.n1]\nmac = '52:54:00:00:00:0a'\nbmc = 'vc'\n";
const VM: &str = "vm = { bridges = ['VM Network'] }\n";

struct Site {
    muster: Daemon,
    vsphere: Simulator,
    _folder: TempDir,
}

impl Site {
    fn new(model: &str, machines: &str) -> Result<Self> {
        let (namespace, folder) = (Namespace::new()?, tempfile::tempdir()?);
        let vsphere = Simulator::vsphere(&namespace, model)?;
        let tables = format!(
            "[power]\nstagger = '0s'\n[bmc.vc]\naddress = 'vsphere://127.0.0.1'\nusername = 'muster'\n\
             password = '{}'\nca_file = '{}'\n{machines}",
            Simulator::PASSWORD,
            vsphere.certificate().display()
        );
        Ok(Self { muster: room::serve(&namespace, folder.path(), &tables)?, vsphere, _folder: folder })
    }

    fn vm(&self, words: &str) -> Result<String> {
        self.muster.cli(&Vec::from_iter(["vm"].into_iter().chain(words.split(' '))))
    }

    #[track_caller]
    fn assert_refused(&self, words: &str, cause: &str) {
        let said = self.muster.refusal(words).unwrap();
        assert!(said.contains(cause), "{said}");
    }

    fn held(&self, part: &str) -> Result<Value> {
        Ok(self.vsphere.ask("state")?[part].take())
    }

    /// That field of each VM, in the order of their paths.
    fn each(&self, field: &str) -> Result<Value> {
        Ok(self.held("vms")?.as_array().context("no VMs")?.iter().map(|vm| vm[field].clone()).collect())
    }

    fn calls(&self, method: &str) -> Result<usize> {
        Ok(self.held("calls")?.as_array().context("no calls")?.iter().filter(|call| *call == method).count())
    }

    fn wait_for_no_session(&self) -> Result<()> {
        wait_until("every session to end", PATIENCE, || Ok(self.held("sessions")? == 0))
    }
}

#[test]
fn of_all_with_its_name_the_vm_with_its_card_is_switched() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new("vcenter", N1)?;
    site.vsphere.ask(&format!("add n1 {MAC}"))?;
    site.vsphere.ask("template n1")?;
    site.assert_refused("power n1 status", "shows no VM n1");
    site.vsphere.ask("add n1 52:54:00:00:00:0b")?;
    site.assert_refused("power n1 on", "none of the machine's MACs");
    site.vsphere.ask(&format!("add n1 {MAC}"))?;
    site.vsphere.ask("fail PowerOnVM_Task TaskInProgress")?;
    assert_eq!(site.muster.power("n1 on --netboot")?, "n1 on");
    assert_eq!(site.each("power")?, json!(["poweredOff", "poweredOff", "poweredOn"]));
    assert_eq!(site.each("boot")?, json!([[], [], [MAC]]));

    site.vsphere.ask("fail ShutdownGuest ToolsUnavailable")?;
    site.assert_refused("power n1 shutdown", "open-vm-tools");
    site.muster.power("n1 shutdown")?;
    assert_eq!(site.each("power")?[2], "poweredOff");
    site.muster.power("n1 on")?;
    site.vsphere.ask("fail PowerOffVM_Task NoPermission")?;
    site.assert_refused("power n1 off", "lacks the privilege");
    assert_eq!(site.muster.power("n1 off")?, "n1 off");
    assert_eq!(site.each("power")?[2], "poweredOff");
    site.wait_for_no_session()
}

#[test]
fn a_wrong_password_is_sent_once() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new("vcenter", &N1.replace("'vc'", "{ use = 'vc', password = 'wrong' }"))?;
    site.assert_refused("power n1 on", "password");
    site.assert_refused("power n1 status", "password");
    assert_eq!(site.calls("Login")?, 1);
    Ok(())
}

#[test]
fn a_clusters_vms_are_made_in_its_folder_and_removed_with_their_disks() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(
        "vcenter",
        "[cluster.prod]\nkind = 'kubeadm'\nversion = '1.34'\n\
         [machine.n1]\nnics = [{ mac = '52:54:00:00:00:0a' }, { mac = '52:54:00:00:00:0b' }]\nbmc = 'vc'\n\
         cluster = 'prod'\nrole = 'control-plane'\n\
         vm = { cores = 3, memory = '3GiB', disk = '2GiB', bridges = ['VM Network', { name = 'Tagged', vlan = 25 }] }\n\
         [machine.n2]\nmac = '52:54:00:00:00:0c'\nbmc = 'vc'\ncluster = 'prod'\nrole = 'worker'\n\
         vm = { bridges = ['DC0_DVPG0'], firmware = 'bios' }\n",
    )?;
    let stale = Path::new(site.held("datastores")?["LocalDS_0"].as_str().context("no datastore")?).join("n1/n1.vmdk");
    fs::create_dir(stale.with_file_name(""))?;
    fs::write(&stale, "an earlier system")?;
    site.vsphere.ask("maintain DC0_C0_H0")?;
    site.vm("create n1 n2")?;
    site.vm("create n1 n2")?;
    assert_eq!(site.each("path")?, json!(["/DC0/vm/prod/n1", "/DC0/vm/prod/n2"]));
    assert_eq!(site.each("firmware")?, json!(["efi", "bios"]));
    let expected = json!({
        "path": "/DC0/vm/prod/n1", "power": "poweredOff", "host": "DC0_C0_H1", "pool": "Resources", "cores": 3,
        "memory": 3072, "firmware": "efi", "notes": "Made by muster for the machine n1.",
        "extra": {"disk.EnableUUID": "TRUE", "govcsim": "TRUE"},
        "cards": ["manual 52:54:00:00:00:0a VM Network", "manual 52:54:00:00:00:0b Tagged"],
        "disks": ["[LocalDS_0] n1 (0)/n1.vmdk 2097152"], "boot": [MAC, "52:54:00:00:00:0b", "disk"],
    });
    assert_eq!(site.held("vms")?[0], expected);

    site.muster.power("n1 on")?;
    site.vm("destroy n1 n2 --yes")?;
    site.vm("destroy n1 n2 --yes")?;
    assert_eq!((site.held("vms")?, site.held("disk_files")?), (json!([]), json!([stale])));
    assert_eq!(fs::read_to_string(stale)?, "an earlier system");
    site.wait_for_no_session()
}

#[test]
fn each_choice_among_several_is_asked_for() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new("large", &format!("{N1}vm = {{ bridges = [{{ name = 'VM Network', vlan = 7 }}] }}\n"))?;
    for (question, answer) in [
        (r#"`datacenter`, one of "DC0", "DC1""#, "datacenter = 'DC1'"),
        (r#"`compute`, one of "DC1_C0", "DC1_H0""#, "compute = 'DC1_C0'"),
        (r#"`pool`, one of "DC1_C0_RP1", "DC1_C0_RP2", "Resources""#, "pool = 'DC1_C0_RP2'"),
        (
            r#"`storage`, one of "LocalDS_0", "LocalDS_1""#,
            "storage = 'LocalDS_1', node = 'DC1_C0_H2', folder = 'a/<b>&'",
        ),
    ] {
        site.assert_refused("vm create n1", question);
        site.muster.change("vm = {", &format!("vm = {{ {answer},"))?;
    }
    site.assert_refused("vm create n1", "name one with VLAN 7");
    site.muster.change("VM Network", "Tagged")?;
    site.assert_refused("vm create n1", "has VLAN 25");
    assert_eq!(site.calls("CreateFolder")?, 0);
    site.muster.change("vlan = 7", "vlan = 25")?;
    site.muster.change("bmc = 'vc'", "bmc = { use = 'vc', name = '<n1> & \"co\"' }")?;
    site.vm("create n1")?;
    let vm = &site.held("vms")?[0];
    assert_eq!([&vm["path"], &vm["host"], &vm["pool"]], ["/DC1/vm/a/<b>&/<n1> & \"co\"", "DC1_C0_H2", "DC1_C0_RP2"]);
    assert!(vm["disks"][0].as_str().is_some_and(|disk| disk.starts_with("[LocalDS_1]")), "{vm}");
    assert_eq!(site.muster.power("n1 on")?, "n1 on");
    site.wait_for_no_session()
}

#[test]
fn on_a_lone_host_what_was_cut_off_is_finished_even_without_the_database() -> Result<()> {
    skip_unless_enabled!();
    let mut site = Site::new("esxi", &format!("{N1}vm = {{ bridges = ['VM Network'], folder = 'lab' }}\n"))?;
    site.vsphere.ask("fail ReconfigVM_Task SystemError")?;
    site.assert_refused("vm create n1", "SystemError");
    site.wait_for_no_session()?;
    site.muster.kill()?;
    fs::remove_dir_all(site.muster.log_path().with_file_name("state"))?;
    site.muster.start()?;
    site.vm("create n1")?;
    assert_eq!((site.each("path")?, site.each("boot")?), (json!(["/ha-datacenter/vm/n1"]), json!([[MAC, "disk"]])));

    site.muster.power("n1 on")?;
    site.vsphere.ask("suspend n1")?;
    site.assert_refused("power n1 on --netboot", "is suspended");
    site.muster.power("n1 on")?;
    site.vsphere.ask("fail Destroy_Task SystemError")?;
    site.assert_refused("vm destroy n1 --yes", "SystemError");
    site.vm("destroy n1 --yes")?;
    assert_eq!((site.held("vms")?, site.held("disk_files")?), (json!([]), json!([])));
    Ok(())
}

#[test]
fn the_vms_of_others_are_left_alone() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new("vcenter", &format!("{N1}{VM}"))?;
    site.vsphere.ask("add n1 52:54:00:00:00:0b Made by muster for the machine n1.")?;
    site.assert_refused("vm destroy n1 --yes", "none of the machine's MACs");
    let before = site.vsphere.ask(&format!("add n1 {MAC} Made by muster for the machine n2."))?;
    site.assert_refused("vm create n1", "muster did not make");
    site.assert_refused("vm destroy n1 --yes", "muster did not make");
    assert_eq!(site.held("vms")?, before["vms"]);
    site.wait_for_no_session()
}

#[test]
fn a_vm_that_was_renamed_or_given_another_disk_is_neither_doubled_nor_removed() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new("vcenter", &format!("{N1}{VM}"))?;
    site.vm("create n1")?;
    site.vsphere.ask("attach n1")?;
    site.assert_refused("vm destroy n1 --yes", "a disk that muster did not make");
    site.vsphere.ask("rename n1 other")?;
    for words in ["vm create n1", "vm destroy n1 --yes"] {
        site.assert_refused(words, "the VM other has the machine's MAC");
    }
    site.muster.change("[machine.n1]", "[machine.anew]")?;
    site.assert_refused("vm create anew", "the VM other has the machine's MAC");
    Ok(())
}
