//! Which boot file a client gets.

use std::{
    fmt,
    net::{Ipv4Addr, SocketAddrV4},
    sync::LazyLock,
    time::Duration,
};

use dhcproto::v4::OptionCode;
use jiff::Timestamp;

use super::{Asker, Host, Plan, Request, Services, reply::Draft, watch::BootWatch};
use crate::{
    firmware::{Arch, DiskBoot, Efi, Loader, LoaderChoice},
    lifecycle::Netboot,
    mac::MacAddr,
    name::MachineName,
};

pub const RASPBERRY_PI_PREFIXES: [[u8; 3]; 7] = [
    [0x28, 0xcd, 0xc1],
    [0x2c, 0xcf, 0x67],
    [0x88, 0xa2, 0x9e],
    [0xb8, 0x27, 0xeb],
    [0xd8, 0x3a, 0xdd],
    [0xdc, 0xa6, 0x32],
    [0xe4, 0x5f, 0x01],
];

/// How a machine's profile wants it booted.
#[derive(Debug, Clone, Default)]
pub struct Wishes {
    pub loader: LoaderChoice,
    /// Loaders that its image or profile brings along.
    pub own_loaders: Vec<Efi>,
    pub disk_boot: DiskBoot,
    pub offer_delay: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum BootFile {
    /// A bare name, for a PXE ROM.
    Tftp(Loader),
    /// For UEFI HTTP boot.
    Http(Loader),
    /// For an iPXE that cannot run our script. It may resolve a bare name against an old server.
    TftpUrl(Loader),
    Script(Arch),
}

impl BootFile {
    pub fn loader(&self) -> Option<Loader> {
        match self {
            Self::Tftp(loader) | Self::Http(loader) | Self::TftpUrl(loader) => Some(*loader),
            Self::Script(_) => None,
        }
    }

    fn location(&self, machine: &MachineName, address: Ipv4Addr, http_port: u16) -> String {
        let http = SocketAddrV4::new(address, http_port);
        let path = |loader: &Loader| loader.path_for(machine);
        match self {
            Self::Tftp(loader) => path(loader),
            Self::Http(loader) => format!("http://{http}/_/ipxe/{}", path(loader)),
            Self::TftpUrl(loader) => format!("tftp://{address}/{}", path(loader)),
            Self::Script(Arch::X86_64) => format!("http://{http}/_/boot/{machine}.ipxe"),
            Self::Script(arch) => format!("http://{http}/_/boot/{arch}/{machine}.ipxe"),
        }
    }
}

/// Why a client gets no boot file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NoBoot {
    #[error("it is not netbooting")]
    NotAsked,
    #[error("it is not a declared machine")]
    Undeclared,
    #[error("it has no profile")]
    NoProfile,
    #[error("it is to boot its disk")]
    BootsDisk,
    #[error("its firmware has architecture {0}, which is not supported; set it to 64-bit UEFI or BIOS")]
    UnsupportedArchitecture(u16),
    #[error("a Raspberry Pi's boot ROM cannot run iPXE; give it UEFI firmware")]
    RaspberryPi,
    #[error("it needs TFTP, which is off; add \"tftp\" to the network's services")]
    TftpOff,
    #[error("it needs HTTP, which is off; add \"http\" to the network's services")]
    HttpOff,
    #[error("the loader {0} is missing")]
    LoaderMissing(Loader),
    #[error("its iPXE keeps loading {0} and still cannot boot Linux by HTTP; supply a build that can")]
    Loop(Loader),
}

impl NoBoot {
    /// Whether the machine was meant to boot.
    pub fn is_fault(self) -> bool {
        !matches!(self, Self::NotAsked | Self::Undeclared | Self::NoProfile | Self::BootsDisk)
    }
}

/// What a client is told to boot, and why that.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Boot {
    pub file: BootFile,
    /// The loader that it fetched on an earlier try, and did not start.
    pub instead_of: Option<Loader>,
    /// It has had a loader several times, and never came back for its script.
    pub keeps_loading: bool,
}

