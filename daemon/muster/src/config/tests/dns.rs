use super::Folder;
use crate::config::Forwarders;

const DOMAIN: &str = "[server]\ndomain = 'lab.example'\n";

fn with_records(records: &str) -> Folder {
    Folder::lab_and(format!("{DOMAIN}[dns.records]\n{records}"))
}

fn names(folder: &Folder) -> Vec<String> {
    let mut names: Vec<_> = folder.load().unwrap().dns.records.keys().map(|name| name.to_ascii()).collect();
    names.sort();
    names
}

#[test]
fn the_defaults_need_no_table() {
    let dns = Folder::lab_and(DOMAIN).load().unwrap().dns;
    assert_eq!(dns.zone.unwrap().name_server.to_ascii(), "muster.lab.example.");
    assert_eq!((dns.ttl, dns.forwarders), (60, Forwarders::File("/etc/resolv.conf".into())));
}

#[test]
fn names_are_relative_unless_they_end_in_a_dot_or_the_domain() {
    let folder = with_records("'@' = '10.0.0.2'\n'*.Apps' = '10.0.0.2'\n'a.lab.example' = '10.0.0.2'");
    folder.write("conf.d/other.toml", "[dns.records]\n'quay.example.' = ['10.0.0.2', '2001:db8::2']");
    assert_eq!(names(&folder), ["*.apps.lab.example.", "a.lab.example.", "lab.example.", "quay.example."]);
    assert_eq!(names(&Folder::lab_and("[dns.records]\n'quay.example' = '10.0.0.2'")), ["quay.example."]);
}

#[test]
fn forwarders_may_have_ports_or_be_none() {
    let read = |list: &str| Folder::lab_and(format!("[dns]\nforwarders = {list}")).load().unwrap().dns.forwarders;
    let listed = ["192.0.2.1:53", "192.0.2.2:5353", "[2001:db8::1]:53"].map(|text| text.parse().unwrap());
    assert_eq!(read("['192.0.2.1', '192.0.2.2:5353', '2001:db8::1']"), Forwarders::Listed(listed.into()));
    assert_eq!(read("[]"), Forwarders::None);
}

#[test]
fn each_wrong_record_is_one_error_with_its_mend() {
    let long = format!("'{}' = '10.0.0.2'", vec!["a".repeat(61); 4].join("."));
    for (record, cause, mend) in [
        ("www = 'first'", "is not an address", "{ cname = \"first\" }"),
        ("www = '10.0.0.256'", "not an IPv4 address", "four numbers"),
        ("www = '10.0.0.2:80'", "not an IPv6 address", "no port"),
        ("www = []", "has no record", "give it an address"),
        ("api.prod = '10.0.0.2'", "unknown record type `prod`", "\"api.prod\""),
        ("www = { cnam = 'first' }", "unknown key `cnam`", "did you mean `cname`?"),
        ("'a.*' = '10.0.0.2'", "not a name that DNS allows", "only the first part"),
        (&long, "too long", "253"),
        ("www = { cname = '10.0.0.2' }", "not the name of a host", "give one name"),
        ("www = { cname = 'first', txt = 'x' }", "no other record", "keep either"),
        ("www = { cname = 'www' }", "leads back to itself", "point it at"),
        ("'@' = { cname = 'first' }", "domain itself", "an address"),
        ("muster = { cname = 'first' }", "name server", "`name_server`"),
        ("First = '10.0.0.2'", "is a machine", "another name"),
        ("'_x._tcp' = { srv = { target = 'first' } }", "needs `target` and `port`", "port = 389"),
    ] {
        with_records(record).refused(1, &[cause, mend, "more.toml:4"]);
    }
    with_records("www = '10.0.0.2'\n'WWW.lab.example.' = '10.0.0.3'").refused(1, &["set twice", "first set here"]);
}

#[test]
fn all_mistakes_show_at_once_even_beside_a_wrong_domain() {
    let text = "[server]\ndomain = 'a b'\n[dns]\nttl = 5\nforwarder = []\n[dns.records]\n'@' = '10.0.0.2'\nb = 'c'";
    Folder::lab_and(text).refused(4, &["not a domain", "must be a duration", "did you mean `forwarders`?", "cname"]);
}

#[test]
fn settings_that_contradict_the_rest_are_refused() {
    for (text, cause) in [
        ("[dns]\nname_server = 'ns'", "no domain to serve"),
        ("[dns]\nforwarders = ['dns.example']", "not the address of a resolver"),
        ("[dns]\nforwarders = []\nresolv_conf = 'x'", "in two ways"),
        ("[dns.records]\n'@' = '10.0.0.2'", "there is none"),
        (&format!("{DOMAIN}[dns]\nname_server = 'first'"), "machine `first` has the name"),
    ] {
        Folder::lab_and(text).refused(1, &[cause]);
    }
    Folder::lab_and("[dns]\nttl = '1m'").write("conf.d/z.toml", "[dns]\nttl = '2m'").refused(1, &["set twice"]);
}
