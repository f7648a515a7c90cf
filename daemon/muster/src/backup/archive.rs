//! The file's format. It is a stored one: the manifest only gains fields with defaults.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Component, Path, PathBuf},
};

use jiff::Timestamp;
use muster_core::digest::Sha256;
use ring::digest;
use serde::{Deserialize, Serialize};

use super::{BackupError, cannot};
use crate::images::sum_of;

pub(super) const MANIFEST: &str = "muster-backup.json";
const FORMAT: u32 = 1;
const LARGEST_MANIFEST: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    pub made: Timestamp,
    /// Below `config`.
    pub main_file: PathBuf,
    pub members: BTreeMap<PathBuf, Sha256>,
    #[serde(flatten)]
    pub maker: Maker,
}

/// What every format begins with.
#[derive(Serialize, Deserialize)]
pub(super) struct Maker {
    format: u32,
    pub version: String,
}

/// `members` are files below `folder`, which nothing changes meanwhile.
pub(super) fn pack(folder: &Path, members: &[PathBuf], main_file: PathBuf, out: impl Write) -> io::Result<()> {
    let made = Timestamp::now();
    let sums = members.iter().map(|member| Ok((member.clone(), checksum(&folder.join(member))?)));
    let maker = Maker { format: FORMAT, version: env!("CARGO_PKG_VERSION").to_owned() };
    let manifest = Manifest { made, main_file, members: sums.collect::<io::Result<_>>()?, maker };
    let header = |bytes: u64, mode: u32| {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes);
        header.set_mode(mode);
        header.set_mtime(made.as_second().try_into().unwrap_or(0));
        header
    };
    let (mut archive, manifest) = (tar::Builder::new(out), serde_json::to_vec_pretty(&manifest)?);
    archive.append_data(&mut header(manifest.len() as u64, 0o600), MANIFEST, &manifest[..])?;
    for member in members {
        let file = File::open(folder.join(member))?;
        let found = file.metadata()?;
        archive.append_data(&mut header(found.len(), found.permissions().mode() & 0o777), member, file)?;
    }
    archive.into_inner()?.flush()
}

pub(super) fn is_backup(path: &Path) -> bool {
    let mut start = [0; MANIFEST.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == MANIFEST.as_bytes()
}

/// Succeeds only if `folder` then holds every member, whole, and nothing else.
pub(super) fn unpack(input: impl Read, folder: &Path) -> Result<Manifest, BackupError> {
    let damaged = |error: io::Error| BackupError::Damaged(error.to_string());
    let mut archive = tar::Archive::new(input);
    let mut entries = archive.entries().map_err(damaged)?;
    let first = entries.next().and_then(Result::ok).filter(|first| *first.path_bytes() == *MANIFEST.as_bytes());
    let manifest = read_manifest(first.ok_or(BackupError::NotABackup)?)?;
    let mut missing = manifest.members.clone();
    for entry in entries {
        let mut entry = entry.map_err(damaged)?;
        let name = entry.path().map_err(damaged)?.into_owned();
        // A sparse member of a few bytes could fill the disk with zeros.
        let is_plain = entry.header().entry_type().is_file();
        let expected = missing.remove(&name).filter(|_| is_plain && stays_inside(&name));
        let expected = expected.ok_or_else(|| BackupError::Damaged(format!("{name:?} does not belong in it")))?;
        let (path, mode) = (folder.join(&name), entry.header().mode().map_err(damaged)? & 0o750 | 0o600);
        let write = || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            io::copy(&mut entry, &mut File::options().write(true).create_new(true).mode(mode).open(&path)?)?;
            checksum(&path)
        };
        if { write }().map_err(cannot("unpack the backup into", folder))? != expected {
            return Err(BackupError::Damaged(format!("{name:?} does not match its checksum")));
        }
    }
    match missing.into_keys().next() {
        Some(name) => Err(BackupError::Damaged(format!("it ends before {name:?}"))),
        None => Ok(manifest),
    }
}

fn read_manifest(entry: impl Read) -> Result<Manifest, BackupError> {
    let damaged = |error: serde_json::Error| BackupError::Damaged(format!("its manifest: {error}"));
    let json: serde_json::Value = serde_json::from_reader(entry.take(LARGEST_MANIFEST)).map_err(damaged)?;
    match Maker::deserialize(&json).map_err(damaged)? {
        Maker { format: ..=FORMAT, .. } => Manifest::deserialize(&json).map_err(damaged),
        Maker { version, .. } => Err(BackupError::TooNew(muster_core::text::printable(&version, 40))),
    }
}

pub(super) fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_)))
}

fn checksum(path: &Path) -> io::Result<Sha256> {
    let (mut file, mut hash, mut chunk) = (File::open(path)?, digest::Context::new(&digest::SHA256), vec![0; 64 << 10]);
    loop {
        match file.read(&mut chunk)? {
            0 => return Ok(sum_of(hash.finish())),
            length => hash.update(&chunk[..length]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With one empty member, whose name the `tar` crate might refuse to write.
    fn archive(format: u32, name: &str) -> Vec<u8> {
        let empty = crate::images::sha256_of(b"");
        let manifest = serde_json::json!({
            "format": format, "version": "9.0", "made": Timestamp::UNIX_EPOCH, "main_file": "a", "members": {name: empty},
        });
        let mut archive = tar::Builder::new(Vec::new());
        for (name, content) in [(MANIFEST, manifest.to_string()), (name, String::new())] {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_size(content.len() as u64);
            header.set_mode(0o4777);
            header.set_cksum();
            archive.append(&header, content.as_bytes()).unwrap();
        }
        archive.into_inner().unwrap()
    }

    #[test]
    fn nothing_is_written_outside_the_folder_or_for_others_to_change() {
        let outer = tempfile::tempdir().unwrap();
        let (folder, outside) = (outer.path().join("inner"), outer.path().join("escaped"));
        for name in ["../escaped", outside.to_str().unwrap()] {
            assert!(matches!(unpack(&archive(1, name)[..], &folder), Err(BackupError::Damaged(_))));
            assert!(!outside.exists());
        }
        unpack(&archive(1, "state/file")[..], &folder).unwrap();
        assert_eq!(folder.join("state/file").metadata().unwrap().permissions().mode() & 0o7027, 0);
    }

    #[test]
    fn a_sparse_member_is_not_unpacked() {
        let mut archive = archive(1, "a");
        // It stands before the two blocks that end an archive.
        let member = archive.len() - 3 * 512..archive.len() - 2 * 512;
        let mut header = tar::Header::from_byte_slice(&archive[member.clone()]).clone();
        header.set_entry_type(tar::EntryType::GNUSparse);
        let gnu = header.as_gnu_mut().unwrap();
        gnu.set_real_size(1 << 20);
        gnu.sparse[0].set_offset(1 << 20);
        gnu.sparse[0].set_length(0);
        header.set_cksum();
        archive[member].copy_from_slice(header.as_bytes());
        let folder = tempfile::tempdir().unwrap();
        let outcome = unpack(&archive[..], folder.path());
        assert!(matches!(outcome, Err(BackupError::Damaged(why)) if why.contains("does not belong")));
        assert!(!folder.path().join("a").exists());
    }

    #[test]
    fn a_newer_format_names_its_maker() {
        let folder = tempfile::tempdir().unwrap();
        assert!(matches!(unpack(&archive(2, "a")[..], folder.path()), Err(BackupError::TooNew(it)) if it == "9.0"));
    }
}
