//! QEMU's command line.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::{Firmware, Hardware};
use crate::{Bus, Namespace, files};

/// UEFI code and variables, where Debian and Fedora keep them.
fn uefi_files(firmware: Firmware) -> &'static [(&'static str, &'static str)] {
    match firmware {
        Firmware::Bios => &[],
        Firmware::Uefi | Firmware::UefiHttp => {
            &[("OVMF/OVMF_CODE_4M.fd", "OVMF/OVMF_VARS_4M.fd"), ("edk2/ovmf/OVMF_CODE.fd", "edk2/ovmf/OVMF_VARS.fd")]
        }
        Firmware::SecureBoot => &[
            ("OVMF/OVMF_CODE_4M.ms.fd", "OVMF/OVMF_VARS_4M.ms.fd"),
            ("edk2/ovmf/OVMF_CODE.secboot.fd", "edk2/ovmf/OVMF_VARS.secboot.fd"),
        ],
        Firmware::SecureBootWithOtherKey => &[("OVMF/OVMF_CODE_4M.snakeoil.fd", "OVMF/OVMF_VARS_4M.snakeoil.fd")],
        Firmware::Arm64 => &[("AAVMF/AAVMF_CODE.fd", "AAVMF/AAVMF_VARS.fd")],
    }
}

/// x86-64-v2, which Red Hat's kernels need, and no more: emulated AVX is slower than none.
const EMULATED_CPU: &str = "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt";

pub(super) struct Paths {
    pub(super) serial_log: PathBuf,
    pub(super) qemu_log: PathBuf,
    pub(super) monitor: PathBuf,
    uefi_variables: PathBuf,
}

impl Paths {
    pub(super) fn new(directory: &Path, mac: &str) -> Self {
        let path = |suffix| directory.join(format!("vm-{}-{suffix}", mac.replace(':', "")));
        Self {
            serial_log: path("serial.log"),
            qemu_log: path("qemu.log"),
            monitor: path("monitor"),
            uefi_variables: path("variables"),
        }
    }
}

/// Whether guests run at native speed.
///
/// Some sandboxes have a `/dev/kvm` that opens although the CPU cannot run a guest.
pub fn has_kvm() -> bool {
    let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    cpus.split_whitespace().any(|flag| flag == "vmx" || flag == "svm")
        && File::options().read(true).write(true).open("/dev/kvm").is_ok()
}

pub(super) fn command(namespace: &Namespace, tap: &str, hardware: &Hardware, paths: &Paths) -> Result<Command> {
    let (program, machine, accelerator, cpu) = match hardware.firmware {
        Firmware::Arm64 => ("qemu-system-aarch64", "virt", "tcg", "cortex-a57"),
        _ if has_kvm() => ("qemu-system-x86_64", "q35", "kvm", "host"),
        _ => ("qemu-system-x86_64", "q35", "tcg", EMULATED_CPU),
    };
    let mut qemu = namespace.command(program);
    qemu.args(["-nodefaults", "-no-user-config", "-display", "none", "-machine", machine]);
    let mut option = |name: &str, value: &str| {
        qemu.args([name, value]);
    };
    option("-accel", accelerator);
    option("-cpu", cpu);
    // An emulated CPU can run stale code while another patches the kernel, which then panics on an int3.
    option("-smp", if accelerator == "kvm" { "2" } else { "1" });
    option("-m", &hardware.memory_mib.to_string());
    option("-device", "virtio-rng-pci");
    option("-serial", &format!("file:{}", paths.serial_log.display()));
    option("-qmp", &format!("unix:{},server=on,wait=off", paths.monitor.display()));

    let mut card = format!("virtio-net-pci,netdev=lab,mac={},bootindex=1", hardware.mac);
    match hardware.firmware {
        // Sends the screen, and so iPXE's messages, to the serial port.
        Firmware::Bios => option("-machine", "graphics=off"),
        firmware => {
            let code = prepare_uefi(firmware, &paths.uefi_variables)?;
            let (code, variables) = (code.display(), paths.uefi_variables.display());
            if firmware == Firmware::UefiHttp {
                option("-fw_cfg", "name=opt/org.tianocore/IPv4PXESupport,string=n");
            }
            if matches!(firmware, Firmware::SecureBoot | Firmware::SecureBootWithOtherKey) {
                option("-machine", "smm=on");
                option("-global", "driver=cfi.pflash01,property=secure,value=on");
            }
            option("-drive", &format!("if=pflash,format=raw,readonly=on,file={code}"));
            option("-drive", &format!("if=pflash,format=raw,file={variables}"));
            // Nothing in the lab answers it, and its timeout would delay the disk.
            option("-fw_cfg", "name=opt/org.tianocore/IPv6PXESupport,string=n");
            // Without the card's iPXE ROM, the firmware's own PXE stack runs.
            card.push_str(",romfile=");
        }
    }
    if let Some([kernel, initrd]) = &hardware.direct_boot {
        option("-kernel", &kernel.to_string_lossy());
        option("-initrd", &initrd.to_string_lossy());
    }
    if let Some(mac) = &hardware.dead_mac {
        option("-device", &format!("virtio-net-pci,id=dead,mac={mac},romfile="));
    }
    option("-netdev", &format!("tap,id=lab,ifname={tap},script=no,downscript=no"));
    option("-device", &card);

    if hardware.disks.iter().any(|disk| matches!(disk.bus, Bus::Usb)) {
        option("-device", "qemu-xhci,id=usb");
    }
    if hardware.disks.iter().any(|disk| matches!(disk.bus, Bus::Scsi { .. })) {
        option("-device", "virtio-scsi-pci,id=scsi");
    }
    for (disk, order) in hardware.disks.iter().zip(2..) {
        let (id, file, serial) = (format!("disk{order}"), disk.path.display(), &disk.serial);
        // The disk need not survive a crash of the host, so flushes can be ignored.
        option("-drive", &format!("if=none,id={id},format=raw,cache=unsafe,file={file}"));
        let device = match disk.bus {
            Bus::Virtio => format!("virtio-blk-pci,bootindex={order}"),
            Bus::Scsi { wwn, model, rotation_rate } => format!(
                "scsi-hd,bus=scsi.0,wwn={wwn:#x},product={model},rotation_rate={rotation_rate},bootindex={order}"
            ),
            Bus::Usb => "usb-storage,bus=usb.0".to_owned(),
        };
        option("-device", &format!("{device},drive={id},serial={serial}"));
    }
    Ok(qemu)
}

/// Gives the machine its own variables, which last across power cycles, and returns the code's path.
fn prepare_uefi(firmware: Firmware, variables: &Path) -> Result<PathBuf> {
    let share = Path::new("/usr/share");
    let mut places = uefi_files(firmware).iter().map(|(code, template)| (share.join(code), share.join(template)));
    let found = places.find(|(code, _)| code.exists());
    let (code, template) =
        found.with_context(|| format!("found no firmware for {firmware:?}; see scripts/setup.sh"))?;
    if !variables.exists() {
        files::copy(&template, variables)?;
    }
    Ok(code)
}
