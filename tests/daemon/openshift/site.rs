//! muster with a cluster `ocp`, and the stand-in for its installer.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use muster_lab::{CommandExt, Daemon, Namespace, Peer, Process, sha256, wait_for, wait_until};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::rig::{Host, PATIENCE};

pub const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIEcyPhcOrCaj6sGullsTg6hDMQxhYmG29EqyPfmE58bs ops";
/// The `auth` of the pull secret.
pub const REGISTRY_LOGIN: &str = "aWQ6c2VjcmV0LXRva2Vu";
pub const PASSWORD: &str = "AbCde-kubeadmin-FgHij";
pub const MANIFEST: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: first}}\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: second}}";

const START: &str = r#"
[server]
state_dir = "state"
socket = "api.sock"
domain = "lab.example.com"

[dns]
forwarders = []

[power]
stagger = "0s"

[network.lab]
interface = "lab0"
subnet = "192.168.25.0/24"
gateway = "192.168.25.1"

[cluster.ocp]
kind = "openshift"
base_domain = "example.com"
network = "lab"
pull_secret_file = "pull-secret.json"
"#;

pub struct Site {
    pub daemon: Daemon,
    pub controller: Namespace,
    servers: Vec<Process>,
    folder: TempDir,
}

/// At 192.168.25.1N.
pub fn machine(name: &str, number: u8, role: &str, keys: &str) -> String {
    let membership = if role.is_empty() { String::new() } else { format!("cluster = 'ocp'\nrole = '{role}'") };
    format!("[machine.{name}]\nmac = '52:54:00:00:00:0{number}'\nip = '192.168.25.1{number}'\n{membership}\n{keys}\n")
}

