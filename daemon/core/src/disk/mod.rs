//! Which disks an install may write.

mod hint;
mod size;
#[cfg(test)]
mod tests;

pub use hint::{DiskHint, Pick};
pub use size::SizeRange;

use crate::{
    facts::{Contents, Disk, InstallId},
    text::printable,
};

/// Smaller devices are boot modules and virtual media, not places for a system.
const SMALLEST_SYSTEM_DISK: u64 = 4 << 30;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum NoDisk {
    #[error("no {}disk has {hint}; the machine has {}; correct its `{key}` key", scope(hint), describe(found))]
    HintMatchesNone { key: Key, hint: Box<DiskHint>, found: Vec<Disk> },
    #[error("{hint} matches several disks: {}; {}", describe(matches), key.how_to_narrow())]
    HintMatchesSeveral { key: Key, hint: Box<DiskHint>, matches: Vec<Disk> },
    #[error("several disks carry an install: {}; name the one to erase with the `disk` key", list(.0))]
    SeveralInstalls(Vec<Disk>),
    #[error(
        "the last install went to {recorded}, which is not to be found, and no blank disk takes its place; \
         the machine has {}; name one by its serial with the `disk` key",
        describe(found)
    )]
    RecordedIsGone { recorded: Box<Disk>, found: Vec<Disk> },
    #[error("{disk} is read-only; name another with the `{key}` key")]
    ReadOnly { key: Key, disk: Box<Disk> },
    #[error(
        "there is no fixed, writable disk of 4 GiB or more; the machine has {}; name one with the `disk` key",
        describe(found)
    )]
    NoneSuitable { found: Vec<Disk> },
}

/// Where in the configuration a hint stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Key {
    Disk,
    WipeDisks,
}

impl Key {
    fn how_to_narrow(self) -> &'static str {
        match self {
            Self::Disk => "give a `disk` key that fits one, or add pick = \"smallest\" to its description",
            Self::WipeDisks => "give each disk an entry of its own in `wipe_disks`",
        }
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(match self {
            Self::Disk => "disk",
            Self::WipeDisks => "wipe_disks",
        })
    }
}

fn scope(hint: &DiskHint) -> &'static str {
    if hint.names_a_disk() { "" } else { "fixed, writable " }
}

/// Disks in one bounded line.
pub fn list<'a>(disks: impl IntoIterator<Item = &'a Disk>) -> String {
    bounded(disks.into_iter().map(Disk::to_string))
}

/// The same, with what a description can match and what rules a disk out.
fn describe(disks: &[Disk]) -> String {
    bounded(disks.iter().map(|disk| {
        let model = format!("model \"{}\"", printable(&disk.model, 64));
        let traits = [
            (!disk.model.is_empty(), &model[..]),
            (disk.rotational, "rotational"),
            (disk.transport == "usb", "USB"),
            (disk.removable, "removable"),
            (disk.virtual_media, "virtual media"),
            (disk.multipath, "multipath member"),
            (disk.read_only, "read-only"),
        ];
        let traits: Vec<&str> = traits.into_iter().filter_map(|(holds, word)| holds.then_some(word)).collect();
        if traits.is_empty() { disk.to_string() } else { format!("{disk} [{}]", traits.join(", ")) }
    }))
}

fn bounded(mut disks: impl Iterator<Item = String>) -> String {
    const SHOWN: usize = 8;
    let shown: Vec<String> = disks.by_ref().take(SHOWN).collect();
    match disks.count() {
        _ if shown.is_empty() => "no disk".to_owned(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

fn is_fixed(disk: &Disk) -> bool {
    !disk.removable && !disk.virtual_media && disk.transport != "usb" && disk.bytes > 0
}

/// Whether a disk may be written without having been named.
fn is_ordinary(disk: &Disk) -> bool {
    is_fixed(disk) && !disk.multipath && !disk.read_only
}

/// Unlike `sda` and `sdb`, a position on the bus does not swap between boots.
fn bus_position(disk: &Disk) -> Option<&str> {
    disk.links.iter().map(String::as_str).filter(|link| link.starts_with("/dev/disk/by-path/")).min()
}

/// Among equals the first on the bus, and failing that whatever else outlasts a boot.
fn best<'a>(disks: impl IntoIterator<Item = &'a Disk>, pick: Pick) -> Option<&'a Disk> {
    disks.into_iter().min_by_key(|disk| {
        let rank = match pick {
            Pick::Smallest => disk.bytes,
            Pick::Largest => u64::MAX - disk.bytes,
        };
        (rank, bus_position(disk), &disk.wwn, &disk.serial, &disk.path)
    })
}

fn find<'a>(disks: &'a [Disk], hint: &DiskHint, key: Key) -> Result<&'a Disk, NoDisk> {
    let mut matches: Vec<&Disk> = disks.iter().filter(|disk| hint.matches(disk)).collect();
    if let Some(pick) = hint.pick {
        let roomy = matches.iter().copied().filter(|disk| hint.size.is_some() || disk.bytes >= SMALLEST_SYSTEM_DISK);
        matches = Vec::from_iter(best(roomy, pick).or(best(matches.iter().copied(), pick)));
    }
    let hint = Box::new(hint.clone());
    match matches[..] {
        [] => Err(NoDisk::HintMatchesNone { key, hint, found: disks.to_vec() }),
        [disk] if disk.read_only => Err(NoDisk::ReadOnly { key, disk: Box::new(disk.clone()) }),
        [disk] => Ok(disk),
        _ => Err(NoDisk::HintMatchesSeveral { key, hint, matches: matches.into_iter().cloned().collect() }),
    }
}

