//! `muster ipxe`, without a daemon.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use muster_lab::{wait_for, wait_until};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;

use crate::Controller;

const SERVER: &str = "[server]\nstate_dir = 'state'\nsocket = 'api.sock'\nipxe_dirs = ['.']\n";
const PATIENCE: Duration = Duration::from_secs(60);
/// As little as passes for a PXE boot program.
const PXE: &[u8] = b"\xea\x05\x00\xc0\x07!PXE";
const EMBED: &str = "cat stub \"$MUSTER_IPXE_SCRIPT\" >\"$MUSTER_IPXE_OUTPUT\"";
const HANG: &str = "echo compiling; sleep 600 & echo $! >child; wait";

impl Controller {
    fn building(keys: &str) -> Self {
        let controller = Self::with(&format!("{SERVER}[server.ipxe_build]\nloaders = ['undionly.kpxe']\n{keys}"));
        controller.write("stub", PXE);
        controller.set_build(EMBED);
        controller
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        fs::write(&path, content).unwrap();
        path
    }

    fn set_build(&self, lines: &str) {
        self.write("recipe", lines);
        // Written by another process: a file that a thread of ours has open for writing could not be run.
        let mut writer = Command::new("sh");
        writer.args(["-c", "(echo '#!/bin/sh'; cat recipe) >build"]).current_dir(&self.0).status().unwrap();
        fs::set_permissions(self.0.path().join("build"), fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn bios_loader(&self) -> Value {
        serde_json::from_str::<Value>(&self.output("ipxe list --json")).unwrap()[0].take()
    }

    fn bios_bytes(&self) -> Vec<u8> {
        fs::read(self.0.path().join("state/ipxe").join(self.bios_loader()["sha256"].as_str().unwrap())).unwrap()
    }

    fn hanging_child(&self) -> u32 {
        let read = || fs::read_to_string(self.0.path().join("child")).ok()?.strip_suffix('\n')?.parse().ok();
        wait_for("the build to start", PATIENCE, || Ok(read())).unwrap()
    }
}

fn wait_for_end(pid: u32) {
    // A zombie has no command line.
    let has_ended = || fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty();
    wait_until("the build's child to end", PATIENCE, || Ok(has_ended())).unwrap();
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in {text}"));
}

#[test]
fn an_added_loader_wins_until_it_is_removed() {
    let controller = Controller::building("command = ['./build']");
    controller.write("undionly.kpxe", "from the folder");
    let file = controller.write("mine", PXE);
    assert_says(&controller.output(&format!("ipxe add undionly.kpxe {}", file.display())), &["(added: "]);
    fs::remove_file(file).unwrap();
    assert_says(&controller.error("ipxe rebuild", 0), &["the added undionly.kpxe wins"]);
    assert_eq!(controller.bios_bytes(), PXE);
    assert_says(&controller.output("ipxe list"), &["ORIGIN", " added ", "Not found:", "ipxe-signed-arm64.efi"]);

    assert_says(&controller.output("ipxe remove undionly.kpxe"), &["(built: "]);
    controller.write("muster.toml", SERVER);
    assert_eq!(controller.bios_loader()["origin"], "folder");
    assert_says(&controller.error("ipxe remove undionly.kpxe", 1), &["was not added"]);
}

#[test]
fn a_refused_add_says_why_and_changes_nothing() {
    let controller = Controller::with(SERVER);
    let [pxe, page] = [("pxe", PXE), ("page", b"<html>")].map(|(name, bytes)| controller.write(name, bytes));
    let (pxe, page, zeros) = (pxe.display(), page.display(), "0".repeat(64));
    for (arguments, status, cause) in [
        (format!("snponly.efi {pxe}"), 1, "must be a UEFI application for x86_64"),
        (format!("undionly.kpxe {page}"), 1, "is not a PXE boot program"),
        (format!("undionly.kpxe {pxe} --sha256 {zeros}"), 1, "correct --sha256"),
        (format!("undionly.kpxe {pxe} --sha256 abc"), 2, "64 hexadecimal digits"),
        (format!("undionly.kpxe {pxe}.gone"), 1, "No such file"),
        (format!("undionly.kpxe {}", controller.0.path().display()), 1, "not a plain file"),
        (format!("undionly {pxe}"), 2, "undionly.kpxe"),
        ("undionly.kpxe ftp://me:hunter2@mirror.invalid/x".to_owned(), 1, "does not fetch ftp"),
    ] {
        let error = controller.error(&format!("ipxe add {arguments}"), status);
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
    assert!(!controller.0.path().join("state").exists());
}

#[test]
fn a_download_needs_its_checksum_and_leaves_no_credentials() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for (status, stream) in ["404 Not Found", "200 OK"].into_iter().zip(listener.incoming()) {
            let mut stream = stream.unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            stream.write_all(&[format!("HTTP/1.0 {status}\r\n\r\n").as_bytes(), PXE].concat()).unwrap();
        }
    });
    let controller = Controller::with(SERVER);
    let add = format!("ipxe add undionly.kpxe http://me:hunter2@{address}/u.kpxe?key=hunter2");
    let checked = format!("{add} --sha256 {}", hex::encode(ring::digest::digest(&ring::digest::SHA256, PXE)));
    let mut said = controller.error(&add, 1) + &controller.error(&checked, 1) + &controller.output(&checked);
    assert_says(&said, &["give its checksum with --sha256", "404", "(added: "]);
    assert_eq!(controller.bios_loader()["source"], format!("http://{address}/u.kpxe"));
    said += &fs::read_to_string(controller.0.path().join("state/ipxe/added/undionly.kpxe.json")).unwrap();
    assert!(!said.contains("hunter2"), "{said}");
}

