use std::{fs, path::PathBuf, time::Duration};

use bytes::Bytes;
use muster_core::firmware::{Arch, Efi};
use tempfile::TempDir;
use tokio::{io::AsyncWriteExt, net::TcpListener};

use super::*;
use crate::config::Source;

const BIOS: Loader = Loader::BiosUndi;
const UEFI: Loader = Loader::Efi(Arch::X86_64, Efi::SnpOnly);
const SHIM: Loader = Loader::Efi(Arch::X86_64, Efi::Shim);
const GRUB: Loader = Loader::Efi(Arch::X86_64, Efi::Grub);
const AMD64: u16 = 0x8664;
const ARM64: u16 = 0xaa64;
const APPLICATION: u16 = 10;

fn pxe(mark: &str) -> Vec<u8> {
    [b"\xea\x05\x00\xc0\x07!PXE", mark.as_bytes()].concat()
}

/// The headers of a PE32+ file, and one section of 512 bytes.
fn pe(machine: u16, subsystem: u16) -> Vec<u8> {
    let mut file = vec![0; 1024];
    file[..2].copy_from_slice(b"MZ");
    file[64..66].copy_from_slice(b"PE");
    let fields = [(60, 64), (68, machine), (70, 1), (84, 112), (88, 0x20b), (156, subsystem)];
    for (at, value) in fields.into_iter().chain([(208, 512), (216, 512), (220, 512)]) {
        file[at..at + 2].copy_from_slice(&value.to_le_bytes());
    }
    file
}

/// A controller whose root folder, with its packages, is a temporary one.
struct Host {
    root: TempDir,
    server: Server,
}

impl Host {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let (state_dir, ipxe_dirs) = (root.path().join("state"), vec![root.path().join("own")]);
        Self { root, server: Server { state_dir, ipxe_dirs, ..Default::default() } }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    fn copy_of(&self, content: impl Into<Bytes>) -> PathBuf {
        self.path(&format!("state/ipxe/{}", LoaderFile::new(content).sha256))
    }

    async fn add(&self, loader: Loader, content: Vec<u8>) {
        add(&self.server, loader, &Source::Path(self.write("download", content)), None).await.unwrap();
    }

    /// After a start of the daemon.
    fn served(&self, loader: Loader) -> Option<Bytes> {
        let loaders = Loaders(watch::Sender::default());
        loaders.gather(&self.server, self.root.path()).unwrap();
        loaders.get(loader).map(|file| file.bytes)
    }

    fn warnings(&self, loader: Loader) -> String {
        let cache = Cache::for_reading(&self.server.state_dir).unwrap();
        choice::choose(&self.server, self.root.path(), &cache)[&loader].warnings.join("\n")
    }
}

#[test]
fn a_binary_must_be_for_the_firmware_of_its_name() {
    let good = pe(AMD64, APPLICATION);
    binary::check(UEFI, &good).unwrap();
    binary::check(BIOS, &pxe("")).unwrap();
    for (loader, bytes, cause) in [
        (UEFI, pe(ARM64, APPLICATION), "is a UEFI application for aarch64, but snponly.efi"),
        (UEFI, pe(0x6264, APPLICATION), "machine type 0x6264"),
        (UEFI, pe(AMD64, 11), "a driver"),
        (UEFI, good[..1000].to_vec(), "cut short"),
        (UEFI, pxe(""), "is a PXE boot program for BIOS, but"),
        (UEFI, b"MZ".to_vec(), "is not a UEFI application for x86_64"),
        (BIOS, good, "is a UEFI application for x86_64, but undionly.kpxe"),
        (BIOS, b"<html>!PXE".to_vec(), "is not a PXE boot program"),
        (BIOS, b"\xea\x05\x00\xc0\x07 a boot sector".to_vec(), "is not a PXE boot program"),
    ] {
        let misfit = binary::check(loader, &bytes).unwrap_err().to_string();
        assert!(misfit.contains(cause), "{misfit}");
    }
}

#[test]
fn the_last_loader_found_outlives_its_source_and_older_copies_go() {
    let host = Host::new();
    assert_eq!(host.served(BIOS), None);
    host.write("usr/lib/ipxe/undionly.kpxe", "old");
    assert_eq!(host.served(BIOS).unwrap(), "old");
    let source = host.write("usr/lib/ipxe/undionly.kpxe", "new");
    host.served(BIOS);
    fs::remove_file(source).unwrap();
    assert_eq!(host.served(BIOS).unwrap(), "new");
    assert!(!host.copy_of("old").exists());
}

#[test]
fn a_damaged_copy_is_not_served_and_is_mended_from_its_source() {
    let host = Host::new();
    let start_then_lose_the_source = || {
        let source = host.write("own/undionly.kpxe", "ipxe");
        host.served(BIOS);
        fs::remove_file(source).unwrap();
    };
    start_then_lose_the_source();
    fs::write(host.copy_of("ipxe"), "ipxf").unwrap();
    assert_eq!(host.served(BIOS), None);
    start_then_lose_the_source();
    assert_eq!(host.served(BIOS).unwrap(), "ipxe");
}

