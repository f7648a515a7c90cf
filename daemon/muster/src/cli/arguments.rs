//! Commands and flags.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand, ValueEnum};
use muster_core::{
    firmware::Arch,
    name::{BadName, ImageName, MachineName, StepName},
};

use super::{
    cluster::ClusterCommand, dhcp_config, explain, init, ipxe::IpxeCommand, power, replace, roster::Addition,
    vm::VmCommand, wait::Goal,
};

/// A netboot appliance: from a blank machine to a Kubernetes node
#[derive(Parser)]
#[command(name = "muster", version, after_help = "Exit status: 0 done, 1 failed, 2 wrong usage.")]
pub(super) struct Arguments {
    /// The main configuration file
    #[arg(long, global = true, env = "MUSTER_CONFIG", default_value = crate::config::DEFAULT_FILE, value_name = "FILE")]
    pub config: PathBuf,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Run the daemon
    Serve {
        /// Also log every packet and request
        #[arg(short, long)]
        verbose: bool,
    },
    /// Have the daemon read its configuration again; with a mistake in it, the old one stays
    Reload,
    /// Write a first configuration; on a terminal, asks for what the flags leave open
    Init(init::Flags),
    /// Report every error in the configuration; needs no daemon
    Check,
    /// Look for what on this host would stop a boot, and print the mends; changes nothing
    Doctor(Format),
    /// Print a document as a machine would get it, with placeholders; needs no daemon
    Render { name: MachineName, document: Document },
    /// Print the lines that make another DHCP server send netboots to muster; needs no daemon
    DhcpConfig(dhcp_config::Wanted),
    /// Show, add, replace and remove machines
    #[command(subcommand)]
    Machine(MachineCommand),
    /// Show, make and give up clusters
    #[command(subcommand)]
    Cluster(ClusterCommand),
    /// Show what clients of muster's own Redfish service need
    #[command(subcommand)]
    Redfish(super::face::FaceCommand),
    /// Order machines to install
    #[command(
        after_help = "A machine that is not running its installer is switched on or restarted through its `bmc`; without one, it acts on the order at its next netboot. A member of a cluster is drained and taken out first, which this waits for."
    )]
    Install {
        #[arg(required = true, value_name = "NAME")]
        names: Vec<MachineName>,
        /// Erase the machine's install disk, whatever it holds
        #[arg(long)]
        wipe: bool,
        /// Boot the installer and wait there, writing nothing, until the next `install`
        #[arg(long)]
        hold: bool,
        /// Say what would be written, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// Take a member out of its cluster without a drain; etcd's quorum is still kept
        #[arg(long, requires = "wipe", conflicts_with = "hold")]
        force: bool,
        /// Do not switch it on or restart it
        #[arg(long)]
        no_power: bool,
    },
    /// Switch machines on or off, or ask whether they are
    Power(power::Wanted),
    /// Make and remove virtual machines
    #[command(subcommand)]
    Vm(VmCommand),
    /// Give machines something else at their next netboot, once
    #[command(
        after_help = "The machine is not restarted: `muster power NAME cycle --netboot` does that. `muster cancel` withdraws this."
    )]
    Boot {
        #[arg(required = true, value_name = "NAME")]
        names: Vec<MachineName>,
        #[arg(long, value_name = "WHAT")]
        once: OneBoot,
    },
    /// Withdraw an order or a rescue boot, and keep a blank machine from installing by itself
    Cancel {
        #[arg(required = true, value_name = "NAME")]
        names: Vec<MachineName>,
    },
    /// Go on with machines that failed after their disk was written; reinstalls nothing
    Resume {
        #[arg(required = true, value_name = "NAME")]
        names: Vec<MachineName>,
        /// Begin there, on any running system, also one that muster did not install
        #[arg(long, value_name = "WHERE")]
        from: Option<ResumePoint>,
        /// Take the system that runs there now, whatever install and host key muster has on record
        #[arg(long, requires = "from")]
        accept_new_key: bool,
    },
    /// Print what a machine's post-install steps and kubeadm have printed
    Logs {
        name: MachineName,
        /// Only this step's tries
        step: Option<StepName>,
        #[command(flatten)]
        format: Format,
    },
    /// Wait until machines are at or past a state; fails at once if one fails
    Wait {
        #[arg(required = true, value_name = "NAME", value_parser = name_or_mac)]
        names: Vec<MachineName>,
        /// A state; `rescue`, for SSH in the rescue system; or `done`: joined for a member of a cluster, else installed and past its steps
        #[arg(long = "for", value_name = "STATE")]
        goal: Goal,
        /// Give up after this long, such as 90s or 20m
        #[arg(long, value_parser = parse_duration)]
        timeout: Option<Duration>,
    },
    /// Print what machines have reported and what muster has decided
    Events {
        name: Option<MachineName>,
        /// Keep printing new events
        #[arg(short, long)]
        follow: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Show a machine's last boot step by step, where it stopped, and the likely cause
    Explain {
        /// A machine's name, or any MAC
        #[arg(value_name = "NAME|MAC", value_parser = explain::parse_subject)]
        subject: String,
        #[command(flatten)]
        format: Format,
    },
    /// List the networks as they are served, with other DHCP servers and dropped packets
    Networks(Format),
    /// List DHCP leases
    Leases(Format),
    /// Log in to a machine's installer or installed system, as root
    Ssh {
        #[arg(value_name = "NAME|MAC", value_parser = name_or_mac)]
        name: MachineName,
        /// Run this instead of a shell
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<OsString>,
    },
    /// Save the state and the configuration in one file, also while the daemon runs
    Backup {
        /// `-` is standard output. An earlier backup is replaced
        file: PathBuf,
    },
    /// Put a backup's state in place, and its configuration if there is none; stop the daemon first
    Restore {
        /// `-` is standard input
        file: PathBuf,
    },
    /// Prepare images
    #[command(subcommand)]
    Image(ImageCommand),
    /// Manage the cache of loaders
    #[command(subcommand)]
    Ipxe(IpxeCommand),
    /// Print a shell's completions for muster
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder such as /usr/local/share/man
    Manual { dir: PathBuf },
}

