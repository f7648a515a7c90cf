//! The readers, on files as people and programs write them.

use jiff::Timestamp;

use super::{Import, SourceFormat, findings::Findings, lease_files, machines};

const CLEAN: &str = "name,mac,ip,profile\nnode1,52:54:00:0a:00:01,10.0.0.11,web\nnode2,52:54:00:0a:00:02,,\n";

/// The declarations and the notes, or else the refusal.
fn read_as(import: Import) -> Result<(String, String), String> {
    let mut findings = Findings::default();
    let (_, entries) = machines::read(&import, &mut findings);
    let notes = findings.conclude().map_err(|faults| faults.to_string())?;
    Ok((entries.iter().map(|entry| entry.to_toml(None, import.bmc.as_deref())).collect(), notes.join("\n")))
}

fn read(text: &str) -> Result<(String, String), String> {
    read_as(Import { text: text.to_owned(), ..Import::default() })
}

fn declarations(text: &str) -> String {
    read(text).unwrap_or_else(|refusal| panic!("{text:?}: {refusal}")).0
}

fn assert_refused(cases: &[(&str, &str)]) {
    for (text, cause) in cases {
        let refusal = read(text).expect_err(text);
        assert!(refusal.contains(cause), "{text:?}: {refusal}");
    }
}

#[test]
fn a_sheet_reads_the_same_however_it_was_saved() {
    let clean = "[machine.node1]\nip = \"10.0.0.11\"\nmac = \"52:54:00:0a:00:01\"\nprofile = \"web\"\n\
                 [machine.node2]\nmac = \"52:54:00:0a:00:02\"\n";
    for text in [
        CLEAN.to_owned(),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " , "),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n,,,\n"),
        CLEAN.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).collect(),
        CLEAN.lines().map(|line| format!(",{line},\n")).collect(),
        format!("sep=;\nLab inventory, second floor;;\n\nGroup {{ blue }}\n{}", CLEAN.replace(',', ";")),
        format!("{CLEAN}# end\nname,mac,ip,profile\n"),
        CLEAN.replace("name,mac,ip,profile", "Host Name,MAC Address,IP-Address,PROFILE"),
        CLEAN.replace("name,mac,ip", "FQDN,NIC1 MAC (PXE),IPv4").replace("node1", "NODE1.lab.example."),
        CLEAN.replace("52:54:00:0a:00:01", "52-54-00-0A-00-01").replace("52:54:00:0a:00:02", "5254.000a.0002"),
        CLEAN.replace("52:54:00:0a:00:01", "'5254000a0001").replace("52:54:00:0a:00:02", "=\"52 54 00 0a 00 02\""),
        CLEAN.replace("10.0.0.11", "10.0.0.11/24\u{a0}").replace(",,", ",DHCP,n/a"),
        "Name,iLO MAC,iLO IP,Hostname,IP,MAC,Notes,Profile\n\
         Big one,52:54:00:ff:00:01,10.9.0.1,node1,10.0.0.11,52:54:00:0a:00:01,\"two\nlines, even\",web\n\
         Small,52:54:00:ff:00:02,10.9.0.2,node2,,52:54:00:0a:00:02"
            .to_owned(),
    ] {
        assert_eq!(declarations(&text), clean, "{text:?}");
    }
}

#[test]
fn a_sheet_has_cards_clusters_and_bmcs() {
    let text = "name,mac,ip,mac 2,ip 2,cluster,role,iLO IP,rack\n\
                a,52:54:00:00:00:01,,52:54:00:00:00:02,10.0.1.2,prod,Master,10.9.0.1,r1\n\
                b,\"52:54:00:00:00:03, 52:54:00:00:00:04\",10.0.0.3,,,,storage,,\n";
    let (toml, notes) = read_as(Import { text: text.into(), bmc: Some("ilo".into()), ..Import::default() }).unwrap();
    let expected = toml::toml! {
        [machine.a]
        nics = [{ mac = "52:54:00:00:00:01" }, { mac = "52:54:00:00:00:02", ip = "10.0.1.2" }]
        cluster = "prod"
        role = "control-plane"
        bmc = { "use" = "ilo", address = "10.9.0.1" }
        [machine.b]
        nics = [{ mac = "52:54:00:00:00:03", ip = "10.0.0.3" }, { mac = "52:54:00:00:00:04" }]
    };
    assert_eq!(toml.parse::<toml::Table>().unwrap(), expected);
    assert!(notes.contains("not read: rack") && notes.contains("only beside a cluster"), "{notes}");
}

