//! One thing that a client did on its way to a running kernel, and what muster made of it.

use std::{fmt, net::Ipv4Addr};

use crate::{
    dhcp::{Asker, NoBoot, Reason},
    firmware::Loader,
    lifecycle::Netboot,
    text::byte_size,
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    Dhcp {
        asker: Asker,
        reason: Reason,
    },
    /// Another DHCP server named a boot file of its own.
    OtherBootFile {
        server: Ipv4Addr,
        file: String,
    },
    Fetch {
        channel: Channel,
        file: File,
        outcome: Outcome,
    },
    /// With the cause.
    EventRefused(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    Tftp,
    Http,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum File {
    Loader(Loader),
    /// What a loader reads that was not told whose it is.
    Entry,
    Script,
    Kernel,
    Initrd(usize),
    Rootfs,
    KernelShim,
    Runtime,
    /// What a distribution's installer is told, such as a kickstart file.
    Answers,
    /// A file that shim, GRUB or iPXE does without. Printable, as is the next.
    Optional(String),
    Unknown(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    Begun,
    Sent,
    /// It was redirected to this server.
    Mirrored(String),
    Broken {
        sent: u64,
        total: u64,
    },
    /// What a script said.
    Told(Netboot),
    /// It is nobody's to install, and its script sent it on.
    TurnedAway(NoBoot),
    NotFound,
    /// With the cause.
    Refused(String),
}

impl Step {
    pub fn protocol(&self) -> &'static str {
        match self {
            Self::Dhcp { .. } | Self::OtherBootFile { .. } => "DHCP",
            Self::Fetch { channel: Channel::Tftp, .. } => "TFTP",
            Self::Fetch { channel: Channel::Http, .. } | Self::EventRefused(_) => "HTTP",
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dhcp { asker, reason } => write!(out, "{asker}: {reason}"),
            Self::OtherBootFile { server, file } => write!(out, "the server at {server} told it to boot {file}"),
            Self::EventRefused(why) => write!(out, "an event was refused: {why}"),
            Self::Fetch { file, outcome, .. } => match (file, outcome) {
                (_, Outcome::Begun) => write!(out, "began to fetch {file}"),
                (_, Outcome::Sent) => write!(out, "fetched {file}"),
                (_, Outcome::Mirrored(mirror)) => write!(out, "was sent to {mirror} for {file}"),
                (_, Outcome::Broken { sent, total }) => {
                    write!(out, "stopped fetching {file} at {} of {}", byte_size(*sent), byte_size(*total))
                }
                (_, Outcome::Told(Netboot::Runtime)) => write!(out, "fetched {file}, which boots its installer"),
                (_, Outcome::Told(Netboot::Rescue)) => write!(out, "fetched {file}, which boots the ramdisk"),
                (_, Outcome::Told(Netboot::Disk)) => write!(out, "fetched {file}, which boots its disk"),
                (_, Outcome::TurnedAway(why)) => write!(out, "was sent on to its disk: {why}"),
                (File::Optional(_), Outcome::NotFound) => write!(out, "looked for {file}, which it can do without"),
                (_, Outcome::NotFound) => write!(out, "asked for {file}, which is not served"),
                (_, Outcome::Refused(why)) => write!(out, "was refused {file}: {why}"),
            },
        }
    }
}

impl fmt::Display for File {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Loader(loader) => loader.fmt(out),
            Self::Entry => out.write_str("the pointer to its script"),
            Self::KernelShim => out.write_str("the shim for its kernel"),
            Self::Script => out.write_str("its script"),
            Self::Kernel => out.write_str("its kernel"),
            Self::Rootfs => out.write_str("its root file system"),
            Self::Initrd(0) => out.write_str("its initrd"),
            Self::Initrd(index) => write!(out, "its initrd number {}", index + 1),
            Self::Runtime => out.write_str("its runtime"),
            Self::Answers => out.write_str("its installer's answers"),
            Self::Optional(name) | Self::Unknown(name) => write!(out, "\"{name}\""),
        }
    }
}

impl fmt::Display for Channel {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Tftp => "TFTP",
            Self::Http => "HTTP",
        })
    }
}