pub fn control_planes(count: u8, keys: &str) -> String {
    (1..=count).map(|number| machine(&format!("cp{number}"), number, "control-plane", keys)).collect()
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

impl Site {
    /// `rest` begins with more keys of the cluster.
    pub fn new(rest: &str) -> Result<Self> {
        let (controller, folder) = (Namespace::new()?, tempfile::tempdir()?);
        controller.add_bridge("lab0", "192.168.25.1/24")?;
        let (muster, given) = (Path::new(env!("CARGO_BIN_EXE_muster")), folder.path().join("installer"));
        let stand_in = muster.with_file_name("openshift-install-stand-in");
        let real = ["MUSTER_OPENSHIFT_INSTALL"]
            .map(|name| std::env::var(name).map(|it| format!("{name}={it}")).unwrap_or_default());
        fs::create_dir_all(given.join("bin"))?;
        let wrapper =
            format!("#!/bin/sh\nSTAND_IN={} {} exec {} \"$@\"\n", given.display(), real[0], stand_in.display());
        fs::write(given.join("bin/openshift-install"), wrapper)?;
        fs::set_permissions(given.join("bin/openshift-install"), fs::Permissions::from_mode(0o755))?;
        for (name, text) in [("version", "4.20.3"), ("password", PASSWORD), ("kubeconfig", "none yet")] {
            fs::write(given.join(name), text)?;
        }
        let pull_secret = json!({"auths": {"quay.io": {"auth": REGISTRY_LOGIN}}});
        fs::write(folder.path().join("pull-secret.json"), format!("\u{feff}{pull_secret:#}\r\n"))?;
        fs::write(folder.path().join("extra.yaml"), MANIFEST)?;
        fs::write(folder.path().join("more.yaml"), "compute: [{name: worker, hyperthreading: Disabled}]")?;
        fs::write(folder.path().join("muster.toml"), format!("{START}ssh_keys = '{KEY}'\n{rest}"))?;
        let mut daemon = Daemon::serve(&controller, muster, &folder.path().join("muster.toml"))?;
        daemon.prefer_programs(&given.join("bin"))?;
        let mut site = Self { daemon, controller, servers: Vec::new(), folder };
        site.make_certificates()?;
        site.serve_coreos("first")?;
        site.servers.push(site.web_server()?);
        Ok(site)
    }

    /// One for every name and address of the lab, which also stands for the 24 hours of the bootstrap's.
    fn make_certificates(&self) -> Result<()> {
        let addresses: String = (11..=19).map(|number| format!(",IP:192.168.25.{number}")).collect();
        let names = format!("subjectAltName=DNS:api-int.ocp.example.com{addresses}");
        let signed = format!("-CA ca.crt -CAkey ca.key -days 1 -addext {names} -addext basicConstraints=CA:FALSE");
        for (name, more) in [("ca", "-addext keyUsage=keyCertSign"), ("signer", &signed)] {
            let key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";
            self.openssl(&format!("req -x509 {key} -subj /O={name} -out {name}.crt -keyout {name}.key {more}"))?;
        }
        Ok(())
    }

    /// In the installer's folder.
    pub fn openssl(&self, words: &str) -> Result<String> {
        Command::new("openssl").args(words.split(' ')).current_dir(self.path("installer")).checked()
    }

    /// Returns the stream of a build whose files each hold its name and their own.
    pub fn serve_coreos(&self, build: &str) -> Result<String> {
        let mut pxe = json!({});
        for file in ["kernel", "initramfs", "rootfs"] {
            let name = format!("{build}-{file}");
            self.write(&format!("web/{name}"), &name)?;
            let sha256 = sha256(&self.path("web").join(&name))?;
            pxe[file] = json!({"location": format!("http://127.0.0.1:8080/{name}"), "sha256": sha256});
        }
        let metal = json!({"release": "9.6.20260101-0", "formats": {"pxe": pxe}});
        let stream =
            json!({"stream": "rhcos-4.20", "architectures": {"x86_64": {"artifacts": {"metal": metal}}}}).to_string();
        self.write("installer/stream.json", &stream).map(|()| stream)
    }

    fn web_server(&self) -> Result<Process> {
        let mut httpd = self.controller.command("busybox");
        self.listening(
            &self.controller,
            8080,
            httpd.args(["httpd", "-f", "-p", "127.0.0.1:8080", "-h", "web"]).current_dir(self.path("")),
        )
    }

    /// Serves these files by TLS, for as long as the site lasts.
    pub fn serve_tls(&mut self, host: &Namespace, port: u16, files: &[(&str, &str)]) -> Result<()> {
        let folder = format!("tls-{}", self.servers.len());
        files.iter().try_for_each(|(name, text)| self.write(&format!("{folder}/{name}"), text))?;
        let mut server = host.command("openssl");
        server.args([
            "s_server",
            "-WWW",
            "-cert",
            "../installer/signer.crt",
            "-key",
            "../installer/signer.key",
            "-accept",
        ]);
        let server =
            self.listening(host, port, server.arg(format!("0.0.0.0:{port}")).current_dir(self.path(&folder)))?;
        self.servers.push(server);
        Ok(())
    }

    pub fn listening(&self, host: &Namespace, port: u16, server: &mut Command) -> Result<Process> {
        let mut process = Process::spawn_logged(server, &self.path(&format!("{port}.log")))?;
        wait_until(&format!("port {port}"), PATIENCE, || {
            process.ensure_running()?;
            Ok(!host.command("ss").args(["-Htln", &format!("sport = {port}")]).checked()?.is_empty())
        })?;
        Ok(process)
    }

    pub fn host(&self, name: &'static str, number: u8) -> Result<Host> {
        Host::new(&self.controller, name, number)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        fs::create_dir_all(self.path(name).with_file_name(""))?;
        Ok(fs::write(self.path(name), text)?)
    }

    pub fn read(&self, name: &str) -> Result<String> {
        fs::read_to_string(self.path(name)).context(name.to_owned())
    }

    /// What the installer was last given.
    pub fn given(&self, name: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.read(&format!("installer/{name}"))?)?)
    }

    pub fn cli(&self, words: &str) -> Result<String> {
        self.daemon.cli(&Vec::from_iter(words.split(' ')))
    }

    pub fn restart(&mut self) -> Result<()> {
        self.daemon.kill()?;
        self.daemon.start()
    }

    /// The cluster as `cluster list` has it, once its phase and status hold this text.
    pub fn wait_for(&self, text: &str) -> Result<Value> {
        let cluster =
            || Ok::<_, anyhow::Error>(serde_json::from_str::<Value>(&self.cli("cluster list --json")?)?[0].take());
        let has_it = |it: &Value| format!("{} {}", it["phase"], it["status"]).replace('"', "").contains(text);
        wait_for(text, PATIENCE, || Ok(Some(cluster()?).filter(has_it))).with_context(|| format!("{:?}", cluster()))
    }

    pub fn wait_for_machine(&self, name: &str, text: &str) -> Result<()> {
        let shown = || self.daemon.machine(name).map(|it| format!("{} {}", it["state"], it["status"]).replace('"', ""));
        wait_until(text, PATIENCE, || Ok(shown()?.contains(text))).with_context(|| format!("{name}: {:?}", shown()))
    }

    pub fn dig(&self, question: &str) -> Result<String> {
        let answer = Peer::Dig
            .command(&self.controller)?
            .args(["@192.168.25.1", "+short"])
            .args(question.split(' '))
            .checked()?;
        let mut lines = Vec::from_iter(answer.lines());
        lines.sort_unstable();
        Ok(lines.join(", "))
    }

    pub fn keeps_secrets(&self, more: &[&str]) -> Result<()> {
        let told = self.daemon.log()? + &self.cli("events --json")? + &self.cli("cluster list --json")?;
        for secret in [REGISTRY_LOGIN, PASSWORD].iter().chain(more) {
            assert!(!told.contains(secret), "{secret} is in:\n{told}");
        }
        Ok(())
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        // Shown only if the test fails.
        println!("{}", self.daemon.log().unwrap_or_default());
    }
}