#[test]
fn nothing_is_left_out_without_a_word() {
    for (text, has, told) in [
        (
            "asset,name,mac\n#1,a,52540000000a\n# r1,b,52540000000b",
            "[machine.a]\nmac = \"52:54:00:00:00:0a\"\n",
            "row 3: left out",
        ),
        (
            "name,eth0 mac,eth1 ip\na,52540000000a,10.0.0.1",
            "[machine.a]\nmac = \"52:54:00:00:00:0a\"\n",
            "not read: eth1 ip",
        ),
        (
            "VM,Host,MAC\na,pve1,52540000000a\nvm,host,mac",
            "[machine.a]\nmac = \"52:54:00:00:00:0a\"\n",
            "those of \"VM\"",
        ),
        ("name,mac,\na,52540000000a,10.0.0.1", "[machine.a]\nmac = \"52:54:00:00:00:0a\"\n", "without a heading"),
        ("group { deny booting; host a { hardware ethernet 52:54:0:0:0:a; } }", "", "dhcpd refuses"),
        ("host a { dynamic; hardware ethernet 52:54:0:0:0:a; }\nhost a { dynamic; deleted; }", "", ""),
    ] {
        let (toml, notes) = read(text).unwrap();
        assert!(toml == has && notes.contains(told), "{text:?}: {toml} {notes}");
    }
    let (toml, notes) = read("dhcp-host=52:54:0:0:0:a,a,10.0.0.1\ndhcp-host=52:54:0:0:0:b,a,10.0.0.1").unwrap();
    assert!(toml.matches("10.0.0.1").count() == 1 && notes.contains("line 2: taken as another card"), "{toml} {notes}");
}

#[test]
fn what_a_sheet_leaves_in_doubt_is_refused_with_its_row() {
    assert_refused(&[
        ("node1,52:54:00:0a:00:01\n", "no row names the columns"),
        (
            "title\n\nname,mac,notes\na,52:54:00:0a:00:01,\"x\ny\"\n\nb,5.254E+11,\n",
            "row 6: \"5.254E+11\" is not a MAC; if a",
        ),
        ("name,mac\na,\n", "row 2: \"a\" has no MAC"),
        ("name,mac\n,52:54:00:0a:00:01\n", "row 2: it has no name"),
        ("name,mac\nmy_node,52:54:00:0a:00:01\n", "row 2: \"my_node\" is not a name"),
        ("name,mac\n10.0.0.1,52:54:00:0a:00:01\n", "row 2: 10.0.0.1 is an address"),
        ("name,mac\na,ff:ff:ff:ff:ff:ff\n", "row 2: no network card"),
        ("name,mac,ip\na,52:54:00:0a:00:01,010.0.0.1\n", "row 2: \"010.0.0.1\" is not an IPv4"),
        ("name,mac\na,52:54:00:0a:00:01,10.0.0.1\n", "row 2: it has more cells"),
        ("name,mac,mac2,ip2\na,52:54:00:0a:00:01,,10.0.0.1\n", "row 2: the address 10.0.0.1 has no MAC"),
        ("name,mac,PXE MAC\n", "row 1: the columns \"mac\" and \"PXE MAC\" mean the same"),
        ("name,mac,installed\na,52:54:00:0a:00:01,2024-03-01\n", "row 2: \"2024-03-01\" is neither yes nor no"),
        ("a,52:54:00:0a:00:01\nname,mac\n", "row 1: this machine stands above the header"),
        (
            "name,mac,size\na,52:54:00:0a:00:01,\"19 inch\nb,52:54:00:0a:00:02,2U\n",
            "row 2: a cell here holds further rows",
        ),
        ("rack,name,mac\nr1;a;52:54:00:0a:00:01\n", "row 2: it has no name"),
        ("name,mac\n\u{1b}[2J,52:54:00:0a:00:01\n", "\\u{1b}[2J"),
    ]);
}

