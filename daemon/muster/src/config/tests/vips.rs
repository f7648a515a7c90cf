use super::*;

const RACK: &str = "[network.rack]\nsubnet = '10.0.5.0/24'\ngateway = '10.0.5.1'\n";

fn cluster(name: &str, keys: &str) -> String {
    format!("[cluster.{name}]\nkind = 'kubeadm'\nversion = '1.34'\n{keys}\n")
}

fn with(keys: &str) -> Folder {
    let machine = "[machine.fixed]\nmac = '02:00:00:00:00:01'\nip = '10.0.0.11'\n";
    Folder::lab_and(format!("{RACK}{machine}{}{}", cluster("a", "api_vip = '10.0.0.9'"), cluster("b", keys)))
}

#[test]
fn a_vip_that_is_taken_or_out_of_reach_is_one_error() {
    for (keys, words) in [
        ("network = 'lab'\napi_vip = '10.0.1.2'", "outside the subnet of network `lab` (10.0.0.0/24)"),
        ("ingress_vip = '10.0.1.2'", "outside the subnet"),
        ("api_vip = '10.0.0.255'", "network or broadcast address"),
        ("api_vip = '10.0.0.150'", "inside the DHCP range 10.0.0.100-10.0.0.199 of network `lab`"),
        ("api_vip = '10.0.0.150'\nload_balancer = 'external'", "inside the DHCP range"),
        ("ingress_vip = '10.0.0.1'", "the gateway of network `lab`"),
        ("api_vip = '10.0.0.11'", "the address of machine `fixed`"),
        ("ingress_vip = '10.0.0.9'", "cluster `a` has it already"),
        ("network = 'rack'\napi_vip = '10.0.5.2'", "is behind a relay"),
        ("network = 'rack'\napi_vip = '10.0.0.2'\nload_balancer = 'kube-vip'", "outside the subnet of network `rack`"),
    ] {
        with(keys).refused(1, &[words]);
    }
}

#[test]
fn a_vip_may_be_wherever_its_holder_can_have_it() {
    for keys in [
        "api_vip = '10.0.0.2'\ningress_vip = '10.0.0.2'",
        "network = 'rack'\napi_vip = '10.0.0.2'",
        "network = 'rack'\napi_vip = '10.0.5.2'\nload_balancer = 'kube-vip'",
        "network = 'lab'\napi_vip = '192.0.2.7'\nload_balancer = 'external'",
    ] {
        with(keys).load().unwrap_or_else(|problems| panic!("{problems}"));
    }
}

#[test]
fn a_subnet_that_only_the_interface_tells_rules_out_only_what_is_far_off() {
    let network = "[network.lab]\ninterface = 'eth1'\nrange = '192.168.25.100-192.168.25.199'\n";
    let with = |vip: &str| Folder::with_main(&format!("{network}{}", cluster("a", &format!("api_vip = '{vip}'"))));
    assert!(with("192.168.24.2").load().is_ok());
    with("10.0.0.2").refused(1, &["outside the subnet of network `lab`"]);
}

#[test]
fn the_operators_record_wins_over_a_vips_name() {
    let own = "[server]\ndomain = 'lab.example'\n[dns.records]\n'api.a' = '192.0.2.1'\n";
    let text = format!("{own}{}", cluster("a", "api_vip = '10.0.0.2'\ningress_vip = '10.0.0.3'"));
    let records = Folder::lab_and(text).load().unwrap().dns.records;
    let records: Vec<_> = records.iter().map(|(name, data)| format!("{name} {}", data[0])).collect();
    assert_eq!(records, ["api.a.lab.example. 192.0.2.1", "*.apps.a.lab.example. 10.0.0.3"]);
}
