//! The keys of a profile that choose its loaders.

use std::time::Duration;

use muster_core::firmware::{DiskBoot, Efi, LoaderChoice};

use super::{Loading, SignedLoaders, image, problem::Checked, table::Table, value::Value};

pub const KEYS: &[&str] = &["loader", "shim", "grub", "disk_boot", "exit_code", "offer_delay"];

const LOADERS: &[(&str, LoaderChoice)] = &[
    ("auto", LoaderChoice::Auto),
    ("snponly", LoaderChoice::Only(Efi::SnpOnly)),
    ("snp", LoaderChoice::Only(Efi::Snp)),
    ("ipxe", LoaderChoice::Only(Efi::Ipxe)),
    ("grub", LoaderChoice::Only(Efi::Shim)),
    ("signed-ipxe", LoaderChoice::Only(Efi::IpxeShim)),
];
const DISK_BOOTS: &[(&str, DiskBoot)] =
    &[("auto", DiskBoot::Auto), ("exit", DiskBoot::Exit), ("no-offer", DiskBoot::NoOffer)];
/// Well within the time for which an offer is held.
const LONGEST_OFFER_DELAY: Duration = Duration::from_secs(10);

impl Default for Loading {
    fn default() -> Self {
        Self {
            loader: LoaderChoice::Auto,
            signed: SignedLoaders::default(),
            disk_boot: DiskBoot::Auto,
            // After 0, EDK II opens its set-up menu. After an error it goes on in the boot order.
            exit_code: 1,
            offer_delay: Duration::ZERO,
        }
    }
}

pub fn read(table: &Table, base: Loading) -> Checked<Loading> {
    let loader = table.optional("loader", |name| name.choice(LOADERS));
    let signed = signed(table, base.signed);
    let disk_boot = table.optional("disk_boot", |name| name.choice(DISK_BOOTS));
    let exit_code = table.optional("exit_code", |code| code.number(0..=u8::MAX));
    let offer_delay = table.optional("offer_delay", offer_delay);
    Ok(Loading {
        loader: loader?.unwrap_or(base.loader),
        signed: signed?,
        disk_boot: disk_boot?.unwrap_or(base.disk_boot),
        exit_code: exit_code?.unwrap_or(base.exit_code),
        offer_delay: offer_delay?.unwrap_or(base.offer_delay),
    })
}

pub fn signed(table: &Table, base: SignedLoaders) -> Checked<SignedLoaders> {
    let [shim, grub] = ["shim", "grub"].map(|key| table.optional(key, image::source));
    Ok(SignedLoaders { shim: shim?.or(base.shim), grub: grub?.or(base.grub) })
}

fn offer_delay(value: Value) -> Checked<Duration> {
    let delay = value.duration(Duration::ZERO)?;
    if delay > LONGEST_OFFER_DELAY {
        return Err(value.refuse("firmware would not wait so long for an offer", "give at most \"10s\""));
    }
    Ok(delay)
}
