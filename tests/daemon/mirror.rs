//! A network's mirror, with the manual's own settings for nginx.

use std::fs;

use anyhow::Result;
use muster_lab::{CommandExt, Nginx, make_iso, sha256, skip_unless_enabled, wait_until};

use crate::rig::{PATIENCE, Rig};

const KERNEL: &str = "/_/machines/own/boot/kernel";
const MIRROR: &str = "192.168.25.12";
const MUSTER: &str = "192.168.25.1";

fn large(word: &str) -> String {
    word.repeat((2 << 20) / word.len())
}

fn with_mirror() -> Result<Rig> {
    let rig = Rig::new()?;
    rig.write("kernel", large("kernel"))?;
    rig.edit("dhcp = \"off\"", &format!("dhcp = 'off'\nmirror = 'http://{MIRROR}:8080'"))?;
    rig.daemon.cli(&["reload"])?;
    Ok(rig)
}

/// Who sent it, once it has come as `expected`.
fn sender(rig: &Rig, agent: &str, path: &str, expected: &str) -> Result<String> {
    let mut curl = rig.own.namespace.command("curl");
    curl.args(["--noproxy", "*", "-fsSL", "-w", "%{remote_ip}", "-A", agent, "-o"]).arg(rig.path("got"));
    let sender = curl.arg(format!("http://{MUSTER}:8888{path}")).checked()?;
    assert!(fs::read_to_string(rig.path("got"))? == expected, "another file came for {path}");
    Ok(sender)
}

#[test]
fn a_cache_sends_large_files_by_itself_and_never_an_outdated_one() -> Result<()> {
    skip_unless_enabled!();
    let mut rig = with_mirror()?;
    let _cache = Nginx::as_documented(&rig.node.namespace, "proxy_cache")?;
    assert_eq!(sender(&rig, "iPXE/1.21.1", KERNEL, &large("kernel"))?, MIRROR);
    assert!(rig.daemon.cli(&["explain", "own"])?.contains(MIRROR));
    let copy = format!("http://{MIRROR}:8080/_/images/{0}?copy={0}", sha256(&rig.path("kernel"))?);
    rig.daemon.kill()?;
    rig.own.namespace.command("curl").args(["--noproxy", "*", "-fsSo/dev/null", &copy]).checked()?;
    rig.daemon.start()?;

    rig.write("kernel", large("newer"))?;
    assert_eq!(sender(&rig, "iPXE/1.21.1", KERNEL, &large("newer"))?, MIRROR);
    for agent in ["GRUB 2.12", "UefiHttpBoot/1.0", ""] {
        assert_eq!(sender(&rig, agent, KERNEL, &large("newer"))?, MUSTER, "{agent}");
    }
    rig.write("kernel", "small")?;
    assert_eq!(sender(&rig, "iPXE/1.21.1", KERNEL, "small")?, MUSTER);

    rig.edit("kernel = \"kernel\"", "iso = 'a.iso'\nkernel = 'kernel'\ninitrd = 'kernel'")?;
    for word in ["first", "other"] {
        make_iso(&rig.path("a.iso"), "Any", &[("Packages/g++ 1.rpm", large(word).as_bytes())])?;
        rig.daemon.cli(&["reload"])?;
        assert_eq!(sender(&rig, "libdnf", "/_/repo/own/Packages/g%2B+%201.rpm", &large(word))?, MIRROR);
    }
    assert_eq!(rig.own.get("/_/repo/own/Packages/g%2B+%201.rpm?copy=outdated")?.status, 404);
    Ok(())
}

#[test]
fn a_plain_mirror_sends_what_it_has_whole_and_muster_the_rest() -> Result<()> {
    skip_unless_enabled!();
    let rig = with_mirror()?;
    let mirror = Nginx::as_documented(&rig.node.namespace, "alias")?;
    fs::create_dir(mirror.path("muster"))?;
    for (word, copy, expected) in
        [("absent", None, MUSTER), ("partial", Some(1000), MUSTER), ("whole", Some(usize::MAX), MIRROR)]
    {
        let kernel = large(word);
        rig.write("kernel", &kernel)?;
        if let Some(bytes) = copy {
            fs::write(mirror.path("muster").join(sha256(&rig.path("kernel"))?), &kernel[..bytes.min(kernel.len())])?;
        }
        assert_eq!(sender(&rig, "iPXE/1.21.1", KERNEL, &kernel)?, expected, "{word}");
    }
    wait_until("its log", PATIENCE, || Ok(mirror.downloads()?.len() == 1))?;

    drop(mirror);
    rig.write("kernel", large("later"))?;
    assert_eq!(sender(&rig, "iPXE/1.21.1", KERNEL, &large("later"))?, MUSTER);
    rig.daemon.wait_for_log("the mirror of network lab does not answer, so muster sends the files")
}
