//! Takes a blank virtual machine from power-on to a Ready Kubernetes node, with muster alone.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use muster_lab::{
    Firmware, Guest, Hardware, Lab, NODE, NODE_MAC, Process, Site, catch_interrupts, has_kvm, interrupted, wait_for,
};

const JOIN_TIMEOUT: Duration = Duration::from_secs(20 * 60);

fn main() -> ExitCode {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [muster] = arguments.as_slice() else {
        eprintln!("usage: muster-demo PATH-OF-MUSTER (as root; `make demo` does it all)");
        return ExitCode::from(2);
    };
    match catch_interrupts().and_then(|()| Lab::run(|lab| demo(lab, muster))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) if interrupted() => {
            eprintln!("\nInterrupted. The lab is gone.");
            ExitCode::from(130)
        }
        Err(error) => {
            eprintln!("\nThe demo failed: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn demo(lab: &Lab, muster: &Path) -> Result<()> {
    println!("==> Starting a Kubernetes control plane on a private network");
    let cluster = lab.control_plane()?;

    println!("==> Starting muster");
    let daemon = lab.muster(muster, &Site::new(Guest::Node).joining(&cluster))?;
    let events = Process::spawn(&mut daemon.command(&["events", "-f"]))?;

    let speed = if has_kvm() { "with KVM" } else { "without KVM, so this takes some minutes" };
    println!("==> Powering on {NODE}, a blank UEFI machine ({speed})");
    let powered_on = Instant::now();
    let disk = lab.blank_disk("DEMO0001", 4096)?;
    let mut vm = lab.power_on(&Hardware::new(Firmware::Uefi, NODE_MAC, &[&disk]))?;

    let timeout = format!("{}s", JOIN_TIMEOUT.as_secs());
    let mut wait = daemon.command(&["wait", NODE, "--for", "joined", "--timeout", &timeout]);
    let mut waiter = Process::spawn(&mut wait)?;
    // muster's own timeout comes first, because it says what was last seen.
    let status = wait_for("`muster wait` to end", JOIN_TIMEOUT + Duration::from_secs(60), || {
        vm.ensure_running()?;
        waiter.exit_status()
    })?;
    ensure!(status.success(), "{NODE} did not join");
    let (ready, took) = (cluster.is_ready(NODE)?, powered_on.elapsed().as_secs());
    drop(events);

    println!("==> {NODE} joined {took} s after power-on\n\n$ kubectl get nodes");
    print!("{}", cluster.kubectl(&["get", "nodes"])?);
    ensure!(ready, "muster says that {NODE} joined, but it is not Ready");
    vm.stop()
}
