//! Images of other kinds.

use std::fs::File;

use anyhow::Result;
use muster_lab::{CommandExt, Firmware, Guest, Hardware, Lab, NODE, NODE_MAC, Site, skip_unless_enabled, tethered};

use crate::story::*;

#[test]
fn raw_gz_and_xz_images_each_reinstall_over_the_last() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        let raw = lab.directory().join("image.raw");
        tethered("zstdcat").arg(Guest::Base.image()?.path).stdout(File::create(&raw)?).checked()?;
        for compressor in ["gzip", "xz"] {
            tethered(compressor).args(["-1", "--keep"]).arg(&raw).checked()?;
        }
        let site =
            Site::new(Guest::Base).machine("image = \"other\"").table("[image.other]\ndisk_image = \"image.raw\"");
        let mut daemon = lab.muster(muster(), &site)?;
        let disk = lab.blank_disk("SYSTEM", 4096)?;
        let mut vm = lab.power_on(&Hardware::new(Firmware::Uefi, NODE_MAC, &[&disk]))?;
        wait_for_state(&daemon, "installed")?;

        for (last, next) in [("image.raw", "image.raw.gz"), ("image.raw.gz", "image.raw.xz")] {
            ssh(&daemon, "touch /root/old && sync")?;
            daemon.kill()?;
            edit_config(lab, |config| config.replace(last, next))?;
            daemon.start()?;
            daemon.cli(&["install", NODE, "--wipe"])?;
            vm.reset()?;
            wait_for_state(&daemon, "installed")?;
            ssh(&daemon, "test ! -e /root/old")?;
        }
        assert_eq!(writes(&daemon)?, 3);
        vm.stop()
    })
}

#[test]
fn cloud_init_takes_name_keys_and_network_from_the_seed() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIEcyPhcOrCaj6sGullsTg6hDMQxhYmG29EqyPfmE58bs ops";
        let daemon = lab.muster(muster(), &Site::new(Guest::Cloud).profile(&format!("ssh_keys = {KEY:?}")))?;
        let disk = lab.blank_disk("SYSTEM", 4096)?;
        let mut vm = lab.power_on(&Hardware::new(Firmware::Uefi, NODE_MAC, &[&disk]))?;
        wait_for_state(&daemon, "installed")?;
        // On its way, cloud-init restarts sshd.
        vm.wait_for_serial("finished at", PATIENCE)?;

        let status = ssh(&daemon, "cloud-init status --wait --long || true")?;
        assert!(status.contains("status: done") && status.contains("DataSourceNoCloud"), "{status}");
        assert_eq!(ssh(&daemon, "cloud-init query instance_id")?, daemon.machine(NODE)?["install"]["id"]);
        assert_eq!(ssh(&daemon, "hostname")?, NODE);
        assert!(ssh(&daemon, "cat /etc/netplan/*.yaml")?.contains(NODE_MAC));
        assert_eq!(ssh(&daemon, "cat /home/debian/.ssh/authorized_keys")?, KEY);
        vm.stop()
    })
}
