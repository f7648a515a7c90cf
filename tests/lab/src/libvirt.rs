//! A real libvirtd with its own files, socket and processes. Its bridges and VMs are in a namespace of the test's.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::Result;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tempfile::TempDir;

use crate::{CommandExt, Namespace, Process, artefacts, files, has_kvm, tethered, wait_for, wait_until};

const TIMEOUT: Duration = Duration::from_secs(120);
const START: &str = include_str!("libvirtd.sh");

/// There is no systemd, polkit or virtlogd in here, and the socket is root's alone.
const FILES: [(&str, &str); 7] = [
    ("etc/passwd", "root:x:0:0::/root:/bin/sh\nlibvirt-qemu:x:64055:64055::/:/bin/false\n"),
    ("etc/group", "root:x:0:\nlibvirt-qemu:x:64055:\n"),
    ("etc/hosts", "127.0.0.1 localhost\n"),
    ("etc/libvirt/libvirtd.conf", "auth_unix_ro = 'none'\nauth_unix_rw = 'none'\nunix_sock_rw_perms = '0700'\n"),
    // The other backend needs a module for tc that some kernels lack.
    ("etc/libvirt/network.conf", "firewall_backend = 'iptables'\n"),
    (
        "etc/libvirt/qemu.conf",
        "user = 'root'\ngroup = 'root'\nsecurity_driver = 'none'\nstdio_handler = 'file'\n\
         cgroup_controllers = []\nnamespaces = []\nremember_owner = 0\n",
    ),
    ("var/lib/libvirt/dnsmasq/.keep", ""),
];

pub struct Libvirt {
    process: Process,
    /// The first process of its namespaces, with which all the others end.
    init: Pid,
    root: TempDir,
}

impl Libvirt {
    /// Where the pool `default` keeps its volumes.
    pub const IMAGES: &str = "/var/lib/libvirt/images";

    /// With the pool `default`, and no network. It logs to `libvirtd.log` in `directory`.
    pub fn start(namespace: &Namespace, directory: &Path) -> Result<Self> {
        let root = files::scratch_directory()?;
        tethered("tar").arg("-xf").arg(artefacts::libvirt_archive()?).arg("-C").arg(root.path()).checked()?;
        FILES.iter().try_for_each(|(path, text)| files::write(&root.path().join(path), text))?;
        let mut command = namespace.command("unshare");
        command.args(["--mount", "--pid", "--kill-child", "sh", "-c", START, "libvirtd"]);
        command.arg(root.path()).arg(has_kvm().to_string());
        let mut process = Process::spawn_logged(&mut command, &directory.join("libvirtd.log"))?;
        let init = wait_for("libvirt's socket", TIMEOUT, || {
            process.ensure_running()?;
            let is_up = root.path().join("run/libvirt/libvirt-sock").exists();
            let child = fs::read_to_string(format!("/proc/{0}/task/{0}/children", process.id()))?;
            Ok(child.trim().parse().ok().filter(|_| is_up).map(Pid::from_raw))
        })?;
        let mut libvirt = Self { process, init, root };
        wait_until("libvirt to answer", TIMEOUT, || {
            libvirt.process.ensure_running()?;
            libvirt.command("virsh").arg("uri").succeeds()
        })?;
        libvirt.virsh(&["pool-define-as", "default", "dir", "--target", Self::IMAGES])?;
        libvirt.virsh(&["pool-start", "default", "--build"])?;
        Ok(libvirt)
    }

    /// A program of its root, in its namespaces, where `qemu:///system` is this libvirt. It ends with it.
    pub fn command(&self, program: &str) -> Command {
        let mut command = tethered("nsenter");
        command.args(self.way_in().split(' ')).arg(format!("/usr/bin/{program}"));
        command.env("LC_ALL", "C");
        command
    }

    pub fn virsh(&self, arguments: &[&str]) -> Result<String> {
        Ok(self.command("virsh").args(arguments).checked()?.trim().to_owned())
    }

    /// Runs `define` or `net-define` on this XML.
    pub fn define(&self, verb: &str, xml: &str) -> Result<()> {
        files::write(&self.path("/tmp/definition.xml"), xml)?;
        self.virsh(&[verb, "/tmp/definition.xml"]).map(drop)
    }

    /// Writes a `virsh` into `folder` that reaches this libvirt and no other, as the user `uid`.
    pub fn supply_virsh(&self, folder: &Path, uid: u32) -> Result<()> {
        let script = format!("#!/bin/sh\nexec nsenter --setuid {uid} {} /usr/bin/virsh \"$@\"\n", self.way_in());
        files::write(&folder.join("virsh"), script)?;
        Ok(fs::set_permissions(folder.join("virsh"), Permissions::from_mode(0o755))?)
    }

    /// Where the host sees the absolute path `inside`.
    pub fn path(&self, inside: &str) -> PathBuf {
        self.root.path().join(inside.trim_start_matches('/'))
    }

    /// To the same path in its root.
    pub(crate) fn copy_in(&self, path: &Path) -> Result<()> {
        tethered("cp").args(["--recursive", "--parents"]).arg(path).arg(self.root.path()).checked().map(drop)
    }

    fn way_in(&self) -> String {
        format!("--target {} --mount --net --pid --root --wd", self.init)
    }
}

impl Drop for Libvirt {
    /// `unshare` ends only once every process inside has, so nothing writes to the root while it is removed.
    fn drop(&mut self) {
        if matches!(self.process.exit_status(), Ok(None)) {
            let _ = kill(self.init, Signal::SIGKILL);
            let _ = self.process.wait(TIMEOUT);
        }
    }
}
