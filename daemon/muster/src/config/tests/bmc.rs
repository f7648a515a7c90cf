use super::{Folder, machine, utf16};
use crate::config::{Bmc, Protocol, Trust};

const LOGIN: &str = "[bmc.all]\nusername = 'admin'\npassword = 'hunter2'\n";

fn with(keys: &str) -> Folder {
    Folder::lab_and(format!("{LOGIN}[machine.m]\nmac = '52:54:00:ab:00:02'\n{keys}\n"))
}

fn bmc(folder: &Folder) -> Bmc {
    Bmc::clone(machine(&folder.load().unwrap(), "m").bmc.as_ref().unwrap())
}

#[test]
fn the_address_chooses_the_driver() {
    for (address, driver, place) in [
        ("redfish://10.0.0.21", "redfish", "https://10.0.0.21/"),
        ("redfish+http://bmc:8000/redfish/v1/Systems/1", "redfish", "http://bmc:8000/redfish/v1/Systems/1"),
        ("IDRAC-VirtualMedia://[fd00::1]/redfish/v1/", "redfish", "https://[fd00::1]/"),
        ("ipmi://10.0.0.21", "ipmi", "10.0.0.21:623"),
        ("10.0.0.21:6230", "ipmi", "10.0.0.21:6230"),
        ("libvirt://10.0.0.21:6230/", "ipmi", "10.0.0.21:6230"),
        ("ironic+http://10.0.0.5:6385", "ironic", "http://10.0.0.5:6385/"),
        ("proxmox://pve1", "proxmox", "https://pve1:8006/"),
        ("proxmox://pve1:443", "proxmox", "https://pve1/"),
        ("vsphere://vcenter/sdk", "vsphere", "https://vcenter/"),
        ("qemu+ssh://ops@kvm1/system", "libvirt", "qemu+ssh://ops@kvm1/system"),
        ("wol://10.0.0.255", "wake-on-lan", "10.0.0.255:9"),
        ("command:/opt/pdu", "command", "/opt/pdu"),
    ] {
        let protocol = bmc(&with(&format!("bmc = {{ use = 'all', address = '{address}' }}"))).protocol;
        let found = match &protocol {
            Protocol::Ipmi(ipmi) => ipmi.host.to_string(),
            Protocol::Libvirt { uri } => uri.clone(),
            Protocol::Wake { target } => target.unwrap().to_string(),
            Protocol::Command { program, .. } => program.display().to_string(),
            other => other.url().unwrap().to_string(),
        };
        assert_eq!((protocol.name(), found.as_str()), (driver, place), "{address}");
    }
}

#[test]
fn a_machines_own_keys_outrank_shared_ones_and_tls_is_verified_by_default() {
    let own = bmc(&with("bmc = { use = 'all', address = 'redfish://a', username = 'root' }"));
    let login = own.login.unwrap();
    assert_eq!((login.username.as_str(), login.password.expose(), own.trust), ("root", "hunter2", Trust::System));
}

#[test]
fn a_password_file_reads_the_same_however_it_was_saved() {
    let folder = with("bmc = { use = 'all', address = 'redfish://a', password_file = 'pw' }");
    for saved in [
        &b"p\xc3\xa4 ss"[..],
        b"p\xc3\xa4 ss\n",
        b"\xef\xbb\xbfp\xc3\xa4 ss\r\n",
        &utf16("pä ss\r\n", u16::to_le_bytes),
    ] {
        assert_eq!(bmc(folder.write("conf.d/pw", saved)).login.unwrap().password.expose(), "pä ss");
    }
}

#[test]
fn mistakes() {
    for (keys, said) in [
        ("power = 'on'", "`power` needs a `bmc`"),
        ("bmc = 'redfish://a'", "`bmc` is a table"),
        ("bmc = 'al'", "did you mean `all`"),
        ("bmc = 'all'", "no `address`"),
        ("bmc = { address = 'redfsh://a' }", "did you mean `redfish`"),
        ("bmc = { address = 'https://a' }", "redfish+https://"),
        ("bmc = { address = 'redfish://admin:hunter2@a' }", "takes no credentials"),
        ("bmc = { address = 'ipmi://a' }", "no `username`"),
        ("bmc = { address = 'ipmi://a', username = 'u' }", "no `password_file`"),
        ("bmc = { use = 'all', address = 'ipmi://a', cipher_suite = 0 }", "1 to 17"),
        ("bmc = { use = 'all', address = 'ipmi://a', verify_tls = false }", "means nothing for ipmi://a"),
        ("bmc = { use = 'all', address = 'ipmi://a', password = 'hunter2hunter2hunter2' }", "more than 20 bytes"),
        ("bmc = { address = 'redfish://a', fingerprint = 'ab:cd' }", "not a SHA-256 fingerprint"),
        ("bmc = { address = 'wol://' }\npower = 'off'", "cannot switch a machine off"),
        ("bmc = { address = 'redfish://a' }\nvm = { bridges = ['br0'] }", "vm"),
        ("bmc = { address = 'qemu:///system' }\nvm = { bridges = ['br0', 'br1'] }", "card"),
    ] {
        assert!(!with(keys).refused(1, &[said]).contains("hunter2"), "{keys}");
    }
}

#[test]
fn two_machines_cannot_name_one_computer() {
    for (first, second) in [
        ("'redfish://a'", "'redfish://A:443/'"),
        ("'redfish://a'", "'redfish://a/redfish/v1/Systems/1'"),
        ("'ironic+http://a:6385', name = 'x'", "'ironic+http://a:6385/v1/', name = 'x'"),
        ("'command:/pdu', name = 7", "'command:/pdu', name = '7'"),
    ] {
        let keys = format!(
            "bmc = {{ address = {first} }}\n[machine.n]\nmac = '52:54:00:ab:00:03'\nbmc = {{ address = {second} }}"
        );
        with(&keys).refused(1, &["the same computer"]);
    }
}
