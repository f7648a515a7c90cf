//! From the steps of a boot to the likely reason why it went no further.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Channel, Entry, File, Outcome, Step};
use crate::{
    dhcp::{Asker, Boot, BootFile, NoBoot, Reason},
    firmware::{Efi, Loader},
    lifecycle::Netboot,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    NeverSeen,
    NotNetbooting,
    Undeclared,
    NoProfile,
    UnsupportedArchitecture,
    ServiceOff,
    LoaderMissing,
    ChainloadLoop,
    NoAddress,
    OfferNotTaken,
    OtherServer,
    OtherBootFile,
    LoaderNotFetched,
    TransferBroken,
    LoaderNotStarted,
    ShimNotStarted,
    LoaderStalled,
    UnknownFile,
    FileRefused,
    ScriptNotFetched,
    KernelNotFetched,
    KernelNotAccepted,
    NoEvent,
    EventRefused,
    /// It netbooted before muster last started.
    StepsLost,
    /// Its BMC is to start it, and has not.
    NotStarted,
    /// The netboot ended as it should, as it did for the next.
    SentToDisk,
    Reported,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub cause: Cause,
    /// Where the boot stopped.
    pub stopped: String,
    /// The likely reason.
    pub why: String,
    /// What to try.
    pub next: String,
}

fn finding(cause: Cause, stopped: impl Into<String>, why: impl Into<String>, next: impl Into<String>) -> Finding {
    Finding { cause, stopped: stopped.into(), why: why.into(), next: next.into() }
}

/// `boot` is in order of time. `has_initrd` says whether the machine's script names one.
pub fn diagnose(boot: &[Entry], has_initrd: bool) -> Finding {
    let Some(index) = telling_step(boot) else { return without_netboot(boot) };
    match &boot[index].step {
        Step::Dhcp { reason, .. } => after_dhcp(reason, boot),
        Step::Fetch { channel, file, outcome } => match outcome {
            Outcome::Sent => after_file(file, *channel, has_initrd, boot.split_at(index)),
            Outcome::Mirrored(mirror) => {
                let Finding { cause, why, next, .. } = after_file(file, *channel, has_initrd, boot.split_at(index));
                let stopped = format!("it was sent to {mirror} for {file}, and asked for nothing after");
                finding(
                    cause,
                    stopped,
                    format!("it cannot reach that mirror; or {why}"),
                    format!("look for it in the mirror's log; then {next}"),
                )
            }
            Outcome::Told(netboot) => after_script(*netboot),
            Outcome::Begun | Outcome::Broken { .. } => in_transfer(&boot[index].step, *channel),
            Outcome::NotFound => not_found(file, &boot[..index]),
            Outcome::TurnedAway(why) => without_boot_file(*why),
            Outcome::Refused(why) => {
                let (why, mend) = why.split_once("; ").unwrap_or((why, "mend that; iPXE tries again by itself"));
                finding(Cause::FileRefused, format!("it was refused {file}"), why, mend)
            }
        },
        Step::EventRefused(why) => finding(
            Cause::EventRefused,
            "its installer runs, but its events are refused",
            why,
            "boot it from the network again; a custom runtime must post to `muster.status=` as it stands",
        ),
        Step::OtherBootFile { .. } => without_netboot(boot),
    }
}

/// The last step if it speaks for itself. Otherwise the furthest, since a machine that is stuck starts over.
fn telling_step(boot: &[Entry]) -> Option<usize> {
    let steps = || boot.iter().map(|entry| &entry.step).enumerate().filter(|(_, step)| step.shows_progress());
    let (last, step) = steps().next_back()?;
    let is_on_its_way = match step {
        Step::Dhcp { reason, .. } => reason.boot().is_some_and(Result::is_ok),
        Step::Fetch { outcome, .. } => {
            matches!(outcome, Outcome::Sent | Outcome::Mirrored(_) | Outcome::Told(Netboot::Runtime | Netboot::Rescue))
        }
        _ => false,
    };
    if is_on_its_way { steps().max_by_key(|(_, step)| depth(step)).map(|(index, _)| index) } else { Some(last) }
}

