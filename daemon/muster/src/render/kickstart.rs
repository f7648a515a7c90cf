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
    let begin = Setup::runtime_phase("begin");
    // The installed system's root in every supported version.
    let finish = Setup::runtime_phase("finish /mnt/sysroot");
    let handshake = [
        ("begin", format!("{} &&\n    {begin} && . /run/muster/target || exit 1", setup.fetch_runtime())),
        ("finish", finish.clone()),
        ("error", Setup::runtime_phase("error")),
    ];
    let own = setup.profile.templates.own.get(KICKSTART.name);
    values["handshake"] = handshake.into_iter().map(|(phase, lines)| (phase, code(&lines))).collect();
    let text = KICKSTART.render_own(own, &values)?;
    match own {
        Some(own) if !(text.contains(&begin) && text.contains(&finish) && text.contains("--only-use=$disk")) => {
            let cause = "a whole template needs {{ handshake.begin }} and `ignoredisk --only-use=$disk` in %pre, \
                         and {{ handshake.finish }} in %post --nochroot; or begin it with {% extends \"kickstart\" %}";
            Err(RenderError::new(own.path.display().to_string(), cause))
        }
        _ => Ok(text),
    }
}
