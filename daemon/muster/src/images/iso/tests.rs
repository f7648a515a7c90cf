//! Images that xorriso made, whole and damaged.

use std::{fs, os::unix::fs::symlink};

use muster_lab::{make_iso, make_iso_of_folder};

use super::*;

fn text(iso: &Iso, path: &str) -> Option<String> {
    iso.file(path).map(|file| String::from_utf8(file.read(0, 1000).unwrap()).unwrap())
}

#[test]
fn names_and_links_are_those_of_the_best_extension() {
    let dir = tempfile::tempdir().unwrap();
    let (root, path) = (dir.path().join("root"), dir.path().join("a.iso"));
    let (long, deep) = (format!("Pool/libstdc++-{}é.rpm", "x".repeat(200)), "1/2/3/4/5/6/7/8/9/10/deep");
    for name in [".disk/info", "Pool/Mixed Case+1~2.tar.gz", "readme", &long, deep] {
        fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        fs::write(root.join(name), name).unwrap();
    }
    fs::write(root.join("empty"), "").unwrap();
    let links = [("debian", "."), ("Pool/up", "../readme"), ("loop", "loop"), ("out", "../readme"), ("abs", "/readme")];
    links.iter().for_each(|(name, target)| symlink(target, root.join(name)).unwrap());
    let open = |options: &[&str]| {
        let _ = fs::remove_file(&path);
        make_iso_of_folder(&path, &root, options).unwrap();
        Iso::open(&path).unwrap()
    };

    for options in [&["-R", "-J", "-V", "My Disc"][..], &["-R", "-rr_reloc_dir", "moved", "-V", "My Disc"]] {
        let iso = open(options);
        assert_eq!(iso.label(), "My Disc");
        for name in [".disk/info", "Pool/Mixed Case+1~2.tar.gz", &long, deep] {
            assert_eq!(text(&iso, name).as_deref(), Some(name));
        }
        assert_eq!(text(&iso, "debian/debian/Pool/up").unwrap(), "readme");
        assert_eq!(text(&iso, "empty").unwrap(), "");
        for name in ["loop", "out", "abs", "../readme", "Pool", "", "readme/x", "README"] {
            assert_eq!(text(&iso, name), None, "{name}");
        }
    }
    let joliet = open(&["--norock", "-J"]);
    assert!([".disk/info", "Pool/Mixed Case+1~2.tar.gz", "readme"].iter().all(|it| text(&joliet, it).unwrap() == *it));
    assert_eq!(text(&open(&["--norock"]), "readme").unwrap(), "readme");
}

#[test]
fn ten_thousand_files_are_indexed_once() {
    let dir = tempfile::tempdir().unwrap();
    let names: Vec<_> = (0..10_000).map(|it| format!("Packages/{}/package-{it}-1.el9.x86_64.rpm", it % 26)).collect();
    let path = dir.path().join("dvd.iso");
    make_iso(&path, "DVD", &names.iter().map(|name| (name.as_str(), name.as_bytes())).collect::<Vec<_>>()).unwrap();
    let first = Iso::open(&path).unwrap();
    assert!(names.iter().all(|name| text(&first, name).as_ref() == Some(name)));
    assert!(Arc::ptr_eq(&first.index, &Iso::open(&path).unwrap().index));
}

#[test]
fn damage_gives_an_error_or_an_index() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("a.iso");
    make_iso(&path, "A", &[("folder/inner/file", b"text"), (&"long".repeat(50), b"")]).unwrap();
    let good = fs::read(&path).unwrap();
    let open = |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        INDEXES.lock().unwrap().remove(&path);
        Iso::open(&path).map(|iso| iso.file("folder/inner/file").map(|file| file.read(0, 9).unwrap()))
    };
    let complaint = |bytes: &[u8]| open(bytes).unwrap_err().to_string();
    assert!(complaint(b"<html>").contains("not an ISO"));
    assert!(complaint(&good[..good.len() - 4096]).contains("cut short"));

    // A record has its extent, in both byte orders, 31 bytes before its name.
    let (root_extent, mut looped) = (16 * 2048 + 158, good.clone());
    let name = good.windows(9).position(|bytes| bytes == b"\x06FOLDER\0P").unwrap() + 1;
    looped.copy_within(root_extent..root_extent + 8, name - 31);
    assert!(complaint(&looped).contains("holds itself"));

    let mut refused = 0;
    for offset in (0..good.len()).filter(|offset| good[*offset] > b' ' || offset % 2048 < 4).step_by(2) {
        let mut bad = good[..].to_vec();
        bad[offset] ^= 0xff;
        refused += usize::from(open(&bad).is_err());
    }
    assert!(refused > 0);
}
