//! The Ignition installer, with the real Ignition and stand-ins for the rest of CoreOS.

use std::fs;

use anyhow::Result;
use muster_lab::{
    Firmware, Guest, Hardware, Lab, NODE, NODE_MAC, Site, Toolbox,
    artefacts::{live_system, overlay},
    skip_unless_enabled,
};

use crate::story::*;

const SYSTEMCTL: &str = "#!/bin/sh\n[ \"$*\" = 'start sshd.service' ] &&\n\
    ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key && /usr/sbin/sshd\n";
const PAM: &str = "auth required pam_deny.so\naccount required pam_permit.so\nsession required pam_permit.so\n";
const OWN_CONFIG: &str = r#"{"ignition": {"version": "3.1.0"},
    "storage": {"files": [{"path": "/etc/secret", "contents": {"source": "data:,hunter2"}}]}}"#;
const PROFILE: &str = r#"
ignition_files = "own.ign"
serial_console = true
http_order_after = false
post_scripts = [{ run = "echo $MUSTER_MACHINE >>/root/ran" }, { run = "cat /root/mended" }]
"#;

#[test]
fn a_live_coreos_installs_and_failures_of_the_installer_and_of_the_first_boot_are_told() -> Result<()> {
    skip_unless_enabled!(full);
    let (live, ignition) = (live_system()?, fs::read(Toolbox::new()?.path(Toolbox::IGNITION))?);
    let rootfs = Guest::Base.image()?.path;
    Lab::run(|lab| {
        let files: [(_, _, &[u8]); _] = [
            ("stand-in", 0o755, include_bytes!("live.sh")),
            ("usr/bin/coreos-installer", 0o755, include_bytes!("coreos-installer.sh")),
            ("usr/bin/systemctl", 0o755, SYSTEMCTL.as_bytes()),
            (Toolbox::IGNITION, 0o755, &ignition),
            ("usr/bin/setfiles", 0o755, b"#!/bin/sh\ncat >/dev/null\n"),
            ("etc/selinux/config", 0o644, b"SELINUXTYPE=targeted\n"),
            ("etc/selinux/targeted/contexts/files/file_contexts", 0o644, b""),
            ("etc/pam.d/sshd", 0o644, PAM.as_bytes()),
            ("etc/pam.d/other", 0o644, PAM.as_bytes()),
        ];
        let image = format!("{}\nrootfs = {rootfs:?}", live.image_with(&overlay(lab.directory(), &files)?));
        fs::write(lab.directory().join("own.ign"), OWN_CONFIG)?;
        let daemon = lab.muster(muster(), &Site::with_installer("ignition", &image).profile(PROFILE))?;
        let disk = lab.blank_disk("SYSTEM", 4096)?;
        let vm = lab.power_on(&Hardware::new(Firmware::Bios, NODE_MAC, &[&disk]))?;

        let cause = "coreos-installer failed: decoding and writing image: flushing: Input/output error (os error 5)";
        wait_for_text(&daemon, "failure", cause)?;
        assert!(daemon.machine(NODE)?["failure"]["log"].to_string().contains("Resetting partition table"));
        daemon.cli(&["install", NODE, "--wipe"])?;

        wait_for_text(&daemon, "failure", "0002-number-2 ended with status 1")?;
        let machine = daemon.machine(NODE)?;
        assert!(machine["failure"]["log"].to_string().contains("/root/mended: No such file"), "{machine}");
        assert!(events(&daemon, "installing")?.iter().any(|summary| summary.contains("50%")));
        ssh(&daemon, "touch /root/mended && systemctl restart muster-first-boot")?;
        daemon.cli(&["resume", NODE])?;
        wait_for_state(&daemon, "installed")?;

        assert_eq!(ssh(&daemon, "cat /root/ran /etc/secret")?, format!("{NODE}\nhunter2"));
        let (id, key) =
            (ssh(&daemon, "cat /etc/muster/install-id")?, "cut -d ' ' -f 2 /etc/ssh/ssh_host_ed25519_key.pub");
        assert_eq!(machine["install"]["id"], id);
        let stamp = ssh(&daemon, "dd if=/dev/vda bs=512 skip=2047 count=1 status=none | head -n 1")?;
        assert_eq!(stamp, format!("muster-install-id={id}"));
        let (key, told) = (ssh(&daemon, key)?, daemon.cli(&["events", NODE, "--json"])?);
        assert!(told.lines().any(|event| event.contains("\"completed\"") && event.contains(&key)), "{told}");
        let arguments = ssh(&daemon, "cat /root/arguments /root/firstboot-network/*")?;
        for part in ["--offline", "--console=ttyS0,115200n8", "--append-karg=quiet", "/dev/vda\n", NODE_MAC] {
            assert!(arguments.contains(part), "no {part:?} in\n{arguments}");
        }
        vm.stop()
    })
}