#[test]
fn dnsmasq_and_dhcpd_give_what_the_sheet_gives() {
    let sheet = declarations(
        "name,mac,ip,mac2,ip2\nnode1,52:54:00:0a:00:01,10.0.0.11,52:54:00:0a:00:03,10.0.1.11\nhost-5254000a0002,52:54:00:0a:00:02",
    );
    let dnsmasq = "domain=lab\n#dhcp-host=52:54:00:0a:00:09,old\nconf-dir=/etc/dnsmasq.d\n\
        dhcp-host=net:x86_64,52:54:0:A:0:1,node1.lab,10.0.0.11,[fd00::1],12h # web\n\
        dhcp-host = 01-52:54:00:0a:00:02, id:*, infinite\n\
        dhcp-host=52:54:00:0a:00:08,ignore\n\
        dhcp-host=node1.lab,10.0.1.11,52-54-00-0a-00-03\n";
    let dhcpd = "option domain-name \"a { #\"; # host no {\ninclude \"more.conf\";\n\
        subnet 10.0.0.0 netmask 255.255.255.0 { range 10.0.0.100 10.0.0.199; group {\n\
          host generic1 { hardware ethernet 52:54:0:A:0:1; fixed-address 10.0.0.11; option host-name \"Node1\";\n\
            if exists user-class and option user-class = \"iPXE\" { filename \"a\"; } else { filename \"b\"; } } } }\n\
        HOST host-5254000a0002\n{\n\tHardware Ethernet 52:54:00:0a:00:02 ;\n}\n\
        host banned { hardware ethernet 52:54:00:0a:00:08; deny booting; }\n\
        host \"node1\" { fixed-address 10.0.1.11; hardware ethernet 52:54:00:0a:00:03; };";
    for (text, told) in [
        (dnsmasq, ["line 3: the files", "line 6: left out", "line 7: taken as"]),
        (dhcpd, ["line 2: the incl", "line 10: left out", "line 11: taken as"]),
    ] {
        let (toml, notes) = read(text).unwrap();
        assert_eq!(toml, sheet);
        assert!(told.iter().all(|part| notes.contains(part)), "{notes}");
    }
    let hosts_file =
        Import { text: "52:54:00:0a:00:02\n".into(), format: Some(SourceFormat::Dnsmasq), ..Import::default() };
    assert!(sheet.ends_with(&read_as(hosts_file).unwrap().0));
}

#[test]
fn no_host_is_left_out_unseen_behind_other_notes() {
    let ignored: String = (0..200).map(|number| format!("dhcp-host=52:54:00:0b:00:{number:02x},ignore\n")).collect();
    let (_, notes) = read(&format!("{ignored}dhcp-host=52:54:00:0a:00:01,node1")).unwrap();
    assert_eq!(notes.matches(": left out").count(), 200);
}

