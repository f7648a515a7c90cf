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

/// On a busy computer it may be too slow at first.
fn wait_for_mirror(rig: &Rig, agent: &str, path: &str, expected: &str) -> Result<()> {
    wait_until("the mirror to send it", PATIENCE, || Ok(sender(rig, agent, path, expected)? == MIRROR))
}

#[test]
fn machines_are_not_sent_to_a_cache_that_is_still_fetching() -> Result<()> {
    skip_unless_enabled!();
    let rig = with_mirror()?;
    let _cache = Nginx::as_documented(&rig.node.namespace, "proxy_cache")?;
    let slow =
        "table ip slow { chain in { type filter hook input priority 0; tcp sport 8888 quota over 200 kbytes drop; }; }";
    rig.node.namespace.command("nft").arg(slow).checked()?;
    assert_eq!(sender(&rig, "iPXE/1.21.1", KERNEL, &large("kernel"))?, MUSTER);
    rig.daemon.wait_for_log("the mirror of network lab is not ready for /_/images/")?;
    rig.node.namespace.command("nft").arg("flush ruleset").checked()?;
    wait_for_mirror(&rig, "iPXE/1.21.1", KERNEL, &large("kernel"))
}

#[test]
fn a_cache_sends_large_files_by_itself_and_never_an_outdated_one() -> Result<()> {
    skip_unless_enabled!();
    let mut rig = with_mirror()?;
    let _cache = Nginx::as_documented(&rig.node.namespace, "proxy_cache")?;
    wait_for_mirror(&rig, "iPXE/1.21.1", KERNEL, &large("kernel"))?;
    assert!(rig.daemon.cli(&["explain", "own"])?.contains(MIRROR));
    let copy = format!("http://{MIRROR}:8080/_/images/{0}?copy={0}", sha256(&rig.path("kernel"))?);
    rig.daemon.kill()?;
    rig.own.namespace.command("curl").args(["--noproxy", "*", "-fsSo/dev/null", &copy]).checked()?;
    rig.daemon.start()?;

    rig.write("kernel", large("newer"))?;
    wait_for_mirror(&rig, "iPXE/1.21.1", KERNEL, &large("newer"))?;
    for agent in ["GRUB 2.12", "UefiHttpBoot/1.0", ""] {
        assert_eq!(sender(&rig, agent, KERNEL, &large("newer"))?, MUSTER, "{agent}");
    }
    rig.write("kernel", "small")?;
    assert_eq!(sender(&rig, "iPXE/1.21.1", KERNEL, "small")?, MUSTER);

    rig.edit("kernel = \"kernel\"", "iso = 'a.iso'\nkernel = 'kernel'\ninitrd = 'kernel'")?;
    for word in ["first", "other"] {
        make_iso(&rig.path("a.iso"), "Any", &[("Packages/g++ 1.rpm", large(word).as_bytes())])?;
        rig.daemon.cli(&["reload"])?;
        wait_for_mirror(&rig, "libdnf", "/_/repo/own/Packages/g%2B+%201.rpm", &large(word))?;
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
        match expected {
            MIRROR => wait_for_mirror(&rig, "iPXE/1.21.1", KERNEL, &kernel)?,
            _ => assert_eq!(sender(&rig, "iPXE/1.21.1", KERNEL, &kernel)?, MUSTER, "{word}"),
        }
    }
    wait_until("its log", PATIENCE, || Ok(mirror.downloads()?.len() == 1))?;

    drop(mirror);
    rig.write("kernel", large("later"))?;
    assert_eq!(sender(&rig, "iPXE/1.21.1", KERNEL, &large("later"))?, MUSTER);
    rig.daemon.wait_for_log("the mirror of network lab does not answer, so muster sends the files")
}

#[test]
fn the_runtime_takes_a_disk_image_from_muster_when_the_mirror_refuses_it() -> Result<()> {
    skip_unless_enabled!();
    let rig = with_mirror()?;
    let only_for_muster = format!("allow {MUSTER}; deny all; location / {{ proxy_pass http://{MUSTER}:8888; }}");
    let _mirror = Nginx::start(&rig.node.namespace, &format!("server {{ listen 8080; {only_for_muster} }}"))?;
    let kernel = large("kernel");
    sender(&rig, "", KERNEL, &kernel)?;
    let path = format!("/_/images/{}", sha256(&rig.path("kernel"))?);
    wait_until("a redirect", PATIENCE, || Ok(rig.own.request("GET", &path, &["User-Agent: a"], "")?.status == 302))?;

    let runtime = include_str!("../../templates/disk-image.sh");
    let script = format!("{runtime}\nuptime_seconds() {{ echo 0; }}\nstream_failed() {{ exit 1; }}\ndownload_image");
    let mut shell = rig.own.namespace.command("sh");
    shell.env("IMAGE_URL", format!("http://{MUSTER}:8888{path}")).env("IMAGE_BYTES", kernel.len().to_string());
    let output = shell.args(["-c", &script]).output()?;
    assert!(String::from_utf8(output.stderr)?.contains("403") && output.stdout == kernel.as_bytes());
    Ok(())
}
