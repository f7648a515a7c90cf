//! What `muster render` prints for CoreOS, as the real Ignition validates and applies it.

use std::{fs, os::unix::fs::MetadataExt, process::Command};

use anyhow::Result;
use muster_lab::{CommandExt, Toolbox, skip_unless_enabled};
use serde_json::{Value, json};

const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIEcyPhcOrCaj6sGullsTg6hDMQxhYmG29EqyPfmE58bs it's \"$(ops)\"";
const HOSTILE: &str = "it's \"$(reboot)\" `id` \\ %end 100%41 + #\n\"}], ✓\n";
const CERTIFICATE: &str = "-----BEGIN CERTIFICATE-----
MIIBOjCB7aADAgECAhQZJt3uUABK9yIGpBQVISQF/NAlFjAFBgMrZXAwEjEQMA4G
A1UEAwwHdGVzdC1jYTAgFw0yNjEyMjUxMTQ2NThaGA8yMTI2MTIwMTExNDY1OFow
EjEQMA4GA1UEAwwHdGVzdC1jYTAqMAUGAytlcAMhAG8pxxMizRF/8H1wjwPtePaf
/TdCg6k0PE4S04DmDuSWo1MwUTAdBgNVHQ4EFgQU0EqFKDCXZz+1cVxxW2+MCc7q
fNswHwYDVR0jBBgwFoAU0EqFKDCXZz+1cVxxW2+MCc7qfNswDwYDVR0TAQH/BAUw
AwEB/zAFBgMrZXADQQArpIS2/ZwV2Huoq/SngAL5EvzZqhR7sA6hNC0kcgUK5D/k
xiUoYZd2ARhaDtfhH+TLr6ZumHGbO34jQJvWCFIE
-----END CERTIFICATE-----
";

const SITE: &str = r#"
server = { domain = "lab.example.com", state_dir = "state" }
network.lab = { subnet = "10.0.0.0/24", gateway = "10.0.0.1" }
image.fcos = { stream = "https://builds.invalid/stable.json" }

[machine.node]
mac = "52:54:00:00:00:01"
ip = "10.0.0.5"
installer = "ignition"
image = "fcos"
"#;

const EVERY_KEY: &str = r#"
language = "de_DE.UTF-8"
keyboard = "de"
timezone = "Europe/Madrid"
ntp = ["ntp.example.com"]
root_password = "clear as day"
users = [{ name = "dev", groups = ["ops", "video", "adm", "new"], shell = "/bin/sh", password = "also clear" }, { name = "ops", sudo = true }]
packages = ["htop", "vim-*"]
repositories = [{ name = "own", url = "https://repo.example.com/$basearch", unsigned = true }]
proxy = "http://proxy.example.com:3128"
ca_certificates = ["ca.pem"]
registry_mirrors = { "docker.io" = "https://mirror.example.com" }
addressing = "static"
serial_console = true
kernel_args = "quiet quiet"
post_scripts = [{ run = "echo first >>/ran" }, "second.sh"]
ignition_files = ["own.ign", "own.ign"]
templates.ignition = "own.ign.j2"
"#;

const TEMPLATE: &str = r#"{"ignition": {"version": "3.2.0"},
    "storage": {"links": [{"path": "/etc/link-of-{{ name }}", "target": "/{{ vars.text }}"}]}}"#;

struct Site(Toolbox);

impl Site {
    fn new(keys: &str) -> Result<Self> {
        let toolbox = Toolbox::with_ignition()?;
        toolbox.write("/site/muster.toml", 0o644, format!("{SITE}{keys}"))?;
        Ok(Self(toolbox))
    }

    /// Also leaves it in `/config.ign`.
    fn render(&self, document: &str) -> Result<Value> {
        let mut muster = Command::new(env!("CARGO_BIN_EXE_muster"));
        let text = muster
            .arg("--config")
            .arg(self.0.path("/site/muster.toml"))
            .args(["render", "node", document])
            .checked()?;
        self.0.write("/config.ign", 0o600, &text)?;
        let said = self.0.shell("ignition-validate /config.ign")?;
        assert!(said.lines().all(|line| line.contains("plaintext HTTP proxy") || line.is_empty()), "{said}");
        Ok(serde_json::from_str(&text)?)
    }

    fn apply(&self) -> Result<String> {
        let ignition = Toolbox::IGNITION;
        let run = format!("IGNITION_CONFIG_FILE=/config.ign {ignition} -platform file -root / -log-to-stdout -stage");
        self.0.shell(&format!("{run} fetch-offline; {run} files"))
    }

    fn read(&self, path: &str) -> Result<String> {
        Ok(fs::read_to_string(self.0.path(path))?)
    }

