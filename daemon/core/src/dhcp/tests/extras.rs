use super::*;

fn extras(options: &[(u8, &[u8])]) -> Extras {
    Extras { routes: None, options: options.iter().map(|(code, data)| (*code, data.to_vec())).collect() }
}

fn offer(bench: &mut Bench) -> Seen {
    bench.ask(Packet::new(DISCOVER, mac(1)))
}

#[test]
fn a_machines_option_replaces_its_networks_and_that_replaces_musters() {
    let mut bench = Bench::new();
    bench.edit(|plan| {
        plan.scopes[0].extras = extras(&[(26, &[5, 220]), (42, &[10, 0, 1, 9]), (15, b"other")]);
        plan.hosts.insert(mac(1), Host { extras: extras(&[(26, &[35, 40]), (3, &[10, 0, 1, 7])]), ..host(None) });
    });
    let offer = offer(&mut bench);
    let all_of =
        |code| offer.options().into_iter().filter(|(it, _)| *it == code).map(|(_, data)| data).collect::<Vec<_>>();
    assert_eq!([26, 42, 15, 3].map(all_of), [[&[35, 40][..]], [&[10, 0, 1, 9]], [b"other"], [&[10, 0, 1, 7]]]);
}

#[test]
fn routes_repeat_the_gateway_and_leave_out_those_of_another_subnet() {
    let route = |to: &str, via| Route { to: to.parse().unwrap(), via };
    let mut bench = Bench::new();
    let routes = vec![route("10.16.0.0/12", ip(2)), route("172.16.0.0/16", RELAY)];
    bench.edit(|plan| plan.scopes[0].extras.routes = Some(routes));
    assert_eq!(offer(&mut bench).option(121).unwrap(), [12, 10, 16, 10, 0, 1, 2, 0, 10, 0, 1, 254]);
    bench.edit(|plan| drop(plan.hosts.insert(mac(1), Host { default_route: false, ..host(None) })));
    assert_eq!(offer(&mut bench).option(121).unwrap(), [12, 10, 16, 10, 0, 1, 2]);

    bench
        .declare(mac(1), None)
        .edit(|plan| plan.scopes[0].extras.routes = Some(vec![route("1.1.1.1/32", ip(2)); MOST_ROUTES]));
    let roomy = Packet::new(DISCOVER, mac(1)).option(57, &1500_u16.to_be_bytes());
    assert_eq!(bench.ask(roomy).option(121).unwrap().len(), 9 * MOST_ROUTES + 5);
}

#[test]
fn muster_is_the_resolver_unless_others_are_named_or_it_serves_no_dns() {
    let mut bench = Bench::new();
    assert_eq!(offer(bench.edit(|plan| plan.scopes[0].dns = None)).option(6), Some(&US.octets()[..]));
    assert_eq!(offer(bench.edit(|plan| plan.scopes[0].services.dns = false)).option(6), None);
}

#[test]
fn a_tftp_servers_name_ends_in_a_nul_for_a_rom_only() {
    let mut bench = Bench::new();
    bench.edit(|plan| plan.scopes[0].extras = extras(&[(66, b"tftp")]));
    assert_eq!(bench.ask(firmware(7)).option(66), Some(&b"tftp\0"[..]));
    assert_eq!(offer(&mut bench).option(66), Some(&b"tftp"[..]));
}
