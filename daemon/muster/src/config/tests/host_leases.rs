use super::Folder;
use crate::config::{IronicApi, Protocol};

const MACHINES: &str = "
[bmc.metal3]
address = 'ironic+https://10.0.0.5:6385'
[machine.free]
mac = '52:54:00:ab:00:02'
bmc = 'metal3'
[machine.kept]
mac = '52:54:00:ab:00:03'
bmc = 'metal3'
power = 'on'
";

fn with(keys: &str) -> Folder {
    Folder::lab_and(format!("{MACHINES}[host_leases]\nkubeconfig = 'leases.conf'\n{keys}"))
}

#[test]
fn the_class_openstack_gets_a_cloud_or_an_ironic() {
    let protocol = |keys| with(keys).load().unwrap().host_leases.unwrap().ironic.map(|bmc| bmc.protocol);
    let cloud = IronicApi::Cloud { cloud: Some("lab".into()), clouds_file: None };
    assert_eq!(protocol("cloud = 'lab'"), Some(Protocol::Ironic(cloud)));
    assert_eq!(protocol("bmc = 'metal3'").unwrap().url().unwrap().as_str(), "https://10.0.0.5:6385/");
    assert_eq!(protocol("classes = 'muster'"), None);
}

#[test]
fn mistakes() {
    Folder::lab_and("[host_leases]").refused(1, &["no `kubeconfig`"]);
    for (keys, said) in [
        ("classes = []", "is empty"),
        ("namespace = 'a/b'", "cannot be a namespace"),
        ("classes = ['muster']\ncloud = 'lab'", "only for the class"),
        ("cloud = 'lab'\nbmc = 'metal3'", "two keys"),
        ("bmc = { address = 'redfish://10.0.0.6' }", "switched by Ironic"),
        ("hosts = { a = 'fre' }", "did you mean `free`"),
        ("hosts = { a = 'first' }", "give it a `bmc`"),
        ("hosts = { a = 'kept' }", "has `power`"),
        ("hosts = { a.b = 'free' }", "needs quotes"),
    ] {
        with(keys).refused(1, &[said]);
    }
}