#[test]
fn a_found_file_is_passed_over_only_if_empty_or_for_another_architecture() {
    let host = Host::new();
    host.write("usr/share/ipxe/ipxe-snponly-x86_64.efi", "anything");
    for (content, cause) in [(pe(ARM64, APPLICATION), "aarch64"), (pxe(""), "for BIOS"), (Vec::new(), "empty")] {
        host.write("own/snponly.efi", content);
        assert_eq!(host.served(UEFI).unwrap(), "anything");
        assert!(host.warnings(UEFI).contains(cause), "{cause}");
    }
}

#[test]
fn shim_and_grub_come_from_one_vendor_in_its_highest_version() {
    let host = Host::new();
    host.write("usr/lib/shim/shimx64.efi.signed", "debian shim");
    host.write("boot/efi/EFI/debian/grubx64.efi", "debian disk grub");
    host.write("boot/efi/EFI/rocky/grubx64.efi", "rocky grub");
    assert_eq!([SHIM, GRUB].map(|it| host.served(it)), [Some("debian shim".into()), None]);
    assert!(host.warnings(GRUB).contains("one vendor"));

    host.write("boot/efi/EFI/rocky/shimx64.efi", "rocky shim");
    assert_eq!([SHIM, GRUB].map(|it| host.served(it).unwrap()), ["rocky shim", "rocky grub"]);

    host.write("usr/lib/efi/shim/16.1-5/EFI/fedora/shimx64.efi", "fedora shim");
    host.write("usr/lib/efi/grub2/1:2.12-7.fc44/EFI/fedora/grubx64.efi", "older grub");
    host.write("usr/lib/efi/grub2/1:2.12-66.fc44/EFI/fedora/grubx64.efi", "fedora grub");
    assert_eq!([SHIM, GRUB].map(|it| host.served(it).unwrap()), ["fedora shim", "fedora grub"]);

    // Nor does a cached copy make a pair with another vendor's package.
    fs::remove_dir_all(host.path("usr/lib/efi")).unwrap();
    fs::remove_dir_all(host.path("boot")).unwrap();
    assert_eq!([SHIM, GRUB].map(|it| host.served(it)), [Some("debian shim".into()), None]);
}

#[tokio::test]
async fn a_damaged_record_is_reported_and_costs_no_added_file() {
    let host = Host::new();
    host.add(BIOS, pxe("undi")).await;
    host.add(Loader::BiosNative, pxe("native")).await;
    let other_record = fs::read(host.path("state/ipxe/added/ipxe.pxe.json")).unwrap();
    for (round, damage) in [&b""[..], b"{\"loader\":", &other_record].into_iter().enumerate() {
        host.write("state/ipxe/added/undionly.kpxe.json", damage);
        // A new copy sets off a sweep.
        host.write("own/undionly.kpxe", format!("found {round}"));
        assert_eq!(host.served(BIOS).unwrap(), format!("found {round}"));
        assert!(host.warnings(BIOS).contains("the added undionly.kpxe is not served"));
        assert!(host.copy_of(pxe("undi")).exists());
        assert_eq!(host.served(Loader::BiosNative).unwrap(), pxe("native"));
    }
    host.add(BIOS, pxe("undi")).await;
    assert_eq!((host.served(BIOS).unwrap(), host.warnings(BIOS)), (pxe("undi").into(), String::new()));

    fs::write(host.copy_of(pxe("undi")), pxe("altered")).unwrap();
    assert_eq!(host.served(BIOS).unwrap(), "found 2");
    assert!(host.warnings(BIOS).contains("no longer matches its checksum"));
}

#[test]
fn remove_forgets_a_cached_copy_only_once_its_source_is_gone() {
    let (host, loader) = (Host::new(), Loader::Efi(Arch::X86_64, Efi::IpxeShim));
    let source = host.write("own/ipxe-shimx64.efi", "shim");
    host.served(loader);
    assert!(!remove(&host.server, loader).unwrap());
    fs::remove_file(source).unwrap();
    assert!(remove(&host.server, loader).unwrap());
    assert_eq!(host.served(loader), None);
}

#[test]
fn a_survey_writes_nothing() {
    let host = Host::new();
    host.write("own/undionly.kpxe", "abc");
    let entry = &survey(&host.server).unwrap()[0];
    assert_eq!((entry.bytes, entry.origin), (Some(3), Some(Origin::Folder)));
    assert!(!entry.cached && !host.server.state_dir.exists());
    host.served(BIOS);
    assert!(survey(&host.server).unwrap()[0].cached);
}

#[tokio::test]
async fn a_download_is_bounded_in_size_and_time() {
    #[expect(deprecated, reason = "the provider that the program uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let from = format!("http://{}/", listener.local_addr().unwrap()).parse().unwrap();
    let endless = tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        stream.readable().await.unwrap();
        stream.write_all(b"HTTP/1.0 200 OK\r\n\r\n").await.unwrap();
        while stream.write_all(&[0; 1 << 16]).await.is_ok() {}
        listener
    });
    assert!(matches!(added::download(&from, Duration::from_mins(1)).await, Err(AddError::TooLarge)));
    let _silent = endless.await.unwrap();
    assert!(matches!(added::download(&from, Duration::from_millis(50)).await, Err(AddError::TooSlow(_))));
}
