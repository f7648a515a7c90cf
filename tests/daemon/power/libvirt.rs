//! The libvirt driver and `muster vm`, against a real libvirtd.

use std::fs;

use anyhow::Result;
use muster_lab::{Daemon, Libvirt, Namespace, skip_unless_enabled};
use tempfile::TempDir;

use super::room::{self, Powered};

struct Site {
    muster: Daemon,
    libvirt: Libvirt,
    namespace: Namespace,
    folder: TempDir,
}

impl Site {
    fn new(machines: &str) -> Result<Self> {
        let (namespace, folder) = (Namespace::new()?, tempfile::tempdir()?);
        let libvirt = Libvirt::start(&namespace, folder.path())?;
        libvirt.supply_virsh(folder.path(), 0)?;
        let tables = format!("[power]\nstagger = '0s'\n[bmc.kvm]\naddress = 'qemu:///system'\n{machines}");
        let mut muster = room::serve(&namespace, folder.path(), &tables)?;
        muster.prefer_programs(folder.path())?;
        Ok(Self { muster, libvirt, namespace, folder })
    }

    fn vm(&self, words: &str) -> Result<String> {
        self.muster.cli(&Vec::from_iter(["vm"].into_iter().chain(words.split(' '))))
    }

    fn virsh(&self, words: &str) -> Result<String> {
        self.libvirt.virsh(&Vec::from_iter(words.split(' ')))
    }

    fn volumes(&self) -> Result<Vec<String>> {
        let entries = fs::read_dir(self.libvirt.path(Libvirt::IMAGES))?;
        let mut names = entries.map(|it| Ok(it?.file_name().display().to_string())).collect::<Result<Vec<_>>>()?;
        names.sort();
        Ok(names)
    }

    #[track_caller]
    fn assert_refused(&self, words: &str, cause: &str) {
        let said = self.muster.refusal(words).unwrap();
        assert!(said.contains(cause), "{said}");
    }
}

fn machine(number: u8, keys: &str) -> String {
    format!(
        "[machine.n{number}]\nmac = '52:54:00:00:00:0{number}'\nbmc = 'kvm'\n\
         vm = {{ memory = '256MiB', disk = '1GiB', {keys} bridges = [{{ name = 'vms0', create = true, address = '10.9.0.1/24' }}] }}\n"
    )
}

#[test]
fn vms_are_made_blank_and_removed_with_what_muster_made_for_them() -> Result<()> {
    skip_unless_enabled!();
    let mut site = Site::new(&(machine(1, "cores = 3,") + &machine(2, "firmware = 'bios',")))?;
    assert!(site.vm("create n*")?.contains("n1: made the network vms0"));
    assert!(site.namespace.ip("address show vms0")?.contains("10.9.0.1/24"));
    let (first, domain) = (site.volumes()?, site.virsh("dumpxml n1")?);
    for part in [">3</vcpu>", "<memory unit='KiB'>262144<", "firmware='efi'", "52:54:00:00:00:01", "network='vms0'"] {
        assert!(domain.contains(part), "{part} is not in {domain}");
    }
    assert!(domain.split("<interface").nth(1).unwrap().contains("<boot order='1'/>"), "{domain}");

    // The marks are on the hypervisor.
    site.muster.kill()?;
    fs::remove_dir_all(site.folder.path().join("state"))?;
    site.muster.start()?;
    site.muster.change("cores = 3", "cores = 4")?;
    assert!(site.vm("create n1")?.contains("differs in cores: it has 3, and its table says 4"));
    assert_eq!((site.volumes()?, site.virsh("dumpxml n1")?), (first.clone(), domain));

    assert_eq!(site.muster.power("n* on")?, "n1 on\nn2 on");
    assert_eq!(site.virsh("domstate n2")?, "running");
    site.virsh("vol-create-as default data.img 1M")?;
    site.virsh(&format!("attach-disk n1 {}/data.img vdb --config", Libvirt::IMAGES))?;
    site.assert_refused("vm destroy n1", &first[0]);
    assert!(site.vm("destroy n1 --yes")?.contains("data.img, which muster did not make"));
    assert!(site.vm("destroy n1 --yes")?.contains("it has no VM"));
    assert_eq!(site.volumes()?, ["data.img", &first[1]]);
    assert_eq!(site.virsh("net-list --name")?, "vms0");

    site.muster.power("n2 off")?;
    site.virsh("undefine n2")?;
    assert!(site.vm("create n2")?.contains(&format!("{} is left from an earlier VM", first[1])));
    assert!(!site.virsh("domblklist n2")?.contains(&first[1]));
    site.vm("destroy n2 --yes")?;
    assert_eq!(site.volumes()?, ["data.img", &first[1]]);
    assert_eq!([site.virsh("list --all --name")?, site.virsh("net-list --all --name")?], ["", ""]);
    Ok(())
}

