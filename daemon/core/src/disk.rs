//! Which disk an install may write.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::facts::{Contents, Disk};

/// Smaller devices are boot modules and virtual media, not places for a system.
const SMALLEST_SYSTEM_DISK: u64 = 4 << 30;

/// The operator's description of the disk to install on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DiskHint {
    /// A device, or one of its links under `/dev/disk`.
    Path(String),
    Serial(String),
    Wwn(String),
}

impl DiskHint {
    fn matches(&self, disk: &Disk) -> bool {
        match self {
            Self::Path(path) => disk.path == *path || disk.links.contains(path),
            Self::Serial(serial) => !disk.serial.is_empty() && disk.serial.trim().eq_ignore_ascii_case(serial.trim()),
            Self::Wwn(wwn) => !disk.wwn.is_empty() && bare_wwn(&disk.wwn) == bare_wwn(wwn),
        }
    }

    /// The steadiest description of a disk, to find it again on a later boot.
    pub fn of(disk: &Disk) -> Self {
        if !disk.wwn.is_empty() {
            Self::Wwn(disk.wwn.clone())
        } else if !disk.serial.is_empty() {
            Self::Serial(disk.serial.clone())
        } else {
            Self::Path(bus_position(disk).to_owned())
        }
    }
}

/// sysfs, udev and lsblk each put their own prefix before the same number.
fn bare_wwn(wwn: &str) -> String {
    let wwn = wwn.trim().to_ascii_lowercase();
    ["0x", "naa.", "eui."].iter().find_map(|prefix| wwn.strip_prefix(prefix)).unwrap_or(&wwn).to_owned()
}

/// Unlike `sda` and `sdb`, a position on the bus does not swap between boots.
fn bus_position(disk: &Disk) -> &str {
    disk.links.iter().filter(|link| link.starts_with("/dev/disk/by-path/")).min().unwrap_or(&disk.path)
}

impl fmt::Display for DiskHint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => write!(out, "path {path:?}"),
            Self::Serial(serial) => write!(out, "serial {serial:?}"),
            Self::Wwn(wwn) => write!(out, "WWN {wwn:?}"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum NoDisk {
    #[error("no disk has {hint}; the machine has {}; correct its `disk` key", list(found))]
    HintMatchesNone { hint: DiskHint, found: Vec<Disk> },
    #[error("{hint} matches several disks: {}; give a `disk` key that fits one", list(matches))]
    HintMatchesSeveral { hint: DiskHint, matches: Vec<Disk> },
    #[error("several disks carry an install: {}; name the one to erase with the `disk` key", list(.0))]
    SeveralInstalls(Vec<Disk>),
    #[error("{0} is read-only; name another with the `disk` key")]
    ReadOnly(Box<Disk>),
    #[error(
        "there is no fixed, writable disk of 4 GiB or more; the machine has {}; name one with the `disk` key",
        list(found)
    )]
    NoneSuitable { found: Vec<Disk> },
}

/// Disks in one bounded line.
pub fn list<'a>(disks: impl IntoIterator<Item = &'a Disk>) -> String {
    const SHOWN: usize = 8;
    let mut disks = disks.into_iter();
    let shown: Vec<String> = disks.by_ref().take(SHOWN).map(Disk::to_string).collect();
    match disks.count() {
        _ if shown.is_empty() => "no disk".to_owned(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

fn is_fixed(disk: &Disk) -> bool {
    !disk.removable && disk.transport != "usb" && disk.bytes > 0
}

/// The disk that the hint names. Without a hint: the smallest fixed, writable disk of at least
/// 4 GiB, since big disks are for data; among equals, the first on the bus.
pub fn choose<'a>(disks: &'a [Disk], hint: Option<&DiskHint>) -> Result<&'a Disk, NoDisk> {
    let Some(hint) = hint else {
        return disks
            .iter()
            .filter(|disk| is_fixed(disk) && !disk.read_only && disk.bytes >= SMALLEST_SYSTEM_DISK)
            .min_by_key(|disk| (disk.bytes, bus_position(disk)))
            .ok_or_else(|| NoDisk::NoneSuitable { found: disks.to_vec() });
    };
    let matches: Vec<&Disk> = disks.iter().filter(|disk| hint.matches(disk)).collect();
    match matches[..] {
        [] => Err(NoDisk::HintMatchesNone { hint: hint.clone(), found: disks.to_vec() }),
        [disk] if disk.read_only => Err(NoDisk::ReadOnly(Box::new(disk.clone()))),
        [disk] => Ok(disk),
        _ => Err(NoDisk::HintMatchesSeveral { hint: hint.clone(), matches: matches.into_iter().cloned().collect() }),
    }
}

/// The disks that forbid an install without `--wipe`: the target and every fixed disk must be blank.
pub fn not_blank<'a>(disks: &'a [Disk], target: &Disk) -> Vec<&'a Disk> {
    disks.iter().filter(|disk| (is_fixed(disk) || *disk == target) && disk.contents != Contents::Blank).collect()
}

