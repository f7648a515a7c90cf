//! debian-installer's preseed file and kernel arguments.

use serde_json::{Value, json};
use url::Url;

use super::{
    Document, RenderError, RuntimeBoot, Setup, debian_family,
    language::{Language, Template, code},
    setup::RUNTIME_PATH,
};
use crate::{
    config::{Distribution, ImageFiles, System},
    images::Release,
};

const PRESEED: Template = Template {
    name: "preseed",
    language: Language::Preseed,
    source: include_str!("../../../../templates/preseed.cfg.j2"),
};
const HOOKS: &str = include_str!("../../../../templates/preseed.sh");

const DEBIANS_MIRROR: &str = "http://deb.debian.org/debian";
/// The first is the one that a profile gets if it names none.
const TIME_SERVICES: [&str; 5] = ["systemd-timesyncd", "chrony", "ntpsec", "ntp", "openntpd"];

/// The network comes up before the file is read, so its answers are here.
pub(super) fn arguments(boot: &RuntimeBoot) -> Vec<String> {
    let fixed = [
        "auto=true",
        "priority=critical",
        // The runtime learns from this log which question the installer has stopped at.
        "DEBCONF_DEBUG=5",
        "interface=auto",
        // A port that first tries LACP can take 70 seconds.
        "netcfg/link_wait_timeout=120",
        "netcfg/dhcp_timeout=120",
        "netcfg/no_default_route=true",
    ];
    let own = [
        // Read only if DHCP names none, where the installer would stop to ask.
        format!("netcfg/get_nameservers={}", boot.urls.host()),
        format!("netcfg/hostname={}", boot.name),
        format!("preseed/url={}", boot.urls.document(Document::Preseed)),
    ];
    let domain = boot.domain.map(|domain| format!("netcfg/get_domain={domain}"));
    fixed.map(str::to_owned).into_iter().chain(own).chain(domain).collect()
}

pub(super) fn hooks(system: &System) -> String {
    // The mirror is read before there is an order to bring them.
    let certificates = String::from_iter(system.ca_certificates.iter().map(|certificate| &*certificate.0));
    let settings = [
        ("MIRROR_CERTIFICATES", &certificates[..]),
        ("HAS_REPOSITORIES", if system.repositories.is_empty() { "no" } else { "yes" }),
    ];
    debian_family::hooks(system, &settings, HOOKS)
}

pub(super) fn render(setup: &Setup) -> Result<String, RenderError> {
    let handshake = handshake(setup);
    let mut values = debian_family::values(setup);
    values["mirror"] = mirror(setup)?;
    values["mirror_packages"] = json!(mirror_packages(setup));
    values["handshake"] = code(&handshake);
    let own = setup.profile.templates.own.get(PRESEED.name);
    let text = PRESEED.render_own(own, &values)?;
    match own.zip(handshake_mistake(&text, &handshake)) {
        Some((own, cause)) => Err(RenderError::new(own.path.display().to_string(), cause)),
        None => Ok(text),
    }
}

fn handshake(setup: &Setup) -> String {
    // Standard input and descriptor 3 lead to debconf, and the installer waits for all who hold its output.
    let run = |phase| format!("{} </dev/null >/dev/null 2>&1 3>&-", Setup::runtime_phase(phase));
    let wget = "wget -q --no-proxy --tries=60 --waitretry=3 --timeout=30 --retry-connrefused";
    let fetch = format!("mkdir -p /run/muster && {wget} -O {RUNTIME_PATH} '{}'", setup.urls.runtime());
    [
        "# muster's order names the disk. With none named, partman would take the only one that there is.",
        "d-i partman-auto/disk string /dev/muster-chosen-disk",
        "d-i anna/choose_modules string openssh-server-udeb",
        &format!("d-i preseed/early_command string {fetch} && {}", run("hello")),
        "# Starts a key-only sshd, posts ssh-ready with the disks, and waits for the order.",
        &format!("d-i partman/early_command string {} && debconf-set-selections /run/muster/answers", run("begin")),
        "# Writes keys, network settings and files, runs the profile's scripts, and posts completed.",
        &format!("d-i preseed/late_command string {}", run("finish /target")),
    ]
    .join("\n")
}

/// Of two answers to one question the installer keeps the last, and says nothing.
fn handshake_mistake(text: &str, handshake: &str) -> Option<String> {
    let Some((before, after)) = text.split_once(handshake) else {
        return Some(
            "a whole template needs {{ handshake }} on a line; or begin it with {% extends \"preseed\" %}".into(),
        );
    };
    let questions = |text| str::lines(text).filter_map(question);
    let twice = questions(before).chain(questions(after)).find(|own| questions(handshake).any(|ours| ours == *own))?;
    Some(format!("muster's handshake answers {twice}; remove that line, and use `post_scripts` or `disk` for its job"))
}

fn question(line: &str) -> Option<&str> {
    line.split_whitespace().nth(1).filter(|_| !line.trim_start().starts_with('#'))
}

/// The image's packages if it has any, else Debian's.
fn mirror(setup: &Setup) -> Result<Value, RenderError> {
    let image = &setup.profile.image;
    let own = setup.urls.repository(image).filter(|_| setup.release.as_ref().is_none_or(|it| it.has_packages));
    let is_unsigned = own.is_some() && matches!(image.files, ImageFiles::Iso { .. });
    let text = own.unwrap_or_else(|| DEBIANS_MIRROR.to_owned());
    let url = Url::parse(&text).map_err(|error| setup.refuse(format!("image {}: {error}", image.name)))?;
    let declared = || Some(Release::new(Distribution::Debian, image.version.as_ref()?));
    Ok(json!({
        "protocol": url.scheme(),
        // As it was written: parsing would put a placeholder in lower case.
        "host": text.split('/').nth(2),
        "directory": url.path(),
        "proxy": setup.proxy_for(&text),
        "suite": setup.release.clone().or_else(declared).and_then(|release| release.codename),
        "is_unsigned": is_unsigned,
        "is_debians": url.domain().is_some_and(|host| host.ends_with(".debian.org")),
    }))
}

/// Where the profile has repositories, its packages wait until the late command has added those.
fn mirror_packages(setup: &Setup) -> Vec<String> {
    let system = &setup.profile.system;
    let mut packages = setup.packages();
    if !packages.iter().any(|name| TIME_SERVICES.contains(&name.as_str())) {
        packages.push(TIME_SERVICES[0].to_owned());
    }
    let is_late = |name: &String| !system.repositories.is_empty() && system.packages.contains(name);
    packages.retain(|name| !is_late(name) || name == "ca-certificates");
    packages
}
