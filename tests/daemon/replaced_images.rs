//! An image is replaced while it is being downloaded.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    os::unix::fs::FileExt,
};

use anyhow::Result;
use muster_lab::{Manners, Process, WebServer, make_iso, skip_unless_enabled, wait_until};

use crate::rig::{PATIENCE, Rig};

#[test]
fn a_machine_finishes_the_kernel_that_it_began_and_the_next_gets_the_new_one() -> Result<()> {
    skip_unless_enabled!();
    let rig = Rig::new()?;
    let mut download = rig.begin_download()?;
    rig.write("kernel", "a newer one")?;
    assert_eq!(rig.own.get("/_/machines/own/boot/kernel")?.body, "a newer one");
    rig.daemon.cli(&["image", "pull"])?;
    download.finish()
}

#[test]
fn a_file_of_an_iso_that_is_overwritten_is_cut_short_and_never_mixed() -> Result<()> {
    skip_unless_enabled!();
    const BYTES: usize = 32 << 20;
    let rig = Rig::new()?;
    make_iso(&rig.path("a.iso"), "Any", &[("large", &vec![7; BYTES][..])])?;
    rig.edit("kernel = \"kernel\"", "iso = 'a.iso'\nkernel = 'kernel'\ninitrd = 'kernel'")?;
    rig.daemon.cli(&["reload"])?;
    let mut stream = BufReader::new(rig.own.connect(8888)?);
    stream.get_mut().write_all(b"GET /_/repo/own/large HTTP/1.0\r\n\r\n")?;
    while stream.skip_until(b'\n')? > 2 {}

    fs::File::options().write(true).open(rig.path("a.iso"))?.write_all_at(&vec![8; BYTES], 0)?;
    let mut received = Vec::new();
    stream.read_to_end(&mut received)?;
    assert!(received.len() < BYTES && received == vec![7; received.len()]);
    rig.daemon.wait_for_log("it changed while it was read")
}

#[test]
fn a_download_of_musters_own_that_meets_a_new_file_starts_over() -> Result<()> {
    skip_unless_enabled!();
    let mut rig = Rig::new()?;
    let web = rig.node.namespace.run(|| WebServer::start("192.168.25.12"))?;
    let url = web.put("kernel", "old ".repeat(100_000));
    web.behave(Manners { stalls_after: Some(100_000), ..Manners::default() });
    rig.daemon.kill()?;
    rig.edit("kernel = \"kernel\"", &format!("kernel = '{url}'"))?;
    let mut pull = Process::spawn_logged(&mut rig.daemon.command(&["image", "pull", "own"]), &rig.path("pull.log"))?;
    wait_until("a part to be stored", PATIENCE, || {
        let parts = fs::read_dir(rig.path("state/images/partial"))?;
        Ok(parts.flatten().any(|part| part.metadata().is_ok_and(|it| it.len() > 50_000)))
    })?;
    pull.kill()?;

    let newer = "newer".repeat(80_000);
    web.put("kernel", &newer);
    web.behave(Manners::default());
    rig.daemon.start()?;
    assert!(rig.own.get("/_/machines/own/boot/kernel")?.body == newer);
    Ok(())
}
