//! Checks of the unpacking of a backup.

use std::{fs, os::unix::fs::PermissionsExt};

use super::archive;
use crate::{fuzz::Parser, images::sha256_of};

const BLOCK: usize = 512;

pub const ARCHIVE: Parser = Parser {
    name: "backup",
    check: |input| {
        let outer = tempfile::tempdir().unwrap();
        let folder = outer.path().join("inner");
        fs::create_dir(&folder).unwrap();
        let unpacked = archive::unpack(&with_right_checksums(input)[..], &folder);
        assert_eq!(fs::read_dir(outer.path()).unwrap().count(), 1, "something was written beside the folder");
        let Ok(manifest) = unpacked else { return false };
        for (name, sum) in manifest.members {
            // Without a final slash, which makes no other name.
            let path = folder.join(name.components().as_path());
            let found = path.symlink_metadata().unwrap();
            assert!(found.is_file() && found.permissions().mode() & 0o7027 == 0 && found.len() < input.len() as u64);
            assert_eq!(sha256_of(&fs::read(path).unwrap()), sum);
        }
        true
    },
    seeds: || vec![backup_of("state/file"), backup_of(&format!("config/{}", "long/".repeat(20) + "name"))],
};

/// Or no change to a header would get past its checksum.
fn with_right_checksums(input: &[u8]) -> Vec<u8> {
    let mut archive = input.to_vec();
    for block in archive.chunks_exact_mut(BLOCK).filter(|block| block[257..].starts_with(b"ustar")) {
        let mut header = tar::Header::from_byte_slice(block).clone();
        header.set_cksum();
        block.copy_from_slice(header.as_bytes());
    }
    archive
}

/// Not by `pack`, which writes the time of day.
fn backup_of(name: &str) -> Vec<u8> {
    let manifest = serde_json::json!({
        "format": 1, "version": "0.1.0", "made": "2026-01-01T00:00:00Z", "main_file": "muster.toml",
        "members": {name: sha256_of(b"text")},
    });
    let mut archive = tar::Builder::new(Vec::new());
    for (name, content) in [(archive::MANIFEST, manifest.to_string().as_str()), (name, "text")] {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o4777);
        archive.append_data(&mut header, name, content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}
