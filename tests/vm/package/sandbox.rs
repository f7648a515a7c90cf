//! What the unit forbids, and what must work all the same.

use anyhow::{Context, Result};
use muster_lab::{CommandExt, Lab, SERVER_IP, make_iso, note};
use serde_json::Value;

use super::controller::{Controller, assert_has};

const ISOS: [(&str, &str); 2] = [("served", "/srv/iso/dvd.iso"), ("at-home", "/home/ops/dvd.iso")];

const TREEINFO: &str = "[header]\nversion = 1.2\n[release]\nname = Rocky Linux\nshort = Rocky\nversion = 9.6\n\
    [tree]\narch = x86_64\nvariants = BaseOS\n[variant-BaseOS]\nid = BaseOS\nrepository = .\npackages = Packages\n\
    [images-x86_64]\nkernel = images/pxeboot/vmlinuz\ninitrd = images/pxeboot/initrd.img\n";

const MORE: &str = r#"
[server.ipxe_build]
command = ["/etc/muster/build-ipxe"]

[network.late]
interface = "late0"
range = "192.168.77.100-192.168.77.199"

[image.pulled]
kernel = "https://localhost:8443/vmlinuz"
"#;

/// Before the first start, and with the strictest mask that root may have.
pub fn root_prepares(controller: &Controller) -> Result<()> {
    controller.write("/etc/muster/build-ipxe", 0o755, include_str!("build-ipxe.sh"))?;
    controller.write("/etc/muster/conf.d/more.toml", 0o644, MORE)?;
    controller.write("/srv/mirror/vmlinuz", 0o644, "a kernel")?;
    controller.shell(
        "umask 077
        muster image ramdisk
        muster image pull pulled
        muster ipxe rebuild undionly.kpxe
        muster ipxe add ipxe.efi /usr/share/ipxe/ipxe-snponly-x86_64.efi",
    )?;
    all_state_is_the_daemons(controller)
}

pub fn root_prepares_beside_the_daemon(controller: &Controller) -> Result<()> {
    controller.shell(
        "umask 077
        muster image remove pulled
        muster image pull pulled
        muster ipxe rebuild snponly.efi
        muster ipxe remove ipxe.efi",
    )?;
    all_state_is_the_daemons(controller)
}

pub fn all_state_is_the_daemons(controller: &Controller) -> Result<()> {
    assert_eq!(controller.shell("find /var/lib/muster ! -user muster")?, "");
    Ok(())
}

pub fn is_tight(controller: &Controller) -> Result<()> {
    let verdict = controller.shell("systemd-analyze security muster.service")?;
    let exposure = verdict.split("exposure level for muster.service: ").nth(1).and_then(|it| it.split(' ').next());
    let exposure: f32 = exposure.context("systemd-analyze gave no level")?.parse()?;
    note(&format!("systemd-analyze security: {exposure}"));
    assert!(exposure <= 2.5, "{verdict}");

    let process = controller.unit("MainPID")?;
    assert_eq!(controller.shell(&format!("ps -o user= {process}"))?, "muster");
    let status = controller.shell(&format!("cat /proc/{process}/status"))?;
    // NET_BIND_SERVICE, NET_ADMIN and NET_RAW.
    for line in ["CapEff:\t0000000000003400", "CapBnd:\t0000000000003400", "NoNewPrivs:\t1", "Seccomp:\t2"] {
        assert_has(&status, line);
    }
    let inside = format!("nsenter --mount --target {process}");
    for path in ["/etc/muster/x", "/home/x", "/srv/x"] {
        assert_has(&controller.refusal(&format!("{inside} touch {path}"))?, "Read-only file system");
    }
    assert_has(&controller.shell(&format!("{inside} cat /proc/self/net/arp"))?, "HW address");
    Ok(())
}

pub fn lets_the_daemon_work(lab: &Lab, controller: &Controller) -> Result<()> {
    // In the tree that root's `ipxe rebuild` began.
    controller.wait_for("muster ipxe list | grep '^snponly.efi'", "built")?;
    lab.namespace().add_bridge("late0", "192.168.77.1/24")?;
    controller.wait_for("ss --listening --numeric --udp", "192.168.77.1%late0:69")?;
    serves_isos_in_place(lab, controller)
}