impl fmt::Display for Boot {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            BootFile::Tftp(loader) => write!(out, "its firmware is sent to {loader} by TFTP"),
            BootFile::Http(loader) => write!(out, "its firmware is sent to {loader} by HTTP"),
            BootFile::TftpUrl(loader) => write!(out, "its own iPXE cannot boot Linux by HTTP and is sent to {loader}"),
            BootFile::Script(_) => out.write_str("iPXE is sent to its script"),
        }?;
        if let Some(refused) = self.instead_of {
            write!(out, ", since it did not start {refused}")?;
        }
        if self.keeps_loading {
            out.write_str("; no loader has come up on several tries, so check Secure Boot and the firewall")?;
        }
        Ok(())
    }
}

/// The boot side of one request, the same for a server and a proxy.
pub(super) struct Booter<'a> {
    pub request: &'a Request,
    pub host: Option<&'a Host>,
    pub netboot: Netboot,
    /// Whether an undeclared card gets our ramdisk.
    pub discovers: bool,
    pub plan: &'a Plan,
    pub services: Services,
    pub our_address: Ipv4Addr,
    pub watch: &'a mut BootWatch,
    pub now: Timestamp,
}

impl Booter<'_> {
    pub fn choose(&self) -> Result<Boot, NoBoot> {
        let file = self.file()?;
        let is_looping = self.watch.is_looping(self.request, self.now);
        // Firmware that comes back has been restarted. An iPXE that does would never stop.
        if let (BootFile::TftpUrl(loader), true) = (&file, is_looping) {
            return Err(NoBoot::Loop(*loader));
        }
        let is_automatic = self.wishes().is_ok_and(|wishes| wishes.loader == LoaderChoice::Auto);
        let refused = self.watch.refused(&self.request.client).filter(|_| is_automatic);
        Ok(Boot {
            instead_of: refused.filter(|refused| match (refused, file.loader()) {
                (Loader::Efi(old_arch, old), Some(Loader::Efi(arch, new))) => *old_arch == arch && *old != new,
                _ => false,
            }),
            keeps_loading: is_looping && file.loader().is_some(),
            file,
        })
    }

    pub fn note_given(&mut self, boot: &Result<Boot, NoBoot>) {
        if let Ok(boot) = boot {
            self.watch.given(self.request, &boot.file, self.now);
        }
    }

    /// Some ROMs miss an offer that comes at once.
    pub fn offer_delay(&self) -> Duration {
        let wishes = self.wishes().ok().filter(|_| matches!(self.request.asker(), Asker::Firmware(_)));
        wishes.map_or(Duration::ZERO, |wishes| wishes.offer_delay)
    }

    pub fn write(&self, draft: &mut Draft<'_>, file: &BootFile) {
        let name = self.host.map(|host| host.name.clone());
        let Some(name) = name.or_else(|| self.request.client.mac().map(MachineName::of_card)) else { return };
        let mut location = file.location(&name, self.our_address, self.plan.http_port);
        draft.boot_file(&location);
        match file {
            // Without this, HTTP boot firmware ignores the URL. A PXE ROM must not be told
            // `PXEClient` likewise, or it goes looking for a proxy on port 4011.
            BootFile::Http(_) => draft.option(OptionCode::ClassIdentifier, b"HTTPClient"),
            // ROMs read the option as a C string, and would run on into the next byte.
            BootFile::Tftp(_) => location.push('\0'),
            BootFile::TftpUrl(_) | BootFile::Script(_) => {}
        }
        draft.option(OptionCode::BootfileName, location.as_bytes());
    }

    fn wishes(&self) -> Result<&Wishes, NoBoot> {
        static USUAL: LazyLock<Wishes> = LazyLock::new(Wishes::default);
        match self.host {
            Some(Host { wishes: Some(wishes), .. }) => Ok(wishes),
            Some(_) if self.netboot == Netboot::Rescue => Ok(&USUAL),
            Some(_) => Err(NoBoot::NoProfile),
            None if self.discovers && self.request.client.mac().is_some_and(MacAddr::is_unicast) => Ok(&USUAL),
            None => Err(NoBoot::Undeclared),
        }
    }

    fn file(&self) -> Result<BootFile, NoBoot> {
        let (asker, architecture) = (self.request.asker(), self.request.architecture());
        if asker == Asker::System {
            return Err(NoBoot::NotAsked);
        }
        let wishes = self.wishes()?;
        if wishes.disk_boot == DiskBoot::NoOffer && self.netboot == Netboot::Disk {
            return Err(NoBoot::BootsDisk);
        }
        if !self.services.http {
            return Err(NoBoot::HttpOff);
        }
        let arch = match architecture {
            11 | 19 => Arch::Aarch64,
            // Its boot ROM claims to be an x86 BIOS.
            _ if self.request.client.mac().is_some_and(is_raspberry_pi) => return Err(NoBoot::RaspberryPi),
            // RFC 4578 had 7 and 9 the wrong way round, and firmware uses both.
            0 | 7 | 9 | 16 => Arch::X86_64,
            other => return Err(NoBoot::UnsupportedArchitecture(other)),
        };
        if asker == Asker::Ipxe {
            return Ok(BootFile::Script(arch));
        }
        let loader = if architecture == 0 { self.bios_loader(wishes) } else { self.efi_loader(wishes, arch) };
        if let Some(missing) = self.missing_part(wishes, loader) {
            return Err(NoBoot::LoaderMissing(missing));
        }
        match asker {
            Asker::Firmware(16 | 19) => Ok(BootFile::Http(loader)),
            _ if !self.services.tftp => Err(NoBoot::TftpOff),
            Asker::Firmware(_) => Ok(BootFile::Tftp(loader)),
            _ => Ok(BootFile::TftpUrl(loader)),
        }
    }

    fn bios_loader(&self, wishes: &Wishes) -> Loader {
        let is_chained = self.request.asker() == Asker::LimitedIpxe && self.plan.loaders.contains(&Loader::BiosNative);
        match wishes.loader {
            LoaderChoice::Only(program) => program.for_bios(),
            LoaderChoice::Auto if is_chained => Loader::BiosNative,
            LoaderChoice::Auto => Loader::BiosUndi,
        }
    }

    /// DHCP does not tell whether Secure Boot is on. It shows only in a loader that never starts.
    fn efi_loader(&self, wishes: &Wishes, arch: Arch) -> Loader {
        if let LoaderChoice::Only(program) = wishes.loader {
            return Loader::Efi(arch, program);
        }
        let present = |programs: &[Efi]| {
            let mut loaders = programs.iter().map(|program| Loader::Efi(arch, *program));
            loaders.find(|loader| self.missing_part(wishes, *loader).is_none())
        };
        let kinds: [&[Efi]; 3] = [&[Efi::IpxeShim], &Efi::IPXE_BUILDS, &[Efi::Shim]];
        let candidates: Vec<Loader> = kinds.into_iter().filter_map(present).collect();
        let refused = self.watch.refused(&self.request.client);
        let next = candidates.iter().position(|loader| Some(*loader) == refused).map_or(0, |index| index + 1);
        candidates.get(next).or(candidates.first()).copied().unwrap_or(Loader::Efi(arch, Efi::SnpOnly))
    }

    fn missing_part(&self, wishes: &Wishes, loader: Loader) -> Option<Loader> {
        loader.missing_part(&self.plan.loaders, |program| wishes.own_loaders.contains(&program))
    }
}

fn is_raspberry_pi(mac: MacAddr) -> bool {
    RASPBERRY_PI_PREFIXES.iter().any(|prefix| mac.octets().starts_with(prefix))
}