    fn verify_units(&self, config: &Value) -> Result<()> {
        self.0.write("/etc/systemd/system/sshd.service", 0o644, "[Service]\nExecStart=/bin/true\n")?;
        for unit in config["systemd"]["units"].as_array().unwrap() {
            let name = unit["name"].as_str().unwrap();
            let verify =
                format!("mount -t proc proc /proc; cd /etc/systemd/system; systemd-analyze verify --man=no '{name}'");
            assert_eq!(self.0.shell(&verify)?, "", "{name}");
            assert_eq!(
                self.0
                    .shell(&format!("mount -t proc proc /proc; systemctl --root=/ -q preset '{name}'; systemctl --root=/ is-enabled '{name}'"))?,
                "enabled\n"
            );
        }
        Ok(())
    }
}

fn own_config(version: &str, path: &str) -> String {
    let file = json!({"path": path, "contents": {"source": "data:,theirs"}});
    json!({"ignition": {"version": version}, "storage": {"files": [file]}}).to_string()
}

#[test]
fn every_key_reaches_the_installed_system_and_hostile_values_stay_values() -> Result<()> {
    skip_unless_enabled!();
    let (key, hostile) = (json!(KEY), json!(HOSTILE));
    let site = Site::new(&format!(
        "{EVERY_KEY}ssh_keys = {key}\nvariables.text = {hostile}\nfiles = [\
         {{ path = \"/etc/it's $(odd)\", content = {hostile}, mode = '0640', owner = 'dev:new' }},\
         {{ path = '/etc/ascii', content = \"a+b %41 #?,;\\n\" }}, {{ path = '/etc/empty', content = '' }},\
         {{ path = '/var/binary', source = 'binary' }}]"
    ))?;
    site.0.write("/site/own.ign", 0o644, format!("\u{feff}{}", own_config("3.0.0", "/etc/vconsole.conf")))?;
    site.0.write("/site/own.ign.j2", 0o644, TEMPLATE)?;
    site.0.write("/site/ca.pem", 0o644, CERTIFICATE)?;
    site.0.write("/site/second.sh", 0o644, "#!/bin/sh\ncat /mended >>/ran\n")?;
    site.0.write("/site/binary", 0o644, Vec::from_iter(0..=255))?;
    site.0.write("/etc/environment", 0o644, "KEPT=yes\n")?;
    let config = site.render("ignition")?;
    assert_eq!(config["ignition"]["version"], "3.3.0");
    assert_eq!(config["kernelArguments"]["shouldExist"], json!(["console=tty0", "console=ttyS0,115200n8", "quiet"]));
    assert!(!config.to_string().contains("clear"));
    site.apply()?;
    site.verify_units(&config)?;

    assert_eq!(site.read("/etc/it's $(odd)")?, HOSTILE);
    assert_eq!((site.read("/etc/ascii")?, site.read("/etc/empty")?), ("a+b %41 #?,;\n".into(), String::new()));
    assert_eq!(fs::read(site.0.path("/var/binary"))?, Vec::from_iter(0..=255));
    assert_eq!(fs::read_link(site.0.path("/etc/link-of-node"))?.to_str(), Some(&*format!("/{HOSTILE}")));
    assert!(fs::read_link(site.0.path("/etc/localtime"))?.ends_with("zoneinfo/Europe/Madrid"));
    let keyfile = "/etc/NetworkManager/system-connections/muster0.nmconnection";
    assert_eq!(site.0.path(keyfile).metadata()?.mode() & 0o777, 0o600);
    for (path, part) in [
        ("/etc/hostname", "node\n"),
        ("/etc/muster/install-id", &"0".repeat(32)),
        ("/etc/locale.conf", "LANG=de_DE.UTF-8"),
        ("/etc/vconsole.conf", "theirs"),
        ("/etc/chrony.conf", "server ntp.example.com iburst"),
        ("/etc/shadow", "root:$6$"),
        ("/etc/shadow", "dev:$6$"),
        ("/etc/sudoers.d/muster", "ops ALL=(ALL:ALL) NOPASSWD: ALL"),
        ("/etc/yum.repos.d/muster-own.repo", "baseurl=https://repo.example.com/$basearch"),
        ("/etc/environment", "KEPT=yes\nhttp_proxy=\"http://proxy.example.com:3128\""),
        ("/etc/systemd/system/rpm-ostreed.service.d/muster-proxy.conf", "proxy.example.com"),
        ("/etc/pki/ca-trust/source/anchors/muster-1.crt", CERTIFICATE),
        ("/etc/containers/registries.conf.d/50-muster.conf", "mirror.example.com"),
        (keyfile, "address1=10.0.0.5/24"),
    ] {
        assert!(site.read(path)?.contains(part), "no {part:?} in {path}");
    }
    let keys = |home| site.0.shell(&format!("cat $(grep -rl ssh- {home}/.ssh)"));
    assert_eq!(keys("/root")?, format!("ssh-ed25519 MUSTER-KEY muster\n{KEY}\n"));
    assert_eq!(keys("/home/core")?, format!("{KEY}\n"));

    site.0.write("/usr/bin/rpm-ostree", 0o755, "#!/bin/sh\nshift 5; echo \"$@\" >>/ran\n")?;
    let first_boot = "mkdir -p /var/log; sh /etc/muster/first-boot.sh";
    assert!(site.0.shell(first_boot).is_err());
    assert!(site.read("/etc/muster/first-boot/failed")?.contains("0004-second.sh ended with status 1"));
    site.0.shell(&format!("echo second >/mended; {first_boot}"))?;
    assert_eq!(site.read("/ran")?, "htop vim-*\nfirst\nsecond\n");
    assert!(!site.0.path("/etc/muster/first-boot").exists());
    assert_eq!(site.0.shell("stat -c '%a %U:%G' /etc/it*")?, "640 dev:new\n");
    assert_eq!(site.0.shell("id -Gn dev | tr ' ' '\\n' | sort")?, "adm\ndev\nnew\nops\nvideo\n");
    Ok(())
}

