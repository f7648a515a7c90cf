//! What a netboot fetches, decided once for TFTP and HTTP. Every request leaves its mark for
//! `muster explain`.

mod agent;
mod download;
mod name;
mod ramdisk;
mod script;
mod story;

use std::{
    net::{Ipv4Addr, SocketAddrV4},
    sync::Arc,
};

pub use download::Download;
use muster_core::{
    dhcp::ClientId,
    firmware::{Efi, Loader},
    lifecycle::Input,
    mac::MacAddr,
    name::MachineName,
    secret::Secret,
    trail::{Channel, File, Outcome, Step},
};
pub use name::Name;

use crate::{
    app::App,
    config::{Installer, Machine},
    error::chain,
    images::{ImageError, StoredFile},
    loaders::LoaderFile,
    render::BootFile,
};

/// One request.
#[derive(Clone)]
pub struct Visit {
    app: App,
    peer: Ipv4Addr,
    /// The boot port, as the peer reaches it.
    server: SocketAddrV4,
    channel: Channel,
    /// It only looks, and nothing may change or be noted.
    is_peek: bool,
    client: Option<ClientId>,
    token: Option<Secret>,
}

pub enum Content {
    Text(String),
    Loader(LoaderFile, Download),
    Stored(StoredFile, Download),
}

#[derive(Debug, thiserror::Error)]
pub enum Denial {
    #[error("there is no such file")]
    NotFound,
    #[error(
        "{peer} is not the address of the machine that it asked for; \
         if another DHCP server gave it that, correct the machine's `ip`, or pin it anew with `muster install`"
    )]
    NotItsAddress { peer: Ipv4Addr },
    /// The cause names the controller's files, so it is for the operator and not for the peer.
    #[error("{0}")]
    Unavailable(String),
}

impl Denial {
    fn unavailable(error: impl std::error::Error) -> Self {
        Self::Unavailable(chain(&error))
    }
}

impl Visit {
    pub fn new(app: &App, peer: Ipv4Addr, server: Ipv4Addr, channel: Channel) -> Self {
        let server = SocketAddrV4::new(server, app.config().server.http_port);
        Self { app: app.clone(), peer, server, channel, is_peek: false, client: app.client_at(peer), token: None }
    }

    pub fn peeking(self, is_peek: bool) -> Self {
        Self { is_peek, ..self }
    }

    /// The second stage of the shim that the peer was sent to, or has fetched.
    pub fn awaited_second_stage(&self) -> Option<Loader> {
        self.app.dhcp.last_loader(self.client.as_ref()?)?.second_stage()
    }

    pub async fn open(mut self, name: Name) -> Result<Content, Denial> {
        let (file, content) = match name {
            Name::Loader { loader, folder } => {
                let loader = self.meant_loader(loader, folder.is_some());
                (File::Loader(loader), self.loader(loader, folder.as_ref(), File::Loader(loader)).await)
            }
            Name::Entry(dialect) => {
                self.note(File::Entry, Outcome::Sent);
                return Ok(Content::Text(dialect.entry().to_owned()));
            }
            Name::Script { dialect, arch, whose } => (File::Script, self.script(dialect, arch, &whose).await),
            Name::BootFile { machine, arch, file } => {
                let machine = &self.app.machine(machine.as_str()).ok_or(Denial::NotFound)?;
                let traced = match file {
                    BootFile::Kernel => File::Kernel,
                    BootFile::Initrd(index) => File::Initrd(index),
                    BootFile::Rootfs => File::Rootfs,
                };
                let stored = match self.token {
                    Some(_) if machine.openshift().is_some() => match self.agent_file(machine, file).await {
                        Err(Denial::Unavailable(why)) => Err(why),
                        found => Ok(found?),
                    },
                    _ => {
                        self.app.boot_file(machine, arch, file).await.ok_or(Denial::NotFound)?.map_err(|it| chain(&it))
                    }
                };
                self.tell_lifecycle(machine, file, stored.as_ref().err()).await?;
                let content = stored.map(|stored| Content::Stored(stored, self.download(traced.clone())));
                (traced, content.map_err(Denial::Unavailable))
            }
            Name::Ramdisk { arch, file } => {
                let traced = if file == BootFile::Kernel { File::Kernel } else { File::Initrd(0) };
                let stored = self.ramdisk_file(arch, file).await;
                (traced.clone(), stored.map(|stored| Content::Stored(stored, self.download(traced))))
            }
            Name::KernelShim { machine, arch } => {
                (File::KernelShim, self.loader(Loader::Efi(arch, Efi::Shim), Some(&machine), File::KernelShim).await)
            }
            Name::Optional(name) => {
                if let Some(client) = self.client.as_ref().filter(|_| name == "autoexec.ipxe" && !self.is_peek) {
                    self.app.dhcp.loader_spoke(client);
                }
                (File::Optional(name), Err(Denial::NotFound))
            }
            Name::Unknown(name) => (File::Unknown(name), Err(Denial::NotFound)),
        };
        if let Err(denial) = &content {
            let outcome = match denial {
                Denial::NotFound => Outcome::NotFound,
                _ => Outcome::Refused(denial.to_string()),
            };
            self.note(file, outcome);
        }
        content
    }

