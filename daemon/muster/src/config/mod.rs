//! The configuration: TOML files, read and validated into types that cannot be wrong.
//!
//! Files are parsed, their declarations gathered by name, and each kind is read by the module of
//! that name. A reader asks for all of its keys before it gives up, so one run shows every mistake.

mod added;
mod addresses;
mod api;
mod attachment;
mod balancing;
mod blueprint;
mod bmc;
mod catalog;
pub mod cloud;
mod cluster;
mod cluster_access;
mod credential;
mod declarations;
mod dhcp_options;
mod disk;
mod distribution;
mod dns;
mod dns_records;
pub mod encoding;
mod face;
mod file;
mod foreign;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod host_leases;
mod identity;
pub mod ignition;
mod image;
mod installer;
mod kernel_args;
mod links;
mod live;
mod loading;
mod machine;
mod membership;
mod model;
mod named;
mod network;
pub mod openshift;
mod power;
mod preparation;
mod problem;
mod profile;
mod recard;
mod redact;
pub mod rewrite;
mod server;
pub mod spelling;
mod ssh_keys;
mod steps;
mod syntax;
mod system;
mod table;
mod templates;
#[cfg(test)]
mod tests;
mod value;
mod vips;
mod vm;
mod webhook;
mod yaml;

use std::path::{Path, PathBuf};

pub use added::{Card, Edit, NewMachine, declaration, table_lines};
pub use api::Api;
pub use attachment::read_text;
pub use balancing::{Balancer, Balancing};
pub use blueprint::{Blueprint, Cni};
pub use bmc::{Bmc, BmcLogin, BootMode, Ipmi, IronicApi, Protocol, Trust};
pub use cluster::API_PORT;
pub use cluster_access::{Access, ControlHost};
pub use distribution::Distribution;
pub use face::Face;
pub use foreign::Foreign;
pub use host_leases::HostLeases;
pub use installer::Installer;
pub use links::{Addressing, Bond, Networking};
pub use live::LiveConfig;
pub use model::*;
pub use muster_core::cluster::Role;
pub use named::NamedPath;
pub use openshift::Openshift;
pub use power::Pace;
pub use preparation::{CgroupDriver, Firewall, Origin, Ports, Preparation};
pub use problem::Problems;
pub use recard::with_other_cards;
pub use redact::redact;
pub use server::Server;
pub use steps::{Checkout, PostStep, StepAction, Steps};
pub use system::{
    Account, Certificate, FileSystem, OwnFile, Partition, Password, Repository, Script, SerialConsole, Sudo, System,
};
pub use templates::{OwnTemplate, Templates};
pub use value::parse_duration;
pub use vm::{Bridge, OwnNetwork, Vm};
pub use webhook::Webhook;
pub use yaml::yaml_documents;

use declarations::Declarations;
use problem::{Checked, Report};
use syntax::Document;

pub const DEFAULT_FILE: &str = "/etc/muster/muster.toml";

/// Reads the file at `path`, the `conf.d` beside it, and the machines in the state folder.
pub fn load(path: &Path) -> Result<Config, Problems> {
    load_edited(path, None)
}

/// As it would be after `edit`.
pub fn load_edited(path: &Path, edit: Option<Edit>) -> Result<Config, Problems> {
    let report = Report::default();
    report.conclude(read(path, edit, &report))
}

/// Whether the file is still as the package brought it.
pub fn is_untouched(path: &Path) -> bool {
    std::fs::read(path).is_ok_and(|found| found == include_bytes!("../../../../packaging/muster.toml"))
}

/// As [`load`], but never to be served: a placeholder stands for a credential that only the service can read.
pub fn preview(path: &Path) -> Result<Config, Problems> {
    let report = Report::for_preview();
    report.conclude(read(path, None, &report))
}

/// What can be made of a configuration, whatever is wrong with it.
pub struct Inspection {
    /// Without the tables that have a mistake.
    pub config: Option<Config>,
    pub problems: Option<Problems>,
    /// The main file and those of `conf.d`.
    pub files: Vec<PathBuf>,
    pub paths: Vec<NamedPath>,
}

pub fn inspect(path: &Path) -> Inspection {
    let report = Report::for_preview();
    let config = read(path, None, &report);
    let files = file::main_and_conf_d(path, &Report::default()).into_iter().map(|file| file.path).collect();
    let problems = report.conclude(config.as_ref().map_err(|reported| *reported)).err();
    Inspection { config: config.ok(), problems, files, paths: report.paths.take() }
}