#[test]
fn somebody_elses_domain_is_switched_if_it_has_the_mac_and_is_never_removed() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(&machine(1, ""))?;
    site.assert_refused("power n1 status", "muster vm create");
    let define = |mac| {
        site.libvirt.define(
            "define",
            &format!(
                "<domain type='qemu'><name>n1</name><uuid>00000000-0000-4000-8000-000000000001</uuid>\
                 <memory unit='MiB'>64</memory><os><type>hvm</type><boot dev='hd'/></os>\
                 <devices><interface type='ethernet'><mac address='{mac}'/></interface></devices></domain>"
            ),
        )
    };
    define("52:54:00:00:00:77")?;
    site.assert_refused("power n1 on", "none of the machine's MACs");
    define("52:54:00:00:00:01")?;
    assert_eq!(site.muster.power("n1 on --netboot")?, "n1 on");
    assert!(site.virsh("dumpxml n1")?.contains("<boot order='1'/>"));
    site.virsh("suspend n1")?;
    assert_eq!(site.muster.power("n1 status")?, "n1 on");
    site.muster.power("n1 cycle")?;
    for words in ["vm create n1", "vm destroy n1 --yes"] {
        site.assert_refused(words, "muster did not make");
    }
    assert_eq!(site.virsh("domstate n1")?, "running");

    site.libvirt.supply_virsh(site.folder.path(), 64055)?;
    site.assert_refused("power n1 status", "usermod -aG libvirt muster");
    Ok(())
}

#[test]
fn a_vm_is_removed_only_while_it_is_plainly_the_machines_alone() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(
        "[machine.n1]\nnics = [{ mac = '52:54:00:00:00:01' }, { mac = '52:54:00:00:00:02' }]\nbmc = 'kvm'\n\
         vm = { cpu = 'Haswell', bridges = [{ name = 'vms0', create = true, address = '10.9.0.1/24', nat = true }, { name = 'br7', vlan = 7 }] }\n",
    )?;
    site.vm("create n1")?;
    let (domain, uuid) = (site.virsh("dumpxml n1")?, site.virsh("domuuid n1")?);
    assert!(domain.contains("<tag id='7'/>") && domain.contains(">Haswell</model>"), "{domain}");
    assert!(site.virsh("net-dumpxml vms0")?.contains("<forward mode='nat'"));
    let refused_with = |old: &str, new: &str, cause: &str| {
        site.muster.change(old, new)?;
        site.assert_refused("vm destroy n1 --yes", cause);
        site.muster.change(new, old)
    };
    refused_with("bmc = 'kvm'", "protected = true\nbmc = 'kvm'", "it is protected")?;
    refused_with("52:54:00:00:00:", "52:54:00:00:07:", "none of the machine's MACs")?;
    refused_with("bmc = 'kvm'", "bmc = { use = 'kvm', name = 'new' }", "has the machine's MAC and another name")?;

    let other = "<uuid>00000000-0000-4000-8000-000000000001<";
    site.libvirt.define("define", &domain.replace(&format!("<uuid>{uuid}<"), other).replace(">n1<", ">clone<"))?;
    site.assert_refused("vm destroy n1 --yes", "uses its disk");
    refused_with("bmc = 'kvm'", "bmc = { use = 'kvm', name = 'clone' }", "muster did not make")?;
    assert_eq!((site.virsh("list --all --name")?.lines().count(), site.volumes()?.len()), (2, 1));
    Ok(())
}
