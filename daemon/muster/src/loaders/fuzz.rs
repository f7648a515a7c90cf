//! Checks of what is offered as a boot loader.

use muster_core::firmware::{Arch, Efi, Loader};

use super::binary;
use crate::fuzz::{Parser, assert_one_line};

const FIRMWARES: [Loader; 3] =
    [Loader::BiosUndi, Loader::Efi(Arch::X86_64, Efi::SnpOnly), Loader::Efi(Arch::Aarch64, Efi::SnpOnly)];

pub const BINARY: Parser = Parser {
    name: "loader-binary",
    check: |input| {
        let fits = |loader: &Loader| binary::check(*loader, input).map_err(assert_one_line).is_ok();
        let fitting = FIRMWARES.into_iter().filter(fits).count();
        assert!(fitting <= 1);
        fitting == 1
    },
    seeds: || vec![b"\xea\x05\x00\xc0\x07!PXE".to_vec(), uefi_application(0x8664), uefi_application(0xaa64)],
};

/// With one section, which is the second half of the file.
fn uefi_application(machine: u16) -> Vec<u8> {
    let mut file = vec![0; 1024];
    file[..2].copy_from_slice(b"MZ");
    file[64..66].copy_from_slice(b"PE");
    let headers = [(60, 64), (68, machine), (70, 1), (84, 112), (88, 0x20b), (156, 10)];
    for (at, value) in headers.into_iter().chain([(208, 512), (216, 512), (220, 512)]) {
        file[at..at + 2].copy_from_slice(&value.to_le_bytes());
    }
    file
}
