//! Machines by name, pattern, cluster, state, profile or role.

use anyhow::{bail, ensure};
use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use glob::Pattern;
use muster_core::{
    lifecycle::State,
    mac::MacAddr,
    name::{ClusterName, MachineName, ProfileName},
};
use url::form_urlencoded;

use super::{
    client::{Client, ClientError},
    completion,
};
use crate::api::MachineView;

const SELECTORS: [&str; 5] = ["cluster", "state", "profile", "role", "added"];

/// For a command that takes all machines unless it is told otherwise.
#[derive(Args)]
pub(super) struct Filter {
    /// Machines, their MACs, patterns such as 'rack1-*', or clusters
    #[arg(value_name = "NAME", value_parser = word, add = completion::machines())]
    names: Vec<String>,
    /// Every member of this cluster
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = "Selectors", add = completion::clusters())]
    cluster: Vec<ClusterName>,
    /// Only machines in this state
    #[arg(long, value_delimiter = ',', help_heading = "Selectors", value_parser = state())]
    state: Vec<State>,
    /// Only machines with this profile
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = "Selectors", add = completion::profiles())]
    profile: Vec<ProfileName>,
    /// Only members in this role
    #[arg(long, help_heading = "Selectors", value_parser = ["control-plane", "worker"])]
    role: Option<String>,
    /// Only machines that were added or imported, and are in none of your files
    #[arg(long, help_heading = "Selectors")]
    added: bool,
}

/// For a command that must be told which.
#[derive(Args)]
#[command(mut_arg("names", |names| names.required_unless_present_any(SELECTORS)))]
pub(super) struct Selection {
    #[command(flatten)]
    filter: Filter,
}

fn state() -> impl TypedValueParser<Value = State> {
    PossibleValuesParser::new(State::ALL.map(State::name)).try_map(|name| name.parse::<State>())
}

fn word(text: &str) -> anyhow::Result<String> {
    if text.contains(['*', '?', '[']) {
        ensure!(!text.contains(','), "a pattern takes no comma");
        return Ok(Pattern::new(&text.to_ascii_lowercase())?.to_string());
    }
    Ok(super::arguments::name_or_mac(text)?.to_string())
}

impl Filter {
    pub fn query(&self) -> String {
        fn list(items: &[impl ToString]) -> String {
            Vec::from_iter(items.iter().map(ToString::to_string)).join(",")
        }
        let lists = [
            list(&self.names),
            list(&self.cluster),
            list(&self.state),
            list(&self.profile),
            list(self.role.as_slice()),
            self.added.to_string(),
        ];
        form_urlencoded::Serializer::new(String::new())
            .extend_pairs(["name"].iter().chain(&SELECTORS).zip(lists))
            .finish()
    }

    /// In the order given, each once. A word that fits no machine stops everything.
    pub async fn machines(&self, client: &Client) -> Result<Vec<MachineView>, ClientError> {
        client.get(&format!("/v1/machines?{}", self.query())).await
    }
}

impl Selection {
    /// Whether it was asked for by its own name or MAC.
    pub fn spells_out(&self, machine: &MachineView) -> bool {
        let is_its_mac = |word: &str| word.parse().is_ok_and(|mac: MacAddr| machine.mac.contains(&mac));
        self.filter.names.iter().any(|word| word == machine.name.as_str() || is_its_mac(word))
    }

    /// Whether a machine that is not known yet may come to fit.
    pub fn has_only_macs(&self) -> bool {
        self.filter.names.iter().all(|word| word.parse::<MacAddr>().is_ok()) && self.filter.cluster.is_empty()
    }

    pub fn in_words(&self) -> String {
        if self.filter.names.is_empty() { "such a machine".to_owned() } else { self.filter.names.join(" or ") }
    }

    pub async fn with_discovered(&self, client: &Client) -> Result<Vec<MachineView>, ClientError> {
        self.filter.machines(client).await
    }

    /// A pattern or a selector passes over discovered machines, and over those that lack `what`.
    pub async fn resolve(
        &self,
        client: &Client,
        what: &str,
        has_it: impl Fn(&MachineView) -> bool,
    ) -> anyhow::Result<Vec<MachineView>> {
        let mut all = self.filter.machines(client).await?;
        all.retain(|machine| machine.state != State::Discovered || self.spells_out(machine));
        let is_in_named_cluster = |machine: &MachineView| {
            let is_named =
                |it: &ClusterName| self.filter.cluster.contains(it) || self.filter.names.contains(&it.to_string());
            machine.cluster.as_ref().is_some_and(is_named)
        };
        let (chosen, others): (Vec<_>, Vec<_>) = all
            .into_iter()
            .partition(|machine| has_it(machine) || self.spells_out(machine) || is_in_named_cluster(machine));
        match (chosen.len(), others.len()) {
            (0, 0) => bail!("no declared machine fits; `muster machine list` shows them"),
            (0, _) => bail!("no machine with {what} fits; `muster machine list` shows them"),
            (_, 0) => {}
            (_, count) => eprintln!("muster: machines that lack {what}, and so are left out: {count}"),
        }
        Ok(chosen)
    }

    pub async fn declared(&self, client: &Client) -> anyhow::Result<Vec<MachineView>> {
        self.resolve(client, "", |_| true).await
    }
}

pub(super) fn names(machines: &[MachineView]) -> Vec<MachineName> {
    machines.iter().map(|machine| machine.name.clone()).collect()
}
