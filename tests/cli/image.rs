//! `muster image list`, `pull` and `remove`, without a daemon.

use std::{fs, path::PathBuf, process::Command, time::Duration};

use muster_lab::{Manners, Process, WebServer, make_iso, wait_until};
use serde_json::{Value, json};

use super::Controller;

const PATIENCE: Duration = Duration::from_secs(60);
const PART: usize = 100_000;

struct Store {
    controller: Controller,
    web: WebServer,
}

fn sum(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes.as_ref()))
}

impl Store {
    fn new() -> Self {
        Self { controller: Controller::with(""), web: WebServer::start("127.0.0.1").unwrap() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.controller.0.path().join(name)
    }

    fn declare(&self, images: &str) {
        fs::write(self.path("muster.toml"), format!("[server]\nstate_dir = 'state'\n{images}")).unwrap();
    }

    /// A boot ISO, which is also left as `local.iso`.
    fn iso(&self, version: &str) -> Vec<u8> {
        let filler = version.repeat(PART / 2);
        let files = [("images/pxeboot/vmlinuz", filler.as_bytes()), ("images/pxeboot/initrd.img", b"initrd")];
        make_iso(&self.path("local.iso"), &format!("Rocky-{version}-x86_64-dvd"), &files).unwrap();
        fs::read(self.path("local.iso")).unwrap()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_muster"));
        command.env_clear().env("MUSTER_CONFIG", self.path("muster.toml")).arg("image").args(arguments.split(' '));
        command
    }

    /// Both of its outputs.
    fn says(&self, arguments: &str, status: i32) -> String {
        let output = self.command(arguments).output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{said}");
        said
    }

    fn listed(&self, name: &str) -> Value {
        let all: Vec<Value> = serde_json::from_str(&self.says("list --json", 0)).unwrap();
        all.into_iter().find(|image| image["name"] == name).unwrap_or_default()
    }

    fn has(&self, bytes: impl AsRef<[u8]>) -> bool {
        fs::read(self.path("state/images/files").join(sum(&bytes))).is_ok_and(|stored| stored == bytes.as_ref())
    }

    fn stalled_pull(&self, manners: Manners) -> Process {
        self.web.behave(Manners { stalls_after: Some(PART), ..manners });
        let pull = Process::spawn_logged(&mut self.command("pull"), &self.path("pull.log")).unwrap();
        wait_until("a part to arrive", PATIENCE, || Ok(self.listed("a")["bytes"] == PART)).unwrap();
        pull
    }
}

#[test]
fn a_local_iso_is_read_in_place_and_outlives_its_removal() {
    let store = Store::new();
    let iso = store.iso("9-4");
    store.declare(&format!(
        "[image.a]\niso = 'local.iso'\nsha256 = '{}'\n[profile.p]\ninstaller = 'custom'\nimage = 'a'",
        sum(&iso)
    ));
    let listed = store.listed("a");
    assert!(!store.path("state").exists());
    let expected = json!({"kind": "iso", "distribution": "rocky", "version": "9.4", "arch": "x86_64",
        "state": "local", "bytes": iso.len(), "profiles": ["p"]});
    expected.as_object().unwrap().iter().for_each(|(field, value)| assert_eq!(listed[field], *value, "{field}"));
    assert!(store.says("pull", 0).contains("a is ready: Rocky Linux 9.4"));
    assert!(store.has("initrd") && !store.has(&iso));
    assert!(store.says("remove a", 0).contains("freed 146.5 KiB"));
    assert!(!store.has("initrd") && fs::read(store.path("local.iso")).unwrap() == iso);

    store.iso("9-5");
    assert!(store.says("pull", 1).contains("correct the image's `sha256`"));
    store.declare("[image.a]\niso = 'local.iso'\ndistribution = 'alma'\nversion = '9'");
    assert!(store.says("pull", 0).contains("AlmaLinux 9\n"));
}

#[test]
fn what_cannot_boot_says_why_and_stops_no_other_image() {
    let store = Store::new();
    let info = br#"Debian GNU/Linux 13.1.0 "Trixie" - Official amd64 DVD"#;
    let files = [(".disk/info", &info[..]), ("install.amd/vmlinuz", b"k"), ("install.amd/initrd.gz", b"i")];
    make_iso(&store.path("cd.iso"), "Debian", &files).unwrap();
    fs::write(store.path("netboot.gz"), "netboot").unwrap();
    let (page, missing) = (store.web.put("page", "<html>"), store.web.url("gone?key=hush"));
    store.declare(&format!(
        "[image]\na.iso = 'cd.iso'\nb.iso = '{page}'\nc.stream = '{page}'\nd.iso = '{missing}'\n\
         e.tree = 'cd.iso'\nf.tree = '{page}'\nz = {{ iso = 'cd.iso', initrd = 'netboot.gz' }}"
    ));
    let said = store.says("pull", 1);
    let causes = ["only from a disc", "not an ISO", "not CoreOS stream", "404", "not a folder", "naming the suite"];
    assert!(causes.iter().all(|cause| said.contains(cause)) && !said.contains("hush"), "{said}");
    assert!(said.contains("z is ready: Debian 13.1.0") && said.contains("could not pull a, b, c, d, e, f\n"), "{said}");
    assert!(store.says("list", 0).contains("only from a disc"));
    assert!(store.says("pull z --arch arm64", 1).contains("is for amd64, not for aarch64"));
    assert!(store.says("remove nope", 1).contains("no image named nope"));
}

#[test]
fn a_download_that_is_no_iso_is_fetched_anew() {
    let store = Store::new();
    let iso = store.iso("9-4");
    store.declare(&format!("[image.a]\niso = '{}'", store.web.url("a.iso")));
    store.web.behave(Manners { omits_length: true, ..Manners::default() });
    for (broken, cause) in [(&b"<html>"[..], "not an ISO"), (&iso[..iso.len() / 2], "cut short")] {
        store.web.put("a.iso", broken);
        assert!(store.says("pull", 1).contains(cause));
        assert!(!store.has(broken) && store.listed("a")["state"] == "not-pulled");
    }
    store.web.put("a.iso", &iso);
    store.says("pull", 0);
    fs::write(store.path("state/images/files").join(sum(&iso)), "damaged").unwrap();
    store.says("pull", 0);
    assert!(store.has(&iso));
}

#[test]
fn credentials_follow_a_redirect_only_on_their_own_server() {
    let (store, cdn) = (Store::new(), WebServer::start("127.0.0.1").unwrap());
    store.web.redirect("k", &store.web.url("moved"));
    store.web.redirect("moved", &cdn.url("first"));
    cdn.redirect("first", &cdn.put("second", "kernel"));
    store.declare(&format!("[image.a]\nkernel = '{}'", store.web.url("k").replace("//", "//ops:hush@")));
    store.says("pull", 0);
    assert!(store.has("kernel"));
    assert_eq!(store.web.take_requests().concat().matches("authorization").count(), 2);
    assert!(!cdn.take_requests().concat().contains("authorization"));
}

#[test]
fn an_empty_kernel_or_initrd_is_refused() {
    let store = Store::new();
    fs::write(store.path("empty"), "").unwrap();
    let url = store.web.put("k", "");
    store.declare(&format!("[image]\na.kernel = '{url}'\nb = {{ kernel = 'muster.toml', initrd = 'empty' }}"));
    assert_eq!(store.says("pull", 1).matches("is empty").count(), 2);
    assert_eq!(store.listed("b")["state"], "unusable");
    store.web.put("k", "kernel");
    store.says("pull a", 0);
}

#[test]
fn a_disk_image_that_pull_refuses_is_listed_as_unusable() {
    let store = Store::new();
    let url = store.web.put("page", "<html>");
    store.declare(&format!("[image]\na.disk_image = 'muster.toml'\nb.disk_image = '{url}'"));
    store.says("pull", 1);
    for listed in ["a", "b"].map(|name| store.listed(name)) {
        assert_eq!(listed["state"], "unusable");
        assert!(listed["problem"].as_str().unwrap().contains("without a partition table"));
    }
}

#[test]
fn a_download_resumes_after_each_broken_connection() {
    let store = Store::new();
    let iso = store.iso("9-4");
    store.declare(&format!("[image.a]\niso = '{}'", store.web.put("a.iso", &iso)));
    assert_eq!(store.listed("a")["state"], "not-pulled");
    store.web.behave(Manners { cuts_after: Some(iso.len() / 3 + 1), ..Manners::default() });
    assert!(store.says("pull", 0).contains("resuming"));
    let requests = store.web.take_requests();
    assert!(requests.len() == 3 && requests[1..].iter().all(|head| head.contains("if-range: \"")), "{requests:?}");
    assert!(store.has(&iso) && store.listed("a")["state"] == "pulled" && store.listed("a")["version"] == "9.4");
    store.says("pull", 0);
    assert_eq!(store.web.take_requests().len(), 0);
}

#[test]
fn a_killed_download_goes_on_only_where_that_is_safe() {
    let usual = Manners::default();
    // How the server behaves, whether the file changes meanwhile, whether it has a checksum, and what muster says.
    let cases = [
        (usual, false, false, "resuming"),
        (usual, true, false, "from its start"),
        (Manners { ignores_range: true, ..usual }, false, false, "from its start"),
        (Manners { ignores_if_range: true, ..usual }, true, false, "from its start"),
        (Manners { omits_etag: true, ..usual }, true, false, "from its start"),
        (Manners { omits_etag: true, ..usual }, false, true, "resuming"),
        (Manners { omits_etag: true, ..usual }, true, true, "starting over"),
    ];
    for (manners, changes, is_checked, expected) in cases {
        let store = Store::new();
        let first = store.iso("9-4");
        let last = if changes { store.iso("9-5") } else { first.clone() };
        let checksum = if is_checked { format!("sha256 = '{}'", sum(&last)) } else { String::new() };
        store.declare(&format!("[image.a]\niso = '{}'\n{checksum}", store.web.put("a.iso", &first)));
        store.stalled_pull(manners).kill().unwrap();
        assert_eq!(store.listed("a")["state"], "partial");
        store.web.put("a.iso", &last);
        store.web.behave(manners);
        let said = store.says("pull", 0);
        assert!(said.contains(expected) && store.has(&last), "{manners:?}: {said}");
    }
}

#[test]
fn two_commands_share_one_download() {
    let store = Store::new();
    store.declare(&format!("[image.a]\niso = '{}'", store.web.put("a.iso", store.iso("9-4"))));
    let mut first = store.stalled_pull(Manners::default());
    assert!(store.says("remove a", 1).contains("under way"));
    let mut second = Process::spawn_logged(&mut store.command("pull"), &store.path("second.log")).unwrap();
    let waits = || Ok(fs::read_to_string(store.path("second.log"))?.contains("waiting for another"));
    wait_until("the second to wait", PATIENCE, waits).unwrap();
    store.web.behave(Manners::default());
    assert!(first.wait(PATIENCE).unwrap().success() && second.wait(PATIENCE).unwrap().success());
    assert_eq!(store.web.take_requests().len(), 1);
}

#[test]
fn proxy_variables_count_in_either_case() {
    for (variable, exception) in [("HTTP_PROXY", "NO_PROXY"), ("http_proxy", "no_proxy")] {
        let (store, proxy) = (Store::new(), WebServer::start("127.0.0.1").unwrap());
        store.declare(&format!("[image.a]\nkernel = '{}'", store.web.put("k", "direct")));
        proxy.put("k", "proxied");
        let pull = |bypass| store.command("pull").env(variable, proxy.url("")).env(exception, bypass).output().unwrap();
        assert!(pull("other.invalid").status.success() && store.has("proxied"));
        store.says("remove a", 0);
        assert!(pull("127.0.0.1").status.success() && store.has("direct"));
    }
    for variable in ["HTTPS_PROXY", "https_proxy"] {
        let store = Store::new();
        store.declare(&format!("[image.a]\nkernel = '{}'", store.web.url("k").replace("http:", "https:")));
        store.command("pull").env(variable, store.web.url("")).output().unwrap();
        assert!(store.web.take_requests()[0].starts_with("connect 127.0.0.1:"));
    }
}

#[test]
fn removal_keeps_what_another_image_has() {
    let store = Store::new();
    let iso = store.iso("9-4");
    let (one, other) = (store.web.put("one.iso", &iso), store.web.put("other.iso", &iso));
    let second = format!("[image.b]\niso = '{other}'\nsha256 = '{}'", sum(&iso));
    store.declare(&format!("[image.a]\niso = '{one}'\n{second}"));
    store.says("pull a", 0);
    store.declare(&second);
    assert_eq!(store.listed("a")["state"], "undeclared");
    assert!(store.says("remove a", 0).contains("still needed elsewhere"));
    assert!(store.has(&iso) && store.listed("a").is_null() && store.listed("b")["state"] == "pulled");
    store.says("remove b", 0);
    assert_eq!(fs::read_dir(store.path("state/images/files")).unwrap().count(), 0);

    store.says("pull", 0);
    store.declare(&format!("[image.b]\niso = 'state/images/files/{}'", sum(&iso)));
    store.says("remove b", 0);
    assert!(store.has(&iso));
}

#[test]
fn a_stream_moves_to_a_new_build_only_when_that_is_whole() {
    let store = Store::new();
    let publish = |build: &str| {
        let [kernel, initramfs, rootfs] = ["kernel", "initramfs", "rootfs"].map(|file| {
            let name = format!("scos-{build}-live-{file}");
            json!({"location": store.web.put(&name, &name), "sha256": sum(&name)})
        });
        let pxe = json!({"kernel": kernel, "initramfs": initramfs, "rootfs": rootfs});
        let metal = json!({"artifacts": {"metal": {"release": build, "formats": {"pxe": pxe}}}});
        store.web.put("stream.json", json!({"architectures": {"aarch64": metal}}).to_string())
    };
    store.declare(&format!("[image.a]\nstream = '{}'", publish("10.1")));
    assert!(store.says("pull", 0).contains("CentOS Stream CoreOS 10.1") && store.has("scos-10.1-live-rootfs"));
    publish("10.2");
    store.web.put("scos-10.2-live-rootfs", "tampered");
    assert!(store.says("pull", 1).contains("but is listed with") && !store.has("tampered"));
    assert_eq!((&store.listed("a")["version"], &store.listed("a")["state"]), (&json!("10.1"), &json!("pulled")));
    publish("10.2");
    store.says("pull", 0);
    assert_eq!(store.listed("a")["stored_bytes"], 21 + 24 + 21);
    assert_eq!(store.listed("a")["version"], "10.2");
}
