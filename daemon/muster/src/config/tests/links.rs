use super::*;

const TWO_CARDS: &str = "nics = [{ mac = '02:00:00:00:00:01', ip = '10.0.0.5' }, { mac = '02:00:00:00:00:02' }]";

fn with(cards: &str, keys: &str) -> Folder {
    Folder::lab_and(format!("[machine.two]\nprofile = 'node'\n{cards}\n{keys}\n"))
}

#[test]
fn each_mistake_in_a_machines_links_is_one_error() {
    for (keys, words) in [
        ("addressing = 'static'", "its card 02:00:00:00:00:02 has no `ip`"),
        ("addressing = 'statik'", "static"),
        ("bond = true", "write it as \"802.3ad\""),
        ("bond = 'active-bakup'", "active-backup"),
        ("bond = { miimon = 50 }", "has no `mode`"),
        ("bond = { mode = 'active-backup', lacp_rate = 'fast' }", "does nothing in the mode active-backup"),
        ("bond = { mode = '802.3ad', updelay = 150 }", "a multiple of 100"),
        ("bond = { mode = '802.3ad', min_links = 3 }", "fewer cards"),
        ("bond = { mode = '802.3ad', members = [] }", "no members"),
        ("bond = { mode = '802.3ad', members = ['020000000001', '02:00:00:00:00:01'] }", "listed twice"),
        ("addressing = 'static'\nbond = { mode = '802.3ad', members = '02:00:00:00:00:09' }", "has no card"),
        ("vlans = { id = 4095 }", "from 1 to 4094"),
        ("vlans = { address = '10.7.0.5/24' }", "has no `id`"),
        ("vlans = { id = 7, address = '10.7.0.5' }", "with a prefix length"),
        ("vlans = { id = 7, address = '10.7.0.0/24' }", "network or broadcast"),
        ("vlans = { id = 7, gateway = '10.7.0.1' }", "needs an `address`"),
        ("vlans = { id = 7, address = '10.7.0.5/24', gateway = '10.8.0.1' }", "outside the subnet"),
        ("vlans = { id = 7, address = '10.0.0.101/24' }", "`first` has it already"),
        ("vlans = { id = 7, nic = '02:00:00:00:00:09' }", "has no card"),
        ("bond = '802.3ad'\nvlans = [{ id = 7 }, { id = 7, nic = '02:00:00:00:00:02' }]", "VLAN 7 twice"),
        ("installer = 'custom'\nimage = 'rescue'\nbond = '802.3ad'", "custom installer"),
    ] {
        with(TWO_CARDS, keys).refused(1, &[words]);
    }
    let bonded = |second: &str| with(&TWO_CARDS.replace(":02'", &format!(":02', {second}")), "bond = '802.3ad'");
    bonded("ip = '10.0.0.6'").refused(1, &["an `ip` on several cards"]);
    bonded("default_route = true").refused(1, &["no default route", "02:00:00:00:00:01"]);
}

#[test]
fn a_machine_adds_to_its_profiles_bond_or_drops_it() {
    let folder = Folder::lab_and(format!(
        "[profile.bonded]\ninstaller = 'disk-image'\nimage = 'debian'\naddressing = 'static'\n\
         bond = {{ mode = '802.3ad', lacp_rate = 'fast' }}\n\
         [machine.two]\nprofile = 'bonded'\n{TWO_CARDS}\nbond.miimon = 50\nvlans = {{ id = 7, address = '10.7.0.5/24' }}\n\
         [machine.one]\nprofile = 'bonded'\nmac = '02:00:00:00:00:03'\nbond = false\naddressing = 'dhcp'\n"
    ));
    let config = folder.load().unwrap();
    let bond = profile(&config, "two").networking.bond.as_ref().unwrap();
    assert_eq!((bond.mode, bond.lacp_rate, bond.miimon), ("802.3ad", Some("fast"), 50));
    assert_eq!(format!("{:?}", machine(&config, "two").static_addresses()), "[10.0.0.5, 10.7.0.5]");
    assert!(profile(&config, "one").networking.is_plain_dhcp());
}
