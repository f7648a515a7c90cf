//! Which system an image installs.

use muster_core::firmware::Arch;
use serde::{Deserialize, Serialize};

use super::layout::Layout;
use crate::config::{Distribution, Image, ImageFiles};

const DEBIAN_CODENAMES: [(&str, &str); 5] =
    [("11", "bullseye"), ("12", "bookworm"), ("13", "trixie"), ("14", "forky"), ("15", "duke")];

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Release {
    pub distribution: Distribution,
    /// Such as `9.4`, `24.04.1` or `42.20250803.3.0`.
    pub version: String,
    /// The folder in `dists/` of Debian and Ubuntu, such as `trixie`.
    pub codename: Option<String>,
    /// `None` where the image does not tell, or has several.
    pub arch: Option<Arch>,
    pub repositories: Vec<Repository>,
    /// False for an image that only starts an installer, such as a boot ISO.
    pub has_packages: bool,
}

/// A variant of an install tree, such as AppStream.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repository {
    pub name: String,
    /// From the root of the tree, which is itself `.`. On a mirror it may begin with `..`.
    pub path: String,
}

impl Release {
    /// Debian's version may be given as its number or as its codename.
    pub fn new(distribution: Distribution, version: &str) -> Self {
        let is_meant = |(number, name): &(&str, &str)| version.split('.').next() == Some(number) || version == *name;
        let (version, codename) = match DEBIAN_CODENAMES.into_iter().find(is_meant) {
            _ if distribution != Distribution::Debian => (version, None),
            Some((number, name)) => (if version == name { number } else { version }, Some(name)),
            None => (version, Some(version).filter(|name| name.starts_with(char::is_alphabetic))),
        };
        Self {
            distribution,
            version: version.to_owned(),
            codename: codename.map(str::to_owned),
            arch: None,
            repositories: Vec::new(),
            has_packages: false,
        }
    }

    /// The number that the version begins with.
    pub fn major(&self) -> Option<u32> {
        self.version.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()
    }

    /// The image's keys, laid over what was found in it.
    pub(super) fn of(image: &Image, found: Option<&Layout>) -> Option<Self> {
        let Some(found) = found else {
            let has_packages = matches!(image.files, ImageFiles::Iso { .. } | ImageFiles::Tree { .. });
            return Some(Self { has_packages, ..Self::new(image.distribution?, image.version.as_ref()?) });
        };
        let distribution = image.distribution.or(found.distribution)?;
        let mut versions = [&image.version, &found.version].into_iter().flatten().map(|it| Self::new(distribution, it));
        // A suite such as `stable` gives way to its number.
        let release = versions.clone().find(|release| release.major().is_some()).or(versions.next())?;
        Some(Self {
            codename: found.codename.clone().or(release.codename),
            arch: found.arch(),
            repositories: found.repositories.clone(),
            has_packages: found.has_packages || (found.builds.is_empty() && found.distribution.is_none()),
            ..release
        })
    }
}
