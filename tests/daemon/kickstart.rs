//! Kickstart files, as Anaconda's own parser reads them.

use std::{path::PathBuf, process::Command};

use anyhow::{Context, Result};
use muster_lab::{CommandExt, artefacts::Pykickstart, skip_unless_enabled};
use serde_json::{Value, json};

use crate::desk::{Desk, HOSTILE, KEY};

const VERSIONS: [(&str, &str, &str); 6] = [
    ("rhel", "8.10", "RHEL8"),
    ("rocky", "9.6", "RHEL9"),
    ("alma", "10.0", "RHEL10"),
    ("centos-stream", "10", "RHEL10"),
    ("fedora", "41", "F41"),
    ("fedora", "44", "F44"),
];

const EVERY_KEY: &str = r#"
language = "de_DE"
keyboard = "de-latin1"
timezone = "Europe/Madrid"
ntp = ["ntp.example.com", "10.0.0.1"]
ssh_keys = ["ops.pub", "ops.pub"]
root_password = "hunter two"
admin = { name = "ops", password = "$(it's) %end" }
users = ["guest"]
packages = "vim @development kernel-*"
repositories = { name = "epel", url = "https://mirror.example/$releasever/", unsigned = true }
proxy = "http://me:p%40ss@proxy.example:3128"
serial_console = "ttyS1"
kernel_args = "a='b' c=(d)#e %end"
partitions = [{ mount = "/", size = "20GiB" }, { mount = "swap", size = "2G" }, { mount = "/var", size = "rest", filesystem = "ext4" }]
"#;
const LVM: &str = r#"
lvm = true
partitions = [{ mount = "/boot", size = "2GiB" }, { mount = "/", size = "rest" }, { mount = "swap", size = "1G" }]
"#;

const READ_BACK: &str = r#"
import json, sys
from pykickstart.parser import KickstartParser
from pykickstart.version import makeVersion
data = makeVersion("RHEL9")
KickstartParser(data).readKickstart(sys.argv[1])
json.dump({
    "scripts": [script.script for script in data.scripts],
    "packages": data.packages.packageList,
    "append": data.bootloader.appendLine,
    "root": data.rootpw.password,
    "users": {user.name: user.gecos for user in data.user.userList},
    "disks": [data.ignoredisk.onlyuse, data.clearpart.drives] + [part.disk for part in data.partition.partitions],
    "passphrase": data.partition.partitions[-1].passphrase,
    "proxies": [data.url.proxy] + [repo.proxy for repo in data.repo.repoList],
}, sys.stdout)
"#;

fn desk(distribution: &str, version: &str, keys: &str) -> Result<Desk> {
    let image =
        format!("iso = 'https://images.invalid/os.iso'\ndistribution = '{distribution}'\nversion = '{version}'");
    Desk::new(&image, &format!("installer = 'kickstart'\n{keys}"))
}

/// The file, beside the storage section that its %pre writes once `sdb` is chosen.
fn after_pre(desk: &Desk) -> Result<PathBuf> {
    let kickstart = desk.render("kickstart")?.replace("/tmp/muster-", &desk.path("").to_string_lossy());
    let after_handshake =
        kickstart.split_once("/run/muster/target &&").and_then(|(_, rest)| rest.split_once("\n%end\n"));
    let script = after_handshake.context("no %pre")?.0;
    Command::new("bash").args(["-ec", script]).envs([("disk", "sdb"), ("volume_group", "system_1")]).checked()?;
    desk.write("kickstart.ks", kickstart)
}

/// Warnings count: a deprecated command is a removed one in the next version.
fn complaints(parser: &Pykickstart, desk: &Desk, version: &str) -> Result<String> {
    let output = parser.ksvalidator().args(["--followincludes", "-v", version]).arg(after_pre(desk)?).output()?;
    let said = String::from_utf8(output.stderr)?;
    Ok(if output.status.success() { said } else { format!("refused: {said}") })
}

