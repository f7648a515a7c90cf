//! The Proxmox driver, against fakepve.

use std::process::Stdio;

use anyhow::Result;
use muster_lab::{Daemon, Namespace, Process, Simulator, skip_unless_enabled, wait_until};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::room::{self, Powered};
use crate::rig::PATIENCE;

const N1: &str = "[machine.n1]\nmac = '52:54:00:00:00:0a'\nbmc = 'pve'\n";
const VM: &str = "vm = { bridges = ['vmbr0'] }\n";
/// Somebody else's VM, as the arguments of `add_vm` that follow its id and name.
const BY_HAND: &str = "config={'net0': 'e1000=52:54:00:00:00:0A,bridge=vmbr0', 'scsi0': 'local-lvm:vm-7-disk-0',
    'ide2': 'none,media=cdrom', 'boot': 'order=scsi0;ide2'}";
/// Those that the manual lists.
const TO_SWITCH: &str = "'VM.Audit', 'VM.PowerMgmt', 'VM.Config.Disk'";
const TO_MAKE: &str =
    "'VM.Allocate', 'VM.Config.CPU', 'VM.Config.Memory', 'VM.Config.Network', 'VM.Config.HWType', 'VM.Config.Options'";

struct Site {
    muster: Daemon,
    pve: Simulator,
    _folder: TempDir,
}

impl Site {
    fn new(machines: &str) -> Result<Self> {
        let (namespace, folder) = (Namespace::new()?, tempfile::tempdir()?);
        let pve = Simulator::proxmox(&namespace)?;
        pve.ask(&format!("pve.grant('muster@pve!lab', '/vms', {TO_SWITCH})"))?;
        let tables = format!(
            "[power]\nstagger = '0s'\n[bmc.pve]\naddress = 'proxmox://127.0.0.1'\nusername = 'muster@pve!lab'\n\
             password = '{}'\nca_file = '{}'\n{machines}",
            Simulator::PASSWORD,
            pve.certificate().display()
        );
        Ok(Self { muster: room::serve(&namespace, folder.path(), &tables)?, pve, _folder: folder })
    }

    fn for_making(machines: &str) -> Result<Self> {
        let site = Self::new(machines)?;
        site.pve.ask(&format!("pve.grant('muster@pve!lab', '/vms', {TO_MAKE})"))?;
        site.pve.ask("pve.grant('muster@pve!lab', '/storage', 'Datastore.AllocateSpace')")?;
        Ok(site)
    }

    fn vm(&self, words: &str) -> Result<String> {
        self.muster.cli(&Vec::from_iter(["vm"].into_iter().chain(words.split(' '))))
    }

    #[track_caller]
    fn assert_refused(&self, words: &str, cause: &str) {
        let said = self.muster.refusal(words).unwrap();
        assert!(said.contains(cause), "{said}");
    }

    fn guests(&self) -> Result<Value> {
        self.pve.ask("[f'{vm.vmid} {vm.name} {vm.node} {vm.status}' for vm in pve.vms]")
    }

    fn volumes(&self) -> Result<Value> {
        self.pve.ask("{name: it['size'] for name, it in pve.storages['local-lvm'].get('volumes', {}).items()}")
    }

    fn wait_for(&self, condition: &str) -> Result<()> {
        wait_until(condition, PATIENCE, || Ok(self.pve.ask(&format!("bool({condition})"))? == true))
    }
}

#[test]
fn a_vm_is_switched_wherever_it_has_migrated() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(N1)?;
    site.pve.ask(&format!(
        "pve.add_vm(100, 'n1', template=True, {BY_HAND}).config.update(template=1), pve.add_ct(101, 'n1')"
    ))?;
    site.assert_refused("power n1 status", "shows no VM n1");
    site.pve.ask(&format!("pve.add_vm(102, 'n1', {BY_HAND})"))?;
    assert_eq!(site.muster.power("n1 on --netboot")?, "n1 on");
    assert_eq!(
        site.pve.ask("pve.vm(102).status, pve.vm(102).config['boot']")?,
        json!(["running", "order=net0;scsi0;ide2"])
    );
    site.pve.ask("pve.migrate(102, 'pve2')")?;
    site.muster.power("n1 shutdown")?;
    assert_eq!(site.guests()?, json!(["100 n1 pve1 stopped", "102 n1 pve2 stopped"]));

    site.pve.ask(&format!("pve.add_vm(103, 'n1', {BY_HAND})"))?;
    site.assert_refused("power n1 on", "give one's VMID");
    site.muster.change("bmc = 'pve'", "bmc = { use = 'pve', name = 100 }")?;
    site.assert_refused("power n1 on", "100 is a template");
    site.muster.change("name = 100", "name = 101")?;
    site.assert_refused("power n1 on", "101 is a container");
    site.muster.change("name = 101", "name = 103")?;
    assert_eq!(site.muster.power("n1 on")?, "n1 on");
    assert_eq!(site.guests()?, json!(["100 n1 pve1 stopped", "102 n1 pve2 stopped", "103 n1 pve1 running"]));
    Ok(())
}

