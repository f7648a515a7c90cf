//! The layouts of real media, with a word in place of each large file.

use muster_core::firmware::Arch;

use super::*;
use crate::config::Distribution::{self, *};

struct Disc<'a>(&'a str, Vec<(&'a str, &'a str)>);

impl Probe for Disc<'_> {
    fn head(&self, path: &str, _: usize) -> Option<Vec<u8>> {
        self.1.iter().find(|(name, _)| *name == path.trim_start_matches("./")).map(|(_, text)| text.as_bytes().to_vec())
    }

    fn label(&self) -> &str {
        self.0
    }
}

const PXEBOOT: [(&str, &str); 2] = [("images/pxeboot/vmlinuz", "k"), ("images/pxeboot/initrd.img", "i")];

fn with_pxeboot(label: &str, files: &[(&str, &str)]) -> Layout {
    layout(&Disc(label, [&PXEBOOT, files].concat()), None)
}

fn identity(layout: &Layout) -> (Option<Distribution>, Option<&str>, Option<Arch>) {
    (layout.distribution, layout.version.as_deref(), layout.arch())
}

#[test]
fn a_treeinfo_names_the_release_and_the_variants_that_are_there() {
    let info = |name: &str| {
        format!(
            "[checksums]\nimages/pxeboot/vmlinuz = sha256:{}\n[general]\n; a comment\nrepository = AppStream\n\
             [release]\nname = {name}\nversion = 9.4\n[tree]\narch = aarch64\n\
             [variant-AppStream]\nrepository = AppStream/\n[variant-BaseOS]\nrepository = .\n\
             [variant-Gone]\nrepository = Gone\n[variant-Odd]\nrepository = $(x)\n",
            "ab".repeat(32)
        )
    };
    let names = [
        ("Red Hat Enterprise Linux", Rhel),
        ("Rocky Linux", Rocky),
        ("AlmaLinux", Alma),
        ("CentOS Stream", CentosStream),
        ("Fedora", Fedora),
        ("Oracle Linux", OtherEl),
        ("Some Rebuild", OtherEl),
    ];
    for (name, distribution) in names {
        let repodata = ["AppStream/repodata/repomd.xml", "repodata/repomd.xml", "$(x)/repodata/repomd.xml"];
        let loaders = ["EFI/BOOT/BOOTAA64.EFI", "EFI/BOOT/grubaa64.efi"];
        let (info, empty) = (info(name), repodata.into_iter().chain(loaders).map(|path| (path, "")));
        let found = with_pxeboot("", &empty.chain([(".treeinfo", info.as_str())]).collect::<Vec<_>>());
        assert_eq!(identity(&found), (Some(distribution), Some("9.4"), Some(Arch::Aarch64)));
        let repositories: Vec<_> = found.repositories.iter().map(|it| (it.name.as_str(), it.path.as_str())).collect();
        assert_eq!(repositories, [("AppStream", "AppStream"), ("BaseOS", ".")]);
        let build = &found.builds[0];
        assert_eq!(build.kernel.as_ref().unwrap().sha256.unwrap().0, [0xab; 32]);
        assert_eq!(build.shim.as_ref().unwrap().path, loaders[0]);
        assert!(found.has_packages && found.build_for(Arch::X86_64).is_none());
    }
}

#[test]
fn a_boot_iso_is_known_by_its_volume_id_or_discinfo() {
    let labels = [
        ("Rocky-9-4-x86_64-dvd", Rocky, "9.4"),
        ("AlmaLinux-10-0-x86_64_v2-dvd", Alma, "10.0"),
        ("RHEL-8-10-0-BaseOS-x86_64", Rhel, "8.10"),
        ("CentOS-Stream-9-BaseOS-x86_64", CentosStream, "9"),
        ("OL-8-5-0-BaseOS-x86_64", OtherEl, "8.5"),
        ("Fedora-E-dvd-x86_64-42", Fedora, "42"),
    ];
    for (label, distribution, version) in labels {
        let found = with_pxeboot(label, &[]);
        assert_eq!(identity(&found), (Some(distribution), Some(version), Some(Arch::X86_64)));
        assert!(!found.has_packages);
    }
    let unpacked = with_pxeboot("", &[(".discinfo", "1714.5\nRocky Linux 9.4\naarch64\nALL\n")]);
    assert_eq!(identity(&unpacked), (Some(Rocky), Some("9.4"), Some(Arch::Aarch64)));
    assert!(with_pxeboot("Fedora-WS-Live-40-1-14", &[("LiveOS/squashfs.img", "")]).builds.is_empty());
    assert!(with_pxeboot("Rocky-9-4-ppc64le-dvd", &[]).build_for(Arch::X86_64).is_none());
}