#[test]
fn every_variant_passes_ksvalidator_for_its_version() -> Result<()> {
    skip_unless_enabled!();
    let parser = Pykickstart::new()?;
    for (distribution, version, syntax) in VERSIONS {
        for keys in ["", EVERY_KEY, LVM] {
            assert_eq!(complaints(&parser, &desk(distribution, version, keys)?, syntax)?, "", "{syntax}: {keys}");
        }
    }
    let unknown = Desk::new("iso = 'https://images.invalid/os.iso'", &format!("installer = 'kickstart'\n{EVERY_KEY}"))?;
    for syntax in ["RHEL8", "RHEL10"] {
        assert_eq!(complaints(&parser, &unknown, syntax)?, "");
    }
    assert!(complaints(&parser, &desk("rocky", "9", EVERY_KEY)?, "RHEL8")?.contains("timesource"));
    assert!(complaints(&parser, &desk("rocky", "8", EVERY_KEY)?, "RHEL10")?.contains("ntpservers"));
    Ok(())
}

#[test]
fn the_parser_reads_back_every_value_as_it_was_given() -> Result<()> {
    skip_unless_enabled!();
    let long = format!("{HOSTILE}\n%end\n%post\nreboot\u{2028}%end");
    let variables = toml::to_string(&json!({"short": HOSTILE, "long": long}))?;
    let desk = desk(
        "rocky",
        "9",
        &format!("{EVERY_KEY}templates.kickstart = 'own.j2'\n[profile.node.variables]\n{variables}"),
    )?;
    desk.write(
        "own.j2",
        "{% extends 'kickstart' %}\r\n{% block commands %}\r\nuser --name=a --gecos={{ vars.short }}\r\n\
         user --name=b --gecos=\"<{{ vars.short }}>\"\r\n{% endblock %}\r\n\
         {% block storage %}{{ super() }}part /secret --size=1 --ondisk=$disk --encrypted --passphrase={{ vars.short }}{% endblock %}\
         {% block sections %}\r\n%post\r\nprintf %s \"{{ vars.long }}\"\r\n%end\r\n{% endblock %}",
    )?;
    let parser = Pykickstart::new()?;
    let read: Value = serde_json::from_str(&parser.python().args(["-c", READ_BACK]).arg(after_pre(&desk)?).checked()?)?;

    assert_eq!(read["users"], json!({"ops": "", "guest": "", "a": HOSTILE, "b": format!("<{HOSTILE}>")}));
    assert_eq!(read["append"], "console=tty0 console=ttyS1,115200n8 a='b' c=(d)#e %end");
    assert_eq!(read["packages"], json!(["kernel-*", "openssh-server", "sudo", "vim"]));
    assert_eq!(read["disks"], json!([["sdb"], ["sdb"], "sdb", "sdb", "sdb", "sdb"]));
    assert_eq!(read["passphrase"], HOSTILE);
    assert_eq!(read["proxies"], json!(["", "http://me:p%40ss@proxy.example:3128"]));
    let scripts: Vec<String> = serde_json::from_value(read["scripts"].clone())?;
    let run = |script: &str| Command::new("bash").args(["-ec", script]).checked();
    assert_eq!(scripts.len(), 5);
    assert_eq!(run(&scripts[2])?, long);
    let keys = scripts[1].replace("/root/.ssh", &desk.path("ssh").to_string_lossy());
    assert!(
        run(&format!("{keys}tail -n 1 {:?}", desk.path("ssh/authorized_keys")))?
            .starts_with(&format!("{KEY} {HOSTILE}"))
    );

    let hash = read["root"].as_str().context("no password")?;
    let by_libc = Command::new("perl").args(["-e", "print crypt('hunter two', $ARGV[0])", hash]).checked()?;
    assert!(hash.starts_with("$6$") && by_libc == hash);
    for document in ["kickstart", "order", "runtime", "ipxe"] {
        assert!(!desk.render(document)?.contains("hunter"), "{document}");
    }
    Ok(())
}
