//! The cloud-config that tells Subiquity what to install, and casper's kernel arguments.

use serde_json::{Value, json};
use url::Url;

use super::{
    Document, RenderError, RuntimeBoot, Setup, debian_family,
    language::{Language, Template, cloud_config},
};
use crate::config::{ImageFiles, Profile, Repository, System};

const AUTOINSTALL: Template = Template {
    name: "autoinstall",
    language: Language::Yaml,
    source: include_str!("../../../../templates/autoinstall.yaml.j2"),
};
const HOOKS: &str = include_str!("../../../../templates/autoinstall.sh");

const CHOSEN_DISK: &str = "/dev/muster-chosen-disk";
/// The runtime replaces each, once it has its order.
const PLACEHOLDERS: [(&str, &str); 4] = [
    ("disk", CHOSEN_DISK),
    ("is_bios", "muster-is-bios"),
    ("is_uefi", "muster-is-uefi"),
    ("volume_group", "muster-volume-group"),
];
/// Those of Subiquity's keys that cloud-init does not have too.
const SECTIONS: &str = "early-commands late-commands error-commands storage identity snaps drivers codecs kernel \
    source updates shutdown user-data debconf-selections interactive-sections refresh-installer";
/// The ways in which casper can be told where its live system is.
const LIVE_SOURCES: [&str; 3] = ["url=", "iso-url=", "nfsroot="];

/// Without `cloud-config-url`, cloud-init would take `url` for its own and fetch the ISO again.
pub(super) fn arguments(boot: &RuntimeBoot) -> Vec<String> {
    let RuntimeBoot { profile, urls, .. } = *boot;
    let user_data = format!("cloud-config-url={}", urls.document(Document::UserData));
    let iso = urls.iso(&profile.image).map(|url| format!("url={url}"));
    ["ip=dhcp".to_owned(), "autoinstall".to_owned(), user_data].into_iter().chain(iso).collect()
}

pub(super) fn hooks(system: &System) -> String {
    debian_family::hooks(system, &[], HOOKS)
}

pub(super) fn render(setup: &Setup) -> Result<String, RenderError> {
    if lacks_live_system(setup.profile) {
        let image = &setup.profile.image.name;
        return Err(setup.refuse(format!("Ubuntu's installer boots from a whole ISO; give image {image} its `iso`")));
    }
    let own = setup.profile.templates.own.get(AUTOINSTALL.name);
    let mut data = AUTOINSTALL.render_data(own, &values(setup))?;
    let name = own.map_or(AUTOINSTALL.name.to_owned(), |own| own.path.display().to_string());
    add_handshake(setup, &mut data).map_err(|cause| RenderError::new(name, cause))?;
    Ok(cloud_config(&data))
}

/// An operator who brings a kernel and an initrd may have put the live system into that.
fn lacks_live_system(profile: &Profile) -> bool {
    let mut arguments = profile.installer_args.iter().chain(&profile.kernel_args);
    matches!(&profile.image.files, ImageFiles::Tree { own, .. } if own.kernel.is_none())
        && !arguments.any(|word| LIVE_SOURCES.iter().any(|key| word.starts_with(key)))
}

fn values(setup: &Setup) -> Value {
    let Profile { image, system, .. } = setup.profile;
    let mirror = setup
        .urls
        .repository(image)
        .filter(|_| matches!(&image.files, ImageFiles::Tree { own, .. } if own.kernel.is_some()));
    let mut values = debian_family::values(setup);
    for (name, placeholder) in PLACEHOLDERS {
        values[name] = placeholder.into();
    }
    for (index, repository) in system.repositories.iter().enumerate() {
        values["repositories"][index]["line"] = source_line(repository).into();
    }
    values["apt_settings"] = apt_settings(setup, mirror.as_deref()).into();
    values["mirror"] = json!(mirror);
    values
}

fn source_line(repository: &Repository) -> String {
    let Repository { url, gpg_key, suite, components, .. } = repository;
    let trust = if gpg_key.is_some() { "" } else { "[trusted=yes] " };
    format!("deb {trust}{url} {} {}", suite.as_deref().unwrap_or("./"), components.join(" ")).trim_end().to_owned()
}

/// Subiquity's own keys know neither exceptions from the proxy nor certificates.
fn apt_settings(setup: &Setup, mirror: Option<&str>) -> String {
    let system = &setup.profile.system;
    let urls = system.repositories.iter().map(|repository| repository.url.as_str()).chain(mirror);
    let direct = urls.filter(|url| setup.proxy().is_some() && setup.proxy_for(url).is_none()).filter_map(|url| {
        let url = Url::parse(url).ok()?;
        Some(format!("Acquire::{}::Proxy::{} \"DIRECT\";\n", url.scheme(), url.host_str()?))
    });
    let trust = "Acquire::https::CaInfo \"/run/muster-certificates.pem\";\n";
    direct.chain((!system.ca_certificates.is_empty()).then(|| trust.to_owned())).collect()
}

/// Left to itself, Subiquity takes the largest disk.
fn uses_only_chosen_disk(storage: &Value) -> bool {
    let is_chosen = |disk: &Value| disk["path"] == CHOSEN_DISK || disk["match"]["path"] == CHOSEN_DISK;
    let mut disks = storage["config"].as_array().into_iter().flatten().filter(|it| it["type"] == "disk").peekable();
    match storage.get("layout") {
        Some(layout) => layout["match"]["path"] == CHOSEN_DISK,
        None => disks.peek().is_some() && disks.all(is_chosen),
    }
}

/// Nothing of an operator's runs before the order, or after `completed`.
fn add_handshake(setup: &Setup, data: &mut Value) -> Result<(), String> {
    if let Some(stray) = SECTIONS.split(' ').find(|section| data.get(section).is_some()) {
        return Err(format!("`{stray}` stands outside `autoinstall`; indent it by two spaces"));
    }
    let answers = data.get_mut("autoinstall").and_then(Value::as_object_mut);
    let answers = answers.ok_or("it needs the key `autoinstall`; or begin it with {% extends \"autoinstall\" %}")?;
    if !answers.get("storage").is_some_and(uses_only_chosen_disk) {
        return Err(
            "`storage` must name muster's disk and no other, as in layout: {name: lvm, match: {path: {{ disk }} }}"
                .into(),
        );
    }
    let handshake = [
        ("early-commands", vec![setup.fetch_runtime(), Setup::runtime_phase("begin")], vec![]),
        ("late-commands", vec![], vec![Setup::runtime_phase("finish /target")]),
        ("error-commands", vec![], vec![Setup::runtime_phase("error")]),
    ];
    for (key, before, after) in handshake {
        let commands = answers.entry(key).or_insert(json!([])).as_array_mut();
        let commands = commands.ok_or_else(|| format!("`{key}` must be a list"))?;
        commands.splice(..0, before.into_iter().map(Value::from));
        commands.extend(after.into_iter().map(Value::from));
    }
    Ok(())
}
