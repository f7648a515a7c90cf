//! Checks of what images and mirrors say about themselves.

use url::Url;

pub use super::iso::fuzz::ISO;
use super::{
    Compression,
    detect::{self, Probe},
    layout::Layout,
    tree,
};
use crate::{
    fuzz::{Parser, lossy, pieces, seeds},
    render::shell_word,
};

/// The label, and then each file as its path, a line break and its content.
struct Disc<'a>(Vec<&'a [u8]>);

impl Probe for Disc<'_> {
    fn head(&self, path: &str, limit: usize) -> Option<Vec<u8>> {
        let start = format!("{}\n", path.trim_start_matches("./"));
        let content = self.0.iter().skip(1).find_map(|file| file.strip_prefix(start.as_bytes()))?;
        Some(content[..content.len().min(limit)].to_vec())
    }

    fn label(&self) -> &str {
        str::from_utf8(self.0[0]).unwrap_or_default()
    }
}

pub const TREE: Parser = Parser {
    name: "image-tree",
    check: |input| is_known(&detect::layout(&Disc(pieces(input)), Some("13"))),
    seeds: || {
        seeds(&[
            "\n--\n.treeinfo\n[release]\nname = Rocky Linux\nversion = 9.4\n[tree]\narch = aarch64\n\
             [variant-BaseOS]\nrepository = .\n--\nrepodata/repomd.xml\nr\n--\nimages/pxeboot/vmlinuz\nk",
            "Rocky-9-4-x86_64-dvd\n--\n.discinfo\n1714.5\nRocky Linux 9.4\n--\nimages/pxeboot/vmlinuz\nk",
            "\n--\ncoreos/kargs.json\n{\"default\": \"coreos.liveiso=fedora-coreos-44.1\"}\n\
             --\nimages/pxeboot/vmlinuz\nk",
            "\n--\n.disk/info\nDebian GNU/Linux 13.5.0 \"Trixie\" - Official amd64 DVD\n--\nlinux\nk",
            "\n--\ndists/trixie/Release\nOrigin: Debian\nVersion: 13.1\nCodename: trixie\n\
             --\ndists/trixie/main/installer-arm64/current/images/netboot/debian-installer/arm64/linux\nk",
        ])
    },
};

pub const STREAM: Parser = Parser {
    name: "coreos-stream",
    check: |input| detect::stream(input).is_ok_and(|layout| is_known(&layout)),
    seeds: || {
        let file = serde_json::json!({"location": "https://a.example/fedora-coreos-44", "sha256": "ab".repeat(32)});
        let pxe = serde_json::json!({"kernel": file, "initramfs": file, "rootfs": file});
        let metal = serde_json::json!({"release": "44.1", "formats": {"pxe": pxe}});
        seeds(&[serde_json::json!({"architectures": {"x86_64": {"artifacts": {"metal": metal}}}}).to_string()])
    },
};

pub(super) fn is_known(layout: &Layout) -> bool {
    // These words of an image's own end up in scripts.
    let repositories = layout.repositories.iter().flat_map(|repository| [&repository.name, &repository.path]);
    for word in layout.version.iter().chain(&layout.codename).chain(repositories) {
        assert_eq!(shell_word(word), *word);
    }
    layout.distribution.is_some()
}

pub const DISK_IMAGE: Parser = Parser {
    name: "disk-image",
    check: |input| {
        let found = Compression::detect(input);
        assert_eq!(Compression::detect(&input[..input.len().min(Compression::HEAD_BYTES)]), found);
        found.is_ok()
    },
    seeds: || {
        seeds(&[&b"\x1f\x8b\x08"[..], b"\xfd7zXZ\0", b"\x28\xb5\x2f\xfd", &[&[0; 510][..], b"\x55\xaa"].concat()])
    },
};

pub const TREE_PATH: Parser = Parser {
    name: "tree-path",
    check: |input| {
        let mirror: Url = "https://user:word@mirror.example/os/?key".parse().unwrap();
        let Some(url) = tree::url_in(&mirror, &lossy(input)) else { return false };
        // The credentials go to nothing outside their tree.
        assert_eq!((url.origin(), url.query(), url.fragment()), (mirror.origin(), mirror.query(), None));
        assert_eq!(url.path().split('/').nth(1), Some("os"));
        true
    },
    seeds: || seeds(&["Packages/./a b+é.rpm", "%2e%2e/a?b#c"]),
};
