//! What the daemon's parts share, and the documents that more than one of them hands out.

use std::{net::SocketAddrV4, sync::Arc};

use muster_core::{
    firmware::Arch,
    lifecycle::{Delivery, Instruction, SshTarget},
    name::MachineName,
};

use crate::{
    config::{Config, ImageFiles, Machine, Source},
    images::{self, ImageError, ImageStore, StoredFile, ramdisk},
    loaders::Loaders,
    render::{
        BootFile, RenderError, Urls,
        runtime::{self, Action, InstallDetails},
        system_files::System,
    },
    ssh::SshKey,
    store::Store,
    tracker::Tracker,
};

#[derive(Clone)]
pub struct App {
    pub config: Arc<Config>,
    pub store: Store,
    pub tracker: Tracker,
    pub images: ImageStore,
    pub loaders: Loaders,
    pub ssh_key: SshKey,
}

#[derive(Debug, thiserror::Error)]
pub enum OrderError {
    #[error(transparent)]
    Image(#[from] ImageError),
    #[error(transparent)]
    Render(#[from] RenderError),
    #[error("its profile no longer names a disk image")]
    NoImage,
}

impl App {
    pub fn machine(&self, name: &str) -> Option<Arc<Machine>> {
        self.config.machines.get(&name.parse::<MachineName>().ok()?).cloned()
    }

    /// `system`, at the address that the machine has now if it has left the recorded one.
    pub async fn present_address(&self, machine: &Machine, system: &SshTarget) -> SshTarget {
        let addresses = self.tracker.addresses(machine).await.unwrap_or_default();
        let moved = addresses.first().filter(|_| !addresses.contains(&system.address));
        SshTarget { address: moved.copied().unwrap_or(system.address), ..system.clone() }
    }

    /// `None` where the machine's script names no such file.
    pub async fn boot_file(&self, machine: &Machine, file: BootFile) -> Option<Result<StoredFile, ImageError>> {
        let from = match (&machine.profile.as_ref()?.image.files, file) {
            (ImageFiles::Kernel { kernel, .. }, BootFile::Kernel) => kernel,
            (ImageFiles::Kernel { initrds, .. }, BootFile::Initrd(index)) => initrds.get(index)?,
            (ImageFiles::Disk { .. }, BootFile::Kernel) => return Some(self.ramdisk_file(ramdisk::KERNEL).await),
            (ImageFiles::Disk { .. }, BootFile::Initrd(0)) => return Some(self.ramdisk_file(ramdisk::INITRD).await),
            (ImageFiles::Disk { .. }, BootFile::Initrd(_)) => return None,
        };
        Some(self.images.fetch(from, None).await)
    }

    async fn ramdisk_file(&self, name: &str) -> Result<StoredFile, ImageError> {
        let dir = images::ramdisk_dir(&self.config.server.state_dir, Arch::X86_64);
        match self.images.fetch(&Source::Path(dir.join(name)), None).await {
            Err(ImageError::Read { source, .. }) if source.kind() == std::io::ErrorKind::NotFound => {
                Err(ImageError::NoRamdisk { dir })
            }
            result => result,
        }
    }

    /// The order as the runtime reads it, whether it travels by SSH or by HTTP. The image is
    /// checked here, so that a bad one costs no disk.
    pub async fn order_document(&self, machine: &Machine, delivery: &Delivery) -> Result<String, OrderError> {
        let Delivery { boot, instruction, server, .. } = delivery;
        let (id, disk, wipe) = match instruction {
            Instruction::Reboot => return Ok(runtime::order(boot, &Action::Reboot)?),
            Instruction::Refresh => return Ok(runtime::order(boot, &Action::Refresh)?),
            Instruction::Install { id, disk, wipe } => (*id, disk, *wipe),
        };
        let profile = machine.profile.as_ref().ok_or(OrderError::NoImage)?;
        let ImageFiles::Disk { source, sha256 } = &profile.image.files else { return Err(OrderError::NoImage) };
        let (image, compression) = self.images.fetch_disk_image(source, *sha256).await?;
        let system = System {
            machine,
            profile,
            domain: self.config.server.domain.as_ref(),
            muster_key: self.ssh_key.public_line(),
        };
        let details = InstallDetails {
            id,
            wipe,
            disk,
            image_url: Urls::stored(SocketAddrV4::new(*server, self.config.server.http_port), image.sha256),
            image_sha256: image.sha256,
            image_bytes: image.bytes,
            compression,
            files: system.files(id),
        };
        Ok(runtime::order(boot, &Action::Install(&details))?)
    }
}