#[derive(Subcommand)]
pub(super) enum MachineCommand {
    /// List machines, each with the reason for its state
    List(Format),
    /// Show all that is known of one machine
    Show {
        #[arg(value_name = "NAME|MAC", value_parser = name_or_mac)]
        name: MachineName,
        #[command(flatten)]
        format: Format,
    },
    /// Declare a machine, or adopt a discovered one; applies at once
    Add(Addition),
    /// Give a dead machine's name to another computer, and take the old one out of its cluster
    #[command(
        after_help = "This changes the MACs in the machine's file, and reloads. The old computer is not contacted."
    )]
    Replace(replace::Wanted),
    /// Remove a machine that `add` declared, or forget a discovered one; touches no disk
    Remove {
        #[arg(value_name = "NAME|MAC", value_parser = name_or_mac)]
        name: MachineName,
    },
}

#[derive(ValueEnum, Clone, Copy)]
pub(super) enum ResumePoint {
    /// Run every post-install step again, then join
    Setup,
    /// Join, and run no step
    Join,
}

#[derive(ValueEnum, Clone, Copy)]
pub(super) enum OneBoot {
    /// muster's ramdisk, with SSH; it writes nothing
    Rescue,
}

#[derive(Subcommand)]
pub(super) enum ImageCommand {
    /// List images, with what each installs and whether it has been fetched
    List(Format),
    /// Fetch and check images now, and renew streams and remote trees
    Pull {
        /// [default: all]
        #[arg(value_name = "NAME")]
        names: Vec<ImageName>,
        /// x86_64 or aarch64 [default: the image's only one, else this host's]
        #[arg(long, value_parser = |name: &str| Arch::from_name(name).ok_or("give x86_64 or aarch64"))]
        arch: Option<Arch>,
    },
    /// Delete muster's copies of images, never their sources
    Remove {
        #[arg(value_name = "NAME", required = true)]
        names: Vec<ImageName>,
    },
    /// Build the ramdisk that installs disk images, from this host's kernel
    Ramdisk {
        /// A folder name in /lib/modules [default: the running kernel, else the newest]
        #[arg(long, value_name = "VERSION")]
        kernel_version: Option<String>,
        /// Where to put it [default: where the daemon looks]
        #[arg(long, value_name = "DIR")]
        output: Option<PathBuf>,
    },
}

#[derive(Args, Clone, Copy)]
pub(super) struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(ValueEnum, Clone, Copy)]
pub(super) enum Document {
    /// The script with which iPXE boots its installer
    Ipxe,
    /// The same for GRUB, under Secure Boot
    Grub,
    /// The answers for Anaconda
    Kickstart,
    /// The Ignition config of an installed CoreOS
    Ignition,
    /// That of the live CoreOS which installs it
    LiveIgnition,
    /// The answers for debian-installer
    Preseed,
    /// The script that does the handshake in its installer
    Runtime,
    /// What that script is told to do, with every file that the system gets
    Order,
    /// The answers for Ubuntu's installer, or what an image with cloud-init is given
    UserData,
    /// The properties of a clone of CoreOS on vSphere, for a machine of OpenShift's
    Guestinfo,
}

fn name_or_mac(text: &str) -> Result<MachineName, BadName> {
    text.parse().or_else(|bad_name| text.parse().map(MachineName::of_card).map_err(|_| bad_name))
}

/// A bare number is seconds.
fn parse_duration(text: &str) -> Result<Duration, humantime::DurationError> {
    text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text))
}