fn depth(step: &Step) -> u8 {
    match step {
        Step::Dhcp { asker: Asker::Ipxe, .. } => 3,
        Step::Dhcp { .. } | Step::OtherBootFile { .. } => 0,
        Step::Fetch { file, .. } => match file {
            File::Loader(loader) => 1 + u8::from(loader.is_second_stage()),
            File::Optional(_) | File::Unknown(_) => 1,
            File::Entry => 4,
            File::Script => 5,
            File::Kernel => 6,
            File::Initrd(_) | File::KernelShim | File::Rootfs => 7,
            File::Runtime | File::Answers => 8,
        },
        Step::EventRefused(_) => 8,
    }
}

fn without_netboot(boot: &[Entry]) -> Finding {
    match boot.last() {
        None => finding(
            Cause::NeverSeen,
            "never seen",
            "it is off, it does not boot from the network, it is on another network or VLAN, or its MAC is another",
            "put the network first in its boot order, then check the MAC, the switch port and the firewall",
        ),
        Some(last) => finding(
            Cause::NotNetbooting,
            format!("no netboot; last seen as {}", last.step),
            "it boots its disk first, or netboots on another card",
            "enable PXE or HTTP boot on this card, and put it first in the boot order",
        ),
    }
}

fn after_dhcp(reason: &Reason, boot: &[Entry]) -> Finding {
    let took_address = || boot.iter().any(|entry| matches!(entry.step, Step::Dhcp { reason: Reason::Took { .. }, .. }));
    match (reason, reason.boot()) {
        (_, Some(Err(why))) => without_boot_file(*why),
        (Reason::ChoseOtherServer(server), _) => finding(
            Cause::OtherServer,
            "it was offered an address, but took another server's lease",
            format!("the DHCP server at {server} answers on this network too"),
            "stop that server, or leave the addresses to it with dhcp = \"proxy\"",
        ),
        (Reason::Offered(_) | Reason::Probing(_), _) => finding(
            Cause::OfferNotTaken,
            "it was offered an address, and did not take it",
            "the offer does not reach it, or comes too soon for its ROM",
            "check the switch's DHCP snooping, the firewall and the route to the relay; then try offer_delay = \"1s\"",
        ),
        (Reason::Proxied { asked_at: None, .. }, _) if !took_address() => finding(
            Cause::NoAddress,
            "it was offered a boot file, and took no address",
            "muster is only a proxy here, and the network's own DHCP server gave it no address",
            "check that server's pool and its list of known MACs, or set dhcp = \"server\" if there is none",
        ),
        (_, Some(Ok(given))) => other_boot_file(boot).unwrap_or_else(|| not_fetched(given, reason)),
        _ => finding(
            Cause::NoAddress,
            "it got no address",
            reason.to_string(),
            "see `muster leases`, and the network's `range` and `subnet`",
        ),
    }
}

fn without_boot_file(why: NoBoot) -> Finding {
    let text = why.to_string();
    let (reason, mend) = text.split_once("; ").unwrap_or((&text, ""));
    let (cause, next) = match why {
        NoBoot::BootsDisk => return after_script(Netboot::Disk),
        NoBoot::NotAsked | NoBoot::Undeclared => {
            (Cause::Undeclared, "declare a machine with this `mac` and a `profile`")
        }
        NoBoot::NoProfile => (Cause::NoProfile, "give it a `profile`"),
        NoBoot::UnsupportedArchitecture(_) | NoBoot::RaspberryPi => (Cause::UnsupportedArchitecture, mend),
        NoBoot::TftpOff | NoBoot::HttpOff => (Cause::ServiceOff, mend),
        NoBoot::LoaderMissing(_) => {
            (Cause::LoaderMissing, "see `muster ipxe list`; install its package, or use `muster ipxe add`")
        }
        NoBoot::Loop(_) => (Cause::ChainloadLoop, mend),
    };
    finding(cause, "it was given no boot file", reason, next)
}

