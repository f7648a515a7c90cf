//! Rendering everything once, so that a mistake in a template shows before a machine boots.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use muster_core::mac::MacAddr;

use super::{Dialect, Document, RenderError, RuntimeBoot, Setup};
use crate::{
    config::{Config, Machine, Nic, Profile, Script},
    images,
};

#[derive(Debug, thiserror::Error)]
#[error("{}", .0.iter().map(|error| format!("error: {error}")).collect::<Vec<_>>().join("\n"))]
pub struct Mistakes(BTreeSet<RenderError>);

pub fn check(config: &Config) -> Result<(), Mistakes> {
    let mut releases = BTreeMap::new();
    let mut check = |machine: &Machine, profile: &Profile| {
        let image = &profile.image;
        let release = releases
            .entry(image.name.clone())
            .or_insert_with(|| images::known_release(&config.server.state_dir, image));
        mistakes(&Setup::preview_of(config, machine, profile, release.clone()))
    };
    let (mut found, mut seen) = (BTreeSet::new(), HashSet::new());
    for machine in config.machines.values() {
        let Some(profile) = &machine.profile else { continue };
        // The built-in templates work for every machine, and a lab may have thousands.
        if seen.insert((profile.name.clone(), profile.installer.word(), profile.image.name.clone()))
            || has_templates(profile)
        {
            found.extend(check(machine, profile));
        }
    }
    for profile in config.profiles.values().filter(|profile| !seen.iter().any(|(name, ..)| *name == profile.name)) {
        found.extend(check(&sample_machine(profile), profile));
    }
    if found.is_empty() { Ok(()) } else { Err(Mistakes(found)) }
}

fn has_templates(profile: &Profile) -> bool {
    !profile.templates.own.is_empty() || profile.system.post_scripts.iter().any(|it| matches!(it, Script::Template(_)))
}

fn mistakes(setup: &Setup) -> Vec<RenderError> {
    let scripts = [Dialect::Ipxe, Dialect::Grub].map(|dialect| RuntimeBoot::preview(setup).script(dialect));
    let documents = Document::of(setup.profile.installer).iter().map(|document| document.render(setup));
    scripts.into_iter().chain(documents).filter_map(Result::err).chain(setup.scripts().err()).collect()
}

/// For a profile that no machine has yet.
fn sample_machine(profile: &Arc<Profile>) -> Machine {
    let mac: MacAddr = "02:00:00:00:00:01".parse().expect("it is a MAC");
    let nic = Nic { mac, ip: Some([192, 0, 2, 2].into()), network: None, default_route: true };
    Machine {
        file: Default::default(),
        name: "sample".parse().expect("it is a name"),
        nics: vec![nic],
        profile: Some(profile.clone()),
        membership: None,
        dhcp_options: Default::default(),
    }
}
