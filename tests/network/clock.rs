//! A controller whose clock is set while it serves. Only the daemon sees that clock.

use std::fs;

use anyhow::Result;
use jiff::SignedDuration;
use muster_lab::{CommandExt, Peer, Process, artefacts::libfaketime, skip_unless_enabled, wait_until};

use crate::site::{LAB, PATIENCE, Site, leases};

fn set_clock(site: &Site, offset: &str) -> Result<()> {
    fs::write(site.path("clock.new"), offset)?;
    Ok(fs::rename(site.path("clock.new"), site.path("clock"))?)
}

#[test]
fn a_clock_that_is_set_forward_ends_no_lease() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(&format!("{LAB}probe = false\n"))?;
    let mut daemon = site.serve()?;
    daemon.kill()?;
    set_clock(&site, "-30d")?;
    let mut serve = daemon.command(&["serve"]);
    serve.env("LD_PRELOAD", libfaketime()?).env("FAKETIME_TIMESTAMP_FILE", site.path("clock"));
    serve.envs(["FAKETIME_NO_CACHE", "FAKETIME_DONT_FAKE_MONOTONIC"].map(|name| (name, "1")));
    let mut behind = Process::spawn_logged(&mut serve, &daemon.log_path())?;
    let [first, second, third] = [site.plug("lab0", 1)?, site.plug("lab0", 2)?, site.plug("lab0", 3)?];
    first.udhcpc(&["-x", "hostname:laptop"])?.next("event bound 10.0.1.100")?;
    second.udhcpc(&[])?.next("event bound 10.0.1.101")?;
    wait_until("the API", PATIENCE, || Ok(leases(&daemon).is_ok()))?;
    let before = leases(&daemon)?;

    set_clock(&site, "+0")?;
    daemon.wait_for_log("leases that keep the time they had left: 2")?;
    wait_until("the leases' new ends", PATIENCE, || Ok(leases(&daemon)?.len() == 2))?;
    for (old, new) in before.iter().zip(leases(&daemon)?) {
        let gained = new.expires.duration_since(old.expires);
        assert!((gained - SignedDuration::from_hours(30 * 24)).abs() < SignedDuration::from_mins(1), "{gained:#}");
    }
    wait_until("the lease's name in DNS", PATIENCE, || {
        let answer =
            Peer::Dig.command(&first.namespace)?.args(["@10.0.1.1", "+short", "laptop.lab.example"]).checked()?;
        Ok(answer.trim() == "10.0.1.100")
    })?;
    third.udhcpc(&[])?.next("event leasefail")?;

    // Gently, so that the library removes its shared memory.
    behind.terminate(PATIENCE)?;
    daemon.start()?;
    third.udhcpc(&[])?.next("event leasefail")?;
    assert_eq!(leases(&daemon)?.len(), 2);
    Ok(())
}