/// The disk that fits the hint. Without a hint: the smallest ordinary disk of at least 4 GiB,
/// since big disks are for data.
fn choose<'a>(disks: &'a [Disk], hint: Option<&DiskHint>) -> Result<&'a Disk, NoDisk> {
    match hint {
        Some(hint) => find(disks, hint, Key::Disk),
        None => {
            best(disks.iter().filter(|disk| is_ordinary(disk) && disk.bytes >= SMALLEST_SYSTEM_DISK), Pick::Smallest)
                .ok_or_else(|| NoDisk::NoneSuitable { found: disks.to_vec() })
        }
    }
}

fn is_nameless(disk: &Disk) -> bool {
    disk.serial.is_empty() && disk.wwn.is_empty()
}

/// A disk without serial or WWN is best known by the stamp of its install, wherever it is now.
pub fn as_now<'a>(recorded: &'a Disk, install: Option<InstallId>, disks: &'a [Disk]) -> &'a Disk {
    let mut stamped = disks.iter().filter(|disk| install.is_some() && disk.install_id == install);
    stamped.next().filter(|_| is_nameless(recorded) && stamped.next().is_none()).unwrap_or(recorded)
}

/// `found` is where `recorded` was, and disks change places.
fn is_surely(found: &Disk, recorded: &Disk, disks: &[Disk]) -> bool {
    let has_twin = disks.iter().any(|other| other != found && other.bytes == found.bytes && is_nameless(other));
    let has_its_stamp = found.install_id.is_some() && found.install_id == recorded.install_id;
    !is_nameless(recorded)
        || (found.bytes == recorded.bytes && (has_its_stamp || bus_position(found).is_some() || !has_twin))
}

/// The disk to install on. Unless the hint rules it out, that is where the last install went, as
/// the record or else a stamp tells. If that disk is gone, only a blank one may take its place unasked.
pub fn target<'a>(disks: &'a [Disk], hint: Option<&DiskHint>, recorded: Option<&Disk>) -> Result<&'a Disk, NoDisk> {
    if hint.is_some_and(DiskHint::names_a_disk) {
        return choose(disks, hint);
    }
    let fits = |disk: &Disk| hint.is_none_or(|hint| hint.matches(disk));
    if let Some(recorded) = recorded.filter(|recorded| fits(recorded)) {
        return match find(disks, &DiskHint::of(recorded), Key::Disk) {
            Ok(disk) if fits(disk) && is_surely(disk, recorded, disks) => Ok(disk),
            Ok(_) | Err(NoDisk::HintMatchesNone { .. }) => {
                let blank = choose(disks, hint).ok().filter(|disk| disk.contents == Contents::Blank);
                blank.ok_or_else(|| NoDisk::RecordedIsGone {
                    recorded: Box::new(recorded.clone()),
                    found: disks.to_vec(),
                })
            }
            Err(doubt) => Err(doubt),
        };
    }
    match stamped(disks, hint)[..] {
        [] => choose(disks, hint),
        [only] => find(disks, &DiskHint::of(only), Key::Disk),
        ref several => Err(NoDisk::SeveralInstalls(several.iter().copied().cloned().collect())),
    }
}

/// The disks beside the target that `wipe_disks` names. Each entry must fit exactly one of the machine's disks.
pub fn to_wipe(disks: &[Disk], hints: &[DiskHint], target: &Disk) -> Result<Vec<Disk>, NoDisk> {
    let mut others = Vec::new();
    for hint in hints {
        let disk = find(disks, hint, Key::WipeDisks)?;
        if disk != target && !others.contains(disk) {
            others.push(disk.clone());
        }
    }
    Ok(others)
}

/// The disks that forbid an install without `--wipe`: every fixed or named disk must be blank.
pub fn not_blank<'a>(disks: &'a [Disk], target: &Disk, others: &[Disk]) -> Vec<&'a Disk> {
    let matters = |disk: &Disk| is_fixed(disk) || disk == target || others.contains(disk);
    disks.iter().filter(|disk| matters(disk) && disk.contents != Contents::Blank).collect()
}

/// The disks that carry the stamp of a finished install and may be this machine's own. One that the
/// hint rules out may have come from another machine, whose name and keys must not boot twice.
pub fn stamped<'a>(disks: &'a [Disk], hint: Option<&DiskHint>) -> Vec<&'a Disk> {
    let may_be_own = |disk: &Disk| hint.map_or(is_fixed(disk), |hint| hint.matches(disk));
    disks.iter().filter(|disk| disk.install_id.is_some() && may_be_own(disk)).collect()
}
