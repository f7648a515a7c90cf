//! Who a lease belongs to.

use std::{fmt, str::FromStr};

use crate::mac::MacAddr;

/// One card sends no client identifier from its firmware, its MAC from iPXE and a DUID from the
/// operating system, so the identifier counts only where there is no MAC.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum ClientId {
    Mac(MacAddr),
    Opaque(Box<[u8]>),
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is neither a MAC address nor a client identifier")]
pub struct BadClientId(String);

/// What Mellanox's InfiniBand stack puts before a port's GUID.
const MELLANOX_PREFIX: [u8; 12] = [0xff, 0, 0, 0, 0, 0, 2, 0, 0, 2, 0xc9, 0];

impl ClientId {
    pub(super) fn new(hardware: &[u8], identifier: Option<&[u8]>) -> Option<Self> {
        if let Ok(octets) = hardware.try_into() {
            return Some(MacAddr::new(octets)).filter(|mac| mac.is_unicast()).map(Self::Mac);
        }
        let identifier = identifier.unwrap_or(hardware);
        match identifier.strip_prefix(&MELLANOX_PREFIX) {
            // FlexBoot shows the same port as a MAC without the middle bytes. Only their usual
            // value is dropped, so that two GUIDs never become one client.
            Some(&[a, b, c, 3, 0, d, e, f]) => Some(Self::Mac(MacAddr::new([a, b, c, d, e, f]))),
            _ => (2..=255).contains(&identifier.len()).then(|| Self::Opaque(identifier.into())),
        }
    }

    pub fn mac(&self) -> Option<MacAddr> {
        match self {
            Self::Mac(mac) => Some(*mac),
            Self::Opaque(_) => None,
        }
    }
}

impl fmt::Display for ClientId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mac(mac) => mac.fmt(out),
            Self::Opaque(bytes) => write!(out, "id-{}", hex::encode(bytes)),
        }
    }
}

impl FromStr for ClientId {
    type Err = BadClientId;

    fn from_str(text: &str) -> Result<Self, BadClientId> {
        match text.strip_prefix("id-") {
            Some(digits) => hex::decode(digits).ok().map(|bytes| Self::Opaque(bytes.into())),
            None => text.parse().ok().map(Self::Mac),
        }
        .ok_or_else(|| BadClientId(text.to_owned()))
    }
}
