//! Telling from a file's content which firmware can run it.

use muster_core::firmware::{Arch, Loader};
use object::{
    LittleEndian as LE,
    pe::{self, ImageDosHeader, ImageNtHeaders32, ImageNtHeaders64},
    read::pe::{ImageNtHeaders, ImageOptionalHeader},
};

/// Where a PXE ROM puts the program that it fetched.
const PXE_LOAD_ADDRESS: usize = 0x7c00;

/// Why a file is not the loader that it is said to be.
#[derive(Debug, thiserror::Error)]
pub enum Misfit {
    #[error("it is {found}, but {loader} must be {}; use the build for that firmware, or another name", wanted(*loader))]
    OtherArchitecture { loader: Loader, found: String },
    #[error("it is a driver or a Windows program, but {0} must be {wanted}; use an .efi build", wanted = wanted(*.0))]
    NotAnApplication(Loader),
    #[error("it is cut short; fetch or build it again")]
    CutShort,
    #[error("it is not {}; use the loader itself, not an archive, disk image, ROM or web page", wanted(*.0))]
    Unrecognised(Loader),
}

const PXE_PROGRAM: &str = "a PXE boot program for BIOS";

fn wanted(loader: Loader) -> String {
    match loader {
        Loader::Efi(arch, _) => format!("a UEFI application for {arch}"),
        Loader::BiosUndi | Loader::BiosNative => PXE_PROGRAM.to_owned(),
    }
}

pub(super) fn check(loader: Loader, bytes: &[u8]) -> Result<(), Misfit> {
    let other = |found| Err(Misfit::OtherArchitecture { loader, found });
    let image = PeImage::parse::<ImageNtHeaders64>(bytes).or_else(|| PeImage::parse::<ImageNtHeaders32>(bytes));
    match (loader, image) {
        (Loader::Efi(arch, _), Some(image)) if image.machine == machine_of(arch) => match image {
            PeImage { is_application: false, .. } => Err(Misfit::NotAnApplication(loader)),
            PeImage { is_whole: false, .. } => Err(Misfit::CutShort),
            _ => Ok(()),
        },
        (_, Some(image)) => other(image.describe()),
        (_, None) if !is_pxe_program(bytes) => Err(Misfit::Unrecognised(loader)),
        (Loader::Efi(..), None) => other(PXE_PROGRAM.to_owned()),
        (Loader::BiosUndi | Loader::BiosNative, None) => Ok(()),
    }
}

/// For a file that was merely found, which gets the benefit of the doubt.
pub(super) fn check_leniently(loader: Loader, bytes: &[u8]) -> Result<(), Misfit> {
    match check(loader, bytes) {
        Err(misfit @ Misfit::OtherArchitecture { .. }) => Err(misfit),
        _ => Ok(()),
    }
}

/// PXE prescribes no header. iPXE begins with a far jump into itself, and looks for the ROM by its signature.
fn is_pxe_program(bytes: &[u8]) -> bool {
    let &[0xea, offset_low, offset_high, segment_low, segment_high, ..] = bytes else { return false };
    let word = |low, high| usize::from(u16::from_le_bytes([low, high]));
    let target = word(segment_low, segment_high) * 16 + word(offset_low, offset_high);
    (PXE_LOAD_ADDRESS..PXE_LOAD_ADDRESS + bytes.len()).contains(&target) && bytes.windows(4).any(|word| word == b"!PXE")
}

fn machine_of(arch: Arch) -> pe::Machine {
    match arch {
        Arch::X86_64 => pe::IMAGE_FILE_MACHINE_AMD64,
        Arch::Aarch64 => pe::IMAGE_FILE_MACHINE_ARM64,
    }
}

struct PeImage {
    machine: pe::Machine,
    is_application: bool,
    is_whole: bool,
}

impl PeImage {
    fn parse<Headers: ImageNtHeaders>(bytes: &[u8]) -> Option<Self> {
        let mut offset = ImageDosHeader::parse(bytes).ok()?.nt_headers_offset().into();
        let (headers, directories) = Headers::parse(bytes, &mut offset).ok()?;
        let holds = |(start, length): (u32, u32)| u64::from(start) + u64::from(length) <= bytes.len() as u64;
        let sections = headers.sections(bytes, offset);
        // The signature follows the sections, and its address is an offset in the file.
        let signature = directories.get(pe::IMAGE_DIRECTORY_ENTRY_SECURITY);
        Some(Self {
            machine: headers.file_header().machine.get(LE),
            is_application: headers.optional_header().subsystem() == pe::IMAGE_SUBSYSTEM_EFI_APPLICATION,
            is_whole: sections.is_ok_and(|table| table.iter().all(|section| holds(section.pe_file_range())))
                && signature.is_none_or(|signature| holds(signature.address_range())),
        })
    }

    fn describe(&self) -> String {
        let kind = if self.is_application { "a UEFI application" } else { "a PE file" };
        let processor = match self.machine {
            pe::IMAGE_FILE_MACHINE_AMD64 => "x86_64",
            pe::IMAGE_FILE_MACHINE_ARM64 => "aarch64",
            pe::IMAGE_FILE_MACHINE_I386 => "32-bit x86",
            pe::IMAGE_FILE_MACHINE_THUMB | pe::IMAGE_FILE_MACHINE_ARMNT => "32-bit Arm",
            pe::IMAGE_FILE_MACHINE_RISCV64 => "RISC-V",
            other => return format!("{kind} for machine type {:#06x}", other.0),
        };
        format!("{kind} for {processor}")
    }
}
