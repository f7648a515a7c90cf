//! The profile's keys, applied to a real Debian and read back by the programs that they are for.

use std::fs;

use anyhow::Result;
use muster_lab::{Toolbox, skip_unless_enabled};

use crate::desk::{Desk, HOSTILE, KEY};

const DISK_IMAGE: &str = "disk_image = 'os.raw'";
const PREPARE: &str = r#"
mount -t proc proc /proc
mkdir -p /srv/repository /tmp/deb/DEBIAN /boot/grub /boot/loader/entries
rm -f /etc/apt/sources.list
cd /srv/repository
printf 'Package: sample\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n' >/tmp/deb/DEBIAN/control
dpkg-deb -b /tmp/deb sample.deb
sum() { sha256sum <$1 | cut -c 1-64; }
{ cat /tmp/deb/DEBIAN/control; printf 'Filename: ./sample.deb\nSize: %s\nSHA256: %s\n' $(wc -c <sample.deb) $(sum sample.deb); } >Packages
gpg --batch --passphrase '' --quick-generate-key lab ed25519
printf 'Date: %s\nSHA256:\n %s %s Packages\n' "$(date -Ru)" $(sum Packages) $(wc -c <Packages) | gpg --clearsign >InRelease
gpg --export --armor >/key.asc
openssl req -x509 -newkey ed25519 -nodes -keyout /dev/null -subj /CN=lab -outform DER -out /ca.der
printf 'menuentry a {\n\tlinux /vmlinuz ro\n}\n' >/boot/grub/grub.cfg
echo 'options ro' >/boot/loader/entries/a.conf
"#;

const KEYS: &str = r#"
installer = "disk-image"
language = "de_DE"
keyboard = "de"
timezone = "Europe/Madrid"
ntp = "ntp.example.com"
ssh_keys = "ops.pub"
root_password_file = "password"
admin = { name = "ops", groups = "adm" }
users = [{ name = "dev", password = "$(it's)", sudo = true, shell = "/bin/sh", groups = ["new"] }, "guest"]
packages = "sample"
repositories = { name = "lab", url = "http://127.0.0.1:8080", gpg_key = "key.asc" }
proxy = "http://me:p%40ss@proxy.invalid:3128"
ca_certificates = "ca.der"
registry_mirrors = { "docker.io" = "http://mirror.invalid:5000/hub" }
kernel_args = "a=b;c $d inst.text"
files = [
  { path = "/opt/it's $(here)/binary", source = "binary", mode = "4750", owner = "dev:new" },
  { path = "/root/.ssh/authorized_keys", content = "", owner = "dev" },
  { path = "/etc/resolv.conf", content = "nameserver 10.0.0.53" },
]
post_scripts = ["plain.sh", "greet.sh.j2", { run = "echo $MUSTER_MACHINE $http_proxy >>/ran" }]
"#;

fn configured(image: &str, preparation: &str, keys: &str) -> Result<(Toolbox, Result<String>)> {
    let system = Toolbox::installed_system()?;
    system.shell(&format!("{PREPARE}{preparation}"))?;
    let desk = Desk::new(image, keys)?;
    for name in ["key.asc", "ca.der"] {
        fs::copy(system.path(name), desk.path(name))?;
    }
    desk.write("password", "hunter two\r\n")?;
    desk.write("binary", Vec::from_iter(0..=255))?;
    desk.write("plain.sh", "\u{feff}#!/bin/bash\r\n[[ -e /proc/self ]] && echo first >/ran\r\n")?;
    desk.write("greet.sh.j2", "printf '%s\\n' \"{{ vars.text }}\" >>/ran\n")?;
    for document in ["runtime", "order"] {
        system.write(&format!("{document}.sh"), 0o600, desk.render(document)?)?;
    }
    let outcome = system.shell(include_str!("configure_system.sh"));
    Ok((system, outcome))
}