#[test]
fn a_lock_is_outwaited_and_a_failed_task_is_told() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(N1)?;
    site.pve.ask(&format!("setattr(pve, 'time_scale', 0.01), pve.add_vm(100, 'n1', lock='backup', {BY_HAND})"))?;
    let mut on = Process::spawn(site.muster.command(&["power", "n1", "on"]).stdout(Stdio::null()))?;
    site.wait_for("[task for task in pve.tasklog if task.get('exitstatus') == 'VM is locked (backup)']")?;
    site.pve.ask("pve.unlock(100)")?;
    assert!(on.wait(PATIENCE)?.success());

    site.pve.ask("pve.fail('POST', '/status/stop', 400, 'Not applicable for HA resources.', times=1)")?;
    assert_eq!(site.muster.power("n1 off")?, "n1 off");
    site.pve.ask("vars(pve.vm(100)).update(start_secs=50, start_error=\"bridge 'vmbr0' does not exist\")")?;
    site.assert_refused("power n1 on", "bridge 'vmbr0' does not exist");
    Ok(())
}

#[test]
fn a_wrong_secret_is_sent_once() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new("")?;
    site.muster
        .change("[bmc.pve]", &format!("{}[bmc.pve]", N1.replace("'pve'", "{ use = 'pve', password = 'wrong' }")))?;
    site.assert_refused("power n1 on", "password");
    site.assert_refused("power n1 status", "password");
    assert_eq!(site.pve.ask("len(pve.requests)")?, 1);
    Ok(())
}

#[test]
fn a_vm_is_made_blank_and_removed_with_its_own_disks() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::for_making(
        "[machine.n1]\nnics = [{ mac = '52:54:00:00:00:0a' }, { mac = '52:54:00:00:00:0b' }]\nbmc = 'pve'\n\
         vm = { cores = 3, memory = '3GiB', disk = '1536MiB', bridges = ['vmbr0', { name = 'vmbr1', vlan = 25 }] }\n",
    )?;
    site.pve.ask(
        "pve.add_node('pve2'), pve.storages['local-lvm'].update(volumes={'vm-100-disk-0':
        {'content': 'images', 'format': 'raw', 'size': 7, 'vmid': 100}})",
    )?;
    site.assert_refused("vm create n1", r#"a `node`, one of "pve1", "pve2""#);
    site.muster.change("cores = 3", "cores = 3, node = 'pve2'")?;
    site.vm("create n1")?;
    site.vm("create n1")?;
    assert_eq!(site.guests()?, json!(["100 n1 pve2 stopped"]));
    let config = site.pve.ask("pve.vm(100).config")?;
    let expected = json!({
        "cores": 3, "memory": "3072", "cpu": "x86-64-v3", "bios": "ovmf", "rng0": "source=/dev/urandom",
        "efidisk0": "local-lvm:vm-100-disk-1,efitype=4m,pre-enrolled-keys=0,size=528K",
        "scsi0": "local-lvm:vm-100-disk-2,discard=on,iothread=1,size=1536M",
        "net0": "virtio=52:54:00:00:00:0a,bridge=vmbr0", "net1": "virtio=52:54:00:00:00:0b,bridge=vmbr1,tag=25",
        "boot": "order=net0;net1;scsi0", "description": "Made by muster for the machine n1.",
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&config[key], value, "{key}");
    }

    site.muster.power("n1 on")?;
    site.pve.ask("pve.vm(100).config.update(protection=1)")?;
    site.assert_refused("vm destroy n1 --yes", "is protected");
    assert_eq!(site.guests()?, json!(["100 n1 pve2 running"]));
    site.pve.ask("pve.vm(100).config.pop('protection')")?;
    site.vm("destroy n1 --yes")?;
    site.vm("destroy n1 --yes")?;
    assert_eq!((site.guests()?, site.volumes()?), (json!([]), json!({"vm-100-disk-0": 7})));
    Ok(())
}

