//! The command line, as an unprivileged user meets it.

mod clouds;
mod image;
mod init;
mod ipxe;
mod templates;

use std::{
    fs,
    process::{Command, Output},
};

use tempfile::TempDir;

const SITE: &str = r#"
[server]
state_dir = "state"
socket = "api.sock"
ipxe_dirs = ["ipxe"]

[image.debian]
disk_image = "https://images.invalid/debian.raw.zst"

[image.own]
kernel = "vmlinuz"
initrd = ["first.img", "second.img"]

[profile.node]
installer = "disk-image"
image = "debian"
kernel_args = "console=ttyS0 quiet"

[machine.Node1]
mac = "5254.0012.3456"
profile = "node"

[machine.own]
mac = "52:54:00:00:00:02"
installer = "custom"
image = "own"

[machine.printer]
mac = "52:54:00:00:00:03"
"#;

struct Controller(TempDir);

impl Controller {
    fn with(config: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("muster.toml"), config).unwrap();
        Self(dir)
    }

    fn run(&self, arguments: &str) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_muster"));
        command.env("MUSTER_CONFIG", self.0.path().join("muster.toml")).args(arguments.split(' ')).output().unwrap()
    }

    fn output(&self, arguments: &str) -> String {
        let output = self.run(arguments);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn error(&self, arguments: &str, status: i32) -> String {
        let output = self.run(arguments);
        assert_eq!(output.status.code(), Some(status), "{arguments}");
        String::from_utf8(output.stderr).unwrap()
    }
}

#[test]
fn check_needs_no_daemon_image_or_state() {
    let controller = Controller::with(SITE);
    assert!(controller.output("check").ends_with("is valid: 0 networks, 2 images, 0 clusters, 3 machines\n"));
    assert!(!controller.0.path().join("state").exists());
}

#[test]
fn check_and_serve_report_every_error_with_its_line() {
    let controller = Controller::with(
        "[machine.a]\nmac = \"nonsense\"\n\n[machine.b]\nmac = \"52:54:00:00:00:01\"\nprofil = \"x\"\n",
    );
    for command in ["check", "serve"] {
        let report = controller.error(command, 1);
        for part in ["muster.toml:2", "not a MAC address", "muster.toml:6", "profile"] {
            assert!(report.contains(part), "{part} is missing from {report}");
        }
    }
}

#[test]
fn the_readmes_configuration_is_valid() {
    let readme = include_str!("../../README.md");
    let example = readme.split("```toml").nth(1).unwrap().split("```").next().unwrap();
    assert!(Controller::with(example).output("check").contains("1 machine"));
}

#[test]
fn the_rendered_script_names_each_initrd_on_the_kernel_line() {
    let script = Controller::with(SITE).output("render own ipxe");
    let commands: Vec<&str> =
        script.lines().filter(|line| line.starts_with("kernel") || line.starts_with("initrd")).collect();
    assert_eq!(
        commands,
        [
            "kernel http://SERVER:8888/_/machines/own/boot/kernel initrd=initrd0 initrd=initrd1 \
             muster.status=http://SERVER:8888/own/status?token=TOKEN || goto again",
            "initrd --name initrd0 http://SERVER:8888/_/machines/own/boot/initrd0 || goto again",
            "initrd --name initrd1 http://SERVER:8888/_/machines/own/boot/initrd1 || goto again",
        ]
    );
}

#[test]
fn a_disk_image_machine_has_a_runtime_and_user_data() {
    let controller = Controller::with(SITE);
    assert!(controller.output("render NODE1 ipxe").contains(" console=ttyS0 quiet || "));

    let runtime = controller.0.path().join("runtime.sh");
    fs::write(&runtime, controller.output("render node1 runtime")).unwrap();
    assert!(Command::new("sh").arg("-n").arg(&runtime).status().unwrap().success());

    let user_data = controller.output("render node1 user-data");
    let settings: serde_json::Value = serde_json::from_str(user_data.strip_prefix("#cloud-config\n").unwrap()).unwrap();
    assert_eq!(settings["hostname"], "node1");
}

#[test]
fn what_cannot_be_rendered_says_why() {
    let controller = Controller::with(SITE);
    assert!(controller.error("render printer ipxe", 1).contains("has no profile"));
    assert!(controller.error("render own user-data", 1).contains("custom installer"));
    assert!(controller.error("render nobody ipxe", 1).contains("no machine named nobody"));
}

#[test]
fn ipxe_list_shows_where_a_loader_comes_from() {
    let controller = Controller::with(SITE);
    let loader = controller.0.path().join("ipxe/undionly.kpxe");
    fs::create_dir(loader.parent().unwrap()).unwrap();
    fs::write(&loader, "abc").unwrap();
    let listed: serde_json::Value = serde_json::from_str(&controller.output("ipxe list --json")).unwrap();
    let entry = listed.as_array().unwrap().iter().find(|entry| entry["name"] == "undionly.kpxe").unwrap();
    assert_eq!(entry["source"], loader.to_str().unwrap());
    assert_eq!(entry["sha256"], "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

#[test]
fn without_a_daemon_commands_say_how_to_start_one() {
    let controller = Controller::with(SITE);
    for command in ["machine list", "install node1", "events -f", "leases", "wait node1 --for done", "ssh node1"] {
        assert!(controller.error(command, 1).contains("start `muster serve`"), "{command}");
    }
}

#[test]
fn wrong_usage_exits_with_2() {
    let controller = Controller::with(SITE);
    assert!(controller.error("wait node1 --for ready", 2).contains("awaiting-install"));
    controller.error("install", 2);
}
