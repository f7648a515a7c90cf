//! Each mistake makes one error, with its line, its cause and its mend.

use super::Folder;

/// Each case is the last line of a table, the cause and the mend.
#[track_caller]
pub(super) fn assert_last_line_refused(head: &str, cases: &[(&str, &str, &str)]) {
    for (tail, cause, mend) in cases {
        let text = format!("{head}\n{tail}");
        let shown = Folder::lab_and(&text).refused(1, &[&format!("more.toml:{}:", text.lines().count())]);
        assert!(shown.lines().next().unwrap().contains(cause), "no {cause:?} in\n{shown}");
        assert!(shown.lines().last().unwrap().contains(mend), "no {mend:?} in\n{shown}");
    }
}

const MACHINE: &str = "[machine.m]\nmac = '52:54:00:00:00:02'";

#[test]
fn tables() {
    assert_last_line_refused(
        "",
        &[
            ("[machines.m]", "unknown table `machines`", "did you mean `machine`?"),
            ("[dhcp]", "unknown table `dhcp`", "`server`, `network`"),
            ("domain = 'x'", "outside any table", "[server]"),
            ("[[machine]]", "must be a table", "single brackets"),
            ("[machine]\nmac = 'x'", "has no name", "[machine.NAME]"),
            ("machine.my_node.mac = '525400000002'", "not a name that DNS allows", "hyphens"),
            ("[machine.m]", "has no `mac`", "mac = "),
            ("[network.n]", "neither `interface` nor `subnet`", "relay"),
            ("[image.i]", "has none of `iso`", "path or URL"),
            ("[profile.p]", "has no `installer`", "\"kickstart\""),
            ("profile.p.installer = 'custom'", "has no `image`", "[image.NAME]"),
            ("cluster.c.kind = 'kubeadm'", "has no `version`", "existing cluster"),
            ("cluster.c.kubeconfig = 'k'", "has no `kind`", "kubeadm"),
            ("machine.m = { mac = '525400000002', kernel_args = 'a' }", "has no `installer`", "`profile`"),
            ("[machine.FIRST]", "machine `first` is defined twice", "rename"),
            ("[image.i]\n[image.i]", "[image.i] is defined twice", "rename"),
        ],
    );
}

