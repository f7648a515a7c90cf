//! Starting each server as a careful operator would set it up, and reading what it has cost.

use std::{fs, process::Command, time::Duration};

use anyhow::{Context, Result};
use muster_lab::{CommandExt, Peer, Process, wait_until};
use nix::unistd::{SysconfVar, sysconf};

use crate::site::{HTTP_PORT, LOADER, Machine, RELAY, SERVER, Site};

const PATIENCE: Duration = Duration::from_secs(60);
const RANGE: [&str; 2] = ["10.64.128.1", "10.64.255.254"];

#[derive(Clone, Copy)]
pub enum Program {
    Muster,
    Kea,
    Dnsmasq,
    Tftpd,
    Nginx,
}

pub struct Server(Process);

impl Drop for Server {
    /// Gently, so that it takes its workers along.
    fn drop(&mut self) {
        let _ = self.0.terminate(PATIENCE);
    }
}

pub fn muster(site: &Site, words: &[&str]) -> Command {
    let mut command = site.controller.command(env!("CARGO_BIN_EXE_muster"));
    command.arg("--config").arg(site.path("muster.toml")).args(words);
    command
}

pub fn configure_muster(site: &Site, machines: u32) -> Result<()> {
    let machine = |it: Machine| {
        format!("[machine.{}]\nmac = '{}'\nip = '{}'\nprofile = 'node'\n", it.name(), it.mac(), it.address())
    };
    let [first, last] = RANGE;
    let tables = format!(
        "[server]\ndomain = 'lab.example'\nstate_dir = 'state'\nsocket = 'api.sock'\nipxe_dirs = ['files']\n\
         [network.lab]\ninterface = 'lab0'\n\
         [network.room]\nsubnet = '10.64.0.0/16'\nrange = '{first}-{last}'\ngateway = '{RELAY}'\n\
         [image.disk]\ndisk_image = 'files/disk'\n[profile.node]\ninstaller = 'disk-image'\nimage = 'disk'\n"
    );
    site.write("muster.toml", tables + &(0..machines).map(Machine).map(machine).collect::<String>())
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

fn kea(site: &Site) -> Result<Command> {
    let settings = serde_json::json!({"Dhcp4": {
        "interfaces-config": {"interfaces": ["lab0"], "dhcp-socket-type": "udp"},
        "lease-database": {"type": "memfile", "persist": true},
        "subnet4": [{"id": 1, "subnet": "10.64.0.0/16", "pools": [{"pool": RANGE.join(" - ")}]}],
        "loggers": [{"name": "kea-dhcp4", "severity": "WARN"}],
    }});
    site.write("kea.conf", settings.to_string())?;
    let mut command = Peer::Kea.command(&site.controller)?;
    command.args(["-c", "kea.conf"]);
    command.envs(["KEA_PIDFILE_DIR", "KEA_LOCKFILE_DIR", "KEA_DHCP_DATA_DIR"].map(|name| (name, site.path(""))));
    Ok(command)
}

fn nginx(site: &Site) -> Result<Command> {
    let folders =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};")).concat();
    let settings = format!(
        "daemon off; worker_processes auto; pid nginx.pid; worker_rlimit_nofile 16384; events {{ worker_connections 4096; }}\n\
         http {{ sendfile on; tcp_nopush on; access_log off; {folders} server {{ listen {HTTP_PORT} backlog=4096; root files; }} }}"
    );
    site.write("nginx.conf", settings)?;
    let mut command = Peer::Nginx.command(&site.controller)?;
    command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(site.path(""));
    Ok(command)
}

impl Server {
    /// Returns once it listens. Those that can know machines know so many.
    pub fn start(site: &Site, program: Program, machines: u32) -> Result<Self> {
        let (mut command, port) = match program {
            Program::Muster => {
                (configure_muster(site, machines).map(|()| muster(site, &["serve"]))?, "api.sock".to_owned())
            }
            Program::Kea => (kea(site)?, ":67 ".to_owned()),
            Program::Dnsmasq => (dnsmasq(site, machines)?, ":69 ".to_owned()),
            Program::Nginx => (nginx(site)?, format!(":{HTTP_PORT} ")),
            Program::Tftpd => {
                let mut command = Peer::Tftpd.command(&site.controller)?;
                command.args(["--foreground", "--ipv4", "--secure"]).arg(site.path("files"));
                (command, ":69 ".to_owned())
            }
        };
        let mut server = Self::spawn(site, &mut command)?;
        wait_until("the server to listen", PATIENCE, || {
            server.0.ensure_running()?;
            Ok(site.controller.command("ss").arg("-ltuxn").checked()?.contains(&port))
        })?;
        Ok(server)
    }

    pub fn spawn(site: &Site, command: &mut Command) -> Result<Self> {
        Process::spawn_logged(command.current_dir(site.path("")), &site.path("server.log")).map(Self)
    }

    /// In the kernel and outside it, with its workers'.
    pub fn cpu_seconds(&self) -> Result<f64> {
        let id = self.0.id();
        let workers = fs::read_to_string(format!("/proc/{id}/task/{id}/children"))?;
        let mut ticks = 0.0;
        for process in workers.split_whitespace().chain([id.to_string().as_str()]) {
            let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
            let fields = stat.rsplit_once(") ").context("no state")?.1.split(' ');
            ticks += fields.skip(11).take(2).filter_map(|field| field.parse::<f64>().ok()).sum::<f64>();
        }
        Ok(ticks / sysconf(SysconfVar::CLK_TCK)?.context("no clock tick")? as f64)
    }

    /// Now and at its highest, without the pages of files, the program's own among them.
    pub fn memory_mib(&self) -> Result<[f64; 2]> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let mib = |name: &str| {
            let line = status.lines().find_map(|line| line.strip_prefix(name)).context("no such line")?;
            Ok::<_, anyhow::Error>(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
        };
        Ok([mib("RssAnon:")?, mib("VmHWM:")? - mib("RssFile:")?])
    }
}