#[test]
fn a_live_coreos_is_known_by_its_volume_id_or_arguments() {
    let (rootfs, kernel) = (("images/pxeboot/rootfs.img", "r"), format!("{}HdrS", " ".repeat(0x202)));
    let found = layout(&Disc("rhcos-9.6.20250523-0", vec![("images/pxeboot/vmlinuz", &kernel), rootfs]), None);
    assert_eq!(identity(&found), (Some(Rhcos), Some("9.6.20250523-0"), Some(Arch::X86_64)));
    let arguments =
        r#"{"default": "mitigations=auto coreos.liveiso=fedora-coreos-44.20260707.3.1 ignition.firstboot"}"#;
    let unpacked = with_pxeboot("", &[("coreos/kargs.json", arguments), rootfs]);
    assert_eq!(identity(&unpacked), (Some(Fcos), Some("44.20260707.3.1"), None));
    assert!(unpacked.builds[0].rootfs.is_some());
}

#[test]
fn debian_and_ubuntu_discs() {
    let disc = |info, paths: &[&str]| {
        layout(&Disc("", paths.iter().map(|path| (*path, "")).chain([(".disk/info", info)]).collect()), None)
    };
    let cd = ["install.amd/vmlinuz", "install.amd/initrd.gz", "dists/trixie/Release"];
    let netinst =
        disc(r#"Debian GNU/Linux 13.5.0 "Trixie" - Official amd64 NETINST with firmware 20260516-10:08"#, &cd);
    assert_eq!(identity(&netinst), (Some(Debian), Some("13.5.0"), Some(Arch::X86_64)));
    assert!(!netinst.has_packages && netinst.builds[0].kernel.is_some() && netinst.builds[0].initrd.is_none());
    assert!(disc(r#"Debian GNU/Linux 13.5.0 "Trixie" - Official amd64 DVD Binary-1"#, &cd).has_packages);
    let mini = disc("Debian GNU/Linux 12 (bookworm) amd64 - netboot mini.iso 20230607", &["linux", "initrd.gz"]);
    assert!(mini.builds[0].initrd.is_some() && mini.codename.unwrap() == "bookworm" && !mini.has_packages);

    let casper = ["casper/vmlinuz", "casper/initrd"];
    let ubuntu = disc(r#"Ubuntu-Server 24.04.1 LTS "Noble Numbat" - Release arm64 (20240827)"#, &casper);
    assert_eq!(identity(&ubuntu), (Some(Ubuntu), Some("24.04.1"), Some(Arch::Aarch64)));
    assert_eq!(ubuntu.codename.unwrap(), "noble");
}

#[test]
fn a_debian_mirror_needs_its_suite() {
    let images = "dists/trixie/main/installer-arm64/current/images";
    let [sums, linux] = ["SHA256SUMS", "netboot/debian-installer/arm64/linux"].map(|name| format!("{images}/{name}"));
    let listed = format!("{}  ./netboot/debian-installer/arm64/linux\n", "cd".repeat(32));
    let release = ("dists/trixie/Release", "Origin: Debian\nVersion: 13.1\nCodename: trixie\n");
    let mirror = Disc("", vec![release, (&sums, &listed), (&linux, "k")]);
    for version in ["13", "13.1", "trixie"] {
        let found = layout(&mirror, Some(version));
        assert_eq!(identity(&found), (Some(Debian), Some("13.1"), Some(Arch::Aarch64)));
        assert_eq!(found.builds[0].kernel.as_ref().unwrap().sha256.unwrap().0, [0xcd; 32]);
    }
    assert!([None, Some("12"), Some("a/../b")].into_iter().all(|version| layout(&mirror, version).builds.is_empty()));
}

#[test]
fn fedoras_real_stream() {
    let Some(data) = std::env::var_os("MUSTER_TEST_DATA") else {
        return muster_lab::note("skipped: MUSTER_TEST_DATA is not set");
    };
    let json = std::fs::read(std::path::Path::new(&data).join("schemas/fcos-stable-stream.json")).unwrap();
    let found = stream(&json).unwrap();
    assert_eq!(found.distribution, Some(Fcos));
    for arch in [Arch::X86_64, Arch::Aarch64] {
        let build = found.build_for(arch).unwrap();
        for (member, name) in [(&build.kernel, "kernel"), (&build.initrd, "initramfs"), (&build.rootfs, "rootfs")] {
            let ending = format!("{}-live-{name}.{arch}", found.version.as_ref().unwrap());
            assert!(member.as_ref().is_some_and(|member| member.path.contains(&ending) && member.sha256.is_some()));
        }
    }
}