#[test]
fn the_live_config_starts_the_runtime_and_holds_nothing_of_the_operators() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new(&format!("ssh_keys = {}\nignition_files = 'own.ign'\nroot_password = 'x'", json!(KEY)))?;
    site.0.write("/site/own.ign", 0o644, own_config("3.3.0", "/etc/secret"))?;
    let config = site.render("live-ignition")?;
    site.apply()?;
    site.verify_units(&config)?;
    site.0.shell("sh -n /etc/muster/runtime.sh")?;
    assert!(site.read("/etc/muster/runtime.sh")?.contains("coreos-installer"));
    assert_eq!(site.read("/etc/ssh/muster_authorized_keys")?, "ssh-ed25519 MUSTER-KEY muster\n");
    assert!(!site.0.path("/etc/secret").exists() && config.get("passwd").is_none());
    Ok(())
}

#[test]
fn a_spec_that_the_images_ignition_would_refuse_stops_the_install() -> Result<()> {
    skip_unless_enabled!();
    let site = Site::new("ignition_files = 'own.ign'")?;
    site.0.write("/site/own.ign", 0o644, own_config("3.4.0", "/etc/later"))?;
    site.render("ignition")?;
    assert!(site.apply().unwrap_err().to_string().contains("unsupported config version"));

    let mut muster = Command::new(env!("CARGO_BIN_EXE_muster"));
    muster.arg("--config").arg(site.0.path("/site/muster.toml")).args(["render", "node", "order"]);
    site.0.write("/order", 0o600, muster.checked()?)?;
    site.0.write("/hooks", 0o600, include_str!("../../templates/ignition.sh"))?;
    let check = "fail() { echo \"$1\"; }; . /order; . /hooks; check_ignition_version";
    let said = site.0.shell(check)?;
    assert!(said.contains("needs Ignition 2.15, and this image has 2.14"), "{said}");
    Ok(())
}

#[test]
fn partitions_follow_a_root_of_fixed_size_or_leave_it_the_rest() -> Result<()> {
    skip_unless_enabled!();
    let layout = |root: &str, last: &str| -> Result<Vec<[Value; 3]>> {
        let site = Site::new(&format!(
            "partitions = [{{ mount = '/var/lib/my-data', size = '{last}', filesystem = 'ext4' }}, \
             {{ mount = '/', size = '{root}' }}, {{ mount = 'swap', size = '1GiB' }}, {{ mount = '/home', size = '2GiB' }}]"
        ))?;
        let config = site.render("ignition")?;
        site.apply()?;
        site.verify_units(&config)?;
        assert!(site.read("/etc/systemd/system/var-home.mount")?.contains("Where=/var/home\nType=xfs"));
        let partitions = config["storage"]["disks"][0]["partitions"].as_array().unwrap().iter();
        Ok(partitions.map(|it| ["number", "startMiB", "sizeMiB"].map(|key| it[key].clone())).collect())
    };
    assert_eq!(
        json!(layout("10GiB", "rest")?),
        json!([[4, null, 10240], [5, null, 1024], [6, null, 2048], [7, null, 0]])
    );
    let end = (1 << 20) - 1;
    assert_eq!(
        json!(layout("rest", "4GiB")?),
        json!([[5, end - 7168, 4096], [6, end - 3072, 1024], [7, end - 2048, 2048]])
    );
    Ok(())
}