fn serves_isos_in_place(lab: &Lab, controller: &Controller) -> Result<()> {
    let iso = lab.directory().join("dvd.iso");
    let contents: [(&str, &[u8]); 4] = [
        (".treeinfo", TREEINFO.as_bytes()),
        ("images/pxeboot/vmlinuz", b"a kernel"),
        ("images/pxeboot/initrd.img", b"an initrd"),
        ("repodata/repomd.xml", b"<repomd/>"),
    ];
    make_iso(&iso, "Rocky-9-6-x86_64-dvd", &contents)?;
    for (name, path) in ISOS {
        controller.copy_in(&iso, path)?;
        let image = format!("[image.{name}]\niso = {path:?}\n");
        controller.write(&format!("/etc/muster/conf.d/{name}.toml"), 0o644, image)?;
    }
    // As homes are on Fedora and EL.
    controller.shell("chmod 700 /home/ops")?;
    follow_the_doctor(controller, "/home/ops")?;
    controller.shell("systemctl reload muster")?;
    for (name, _) in ISOS {
        let url = format!("http://{SERVER_IP}:8888/_/repo/{name}/repodata/repomd.xml");
        assert_eq!(lab.namespace().command("curl").args(["-sS", &url]).checked()?, "<repomd/>");
    }
    Ok(())
}

fn follow_the_doctor(controller: &Controller, culprit: &str) -> Result<()> {
    let report: Value = serde_json::from_slice(&controller.command("muster doctor --json").output()?.stdout)?;
    let mut findings = report["findings"].as_array().into_iter().flatten();
    let finding = findings.find(|it| it["check"] == "permissions" && it["summary"].to_string().contains(culprit));
    let mends = finding.and_then(|it| it["commands"].as_array());
    let mends = mends.with_context(|| format!("no mend for {culprit} in {report:#}"))?;
    mends.iter().filter_map(Value::as_str).try_for_each(|mend| controller.shell(mend).map(drop))
}

pub fn takes_a_secret_as_a_credential(controller: &Controller) -> Result<()> {
    let profile = "[profile.secret]\ninstaller = 'kickstart'\nimage = 'served'\nroot_password_file = 'credential:root'";
    let drop_in = "[Service]\nLoadCredential=root:/root/password\n";
    controller.write("/root/password", 0o600, "only root may read this")?;
    controller.write("/etc/muster/conf.d/secret.toml", 0o644, profile)?;
    controller.write("/etc/systemd/system/muster.service.d/secret.conf", 0o644, drop_in)?;
    controller
        .shell("systemctl daemon-reload; systemctl restart muster; systemctl reload muster; muster check")
        .map(drop)
}

pub fn holds_a_vip_unless_told_to_do_without(lab: &Lab, controller: &Controller) -> Result<()> {
    let (file, drop_in) = ("/etc/muster/conf.d/vip.toml", "/etc/systemd/system/muster.service.d/no-vip.conf");
    controller.write(file, 0o644, "[cluster.own]\nkind = 'kubeadm'\nversion = '1.34'\ningress_vip = '192.168.77.3'")?;
    controller.shell("systemctl reload muster")?;
    controller.wait_for("journalctl --unit muster", "balancing 192.168.77.3:443")?;
    assert_has(&lab.namespace().ip("address show late0")?, "192.168.77.3/32");

    let settings = "[Service]\nAmbientCapabilities=~CAP_NET_ADMIN\nCapabilityBoundingSet=~CAP_NET_ADMIN\n";
    controller.write(drop_in, 0o644, settings)?;
    controller.shell("systemctl daemon-reload; systemctl restart muster")?;
    controller.wait_for("muster networks", "run it as root or with CAP_NET_ADMIN")?;
    assert!(!lab.namespace().ip("address show late0")?.contains("192.168.77.3"));
    controller.shell(&format!("rm {file} {drop_in}; systemctl daemon-reload; systemctl reload muster")).map(drop)
}
