//! The images as operators see them.

use muster_core::{
    firmware::Arch,
    name::{ImageName, ProfileName},
};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Holding, holdings, known_release};
use crate::config::{Config, Distribution};

#[derive(Serialize, JsonSchema)]
pub struct ImageView {
    pub name: ImageName,
    pub kind: Option<&'static str>,
    pub source: Option<String>,
    pub distribution: Option<Distribution>,
    pub version: Option<String>,
    pub arch: Option<Arch>,
    #[serde(flatten)]
    pub holding: Holding,
    pub profiles: Vec<ProfileName>,
    pub machines: usize,
}

/// Reads the disk, and writes nothing.
pub fn listing(config: &Config) -> Vec<ImageView> {
    let state_dir = &config.server.state_dir;
    let row = |(name, holding): (ImageName, Holding)| {
        let image = config.images.get(&name);
        let release = image.and_then(|image| known_release(state_dir, image));
        let in_use = config.machines.values().filter_map(|machine| machine.profile.as_ref());
        ImageView {
            kind: image.map(|image| image.files.key()),
            source: image.map(|image| image.files.source().to_string()),
            distribution: release.as_ref().map(|it| it.distribution).or(image.and_then(|it| it.distribution)),
            arch: release.as_ref().and_then(|release| release.arch),
            version: release.map(|it| it.version).or(image.and_then(|it| it.version.clone())),
            holding,
            profiles: config
                .profiles
                .iter()
                .filter(|(_, it)| it.image.name == name)
                .map(|(name, _)| name.clone())
                .collect(),
            machines: in_use.filter(|profile| profile.image.name == name).count(),
            name,
        }
    };
    holdings(state_dir, &config.images).into_iter().map(row).collect()
}
