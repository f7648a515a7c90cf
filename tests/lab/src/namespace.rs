//! Network namespaces without a name or a route out.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sched::{CloneFlags, setns, unshare};

use crate::{CommandExt, tethered, wait_until};

/// A network namespace that only a file descriptor keeps alive, so that it and its interfaces
/// vanish with this process, however that ends. Clones refer to the same namespace.
#[derive(Clone)]
pub struct Namespace {
    handle: Arc<File>,
}

impl Namespace {
    /// A namespace with nothing in it but a working loopback.
    pub fn new() -> Result<Self> {
        let handle = on_own_thread(|| -> Result<File> {
            unshare(CloneFlags::CLONE_NEWNET).context("cannot make a network namespace; the lab needs root")?;
            Ok(File::open("/proc/thread-self/ns/net")?)
        })?;
        let namespace = Self { handle: Arc::new(handle) };
        namespace.ip("link set lo up")?;
        Ok(namespace)
    }

    /// A [`tethered`] command that runs inside. Only the network differs: files are the host's.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = tethered("nsenter");
        command.arg(format!("--net={}", self.path())).arg("--").arg(program);
        // The user's proxy cannot be reached from in here.
        for variable in ["http_proxy", "https_proxy", "all_proxy"] {
            command.env_remove(variable).env_remove(variable.to_uppercase());
        }
        command
    }

    /// Runs `work` inside. Sockets that it opens stay inside, whichever thread uses them later.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        on_own_thread(|| {
            setns(&*self.handle, CloneFlags::CLONE_NEWNET).context("cannot enter the namespace")?;
            work()
        })
    }

    /// Runs `ip` inside, with arguments split at white space, and returns its output.
    pub fn ip(&self, arguments: &str) -> Result<String> {
        self.command("ip").args(arguments.split_whitespace()).checked()
    }

    /// Adds a bridge that is up and has `address`, such as `192.168.25.1/24`.
    pub fn add_bridge(&self, name: &str, address: &str) -> Result<()> {
        // Without a MAC of its own, a bridge takes its lowest port's and changes it as ports come.
        let mac = unique_mac();
        self.ip(&format!("link add {name} address {mac} type bridge forward_delay 0"))?;
        self.ip(&format!("address add {address} brd + dev {name}"))?;
        self.ip(&format!("link set {name} up"))?;
        Ok(())
    }

    /// Cables `peer` to `bridge`. There the link is `interface`: up, with `mac` and no address.
    pub fn add_veth(&self, bridge: &str, peer: &Self, interface: &str, mac: &str) -> Result<()> {
        let port = unique_name("veth");
        self.ip(&format!("link add {port} type veth peer name {interface} address {mac} netns {}", peer.path()))?;
        self.ip(&format!("link set {port} master {bridge} up"))?;
        peer.ip(&format!("link set {interface} up"))?;
        // The kernel notices the carrier a moment later, and drops frames until then.
        wait_until("the veth to forward", Duration::from_secs(10), || {
            Ok(self.ip(&format!("-details link show {port}"))?.contains("state forwarding")
                && self.ip(&format!("link show {bridge}"))?.contains("state UP")
                && peer.ip(&format!("link show {interface}"))?.contains("state UP"))
        })
    }

    /// Adds a tap to `bridge` and returns its name.
    pub fn add_tap(&self, bridge: &str) -> Result<String> {
        let tap = unique_name("tap");
        self.ip(&format!("tuntap add {tap} mode tap"))?;
        self.ip(&format!("link set {tap} master {bridge} up"))?;
        Ok(tap)
    }

    fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.handle.as_raw_fd())
    }
}

fn next_number() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

fn unique_name(prefix: &str) -> String {
    format!("{prefix}{}", next_number())
}

fn unique_mac() -> String {
    let [high, low] = next_number().to_be_bytes();
    format!("02:1a:b0:00:{high:02x}:{low:02x}")
}

/// A namespace belongs to a thread, so entering one on the caller's would move the whole test.
fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
