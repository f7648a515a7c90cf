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
use muster_lab::Namespace;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tempfile::TempDir;
use tokio::{runtime::Runtime, task::JoinHandle};

use crate::Machine;

pub const SERVER: Ipv4Addr = Ipv4Addr::new(10, 0, 1, 1);
pub const RELAY: Ipv4Addr = Ipv4Addr::new(10, 64, 0, 1);
pub const RANGE: [&str; 2] = ["10.64.128.1", "10.64.255.254"];
pub const HTTP_PORT: u16 = 8888;
pub const LOADER: &str = "snponly.efi";

/// The sizes of what a machine fetches.
#[derive(Clone, Copy)]
pub struct Files {
    pub loader: usize,
    pub kernel: usize,
    pub initrd: usize,
    pub disk: usize,
}

pub struct Site {
    pub controller: Namespace,
    pub room: Namespace,
    /// Its threads are in the room.
    runtime: Runtime,
    folder: TempDir,
}

impl Site {
    pub fn new() -> Result<Self> {
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
        let room = Namespace::new()?;
        room.ip("route add local 10.64.0.0/16 dev lo")?;
        let (runtime, folder) = (room.run(|| Ok(Runtime::new()?))?, tempfile::tempdir()?);
        // Some servers give up root.
        fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
        Ok(Self { controller: controller_of(&room)?, room, runtime, folder })
    }

    /// Another computer takes the first one's address and files.
    pub fn replace_controller(&mut self) -> Result<()> {
        self.room.ip("link delete eth0")?;
        self.controller = controller_of(&self.room)?;
        Ok(())
    }

    /// After the controller's link was down, which takes its routes.
    pub fn bring_link_up(&self) -> Result<()> {
        self.controller.ip("link set lab0 up")?;
        route_to_room(&self.controller)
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
        let mut contents = Vec::from_iter(0..=250).repeat(bytes.div_ceil(251));
        contents[510..512].copy_from_slice(&[0x55, 0xaa]);
        self.write(&format!("files/{name}"), &contents[..bytes])
    }

    /// All that an install needs, where muster and where a web server look for it.
    pub fn stock(&self, files: Files) -> Result<()> {
        self.supply(LOADER, files.loader)?;
        self.supply("disk", files.disk)?;
        for (name, bytes) in [("vmlinuz", files.kernel), ("initrd.img", files.initrd)] {
            self.supply(name, bytes)?;
            self.write(&format!("state/ramdisk/x86_64/{name}"), fs::read(self.path("files").join(name))?)?;
        }
        let origin = format!("http://{SERVER}:{HTTP_PORT}");
        self.write("files/boot.ipxe", format!("#!ipxe\nkernel {origin}/vmlinuz\ninitrd {origin}/initrd.img\nboot\n"))
    }

    /// Writes `muster.toml`, with so many machines.
    pub fn declare(&self, machines: u32) -> Result<()> {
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
        self.write("muster.toml", tables + &(0..machines).map(Machine).map(machine).collect::<String>())
    }

    /// Threads that `load` starts are in the room too.
    pub fn load<T: Send>(&self, load: impl Future<Output = Result<T>> + Send) -> Result<T> {
        self.room.run(|| self.runtime.block_on(load))
    }

    /// It runs in the room while the caller goes on.
    pub fn start<T: Send + 'static>(&self, load: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.runtime.spawn(load)
    }
}

fn controller_of(room: &Namespace) -> Result<Namespace> {
    let controller = Namespace::new()?;
    controller.add_bridge("lab0", &format!("{SERVER}/24"))?;
    controller.add_veth("lab0", room, "eth0", "02:00:00:00:00:02")?;
    room.ip("address add 10.0.1.2/24 dev eth0")?;
    route_to_room(&controller)?;
    Ok(controller)
}

fn route_to_room(controller: &Namespace) -> Result<()> {
    controller.ip("route add 10.64.0.0/16 via 10.0.1.2").map(drop)
}
