//! Whether the daemon would find its clouds, as far as another process can tell.

use std::{collections::BTreeSet, io::ErrorKind};

use nix::unistd::User;

use super::{Cloud, CloudError, Environment};
use crate::{
    config::{Config, IronicApi, Protocol, Trust},
    unit::Unit,
};

/// `Ok` has what seems wrong from here, but may be right for the daemon.
pub fn check(config: &Config) -> Result<Vec<String>, CloudError> {
    let of_machines = config.machines.values().filter_map(|machine| machine.bmc.as_deref());
    let of_leases = config.host_leases.iter().filter_map(|leases| leases.ironic.as_ref());
    let clouds = of_machines.chain(of_leases).filter_map(|bmc| match &bmc.protocol {
        Protocol::Ironic(IronicApi::Cloud { cloud, clouds_file }) => {
            Some((cloud.as_deref(), clouds_file.as_deref(), bmc.is_trust_given))
        }
        _ => None,
    });
    let unit = Unit::installed().filter(|unit| unit.config() == config.file);
    let environment = unit.as_ref().map_or_else(Environment::own, environment_of);
    let has_unseen_variables = unit.as_ref().is_some_and(|unit| unit.last("EnvironmentFile").is_some());
    let mut doubts = Vec::new();
    for (name, file, is_trust_given) in BTreeSet::from_iter(clouds) {
        let Err(error) = Cloud::find(name, file, is_trust_given.then_some(&Trust::System), &environment) else {
            continue;
        };
        let is_certain = match &error {
            CloudError::Nowhere { .. } => false,
            CloudError::Unreadable { path, error } => {
                error.kind() != ErrorKind::PermissionDenied && !path.starts_with("/run/credentials")
            }
            CloudError::Invalid { .. } => !has_unseen_variables || (name.is_some() && file.is_some()),
        };
        if is_certain {
            return Err(error);
        }
        doubts.push(format!("unless the daemon has other variables or rights than this command: {error}"));
    }
    doubts.dedup();
    Ok(doubts)
}

fn environment_of(unit: &Unit) -> Environment {
    let user = User::from_name(unit.last("User").unwrap_or("root")).ok().flatten();
    let home = user.map(|user| ("HOME".to_owned(), user.dir.display().to_string()));
    let assignments = unit.words("Environment");
    let set = assignments.iter().filter_map(|it| it.split_once('=')).map(|(name, value)| (name.into(), value.into()));
    home.into_iter().chain(set).collect()
}