/// The disks of this machine that carry the stamp of a finished install, the hinted one first.
pub fn stamped<'a>(disks: &'a [Disk], hint: Option<&DiskHint>) -> Vec<&'a Disk> {
    let is_hinted = |disk: &Disk| hint.is_some_and(|hint| hint.matches(disk));
    let mut found: Vec<&Disk> =
        disks.iter().filter(|disk| disk.install_id.is_some() && (is_fixed(disk) || is_hinted(disk))).collect();
    found.sort_by_key(|disk| !is_hinted(disk));
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn disk(path: &str, gib: u64, serial: &str) -> Disk {
        Disk {
            path: path.into(),
            links: vec![format!("/dev/disk/by-path/pci-{serial}")],
            bytes: gib << 30,
            serial: serial.into(),
            contents: Contents::Blank,
            ..Disk::default()
        }
    }

    #[test]
    fn without_a_hint_usb_removable_read_only_and_tiny_disks_are_skipped() {
        let disks = [
            Disk { transport: "usb".into(), ..disk("/dev/sda", 8, "a") },
            Disk { removable: true, ..disk("/dev/sdb", 8, "b") },
            Disk { read_only: true, ..disk("/dev/sdc", 8, "c") },
            disk("/dev/sdd", 3, "d"),
            disk("/dev/sde", 4000, "e"),
            disk("/dev/sdf", 200, "f"),
        ];
        assert_eq!(choose(&disks, None).unwrap().serial, "f");
        assert!(matches!(choose(&disks[..4], None), Err(NoDisk::NoneSuitable { .. })));
    }

    #[test]
    fn swapped_device_names_give_the_same_disk() {
        let first = [disk("/dev/sda", 8, "a"), disk("/dev/sdb", 8, "b")];
        let second = [disk("/dev/sda", 8, "b"), disk("/dev/sdb", 8, "a")];
        assert_eq!(choose(&first, None).unwrap().serial, choose(&second, None).unwrap().serial);
    }

    #[test]
    fn a_hint_must_match_exactly_one_disk() {
        let disks = [
            disk("/dev/sda", 8, "twin"),
            disk("/dev/sdb", 8, "twin"),
            Disk { wwn: "naa.5000C5".into(), ..disk("/dev/sdc", 8, "") },
        ];
        let by = |hint| choose(&disks, Some(&hint)).map(|disk| disk.path.as_str());
        assert!(matches!(by(DiskHint::Serial("twin".into())), Err(NoDisk::HintMatchesSeveral { .. })));
        assert!(matches!(by(DiskHint::Serial(String::new())), Err(NoDisk::HintMatchesNone { .. })));
        assert_eq!(by(DiskHint::Wwn("0x5000c5".into())), Ok("/dev/sdc"));
        assert_eq!(by(DiskHint::Path("/dev/sdb".into())), Ok("/dev/sdb"));
    }

    #[test]
    fn a_failed_probe_or_a_used_neighbour_is_not_blank() {
        let target = disk("/dev/sda", 8, "a");
        let stick = Disk { transport: "usb".into(), contents: Contents::Used, ..disk("/dev/sdb", 8, "b") };
        let unreadable = Disk { contents: Contents::Unreadable, ..disk("/dev/sdc", 1, "c") };
        let disks = [target.clone(), stick.clone(), unreadable.clone()];
        assert_eq!(not_blank(&disks, &target), [&unreadable]);
        assert_eq!(not_blank(&disks[..2], &stick), [&stick]);
    }
}