fn other_boot_file(boot: &[Entry]) -> Option<Finding> {
    boot.iter().rev().find_map(|entry| match &entry.step {
        Step::OtherBootFile { server, file } => Some(finding(
            Cause::OtherBootFile,
            "it did not fetch what muster named",
            format!("the DHCP server at {server} names the boot file {file}, and that wins over a proxy's"),
            "remove the boot file and next-server from that server",
        )),
        _ => None,
    })
}

fn not_fetched(given: &Boot, reason: &Reason) -> Finding {
    let port = match (&given.file, reason) {
        (BootFile::Tftp(Loader::Efi(..)), Reason::Proxied { asked_at: None, .. }) => "UDP 4011",
        (BootFile::Tftp(_) | BootFile::TftpUrl(_), _) => "UDP 69",
        (BootFile::Http(_) | BootFile::Script(_), _) => "the TCP port of `http_port`",
    };
    let next = format!("open {port} in the controller's firewall; behind a relay, check the network's `gateway`");
    let why = match given.file {
        BootFile::Http(_) => "its request does not reach muster, or its firmware allows only HTTPS",
        _ => "its request does not reach muster",
    };
    match given.file.loader() {
        Some(loader) => {
            finding(Cause::LoaderNotFetched, format!("it was sent to {loader}, and never asked for it"), why, next)
        }
        None => finding(Cause::ScriptNotFetched, "iPXE was sent to its script, and never asked for it", why, next),
    }
}

fn in_transfer(step: &Step, channel: Channel) -> Finding {
    let (why, next) = match channel {
        Channel::Tftp => (
            "TFTP's data, which leaves from a port of its own, is dropped on the way or is too large for the path",
            "let the firewall follow TFTP; then try a smaller `tftp_block_size` on the network",
        ),
        Channel::Http => (
            "the link loses packets, the two ends disagree on the MTU, or the machine ran out of memory",
            "check the MTU and the machine's console; on a bad link try loader = \"ipxe\"",
        ),
    };
    finding(Cause::TransferBroken, format!("it {step}"), why, next)
}

fn not_found(file: &File, before: &[Entry]) -> Finding {
    let last_sent = before.iter().rev().find_map(|entry| match entry.step {
        Step::Fetch { file: File::Loader(loader), outcome: Outcome::Sent, .. } => Some(loader),
        _ => None,
    });
    let stopped = format!("it asked for {file}, which is not served");
    match file {
        File::Loader(loader) => Finding { stopped, ..without_boot_file(NoBoot::LoaderMissing(*loader)) },
        File::Unknown(name) if name.contains("\\x") && last_sent.and_then(Loader::second_stage).is_some() => finding(
            Cause::UnknownFile,
            stopped,
            "its shim made a name of the boot entry's label, as shim 15.8 does on some Dell firmware",
            "give the profile another `shim`",
        ),
        _ if last_sent.is_some() => finding(
            Cause::UnknownFile,
            stopped,
            "its loader wants a file that muster does not have, as shim does when it rejects its second stage",
            "read the machine's console, and try another `loader`, `shim` or `grub`",
        ),
        _ => other_boot_file(before).unwrap_or_else(|| {
            finding(
                Cause::UnknownFile,
                stopped,
                "another DHCP server, or its own firmware settings, named that file",
                "name one of `muster ipxe list` there; `muster dhcp-config` prints the lines",
            )
        }),
    }
}

fn after_script(netboot: Netboot) -> Finding {
    match netboot {
        Netboot::Disk => finding(
            Cause::SentToDisk,
            "it was told to boot its disk",
            "it has no order to install",
            "if the disk does not come up, check the firmware's boot order, and try another `disk_boot`",
        ),
        Netboot::Runtime | Netboot::Rescue => finding(
            Cause::KernelNotFetched,
            "it fetched its script, and never asked for its kernel",
            "its loader could not run the script",
            "read the error on the machine's console; try another `loader`",
        ),
    }
}