#[test]
fn syntax() {
    assert_last_line_refused(
        MACHINE,
        &[
            ("ip = 10.0.0.7", "not in quotes", "double quotes"),
            ("ip = “10.0.0.7”", "not valid TOML", "curly quotes"),
            ("ip =\u{a0}'10.0.0.7'", "not valid TOML", "no-break"),
            ("ip = \"10.0.0.7", "not valid TOML", "close every quote"),
            (r#"disk = "C:\disk""#, "escape", "single quotes"),
            ("mac = 'x'", "duplicate key", "remove one"),
        ],
    );
}

#[test]
fn server() {
    let long_socket = format!("socket = '/{}'", "s".repeat(107));
    assert_last_line_refused(
        "[server]",
        &[
            ("htp_port = 1", "unknown key `htp_port`", "did you mean `http_port`?"),
            ("http_port = 65536", "cannot be", "1 to 65535"),
            ("http_port = 0", "cannot be", "1 to 65535"),
            ("http_port = '80'", "must be a whole number", "without quotes"),
            ("metrics_listen = ':9888'", "not an IP address and a port", "127.0.0.1:9888"),
            ("metrics_listen = '127.0.0.1:0'", "not an IP address and a port", "127.0.0.1:9888"),
            ("metrics_listen = '127.0.0.1:8888'", "is the boot port", "another port"),
            ("domain = 'a_b'", "not a domain", "lab.example.com"),
            ("socket = ''", "is empty", "give it a value"),
            ("socket = '~ops/s'", "only `~/`", "full path"),
            (&long_socket, "108 bytes", "at most 107"),
            ("state_dir = '/x'", "`state_dir` is set twice", "remove one"),
        ],
    );
}

#[test]
fn networks() {
    assert_last_line_refused(
        "[network.n]\nsubnet = '10.1.0.0/24'",
        &[
            ("range = '10.1.0.9-10.1.0.2'", "ends before it begins", "10.1.0.2-10.1.0.9"),
            ("range = '10.1.0.9-10.1.1.2'", "outside the subnet", "10.1.0.1 and 10.1.0.254"),
            ("range = '10.1.0.9-20'", "not a range", "in full"),
            ("gateway = '10.2.0.1'", "outside the subnet", "10.1.0.1 and"),
            ("gateway = '10.1.0.255'", "broadcast", "10.1.0.254"),
            ("dns = ['1.1.1.1', 'one']", "not an IPv4 address", "four numbers"),
            ("lease_time = '9s'", "too short", "at least 10s"),
            ("lease_time = 3600", "must be a duration", "unit"),
            ("services = ['dns', 'ftp']", "unknown services", "did you mean `tftp`?"),
            ("tftp_block_size = 511", "cannot be 511", "512 to 65464"),
            ("mirror = 'https://a.example'", "cannot fetch by HTTPS", "write it as"),
            ("mirror = 'http://me:secret@a.example'", "takes no login", "write it as"),
            ("mirror = 'http://127.0.0.1:8080'", "could not reach it", "write it as"),
            ("mirror = 'a.example'", "not the URL of a web server", "write it as"),
            ("dhcp_options.mtu = 100", "cannot be 100", "576 to"),
            ("dhcp_options.ntp = 'pool.ntp.org'", "not an IPv4 address", "four numbers"),
            ("dhcp_options.routes = { to = '10.8.0.0/16' }", "needs `to` and `via`", "write it as"),
            ("dhcp_options.routes = { to = '10.8.0.0/16', via = '10.2.0.1' }", "outside the subnet", "10.1.0.1 and"),
            ("dhcp_options.raw = { code = 67, text = 'a' }", "muster's own", "remove it"),
            ("dhcp_options.raw = { code = 252, hex = '0a:1' }", "not a string of bytes", "two hexadecimal"),
            ("dhcp_options.raw = { code = 252, hex = '0a', text = 'a' }", "and one value", "give one of"),
            ("dhcp_options = { mtu = 9000, raw = { code = 26, hex = '2328' } }", "set twice", "remove one"),
            (&format!("dhcp_options.raw = {{ code = 252, text = '{}' }}", "a".repeat(256)), "256 bytes", "at most 255"),
            ("probe = 'no'", "true or false", "without quotes"),
            ("interface = 'eth0:1'", "name of an interface", "ip link"),
            ("dhcp = 'sever'", "unknown dhcp", "did you mean `server`?"),
        ],
    );
    assert_last_line_refused(
        "[network.n]",
        &[
            ("interfce = 'eth2'", "unknown key", "`interface`"),
            ("subnet = '10.1.0.0'", "not an IPv4 subnet", "/24"),
            ("subnet = '10.0.0.0/16'", "overlaps the subnet of network `lab`", "of its own"),
            ("interface = 'eth2'\nrange = '10.0.0.5-10.0.0.9'", "range overlaps", "of its own"),
            ("interface = 'eth1'", "both on eth1", "own `subnet`"),
        ],
    );
}

#[test]
fn loaders() {
    assert_last_line_refused(
        "[profile.p]\ninstaller = 'custom'\nimage = 'rescue'",
        &[
            ("loader = 'grub2'", "unknown loader", "did you mean `grub`?"),
            ("disk_boot = 'nooffer'", "unknown disk_boot", "`no-offer`"),
            ("exit_code = 256", "cannot be 256", "0 to 255"),
            ("offer_delay = '1m'", "would not wait", "at most \"10s\""),
            ("shim = 'tftp://h/shim'", "tftp", "https://"),
        ],
    );
}

#[test]
fn images_and_clusters() {
    assert_last_line_refused(
        "[image.i]",
        &[
            ("iso = 'a.iso'\ntree = 't'", "`tree` does not go with `iso`", "keep either"),
            ("stream = 's'\nrootfs = 'r'", "`rootfs` does not go with `stream`", "keep either"),
            ("iso = 'a.iso'\ndistribution = 'roky'", "unknown distribution", "rocky"),
            ("disk_image = 'ftp://h/a'", "ftp", "https://"),
            ("disk_image = 'http://'", "not a valid URL", "https://"),
            ("disk_image = 'a'\nsha256 = 'abc'", "not a SHA-256", "sha256sum"),
            ("disk_image = 'a'\nkernel = 'k'", "does not go with", "keep either"),
            ("kernel = 'k'\nversion = 1.30", "must be text", "quotes"),
            (&format!("kernel = 'k'\nsha256 = '{}'", "0".repeat(64)), "only for a `disk_image`", "remove"),
        ],
    );
    assert_last_line_refused(
        "[cluster.c]",
        &[
            ("kind = 'openshfit'", "unknown kind", "`openshift`"),
            (
                "kind = 'kubeadm'\nkubeconfig = 'k'\napi_vip = '10.0.0.2'",
                "only for a cluster that muster makes",
                "existing",
            ),
            ("kind = 'kubeadm'\nkubeconfig = 'k'\nssh_host = 'cp1'", "or by `ssh_host`", "keep one"),
            ("kind = 'kubeadm'\nkubeconfig = 'k'\nssh_user = 'ops'", "only for a cluster with `ssh_host`", "remove"),
            ("kind = 'kubeadm'\nssh_host = 'ops@cp1'", "not a host", "`ssh_user`"),
            ("kind = 'kubeadm'\nssh_host = 'cp1'\nssh_host_key = 'ssh-rsa AAAA'", "not a valid SSH public key", ".pub"),
            ("kind = 'kubeadm'\nssh_host = 'cp1'\napi_endpoint = 'http://cp1'", "not a host", "6443"),
            ("kind = 'kubeadm'\nssh_host = 'cp1'\napi_endpoint = 'localhost'", "the node itself", "node_local_proxy"),
            ("kind = 'kubeadm'\nkubeconfig = 'k'\nnetwork = 'lap'", "unknown network", "did you mean `lab`?"),
        ],
    );
}

#[test]
fn profile_keys() {
    assert_last_line_refused(
        &format!("{MACHINE}\nprofile = 'node'"),
        &[
            ("installer = 'kickstart'", "needs an image with `iso`", "the installer `disk-image`"),
            ("installer = 'custom'", "needs an image with `kernel`", "another image"),
            ("image = 'rescue'", "needs an image with `disk_image`", "`custom`"),
            ("image = 'debain'", "unknown image", "did you mean `debian`?"),
            ("lvm = true", "\"disk-image\" cannot honour `lvm`", "remove `lvm`"),
            ("ssh_key = 'a'", "unknown key", "did you mean `ssh_keys`?"),
            ("ssh_keys = 'absent.pub'", "cannot read the key file", ".pub"),
            ("ssh_keys = 'ssh-ed25519 AAAAC3'", "not a valid SSH public key", "whole line"),
            (&format!("ssh_keys = 'no-pty {}'", super::KEY), "has options", "key alone"),
            ("kernel_args = 'a=${mac}'", "iPXE would expand", "value itself"),
            ("kernel_args = ['a', 'b || c']", "end iPXE's command", "remove it"),
            ("kernel_args = 'a #b'", "comment", "remove it"),
            (r"kernel_args = 'a\'", "backslash", "remove"),
            (r#"kernel_args = "a\u0007""#, "control character", "remove"),
            ("kernel_args = 'muster.status=x'", "sets itself", "remove it"),
            ("disk = 'sda'", "not the path of a device", "/dev/sda"),
            ("disk = {}", "says nothing", "`serial`"),
            ("disk = { size = '480G' }", "not a size", "480GB"),
            ("disk = { size = '2TB-1TB' }", "ends before", "smaller size first"),
            ("disk = { serial = 'a', pick = 'smallest' }", "name one", "remove `pick`"),
            ("wipe_disks = [{ model = 'a', pick = 'largest' }]", "takes no `pick`", "each disk"),
            ("disk = { modle = 'a' }", "unknown key `modle`", "`model`"),
            ("http_order_after = true", "cannot be true", "false for never"),
            ("timeouts = { boot = '2y' }", "too long", "a year"),
            ("timeouts = { instal = '2h' }", "unknown key", "did you mean `install`?"),
        ],
    );
}

#[test]
fn machines() {
    assert_last_line_refused(
        MACHINE,
        &[
            ("ip = '10.0.0.101'", "duplicate address", "another address"),
            ("ip = '10.0.0.1'", "is the gateway", "another address"),
            ("ip = '10.9.0.1'", "outside the subnet", "10.0.0.254"),
            ("ip = '10.0.0.010'", "not an IPv4 address", "leading zeros"),
            ("ip = '224.0.0.1'", "no host can have", "unicast"),
            ("profile = 'nod'", "unknown profile", "did you mean `node`?"),
            ("profile = 'node'\ncluster = 'staging'", "unknown cluster", "[cluster.staging], or use `prod`"),
            ("role = 'worker'", "needs a `cluster`", "name the cluster"),
            ("cluster = 'prod'\nrole = 'control-plane'", "only workers", "`kubeconfig`"),
            ("labels = { rack = 'r1' }", "needs a `cluster`", "name the cluster"),
            ("cluster = 'prod'\nlabels = { a.b = 'c' }", "makes a table", "quotes"),
            ("cluster = 'prod'\nlabels = { a = 'b c' }", "takes no value", "63"),
            ("cluster = 'prod'\ntaints = ['a=b']", "not a taint", "NoSchedule"),
            ("power = 'on'", "needs a `bmc`", "what switches"),
        ],
    );
    let claim = |last| format!("{{ mac = '52540000000{last}', default_route = true }}");
    assert_last_line_refused(
        "[machine.m]",
        &[
            ("mac = '52:54:00'", "not a MAC address", "twelve"),
            ("mac = '01:00:5e:00:00:01'", "no network card", "unicast"),
            ("mac = '5254.00AB.0001'", "duplicate MAC address 52:54:00:ab:00:01", "own MAC"),
            ("mac_address = 'x'", "unknown key", "did you mean `mac`?"),
            ("nic = []", "unknown key", "did you mean `nics`?"),
            ("nics = []", "is empty", "at least one"),
            ("nics = [{ ip = '10.0.0.7' }]", "has no `mac`", "mac = "),
            ("nics = [{ mac = '525400000002', network = 'lab', ip = '10.1.0.7' }]", "outside the subnet", "10.0.0.1"),
            ("nics = [{ mac = '525400000002' }]\nip = '10.0.0.7'", "has both", "into the list"),
            (&format!("nics = [{}, {}]", claim(2), claim(3)), "two cards claim", "one card"),
        ],
    );
}

#[test]
fn a_conflict_names_both_files() {
    for text in ["[machine.m]\nmac = '525400ab0001'", &format!("{MACHINE}\nip = '10.0.0.101'"), "[profile.Node]"] {
        Folder::lab_and(text).refused(1, &["more.toml:", "muster.toml:"]);
    }
}

#[test]
fn every_mistake_shows_at_once() {
    let folder = Folder::lab_and("[machine.m]\nmac = 'x'\nip = 'y'\nprofile = 'z'\ndisk = 1\ncolour = 'red'");
    folder.write("conf.d/syntax.toml", "[image.a]\nkernel = k\ninitrd = i\n[image.b]\nkernel = 1");
    let more = ["more.toml:2:", "more.toml:3:", "more.toml:4:", "more.toml:5:", "more.toml:6:"];
    folder.refused(8, &[&more[..], &["syntax.toml:2:", "syntax.toml:3:", "syntax.toml:5:"]].concat());
}

#[test]
fn a_broken_profile_is_not_unknown_to_its_machines() {
    for profile in [
        "[profile.p]\ninstaller = 'custom'\nimage = 'absent'",
        "[profile.p]\ninstaller = 'custom'\nimgae = 'rescue'",
        "[profile.p]\ninstaller = custom\nimage = 'rescue'",
        "[profile.p]\nkernel_args = ['a',\ninstaller = 'custom'",
        "[profile.p]\nkernel_args = '''a",
        "[profile.p]\ninstaller = 'custom'\n[profile.p.timeouts]\nboot = 5m",
        "[profile.p\ninstaller = 'custom'",
        "profile.p]\ninstaller = 'custom'",
        "[profile p]\ninstaller = 'custom'",
        "[profile]\np = { installer = custom }",
        "[profiles.p]\ninstaller = 'custom'",
        "[image.i]\nisoo = 'a'\n[profile.p]\ninstaller = 'custom'\nimage = 'i'",
    ] {
        Folder::lab_and(format!("{profile}\n{MACHINE}\nprofile = 'p'\ncluster = 'prod'\nprotected = true"))
            .refused(1, &[]);
    }
}

#[test]
fn a_broken_network_may_hold_any_reservation() {
    Folder::lab_and(format!("[network.n]\nsubnet = '10.1.0.0/33'\n{MACHINE}\nip = '10.1.0.7'")).refused(1, &[]);
}

#[test]
fn colour_is_optional() {
    let problems = Folder::lab_and("[machine.m]\nmac = \"\\u001b[2J\"").load().unwrap_err();
    assert!(problems.render(true).contains('\x1b'));
    assert!(!problems.render(false).contains('\x1b'));
}

#[test]
fn no_damage_to_a_file_goes_unexplained() {
    let folder = Folder::with_main("");
    for at in 0..super::LAB.len() {
        let (head, tail) = super::LAB.split_at(at);
        for text in [head.to_owned(), format!("{head}{}", &tail[1..]), format!("{head}é{tail}")] {
            if let Err(problems) = folder.write("muster.toml", &text).load() {
                assert!(problems.to_string().contains("muster.toml:"), "{text}");
            }
        }
    }
}
