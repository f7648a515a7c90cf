//! One file that holds all that cannot be fetched or built again.
//!
//! It is a tar archive: a manifest with every member's checksum, then `config/…` and `state/…`.

mod archive;
mod create;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod restore;

use std::{
    io,
    path::{Path, PathBuf},
};

pub use create::{Saved, create};
pub use restore::{ConfigOutcome, Restored, restore};

use crate::config::Problems;

/// How the name of a folder begins, to which a restore has moved what it replaced.
pub const EARLIER_STATE: &str = "before-restore-";
const CONFIG: &str = "config";
const STATE: &str = "state";
/// Of the state folder, beside the database. Images and the ramdisk are large, and can be had again.
const STATE_FOLDERS: [&str; 4] = ["ssh", "machines.d", "ipxe", crate::face::FOLDER];

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("cannot {action} {}", path.display())]
    File { action: &'static str, path: PathBuf, source: io::Error },
    #[error("you may not {action} {}; run this as root", path.display())]
    Forbidden { action: &'static str, path: PathBuf },
    #[error("there is no {}, so muster has never run with this configuration; give the daemon's --config", .0.display())]
    NoState(PathBuf),
    #[error("{} is empty, so there is nothing to save; `muster restore` brings an earlier state back", .0.display())]
    Empty(PathBuf),
    #[error("{} stays, since a new backup could lack files; choose another name, or mend this: {mistakes}", earlier.display())]
    MayBeWorse { earlier: PathBuf, mistakes: String },
    #[error("cannot copy the database {}", path.display())]
    Snapshot { path: PathBuf, source: rusqlite::Error },
    #[error("{} exists and is no backup of muster's; choose another name", .0.display())]
    Occupied(PathBuf),
    #[error("this is no backup of muster's; give a file that `muster backup` wrote, uncompressed")]
    NotABackup,
    #[error("the backup is damaged ({0}), and nothing was changed; take another one")]
    Damaged(String),
    #[error("the backup was made by muster {0}, which is newer than this one; install that version first")]
    TooNew(String),
    #[error("muster is running on {}; run `systemctl stop muster` first", .0.display())]
    Running(PathBuf),
    #[error(transparent)]
    Config(#[from] Problems),
    #[error(transparent)]
    Loaders(#[from] crate::loaders::LoaderError),
}

fn cannot(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> BackupError + use<> {
    let path = path.to_owned();
    move |source| match source.kind() {
        io::ErrorKind::PermissionDenied => BackupError::Forbidden { action, path },
        _ => BackupError::File { action, path, source },
    }
}

fn scratch_folder(within: &Path) -> Result<tempfile::TempDir, BackupError> {
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    tempfile::Builder::new()
        .prefix(".muster-")
        .permissions(private)
        .tempdir_in(within)
        .map_err(cannot("write in", within))
}