/// A loader that looks for its optional files has started.
fn stalled(loader: Loader) -> Finding {
    let (why, next) = match loader {
        Loader::Efi(_, Efi::Shim | Efi::IpxeShim) => (
            "it stopped before its second stage, as a revoked shim does",
            "read the machine's console, and give the profile a newer `shim`",
        ),
        Loader::Efi(_, Efi::Grub) => {
            ("it never asked for a `grub.cfg`", "give the profile a `grub` that is built for netbooting")
        }
        _ => (
            "its DHCP gets no boot file: it cannot drive the card, or the switch port is slow to forward after a reset",
            "make the switch port an edge port, and try another `loader`",
        ),
    };
    finding(Cause::LoaderStalled, format!("{loader} started, and went no further"), why, next)
}

/// `since` begins with the fetch.
fn after_file(file: &File, channel: Channel, has_initrd: bool, (before, since): (&[Entry], &[Entry])) -> Finding {
    if let File::Loader(loader) = file
        && since.iter().any(|entry| matches!(entry.step, Step::Fetch { file: File::Optional(_), .. }))
    {
        return stalled(*loader);
    }
    let is_our_offer = before.iter().any(|entry| entry.step.is_netboot_request());
    let stopped = format!("it fetched {file}, and nothing after");
    let has_linux_dhcp = since.iter().any(|entry| matches!(entry.step, Step::Dhcp { asker: Asker::System, .. }));
    let (cause, why, next) = match file {
        File::Loader(Loader::Efi(_, Efi::Shim | Efi::IpxeShim)) => (
            Cause::ShimNotStarted,
            "its firmware rejected shim's signature: it trusts only one of Microsoft's 2011 and 2023 third-party CAs, or neither",
            "allow the third-party CA in the firmware's settings, or give the profile a `shim` signed by the other",
        ),
        File::Loader(Loader::Efi(_, Efi::Grub)) if channel == Channel::Http => (
            Cause::LoaderNotStarted,
            "this GRUB has no HTTP module, or shim rejected it",
            "boot it by PXE instead of HTTP, or give the profile a `grub` that has HTTP",
        ),
        File::Loader(Loader::Efi(_, Efi::Grub | Efi::SignedIpxe)) => (
            Cause::LoaderNotStarted,
            "shim rejected it: it is unsigned, revoked, or from another maker than shim",
            "take both from one maker, in their latest versions",
        ),
        File::Loader(Loader::Efi(..)) => (
            Cause::LoaderNotStarted,
            "Secure Boot rejected it, as it is not signed, or it cannot drive the network card",
            match is_our_offer {
                true => {
                    "set loader = \"grub\" or \"snp\"; with `loader` unset, its next try gets shim and GRUB if muster has them"
                }
                false => {
                    "set loader = \"grub\" or \"snp\", and give the DHCP server the new lines of `muster dhcp-config`"
                }
            },
        ),
        File::Loader(_) => (
            Cause::LoaderNotStarted,
            "iPXE cannot drive the network card, or the switch port is slow to forward after a reset",
            "try loader = \"ipxe\", and make the switch port an edge port",
        ),
        File::Entry | File::Script | File::Optional(_) | File::Unknown(_) => {
            (Cause::ScriptNotFetched, "its loader could not run it", "read the error on the machine's console")
        }
        File::Kernel if has_initrd => (
            Cause::KernelNotAccepted,
            "the loader refused the kernel: it is for another architecture, or shim does not trust its signature",
            "use a kernel for this machine, and under Secure Boot the `shim` and `grub` of its distribution",
        ),
        File::Kernel | File::Initrd(_) | File::KernelShim if !has_linux_dhcp => (
            Cause::NoEvent,
            "the kernel did not start, ran out of memory, or has no driver for the network card",
            "add `console=` to `kernel_args` and read the machine's console",
        ),
        File::Answers => (
            Cause::NoEvent,
            "its installer has its answers, but is still loading from its repository, lacks memory, or has stopped at a question",
            "set `serial_console` and read the machine's console",
        ),
        File::Kernel | File::Initrd(_) | File::KernelShim | File::Rootfs | File::Runtime => (
            Cause::NoEvent,
            "Linux has asked for an address, but nothing in it has reported to muster",
            "read the machine's console; a custom runtime must post to the URL in `muster.status=`",
        ),
    };
    match cause {
        Cause::NoEvent => finding(cause, "it fetched its kernel, but no event came", why, next),
        _ => finding(cause, stopped, why, next),
    }
}
