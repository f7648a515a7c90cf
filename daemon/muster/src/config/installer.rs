//! `installer` and `image`, and what each installer can do.

use std::{fmt, sync::Arc};

use muster_core::name::ImageName;

use super::{
    Distribution, Image, Profile,
    catalog::Catalog,
    ignition,
    problem::{Checked, check_all},
    spelling,
    table::Table,
    value::Value,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Installer {
    Kickstart,
    Ignition,
    Preseed,
    Autoinstall,
    /// Our ramdisk writes a disk image.
    DiskImage,
    /// A kernel boots, and the rest is up to it.
    Custom,
}

const ALL: &[Installer] = &[
    Installer::Kickstart,
    Installer::Ignition,
    Installer::Preseed,
    Installer::Autoinstall,
    Installer::DiskImage,
    Installer::Custom,
];

impl Installer {
    /// As the configuration writes it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Kickstart => "kickstart",
            Self::Ignition => "ignition",
            Self::Preseed => "preseed",
            Self::Autoinstall => "autoinstall",
            Self::DiskImage => "disk-image",
            Self::Custom => "custom",
        }
    }

    pub fn of(distribution: Distribution) -> Self {
        match distribution {
            Distribution::Debian => Self::Preseed,
            Distribution::Ubuntu => Self::Autoinstall,
            coreos if coreos.is_coreos() => Self::Ignition,
            _ => Self::Kickstart,
        }
    }

    /// The kinds of image that it can use, by their keys.
    fn image_keys(self) -> &'static [&'static str] {
        match self {
            Self::Kickstart | Self::Preseed | Self::Autoinstall => &["iso", "tree", "kernel"],
            Self::Ignition => &["stream", "iso", "tree", "kernel"],
            Self::DiskImage => &["disk_image"],
            Self::Custom => &["kernel", "iso", "tree", "stream"],
        }
    }
}

impl fmt::Display for Installer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.word())
    }
}

/// The installer, and an image that it can use.
pub(super) fn read(
    base: Checked<Option<&Profile>>,
    owner: Value,
    table: &Table,
    images: &Catalog<ImageName, Image>,
) -> Checked<(Installer, Arc<Image>)> {
    let choices: Vec<_> = ALL.iter().map(|installer| (installer.word(), *installer)).collect();
    let installer = table.optional("installer", |name| name.choice(&choices));
    let image = table.optional("image", |name| images.find(name));
    let lacks = |key: &str, mend: &str| {
        let or_profile = if table.kind() == "machine" { ", or name a `profile`" } else { "" };
        owner.refuse_key(format!("{} `{}` has no `{key}`", table.kind(), owner.key), format!("{mend}{or_profile}"))
    };
    let installer = installer?.or(base?.map(|base| base.installer));
    let installer =
        installer.ok_or_else(|| lacks("installer", "add one, such as installer = \"kickstart\", with an `image`"))?;
    let image = image?.or(base?.map(|base| base.image.clone()));
    let image = image.ok_or_else(|| lacks("image", "add image = \"NAME\" for one of the [image.NAME] tables"))?;

    let fits = |installer: &Installer| installer.image_keys().contains(&image.files.key());
    if fits(&installer) {
        return Ok((installer, image));
    }
    let needs = spelling::alternatives(installer.image_keys());
    let others: Vec<_> = ALL.iter().copied().filter(fits).map(Installer::word).collect();
    Err(table.get("image").or(table.get("installer")).unwrap_or(owner).refuse(
        format!("the installer \"{installer}\" needs an image with {needs}, and `{}` has none", image.name),
        format!("choose another image, or the installer {}", spelling::alternatives(&others)),
    ))
}

/// Each key that the profile has and its installer cannot honour, with the reason.
fn unhonoured(profile: &Profile) -> Vec<(&'static str, &'static str)> {
    let system = &profile.system;
    let keys = match profile.installer {
        Installer::DiskImage => vec![
            ("partitions", !system.partitions.is_empty(), "an image brings its own"),
            ("lvm", system.lvm, "an image brings its own partitions"),
        ],
        Installer::Ignition => ignition::limits(profile),
        Installer::Preseed | Installer::Autoinstall => {
            let rest = system.partitions.iter().find(|partition| partition.size_mib.is_none());
            let lacks_rest = profile.installer == Installer::Preseed && rest.is_none() && !system.partitions.is_empty();
            vec![
                ("partitions", lacks_rest, "partman fills the disk, so one needs size = \"rest\""),
                ("partitions", rest.is_some_and(|it| it.mount == "/boot"), "/boot comes first, and needs a size"),
                ("packages", system.packages.iter().any(|name| name.starts_with('@')), "apt knows no @groups"),
            ]
        }
        _ => Vec::new(),
    };
    let has_idle_configs = profile.installer != Installer::Ignition && !profile.ignition_files.is_empty();
    keys.into_iter()
        .chain([("ignition_files", has_idle_configs, "only CoreOS reads them")])
        .filter(|(_, is_set, _)| *is_set)
        .map(|(key, _, why)| (key, why))
        .collect()
}

pub(super) fn check_honoured(profile: &Profile, owner: Value, table: &Table) -> Checked<()> {
    let refuse = |(key, why)| -> Checked<()> {
        let cause = format!("the installer \"{}\" cannot honour `{key}`: {why}", profile.installer);
        let place = table.get(key).or(table.get("installer")).unwrap_or(owner);
        Err(place.refuse_key(cause, format!("change or remove `{key}`, or choose another installer")))
    };
    // A machine cannot drop a template that it inherits, so only one given here counts.
    let is_idle =
        |template: &Value| ALL.iter().any(|other| *other != profile.installer && other.word() == template.key);
    let given = table.get("templates").and_then(|templates| templates.entries("").ok()).unwrap_or_default();
    let idle = given.iter().any(is_idle).then_some(("templates", "one is for another installer"));
    check_all(unhonoured(profile).into_iter().chain(idle).map(refuse)).map(drop)
}
