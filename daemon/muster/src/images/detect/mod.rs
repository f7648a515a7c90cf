//! Telling what an ISO or tree is from the files in it.

mod anaconda;
mod coreos;
mod debian;
#[cfg(test)]
mod tests;

pub(super) use coreos::stream;

use super::{
    iso::Iso,
    layout::{Build, Layout, Member},
    tree::Folder,
};

const LONGEST_TEXT: usize = 64 << 10;

pub(super) trait Probe {
    /// At most `limit` bytes from the start of a file. `None` if there is no such file.
    fn head(&self, path: &str, limit: usize) -> Option<Vec<u8>>;

    /// The volume id of an ISO.
    fn label(&self) -> &str {
        ""
    }
}

impl Probe for Iso {
    fn head(&self, path: &str, limit: usize) -> Option<Vec<u8>> {
        self.file(path)?.read(0, limit).ok()
    }

    fn label(&self) -> &str {
        self.label()
    }
}

impl Probe for Folder {
    fn head(&self, path: &str, limit: usize) -> Option<Vec<u8>> {
        self.file(path).ok()??.read(0, limit).ok()
    }
}

impl dyn Probe + '_ {
    fn text(&self, path: &str) -> Option<String> {
        self.head(path, LONGEST_TEXT).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    fn has(&self, path: &str) -> bool {
        self.head(path, 1).is_some()
    }

    fn member(&self, path: &str) -> Option<Member> {
        self.has(path).then(|| Member { path: path.to_owned(), sha256: None })
    }
}

/// `version` is the image's key, which names the suite of a Debian mirror.
pub(super) fn layout(files: &dyn Probe, version: Option<&str>) -> Layout {
    let found = anaconda::described(files)
        .or_else(|| debian::disc(files))
        .or_else(|| coreos::live(files))
        .or_else(|| anaconda::undescribed(files))
        .or_else(|| debian::mirror(files, version?));
    found.unwrap_or_default()
}

/// Where Fedora and all that descends from it keep their kernel.
fn pxeboot(files: &dyn Probe, arch: Option<&str>) -> Build {
    const KERNEL: &str = "images/pxeboot/vmlinuz";
    let head = files.head(KERNEL, 1024);
    let arch = arch.or_else(|| arch_of_kernel(head.as_ref()?));
    let (shim, grub) = match arch {
        Some("aarch64") => ("EFI/BOOT/BOOTAA64.EFI", "EFI/BOOT/grubaa64.efi"),
        _ => ("EFI/BOOT/BOOTX64.EFI", "EFI/BOOT/grubx64.efi"),
    };
    // Without a GRUB beside it, the first file is itself GRUB.
    let (shim, grub) = files.member(shim).zip(files.member(grub)).unzip();
    Build {
        arch: arch.map(str::to_owned),
        kernel: head.map(|_| Member { path: KERNEL.to_owned(), sha256: None }),
        initrd: files.member("images/pxeboot/initrd.img"),
        rootfs: None,
        shim,
        grub,
    }
}

fn arch_of_kernel(head: &[u8]) -> Option<&'static str> {
    let has = |offset: usize, magic: &[u8]| head.get(offset..).is_some_and(|rest| rest.starts_with(magic));
    // An arm64 kernel is a plain `Image`, or one packed into an EFI program.
    let is_arm = has(0x38, b"ARM\x64") || head.windows(6).any(|bytes| bytes == b"PE\0\0\x64\xaa");
    has(0x202, b"HdrS").then_some("x86_64").or(is_arm.then_some("aarch64"))
}

/// Versions and names from an image end up in documents and on terminals.
fn plain(word: &str) -> Option<String> {
    let is_plain = word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-+".contains(&byte));
    (is_plain && (1..=64).contains(&word.len())).then(|| word.to_owned())
}

/// The first word that is a version.
fn version_in(text: &str) -> Option<String> {
    text.split_whitespace().find(|word| word.starts_with(|it: char| it.is_ascii_digit())).and_then(plain)
}

fn arch_in(text: &str) -> Option<&'static str> {
    const NAMES: [&str; 9] = ["x86_64", "aarch64", "amd64", "arm64", "ppc64le", "ppc64el", "s390x", "riscv64", "armhf"];
    NAMES.into_iter().find(|name| text.contains(name))
}
