//! ISOs, trees and streams on the boot port.

use std::{
    fs,
    os::unix::fs::{FileExt, MetadataExt, PermissionsExt, chown, symlink},
    path::Path,
    process::Command,
};

use anyhow::Result;
use muster_lab::{CommandExt, Manners, WebServer, make_iso, sha256, skip_unless_enabled};
use serde_json::json;

use crate::rig::Rig;

const TREEINFO: &str = "[release]\nname = Rocky Linux\nversion = 9.4\n[tree]\narch = x86_64\n";
const ROCKY: [(&str, &[u8]); 6] = [
    (".treeinfo", TREEINFO.as_bytes()),
    ("images/pxeboot/vmlinuz", b"kernel"),
    ("images/pxeboot/initrd.img", b"initrd"),
    ("EFI/BOOT/BOOTX64.EFI", b"shim"),
    ("EFI/BOOT/grubx64.efi", b"grub"),
    ("Packages/g++ 1.rpm", b"0123456789"),
];

/// Makes `keys` those of the image that the machine `own` boots.
fn declare(rig: &mut Rig, keys: &str) -> Result<()> {
    let config = fs::read_to_string(rig.path("muster.toml"))?;
    fs::write(rig.path("muster.toml"), config.replace("kernel = \"kernel\"", keys))?;
    rig.restart()
}

fn body(rig: &Rig, path: &str) -> Result<String> {
    let answer = rig.own.get(path)?;
    assert_eq!(answer.status, 200, "{path}: {}\n{}", answer.body, rig.daemon.log()?);
    Ok(answer.body)
}

fn boot_file(rig: &Rig, name: &str) -> Result<String> {
    body(rig, &format!("/_/machines/own/boot/{name}"))
}

fn mirror(rig: &Rig) -> Result<WebServer> {
    rig.node.namespace.run(|| WebServer::start("192.168.25.12"))
}

fn assert_serves_rocky(rig: &Rig) -> Result<()> {
    rig.own.netboot()?;
    for (name, content) in [("kernel", "kernel"), ("initrd0", "initrd"), ("shim", "shim")] {
        assert_eq!(boot_file(rig, name)?, content);
    }
    assert_eq!(body(rig, "/_/ipxe/own/grubx64.efi")?, "grub");
    assert_eq!(body(rig, "/_/repo/own/.treeinfo")?, TREEINFO);
    let outside = ["../muster.toml", "%2e%2e/muster.toml", "Packages/..%2f..%2fmuster.toml", "%00", "Packages", "nope"];
    let paths = outside.map(|path| format!("/_/repo/own/{path}"));
    for path in
        paths.iter().map(String::as_str).chain(["/_/machines/own/boot/rootfs", "/_/repo/disk/x", "/_/repo/x.iso"])
    {
        assert_eq!(rig.own.get(path)?.status, 404, "{path}");
    }
    assert_eq!(rig.own.get("/_/machines/own/boot/aarch64/kernel")?.status, 503);
    rig.wait_for_status("own", "is for x86_64, not for aarch64")
}

#[test]
fn an_iso_boots_and_is_its_own_repository() -> Result<()> {
    skip_unless_enabled!();
    let mut rig = Rig::new()?;
    make_iso(&rig.path("a.iso"), "Rocky", &ROCKY)?;
    declare(&mut rig, "iso = 'a.iso'")?;
    assert_serves_rocky(&rig)?;

    let package = "/_/repo/own//Packages/g%2B+%201.rpm";
    let part = rig.own.request("GET", package, &["Range: bytes=2-4"], "")?;
    assert_eq!((part.status, part.body.as_str()), (206, "234"));
    let head = rig.own.request("HEAD", package, &[], "")?;
    assert!(head.head.contains("Content-Length: 10\r\n") && head.body.is_empty());
    let held = head.head.lines().find(|line| line.starts_with("Etag")).unwrap().replace("Etag", "If-None-Match");
    assert_eq!(rig.own.request("GET", package, &[&held], "")?.status, 304);
    let mut curl = rig.own.namespace.command("curl");
    curl.args(["--noproxy", "*", "-fsS", "http://192.168.25.1:8888/_/repo/own.iso", "-o"])
        .arg(rig.path("got"))
        .checked()?;
    assert_eq!(sha256(&rig.path("got"))?, sha256(&rig.path("a.iso"))?);

    make_iso(&rig.path("a.iso"), "Rocky", &[ROCKY[0], ("images/pxeboot/vmlinuz", b"newer"), ROCKY[2], ROCKY[5]])?;
    assert_eq!(boot_file(&rig, "kernel")?, "newer");
    assert_eq!(rig.own.request("GET", package, &[&held], "")?.status, 200);
    Ok(())
}

