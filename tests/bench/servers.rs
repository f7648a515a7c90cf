//! Starting each server as a careful operator would set it up, and reading what it has cost.

use std::{process::Command, time::Duration};

use anyhow::Result;
use muster_lab::{CommandExt, Nginx, Peer, Process, wait_until};
use muster_room::{HTTP_PORT, LOADER, Machine, RANGE, SERVER, Site, Usage};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy)]
pub enum Program {
    Muster,
    Kea,
    OldKea,
    Dnsmasq,
    Tftpd,
    Nginx,
}

pub enum Server {
    Nginx(Nginx),
    Other(Process),
}

impl Drop for Server {
    /// Gently, so that it takes its workers along.
    fn drop(&mut self) {
        if let Self::Other(process) = self {
            let _ = process.terminate(PATIENCE);
        }
    }
}

pub fn muster(site: &Site, words: &[&str]) -> Command {
    let mut command = site.controller.command(env!("CARGO_BIN_EXE_muster"));
    command.arg("--config").arg(site.path("muster.toml")).args(words);
    command
}

fn dnsmasq(site: &Site, machines: u32) -> Result<Command> {
    let ([first, last], folder) = (RANGE, site.path("").display().to_string());
    let hosts: String = (0..machines)
        .map(Machine)
        .map(|it| format!("dhcp-host={},{},{}\n", it.mac(), it.address(), it.name()))
        .collect();
    let settings = format!(
        "port=0\nuser=root\ninterface=lab0\nno-ping\nquiet-dhcp\nquiet-tftp\ndhcp-authoritative\ndhcp-lease-max=40000\n\
         dhcp-range={first},{last},255.255.0.0\ndhcp-leasefile={folder}leases\npid-file={folder}pid\n\
         enable-tftp\ntftp-root={folder}files\ntftp-max=2048\ndhcp-userclass=set:ipxe,iPXE\n\
         dhcp-boot=tag:!ipxe,{LOADER}\ndhcp-boot=tag:ipxe,http://{SERVER}:{HTTP_PORT}/boot.ipxe\n{hosts}"
    );
    site.write("dnsmasq.conf", settings)?;
    let mut command = Peer::Dnsmasq.command(&site.controller)?;
    command.args(["--no-daemon", "--conf-file=dnsmasq.conf"]);
    Ok(command)
}

fn kea(site: &Site, version: Peer) -> Result<Command> {
    let settings = serde_json::json!({"Dhcp4": {
        "interfaces-config": {"interfaces": ["lab0"], "dhcp-socket-type": "udp"},
        "lease-database": {"type": "memfile", "persist": true, "name": site.path("kea-leases4.csv"), "lfc-interval": 0},
        "subnet4": [{"id": 1, "subnet": "10.64.0.0/16", "pools": [{"pool": RANGE.join(" - ")}]}],
        "loggers": [{"name": "kea-dhcp4", "severity": "WARN"}],
    }});
    site.write("kea.conf", settings.to_string())?;
    let mut command = version.command(&site.controller)?;
    command.args(["-c", "kea.conf"]);
    command.envs(["KEA_PIDFILE_DIR", "KEA_LOCKFILE_DIR", "KEA_DHCP_DATA_DIR"].map(|name| (name, site.path(""))));
    Ok(command)
}

fn nginx(site: &Site) -> Result<Nginx> {
    let server = format!("listen {HTTP_PORT} backlog=4096; root {:?};", site.path("files"));
    Nginx::start(&site.controller, &format!("sendfile on; tcp_nopush on; server {{ {server} }}"))
}

pub fn spawn(site: &Site, command: &mut Command) -> Result<Process> {
    Process::spawn_logged(command.current_dir(site.path("")), &site.path("server.log"))
}

impl Server {
    /// Returns once it listens. Those that can know machines know so many.
    pub fn start(site: &Site, program: Program, machines: u32) -> Result<Self> {
        let (mut command, port) = match program {
            Program::Muster => (site.declare(machines).map(|()| muster(site, &["serve"]))?, "api.sock"),
            Program::Kea => (kea(site, Peer::Kea)?, ":67 "),
            Program::OldKea => (kea(site, Peer::OldKea)?, ":67 "),
            Program::Dnsmasq => (dnsmasq(site, machines)?, ":69 "),
            Program::Nginx => return nginx(site).map(Self::Nginx),
            Program::Tftpd => {
                let mut command = Peer::Tftpd.command(&site.controller)?;
                command.args(["--foreground", "--ipv4", "--secure"]).arg(site.path("files"));
                (command, ":69 ")
            }
        };
        let mut process = spawn(site, &mut command)?;
        wait_until("the server to listen", PATIENCE, || {
            process.ensure_running()?;
            Ok(site.controller.command("ss").arg("-ltuxn").checked()?.contains(port))
        })?;
        Ok(Self::Other(process))
    }

    pub fn usage(&self) -> Usage {
        match self {
            Self::Nginx(nginx) => Usage(nginx.id()),
            Self::Other(process) => Usage(process.id()),
        }
    }
}
