//! Adding, renaming and removing machines while the daemon runs.
//!
//! A change is checked against the files as they are now, so that the next start accepts it, and
//! only that change is taken: other edits to the files wait for a reload.

mod rename;

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use muster_core::{
    discovery::Discovered,
    lifecycle::{Input, State},
    name::MachineName,
};
pub use rename::rename;
use tracing::info;

use crate::{
    app::App,
    config::{self, Config, Edit, Machine, NewMachine, Problems, rewrite},
    durable,
    net::Mismatch,
    render::{self, Mistakes},
    tracker::{ApplyError, declared},
};

/// The group may run `muster check`.
const MODE: u32 = 0o640;

#[derive(Debug, thiserror::Error)]
pub enum RosterError {
    #[error("nothing was changed, because the configuration would not be valid:\n{0}")]
    Invalid(#[from] Problems),
    #[error("nothing was changed, because the machine's documents cannot be made:\n{0}")]
    Templates(#[from] Mistakes),
    #[error(transparent)]
    Mismatch(#[from] Mismatch),
    #[error("{what} is that of {name}, which is declared in {}; choose another, or remove that machine", file.display())]
    Taken { what: &'static str, name: MachineName, file: PathBuf },
    #[error("{name} is declared in {}, which muster does not edit; remove it there, and run `muster reload`", file.display())]
    NotAdded { name: MachineName, file: PathBuf },
    #[error("{0} is installing now; wait for it, or run `muster cancel {0}` first")]
    Installing(MachineName),
    #[error("{name} cannot be renamed now, since {why}")]
    TiedToName { name: MachineName, why: &'static str },
    #[error("{name} is declared in {}, which the daemon does not edit; change its name there, and ask again before any reload", file.display())]
    NotRenamed { name: MachineName, file: PathBuf },
    #[error("{} has been changed, and no longer declares {name} as the daemon has it; run `muster reload` first", file.display())]
    Stale { name: MachineName, file: PathBuf },
    #[error("cannot change {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Apply(#[from] ApplyError),
}

/// Returns the machine, and whether it was a discovered one.
pub async fn add(app: App, mut new: NewMachine) -> Result<(Arc<Machine>, bool), RosterError> {
    let _turn = app.reconfiguring.lock().await;
    let running = app.config();
    let discovered = take_other_cards(&app, &mut new).await;
    check_is_new(&running, &new)?;
    let path = unused_file(&running, new.name.as_str());
    let addition = Addition::check(&app, path, new.to_toml(), std::slice::from_ref(&new.name))?;
    let machine = addition.machines[0].clone();
    addition.make(&app).await?;
    Ok((machine, discovered))
}

/// A new file in `machines.d`. From its check until it is made, `reconfiguring` must be held.
pub struct Addition {
    path: PathBuf,
    text: String,
    config: Config,
    /// In the order of their names as given.
    pub machines: Vec<Arc<Machine>>,
}

impl Addition {
    pub fn check(app: &App, path: PathBuf, text: String, names: &[MachineName]) -> Result<Self, RosterError> {
        let running = app.config();
        let checked = load(&running, Some(Edit::Add { path: path.clone(), text: text.clone() }))?;
        let Some(machines) = names.iter().map(|name| checked.machines.get(name).cloned()).collect::<Option<Vec<_>>>()
        else {
            return Err(RosterError::File { path, cause: io::ErrorKind::InvalidData.into() });
        };
        let config = running.with_machines(&machines);
        let mismatch = machines.iter().find_map(|it| app.layout.borrow().check_reservations(&config, it).next());
        mismatch.map_or(Ok(()), Err)?;
        tokio::task::block_in_place(|| render::check_quickly(&checked))?;
        Ok(Self { path, text, config, machines })
    }

    pub async fn make(self, app: &App) -> Result<(), RosterError> {
        let Self { path, text, config, machines } = self;
        for machine in &machines {
            // The name may have been another computer's, for which that order was meant.
            withdraw_orders(app, machine).await?;
        }
        change_file(&path, || durable::create(&path, text, MODE))?;
        app.reconfigure(config);
        for machine in &machines {
            info!(machine = %machine.name, stage = "added", anew = true, "added in {}", path.display());
        }
        Ok(settle(app).await?)
    }
}

/// Its state stays with its name.
pub async fn remove(app: App, machine: Arc<Machine>) -> Result<(), RosterError> {
    let _turn = app.reconfiguring.lock().await;
    let (running, name, file) = (app.config(), machine.name.clone(), machine.file.clone());
    if !is_ours(&running, &file) {
        return Err(RosterError::NotAdded { name, file });
    }
    if app.tracker.record(&name).state == State::Installing {
        return Err(RosterError::Installing(name));
    }
    let is_shared = running.machines.values().any(|other| other.file == file && other.name != name);
    let rest = if is_shared { rewritten(&machine, |text| rewrite::without(text, &name))? } else { String::new() };
    let edit = match rest.as_str() {
        "" => Edit::Remove(file.clone()),
        _ => Edit::Change { path: file.clone(), text: rest.clone() },
    };
    load(&running, Some(edit))?;
    withdraw_orders(&app, &machine).await?;
    change_file(&file, || if rest.is_empty() { durable::delete(&file) } else { durable::replace(&file, rest, MODE) })?;
    info!(machine = %name, stage = "removed", anew = true, "removed");
    app.reconfigure(running.without_machine(&name));
    Ok(())
}

/// A renamed machine stays in the file of its former name. No machine's name has an underscore.
pub fn unused_file(config: &Config, stem: &str) -> PathBuf {
    let (folder, mut number) = (config.server.machines_d(), 1);
    let mut path = folder.join(format!("{stem}.toml"));
    while path.exists() {
        number += 1;
        path = folder.join(format!("{stem}_{number}.toml"));
    }
    path
}

/// Whether the daemon may edit it.
pub fn is_ours(config: &Config, file: &Path) -> bool {
    file.parent() == Some(&config.server.machines_d())
}

fn rewritten(machine: &Machine, edit: impl FnOnce(&str) -> Option<String>) -> Result<String, RosterError> {
    let text = fs::read_to_string(&machine.file).ok().and_then(|text| edit(&text));
    text.ok_or_else(|| RosterError::Stale { name: machine.name.clone(), file: machine.file.clone() })
}

fn change_file(path: &Path, change: impl FnOnce() -> io::Result<()>) -> Result<(), RosterError> {
    tokio::task::block_in_place(change).map_err(|cause| RosterError::File { path: path.to_owned(), cause })
}

/// Brings what is stored into line with a new configuration. It may be repeated.
pub async fn settle(app: &App) -> Result<(), ApplyError> {
    let (config, installed) = (app.config(), app.tracker.installed_cards());
    for machine in config.machines.values() {
        let former_name = machine.nics.iter().find_map(|nic| installed.get(&nic.mac));
        if let Some(name) =
            former_name.filter(|_| app.tracker.record(&machine.name).would_write_unasked(&declared(machine)))
        {
            app.tracker.apply(machine, Input::InstalledAs(name.clone())).await?;
        }
    }
    for Discovered { card, facts, .. } in app.discovery.list().await {
        if let Some((machine, facts)) = config.machines_by_mac.get(&card).zip(facts) {
            app.tracker.apply(machine, Input::Adopted(Box::new(facts))).await?;
            app.discovery.forget(card).await?;
        }
    }
    // What a waiting machine was told, and what is said of it, may rest on the older one.
    let machines = config.machines.values();
    let waiting = machines.filter(|machine| app.tracker.record(&machine.name).state == State::AwaitingInstall);
    futures_util::future::try_join_all(waiting.map(|machine| app.tracker.apply(machine, Input::Tick))).await.map(drop)
}

/// Of the discovered machines that the MACs name. Tells whether there are any.
async fn take_other_cards(app: &App, new: &mut NewMachine) -> bool {
    let (config, mut is_discovered) = (app.config(), false);
    for given in new.mac.clone() {
        let Some(discovered) = app.discovery.find(&given.to_string()).await else { continue };
        is_discovered = true;
        for mac in discovered.macs() {
            if !new.mac.contains(&mac) && !config.machines_by_mac.contains_key(&mac) {
                new.mac.push(mac);
            }
        }
    }
    is_discovered
}

/// The files may no longer have what the daemon still serves.
fn check_is_new(running: &Config, new: &NewMachine) -> Result<(), RosterError> {
    for old in running.machines.values() {
        let what = match &old.nics {
            _ if old.name == new.name => "the name",
            nics if nics.iter().any(|nic| new.mac.contains(&nic.mac)) => "a MAC",
            nics if nics.iter().any(|nic| new.ip.is_some() && nic.ip == new.ip) => "the address",
            _ => continue,
        };
        return Err(RosterError::Taken { what, name: old.name.clone(), file: old.file.clone() });
    }
    Ok(())
}

fn load(running: &Config, edit: Option<Edit>) -> Result<Config, Problems> {
    tokio::task::block_in_place(|| config::load_edited(&running.file, edit))
}

pub async fn withdraw_orders(app: &App, machine: &Machine) -> Result<(), ApplyError> {
    let record = app.tracker.record(&machine.name);
    if record.order.is_some() || record.rescue_request.is_some() {
        app.tracker.apply(machine, Input::Cancel).await?;
    }
    Ok(())
}