#[test]
fn apt_downloads_from_an_iso() -> Result<()> {
    skip_unless_enabled!();
    let mut rig = Rig::new()?;
    let (deb, name) = (vec![7; 300_000], "pool/main/g/g++_1~rc+b1_all.deb");
    fs::write(rig.path("deb"), &deb)?;
    let digest = sha256(&rig.path("deb"))?;
    let packages = format!(
        "Package: g++\nVersion: 1~rc+b1\nArchitecture: all\nFilename: {name}\nSize: 300000\nSHA256: {digest}\n"
    );
    make_iso(&rig.path("a.iso"), "Debian", &[("Packages", packages.as_bytes()), (name, &deb)])?;
    declare(&mut rig, "iso = 'a.iso'\nkernel = 'kernel'\ninitrd = 'kernel'")?;
    let root = rig.path("apt");
    fs::create_dir_all(root.join("etc/apt"))?;
    fs::create_dir_all(root.join("var/lib/apt/lists/partial"))?;
    fs::create_dir_all(root.join("var/cache/apt/archives/partial"))?;
    fs::write(root.join("etc/apt/sources.list"), "deb [trusted=yes] http://192.168.25.1:8888/_/repo/own ./")?;
    let settings = format!("Dir {root:?}; Dir::State::status \"/dev/null\"; Acquire::http::Proxy \"DIRECT\";");
    fs::write(root.join("apt.conf"), settings + "APT::Sandbox::User \"root\";")?;
    for arguments in [&["update"][..], &["download", "g++"]] {
        let mut apt = rig.own.namespace.command("apt-get");
        apt.env("APT_CONFIG", root.join("apt.conf")).current_dir(&root).args(arguments).checked()?;
    }
    assert_eq!(fs::read(root.join("g++_1~rc+b1_all.deb"))?, deb);
    Ok(())
}

#[test]
fn a_file_over_4_gib_is_read_across_its_extents() -> Result<()> {
    skip_unless_enabled!();
    let mut rig = Rig::new()?;
    // xorriso ends the first extent one sector short of 4 GiB.
    let (seam, text) = ((4_u64 << 30) - 2048, "before|after");
    fs::File::create(rig.path("big"))?.write_all_at(text.as_bytes(), seam - 6)?;
    let sparsely =
        "set -o pipefail; xorriso -as mkisofs -quiet -R -iso-level 3 big | cp --sparse=always /dev/stdin a.iso";
    Command::new("bash").current_dir(rig.path("")).args(["-c", sparsely]).checked()?;
    declare(&mut rig, "iso = 'a.iso'")?;
    let part = rig.own.request("GET", "/_/repo/own/big", &[&format!("Range: bytes={}-", seam - 6)], "")?;
    assert_eq!((part.status, part.body.as_str()), (206, text));
    Ok(())
}

#[test]
fn a_tree_is_served_as_far_as_it_reaches() -> Result<()> {
    skip_unless_enabled!();
    let mut rig = Rig::new()?;
    for (path, bytes) in ROCKY {
        let path = rig.path("tree").join(path);
        fs::create_dir_all(path.parent().unwrap())?;
        fs::write(path, bytes)?;
    }
    symlink(rig.path("tree/images"), rig.path("tree/inside"))?;
    symlink("..", rig.path("tree/outside"))?;
    Command::new("mkfifo").arg(rig.path("tree/pipe")).checked()?;
    declare(&mut rig, "tree = 'tree'\n[image.all]\ntree = '.'")?;
    assert_serves_rocky(&rig)?;
    assert_eq!(body(&rig, "/_/repo/own/inside/pxeboot/vmlinuz")?, "kernel");
    assert!(rig.path("state/muster.db").exists());
    for path in ["own/outside/muster.toml", "own/pipe", "own.iso", "all/state/muster.db"] {
        assert_eq!(rig.own.get(&format!("/_/repo/{path}"))?.status, 404, "{path}");
    }
    Ok(())
}

#[test]
fn a_mirror_with_credentials_is_relayed_and_followed() -> Result<()> {
    skip_unless_enabled!();
    let mut rig = Rig::new()?;
    let web = mirror(&rig)?;
    ROCKY.iter().for_each(|(path, bytes)| drop(web.put(&format!("os/{path}"), bytes)));
    declare(&mut rig, &format!("tree = '{}'", web.url("os/").replace("//", "//ops:hush@")))?;
    assert_serves_rocky(&rig)?;
    assert_eq!(rig.own.request("GET", "/_/repo/own/EFI/BOOT/grubx64.efi", &["Range: bytes=2-"], "")?.body, "ub");
    let requests = web.take_requests();
    assert!(requests.iter().all(|head| head.starts_with("get /os/") && head.contains("authorization: basic")));
    assert!(!(rig.daemon.log()? + &rig.daemon.cli(&["image", "list", "--json"])?).contains("hush"));

    fs::write(rig.path("newer"), "newer")?;
    web.put("os/images/pxeboot/vmlinuz", "newer");
    let checksums = format!("[checksums]\nimages/pxeboot/vmlinuz = sha256:{}\n", sha256(&rig.path("newer"))?);
    web.put("os/.treeinfo", checksums + TREEINFO);
    assert_eq!(boot_file(&rig, "kernel")?, "kernel");
    Command::new("find")
        .arg(rig.path("state/images/layouts"))
        .args("-exec touch -d -1hour {} +".split(' '))
        .checked()?;
    assert_eq!(boot_file(&rig, "kernel")?, "newer");
    Ok(())
}

