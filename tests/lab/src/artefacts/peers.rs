//! Other people's servers and clients. They are unpacked with their libraries, since installing
//! them would enable DHCP servers on the host.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use super::debian::{Archive, DEBIAN_12, DEBIAN_13};
use crate::{CommandExt, Namespace, cache::Cache, files, tethered};

const PACKAGES: [&str; 5] = ["dnsmasq-base", "kea-dhcp4-server", "isc-dhcp-server", "isc-dhcp-relay", "bind9-dnsutils"];
const LINKER: &str = "ld-linux-x86-64.so.2";

#[derive(Clone, Copy, Debug)]
pub enum Peer {
    Dnsmasq,
    Kea,
    /// 2.2, from before it used several threads by default.
    OldKea,
    Dhcpd,
    Dhcrelay,
    Dig,
    Haproxy,
    IpmiSim,
    Nginx,
    Tftpd,
}

impl Peer {
    const OF_DHCP_AND_DNS: [Self; 5] = [Self::Dnsmasq, Self::Kea, Self::Dhcpd, Self::Dhcrelay, Self::Dig];

    /// It sees the host's files, so give it a configuration, lease file and pid file of its own.
    pub fn command(self, namespace: &Namespace) -> Result<Command> {
        let folder = match self {
            Self::Haproxy => haproxy()?,
            Self::IpmiSim => ipmi_sim()?,
            Self::Nginx | Self::Tftpd => file_servers()?,
            Self::OldKea => unpack("old-kea", &["kea-dhcp4-server"], &[self])?,
            _ => folder()?,
        };
        let (_, name) = self.path();
        let mut command = namespace.command(folder.join(LINKER));
        command.arg("--library-path").arg(&folder).arg(folder.join(name));
        Ok(command)
    }

    fn path(self) -> (&'static str, &'static str) {
        match self {
            Self::Dnsmasq => ("usr/sbin", "dnsmasq"),
            Self::Kea | Self::OldKea => ("usr/sbin", "kea-dhcp4"),
            Self::Dhcpd => ("usr/sbin", "dhcpd"),
            Self::Dhcrelay => ("usr/sbin", "dhcrelay"),
            Self::Dig => ("usr/bin", "dig"),
            Self::Haproxy => ("usr/sbin", "haproxy"),
            Self::IpmiSim => ("usr/bin", "ipmi_sim"),
            Self::Nginx => ("usr/sbin", "nginx"),
            Self::Tftpd => ("usr/sbin", "in.tftpd"),
        }
    }
}

pub(super) fn folder() -> Result<PathBuf> {
    unpack("peers", &PACKAGES, &Peer::OF_DHCP_AND_DNS)
}

pub(super) fn haproxy() -> Result<PathBuf> {
    unpack("haproxy", &["haproxy"], &[Peer::Haproxy])
}

pub(super) fn ipmi_sim() -> Result<PathBuf> {
    unpack("ipmi-sim", &["openipmi"], &[Peer::IpmiSim])
}

pub(super) fn file_servers() -> Result<PathBuf> {
    unpack("file-servers", &["nginx", "tftpd-hpa"], &[Peer::Nginx, Peer::Tftpd])
}

fn unpack(entry: &str, packages: &[&str], peers: &[Peer]) -> Result<PathBuf> {
    Cache::open()?.get(entry, packages, |out| {
        let scratch = files::scratch_directory()?;
        let root = scratch.path().join("root");
        let release = if matches!(peers, [Peer::OldKea]) { DEBIAN_12 } else { DEBIAN_13 };
        Archive::open(release)?.extract(packages, &root)?;
        // Debian 12 keeps some in each.
        let folders = ["usr/lib", "lib"].map(|folder| root.join(folder).join("x86_64-linux-gnu"));
        let linker = folders.iter().map(|it| it.join(LINKER)).find(|it| it.exists()).context("it has no linker")?;
        let libraries = std::env::join_paths(&folders)?;
        files::copy(&linker, &out.join(LINKER))?;
        for (folder, name) in peers.iter().copied().map(Peer::path) {
            let program = root.join(folder).join(name);
            files::copy(&program, &out.join(name))?;
            let mut list = tethered(&linker);
            let needed = list.arg("--library-path").arg(&libraries).arg("--list").arg(program).checked()?;
            for line in needed.lines() {
                if let [name, "=>", path, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
                    && !name.starts_with('/')
                {
                    files::copy(Path::new(path), &out.join(name))?;
                }
            }
        }
        Ok(())
    })
}
