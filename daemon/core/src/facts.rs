//! What a runtime finds out about its machine.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::mac::MacAddr;
use crate::text::{byte_size, printable};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Facts {
    pub arch: String,
    pub firmware: String,
    pub cpus: u32,
    pub cpu_model: String,
    pub memory_bytes: u64,
    pub vendor: String,
    pub product: String,
    pub serial: String,
    pub uuid: String,
    pub nics: Vec<NicFacts>,
    pub disks: Vec<Disk>,
}

impl Facts {
    /// Of the cards that could be declared.
    pub fn macs(&self) -> impl Iterator<Item = MacAddr> {
        self.nics.iter().filter_map(|nic| nic.mac.parse::<MacAddr>().ok()).filter(|mac| mac.is_unicast())
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NicFacts {
    pub name: String,
    /// Not a `MacAddr`: InfiniBand and tunnel devices have addresses of other lengths.
    pub mac: String,
    pub carrier: bool,
}

/// A whole disk. Text that the disk does not tell is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Disk {
    pub path: String,
    pub links: Vec<String>,
    pub bytes: u64,
    pub serial: String,
    pub wwn: String,
    pub model: String,
    pub transport: String,
    pub removable: bool,
    pub read_only: bool,
    pub rotational: bool,
    /// A drive that the BMC emulates.
    pub virtual_media: bool,
    /// One of several paths to the same disk.
    pub multipath: bool,
    pub contents: Contents,
    pub signature: String,
    #[serde(deserialize_with = "valid_id_or_none")]
    pub install_id: Option<InstallId>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Contents {
    Blank,
    Used,
    /// The probe failed or said nothing, which never counts as blank.
    #[default]
    #[serde(other)]
    Unreadable,
}

impl fmt::Display for Disk {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} ({}", printable(&self.path, 64), byte_size(self.bytes))?;
        if !self.serial.is_empty() {
            write!(out, ", serial {}", printable(&self.serial, 64))?;
        }
        match self.contents {
            Contents::Blank => write!(out, ", blank)"),
            Contents::Used if self.signature.is_empty() => write!(out, ", holds data)"),
            Contents::Used => write!(out, ", holds {})", printable(&self.signature, 32)),
            Contents::Unreadable => write!(out, ", unreadable)"),
        }
    }
}

/// Names one install. It is left on the disk and in the installed system.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct InstallId(pub u128);

#[derive(Debug, thiserror::Error)]
#[error("an install id is 32 hexadecimal digits")]
pub struct BadInstallId;

impl FromStr for InstallId {
    type Err = BadInstallId;

    fn from_str(text: &str) -> Result<Self, BadInstallId> {
        let well_formed = text.len() == 32 && text.bytes().all(|b| b.is_ascii_hexdigit());
        u128::from_str_radix(text, 16).ok().filter(|_| well_formed).map(Self).ok_or(BadInstallId)
    }
}

impl fmt::Display for InstallId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:032x}", self.0)
    }
}

impl TryFrom<String> for InstallId {
    type Error = BadInstallId;

    fn try_from(text: String) -> Result<Self, BadInstallId> {
        text.parse()
    }
}

impl From<InstallId> for String {
    fn from(id: InstallId) -> Self {
        id.to_string()
    }
}

fn valid_id_or_none<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<InstallId>, D::Error> {
    Ok(Option::<String>::deserialize(input)?.and_then(|text| text.parse().ok()))
}