#[test]
fn a_host_that_cannot_be_carried_over_is_refused_with_its_line() {
    assert_refused(&[
        ("\ndhcp-host=bert,10.0.0.5", "line 2: it has no MAC"),
        ("dhcp-host=52:54:00:*:*:*,set:red", "line 1: 52:54:00:*:*:* fits many"),
        ("dhcp-host=52:54:00:0a:00,a", "line 1: \"52:54:00:0a:00\" is not a MAC"),
        ("dhcp-host=52:54:00:0a:00:01,a,10.0.0.256", "is not an IPv4"),
        ("dhcp-host=52:54:0:0:0:a,a\ndhcp-hosts=52:54:0:0:0:b,b", "line 2: dnsmasq has no key"),
        (
            "dhcp-host=52:54:0:0:0:a,a,10.0.0.1\ndhcp-host=52:54:0:0:0:a,a,10.0.1.1",
            "line 2: 52:54:00:00:00:0a has another address",
        ),
        ("dhcp-host=52:54:00:0a:00:01,a,b", "both read as its name"),
        ("dhcp-range=10.0.0.1,10.0.0.9\n52:54:00:0a:00:01,a", "line 2: this looks like a host"),
        ("host a {\n fixed-address 10.0.0.1; }", "line 1: host a has no `hardware ethernet`"),
        ("host a { hardware ethernet 52:54:00:0a:00:01\n fixed-address 10.0.0.1; }", "is a `;` missing"),
        (
            "host a { hardware ethernet 52:54:00:0a:00:01; filename \"x\"\n fixed-address 10.0.0.1; }",
            "is a `;` missing",
        ),
        ("authoritative\nhost a {\nhardware ethernet 52:54:00:0a:00:01; }", "line 3: this stands in no `host"),
        ("host a { hardware ethernet 52:54:00:0a:00:01; fixed-address a.lab; }", "is not an IPv4"),
        ("host a { hardware ethernet 52:54:00:0a:00:01; fixed-address 10.0.0.1, 10.0.1.1; }", "two MACs, addresses"),
        ("\nhost a {\n hardware ethernet 52:54:00:0a:00:01;", "line 2: this `{` is never closed"),
        (&"group {\n".repeat(100_000), "nested too deeply"),
    ]);
}

fn leases(text: &str) -> Result<Vec<String>, String> {
    let mut findings = Findings::default();
    let read = lease_files::read(text, "2026-01-01T00:00:00Z".parse::<Timestamp>().unwrap(), &mut findings);
    findings.conclude().map_err(|faults| faults.to_string())?;
    Ok(read.iter().map(|it| format!("{} {} {:?} {}", it.address, it.mac, it.hostname, it.expires)).collect())
}

#[test]
fn of_each_address_the_last_lease_counts() {
    let expected = [
        "10.0.0.1 52:54:00:00:00:01 Some(\"a\") 2026-01-02T03:04:05Z",
        "10.0.0.2 52:54:00:00:00:02 None 2100-01-01T00:00:00Z",
    ];
    let dnsmasq = "0 52:54:00:00:00:02 10.0.0.2 * *\n1767323045 52:54:00:00:00:01 10.0.0.1 a 01:52:54:00:00:00:01\n\
                   1767323045 20- 10.0.0.3 ib ff:00\nduid 00:01\n1767323045 7 fd00::1 a 00:01\n";
    let lease = |host: u8, card: u8, rest: &str| {
        format!("lease 10.0.0.{host} {{\n hardware ethernet 52:54:00:00:00:0{card};\n {rest} }}\n")
    };
    let dhcpd = [
        "# The format\nauthoring-byte-order little-endian;\nserver-duid \"\\000\\\"{\";\n".to_owned(),
        lease(1, 9, "ends never;"),
        lease(
            1,
            1,
            "ends 5 2026/01/02 03:04:05; binding state active; next binding state free; client-hostname \"a\";",
        ),
        lease(2, 2, "ends never; uid \"\\001}\"; on expiry { set x = 1; }"),
        lease(3, 3, "ends never;"),
        lease(3, 3, "ends epoch 1767323045; # Fri\n binding state abandoned;"),
        lease(4, 4, "ends epoch 1767323045; binding state free;"),
    ];
    assert_eq!(leases(dnsmasq).unwrap(), expected);
    assert_eq!(leases(&dhcpd.concat()).unwrap(), expected);
    for (text, cause) in [
        ("3600 52:54:00:00:00:01 10.0.0.1 a *", "line 1: \"3600\" is not the time"),
        ("0 52:54:00:00:00:01 10.0", "five words"),
        (
            "0 52:54:00:00:00:01 10.0.0.1 a *\nduid 00\n0 52:54:00:00:00:02 10.0.0.1 b *",
            "line 3: 10.0.0.1 is leased to another",
        ),
        (&lease(1, 1, "ends 5 2026/13/02 03:04:05;"), "no `ends`"),
        ("subnet 10.0.0.0 netmask 255.0.0.0 { }", "this is a configuration"),
        (CLEAN, "lacks its `;`"),
    ] {
        assert!(leases(text).is_err_and(|refusal| refusal.contains(cause)), "{text}: {:?}", leases(text));
    }
}
