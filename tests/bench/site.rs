//! A controller, and behind a relay a network on which the load has every address.
//!
//! Through a relay, a thousand machines cost the controller one neighbour, and need no interface each.

use std::{
    fs::{self, Permissions},
    net::Ipv4Addr,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
};

use anyhow::Result;
use muster_core::mac::MacAddr;
use muster_lab::Namespace;
use tempfile::TempDir;

pub const SERVER: Ipv4Addr = Ipv4Addr::new(10, 0, 1, 1);
pub const RELAY: Ipv4Addr = Ipv4Addr::new(10, 64, 0, 1);
pub const HTTP_PORT: u16 = 8888;
pub const LOADER: &str = "snponly.efi";

pub struct Site {
    pub controller: Namespace,
    pub room: Namespace,
    folder: TempDir,
}

/// From 0.
#[derive(Clone, Copy)]
pub struct Machine(pub u32);

impl Machine {
    pub fn name(self) -> String {
        format!("node{}", self.0)
    }

    pub fn mac(self) -> MacAddr {
        let [_, high, middle, low] = self.0.to_be_bytes();
        MacAddr::new([0x52, 0x54, 0, high, middle, low])
    }

    /// Below the range, and never a .0 or a .255.
    pub fn address(self) -> Ipv4Addr {
        Ipv4Addr::new(10, 64, 1 + (self.0 / 250) as u8, 1 + (self.0 % 250) as u8)
    }
}

impl Site {
    pub fn new() -> Result<Self> {
        let site = Self { controller: Namespace::new()?, room: Namespace::new()?, folder: tempfile::tempdir()? };
        // Some servers give up root.
        fs::set_permissions(site.path(""), Permissions::from_mode(0o755))?;
        site.controller.add_bridge("lab0", &format!("{SERVER}/24"))?;
        site.controller.add_veth("lab0", &site.room, "eth0", "02:00:00:00:00:02")?;
        site.room.ip("address add 10.0.1.2/24 dev eth0")?;
        site.room.ip("route add local 10.64.0.0/16 dev lo")?;
        site.controller.ip("route add 10.64.0.0/16 via 10.0.1.2")?;
        Ok(site)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        self.path(name).parent().map(fs::create_dir_all).transpose()?;
        Ok(fs::write(self.path(name), contents)?)
    }

    /// In `files`, which every server serves. It could pass for a disk image.
    pub fn supply(&self, name: &str, bytes: usize) -> Result<()> {
        let mut contents = Vec::from_iter((0..bytes).map(|at| (at % 251) as u8));
        contents[510..512].copy_from_slice(&[0x55, 0xaa]);
        self.write(&format!("files/{name}"), contents)
    }

    /// Threads that `load` starts are in the room too.
    pub fn load<T: Send>(&self, load: impl Future<Output = Result<T>> + Send) -> Result<T> {
        self.room.run(|| tokio::runtime::Builder::new_multi_thread().enable_all().build()?.block_on(load))
    }
}