fn read(path: &Path, edit: Option<Edit>, report: &Report) -> Checked<Config> {
    let files = file::main_and_conf_d(path, report);
    let documents: Vec<_> = files.iter().map(|file| Document::parse(file, report)).collect();
    let mut declared = Declarations::gather(&documents, report);
    let state_dir = server::state_dir(&declared.server);
    let server = server::read(&declared.server, &state_dir);

    let mut added_files = state_dir.map(|folder| file::machines_d(&folder, report)).unwrap_or_default();
    edit.into_iter().for_each(|edit| edit.apply(&mut added_files));
    let added: Vec<_> = added_files.iter().map(|file| Document::parse(file, report)).collect();
    declared.add_machines(&added, report);

    let key_files = ssh_keys::KeyFiles::default();
    let mut addresses = addresses::Addresses::default();
    let networks = declared.catalog("network", |name, value| network::read(name, value, &mut addresses));
    let mut images = declared.catalog("image", image::read);
    let resources = profile::Resources { images: &images, key_files: &key_files };
    let known = openshift::Known { server: &server, networks: &networks, resources };
    let clusters = declared.catalog("cluster", |name, value| cluster::read(name, value, known));
    for settings in clusters.valid().filter_map(|cluster| cluster.openshift.as_ref()) {
        images.share(settings.image.name.clone(), settings.image.clone());
    }
    let resources = profile::Resources { images: &images, key_files: &key_files };
    let profiles = declared.catalog("profile", |name, value| profile::read(name, value, resources));
    let bmcs = declared.catalog("bmc", |_, value| bmc::shared(value));
    let known =
        machine::Known { networks: &networks, profiles: &profiles, clusters: &clusters, bmcs: &bmcs, resources };
    let machines = declared.catalog("machine", |name, value| machine::read(name, value, known, &mut addresses));
    let dns = dns::read(&declared, &server);
    let pace = power::pace(&declared);
    let host_leases = host_leases::read(&declared, &bmcs, &machines);
    let face = face::read(&declared, &server, &machines);
    let api = api::read(&declared, &server);
    let webhooks = declared.catalog("webhook", |_, value| webhook::read(value));

    let machines = machines.into_valid();
    power::check_distinct(machines.values(), &declared);
    links::check(&machines, &networks, &declared);
    cluster::check_endpoints(&machines, &declared);
    let machines_by_mac =
        machines.values().flat_map(|machine| machine.nics.iter().map(|nic| (nic.mac, machine.clone()))).collect();
    let has_all_networks = networks.all().is_ok();
    let mut config = Config {
        file: std::path::absolute(path).unwrap_or_else(|_| path.to_owned()),
        server: server?,
        dns: dns?,
        pace: pace?,
        host_leases: host_leases?,
        face: face?,
        api: api?,
        webhooks: webhooks.into_valid(),
        networks: networks.into_valid(),
        images: images.into_valid(),
        profiles: profiles.into_valid(),
        clusters: clusters.into_valid(),
        machines,
        machines_by_mac,
    };
    vips::check(&config, &declared, has_all_networks);
    vips::add_names(&mut config);
    openshift::check_members(&config, &declared);
    openshift::add_names(&mut config);
    openshift::settle(&mut config);
    Ok(config)
}

/// Reads only `[server]`, so that a command works while the rest is being edited.
/// Without a file at `path`, the defaults apply.
pub fn locate(path: &Path) -> Result<Server, Problems> {
    read_server(path, |keys, report| report.conclude(server::read(keys, &server::state_dir(keys))))
}

/// As [`locate`], for what needs only `socket` and `state_dir`: a mistake in another key is passed over.
pub fn locate_daemon(path: &Path) -> Result<Server, Problems> {
    let is_the_usual = path == Path::new(DEFAULT_FILE);
    locate(path).or_else(|problems| {
        read_server(path, |keys, _| Ok(server::only_places(keys, is_the_usual))).ok().flatten().ok_or(problems)
    })
}

fn read_server<T: Default>(
    path: &Path,
    read: impl FnOnce(&server::Keys, &Report) -> Result<T, Problems>,
) -> Result<T, Problems> {
    if matches!(path.try_exists(), Ok(false)) {
        return Ok(T::default());
    }
    let (report, elsewhere) = (Report::default(), Report::default());
    let mut files = Vec::from_iter(file::main(path, &report));
    files.extend(file::conf_d(path, &elsewhere));
    let documents: Vec<_> = files
        .iter()
        .map(|file| Document::parse_with(file, |lost| if server::is_among(lost) { &report } else { &elsewhere }))
        .collect();
    read(&server::Keys::gather(&documents, &report), &report)
}