#[test]
fn a_build_is_handed_the_built_in_script_and_its_target() {
    let controller = Controller::building("command = ['./build', '{loader}', 'a b;{target}']");
    controller.set_build(&format!("{EMBED}; echo \"$# $1 $2 $MUSTER_IPXE_LOADER $MUSTER_IPXE_TARGET\" >>runs"));
    controller.output("ipxe rebuild");
    controller.output("ipxe rebuild undionly.kpxe");
    assert_eq!(controller.bios_bytes(), [PXE, include_bytes!("../../ipxe/embedded.ipxe")].concat());
    assert_eq!(
        fs::read_to_string(controller.0.path().join("runs")).unwrap(),
        "2 undionly.kpxe a b;bin/undionly.kpxe undionly.kpxe bin/undionly.kpxe\n".repeat(2)
    );
}

#[test]
fn a_change_to_any_input_outdates_a_build() {
    let controller = Controller::building("script = 'own.ipxe'\ninputs = 'stub'\ncommand = ['./build', 'first']");
    controller.write("own.ipxe", "#!ipxe\n");
    assert_says(&controller.error("ipxe list", 0), &["is not built yet"]);
    let config = fs::read_to_string(controller.0.path().join("muster.toml")).unwrap();
    let changes: [&dyn Fn(); 4] = [
        &|| drop(controller.write("own.ipxe", "#!ipxe\nshell\n")),
        &|| drop(controller.write("stub", [PXE, b"2"].concat())),
        &|| drop(controller.write("muster.toml", config.replace("first", "second"))),
        &|| controller.set_build(&format!("{EMBED} # changed")),
    ];
    for change in changes {
        controller.output("ipxe rebuild");
        assert_eq!(controller.bios_loader()["warnings"], serde_json::json!([]));
        change();
        assert_says(&controller.error("ipxe list", 0), &["was built from other inputs"]);
    }
    controller.write("own.ipxe", "dhcp\n");
    assert_says(&controller.error("ipxe rebuild", 1), &["begin it with #!ipxe"]);
}

#[test]
fn a_failed_build_keeps_the_old_binary_and_shows_the_end_of_its_output() {
    let controller = Controller::building("command = ['./build']");
    controller.output("ipxe rebuild");
    let old = controller.bios_bytes();
    let noisy = "cp stub $MUSTER_IPXE_OUTPUT; seq 100000; echo no https://me:hunter2@git.invalid/ >&2; exit 3";
    for (recipe, parts) in [
        (noisy, &["exit status: 3", "| 100000\n  | no https://"][..]),
        ("echo forgot", &["left no loader", "| forgot"]),
        ("echo text | tee $MUSTER_IPXE_OUTPUT", &["is not a PXE boot program", "| text"]),
    ] {
        controller.set_build(recipe);
        let error = controller.error("ipxe rebuild", 1);
        assert_says(&error, parts);
        assert!(error.lines().count() < 40 && !error.contains("hunter2"), "{error}");
        assert_eq!(controller.bios_bytes(), old);
    }
}

#[test]
fn a_build_that_takes_too_long_is_killed_with_its_children() {
    let controller = Controller::building("command = ['./build']\ntimeout = '3s'");
    controller.set_build(HANG);
    assert_says(&controller.error("ipxe rebuild", 1), &["killed after 3s", "| compiling"]);
    wait_for_end(controller.hanging_child());
}

#[test]
fn an_interrupted_rebuild_leaves_nothing_running() {
    let controller = Controller::building("command = ['sh', 'build']");
    controller.set_build(HANG);
    let mut command = Command::new(env!("CARGO_BIN_EXE_muster"));
    command.args(["--config", "muster.toml", "ipxe", "rebuild"]).current_dir(&controller.0).stderr(Stdio::null());
    let mut rebuild = command.spawn().unwrap();
    let child = controller.hanging_child();
    kill(Pid::from_raw(rebuild.id().cast_signed()), Signal::SIGINT).unwrap();
    assert_eq!(rebuild.wait().unwrap().code(), Some(1));
    wait_for_end(child);
}

#[test]
fn mistakes_in_a_build_are_named() {
    for (keys, cause) in [
        ("script = 'x'", "has no `command`"),
        ("command = 'make all'", "no shell reads it"),
        ("command = []", "`command` is empty"),
        ("command = ['make'], loaders = ['shimx64.efi']", "is signed, so it cannot be built"),
        ("command = ['make'], loaders = ['snponly.ef']", "snponly.efi"),
        ("command = ['make'], loaders = []", "`loaders` is empty"),
        ("command = ['no-such-program']", "no program no-such-program in PATH"),
        ("command = ['./muster.toml']", "make it executable"),
        ("command = ['true'], inputs = ['.']", "not a plain file; correct `inputs`"),
    ] {
        let controller = Controller::with(&format!("{SERVER}ipxe_build = {{ {keys} }}"));
        assert_says(&controller.error("ipxe rebuild", 1), &[cause]);
    }
    assert_says(&Controller::with(SERVER).error("ipxe rebuild", 1), &["no build command is set"]);
    assert_says(&Controller::building("command = ['true']").error("ipxe rebuild snp.efi", 1), &["not among"]);
}
