//! The XML of a new domain.

use quick_xml::escape::escape;

use super::{
    domain::Mark,
    xml::{self, NAMESPACE, attribute, children, find, text},
};
use crate::{
    config::{BootMode, Machine, Vm},
    power::Fault,
};

const CPU_MODES: [&str; 3] = ["host-passthrough", "host-model", "maximum"];
/// Added to qemu64, these make x86-64-v2. Emulated AVX is slower than none.
const EMULATED_FEATURES: [&str; 4] = ["ssse3", "sse4.1", "sse4.2", "popcnt"];

pub struct Host {
    is_arm: bool,
    pub has_kvm: bool,
}

impl Host {
    pub fn read(capabilities: &str) -> Result<Self, Fault> {
        let document = xml::parse(capabilities)?;
        let root = document.root_element();
        let arch = text(root, "host/cpu/arch").unwrap_or_default();
        if !["x86_64", "aarch64"].contains(&arch) {
            return Err(Fault::unsupported(format!("muster makes VMs on x86_64 and aarch64, and this host is {arch}")));
        }
        let native = children(root, "guest").find(|guest| attribute(*guest, "arch", "name") == Some(arch));
        let native = native.and_then(|guest| find(guest, "arch"));
        let native =
            native.ok_or_else(|| Fault::misconfigured(format!("libvirt finds no QEMU for {arch}; install it")))?;
        let has_kvm = children(native, "domain").any(|domain| domain.attribute("type") == Some("kvm"));
        Ok(Self { is_arm: arch == "aarch64", has_kvm })
    }

    fn cpu(&self, wanted: Option<&str>) -> String {
        let custom = |model, features: &[&str]| {
            let features =
                String::from_iter(features.iter().map(|it| format!("<feature policy='require' name='{it}'/>")));
            format!("<cpu mode='custom' check='none'><model>{}</model>{features}</cpu>", escape(model))
        };
        match wanted {
            Some(mode) if CPU_MODES.contains(&mode) => format!("<cpu mode='{mode}'/>"),
            Some(model) => custom(model, &[]),
            None if self.has_kvm => self.cpu(Some("host-passthrough")),
            None if self.is_arm => self.cpu(Some("maximum")),
            None => custom("qemu64", &EMULATED_FEATURES),
        }
    }
}

pub struct Blank<'a> {
    pub name: &'a str,
    pub uuid: &'a str,
    pub mark: &'a Mark,
    /// Of the mark's volume. AppArmor's profiles do not follow a pool and a volume's name.
    pub path: &'a str,
    pub host: &'a Host,
    /// All that libvirt has. Any other name is a bridge of the host's.
    pub networks: &'a [String],
}

impl Blank<'_> {
    pub fn xml(&self, machine: &Machine, vm: &Vm) -> String {
        let Self { uuid, mark, host, .. } = self;
        let [name, path, owner, pool, volume] =
            [self.name, self.path, &mark.machine, &mark.pool, &mark.volume].map(escape);
        let (kind, cpu) = (if host.has_kvm { "kvm" } else { "qemu" }, host.cpu(vm.cpu.as_deref()));
        let (arch, board, video) = if host.is_arm { ("aarch64", "virt", "virtio") } else { ("x86_64", "q35", "vga") };
        // Secure Boot would refuse iPXE.
        let os = match vm.firmware {
            BootMode::Uefi => "<os firmware='efi'><firmware><feature enabled='no' name='enrolled-keys'/></firmware>",
            BootMode::Bios => "<os>",
        };
        let (cores, memory, cards) = (vm.cores, vm.memory_mib, self.cards(machine, vm));
        let (serial, disk_order) = (uuid.rsplit('-').next().unwrap_or_default(), vm.bridges.len() + 1);
        // EDK II does not netboot without a source of randomness.
        format!(
            "<domain type='{kind}'>
               <name>{name}</name>
               <uuid>{uuid}</uuid>
               <metadata>
                 <muster:vm xmlns:muster='{NAMESPACE}' machine='{owner}' uuid='{uuid}' pool='{pool}' volume='{volume}'/>
               </metadata>
               <memory unit='MiB'>{memory}</memory>
               <vcpu>{cores}</vcpu>
               {os}<type arch='{arch}' machine='{board}'>hvm</type></os>
               <features><acpi/></features>
               {cpu}
               <devices>
                 {cards}
                 <disk type='file' device='disk'>
                   <driver name='qemu' type='qcow2' discard='unmap'/>
                   <source file='{path}'/>
                   <target dev='vda' bus='virtio'/>
                   <serial>muster-{serial}</serial>
                   <boot order='{disk_order}'/>
                 </disk>
                 <serial type='pty'/>
                 <graphics type='vnc'><listen type='socket'/></graphics>
                 <video><model type='{video}'/></video>
                 <rng model='virtio'><backend model='random'>/dev/urandom</backend></rng>
               </devices>
             </domain>"
        )
    }

    fn cards(&self, machine: &Machine, vm: &Vm) -> String {
        let cards = machine.nics.iter().zip(&vm.bridges).zip(1..).map(|((nic, bridge), order)| {
            let kind = if self.networks.contains(&bridge.name) { "network" } else { "bridge" };
            let vlan = bridge.vlan.map(|tag| format!("<vlan><tag id='{tag}'/></vlan>")).unwrap_or_default();
            let (mac, name) = (nic.mac, escape(&bridge.name));
            format!(
                "<interface type='{kind}'><mac address='{mac}'/><source {kind}='{name}'/>{vlan}\
                 <model type='virtio'/><boot order='{order}'/></interface>"
            )
        });
        cards.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kvm_is_used_where_the_hosts_own_architecture_has_it() {
        let host = |native: &str, other: &str| {
            Host::read(&format!(
                "<capabilities><host><cpu><arch>x86_64</arch></cpu></host>\
                 <guest><arch name='i686'><domain type='{other}'/></arch></guest>\
                 <guest><arch name='x86_64'><domain type='qemu'/><domain type='{native}'/></arch></guest></capabilities>"
            ))
            .unwrap()
        };
        assert_eq!(host("kvm", "qemu").cpu(None), "<cpu mode='host-passthrough'/>");
        assert!(host("qemu", "kvm").cpu(None).contains("<model>qemu64</model>"));
    }
}