    pub fn note(&self, file: File, outcome: Outcome) {
        if self.is_peek {
            return;
        }
        self.tell(&file, &outcome);
        if let Some(client) = &self.client {
            self.app.witness.note(client, Step::Fetch { channel: self.channel, file, outcome });
        }
    }

    /// iPXE's shim asks for `ipxe.efi`, whatever the signed build is called, and may lose its folder.
    fn meant_loader(&self, named: Loader, is_beside_shim: bool) -> Loader {
        match (named, self.awaited_second_stage()) {
            (Loader::Efi(_, Efi::Ipxe), Some(signed @ Loader::Efi(_, Efi::SignedIpxe))) => signed,
            (Loader::Efi(arch, Efi::Ipxe), _) if is_beside_shim => Loader::Efi(arch, Efi::SignedIpxe),
            _ => named,
        }
    }

    /// `owner` is what the folder names, if there is one. At the root, the peer's own machine counts.
    async fn loader(&self, loader: Loader, owner: Option<&MachineName>, file: File) -> Result<Content, Denial> {
        let machine = match owner {
            // An undeclared card's folder is named after its MAC.
            Some(name) if name.as_str().parse::<MacAddr>().is_ok() => self.app.machine(name.as_str()),
            Some(name) => Some(self.app.machine(name.as_str()).ok_or(Denial::NotFound)?),
            None => self.machine(),
        };
        let own = match &machine {
            Some(machine) => self.own_loader(machine, loader).await,
            None => None,
        };
        let download = self.download(file);
        Ok(match own {
            Some(stored) => Content::Stored(stored.map_err(Denial::unavailable)?, download),
            None => Content::Loader(self.app.loaders.get(loader).ok_or(Denial::NotFound)?, download),
        })
    }

    async fn own_loader(&self, machine: &Machine, loader: Loader) -> Option<Result<StoredFile, ImageError>> {
        let (Loader::Efi(arch, program), Some(profile)) = (loader, &machine.profile) else { return None };
        // Our ramdisk has this host's kernel, which another distribution's shim would not start.
        let prefers_ours = profile.installer != Installer::DiskImage
            && self.app.tracker.record(&machine.name).rescue_request.is_some()
            && self.app.loaders.get(loader).is_some();
        if prefers_ours { None } else { self.app.images.loader(profile, arch, program).await }
    }

    async fn tell_lifecycle(&self, machine: &Machine, file: BootFile, problem: Option<&String>) -> Result<(), Denial> {
        if !self.is_peek && self.app.addresses(machine).contains(&self.peer) {
            let input = Input::FileFetched { file: file.to_string(), problem: problem.cloned() };
            let applied = self.app.tracker.apply(machine, input).await;
            applied.inspect_err(|error| error.log(&machine.name)).map_err(Denial::unavailable)?;
        }
        Ok(())
    }

    fn download(&self, file: File) -> Download {
        Download::new(self.clone(), file)
    }

    fn machine(&self) -> Option<Arc<Machine>> {
        self.app.config().machines_by_mac.get(&self.client.as_ref()?.mac()?).cloned()
    }
}
