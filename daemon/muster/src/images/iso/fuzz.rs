//! Checks of the reading of ISO images.

use std::{fs::File, os::unix::fs::FileExt, sync::Arc};

use super::{Iso, SECTOR, index};
use crate::{
    fuzz::{Parser, pieces, seeds},
    images::{Slice, detect, fuzz::is_known},
};

/// An image is mostly zeros, so the input has only the sectors after the system area, without their final zeros.
///
/// The seeds are from `xorriso -as mkisofs -no-pad`, with `-R` and with `--norock -J`.
pub const ISO: Parser = Parser {
    name: "iso",
    check: reads,
    seeds: || seeds(&[&include_bytes!("seeds/rock-ridge")[..], include_bytes!("seeds/joliet")]),
};

const SECTORS: u64 = 128;

fn reads(input: &[u8]) -> bool {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.iso");
    let file = File::create(&path).unwrap();
    for (number, sector) in (16..SECTORS).zip(pieces(input)) {
        file.write_all_at(sector, number * SECTOR).unwrap();
    }
    file.set_len(SECTORS * SECTOR).unwrap();
    // `Iso::open` would keep every index.
    let whole = Slice::open(&path).unwrap();
    let Ok(index) = index(&whole) else { return false };
    let iso = Iso { whole, index: Arc::new(index) };
    for file in iso.index.folders[0].keys().filter_map(|name| iso.file(name)) {
        assert!(file.read(file.bytes().saturating_sub(1), 1).is_ok(), "a file lies beyond the image's end");
    }
    is_known(&detect::layout(&iso, None))
}
