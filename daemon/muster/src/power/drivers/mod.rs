//! One driver for each kind of BMC. A driver makes single requests; waiting and retrying are done above it.

mod command;
mod fault;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod inventory;
mod ipmi;
pub(super) mod ironic;
mod libvirt;
mod proxmox;
mod redfish;
pub mod tls;
mod vsphere;
mod wake;
pub mod web;

use std::{net::Ipv4Addr, sync::Arc, time::Duration};

use async_trait::async_trait;
pub use fault::Fault;
use muster_core::{
    mac::MacAddr,
    name::MachineName,
    power::{Boot, Button, Reading},
};
pub(super) use tls::sha256;

use crate::config::{Bmc, BootMode, Machine, Protocol, Vm};

/// What a driver switches.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    pub bmc: Arc<Bmc>,
    /// `None`, with no cards, for a node of Ironic's that is not declared here.
    pub machine: Option<MachineName>,
    pub cards: Vec<MacAddr>,
    /// How it last booted, if muster has seen that.
    pub boot_mode: Option<BootMode>,
    /// Those of the networks that it may be on.
    pub broadcasts: Vec<Ipv4Addr>,
    /// How long muster waits for a shutdown before it cuts the power.
    pub soft_off: Duration,
}

/// It is kept for as long as its target stays the same, and gets one call at a time, each with a deadline.
#[async_trait]
pub trait Driver: Send {
    async fn state(&mut self) -> Result<Reading, Fault>;

    /// Need not wait for the effect.
    async fn press(&mut self, button: Button) -> Result<(), Fault>;

    /// For the next time that it is switched on.
    async fn set_boot(&mut self, boot: Boot) -> Result<(), Fault>;

    /// Ends any session. It follows every series of calls, whatever came of them.
    async fn rest(&mut self) {}

    /// All that a login consists of, where the `bmc` alone does not tell. It is only hashed.
    fn account(&self) -> Option<String> {
        None
    }

    fn as_hypervisor(&mut self) -> Option<&mut dyn Hypervisor> {
        None
    }
}

/// All calls can be repeated, and touch only what muster made for this machine. Each tells what it did or
/// found, a line for each thing.
#[async_trait]
pub trait Hypervisor: Send {
    /// Blank, off, and set to netboot.
    async fn create(&mut self, machine: &Machine, vm: &Vm) -> Result<VmChange, Fault>;

    /// What `destroy` would remove. It fails for a VM that muster did not make.
    async fn parts(&mut self, machine: &Machine, vm: &Vm) -> Result<Vec<String>, Fault>;

    /// With its disks, even while it runs.
    async fn destroy(&mut self, machine: &Machine, vm: &Vm) -> Result<VmChange, Fault>;
}

#[derive(Debug, Default)]
pub struct VmChange {
    /// False where the VM was there, or gone, already.
    pub is_made: bool,
    pub notes: Vec<String>,
}

/// Sends nothing yet.
pub fn open(target: &Target) -> Result<Box<dyn Driver>, Fault> {
    Ok(match &target.bmc.protocol {
        Protocol::Command { program, args } => Box::new(command::OwnCommand::new(target, program, args)),
        Protocol::Redfish { url, uses_session } => Box::new(redfish::Redfish::new(target, url, *uses_session)?),
        Protocol::Libvirt { uri } => Box::new(libvirt::Libvirt::new(target, uri)),
        Protocol::Proxmox { url } => Box::new(proxmox::Proxmox::new(target, url)?),
        Protocol::Vsphere { url } => Box::new(vsphere::Vsphere::new(target, url)?),
        Protocol::Ipmi(settings) => Box::new(ipmi::Ipmitool::new(target, settings)),
        Protocol::Ironic(api) => Box::new(ironic::Ironic::new(target, api)),
        Protocol::Wake { target: address } => Box::new(wake::Wake::new(target, *address)),
    })
}
