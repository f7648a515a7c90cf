//! Debian and Ubuntu.

use super::{Build, Layout, Member, Probe, arch_in, plain, version_in};
use crate::{config::Distribution, images::Release};

/// `.disk/info` is a line such as `Debian GNU/Linux 13.1.0 "Trixie" - Official amd64 NETINST …`.
pub(super) fn disc(files: &dyn Probe) -> Option<Layout> {
    let info = files.text(".disk/info")?;
    let arch = arch_in(&info);
    let first = |paths: &[&str]| paths.iter().find_map(|path| files.member(path));
    let (distribution, kernel, initrd) = if info.starts_with("Ubuntu") {
        (Distribution::Ubuntu, first(&["casper/vmlinuz"]), first(&["casper/initrd"]))
    } else if info.starts_with("Debian") {
        // Only mini.iso has the netboot initrd. The one in `install.amd` looks for a disc.
        let kernel = first(&["linux", "install.amd/vmlinuz", "install.a64/vmlinuz"]);
        (Distribution::Debian, kernel, first(&["initrd.gz"]))
    } else {
        return None;
    };
    // The GRUB of these discs has no TFTP, so only their shim is of use.
    let shim = first(&["EFI/boot/bootx64.efi", "EFI/boot/bootaa64.efi"]);
    let quoted = info.split(['"', '(', ')']).nth(1).and_then(|name| name.split_whitespace().next());
    let codename = quoted.and_then(|name| plain(&name.to_ascii_lowercase()));
    let has_pool = codename.as_ref().is_some_and(|name| files.has(&format!("dists/{name}/Release")));
    Some(Layout {
        distribution: Some(distribution),
        // A build of `testing` has no number.
        version: info.split(" - ").next().and_then(version_in).or(codename.clone()),
        codename,
        repositories: Vec::new(),
        has_packages: distribution == Distribution::Ubuntu || (has_pool && !info.contains("NETINST")),
        builds: vec![Build { arch: arch.map(str::to_owned), kernel, initrd, shim, ..Build::default() }],
    })
}

/// `version` is a suite, a codename or a number.
pub(super) fn mirror(files: &dyn Probe, version: &str) -> Option<Layout> {
    let suite = plain(&Release::new(Distribution::Debian, version).codename?)?;
    let release = files.text(&format!("dists/{suite}/Release"))?;
    let field = |name: &str| release.lines().find_map(|line| plain(line.strip_prefix(name)?.trim()));
    let codename = field("Codename:")?;
    let is_ubuntu = field("Origin:").is_some_and(|origin| origin == "Ubuntu");
    let builds = [("amd64", "x64"), ("arm64", "aa64")].map(|(arch, efi)| netboot(files, &suite, arch, efi));
    Some(Layout {
        distribution: Some(if is_ubuntu { Distribution::Ubuntu } else { Distribution::Debian }),
        version: field("Version:").or(Some(codename.clone())),
        codename: Some(codename),
        repositories: Vec::new(),
        has_packages: true,
        builds: builds.into_iter().flatten().collect(),
    })
}

fn netboot(files: &dyn Probe, suite: &str, arch: &str, efi: &str) -> Option<Build> {
    let images = format!("dists/{suite}/main/installer-{arch}/current/images");
    let sums = files.head(&format!("{images}/SHA256SUMS"), 1 << 20).unwrap_or_default();
    let sums = String::from_utf8_lossy(&sums);
    let member = |name: &str| {
        let path = format!("netboot/debian-installer/{arch}/{name}");
        let listed = sums.lines().find_map(|line| line.strip_suffix(&path)?.strip_suffix("./"));
        Some(Member { sha256: listed.and_then(|sum| sum.parse().ok()), ..files.member(&format!("{images}/{path}"))? })
    };
    Some(Build {
        arch: Some(arch.to_owned()),
        kernel: Some(member("linux")?),
        initrd: member("initrd.gz"),
        rootfs: None,
        shim: member(&format!("bootnet{efi}.efi")),
        grub: member(&format!("grub{efi}.efi")),
    })
}
