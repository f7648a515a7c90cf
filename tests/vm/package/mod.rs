//! The life of the RPM on a controller with a real systemd and dnf.

mod contents;
mod controller;
mod sandbox;
mod service;
pub mod workshop;

use anyhow::Result;
use muster_lab::{BRIDGE, Firmware, Guest, Hardware, Lab, NODE, NODE_MAC, SERVER_IP, skip_unless_enabled};

use self::{
    controller::{CONFIG, Controller, assert_has},
    workshop::Workshop,
};
use crate::story::PATIENCE;

#[test]
fn the_rpm_installs_netboots_a_machine_in_its_sandbox_and_upgrades_with_nothing_lost() -> Result<()> {
    skip_unless_enabled!(full);
    let workshop = Workshop::new()?;
    let (first, second) = (workshop.rpm("a")?, workshop.rpm("b")?);
    Lab::run(|lab| {
        let controller = Controller::boot(lab, &workshop, &first)?;
        controller.copy_in(&first, "/root/first.rpm")?;
        controller.copy_in(&second, "/root/second.rpm")?;

        installing_starts_nothing(&controller)?;
        init(&controller)?;
        sandbox::root_prepares(&controller)?;
        controller.shell("systemctl enable --now muster")?;
        sandbox::is_tight(&controller)?;
        sandbox::lets_the_daemon_work(lab, &controller)?;

        netboot(lab, &controller)?;
        the_journal_tells_the_story(&controller)?;
        sandbox::root_prepares_beside_the_daemon(&controller)?;
        service::doctor_finds_no_fault(&controller)?;
        service::reloads_a_good_file_and_refuses_a_bad_one(&controller)?;
        service::the_watchdog_restarts_a_frozen_daemon(&controller)?;
        sandbox::holds_a_vip_unless_told_to_do_without(lab, &controller)?;
        sandbox::takes_a_secret_as_a_credential(&controller)?;
        service::a_bad_file_at_the_start_is_retried_slowly(&controller)?;

        let kept = upgrade(&controller)?;
        remove_and_install_again(&controller, &kept)?;
        restore_a_backup(&controller, &kept)
    })
}

fn installing_starts_nothing(controller: &Controller) -> Result<()> {
    controller.dnf("install /root/first.rpm")?;
    assert_eq!([controller.unit("ActiveState")?, controller.unit("UnitFileState")?], ["inactive", "disabled"]);
    assert_eq!(controller.shell("rpm --verify muster; systemd-analyze verify --man=no muster.service 2>&1")?, "");
    assert_eq!(controller.shell("stat -c '%U:%G %a' /var/lib/muster")?, "muster:muster 750");
    Ok(())
}

fn init(controller: &Controller) -> Result<()> {
    controller.copy_in(&Guest::Base.image()?.path, "/srv/mirror/base.img.zst")?;
    controller.shell(include_str!("mirror.sh"))?;
    let image = "https://localhost:8443/base.img.zst";
    controller.shell(&format!("muster init --interface {BRIDGE} --gateway {SERVER_IP} --disk-image {image}"))?;
    assert_eq!(controller.shell(&format!("stat -c '%U:%G %a' {CONFIG}"))?, "root:muster 640");
    controller.shell(&format!("sed -i '/^installer = /a kernel_args = \"console=ttyS0 quiet\"' {CONFIG}")).map(drop)
}

fn netboot(lab: &Lab, controller: &Controller) -> Result<()> {
    controller.shell(&format!("muster machine add {NODE} --mac {NODE_MAC} --profile node --disk serial=SYSTEM"))?;
    let disk = lab.blank_disk("SYSTEM", 512)?;
    let vm = lab.power_on(&Hardware::new(Firmware::Uefi, NODE_MAC, &[&disk]))?;
    controller.shell(&format!("muster wait {NODE} --for installed --timeout {}", PATIENCE.as_secs()))?;
    assert_eq!(controller.shell(&format!("muster ssh {NODE} hostname"))?, NODE);
    controller.wait_for("systemctl show muster -P StatusText", "1 machine: 1 installed")?;
    vm.stop()
}

fn the_journal_tells_the_story(controller: &Controller) -> Result<()> {
    let story = controller.shell(&format!("journalctl --sync; journalctl --output cat MACHINE={NODE}"))?;
    let mut rest = story.as_str();
    for step in ["snponly.efi", "its order over SSH", "told to boot its disk", "system is up"] {
        rest = rest.split_once(step).unwrap_or_else(|| panic!("{step:?} is missing or early in:\n{story}")).1;
    }
    assert!(story.lines().all(|line| line.starts_with(NODE)), "{story}");
    assert_has(&controller.shell(&format!("journalctl --output cat MAC={NODE_MAC}"))?, NODE);
    assert_has(
        &controller.shell(&format!("journalctl --catalog MACHINE={NODE}"))?,
        &format!("Subject: {NODE} is installed"),
    );
    Ok(())
}

/// What neither an upgrade nor a removal may change.
fn treasures(controller: &Controller) -> Result<String> {
    controller.shell(&format!(
        "cat {CONFIG} /etc/muster/conf.d/* /var/lib/muster/ssh/id_ed25519
        muster leases --json
        muster machine show {NODE} --json | grep -A 5 -e '\"install\"' -e '\"state\"'
        muster events {NODE}"
    ))
}

fn upgrade(controller: &Controller) -> Result<String> {
    let (before, old_process) = (treasures(controller)?, controller.unit("MainPID")?);
    for treasure in ["console=ttyS0", "PRIVATE KEY", NODE_MAC, "\"installed\""] {
        assert_has(&before, treasure);
    }
    controller.dnf("upgrade /root/second.rpm")?;
    assert_eq!(controller.shell("rpm --query --queryformat '%{RELEASE}' muster")?, "1.b");
    assert_eq!([controller.unit("ActiveState")?, controller.unit("UnitFileState")?], ["active", "enabled"]);
    assert_ne!(controller.unit("MainPID")?, old_process);
    assert_eq!(treasures(controller)?, before);
    Ok(before)
}

fn remove_and_install_again(controller: &Controller, kept: &str) -> Result<()> {
    controller.dnf("remove muster")?;
    assert_eq!([controller.unit("ActiveState")?, controller.unit("LoadState")?], ["inactive", "not-found"]);
    controller.shell(&format!("test ! -e /usr/bin/muster; test -e {CONFIG}"))?;

    controller.dnf("install /root/second.rpm")?;
    assert_eq!([controller.unit("ActiveState")?, controller.unit("UnitFileState")?], ["inactive", "disabled"]);
    controller.shell("systemctl start muster")?;
    assert_eq!(treasures(controller)?, kept);
    Ok(())
}

fn restore_a_backup(controller: &Controller, kept: &str) -> Result<()> {
    controller.shell("muster backup /root/backup; systemctl stop muster; rm -r /var/lib/muster/*")?;
    controller.shell("muster restore /root/backup; systemctl start muster")?;
    assert_eq!(treasures(controller)?, kept);
    sandbox::all_state_is_the_daemons(controller)
}
