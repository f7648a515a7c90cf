//! Ethernet addresses.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An Ethernet address. It is read in any usual spelling and shown in lower case with colons.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(extend("examples" = ["52:54:00:12:34:56"]))]
pub struct MacAddr([u8; 6]);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a MAC address; write twelve hexadecimal digits, as in 52:54:00:12:34:56")]
pub struct BadMac(String);

impl MacAddr {
    pub const fn new(octets: [u8; 6]) -> Self {
        Self(octets)
    }

    pub const fn octets(self) -> [u8; 6] {
        self.0
    }

    /// Whether a network card can have this address: neither multicast nor all zeros.
    pub fn is_unicast(self) -> bool {
        self.0[0] & 1 == 0 && self.0 != [0; 6]
    }
}

impl FromStr for MacAddr {
    type Err = BadMac;

    fn from_str(text: &str) -> Result<Self, BadMac> {
        let bad = || BadMac(text.to_owned());
        let groups: Vec<&str> = text.trim().split([':', '-', '.', ' ']).collect();
        // The BSDs and Solaris print octets without their leading zero.
        let widths = match groups.len() {
            6 => 1..=2,
            1..=3 => 12 / groups.len()..=12 / groups.len(),
            _ => return Err(bad()),
        };
        let mut value = 0_u64;
        for group in groups {
            if !widths.contains(&group.len()) || !group.bytes().all(|b| b.is_ascii_hexdigit()) {
                return Err(bad());
            }
            value = value << (4 * widths.end()) | u64::from_str_radix(group, 16).map_err(|_| bad())?;
        }
        let [_, _, octets @ ..] = value.to_be_bytes();
        Ok(Self(octets))
    }
}

impl fmt::Display for MacAddr {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c, d, e, f] = self.0;
        write!(out, "{a:02x}:{b:02x}:{c:02x}:{d:02x}:{e:02x}:{f:02x}")
    }
}

impl fmt::Debug for MacAddr {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl TryFrom<String> for MacAddr {
    type Error = BadMac;

    fn try_from(text: String) -> Result<Self, BadMac> {
        text.parse()
    }
}

impl From<MacAddr> for String {
    fn from(mac: MacAddr) -> Self {
        mac.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_is_the_same_address() {
        for text in [
            "52:54:00:0a:bc:de",
            "52-54-00-0A-BC-DE",
            "5254.000a.bcde",
            "5254-000A-BCDE",
            "525400-0abcde",
            "5254000ABCDE",
            " 52:54:0:a:bc:de ",
        ] {
            let mac: MacAddr = text.parse().unwrap();
            assert_eq!(mac.to_string(), "52:54:00:0a:bc:de", "{text}");
        }
    }

    #[test]
    fn near_misses_are_refused() {
        for text in [
            "",
            "52:54:00:0a:bc",
            "52:54:00:0a:bc:",
            "5254000abcd",
            "+2:54:00:0a:bc:de",
            "5254.00a.0bcde",
            "g2:54:00:0a:bc:de",
        ] {
            assert!(text.parse::<MacAddr>().is_err(), "{text}");
        }
    }
}
