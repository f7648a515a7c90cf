//! Fedora, RHEL and its rebuilds.

use ini::Ini;

use super::{Layout, Probe, arch_in, plain, pxeboot, version_in};
use crate::{config::Distribution, images::Repository};

const MOST_VARIANTS: usize = 16;
/// How a release's name or a volume id begins, in lower case and with spaces for hyphens.
const NAMES: [(&str, Distribution); 12] = [
    ("red hat enterprise", Distribution::Rhel),
    ("rhel", Distribution::Rhel),
    ("rocky", Distribution::Rocky),
    ("alma", Distribution::Alma),
    ("centos stream", Distribution::CentosStream),
    ("fedora", Distribution::Fedora),
    ("centos", Distribution::OtherEl),
    ("oracle", Distribution::OtherEl),
    ("ol ", Distribution::OtherEl),
    ("eurolinux", Distribution::OtherEl),
    ("miracle", Distribution::OtherEl),
    ("springdale", Distribution::OtherEl),
];

/// A DVD or a mirror, which has a `.treeinfo`.
pub(super) fn described(files: &dyn Probe) -> Option<Layout> {
    let info = Ini::load_from_str_noescape(&files.text(".treeinfo").or_else(|| files.text("treeinfo"))?).ok()?;
    // `[general]` is the older form.
    let get = |section, key, older| info.get_from(Some(section), key).or(info.get_from(Some("general"), older));
    let name = get("release", "name", "family")?;
    let mut build = pxeboot(files, get("tree", "arch", "arch").and_then(arch_in));
    for member in [&mut build.kernel, &mut build.initrd].into_iter().flatten() {
        member.sha256 = info.get_from(Some("checksums"), &member.path).and_then(|sum| sum.parse().ok());
    }
    let variants = info.iter().filter_map(|(section, keys)| {
        let path = keys.get("repository")?.trim_end_matches('/');
        let is_plain = path.split('/').all(|name| plain(name).is_some());
        is_plain.then_some(Repository { name: plain(section?.strip_prefix("variant-")?)?, path: path.to_owned() })
    });
    let repositories = with_packages(files, variants.take(MOST_VARIANTS).collect());
    let has_base_os = repositories.iter().any(|repository| repository.name == "BaseOS");
    Some(Layout {
        distribution: distribution(name).or(has_base_os.then_some(Distribution::OtherEl)),
        version: get("release", "version", "version").and_then(plain),
        codename: None,
        has_packages: !repositories.is_empty(),
        repositories,
        builds: vec![build],
    })
}

/// A boot ISO, with a volume id such as `Rocky-9-4-x86_64-dvd` or `Fedora-S-dvd-x86_64-42`.
pub(super) fn undescribed(files: &dyn Probe) -> Option<Layout> {
    // A time, the release or only its version, and the architecture.
    let disc = files.text(".discinfo").unwrap_or_default();
    let (release, label) = (disc.lines().nth(1).unwrap_or_default(), files.label());
    let build = pxeboot(files, arch_in(&disc).or(arch_in(label)));
    // A live desktop has a kernel in the same place, and starts no installer.
    if build.kernel.is_none() || files.has("LiveOS/squashfs.img") {
        return None;
    }
    let numbers: Vec<&str> = label.split('-').filter(|word| word.parse::<u16>().is_ok()).take(2).collect();
    let repositories = with_packages(files, Vec::new());
    Some(Layout {
        distribution: distribution(release).or(distribution(label)),
        version: plain(&numbers.join(".")).or(version_in(release)),
        codename: None,
        has_packages: !repositories.is_empty(),
        repositories,
        builds: vec![build],
    })
}

/// Those that are there, or else the tree's root if it is a repository.
fn with_packages(files: &dyn Probe, mut repositories: Vec<Repository>) -> Vec<Repository> {
    if repositories.is_empty() {
        repositories.push(Repository { name: "base".to_owned(), path: ".".to_owned() });
    }
    repositories.retain(|repository| files.has(&format!("{}/repodata/repomd.xml", repository.path)));
    repositories
}

fn distribution(name: &str) -> Option<Distribution> {
    let name = name.to_ascii_lowercase().replace(['-', '_'], " ");
    NAMES.into_iter().find(|(start, _)| name.starts_with(start)).map(|(_, distribution)| distribution)
}
