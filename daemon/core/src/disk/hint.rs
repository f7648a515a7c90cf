//! How an operator names or describes a disk.

use std::fmt;

use super::{SizeRange, bus_position, is_ordinary};
use crate::facts::Disk;

/// Everything that is given must hold.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct DiskHint {
    /// A device, or one of its links under `/dev/disk`.
    pub path: Option<String>,
    pub serial: Option<String>,
    pub wwn: Option<String>,
    /// Any part of the model's name.
    pub model: Option<String>,
    pub size: Option<SizeRange>,
    pub rotational: Option<bool>,
    pub pick: Option<Pick>,
}

/// Which of several matches to take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pick {
    Smallest,
    Largest,
}

impl DiskHint {
    pub fn path(path: &str) -> Self {
        Self { path: Some(path.to_owned()), ..Self::default() }
    }

    pub fn serial(serial: &str) -> Self {
        Self { serial: Some(serial.to_owned()), ..Self::default() }
    }

    pub fn wwn(wwn: &str) -> Self {
        Self { wwn: Some(wwn.to_owned()), ..Self::default() }
    }

    /// The steadiest name of a disk, to find it again on a later boot.
    pub(super) fn of(disk: &Disk) -> Self {
        if !disk.wwn.is_empty() {
            Self::wwn(&disk.wwn)
        } else if !disk.serial.is_empty() {
            Self::serial(&disk.serial)
        } else {
            Self::path(bus_position(disk).unwrap_or(&disk.path))
        }
    }

    /// As opposed to describing a kind of disk.
    pub fn names_a_disk(&self) -> bool {
        self.path.is_some() || self.serial.is_some() || self.wwn.is_some()
    }

    pub(super) fn matches(&self, disk: &Disk) -> bool {
        let is_same = |told: &str, wanted: &str| !told.is_empty() && told.trim().eq_ignore_ascii_case(wanted.trim());
        (self.names_a_disk() || is_ordinary(disk))
            && self.path.as_ref().is_none_or(|path| disk.path == *path || disk.links.contains(path))
            && self.serial.as_ref().is_none_or(|serial| is_same(&disk.serial, serial))
            && self.wwn.as_ref().is_none_or(|wwn| is_same(&bare_wwn(&disk.wwn), &bare_wwn(wwn)))
            && self.model.as_ref().is_none_or(|model| plain_model(&disk.model).contains(&plain_model(model)))
            && self.size.as_ref().is_none_or(|size| size.contains(disk.bytes))
            && self.rotational.is_none_or(|rotational| disk.rotational == rotational)
    }
}

/// sysfs, udev and lsblk each put their own prefix before the same number.
fn bare_wwn(wwn: &str) -> String {
    let wwn = wwn.trim().to_ascii_lowercase();
    ["0x", "naa.", "eui."].iter().find_map(|prefix| wwn.strip_prefix(prefix)).unwrap_or(&wwn).to_owned()
}

/// udev writes each run of spaces as one underscore.
fn plain_model(model: &str) -> String {
    model.split_whitespace().collect::<Vec<_>>().join("_").to_lowercase()
}

impl fmt::Display for DiskHint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let texts = [("path", &self.path), ("serial", &self.serial), ("WWN", &self.wwn), ("model", &self.model)];
        let mut terms: Vec<String> =
            texts.iter().filter_map(|(key, text)| Some(format!("{key} {:?}", text.as_ref()?))).collect();
        terms.extend(self.size.as_ref().map(|size| format!("size {size}")));
        terms.extend(self.rotational.map(|rotational| format!("rotational = {rotational}")));
        if terms.is_empty() { out.write_str("any size") } else { out.write_str(&terms.join(" and ")) }
    }
}
