//! The state folder fails.

use std::{fs, os::unix::fs::FileExt};

use anyhow::Result;
use muster_lab::{SmallDisk, skip_unless_enabled, wait_for};
use muster_room::{
    Machine, Site,
    dhcp::Client,
    http::{self, Refused},
};

use crate::rig::{PATIENCE, Rig};

const DATABASE: &str = "state/muster.db";
const LOG: &str = "state/muster.db-wal";

#[test]
fn on_a_full_disk_it_refuses_says_so_and_recovers() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new()?;
    let disk = SmallDisk::mount(&site.path("state"), 16)?;
    let mut rig = Rig::at(site, 3)?;
    rig.install(0..1)?;
    let url = rig.netboot(Machine(1))?;
    let post = |rig: &Rig| rig.site.load(http::text(Machine(1).address(), "POST", &url, r#"{"stage":"note"}"#));
    let lease = |rig: &Rig| rig.site.load(rig.room.relay.lease(Machine(500).mac(), Client::System));

    disk.fill()?;
    let mut acknowledged = 0;
    let refusal = wait_for("a refusal", PATIENCE, || Ok(post(&rig).inspect(|_| acknowledged += 1).err()))?;
    assert_eq!(refusal.downcast::<Refused>()?.status, 503);
    assert!(lease(&rig).is_err());
    rig.daemon.wait_for_log("no lease is granted while none can be stored")?;
    rig.daemon.wait_for_log("make room on the disk of `state_dir`")?;
    let order = rig.daemon.command(&["install", "node0", "--wipe", "--yes"]).output()?;
    assert!(!order.status.success() && String::from_utf8(order.stderr)?.contains("disk is full"));

    rig.daemon.kill()?;
    rig.daemon.start()?;
    assert_eq!(rig.daemon.state("node0")?, "installed");
    let waiting = rig.power_on(2..3);
    disk.make_room()?;
    post(&rig)?;
    lease(&rig)?;
    rig.finish(waiting)?;
    rig.install(0..3)?;
    assert_eq!(rig.events(Machine(1))?.iter().filter(|event| event["stage"] == "note").count(), acknowledged + 1);
    Ok(())
}

fn stop(rig: &mut Rig) -> Result<()> {
    assert!(rig.daemon.take_process()?.terminate(PATIENCE)?.success());
    Ok(())
}

#[test]
fn a_database_that_is_deleted_emptied_or_torn_wipes_nothing() -> Result<()> {
    skip_unless_enabled!();
    let mut rig = Rig::new(3)?;
    rig.install(0..3)?;
    let deleted = |rig: &Rig| Ok([DATABASE, LOG].iter().try_for_each(|name| fs::remove_file(rig.site.path(name)))?);
    let emptied = |rig: &Rig| rig.site.write(DATABASE, "");
    // What was committed after the damage is gone.
    let torn = |rig: &Rig| {
        let log = fs::File::options().write(true).open(rig.site.path(LOG))?;
        Ok(log.write_all_at(&[0x5a; 8192], log.metadata()?.len() * 2 / 3)?)
    };
    for damage in [&deleted as &dyn Fn(&Rig) -> Result<()>, &emptied, &torn] {
        rig.daemon.kill()?;
        damage(&rig)?;
        rig.daemon.start()?;
        rig.install(0..3)?;
    }
    Ok(())
}

#[test]
fn a_damaged_database_is_named_and_a_backup_brings_it_back() -> Result<()> {
    skip_unless_enabled!();
    let mut rig = Rig::new(3)?;
    rig.install(0..2)?;
    let backup = rig.site.path("backup.tar").display().to_string();
    rig.daemon.cli(&["backup", &backup])?;
    rig.install(2..3)?;
    stop(&mut rig)?;
    for intact_bytes in [0, 4096] {
        let _ = fs::remove_file(rig.site.path(LOG));
        let mut database = fs::read(rig.site.path(DATABASE))?;
        database[intact_bytes..].fill(0x5a);
        rig.site.write(DATABASE, &database)?;
        let refusal = format!("{:#}", rig.daemon.start().unwrap_err());
        assert!(refusal.contains("muster.db is damaged") && refusal.contains("`muster restore`"), "{refusal}");
        assert!(fs::read(rig.site.path(DATABASE))? == database, "it was written to");
        rig.daemon.cli(&["restore", &backup])?;
        fs::remove_file(rig.daemon.log_path())?;
    }
    rig.daemon.start()?;
    assert_eq!(["node0", "node2"].map(|name| rig.daemon.state(name).unwrap()), ["installed", "pending"]);
    rig.install(0..3)
}
