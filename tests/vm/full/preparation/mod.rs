//! `prepare-node` on a real kernel and systemd: from a bare Debian to a node that runs a pod.

use std::{
    fs,
    net::UdpSocket,
    thread,
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result};
use muster_lab::{
    CommandExt, ControlPlane, Daemon, Firmware, Guest, Hardware, Lab, NODE, NODE_MAC, SERVER_IP, Site, Toolbox,
    WebServer, artefacts, note, skip_unless_enabled, wait_until,
};
use serde_json::{Value, json};

use crate::story::*;

const REGISTRY: &str = "registry.lab.example.com";

fn mirror(lab: &Lab) -> Result<WebServer> {
    let (workshop, packages, programs) =
        (Toolbox::installed_system()?, artefacts::node_packages()?, artefacts::kubernetes()?);
    fs::copy(packages.join("debian.tar"), workshop.path("debian.tar"))?;
    for program in ["kubeadm", "kubelet", "kubectl"] {
        fs::copy(programs.join(program), workshop.path(program))?;
    }
    workshop.write("mirror.sh", 0o755, include_str!("mirror.sh"))?;
    workshop.shell("/mirror.sh")?;
    fs::copy(workshop.path("key.asc"), lab.directory().join("key.asc"))?;

    let server = lab.namespace().run(|| WebServer::start(&SERVER_IP.to_string()))?;
    server.put("apt.tar", fs::read(packages.join("apt.tar"))?);
    for path in workshop.shell("find /srv -type f -printf '%P\\n'")?.lines() {
        server.put(path, fs::read(workshop.path("srv").join(path))?);
    }
    Ok(server)
}

/// Answers SNTP until the process ends.
fn serve_time(lab: &Lab) -> Result<()> {
    const SECONDS_FROM_1900: u64 = 2_208_988_800;
    const VERSION_4_SERVER_OF_STRATUM_1: [u8; 2] = [0x24, 1];
    let socket = lab.namespace().run(|| Ok(UdpSocket::bind((SERVER_IP, 123))?))?;
    thread::spawn(move || -> Result<()> {
        let mut request = [0; 48];
        loop {
            let (_, client) = socket.recv_from(&mut request)?;
            let since = SystemTime::now().duration_since(UNIX_EPOCH)?;
            let fraction = (u64::from(since.subsec_nanos()) << 32) / 1_000_000_000;
            let now = ((since.as_secs() + SECONDS_FROM_1900) << 32 | fraction).to_be_bytes();
            socket.send_to(
                &[&VERSION_4_SERVER_OF_STRATUM_1[..], &[0; 14], &now, &request[40..], &now, &now].concat(),
                client,
            )?;
        }
    });
    Ok(())
}

