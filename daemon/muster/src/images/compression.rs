//! Telling what a disk image is from its first bytes, before any disk is given up for it.

use std::path::Path;

use serde::Serialize;

use super::{ImageError, Slice};
use crate::config::Source;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    Raw,
    Gz,
    Xz,
    Zst,
}

/// What the file is instead, and what to do about it.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Unusable {
    found: &'static str,
    mend: &'static str,
}

impl Compression {
    pub(super) const HEAD_BYTES: usize = 512;

    /// `path` is `from`, or a copy of it.
    pub(super) fn of(from: &Source, path: &Path) -> Result<Self, ImageError> {
        let head = Slice::open(path).and_then(|file| file.read(0, Self::HEAD_BYTES));
        Self::detect(&head.map_err(|error| ImageError::read(from, error))?)
            .map_err(|Unusable { found, mend }| ImageError::Format { from: Box::new(from.clone()), found, mend })
    }

    pub(super) fn detect(head: &[u8]) -> Result<Self, Unusable> {
        const CONVERT: &str = "convert it with `qemu-img convert -O raw`";
        let unusable = |found, mend| Err(Unusable { found, mend });
        match head {
            [0x1f, 0x8b, ..] => Ok(Self::Gz),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Ok(Self::Xz),
            // pzstd starts with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Ok(Self::Zst),
            [b'Q', b'F', b'I', 0xfb, ..] => unusable("a qcow2 image", CONVERT),
            [b'K', b'D', b'M', b'V', ..] => unusable("a VMDK image", CONVERT),
            [b'v', b'h', b'd', b'x', ..] => unusable("a VHDX image", CONVERT),
            [b'B', b'Z', b'h', ..] | [b'P', b'K', 3, 4, ..] => unusable("a bzip2 or zip archive", "unpack it"),
            _ if head.get(510..512) == Some(&[0x55, 0xaa]) => Ok(Self::Raw),
            _ => unusable("a file without a partition table", "give an image of a whole disk"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_runtime_can_write_passes() {
        let mut sector = [0; 512];
        assert!(Compression::detect(&sector).is_err());
        sector[510..].copy_from_slice(&[0x55, 0xaa]);
        assert_eq!(Compression::detect(&sector), Ok(Compression::Raw));
        assert_eq!(Compression::detect(b"\xfd7zXZ\0\0"), Ok(Compression::Xz));
        assert_eq!(Compression::detect(b"QFI\xfb").unwrap_err().found, "a qcow2 image");
        assert!(Compression::detect(b"<html>404").is_err());
        assert!(Compression::detect(b"").is_err());
    }
}
