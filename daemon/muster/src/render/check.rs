//! Rendering everything once, so that a mistake in a template shows before a machine boots.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use muster_core::{mac::MacAddr, name::MachineName};

use super::{Dialect, Document, RenderError, RuntimeBoot, Setup};
use crate::{
    config::{Config, Machine, Nic, Profile, Script},
    images,
};

/// Each with the first machine that it was found for.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.iter().map(|(error, machine)| format!("error: {error} (for {machine})")).collect::<Vec<_>>().join("\n"))]
pub struct Mistakes(BTreeMap<RenderError, MachineName>);

pub fn check(config: &Config) -> Result<(), Mistakes> {
    check_machines(config, true)
}

/// Of the machines that only override keys of a profile, takes the first: a lab may have thousands.
pub fn check_quickly(config: &Config) -> Result<(), Mistakes> {
    check_machines(config, false)
}

fn check_machines(config: &Config, is_thorough: bool) -> Result<(), Mistakes> {
    let (mut releases, mut found, mut seen) = (BTreeMap::new(), BTreeMap::new(), HashSet::new());
    let mut check = |machine: &Machine, profile: &Profile| {
        let image = &profile.image;
        let release = releases
            .entry(image.name.clone())
            .or_insert_with(|| images::known_release(&config.server.state_dir, image));
        for mistake in mistakes(&Setup::preview_of(config, machine, profile, release.clone())) {
            found.entry(mistake).or_insert_with(|| machine.name.clone());
        }
    };
    for machine in config.machines.values() {
        let Some(profile) = &machine.profile else { continue };
        let overrides = is_thorough.then_some(Arc::as_ptr(profile));
        let kind = (profile.name.clone(), profile.installer.word(), profile.image.name.clone(), overrides);
        if seen.insert(kind) || has_templates(profile) {
            check(machine, profile);
        }
    }
    for profile in config.profiles.values().filter(|profile| !seen.iter().any(|(name, ..)| *name == profile.name)) {
        check(&sample_machine(profile), profile);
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
        name: "any-machine".parse().expect("it is a name"),
        nics: vec![nic],
        profile: Some(profile.clone()),
        is_protected: false,
        membership: None,
        bootstraps: None,
        bmc: None,
        power: None,
        vm: None,
        dhcp_options: Default::default(),
    }
}
