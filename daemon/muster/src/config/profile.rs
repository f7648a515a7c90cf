//! `[profile.NAME]`, and the same keys where a machine overrides them.

use std::{sync::Arc, time::Duration};

use muster_core::{
    lifecycle::Timeouts,
    name::{ImageName, ProfileName},
};

use super::{
    Foreign, Image, Installer, Loading, Networking, Profile, System, Templates,
    catalog::Catalog,
    disk, foreign, ignition, installer, kernel_args, links, loading,
    problem::Checked,
    ssh_keys::KeyFiles,
    system,
    table::{Shape, Table},
    templates,
    value::Value,
};

const KEYS: &[&str] = &[
    "installer",
    "image",
    "ssh_keys",
    "kernel_args",
    "installer_args",
    "ignition_files",
    "disk",
    "wipe_disks",
    "protected",
    "http_order_after",
    "timeouts",
    "steps",
];
/// The keys of a profile, which a machine may have too.
pub const KEY_GROUPS: &[&[&str]] = &[KEYS, foreign::KEYS, loading::KEYS, links::KEYS, system::KEYS, templates::KEYS];
/// These only hold an install back, so a machine that is never installed loses nothing by them.
const KEYS_WITHOUT_INSTALLER: [&str; 2] = ["disk", "protected"];

const SHAPE: Shape = Shape { kind: "profile", example: "[profile.NAME]", keys: KEY_GROUPS };
const TIMEOUTS: Shape = Shape {
    kind: "timeouts",
    example: "{ boot = \"15m\", install = \"2h\" }",
    keys: &[&["order", "boot", "silence", "install", "reboot", "join"]],
};

const DEFAULT_HTTP_ORDER_AFTER: Duration = Duration::from_mins(2);

/// What a profile's keys refer to.
#[derive(Clone, Copy)]
pub struct Resources<'r> {
    pub images: &'r Catalog<ImageName, Image>,
    pub key_files: &'r KeyFiles,
}

pub fn read(name: Checked<ProfileName>, value: Value, resources: Resources) -> Checked<Profile> {
    let profile = apply(Ok(None), value, &Table::open(value, &SHAPE)?, resources)?;
    Ok(Profile { name: Some(name?), ..profile })
}

/// The profile that a machine names, if any, with the machine's own keys laid over it.
pub fn of_machine(
    named: Checked<Option<Arc<Profile>>>,
    machine: Value,
    table: &Table,
    resources: Resources,
) -> Checked<Option<Arc<Profile>>> {
    let keys = KEY_GROUPS.iter().copied().flatten();
    let mut overrides = keys.filter(|key| !matches!(table.optional(key, Ok), Ok(None))).peekable();
    if overrides.peek().is_none() {
        return named;
    }
    if matches!(named, Ok(None)) && overrides.all(|key| KEYS_WITHOUT_INSTALLER.contains(key)) {
        let (disk, protected) = (table.optional("disk", disk::target), table.optional("protected", Value::boolean));
        return disk.and(protected).map(|_| None);
    }
    let base = named.as_ref().map(Option::as_deref).map_err(|reported| *reported);
    apply(base, machine, table, resources).map(|profile| Some(Arc::new(profile)))
}

fn apply(base: Checked<Option<&Profile>>, owner: Value, table: &Table, resources: Resources) -> Checked<Profile> {
    let base_timeouts = base.ok().flatten().map(|base| base.timeouts).unwrap_or_default();
    let method = installer::read(base, owner, table, resources.images);
    let ssh_keys = table.optional("ssh_keys", |keys| resources.key_files.read(keys));
    let kernel_args = table.optional("kernel_args", kernel_args::read);
    let installer_args = table.optional("installer_args", kernel_args::read);
    let disk = table.optional("disk", disk::target);
    let wipe_disks = table.optional("wipe_disks", disk::to_wipe);
    let ignition_files = table.optional("ignition_files", ignition::files);
    let steps = table.optional("steps", super::steps::of_profile);
    let protected = table.optional("protected", Value::boolean);
    let http_order_after = table.optional("http_order_after", http_order_after);
    let timeouts = table.optional("timeouts", |value| timeouts(value, base_timeouts));
    let loading = loading::read(table, base.ok().flatten().map(|base| base.loading.clone()).unwrap_or_default());
    let networking = links::read(table, base.ok().flatten().map(|base| base.networking.clone()).unwrap_or_default());
    let system = base.ok().flatten().map(|base| base.system.clone()).unwrap_or_default();
    let system = system::read(table, system, resources.key_files);
    let templates = templates::read(table, base.ok().flatten().map(|base| base.templates.clone()).unwrap_or_default());
    let base_foreign = base.ok().flatten().map(|base| base.foreign.clone()).unwrap_or_default();
    let foreign = foreign::read(table, method.clone().map(|(installer, _)| installer), base_foreign);

    let (installer, image) = method?;
    let base = base?.cloned().unwrap_or_else(|| defaults(installer, image.clone()));
    let profile = Profile {
        name: base.name,
        installer,
        image,
        ssh_keys: ssh_keys?.unwrap_or(base.ssh_keys),
        kernel_args: kernel_args?.unwrap_or(base.kernel_args),
        installer_args: installer_args?.unwrap_or(base.installer_args),
        disk: disk?.or(base.disk),
        wipe_disks: wipe_disks?.unwrap_or(base.wipe_disks),
        protected: protected?.unwrap_or(base.protected),
        http_order_after: http_order_after?.unwrap_or(base.http_order_after),
        timeouts: timeouts?.unwrap_or(base.timeouts),
        loading: loading?,
        foreign: foreign?,
        networking: networking?,
        ignition_files: ignition_files?.unwrap_or(base.ignition_files),
        system: system?,
        templates: templates?,
        steps: steps?.unwrap_or(base.steps),
    };
    installer::check_honoured(&profile, owner, table).map(|()| profile)
}

pub fn defaults(installer: Installer, image: Arc<Image>) -> Profile {
    Profile {
        name: None,
        installer,
        image,
        ssh_keys: Vec::new(),
        kernel_args: Vec::new(),
        installer_args: Vec::new(),
        disk: None,
        wipe_disks: Vec::new(),
        protected: false,
        http_order_after: Some(DEFAULT_HTTP_ORDER_AFTER),
        timeouts: Timeouts::default(),
        loading: Loading::default(),
        foreign: Foreign::default(),
        networking: Networking::default(),
        ignition_files: Vec::new(),
        system: System::default(),
        templates: Templates::default(),
        steps: Default::default(),
    }
}

fn http_order_after(value: Value) -> Checked<Option<Duration>> {
    match value.node.as_bool() {
        Some(false) => Ok(None),
        Some(true) => {
            Err(value.refuse("`http_order_after` cannot be true", "give a wait such as \"2m\", or false for never"))
        }
        None => value.duration(Duration::ZERO).map(Some),
    }
}

fn timeouts(value: Value, base: Timeouts) -> Checked<Timeouts> {
    let table = Table::open(value, &TIMEOUTS)?;
    let [order, boot, silence, install, reboot, join] = ["order", "boot", "silence", "install", "reboot", "join"]
        .map(|key| table.optional(key, |limit| limit.duration(Duration::from_secs(1))));
    Ok(Timeouts {
        order: order?.unwrap_or(base.order),
        boot: boot?.unwrap_or(base.boot),
        silence: silence?.unwrap_or(base.silence),
        install: install?.unwrap_or(base.install),
        reboot: reboot?.unwrap_or(base.reboot),
        join: join?.unwrap_or(base.join),
    })
}
