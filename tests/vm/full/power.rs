//! Machines that muster switches on itself.

use std::fs;

use anyhow::Result;
use muster_lab::{
    BRIDGE, Daemon, Emulated, Guest, Lab, Libvirt, NODE, NODE_MAC, RedfishEmulator, Site, skip_unless_enabled,
};

use crate::story::*;

fn install(daemon: &Daemon, flags: &[&str]) -> Result<()> {
    daemon.cli(&[&["install", NODE], flags].concat())?;
    wait_for_state(daemon, "done")?;
    assert_eq!(ssh(daemon, "hostname")?, NODE);
    Ok(())
}

#[test]
fn one_order_installs_a_vm_that_is_off_through_sushy_tools_and_another_reinstalls_it() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        let libvirt = Libvirt::start(lab.namespace(), lab.directory())?;
        libvirt.virsh(&["vol-create-as", "default", "disk", "4G"])?;
        // It would not netboot by itself.
        libvirt.define(
            "define",
            &format!(
                "<domain type='qemu'><name>server</name><memory unit='MiB'>768</memory>\
                 <os><type machine='q35'>hvm</type><boot dev='hd'/></os><features><acpi/></features><devices>\
                 <disk type='file' device='disk'><source file='{}/disk'/><target dev='vda'/><serial>SYSTEM</serial></disk>\
                 <interface type='bridge'><mac address='{NODE_MAC}'/><source bridge='{BRIDGE}'/><model type='virtio'/></interface>\
                 <serial type='null'/><rng model='virtio'><backend model='builtin'/></rng></devices></domain>",
                Libvirt::IMAGES
            ),
        )?;
        let bmc = RedfishEmulator::start(lab.namespace(), lab.directory(), 8000, &Emulated::Libvirt(&libvirt), None)?;
        let (address, username, password) =
            (bmc.address("server"), RedfishEmulator::USERNAME, RedfishEmulator::PASSWORD);
        let keys = format!("bmc = {{ address = '{address}', username = '{username}', password = '{password}' }}");
        let daemon = lab.muster(muster(), &Site::new(Guest::Base).machine(&keys))?;
        assert_eq!(daemon.cli(&["power", NODE, "status"])?, "node1 off\n");

        install(&daemon, &[])?;
        ssh(&daemon, "touch /root/first && sync")?;
        install(&daemon, &["--wipe"])?;
        assert_eq!((ssh(&daemon, "ls /root")?.as_str(), writes(&daemon)?), ("", 2));
        daemon.cli(&["power", NODE, "off"])?;
        assert_eq!(libvirt.virsh(&["domstate", "server"])?, "shut off");
        Ok(())
    })
}

#[test]
fn a_vm_is_made_installed_and_removed_through_libvirt() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        let libvirt = Libvirt::start(lab.namespace(), lab.directory())?;
        libvirt.supply_virsh(lab.directory(), 0)?;
        let vm = format!("vm = {{ cores = 1, memory = '1GiB', disk = '4GiB', bridges = ['{BRIDGE}'] }}");
        let site = Site::new(Guest::Base).machine("bmc = { address = 'qemu:///system' }").machine(&vm);
        let mut daemon = lab.muster(muster(), &site)?;
        daemon.prefer_programs(lab.directory())?;

        daemon.cli(&["vm", "create", NODE])?;
        install(&daemon, &[])?;
        ssh(&daemon, "test -d /sys/firmware/efi")?;

        daemon.cli(&["vm", "destroy", NODE, "--yes"])?;
        assert_eq!(libvirt.virsh(&["list", "--all", "--name"])?, "");
        assert_eq!(fs::read_dir(libvirt.path(Libvirt::IMAGES))?.count(), 0);
        assert_eq!(daemon.state(NODE)?, "pending");
        Ok(())
    })
}
