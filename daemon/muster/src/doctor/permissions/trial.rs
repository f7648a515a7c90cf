//! Trying files as the daemon's user. The kernel answers, so groups and ACLs count as they will for the daemon.

use std::{
    collections::BTreeSet,
    fs, io,
    os::{fd::AsRawFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
};

use nix::{
    errno::Errno,
    fcntl::{OFlag, open},
    sys::stat::Mode,
    unistd::{AccessFlags, access},
};

use crate::{app::DATABASE, doctor::Account};

/// A mirror may hold a million files, whose modes are much alike.
const MOST_ENTRIES: usize = 20_000;
const READ: AccessFlags = AccessFlags::R_OK;
const ENTER: AccessFlags = AccessFlags::X_OK;
const WRITE: AccessFlags = AccessFlags::W_OK;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Denials {
    /// The folders on the way that the user may not enter.
    pub closed: Vec<PathBuf>,
    /// The thing itself, or the first thing in it, that is refused.
    pub refused: Option<PathBuf>,
}

impl Denials {
    pub fn is_empty(&self) -> bool {
        self.closed.is_empty() && self.refused.is_none()
    }
}

pub fn reading(account: &Account, path: &Path, is_program: bool) -> io::Result<Denials> {
    let needs = |_: &Path, found: &fs::Metadata| Some(if found.is_dir() || is_program { READ | ENTER } else { READ });
    attempt(account, path, &needs)
}

/// The folder alone.
pub fn listing(account: &Account, folder: &Path) -> io::Result<Denials> {
    attempt(account, folder, &|inner, _| (inner == Path::new("")).then_some(READ | ENTER))
}

/// The folder alone.
pub fn writing(account: &Account, folder: &Path) -> io::Result<Denials> {
    attempt(account, folder, &|inner, _| (inner == Path::new("")).then_some(WRITE | ENTER))
}

/// Whether muster keeps something of this name in its state folder.
pub fn is_state(name: &str) -> bool {
    ["lock", "images", "ipxe", "machines.d", "ramdisk", "redfish", "ssh"].contains(&name)
        || name.starts_with(DATABASE)
        || name.starts_with(crate::backup::EARLIER_STATE)
}

/// What root's commands may have left there, the daemon must still be able to use.
pub fn keeping_state(account: &Account, state_dir: &Path) -> io::Result<Denials> {
    attempt(account, state_dir, &|inner, found| {
        let enter = if found.is_dir() { ENTER } else { AccessFlags::empty() };
        let is_writable = found.mode() & 0o200 != 0;
        match inner.iter().next().map_or("", |top| top.to_str().unwrap_or("?")) {
            "" | "images" | "ipxe" | "machines.d" if found.is_dir() => Some(READ | WRITE | ENTER),
            "images" if is_writable => Some(READ | WRITE),
            top if top == "lock" || top.starts_with(DATABASE) => Some(READ | WRITE),
            top if top.starts_with(crate::backup::EARLIER_STATE) => None,
            top => is_state(top).then_some(READ | enter),
        }
    })
}

/// What the daemon needs of an entry, given its path from the top. `None` passes it over.
type Needs<'a> = &'a (dyn Fn(&Path, &fs::Metadata) -> Option<AccessFlags> + Sync);

fn attempt(account: &Account, path: &Path, needs: Needs) -> io::Result<Denials> {
    let real_folders = path.ancestors().skip(1).filter_map(|folder| folder.canonicalize().ok());
    let mut on_the_way = BTreeSet::new();
    for folder in real_folders.chain(path.canonicalize().ok().and_then(|real| Some(real.parent()?.to_owned()))) {
        on_the_way.extend(folder.ancestors().map(Path::to_owned));
    }
    // Through a descriptor that we open, each is tried by itself, and a closed folder hides nothing beyond it.
    let handle = |path: &Path| open(path, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty()).ok();
    let folders: Vec<_> = on_the_way.into_iter().map(|folder| (handle(&folder), folder)).collect();
    let top = handle(path);
    account.act(|| {
        let through = |handle: &std::os::fd::OwnedFd| PathBuf::from(format!("/proc/self/fd/{}", handle.as_raw_fd()));
        let closed =
            folders.into_iter().filter(|(handle, _)| handle.as_ref().is_some_and(|it| is_refused(&through(it), ENTER)));
        let refused = top.as_ref().and_then(|top| first_refused(&through(top), needs));
        Denials {
            closed: closed.map(|(_, folder)| folder).collect(),
            refused: refused.map(|inner| path.components().chain(inner.components()).collect()),
        }
    })
}

fn is_refused(path: &Path, needed: AccessFlags) -> bool {
    matches!(access(path, needed), Err(Errno::EACCES | Errno::EPERM | Errno::EROFS))
}

fn first_refused(top: &Path, needs: Needs) -> Option<PathBuf> {
    let mut waiting = vec![PathBuf::new()];
    for _ in 0..MOST_ENTRIES {
        let inner = waiting.pop()?;
        let path: PathBuf = top.components().chain(inner.components()).collect();
        let Ok(found) = path.metadata() else { continue };
        let Some(needed) = needs(&inner, &found) else { continue };
        if is_refused(&path, needed) {
            return Some(inner);
        }
        // A link may lead in a circle.
        if found.is_dir() && (path == top || !path.is_symlink()) {
            waiting.extend(path.read_dir().into_iter().flatten().flatten().map(|entry| inner.join(entry.file_name())));
        }
    }
    None
}
