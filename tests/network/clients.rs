//! Stock DHCP clients, with scripts and files of their own so that they touch nothing of the host.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::{Command, Output},
};

use anyhow::{Context, Result};
use muster_lab::{Namespace, Process, wait_for};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tempfile::TempDir;

use crate::site::PATIENCE;

/// Serves both clients: udhcpc gives the event as an argument, and dhclient as `reason`.
const SCRIPT: &str = r#"#!/bin/sh
event=${1:-$reason}
address=${ip:-$new_ip_address}
case $event in
bound | renew | BOUND | RENEW | REBIND | REBOOT)
    ip address replace "$address/${subnet:-$new_subnet_mask}" dev "$interface" ;;
deconfig | EXPIRE) ip -4 address flush dev "$interface" ;;
esac
echo "event $event $address router=${router:-$new_routers} dns=${dns:-$new_domain_name_servers}" \
    "name=${hostname:-$new_host_name}.${domain:-$new_domain_name} file=${boot_file:-$new_filename}" >&2
"#;

pub struct Client {
    pub namespace: Namespace,
    dir: TempDir,
}

impl Client {
    pub fn new(namespace: Namespace) -> Result<Self> {
        let client = Self { namespace, dir: tempfile::tempdir()? };
        fs::write(client.path("script"), SCRIPT)?;
        fs::set_permissions(client.path("script"), fs::Permissions::from_mode(0o755))?;
        fs::write(client.path("dhclient.conf"), "initial-interval 1;\nbackoff-cutoff 2;\n")?;
        fs::write(client.path("dhclient.leases"), "")?;
        Ok(client)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Runs a program to its end, in the client's own folder.
    pub fn output(&self, program: &str, arguments: &[&str]) -> Result<Output> {
        Ok(self.namespace.command(program).args(arguments).current_dir(self.dir.path()).output()?)
    }

    pub fn udhcpc(&self, arguments: &[&str]) -> Result<Running> {
        let mut command = self.namespace.command("busybox");
        command.args(["udhcpc", "-f", "-i", "eth0", "-T", "1", "-A", "1", "-s"]).arg(self.path("script"));
        self.run(command.args(arguments))
    }

    /// Remembers its lease from one run to the next.
    pub fn dhclient(&self, arguments: &[&str]) -> Result<Running> {
        let mut command = self.namespace.command("dhclient");
        command.args(["-4", "-d", "-v", "--no-pid"]);
        for (flag, name) in [("-sf", "script"), ("-cf", "dhclient.conf"), ("-lf", "dhclient.leases"), ("-pf", "pid")] {
            command.arg(flag).arg(self.path(name));
        }
        self.run(command.args(arguments).arg("eth0"))
    }

    fn run(&self, command: &mut Command) -> Result<Running> {
        let log = tempfile::NamedTempFile::new_in(&self.dir)?.into_temp_path().keep()?;
        // The script reads variables with such common names as `hostname`.
        command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
        Ok(Running { process: Process::spawn_logged(command, &log)?, log, lines_read: 0 })
    }
}

pub struct Running {
    process: Process,
    log: PathBuf,
    lines_read: usize,
}

impl Running {
    /// The next line of its output that has `text` in it.
    pub fn next(&mut self, text: &str) -> Result<String> {
        let (index, line) = wait_for(&format!("the client to say {text:?}"), PATIENCE, || {
            let output = self.output()?;
            let mut unread = output.lines().enumerate().skip(self.lines_read);
            Ok(unread.find(|(_, line)| line.contains(text)).map(|(index, line)| (index, line.to_owned())))
        })
        .with_context(|| self.output().unwrap_or_default())?;
        self.lines_read = index + 1;
        Ok(line)
    }

    pub fn output(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.log)?)
    }

    /// udhcpc renews on SIGUSR1 and releases on SIGUSR2.
    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        self.process.ensure_running()?;
        Ok(kill(Pid::from_raw(self.process.id().try_into()?), signal)?)
    }
}