fn site(lab: &Lab, cluster: &ControlPlane, mirror: &WebServer, registry: &str) -> Result<Site> {
    fs::write(lab.directory().join("plain-debian.sh"), include_str!("plain-debian.sh"))?;
    let url = mirror.url("");
    let host = url.trim_start_matches("http://").trim_end_matches('/');
    let bridge = json!({"type": "bridge", "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}});
    let network = json!({"cniVersion": "1.0.0", "name": "lab", "plugins": [bridge]});
    let kubeconfig = cluster.kubeconfig();
    let cluster = format!(
        r#"[cluster.demo]
        kind = "kubeadm"
        kubeconfig = {kubeconfig:?}
        version = "1.34"
        image_repository = "{REGISTRY}"
        steps = [
            {{ builtin = "prepare-node", package_mirror = "{url}", package_key = "key.asc", retries = 0 }},
            {{ name = "restarted", run = "test ! -e /run/first-boot" }},
        ]"#
    );
    let profile = format!(
        r#"ntp = "{SERVER_IP}"
        registry_mirrors."{REGISTRY}" = "http://{registry}"
        files = [{{ path = "/etc/mirror.asc", source = "key.asc" }}, {{ path = "/etc/cni/net.d/lab.conflist", content = '{network}' }}]
        steps = [{{ script = "plain-debian.sh", args = "{host}" }}, {{ run = "touch /run/first-boot" }}]"#
    );
    Ok(Site::new(Guest::Base).profile(&profile).machine("cluster = 'demo'").table(&cluster))
}

/// Waits until the step has run for the `count`th time.
fn preparation(daemon: &Daemon, count: usize) -> Result<String> {
    let mut tries: Vec<Value> = Vec::new();
    wait_until("the preparation", PATIENCE * 3, || {
        let has_failed = daemon.state(NODE)? == "failed";
        tries = serde_json::from_str(&daemon.cli(&["logs", NODE, "--json"])?)?;
        tries.retain(|it| it["step"] == "cluster.prepare-node" && !it["end"].is_null());
        Ok(has_failed || tries.len() == count)
    })?;
    let logs = daemon.cli(&["logs", NODE])?;
    let last = tries.get(count - 1).filter(|it| it["end"] == "succeeded").context(logs)?;
    Ok(last["output"].as_str().unwrap_or_default().to_owned())
}

fn restart(daemon: &Daemon) -> Result<()> {
    let first = ssh(daemon, "cat /proc/sys/kernel/random/boot_id")?;
    ssh(daemon, "systemd-run --on-active=1 systemctl reboot")?;
    wait_until("the restart", PATIENCE, || {
        Ok(ssh(daemon, "cat /proc/sys/kernel/random/boot_id").is_ok_and(|id| id != first))
    })?;
    daemon.command(&["ssh", NODE, "systemctl is-system-running --wait"]).succeeds().map(drop)
}

#[test]
fn a_bare_debian_with_swap_and_a_wrong_clock_becomes_a_node_that_runs_a_pod() -> Result<()> {
    skip_unless_enabled!(full);
    Lab::run(|lab| {
        let (mirror, registry, cluster) = (mirror(lab)?, lab.registry()?, lab.control_plane()?);
        serve_time(lab)?;
        let daemon = lab.muster(muster(), &site(lab, &cluster, &mirror, registry.host())?)?;
        let vm = lab.power_on(&Hardware::new(Firmware::Bios, NODE_MAC, &[&lab.blank_disk("SYSTEM", 4096)?]))?;
        let output = preparation(&daemon, 1)?;
        note(&output);
        assert!(output.contains("set the clock") && output.contains("installed systemd-timesyncd"), "{output}");

        wait_until("the step that asks for a restart", PATIENCE, || Ok(daemon.state(NODE)? == "failed"))?;
        restart(&daemon)?;
        let kernel =
            "tail -n +2 /proc/swaps; cat /proc/sys/net/ipv4/ip_forward /proc/sys/net/bridge/bridge-nf-call-iptables";
        assert_eq!(ssh(&daemon, &format!("{kernel}; apt-mark showhold"))?, "1\n1\nkubeadm\nkubectl\nkubelet");
        daemon.cli(&["resume", NODE])?;
        wait_for_state(&daemon, "joined")?;

        let (image, placed) = (format!("--image={REGISTRY}/busybox:1"), json!({"spec": {"nodeName": NODE}}));
        cluster.kubectl(&["run", "sleeper", &image, &format!("--overrides={placed}")])?;
        let pod = || cluster.kubectl(&["get", "pod/sleeper", "--output=jsonpath={..phase} {..restartCount}"]);
        wait_until("the pod to run", PATIENCE, || Ok(pod()? == "Running 0"))?;

        edit_config(lab, |config| config.replace("steps = [{ script", "# steps = [{ script"))?;
        daemon.cli(&["reload"])?;
        let state = "systemctl show --property MainPID containerd kubelet; find /etc /opt -printf '%p %T@\\n'";
        let before = ssh(&daemon, state)?;
        mirror.take_requests();
        daemon.cli(&["resume", NODE, "--from", "setup"])?;
        let again = preparation(&daemon, 2)?;
        assert_eq!(again, "this node has joined, so containerd stays as it is\nnothing needed changing\n");
        wait_for_state(&daemon, "joined")?;
        assert_eq!((ssh(&daemon, state)?, mirror.take_requests().len()), (before, 0));
        assert_eq!((pod()?.as_str(), cluster.is_ready(NODE)?), ("Running 0", true));
        vm.stop()
    })
}
