//! What the lab downloads or builds. Each function returns a cached result, making it if need be.

mod arm64;
mod containers;
mod controller;
mod debian;
mod firewalls;
mod guest;
mod installers;
mod kubernetes;
mod libvirt;
mod live;
mod loaders;
mod node_packages;
mod openstack;
mod peers;
mod pykickstart;
mod python;
mod ramdisk;
mod simulators;
mod sushy;
mod toolbox;

use std::{panic, path::PathBuf, thread};

use anyhow::Result;

pub use arm64::arm64_ramdisk;
pub(crate) use containers::{ContainerImage, container_images, registry_program};
pub(crate) use controller::unpack_controller;
use debian::{DEBIAN_12, DEBIAN_13};
pub use firewalls::firewalls;
pub use guest::{Guest, GuestImage};
pub use installers::{debian_installer, filled_target};
pub use kubernetes::kubernetes;
pub(crate) use libvirt::archive as libvirt_archive;
pub use live::{LiveSystem, live_system, overlay};
pub use loaders::{ipxe, old_ipxe, old_signed_loaders, signed_loaders};
pub use node_packages::node_packages;
pub(crate) use openstack::OpenStack;
pub use peers::Peer;
pub use pykickstart::Pykickstart;
pub use python::PythonPackages;
pub use ramdisk::ramdisk;
pub(crate) use simulators::{fakepve, vsphere_simulator};
pub use sushy::Sushy;
pub use toolbox::Toolbox;

/// etcd 3.5. Debian 12's 3.4 breaks the API server's watches.
pub fn etcd() -> Result<PathBuf> {
    Ok(DEBIAN_13.files_of("etcd", &["etcd-server"], &[("usr/bin/etcd", "etcd")])?.join("etcd"))
}

/// Preloaded, it lets one process see another time. Debian 12's, since it must suit the host's C library.
pub fn libfaketime() -> Result<PathBuf> {
    let library = ("usr/lib/x86_64-linux-gnu/faketime/libfaketimeMT.so.1", "libfaketime.so");
    Ok(DEBIAN_12.files_of("libfaketime", &["libfaketime"], &[library])?.join(library.1))
}

pub fn promtool() -> Result<PathBuf> {
    Ok(DEBIAN_13.files_of("promtool", &["promtool"], &[("usr/bin/promtool", "promtool")])?.join("promtool"))
}

/// Makes what `make test` needs besides muster, so that this can overlap its compilation.
pub fn prepare() -> Result<()> {
    // Much of each one's time is spent waiting for downloads.
    thread::scope(|scope| {
        let systems = scope.spawn(prepare_systems);
        let programs = prepare_programs();
        systems.join().unwrap_or_else(|cause| panic::resume_unwind(cause)).and(programs)
    })
}

fn prepare_systems() -> Result<()> {
    Guest::Node.image()?;
    installers::installer_root()?;
    installers::answer_checkers()?;
    toolbox::folder()?;
    toolbox::installed_system()?;
    Ok(())
}

fn prepare_programs() -> Result<()> {
    etcd()?;
    ipxe()?;
    promtool()?;
    libfaketime()?;
    openstack::folder()?;
    peers::folder()?;
    peers::haproxy()?;
    peers::file_servers()?;
    peers::ipmi_sim()?;
    libvirt_archive()?;
    vsphere_simulator()?;
    Ok(())
}
