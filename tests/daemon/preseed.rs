//! Preseed files, as debconf and debian-installer's own parser read them.

use anyhow::Result;
use muster_lab::{Toolbox, skip_unless_enabled};

use crate::desk::{Desk, KEY};

/// With the layouts below, every key that has a say in an answer file of Debian or Ubuntu.
pub const EVERY_KEY: &str = r#"
language = "de_DE"
keyboard = "de"
timezone = "Europe/Madrid"
ntp = ["ntp.example.com", "10.0.0.1"]
ssh_keys = "ops.pub"
root_password = "hunter two"
admin = { name = "admin", password = "hunter three" }
packages = "vim"
proxy = "http://me:p%40ss@proxy.example:3128"
repositories = [
    { name = "near", url = "http://apt.lab.example.com/flat", unsigned = true },
    { name = "far", url = "https://apt.example/x", suite = "stable", gpg_key = "-----BEGIN PGP PUBLIC KEY BLOCK-----\n\nAAAA" },
]
serial_console = "ttyS1"
partitions = [{ mount = "/var", size = "rest" }, { mount = "/", size = "20GiB", filesystem = "xfs" }, { mount = "swap", size = "2G" }]
"#;
pub const LVM: &str = "lvm = true\npartitions = [{ mount = '/', size = 'rest' }, { mount = 'swap', size = '1GiB' }]";

const MIRROR: &str = "tree = 'https://mirror.invalid/debian/'\nversion = '13'";
const DISC: &str = "iso = 'https://images.invalid/debian.iso'";
const KERNEL: &str = "kernel = 'linux'\ninitrd = 'initrd.gz'";

