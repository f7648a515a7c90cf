//! The installed system's config. It travels in the order, as it may hold secrets.

use std::collections::BTreeMap;

use muster_core::facts::InstallId;
use serde_json::{Value, json};

use super::{SPEC, distinct, file, packed, partitions, pruned, resource, unit};
use crate::{
    config::{
        OwnFile, Password,
        ignition::{IgnitionFile, is_host_key},
    },
    render::{
        RenderError, Setup,
        language::{Language, Template, shell_word},
        runtime::InstallDetails,
        setup::key_lines,
        system_files::{INSTALL_ID_PATH, Layer, lines},
    },
};

const OWN: Template = Template { name: "ignition", language: Language::Yaml, source: "" };
const FIRST_BOOT_SCRIPT: &str = include_str!("../../../../../templates/ignition-first-boot.sh");
const FIRST_BOOT_UNIT: &str = include_str!("../../../../../templates/ignition-first-boot.service");
const FIRST_BOOT_STEPS: &str = "/etc/muster/first-boot";

/// The account that CoreOS comes with.
const CORE: &str = "core";
/// Those that CoreOS keeps in /etc/group.
const STOCK_GROUPS: [&str; 4] = ["adm", "sudo", "systemd-journal", "wheel"];
/// sshd takes the first value that it reads, and RHCOS's `40-rhcos-defaults.conf` keeps root out.
const ROOT_LOGIN: (&str, &str) = ("/etc/ssh/sshd_config.d/30-muster.conf", "PermitRootLogin prohibit-password\n");
/// CoreOS has chrony and rpm-ostree in place of the programs that read these.
const UNREAD: [&str; 2] = ["/etc/systemd/timesyncd.conf.d/muster.conf", "/etc/dnf/dnf.conf"];
const CHRONY_SETTINGS: &str = "driftfile /var/lib/chrony/drift\nmakestep 1.0 3\nrtcsync\n";
const PREVIEW_DISK_MIB: u64 = 1 << 20;

/// With an install id of zeros, for a disk of 1 TiB or as much as `partitions` need.
pub(in crate::render) fn preview(setup: &Setup) -> Result<String, RenderError> {
    let disk_mib = PREVIEW_DISK_MIB.max(partitions::needed_mib(&setup.profile.system.partitions));
    Ok(format!("{:#}\n", config(setup, &operators_configs(setup)?, InstallId(0), disk_mib)?))
}

/// A clone brings its own disk, so the profile's `partitions` are laid out for one that just holds them.
pub fn for_clone(setup: &Setup, install: InstallId) -> Result<String, RenderError> {
    let disk_mib = setup.machine.vm.as_ref().map_or(0, |vm| vm.disk_mib);
    let disk_mib = disk_mib.max(partitions::needed_mib(&setup.profile.system.partitions));
    Ok(config(setup, &operators_configs(setup)?, install, disk_mib)?.to_string())
}

