//! Anaconda's kickstart file and kernel arguments.

use serde_json::json;

use super::{
    Document, RenderError, RuntimeBoot, Setup,
    language::{Language, Template, code},
    proxy::proxy_for,
};
use crate::config::{Distribution, ImageFiles};

const KICKSTART: Template = Template {
    name: "kickstart",
    language: Language::Kickstart,
    source: include_str!("../../../../templates/kickstart.ks.j2"),
};
pub(super) const HOOKS: &str = include_str!("../../../../templates/kickstart.sh");

const ONLY_DISK: &str = "/tmp/muster-disk.ks";
const SECTIONS: [&str; 9] =
    ["%pre", "%pre-install", "%post", "%onerror", "%traceback", "%packages", "%addon", "%anaconda", "%certificate"];

const OLDEST_EL: u32 = 8;
/// The first with `timesource`.
const TIMESOURCE_EL: u32 = 9;
const TIMESOURCE_FEDORA: u32 = 33;
/// A version from here on is Fedora's, where nothing else tells.
const OLDEST_FEDORA: u32 = 28;

pub(super) fn arguments(boot: &RuntimeBoot) -> Vec<String> {
    let RuntimeBoot { profile, urls, domain, .. } = *boot;
    let repository = urls.repository(&profile.image);
    let proxy = repository.as_ref().and_then(|url| proxy_for(profile, urls, domain, url));
    let sources = repository.iter().map(|url| format!("inst.repo={url}"));
    let sources = sources.chain(proxy.map(|proxy| format!("inst.proxy={proxy}")));
    [format!("inst.ks={}", urls.document(Document::Kickstart))].into_iter().chain(sources).collect()
}

pub(super) fn render(setup: &Setup) -> Result<String, RenderError> {
    let image = &setup.profile.image;
    let major = match &setup.release {
        Some(release) => release.major(),
        None => image
            .version
            .as_deref()
            .and_then(|version| muster_core::text::version_numbers(version).first()?.to_owned().try_into().ok()),
    };
    let is_fedora = match &setup.release {
        Some(release) => release.distribution == Distribution::Fedora,
        None => major >= Some(OLDEST_FEDORA),
    };
    if let Some(old) = major.filter(|major| *major < if is_fedora { OLDEST_FEDORA } else { OLDEST_EL }) {
        let cause = format!(
            "image {} is of version {old}; muster installs Enterprise Linux from 8 and Fedora from 28",
            image.name
        );
        return Err(setup.refuse(cause));
    }

    let mut values = setup.values();
    let lacks_packages = matches!(image.files, ImageFiles::Kernel { .. })
        || setup.release.as_ref().is_some_and(|release| !release.has_packages);
    let source = match setup.urls.repository(image) {
        Some(url) if !lacks_packages => Some(url),
        own => match setup.profile.system.repositories.first() {
            None if own.is_some() => {
                let cause =
                    format!("image {} has no packages; list a mirror's BaseOS first in `repositories`", image.name);
                return Err(setup.refuse(cause));
            }
            first => first.map(|repository| repository.url.clone()),
        },
    };
    if let Some(repositories) = values["repositories"].as_array_mut() {
        repositories.retain(|repository| repository["url"].as_str() != source.as_deref());
    }
    values["source"] = json!(source.map(|url| json!({"proxy": setup.proxy_for(&url), "url": url})));
    values["has_timesource"] =
        json!(major.is_none_or(|it| it >= if is_fedora { TIMESOURCE_FEDORA } else { TIMESOURCE_EL }));
    values["major_version"] = json!(major);
    // Anaconda puts them between double quotes in a file that a shell reads. The runtime adds such ones itself.
    let arguments = setup.kernel_args();
    values["appended_args"] = json!(Some(&arguments).filter(|words| !words.concat().contains(['$', '`', '"', '\\'])));
    let (fetch, begin) = (setup.fetch_runtime(), Setup::runtime_phase("begin"));
    let begin = format!(
        "{fetch} &&\n    {begin} && . /run/muster/target &&\n    echo \"ignoredisk --only-use=$disk\" >{ONLY_DISK} || exit 1"
    );
    // The installed system's root in every supported version.
    let finish = Setup::runtime_phase("finish /mnt/sysroot");
    values["handshake"] =
        json!({"begin": code(&begin), "finish": code(&finish), "error": code(&Setup::runtime_phase("error"))});
    let own = setup.profile.templates.own.get(KICKSTART.name);
    let text = KICKSTART.render_own(own, &values)?;
    match own.map(|own| (own, check_sections(&text, &begin, &finish))) {
        Some((own, Err(cause))) => Err(RenderError::new(own.path.display().to_string(), cause)),
        _ => Ok(text),
    }
}

/// Anaconda finds such mistakes only after the disk is cleared, or would erase every disk by them.
fn check_sections(text: &str, begin: &str, finish: &str) -> Result<(), String> {
    let (mut commands, mut sections, mut is_open) = (Vec::new(), Vec::<(&str, String)>::new(), false);
    for line in text.lines() {
        match (line.split_whitespace().next().unwrap_or_default(), sections.last_mut().filter(|_| is_open)) {
            ("%end", Some(_)) => is_open = false,
            ("%end", None) => return Err("it has an `%end` outside any section; remove that".to_owned()),
            (word, Some((header, _))) if SECTIONS.contains(&word) => {
                return Err(format!("`{header}` lacks its `%end`"));
            }
            (_, Some((_, body))) => body.extend([line, "\n"]),
            (word, None) if SECTIONS.contains(&word) => {
                sections.push((line.trim(), String::new()));
                is_open = true;
            }
            (_, None) => commands.push(line.trim()),
        }
    }
    let of_kind = |kind| sections.iter().filter(move |(header, _)| header.split_whitespace().next() == Some(kind));
    let need = if let Some((header, _)) = sections.last().filter(|_| is_open) {
        return Err(format!("`{header}` lacks its `%end`"));
    } else if !of_kind("%pre")
        .next()
        .is_some_and(|(header, body)| header.contains("--erroronfail") && body.contains(begin))
    {
        "{{ handshake.begin }} in its first %pre, with --erroronfail".to_owned()
    } else if !of_kind("%post")
        .next_back()
        .is_some_and(|(header, body)| header.contains("--nochroot") && body.contains(finish))
    {
        "{{ handshake.finish }} in its last %post, with --nochroot".to_owned()
    } else if !commands.contains(&format!("%include {ONLY_DISK}").as_str()) {
        format!("`%include {ONLY_DISK}`, which hides the other disks")
    } else if text.lines().any(|line| line.split_whitespace().next() == Some("ignoredisk")) {
        return Err("muster writes `ignoredisk` itself; remove it, and choose the disk with the `disk` key".to_owned());
    } else {
        return Ok(());
    };
    Err(format!("a whole template needs {need}; or begin it with {{% extends \"kickstart\" %}}"))
}