#[test]
fn several_are_made_in_a_pool_with_rights_on_it_alone() -> Result<()> {
    skip_unless_enabled!();
    let machine = |(index, name)| {
        format!(
            "[machine.n{index}]\nmac = '52:54:00:00:00:0{index}'\nbmc = {{ use = 'pve', name = {name} }}\n\
             vm = {{ bridges = ['vmbr0'], pool = 'lab', firmware = 'bios', cpu = 'host' }}\n"
        )
    };
    let site = Site::new(&["'a'", "'b'", "'c'", "500"].into_iter().enumerate().map(machine).collect::<String>())?;
    site.pve.ask(&format!(
        "pve.acl.clear(), pve.pools.update(lab=set()), pve.grant('muster@pve!lab', '/pool/lab', {TO_SWITCH}, {TO_MAKE})"
    ))?;
    site.assert_refused("vm create n0", "no usable storage");
    site.pve.ask("pve.grant('muster@pve!lab', '/storage/local-lvm', 'Datastore.AllocateSpace')")?;
    site.vm("create n0 n1 n2 n3")?;
    let made = site.pve.ask("sorted(vm.name for vm in pve.vms), sorted(pve.pools['lab']), pve.vm(500).name")?;
    site.pve.ask("pve.vm(102).config.update(protection=1)")?;
    site.assert_refused("vm destroy n0 n2 --yes", "is protected");
    site.pve.ask("pve.vm(101).config.update(name='renamed', tags=''), setattr(pve.vm(101), 'name', 'renamed')")?;
    for words in ["vm create n1", "vm destroy n1 --yes"] {
        site.assert_refused(words, "VM 101 on pve1 has the machine's MAC");
    }
    site.muster.change("[machine.n1]", "[machine.anew]")?;
    site.assert_refused("vm create anew", "VM 101 on pve1 has the machine's MAC");
    assert_eq!(site.pve.ask("len(pve.vms)")?, 4);
    assert_eq!(made, json!([["a", "b", "c", "n3"], [100, 101, 102, 500], "n3"]));
    assert_eq!(
        site.pve.ask("[pve.vm(500).config.get(key) for key in ('cpu', 'bios', 'efidisk0')]")?,
        json!(["host", null, null])
    );
    Ok(())
}

#[test]
fn the_vms_of_others_are_left_alone() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::for_making(&format!("{N1}{VM}"))?;
    site.pve.ask(&format!("pve.add_vm(100, 'n1', status='running', {BY_HAND})"))?;
    site.assert_refused("vm create n1", "muster did not make VM 100");
    site.assert_refused("vm destroy n1 --yes", "muster did not make VM 100");
    // As another muster would make it, for a machine of the same name.
    site.pve.ask(
        "pve.vm(100).config.update(description='Made by muster for the machine n1.', net0='virtio=52:54:00:00:00:0B')",
    )?;
    for words in ["vm destroy n1 --yes", "power n1 off"] {
        site.assert_refused(words, "none of the machine's MACs");
    }
    assert_eq!(site.pve.ask("[request for request in pve.requests if request[0] != 'GET']")?, json!([]));
    Ok(())
}

#[test]
fn a_name_adds_no_property_or_field() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::for_making(&format!("{N1}vm = {{ bridges = ['vmbr0,tag=7'] }}\n"))?;
    site.assert_refused("vm create n1", "cannot be a bridge");
    site.muster.change("['vmbr0,tag=7']", "['vmbr0'], storage = 'local-lvm:vm-7-disk-0,'")?;
    site.assert_refused("vm create n1", r#"one of "local-lvm""#);
    site.muster.change(", storage = 'local-lvm:vm-7-disk-0,'", "")?;
    site.muster.change("bmc = 'pve'", "bmc = { use = 'pve', name = 'n1&start=1' }")?;
    site.assert_refused("vm create n1", "name: invalid format");
    assert_eq!(site.guests()?, json!([]));
    Ok(())
}

#[test]
fn no_second_vm_is_made_after_a_crash_or_while_a_node_is_down() -> Result<()> {
    skip_unless_enabled!();
    let mut site = Site::for_making(&format!("{N1}vm = {{ bridges = ['vmbr0'], storage = 'ceph-pool' }}\n"))?;
    site.pve.ask("pve.add_ceph_storage(), pve.ceph_slow(5), setattr(pve, 'time_scale', 1)")?;
    let _cut_off = Process::spawn(site.muster.command(&["vm", "create", "n1"]).stderr(Stdio::null()))?;
    site.wait_for("pve.vms")?;
    site.muster.kill()?;
    std::fs::remove_dir_all(site.muster.log_path().with_file_name("state"))?;
    site.muster.start()?;
    site.vm("create n1")?;
    assert_eq!(site.guests()?, json!(["100 n1 pve1 stopped"]));
    site.pve.ask("setattr(pve, 'time_scale', 0)")?;
    site.vm("destroy n1 --yes")?;
    site.vm("create n1")?;

    // The real cluster forgets the names of a dead node's VMs.
    site.pve.ask("pve.add_node('pve2'), pve.set_node_offline('pve1'), setattr(pve.vm(100), 'name', None)")?;
    for words in ["vm create n1", "vm destroy n1 --yes", "power n1 on"] {
        site.assert_refused(words, "the node pve1, which is offline");
    }
    site.muster.change("bmc = 'pve'", "bmc = { use = 'pve', name = '500' }")?;
    site.assert_refused("vm create n1", "VM 100 is on the node pve1, which is offline");
    assert_eq!(site.pve.ask("len(pve.vms)")?, 1);
    Ok(())
}
