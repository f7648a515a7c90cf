//! What program a request comes from.

use std::fmt;

use dhcproto::v4::OptionCode;

use super::{Request, request::sub_options};

const IPXE_OPTIONS: u8 = 175;
const FEATURE_HTTP: u8 = 0x13;
const FEATURE_BZIMAGE: u8 = 0x18;
const FEATURE_EFI: u8 = 0x24;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Asker {
    /// With the number of its architecture.
    Firmware(u16),
    /// An iPXE that cannot boot Linux by HTTP.
    LimitedIpxe,
    Ipxe,
    /// Whatever is not netbooting.
    System,
}

impl Request {
    pub fn asker(&self) -> Asker {
        // iPXE is judged by its features: VirtualBox's has the name and cannot load a kernel, and
        // FlexBoot has the features without the name.
        if let Some(features) = self.option(IPXE_OPTIONS) {
            let has = |feature| sub_options(features).any(|(code, data)| code == feature && data != [0]);
            let is_capable = has(FEATURE_HTTP) && (has(FEATURE_BZIMAGE) || has(FEATURE_EFI));
            return if is_capable { Asker::Ipxe } else { Asker::LimitedIpxe };
        }
        // iPXE sends its user class bare, where RFC 3004 puts a length first.
        let user_class = self.option(OptionCode::UserClass).unwrap_or_default();
        if user_class.starts_with(b"iPXE") || user_class.starts_with(b"\x04iPXE") {
            return Asker::LimitedIpxe;
        }
        let vendor = self.option(OptionCode::ClassIdentifier).unwrap_or_default();
        match vendor.starts_with(b"PXEClient") || vendor.starts_with(b"HTTPClient") {
            true => Asker::Firmware(self.architecture()),
            false => Asker::System,
        }
    }

    /// Option 93, or else the number in `PXEClient:Arch:00007:…`. ROMs older than both are BIOS.
    pub(super) fn architecture(&self) -> u16 {
        let stated = self.option(OptionCode::ClientSystemArchitecture).and_then(<[u8]>::first_chunk);
        let in_vendor_class = || {
            let digits = self.option(OptionCode::ClassIdentifier)?.split(|byte| *byte == b':').nth(2)?;
            str::from_utf8(digits).ok()?.trim_end_matches('\0').parse().ok()
        };
        stated.copied().map(u16::from_be_bytes).or_else(in_vendor_class).unwrap_or(0)
    }
}

impl fmt::Display for Asker {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Firmware(0) => "BIOS firmware",
            Self::Firmware(7 | 9) => "x86_64 UEFI firmware",
            Self::Firmware(11) => "aarch64 UEFI firmware",
            Self::Firmware(16) => "x86_64 UEFI HTTP boot",
            Self::Firmware(19) => "aarch64 UEFI HTTP boot",
            Self::Firmware(other) => return write!(out, "firmware of architecture {other}"),
            Self::LimitedIpxe => "a limited iPXE",
            Self::Ipxe => "iPXE",
            Self::System => "an operating system",
        })
    }
}
