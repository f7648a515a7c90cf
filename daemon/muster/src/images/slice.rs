//! Bytes of a file that is not muster's, read in place.

use std::{
    fmt,
    fs::{File, Metadata},
    io,
    ops::Range,
    os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt},
    path::Path,
    sync::Arc,
};

use muster_core::digest::Sha256;
use nix::fcntl::OFlag;

use super::sha256_of;

/// Changes whenever a file does, as far as can be told without reading it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp {
    inode: u64,
    bytes: u64,
    modified: (i64, i64),
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        Self { inode: file.ino(), bytes: file.len(), modified: (file.mtime(), file.mtime_nsec()) }
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {} {}.{}", self.inode, self.bytes, self.modified.0, self.modified.1)
    }
}

/// An open file, or parts of one. Every read fails once the file has been written to, so nobody
/// gets a mixture of two versions.
#[derive(Debug, Clone)]
pub struct Slice {
    file: Arc<File>,
    pub(super) stamp: Stamp,
    extents: Vec<Range<u64>>,
}

impl Slice {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        // Without the flag, opening a named pipe waits for a writer.
        let file = File::options().read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let whole = 0..metadata.len();
        Ok(Self { file: Arc::new(file), stamp: Stamp::of(&metadata), extents: vec![whole] })
    }

    pub(super) fn parts(&self, extents: Vec<Range<u64>>) -> Self {
        Self { file: self.file.clone(), stamp: self.stamp, extents }
    }

    pub fn bytes(&self) -> u64 {
        self.extents.iter().map(|extent| extent.end - extent.start).sum()
    }

    /// Differs between any two contents, without being their checksum.
    pub fn tag(&self) -> Sha256 {
        sha256_of(format!("{} {:?}", self.stamp, self.extents).as_bytes())
    }

    /// At most `limit` bytes. None only at the end.
    pub fn read(&self, mut offset: u64, limit: usize) -> io::Result<Vec<u8>> {
        for extent in &self.extents {
            let length = extent.end - extent.start;
            if offset < length {
                let mut bytes = vec![0; (length - offset).min(limit as u64) as usize];
                let read = self.file.read_exact_at(&mut bytes, extent.start + offset);
                if Stamp::of(&self.file.metadata()?) != self.stamp {
                    return Err(io::Error::other("it changed while it was read"));
                }
                return read.map(|()| bytes);
            }
            offset -= length;
        }
        Ok(Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_replaced_file_is_read_to_its_end_and_an_overwritten_one_is_not() {
        let dir = tempfile::tempdir().unwrap();
        let (path, other) = (dir.path().join("iso"), dir.path().join("new"));
        fs::write(&path, "0123456789").unwrap();
        let old = Slice::open(&path).unwrap().parts(vec![1..3, 6..9]);
        fs::write(&other, "abcdefghij").unwrap();
        fs::rename(&other, &path).unwrap();
        assert_eq!([0, 2, 4, 5].map(|at| old.read(at, 9).unwrap()), [&b"12"[..], b"678", b"8", b""]);

        let new = Slice::open(&path).unwrap();
        fs::write(&path, "a longer content").unwrap();
        assert!(new.read(0, 1).unwrap_err().to_string().contains("changed"));
    }
}