/// The variables that `templates/ignition.sh` reads.
pub(in crate::render) fn order_settings(
    setup: &Setup,
    details: &InstallDetails,
) -> Result<[(&'static str, String); 4], RenderError> {
    let theirs = operators_configs(setup)?;
    let has_host_keys =
        theirs.iter().any(|it| it.has_host_keys) || setup.profile.system.files.iter().any(|it| is_host_key(&it.path));
    Ok([
        ("IGNITION_CONFIG", config(setup, &theirs, details.id, details.disk.bytes >> 20)?.to_string()),
        ("IGNITION_FIRST_READER", theirs.iter().map(|it| it.first_reader).max().unwrap_or(0).to_string()),
        ("HAS_OWN_HOST_KEYS", if has_host_keys { "yes" } else { "no" }.to_owned()),
        ("COREOS_OPTIONS", installer_options(setup).join(" ")),
    ])
}

/// Ignition would set the same kernel arguments, at the cost of a reboot. `--console` also reaches GRUB.
fn installer_options(setup: &Setup) -> Vec<String> {
    let console = setup.profile.system.serial_console.iter();
    let console = console.filter(|it| it.device.starts_with("ttyS") || it.device.starts_with("ttyAMA"));
    let consoles: Vec<_> = console.flat_map(|console| console.kernel_args()).collect();
    let option =
        |word: String| if consoles.contains(&word) { format!("--{word}") } else { format!("--append-karg={word}") };
    setup.kernel_args().into_iter().map(option).collect()
}

/// In the order of merging: the last one wins.
fn operators_configs(setup: &Setup) -> Result<Vec<IgnitionFile>, RenderError> {
    let mut configs = Vec::from_iter(setup.role_config.iter().chain(&setup.profile.ignition_files).cloned());
    if let Some(own) = setup.profile.templates.own.get(OWN.name) {
        let text = format!("{:#}", OWN.render_data(Some(own), &setup.values())?);
        let refuse = |flaw| RenderError::new(own.path.display().to_string(), format!("in what it renders, {flaw}"));
        configs.push(IgnitionFile::parse(&text).map_err(refuse)?);
    }
    Ok(configs)
}

fn config(setup: &Setup, theirs: &[IgnitionFile], install: InstallId, disk_mib: u64) -> Result<Value, RenderError> {
    let system = &setup.profile.system;
    let layout = partitions::layout(&system.partitions, disk_mib, install).map_err(|why| setup.refuse(why))?;
    let files = files(setup, install)?;
    let time_zone = system.timezone.iter().filter(|_| !files.contains_key("/etc/localtime"));
    let link =
        |zone| json!({"path": "/etc/localtime", "target": format!("../usr/share/zoneinfo/{zone}"), "overwrite": true});
    let units = [unit("muster-first-boot.service", FIRST_BOOT_UNIT)].into_iter().chain(layout.units);
    Ok(pruned(json!({
        "ignition": header(setup, theirs),
        "kernelArguments": {"shouldExist": distinct(setup.kernel_args())},
        "passwd": passwd(setup),
        "storage": {
            "disks": layout.disks,
            "filesystems": layout.filesystems,
            "links": Vec::from_iter(time_zone.map(link)),
            "files": Vec::from_iter(files.into_values()),
        },
        "systemd": {"units": Vec::from_iter(units)},
    })))
}

fn header(setup: &Setup, theirs: &[IgnitionFile]) -> Value {
    let mut header = json!({"version": SPEC});
    // Only the operator's configs can make Ignition fetch anything.
    if !theirs.is_empty() {
        let authorities = setup.profile.system.ca_certificates.iter().map(|certificate| packed(&*certificate.0));
        header["config"]["merge"] = distinct(theirs.iter().map(|config| packed(&*config.text))).into();
        header["security"]["tls"]["certificateAuthorities"] = distinct(authorities).into();
        let proxy = |url| json!({"httpProxy": url, "httpsProxy": url, "noProxy": distinct(setup.no_proxy())});
        header["proxy"] = setup.proxy().map(proxy).into();
    }
    header
}

fn passwd(setup: &Setup) -> Value {
    let system = &setup.profile.system;
    let hash = |password: &Option<Password>| password.as_ref().map(|password| password.hash().expose().to_owned());
    // Without an admin, `core` is the one.
    let core_keys = Vec::from_iter(key_lines(&setup.profile.ssh_keys).filter(|_| system.admin.is_none()));
    let root = json!({"name": "root", "passwordHash": hash(&system.root_password), "sshAuthorizedKeys": distinct(setup.root_keys())});
    let mut users = vec![root];
    if !core_keys.is_empty() && setup.accounts().all(|(account, _)| account.name != CORE) {
        users.push(json!({"name": CORE, "sshAuthorizedKeys": distinct(&core_keys)}));
    }
    users.extend(setup.accounts().map(|(account, keys)| {
        let shared = core_keys.iter().filter(|_| account.name == CORE);
        json!({
            "name": account.name,
            "passwordHash": hash(&account.password),
            "sshAuthorizedKeys": distinct(shared.chain(&keys)),
            "groups": distinct(account.groups.iter().filter(|group| is_stock(group))),
            "shell": account.shell,
        })
    }));
    json!({"users": users})
}

fn is_stock(group: &str) -> bool {
    STOCK_GROUPS.contains(&group)
}

/// Older versions of Ignition stop at a group that is there already, and none adds a member to one in /usr/lib/group.
fn other_memberships<'a>(setup: &'a Setup) -> impl Iterator<Item = (&'a str, &'a str)> {
    let all = setup.accounts().flat_map(|(user, _)| user.groups.iter().map(|group| (&*user.name, &**group)));
    all.filter(|(_, group)| !is_stock(group))
}