const LOAD_IN_INSTALLER: &str = "export PATH=$PATH:/bin:/sbin; mkdir -p /var/lib/preseed
    debconf-loadtemplate d-i /var/lib/dpkg/info/*.templates; debconf-set-selections /preseed </dev/null";

fn desk(image: &str, keys: &str) -> Result<Desk> {
    Desk::new(image, &format!("installer = 'preseed'\n{keys}"))
}

fn with_template(template: &str, keys: &str) -> Result<Desk> {
    let desk = desk(KERNEL, &format!("templates.preseed = 'own.j2'\n{keys}"))?;
    desk.write("own.j2", template)?;
    Ok(desk)
}

fn with_answers(answers: &str, value: &str) -> Result<Desk> {
    let template = format!("{{% extends 'preseed' %}}{{% block answers %}}\n{answers}\n{{% endblock %}}");
    with_template(&template, &format!("variables.value = {}", toml::Value::from(value)))
}

fn refusal(desk: &Desk) -> String {
    desk.render("preseed").unwrap_err().to_string()
}

/// What debian-installer knows once it has loaded the file.
struct Answers(Toolbox);

impl Answers {
    fn of(desk: &Desk) -> Result<Self> {
        let installer = Toolbox::debian_installer()?;
        installer.write("/preseed", 0o644, desk.render("preseed")?)?;
        installer.shell(LOAD_IN_INSTALLER)?;
        Ok(Self(installer))
    }

    fn get(&self, question: &str) -> Result<String> {
        let answer = self.0.shell(&format!("PATH=$PATH:/bin debconf-get {question} </dev/null"))?;
        Ok(answer.trim_end_matches('\n').to_owned())
    }
}

#[test]
fn debconf_accepts_every_variant() -> Result<()> {
    skip_unless_enabled!();
    let toolbox = Toolbox::answer_checkers()?;
    let complaints = |preseed: String| {
        toolbox.write("/preseed", 0o644, preseed)?;
        toolbox.shell("debconf-set-selections -c /preseed || echo refused")
    };
    for image in [MIRROR, DISC, KERNEL] {
        for keys in ["", EVERY_KEY, LVM] {
            assert_eq!(complaints(desk(image, keys)?.render("preseed")?)?, "", "{image}\n{keys}");
        }
    }
    assert!(complaints(with_answers("d-i a/b strung c", "")?.render("preseed")?)?.contains("strung"));
    Ok(())
}

#[test]
fn the_installer_reads_the_profiles_keys() -> Result<()> {
    skip_unless_enabled!();
    let desk = desk(MIRROR, EVERY_KEY)?;
    let answers = Answers::of(&desk)?;
    let format = |kind: &str, mount: &str| {
        format!(
            "{kind} method{{ format }} format{{ }} use_filesystem{{ }} filesystem{{ {kind} }} mountpoint{{ {mount} }} ."
        )
    };
    let recipe = [
        "muster :: 1 1 1 free method{ biosgrub } . 537 537 537 free method{ efi } format{ } .".to_owned(),
        format!("1074 1074 1074 {}", format("ext4", "/boot")),
        format!("21475 21475 21475 {}", format("xfs", "/")),
        "2148 2148 2148 linux-swap method{ swap } format{ } .".to_owned(),
        format!("1074 101074 -1 {}", format("ext4", "/var")),
    ];
    for (question, answer) in [
        ("debian-installer/locale", "de_DE.UTF-8"),
        ("keyboard-configuration/xkb-keymap", "de"),
        ("time/zone", "Europe/Madrid"),
        ("mirror/protocol", "https"),
        ("mirror/https/hostname", "mirror.invalid"),
        ("mirror/https/directory", "/debian"),
        ("mirror/https/proxy", "http://me:p%40ss@proxy.example:3128"),
        ("mirror/suite", "trixie"),
        ("pkgsel/include", "openssh-server sudo systemd-timesyncd"),
        ("partman-auto/expert_recipe", &recipe.join(" ")),
    ] {
        assert_eq!(answers.get(question)?, answer);
    }
    assert!(answers.get("passwd/root-password-crypted")?.starts_with("$6$"));
    let preseed = desk.render("preseed")?;
    assert!(preseed.contains(KEY) && !preseed.contains("hunter"));
    Ok(())
}

#[test]
fn both_debconfs_read_hostile_values_back_intact() -> Result<()> {
    skip_unless_enabled!();
    let value = r#"it's  "$(touch /pwned)" `id` #x * ${y} é"#;
    let desk =
        with_answers("d-i a/b string {{ vars.value }}\nd-i a/b_command string printf %s {{ vars.value }}", value)?;
    let answers = Answers::of(&desk)?;
    assert_eq!(answers.get("a/b")?, value);
    assert_eq!(answers.0.shell(&answers.get("a/b_command")?)?, value);

    let toolbox = Toolbox::answer_checkers()?;
    toolbox.write("/preseed", 0o644, desk.render("preseed")?)?;
    let read =
        toolbox.shell("debconf-set-selections /preseed; echo GET a/b | debconf-communicate -f noninteractive")?;
    assert_eq!(read, format!("0 {value}\n"));
    Ok(())
}

#[test]
fn what_the_installer_would_misread_is_refused() -> Result<()> {
    for value in ["a\nd-i b/c string d", r"a\nSET b/c d", "a\\"] {
        assert!(refusal(&with_answers("d-i a/b string {{ vars.value }}", value)?).contains("own.j2:2"), "{value}");
    }
    let late = with_answers("d-i preseed/late_command string true", "")?;
    assert!(refusal(&late).contains("handshake answers preseed/late_command"));
    assert!(refusal(&with_template("d-i a/b string c", "")?).contains("{{ handshake }}"));
    assert!(
        with_template("d-i a/b string c\n{{ handshake }}\n", "")?.render("preseed")?.contains("partman/early_command")
    );
    assert!(refusal(&desk(KERNEL, "partitions = { mount = '/', size = '9GiB' }")?).contains("partman fills the disk"));
    assert!(refusal(&desk(KERNEL, "packages = '@core'")?).contains("apt knows no @groups"));
    Ok(())
}

#[test]
fn the_mirror_follows_the_image_and_muster_is_never_behind_the_proxy() -> Result<()> {
    let proxy = "proxy = 'http://proxy.example:3128'\npackages = 'chrony'";
    let from_muster = desk(DISC, proxy)?.render("preseed")?;
    for line in ["hostname string SERVER:8888\n", "proxy string \n", "allow_unauthenticated", "wget -q --no-proxy "] {
        assert!(from_muster.contains(line), "{line}");
    }
    let from_debian = desk(KERNEL, proxy)?.render("preseed")?;
    for line in
        ["string deb.debian.org\n", "proxy string http://proxy.example:3128\n", "security", "openssh-server chrony\n"]
    {
        assert!(from_debian.contains(line), "{line}");
    }
    assert!(!from_debian.contains("allow_unauthenticated") && !from_muster.contains("security"));
    Ok(())
}
