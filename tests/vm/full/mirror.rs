//! Real loaders and the real runtime follow muster to a network's mirror.

use anyhow::Result;
use muster_lab::{Firmware, Guest, Hardware, Lab, NODE_IP, NODE_MAC, Nginx, Site, skip_unless_enabled};

use crate::story::*;

#[test]
fn kernel_initrd_and_disk_image_come_from_a_cache() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        let host = lab.neighbour("192.168.25.5")?;
        let cache = Nginx::as_documented(&host, "proxy_cache")?;
        let daemon = lab.muster(muster(), &Site::new(Guest::Base))?;
        edit_config(lab, |it| it.replace("[network.lab]", "[network.lab]\nmirror = 'http://192.168.25.5:8080'"))?;
        daemon.cli(&["reload"])?;
        let disk = lab.blank_disk("SYSTEM", 4096)?;
        let vm = lab.power_on(&Hardware::new(Firmware::Uefi, NODE_MAC, &[&disk]))?;
        wait_for_state(&daemon, "installed")?;

        let downloads = cache.downloads()?;
        assert!(downloads.iter().all(|line| line.starts_with(NODE_IP)), "{downloads:#?}");
        assert_eq!(downloads.iter().filter(|line| line.contains("iPXE")).count(), 2, "{downloads:#?}");
        let image = Guest::Base.image()?.sha256;
        assert!(downloads.iter().any(|line| line.contains(&image)), "{downloads:#?}");
        vm.stop()
    })
}