/// A file's owner, if Ignition may not know it yet: a package may bring it.
fn late_owner<'a>(setup: &Setup, own: &'a OwnFile) -> Option<&'a str> {
    let is_known = |name: &str| ["root", "core"].contains(&name) || setup.accounts().any(|(it, _)| it.name == name);
    own.owner.as_deref().filter(|owner| !owner.split(':').all(is_known))
}

/// By path. The profile's `files` take the place of muster's, except for the install's id.
fn files(setup: &Setup, install: InstallId) -> Result<BTreeMap<String, Value>, RenderError> {
    let system = &setup.profile.system;
    let mut files =
        vec![file(ROOT_LOGIN.0, 0o600, ROOT_LOGIN.1), file("/etc/muster/first-boot.sh", 0o644, FIRST_BOOT_SCRIPT)];
    let mut settings = setup.settings_files();
    settings.retain(|it| matches!(it.layer, Layer::Always | Layer::Dnf) && !UNREAD.contains(&it.path.as_str()));
    files.extend(settings.into_iter().map(|it| match it.is_addition {
        true => json!({"path": it.path, "mode": it.mode, "append": [resource(it.content)]}),
        false => file(&it.path, it.mode, it.content),
    }));
    files.extend(setup.links()?.network_manager().into_iter().map(|it| file(&it.path, it.mode, it.content)));
    if !system.ntp.is_empty() {
        let servers = lines(system.ntp.iter().map(|server| format!("server {server} iburst")));
        files.push(file("/etc/chrony.conf", 0o644, servers + CHRONY_SETTINGS));
    }
    files.extend(first_boot_steps(setup)?);
    files.extend(system.files.iter().map(|own| own_file(setup, own)));
    files.push(file(INSTALL_ID_PATH, 0o644, format!("{install}\n")));
    Ok(files.into_iter().map(|file| (file["path"].as_str().unwrap_or_default().to_owned(), file)).collect())
}

fn own_file(setup: &Setup, own: &OwnFile) -> Value {
    let mut entry = file(&own.path, own.mode, &own.content);
    let owner = own.owner.iter().filter(|_| late_owner(setup, own).is_none());
    for (key, name) in ["user", "group"].into_iter().zip(owner.flat_map(|owner| owner.split(':'))) {
        entry[key]["name"] = name.into();
    }
    entry
}

/// Nothing can run in the system before it boots, so packages and scripts wait until then.
fn first_boot_steps(setup: &Setup) -> Result<Vec<Value>, RenderError> {
    let packages = Vec::from_iter(setup.profile.system.packages.iter().map(|name| shell_word(name))).join(" ");
    let layering = format!("rpm-ostree install --assumeyes --idempotent --allow-inactive --apply-live {packages}\n");
    let join = |(user, group)| {
        format!(
            "grep -q '^{group}:' /etc/group || getent group {group} >>/etc/group || groupadd {group}\n\
             usermod -a -G {group} {user}"
        )
    };
    let give = |own: &OwnFile| {
        let path = shell_word(&own.path);
        Some(format!("chown {} {path} && chmod {:o} {path}", late_owner(setup, own)?, own.mode))
    };
    let groups = lines(other_memberships(setup).map(join).chain(setup.profile.system.files.iter().filter_map(give)));
    // A package may bring its group.
    let ours =
        [(!packages.is_empty()).then_some(("packages", layering)), (!groups.is_empty()).then_some(("groups", groups))];
    let steps = ours.into_iter().flatten().map(|(name, text)| (name.to_owned(), text)).chain(setup.scripts()?);
    let step = |((name, text), number): ((String, String), u32)| {
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
        file(&format!("{FIRST_BOOT_STEPS}/{number:04}-{name:.64}"), 0o700, text)
    };
    Ok(steps.zip(1..).map(step).collect())
}