#[test]
fn every_key_reaches_the_program_that_it_is_for() -> Result<()> {
    skip_unless_enabled!();
    let (system, outcome) =
        configured(DISK_IMAGE, "", &format!("{KEYS}variables.text = {}", toml::Value::from(HOSTILE)))?;
    outcome?;
    let password_of = |user, password| {
        format!(r#"perl -e '$h = (getpwnam("{user}"))[1]; print "right" if crypt($ARGV[0], $h) eq $h' {password}"#)
    };
    let answers = [
        ("date -d @0 +%z", "+0100"),
        (". /etc/default/locale; LANG=$LANG date -d @0 +%A", "Donnerstag"),
        ("chronyd -p | grep -E '^(pool|server)'", "server ntp.example.com iburst"),
        (&password_of("root", "'hunter two'"), "right"),
        (&password_of("dev", r#""\$(it's)""#), "right"),
        ("id -nG ops; id -nG dev; getent passwd dev guest | cut -d : -f 7", "ops adm\ndev new\n/bin/sh\n/bin/bash"),
        (
            "visudo -cq; for u in ops dev guest; do sudo -lU $u 2>&1 | grep -o '(ALL.*' || :; done",
            "(ALL : ALL) NOPASSWD: ALL\n(ALL : ALL) ALL",
        ),
        ("stat -c '%U %a' ~ops/.ssh ~ops/.ssh/*; cat ~ops/.ssh/*", &format!("ops 700\nops 600\n{KEY} {HOSTILE}")),
        ("grep . /root/.ssh/authorized_keys", "ssh-ed25519 MUSTER-KEY muster"),
        (
            "for k in /etc/ssh/*_key; do ssh-keygen -yf $k | cut -d ' ' -f 1,2; done | diff - /host-keys; wc -l </host-keys",
            "2",
        ),
        ("stat -c %U /root/.ssh/authorized_keys; cat /etc/resolv.conf*", "root\nnameserver 10.0.0.53"),
        ("dpkg-query -W sample; test ! -e /usr/sbin/policy-rc.d", "sample\t1"),
        ("apt-config shell p Acquire::https::Proxy", "p='http://me:p%40ss@proxy.invalid:3128'"),
        ("su ops -c 'printenv no_proxy'", "localhost,127.0.0.1,SERVER,.lab.example.com"),
        ("openssl x509 -in /ca.der | openssl verify", "stdin: OK"),
        ("containerd config dump | grep -o 'config_path.*certs.*'", "config_path = \"/etc/containerd/certs.d\""),
        ("grub-script-check /boot/grub/grub.cfg; grep linux /boot/grub/grub.cfg", "linux /vmlinuz ro 'a=b;c' '$d'"),
        (". /etc/default/grub.d/99-muster.cfg; echo $GRUB_CMDLINE_LINUX", "'a=b;c' '$d'"),
        ("cat /boot/loader/entries/a.conf", "options ro a=b;c $d"),
        ("stat -c '%U:%G %a' /opt/*/binary", "dev:new 4750"),
        ("cat /ran; test ! -e /pwned", &format!("first\n{HOSTILE}\nnode http://me:p%40ss@proxy.invalid:3128")),
    ];
    for (question, answer) in answers {
        assert_eq!(system.shell(&format!("mount -t proc proc /proc\n{question}"))?.trim(), answer, "{question}");
    }
    assert_eq!(fs::read(system.path("opt/it's $(here)/binary"))?, Vec::from_iter(0..=255));
    Ok(())
}

#[test]
fn dnf_reads_the_repositories_and_the_proxy_of_a_system_without_apt() -> Result<()> {
    skip_unless_enabled!();
    let keys = r#"installer = "kickstart"
        proxy = "http://proxy.invalid:3128"
        no_proxy = "10.0.0.0/8"
        repositories = [
            { name = "far", url = "https://mirror.invalid/$basearch", gpg_key = "key.asc" },
            { name = "near", url = "http://10.1.1.1/el", unsigned = true },
        ]"#;
    let (system, outcome) =
        configured("tree = 'https://mirror.invalid/os'", "rm /usr/bin/apt-get; echo kept >/etc/resolv.conf", keys)?;
    outcome?;
    assert_eq!(system.shell("cat /etc/resolv.conf*")?, "kept\n");

    let list = "import dnf; b = dnf.Base(); b.conf.read(); b.conf.releasever = '9'; b.read_all_repos()
for r in b.repos.iter_enabled(): print(r.id, *r.baseurl, r.gpgcheck, r.proxy or 'direct', *r.gpgkey)";
    assert_eq!(
        system.shell(&format!("python3 -c \"{list}\""))?.replace("_none_", "direct").trim(),
        "muster-far https://mirror.invalid/x86_64 True http://proxy.invalid:3128 file:///etc/pki/rpm-gpg/muster-far.asc\n\
         muster-near http://10.1.1.1/el False direct"
    );
    assert_eq!(fs::read(system.path("etc/pki/rpm-gpg/muster-far.asc"))?, fs::read(system.path("key.asc"))?);
    Ok(())
}

#[test]
fn a_script_that_fails_stops_the_install_and_is_named() -> Result<()> {
    skip_unless_enabled!();
    let scripts = "post_scripts = [{ run = '(exit 7); true' }, { run = 'touch /second' }]";
    let (system, outcome) = configured(DISK_IMAGE, "", &format!("installer = 'disk-image'\n{scripts}"))?;
    assert!(outcome.is_err() && !system.path("second").exists());
    assert_eq!(fs::read_to_string(system.path("run/muster/cause"))?, "the script number 1 ended with status 7\n");
    Ok(())
}
