//! Which boot file a client gets.

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
    net::{Ipv4Addr, SocketAddrV4},
};

use dhcproto::v4::OptionCode;
use jiff::{SignedDuration, Timestamp};

use super::{ClientId, Host, Request, request::sub_options};
use crate::{
    firmware::{Arch, Loader},
    mac::MacAddr,
    name::MachineName,
};

const IPXE_OPTIONS: u8 = 175;
const FEATURE_HTTP: u8 = 0x13;
const FEATURE_BZIMAGE: u8 = 0x18;
const FEATURE_EFI: u8 = 0x24;

const RASPBERRY_PI_PREFIXES: [[u8; 3]; 7] = [
    [0x28, 0xcd, 0xc1],
    [0x2c, 0xcf, 0x67],
    [0x88, 0xa2, 0x9e],
    [0xb8, 0x27, 0xeb],
    [0xd8, 0x3a, 0xdd],
    [0xdc, 0xa6, 0x32],
    [0xe4, 0x5f, 0x01],
];

/// This many loaders within [`LOOP_WINDOW`], and no script, is a loop.
const LOOP_LOADS: u8 = 3;
const LOOP_WINDOW: SignedDuration = SignedDuration::from_mins(5);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum BootFile {
    /// A bare name, for a PXE ROM.
    Tftp(Loader),
    /// For UEFI HTTP boot.
    Http(Loader),
    /// For an iPXE that cannot run our script. It may resolve a bare name against an old server.
    TftpUrl(Loader),
    Script(MachineName),
}

impl BootFile {
    pub fn loader(&self) -> Option<Loader> {
        match self {
            Self::Tftp(loader) | Self::Http(loader) | Self::TftpUrl(loader) => Some(*loader),
            Self::Script(_) => None,
        }
    }

    pub(super) fn location(&self, address: Ipv4Addr, http_port: u16) -> String {
        let http = SocketAddrV4::new(address, http_port);
        match self {
            Self::Tftp(loader) => loader.file_name().to_owned(),
            Self::Http(loader) => format!("http://{http}/_/ipxe/{}", loader.file_name()),
            Self::TftpUrl(loader) => format!("tftp://{address}/{}", loader.file_name()),
            Self::Script(machine) => format!("http://{http}/_/boot/{machine}.ipxe"),
        }
    }
}

impl fmt::Display for BootFile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tftp(loader) => write!(out, "its firmware is sent to {} by TFTP", loader.file_name()),
            Self::Http(loader) => write!(out, "its firmware is sent to {} by HTTP", loader.file_name()),
            Self::TftpUrl(loader) => {
                write!(out, "its own iPXE cannot boot Linux by HTTP and is sent to {}", loader.file_name())
            }
            Self::Script(_) => out.write_str("iPXE is sent to its script"),
        }
    }
}

/// Why a client gets an address only.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NoBoot {
    #[error("it is not netbooting")]
    NotAsked,
    #[error("it is not a declared machine")]
    Undeclared,
    #[error("it has no profile")]
    NoProfile,
    #[error("its firmware has architecture {0}, which is not supported; set it to 64-bit UEFI or BIOS")]
    UnsupportedArchitecture(u16),
    #[error("a Raspberry Pi's boot ROM cannot run iPXE; give it UEFI firmware")]
    RaspberryPi,
    #[error("its firmware needs TFTP, which is off; set tftp = true on the network")]
    TftpOff,
    #[error("the loader {} is missing", .0.file_name())]
    LoaderMissing(Loader),
    #[error("its iPXE keeps loading {} and still cannot boot Linux by HTTP; supply a build that can", .0.file_name())]
    Loop(Loader),
}