#[test]
fn a_relay_shows_no_folder_and_keeps_the_credentials_to_the_tree() -> Result<()> {
    skip_unless_enabled!();
    let mut rig = Rig::new()?;
    let (web, cdn) = (mirror(&rig)?, mirror(&rig)?);
    ROCKY.iter().for_each(|(path, bytes)| drop(web.put(&format!("os/{path}"), bytes)));
    for path in ["os", "os/", "os/images/", "outside"] {
        web.put(path, "private");
    }
    web.redirect("os/images", "/os/images/");
    web.redirect("os/out", "/outside");
    web.redirect("os/images/pxeboot/initrd.img", "/outside");
    web.redirect("os/moved", "images/pxeboot/vmlinuz");
    web.redirect("os/far", &cdn.url("first"));
    cdn.redirect("first", &cdn.put("second", "far"));
    web.redirect("os/loop", "loop");
    declare(&mut rig, &format!("tree = '{}'", web.url("os/").replace("//", "//ops:hush@")))?;
    for path in [".", "%2e", "./", "images", "images/", "images/.", "out"] {
        assert_eq!(rig.own.get(&format!("/_/repo/own/{path}"))?.status, 404, "{path}");
    }
    assert_eq!([body(&rig, "/_/repo/own/./moved")?, body(&rig, "/_/repo/own/far")?], ["kernel", "far"]);
    for path in ["/_/repo/own/loop", "/_/machines/own/boot/initrd0"] {
        assert_eq!(rig.own.get(path)?.status, 503, "{path}");
    }
    assert!(web.take_requests().iter().all(|head| head.starts_with("get /os/") && head.contains("authorization")));
    let far = cdn.take_requests();
    assert!(far.len() == 2 && !far.concat().contains("authorization"), "{far:?}");
    Ok(())
}

#[test]
fn a_broken_iso_is_not_downloaded_for_each_request() -> Result<()> {
    skip_unless_enabled!();
    let mut rig = Rig::new()?;
    let web = mirror(&rig)?;
    declare(&mut rig, &format!("iso = '{}'", web.put("a.iso", "<html>")))?;
    for _ in 0..3 {
        assert_eq!(rig.own.get("/_/machines/own/boot/kernel")?.status, 503);
    }
    assert_eq!(web.take_requests().len(), 1);
    make_iso(&rig.path("a.iso"), "Rocky", &ROCKY)?;
    web.put("a.iso", fs::read(rig.path("a.iso"))?);
    rig.daemon.cli(&["image", "pull", "own"])?;
    assert_eq!(boot_file(&rig, "kernel")?, "kernel");
    Ok(())
}

#[test]
fn a_machine_that_is_early_shows_why_it_waits_and_a_restart_loses_nothing() -> Result<()> {
    skip_unless_enabled!();
    let mut rig = Rig::new()?;
    make_iso(&rig.path("a.iso"), "Rocky", &ROCKY)?;
    let (web, iso) = (mirror(&rig)?, fs::read(rig.path("a.iso"))?);
    web.behave(Manners { stalls_after: Some(iso.len() / 2), ..Manners::default() });
    declare(&mut rig, &format!("iso = '{}'", web.put("a.iso", &iso)))?;
    rig.own.netboot()?;
    assert_eq!(rig.own.get("/_/machines/own/boot/kernel")?.status, 503);
    rig.wait_for_status("own", "still fetching image own (50% of")?;
    rig.daemon.kill()?;
    web.behave(Manners::default());
    rig.daemon.start()?;
    assert_eq!(boot_file(&rig, "kernel")?, "kernel");
    let requests = web.take_requests();
    assert!(requests.len() == 2 && requests[1].contains(&format!("range: bytes={}-", iso.len() / 2)), "{requests:?}");
    Ok(())
}

