//! Machines by name, pattern, cluster, state, profile or role.

use std::{collections::HashSet, str::FromStr, sync::Arc};

use glob::Pattern;
use muster_core::{
    discovery::Discovered,
    lifecycle::State,
    name::{MachineName, ProfileName},
    text::printable,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ApiError, MachineView, machines::find};
use crate::{
    app::App,
    config::{Machine, Role, spelling::did_you_mean},
    roster,
};

#[derive(Clone)]
pub(super) enum Known {
    Declared(Arc<Machine>),
    Discovered(Arc<Discovered>),
}

impl Known {
    pub fn view(&self, app: &App) -> MachineView {
        match self {
            Self::Declared(machine) => MachineView::of(app, machine),
            Self::Discovered(machine) => MachineView::of_discovered(app, machine),
        }
    }

    pub fn declared(&self) -> Option<&Arc<Machine>> {
        if let Self::Declared(machine) = self { Some(machine) } else { None }
    }

    fn name(&self) -> MachineName {
        match self {
            Self::Declared(machine) => machine.name.clone(),
            Self::Discovered(machine) => machine.name(),
        }
    }
}

pub(super) async fn everything(app: &App) -> Vec<Known> {
    let discovered = app.discovery.list().await.into_iter().map(|machine| Known::Discovered(machine.into()));
    app.config().machines.values().cloned().map(Known::Declared).chain(discovered).collect()
}

/// `name` and `cluster` add machines; without either, all are taken. The others narrow that down.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Selector {
    /// Names, MACs, patterns such as `rack1-*`, or clusters; with commas between.
    pub name: String,
    /// Clusters, with commas between.
    pub cluster: String,
    /// Only machines in one of these states, with commas between.
    pub state: String,
    /// Only those with one of these profiles, with commas between.
    pub profile: String,
    /// Only `control-plane` or `worker`.
    pub role: String,
    /// Only those that were added or imported, and so lie in `machines.d`.
    pub added: bool,
}

fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').filter(|word| !word.is_empty())
}

fn parsed<T: FromStr<Err: std::fmt::Display>>(word: &str) -> Result<T, ApiError> {
    word.parse().map_err(|why| ApiError::BadSelector(printable(&format!("cannot select by {word:?}: {why}"), 400)))
}

impl Selector {
    /// In the order given, each once. A word that fits no machine is an error.
    pub(super) async fn pick(&self, app: &App) -> Result<Vec<Known>, ApiError> {
        let states: Vec<State> = words(&self.state).map(parsed).collect::<Result<_, _>>()?;
        let profiles: Vec<_> = words(&self.profile).map(|name| profile(app, name)).collect::<Result<_, _>>()?;
        let roles: Vec<_> = words(&self.role).map(role).collect::<Result<_, _>>()?;
        let mut chosen = self.named(app).await?;
        chosen.retain(|known| {
            let machine = known.declared();
            let state = machine.map_or(State::Discovered, |machine| app.tracker.record(&machine.name).state);
            let profile = machine.and_then(|machine| machine.profile.as_ref()?.name.as_ref());
            let role = machine.and_then(|machine| Some(machine.membership.as_ref()?.role));
            let is_added = || machine.is_some_and(|machine| roster::is_ours(&app.config(), &machine.file));
            (!self.added || is_added())
                && admits(&states, Some(&state))
                && admits(&profiles, profile)
                && admits(&roles, role.as_ref())
        });
        Ok(chosen)
    }

    async fn named(&self, app: &App) -> Result<Vec<Known>, ApiError> {
        if self.name.is_empty() && self.cluster.is_empty() {
            return Ok(everything(app).await);
        }
        let (mut chosen, mut seen) = (Vec::new(), HashSet::new());
        let mut take = |found: Vec<Known>| chosen.extend(found.into_iter().filter(|it| seen.insert(it.name())));
        for word in words(&self.name) {
            take(match find(app, word.to_owned()).await {
                Ok(machine) => vec![machine],
                Err(_) if word.contains(['*', '?', '[']) => fitting(app, word).await?,
                Err(unknown) => members(app, word).ok_or(unknown)?,
            });
        }
        for cluster in words(&self.cluster) {
            take(members(app, cluster).ok_or_else(|| ApiError::no_such_cluster(app, cluster))?);
        }
        Ok(chosen)
    }
}

fn admits<T: PartialEq>(wanted: &[T], found: Option<&T>) -> bool {
    wanted.is_empty() || found.is_some_and(|found| wanted.contains(found))
}

async fn fitting(app: &App, word: &str) -> Result<Vec<Known>, ApiError> {
    // Each star multiplies the time that a miss takes.
    if word.matches('*').count() > 4 {
        return Err(ApiError::BadSelector("a pattern may have four stars at most".to_owned()));
    }
    let pattern: Pattern = parsed(&word.to_ascii_lowercase())?;
    let mut all = everything(app).await;
    all.retain(|machine| pattern.matches(machine.name().as_str()));
    if all.is_empty() { Err(ApiError::NoneFits(printable(word, 100))) } else { Ok(all) }
}

fn members(app: &App, cluster: &str) -> Option<Vec<Known>> {
    let config = app.config();
    let name = &config.clusters.get(&cluster.parse().ok()?)?.name;
    Some(config.members(name).map(|(machine, _)| Known::Declared(machine.clone())).collect())
}

fn profile(app: &App, word: &str) -> Result<ProfileName, ApiError> {
    let profiles = &app.config().profiles;
    word.parse().ok().filter(|name| profiles.contains_key(name)).ok_or_else(|| ApiError::NoSuch {
        what: "profile",
        name: printable(word, 100),
        hint: did_you_mean(word, profiles.keys().map(ProfileName::as_str)),
        list: "`muster image list` shows the profiles",
    })
}

fn role(word: &str) -> Result<Role, ApiError> {
    let role = [Role::ControlPlane, Role::Worker].into_iter().find(|role| role.name() == word);
    role.ok_or_else(|| ApiError::BadSelector("the roles are control-plane and worker".to_owned()))
}