impl NoBoot {
    /// Whether the machine was meant to boot.
    pub fn is_fault(self) -> bool {
        !matches!(self, Self::NotAsked | Self::Undeclared | Self::NoProfile)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Program {
    Firmware,
    LimitedIpxe,
    CapableIpxe,
}

fn program(request: &Request) -> Option<Program> {
    // iPXE is judged by its features: VirtualBox's has the name and cannot load a kernel, and
    // FlexBoot has the features without the name.
    if let Some(features) = request.option(IPXE_OPTIONS) {
        let has = |feature| sub_options(features).any(|(code, data)| code == feature && data != [0]);
        let is_capable = has(FEATURE_HTTP) && (has(FEATURE_BZIMAGE) || has(FEATURE_EFI));
        return Some(if is_capable { Program::CapableIpxe } else { Program::LimitedIpxe });
    }
    // iPXE sends its user class bare, where RFC 3004 puts a length first.
    let user_class = request.option(OptionCode::UserClass).unwrap_or_default();
    if user_class.starts_with(b"iPXE") || user_class.starts_with(b"\x04iPXE") {
        return Some(Program::LimitedIpxe);
    }
    let vendor = request.option(OptionCode::ClassIdentifier)?;
    (vendor.starts_with(b"PXEClient") || vendor.starts_with(b"HTTPClient")).then_some(Program::Firmware)
}

/// Option 93, or else the number in `PXEClient:Arch:00007:…`. ROMs older than both are BIOS.
fn architecture(request: &Request) -> u16 {
    let stated = request.option(OptionCode::ClientSystemArchitecture).and_then(<[u8]>::first_chunk);
    let in_vendor_class = || {
        let digits = request.option(OptionCode::ClassIdentifier)?.split(|byte| *byte == b':').nth(2)?;
        str::from_utf8(digits).ok()?.trim_end_matches('\0').parse().ok()
    };
    stated.copied().map(u16::from_be_bytes).or_else(in_vendor_class).unwrap_or(0)
}

fn is_raspberry_pi(mac: MacAddr) -> bool {
    RASPBERRY_PI_PREFIXES.iter().any(|prefix| mac.octets().starts_with(prefix))
}

pub(super) fn choose(
    request: &Request,
    host: Option<&Host>,
    available: &BTreeSet<Loader>,
    tftp: bool,
) -> Result<BootFile, NoBoot> {
    let program = program(request).ok_or(NoBoot::NotAsked)?;
    let host = host.ok_or(NoBoot::Undeclared)?;
    if !host.has_profile {
        return Err(NoBoot::NoProfile);
    }
    if program == Program::CapableIpxe {
        return Ok(BootFile::Script(host.name.clone()));
    }
    let architecture = architecture(request);
    let loader = match architecture {
        11 | 19 => Loader::Efi(Arch::Aarch64),
        // Its boot ROM claims to be an x86 BIOS.
        _ if request.client.mac().is_some_and(is_raspberry_pi) => return Err(NoBoot::RaspberryPi),
        0 if program == Program::LimitedIpxe && available.contains(&Loader::BiosNative) => Loader::BiosNative,
        0 => Loader::BiosUndi,
        // RFC 4578 had these two the wrong way round, and firmware uses both.
        7 | 9 | 16 => Loader::Efi(Arch::X86_64),
        other => return Err(NoBoot::UnsupportedArchitecture(other)),
    };
    if !available.contains(&loader) {
        return Err(NoBoot::LoaderMissing(loader));
    }
    match program {
        Program::Firmware if matches!(architecture, 16 | 19) => Ok(BootFile::Http(loader)),
        _ if !tftp => Err(NoBoot::TftpOff),
        Program::Firmware => Ok(BootFile::Tftp(loader)),
        _ => Ok(BootFile::TftpUrl(loader)),
    }
}

/// Counts the loaders that each declared card was given since it last asked for its script.
#[derive(Debug, Default)]
pub(super) struct LoopWatch(HashMap<ClientId, Loads>);

#[derive(Debug)]
struct Loads {
    count: u8,
    last_xid: u32,
    since: Timestamp,
}

impl LoopWatch {
    pub fn is_looping(&self, request: &Request, now: Timestamp) -> bool {
        self.0.get(&request.client).is_some_and(|loads| {
            loads.count >= LOOP_LOADS && loads.last_xid != request.xid && now.duration_since(loads.since) < LOOP_WINDOW
        })
    }

    pub fn acknowledged(&mut self, request: &Request, file: &BootFile, now: Timestamp) {
        if file.loader().is_none() {
            self.0.remove(&request.client);
            return;
        }
        let first = || Loads { count: 1, last_xid: request.xid, since: now };
        let loads = self.0.entry(request.client.clone()).or_insert_with(first);
        if now.duration_since(loads.since) >= LOOP_WINDOW {
            *loads = first();
        } else if loads.last_xid != request.xid {
            loads.count = loads.count.saturating_add(1);
            loads.last_xid = request.xid;
        }
    }
}