#[test]
fn a_coreos_machine_keeps_its_build_across_a_pull() -> Result<()> {
    skip_unless_enabled!();
    let mut rig = Rig::new()?;
    let (web, scratch) = (mirror(&rig)?, rig.path("scratch"));
    let publish = |build: &str| {
        let architecture = |arch: &str| {
            let [kernel, initramfs, rootfs] = ["kernel", "initramfs", "rootfs"].map(|file| {
                let name = format!("{build}-{file}.{arch}");
                fs::write(&scratch, &name).unwrap();
                json!({"location": web.put(&name, &name), "sha256": sha256(&scratch).unwrap()})
            });
            let pxe = json!({"kernel": kernel, "initramfs": initramfs, "rootfs": rootfs});
            json!({"artifacts": {"metal": {"release": build, "formats": {"pxe": pxe}}}})
        };
        let architectures = json!({"x86_64": architecture("x86_64"), "aarch64": architecture("aarch64")});
        web.put("stream.json", json!({"architectures": architectures}).to_string())
    };
    declare(&mut rig, &format!("stream = '{}'", publish("1")))?;
    assert_eq!(boot_file(&rig, "aarch64/kernel")?, "1-kernel.aarch64");
    assert_eq!(boot_file(&rig, "kernel")?, "1-kernel.x86_64");
    publish("2");
    rig.daemon.cli(&["image", "pull", "own"])?;
    assert_eq!([boot_file(&rig, "initrd0")?, boot_file(&rig, "rootfs")?], ["1-initramfs.x86_64", "1-rootfs.x86_64"]);
    assert_eq!([boot_file(&rig, "kernel")?, boot_file(&rig, "rootfs")?], ["2-kernel.x86_64", "2-rootfs.x86_64"]);
    rig.restart()?;
    assert_eq!(fs::read_dir(rig.path("state/images/files"))?.count(), 3 + 1, "one build, and the disk image");
    Ok(())
}

fn declare_kernel(dir: &Path, source: &str) -> Result<()> {
    fs::create_dir_all(dir.join("state"))?;
    Ok(fs::write(dir.join("muster.toml"), format!("[server]\nstate_dir = 'state'\n[image.a]\nkernel = '{source}'"))?)
}

#[test]
fn a_full_disk_is_named_and_left_as_it_was() -> Result<()> {
    skip_unless_enabled!();
    let (dir, web, kernel) = (tempfile::tempdir()?, WebServer::start("127.0.0.1")?, vec![1; 3 << 20]);
    fs::write(dir.path().join("kernel"), &kernel)?;
    let url = web.put("kernel", &kernel);
    for (source, omits_length, cause) in
        [("kernel", false, "3 MiB needed"), (&url, false, "too full"), (&url, true, "is full")]
    {
        declare_kernel(dir.path(), source)?;
        web.behave(Manners { omits_length, ..Manners::default() });
        let script = "mount -t tmpfs -o size=1m none state && ! \"$0\" --config muster.toml image pull 2>&1 \
                      && ! find state -type f -size +0 | grep .";
        let mut shell = Command::new("unshare");
        shell.current_dir(&dir).env("NO_PROXY", "127.0.0.1").args([
            "-m",
            "sh",
            "-c",
            script,
            env!("CARGO_BIN_EXE_muster"),
        ]);
        let said = shell.checked()?;
        assert!(said.contains(cause) && said.contains("free some space"), "{said}");
    }
    Ok(())
}

#[test]
fn root_pulls_as_the_daemons_user() -> Result<()> {
    skip_unless_enabled!();
    let (dir, user) = (tempfile::tempdir()?, 61_234);
    declare_kernel(dir.path(), "muster.toml")?;
    fs::set_permissions(&dir, fs::Permissions::from_mode(0o755))?;
    chown(dir.path().join("state"), Some(user), Some(user))?;
    let mut muster = Command::new(env!("CARGO_BIN_EXE_muster"));
    muster.current_dir(&dir).args(["--config", "muster.toml", "image", "pull"]).checked()?;
    let stored = dir.path().join("state/images/files").join(sha256(&dir.path().join("muster.toml"))?);
    assert_eq!(fs::metadata(stored)?.uid(), user);
    Ok(())
}

#[test]
fn a_mirror_that_only_machines_reach_needs_no_more_than_its_version() -> Result<()> {
    skip_unless_enabled!();
    let mut rig = Rig::new()?;
    let config = fs::read_to_string(rig.path("muster.toml"))?;
    fs::write(rig.path("muster.toml"), config.replace("\"custom\"", "\"kickstart\""))?;
    declare(&mut rig, "kernel = 'kernel'\ntree = 'http://127.0.0.1:9/os'\nversion = '9'")?;
    let path = format!("/_/machines/own/kickstart?token={}", rig.own.netboot()?);
    assert!(body(&rig, &path)?.contains("\nurl --url=http://127.0.0.1:9/os\n"));
    assert_eq!(rig.node.get(&path)?.status, 403, "its hashes are for the machine's own address");
    Ok(())
}
