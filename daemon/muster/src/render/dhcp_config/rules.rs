//! Which client gets which file, in no server's language. It follows muster's own DHCP server, as far
//! as one without a memory can.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, SocketAddrV4},
};

use muster_core::{
    dhcp::RASPBERRY_PI_PREFIXES,
    firmware::{Arch, Efi, Loader, LoaderChoice},
    mac::MacAddr,
    name::{MachineName, NetworkName},
};
use serde::Serialize;

use crate::{
    config::{Config, Machine, Network, Profile},
    images::HeldLoaders,
};

/// Values of option 93 that run the same loaders.
#[derive(Debug, Clone, Copy, Serialize)]
pub(super) struct Platform {
    pub name: &'static str,
    pub architectures: &'static [u16],
    pub is_x86: bool,
    /// `None` for BIOS.
    pub efi: Option<Arch>,
}

pub(super) const PLATFORMS: [Platform; 3] = [
    Platform { name: "bios", architectures: &[0], is_x86: true, efi: None },
    Platform { name: "x64", architectures: &[7, 9, 16], is_x86: true, efi: Some(Arch::X86_64) },
    Platform { name: "arm64", architectures: &[11, 19], is_x86: false, efi: Some(Arch::Aarch64) },
];
pub(super) const HTTP_ARCHITECTURES: [u16; 2] = [16, 19];

/// A program that needs a loader.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub(super) enum Asker {
    Pxe,
    HttpBoot,
    LimitedIpxe,
}

impl From<Asker> for &str {
    fn from(asker: Asker) -> Self {
        match asker {
            Asker::Pxe => "pxe",
            Asker::HttpBoot => "http-boot",
            Asker::LimitedIpxe => "limited-ipxe",
        }
    }
}

#[derive(Debug, Serialize)]
pub(super) struct Answer {
    pub asker: Asker,
    pub platform: &'static str,
    /// Those of the platform that go with this asker.
    pub architectures: Vec<u16>,
    pub file: String,
}

/// The answers of one machine, or of all that have none of their own.
#[derive(Debug, Serialize)]
pub(super) struct Group {
    pub machine: Option<MachineName>,
    pub macs: Vec<MacAddr>,
    pub answers: Vec<Answer>,
}

/// Clients that get no boot file, since a loader is not there.
#[derive(Debug, PartialEq, Eq)]
pub struct Gap {
    pub machine: Option<MachineName>,
    pub missing: Loader,
}

#[derive(Debug, Serialize)]
pub struct Rules {
    pub(super) network: NetworkName,
    pub(super) address: Ipv4Addr,
    pub(super) script: String,
    pub(super) platforms: [Platform; 3],
    pub(super) http_architectures: [u16; 2],
    /// Such as `b8:27:eb`.
    pub(super) raspberry_pis: Vec<String>,
    /// The one for all other machines is last.
    pub(super) groups: Vec<Group>,
    #[serde(skip)]
    pub gaps: Vec<Gap>,
}

impl Rules {
    /// `address` is muster's, as the network's machines reach it.
    pub fn new(config: &Config, network: &Network, address: Ipv4Addr, present: &BTreeSet<Loader>) -> Self {
        let held = HeldLoaders::of(&config.server.state_dir, config.images.values());
        let chooser = Chooser { network, present, held, http: SocketAddrV4::new(address, config.server.http_port) };
        let own = config.machines.values().filter_map(|machine| chooser.own_group(machine));
        let (groups, gaps): (_, Vec<_>) = own.chain([chooser.common_group()]).unzip();
        Self {
            network: network.name.clone(),
            address,
            script: format!("http://{}/_/boot.ipxe", chooser.http),
            platforms: PLATFORMS,
            http_architectures: HTTP_ARCHITECTURES,
            raspberry_pis: RASPBERRY_PI_PREFIXES.map(|[a, b, c]| format!("{a:02x}:{b:02x}:{c:02x}")).into(),
            groups,
            gaps: gaps.into_iter().flatten().collect(),
        }
    }
}

struct Chooser<'a> {
    network: &'a Network,
    present: &'a BTreeSet<Loader>,
    held: HeldLoaders,
    http: SocketAddrV4,
}

impl Chooser<'_> {
    fn common_group(&self) -> (Group, Vec<Gap>) {
        let usual = |platform: Platform, asker| {
            let choices = match (platform.efi, asker) {
                (Some(arch), _) => Efi::IPXE_BUILDS.map(|build| Loader::Efi(arch, build)).into(),
                (None, Asker::LimitedIpxe) => vec![Loader::BiosNative, Loader::BiosUndi],
                (None, _) => vec![Loader::BiosUndi],
            };
            choices.iter().copied().find(|loader| self.present.contains(loader)).ok_or(choices[0])
        };
        let answers = self.answers(|platform, asker| Some(usual(platform, asker).ok()?.to_string()));
        let missing = PLATFORMS.into_iter().filter_map(|platform| usual(platform, Asker::Pxe).err());
        let gaps = missing.map(|missing| Gap { machine: None, missing }).collect();
        (Group { machine: None, macs: Vec::new(), answers }, gaps)
    }

    fn own_group(&self, machine: &Machine) -> Option<(Group, Vec<Gap>)> {
        let profile = machine.profile.as_deref()?;
        let LoaderChoice::Only(program) = profile.loading.loader else { return None };
        let here = machine.nics.iter().filter(|nic| nic.network.as_ref().is_none_or(|it| *it == self.network.name));
        let macs = Some(here.map(|nic| nic.mac).collect::<Vec<_>>()).filter(|macs| !macs.is_empty())?;
        let answers = self.answers(|platform, _| {
            let loader = platform.efi.map_or(program.for_bios(), |arch| Loader::Efi(arch, program));
            self.missing_part(profile, loader).is_none().then(|| loader.path_for(&machine.name))
        });
        // A machine has one architecture, so it is no fault that the other's loader is missing.
        let [x64, arm64] = [Arch::X86_64, Arch::Aarch64].map(|it| self.missing_part(profile, Loader::Efi(it, program)));
        let gap = arm64.and(x64).map(|missing| Gap { machine: Some(machine.name.clone()), missing });
        Some((Group { machine: Some(machine.name.clone()), macs, answers }, Vec::from_iter(gap)))
    }

    fn missing_part(&self, profile: &Profile, loader: Loader) -> Option<Loader> {
        loader.missing_part(self.present, |program| self.held.provides(profile, program))
    }

    fn answers(&self, path: impl Fn(Platform, Asker) -> Option<String>) -> Vec<Answer> {
        let answer = |asker: Asker, platform: Platform| {
            let mut architectures = platform.architectures.to_vec();
            architectures.retain(|number| match asker {
                Asker::Pxe => !HTTP_ARCHITECTURES.contains(number),
                Asker::HttpBoot => HTTP_ARCHITECTURES.contains(number),
                Asker::LimitedIpxe => true,
            });
            let path = path(platform, asker).filter(|_| !architectures.is_empty())?;
            let file = match asker {
                Asker::HttpBoot => format!("http://{}/_/ipxe/{path}", self.http),
                _ if !self.network.services.tftp => return None,
                Asker::Pxe => path,
                // It may resolve a bare name against an earlier server.
                Asker::LimitedIpxe => format!("tftp://{}/{path}", self.http.ip()),
            };
            Some(Answer { asker, platform: platform.name, architectures, file })
        };
        let askers = [Asker::Pxe, Asker::HttpBoot, Asker::LimitedIpxe].into_iter();
        askers.flat_map(|asker| PLATFORMS.map(|platform| answer(asker, platform))).flatten().collect()
    }
}
