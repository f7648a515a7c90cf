//! A controller with a real systemd, booted by systemd-nspawn on a lab's network.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::{CommandExt, Lab, Process, artefacts, files, tethered, wait_for, wait_until};

const PATIENCE: Duration = Duration::from_secs(120);

/// nspawn gets namespaces of its own, in which its cgroup is the root whatever hierarchies the host has.
/// It cannot tell that the network is the lab's and not the host's, and so must be told to keep `CAP_NET_ADMIN`.
const BOOT: &str = r#"
echo $$ >"$1/cgroup.procs"
exec unshare --cgroup --pid --mount-proc --kill-child sh -ec '
    mount -t tmpfs tmpfs /sys/fs/cgroup
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    mount -t tmpfs tmpfs /run
    SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1 exec systemd-nspawn --boot --directory "$0" --machine controller \
        --register=no --keep-unit --link-journal=no --resolv-conf=off --timezone=off --console=read-only \
        --capability=CAP_NET_ADMIN --bind-ro=/boot --bind-ro=/lib/modules:/usr/lib/modules systemd.show_status=error
' "$2"
"#;

/// A throwaway Debian 13 that sees the host's kernel and modules. Its journal is among the lab's logs.
pub struct Container {
    init: u32,
    journal: PathBuf,
    // Dropped in this order.
    _nspawn: Process,
    _cgroup: Cgroup,
    root: TempDir,
}

impl Container {
    pub fn boot(lab: &Lab) -> Result<Self> {
        let root = files::scratch_directory()?;
        artefacts::unpack_controller(root.path())?;
        // Its other services stay off. Without an id, systemd would take this for a first boot and enable them again.
        fs::remove_dir_all(root.path().join("etc/systemd/system"))?;
        files::write(&root.path().join("etc/machine-id"), "1ab01ab01ab01ab01ab01ab01ab01ab0\n")?;
        files::write(&root.path().join("etc/hosts"), "127.0.0.1 localhost controller\n")?;
        files::write(&root.path().join("etc/resolv.conf"), "")?;

        let cgroup = Cgroup::new()?;
        let mut boot = lab.namespace().command("sh");
        boot.args(["-ec", BOOT, "boot"]).arg(&cgroup.0).arg(root.path());
        let mut nspawn = Process::spawn_logged(&mut boot, &lab.directory().join("console.log"))?;
        let init = wait_for("the container's systemd", PATIENCE, || {
            nspawn.ensure_running()?;
            let members = fs::read_to_string(cgroup.0.join("payload/init.scope/cgroup.procs")).unwrap_or_default();
            Ok(members.lines().filter(|id| is_init(id)).find_map(|id| id.parse().ok()))
        })?;
        let journal = lab.directory().join("journal.log");
        let container = Self { init, journal, _nspawn: nspawn, _cgroup: cgroup, root };
        wait_until("the container to boot", PATIENCE, || {
            container.command("systemctl is-active multi-user.target").succeeds()
        })?;
        Ok(container)
    }

    /// A script that root runs inside.
    pub fn command(&self, script: &str) -> Command {
        let mut command = tethered("nsenter");
        command.args(["--mount", "--uts", "--ipc", "--net", "--pid", "--cgroup", "--root", "--wd", "--target"]);
        command.arg(self.init.to_string());
        command.args(["/usr/bin/env", "-i", "PATH=/usr/sbin:/usr/bin", "HOME=/root", "LANG=C.UTF-8"]);
        command.args(["bash", "-eo", "pipefail", "-c", script]);
        command
    }

    /// Returns the script's standard output, trimmed.
    pub fn shell(&self, script: &str) -> Result<String> {
        Ok(self.command(script).checked()?.trim().to_owned())
    }

    pub fn write(&self, inside: &str, mode: u32, contents: impl AsRef<[u8]>) -> Result<()> {
        let path = self.root.path().join(inside.trim_start_matches('/'));
        files::write(&path, contents)?;
        Ok(fs::set_permissions(path, Permissions::from_mode(mode))?)
    }

    pub fn copy_in(&self, from: &Path, inside: &str) -> Result<()> {
        self.write(inside, 0o644, files::read(from)?)
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        let _ = self.shell("journalctl --no-hostname").map(|journal| files::write(&self.journal, journal));
    }
}

fn is_init(id: &str) -> bool {
    let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap_or_default();
    status.lines().any(|line| line.starts_with("NSpid:") && line.ends_with("\t1"))
}

/// A new child of the cgroup that this process is in.
struct Cgroup(PathBuf);

impl Cgroup {
    fn new() -> Result<Self> {
        let mounts = Command::new("findmnt").args(["-n", "-t", "cgroup2", "-o", "TARGET"]).checked();
        let mounts = mounts.context("a container needs the cgroup2 file system mounted")?;
        let memberships = fs::read_to_string("/proc/self/cgroup")?;
        let own = memberships.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default();
        let parent = Path::new(mounts.lines().next().unwrap_or_default()).join(own);
        let made = TempDir::with_prefix_in("muster-lab-", &parent);
        Ok(Self(made.with_context(|| format!("cannot make a cgroup in {}", parent.display()))?.keep()))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::write(self.0.join("cgroup.kill"), "1");
        let _ = wait_until("the container's processes to end", PATIENCE, || {
            Command::new("find").arg(&self.0).args(["-type", "d", "-delete"]).succeeds()
        });
    }
}
