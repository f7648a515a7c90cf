//! Commands and flags.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum, error::ErrorKind};
use muster_core::{
    firmware::Arch,
    name::{BadName, ImageName, MachineName, StepName},
};

use super::{
    cluster::ClusterCommand,
    completion, dhcp_config, examples, explain, import, init,
    ipxe::IpxeCommand,
    leases::LeaseCommand,
    orders, power, replace,
    roster::Addition,
    selection::{Filter, Selection},
    token::TokenCommand,
    vm::VmCommand,
    wait::Goal,
};
use crate::{api::ExportFormat, preview::Document};

pub(super) fn command() -> clap::Command {
    examples::add_to(Arguments::command(), "muster")
}

/// Exits on wrong usage.
pub(super) fn parse() -> Arguments {
    let arguments = Arguments::from_arg_matches(&command().get_matches()).unwrap_or_else(|error| error.exit());
    let has_own_output = match &arguments.command {
        Command::Serve { .. } | Command::Ssh { .. } => true,
        Command::Backup { file } => file.as_os_str() == "-",
        _ => false,
    };
    if arguments.json && has_own_output {
        command().error(ErrorKind::ArgumentConflict, "this command's output cannot be JSON").exit();
    }
    arguments
}

/// A netboot appliance: from a blank machine to a Kubernetes node
#[derive(Parser)]
#[command(name = "muster", version, after_help = "Exit status: 0 done, 1 failed, 2 wrong usage.")]
pub(super) struct Arguments {
    /// The main configuration file
    #[arg(long, global = true, env = "MUSTER_CONFIG", default_value = crate::config::DEFAULT_FILE, value_name = "FILE", display_order = 901)]
    pub config: PathBuf,
    /// Print JSON
    #[arg(long, global = true, display_order = 900)]
    pub json: bool,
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
    Doctor,
    /// Print a document as a machine would get it, with placeholders; needs no daemon
    Render {
        #[arg(add = completion::machines())]
        name: MachineName,
        document: Document,
    },
    /// Print the lines that make another DHCP server send netboots to muster; needs no daemon
    DhcpConfig(dhcp_config::Wanted),
    /// Show, add, import, export and remove machines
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
        after_help = "A machine that is not running its installer is switched on or restarted through its `bmc`; without one, it acts on the order at its next netboot. A member of a cluster is drained and taken out first, which this waits for.\n\nOn a terminal, --wipe lists the disks and asks. Elsewhere it needs --yes, unless each machine is named."
    )]
    Install(orders::Install),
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
        #[command(flatten)]
        machines: Selection,
        #[arg(long, value_name = "WHAT")]
        once: OneBoot,
    },
    /// Withdraw an order or a rescue boot, and keep a blank machine from installing by itself
    Cancel {
        #[command(flatten)]
        machines: Selection,
    },
    /// Go on with machines that failed after their disk was written; reinstalls nothing
    Resume {
        #[command(flatten)]
        machines: Selection,
        /// Begin there, on any running system, also one that muster did not install
        #[arg(long, value_name = "WHERE")]
        from: Option<ResumePoint>,
        /// Take the system that runs there now, whatever install and host key muster has on record
        #[arg(long, requires = "from")]
        accept_new_key: bool,
    },
    /// Print what a machine's post-install steps and kubeadm have printed
    Logs {
        #[arg(add = completion::machines())]
        name: MachineName,
        /// Only this step's tries
        step: Option<StepName>,
    },
    /// Wait until machines are at or past a state; fails at once if one fails
    Wait {
        #[command(flatten)]
        machines: Selection,
        /// A state; `rescue`, for SSH in the rescue system; or `done`: joined for a member of a cluster, else installed and past its steps
        #[arg(long = "for", value_name = "STATE")]
        goal: Goal,
        /// Give up after this long, such as 90s or 20m
        #[arg(long, value_parser = parse_duration)]
        timeout: Option<Duration>,
    },
    /// Print what machines have reported and what muster has decided
    Events {
        #[arg(add = completion::machines())]
        name: Option<MachineName>,
        /// Keep printing new events
        #[arg(short, long)]
        follow: bool,
    },
    /// Show a machine's last boot step by step, where it stopped, and the likely cause
    Explain {
        /// A machine's name, or any MAC
        #[arg(value_name = "NAME|MAC", value_parser = explain::parse_subject, add = completion::machines())]
        subject: String,
    },
    /// List the networks as they are served, with other DHCP servers and dropped packets
    Networks,
    /// List DHCP leases, or take over another server's
    Leases {
        #[command(subcommand)]
        command: Option<LeaseCommand>,
    },
    /// Manage the tokens for the API and the dashboard
    #[command(subcommand)]
    Token(TokenCommand),
    /// Log in to a machine's installer or installed system, as root
    Ssh {
        #[arg(value_name = "NAME|MAC", value_parser = name_or_mac, add = completion::machines())]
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
    List(Filter),
    /// Show all that is known of one machine
    Show {
        #[arg(value_name = "NAME|MAC", value_parser = name_or_mac, add = completion::machines())]
        name: MachineName,
    },
    /// Declare a machine, or adopt a discovered one; applies at once
    Add(Addition),
    /// Declare the machines of a spreadsheet, of dnsmasq or of ISC dhcpd: all of them, or none
    #[command(
        after_help = "A spreadsheet needs columns for the name and the MAC. Repeating an import changes nothing."
    )]
    Import(import::Wanted),
    /// Print the declared machines for a spreadsheet, for git or for Ansible
    Export {
        #[command(flatten)]
        machines: Filter,
        #[arg(long, default_value = "csv")]
        format: ExportFormat,
    },
    /// Give a machine another name, with its state and its events; changes its file
    Rename {
        #[arg(value_name = "NAME", add = completion::machines())]
        old: MachineName,
        #[arg(value_name = "NEW")]
        new: MachineName,
    },
    /// Give a dead machine's name to another computer, and take the old one out of its cluster
    #[command(
        after_help = "This changes the MACs in the machine's file, and reloads. The old computer is not contacted."
    )]
    Replace(replace::Wanted),
    /// Remove machines that were added or imported, or forget discovered ones; touches no disk
    Remove {
        #[command(flatten)]
        machines: Selection,
        /// Do not ask about those that a pattern or a selector takes
        #[arg(long, short)]
        yes: bool,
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
    List,
    /// Fetch and check images now, and renew streams and remote trees
    Pull {
        /// [default: all]
        #[arg(value_name = "NAME", add = completion::images())]
        names: Vec<ImageName>,
        /// x86_64 or aarch64 [default: the image's only one, else this host's]
        #[arg(long, value_parser = |name: &str| Arch::from_name(name).ok_or("give x86_64 or aarch64"))]
        arch: Option<Arch>,
    },
    /// Delete muster's copies of images, never their sources
    Remove {
        #[arg(value_name = "NAME", required = true, add = completion::images())]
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

pub(super) fn name_or_mac(text: &str) -> Result<MachineName, BadName> {
    text.parse().or_else(|bad_name| text.parse().map(MachineName::of_card).map_err(|_| bad_name))
}

/// A bare number is seconds.
pub(super) fn parse_duration(text: &str) -> Result<Duration, humantime::DurationError> {
    text.parse().map(Duration::from_secs).or_else(|_| crate::config::parse_duration(text))
}
