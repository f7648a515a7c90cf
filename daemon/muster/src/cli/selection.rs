//! Machines by name, by pattern or by cluster.

use anyhow::{bail, ensure};
use clap::Args;
use glob::Pattern;
use muster_core::{
    lifecycle::State,
    name::{ClusterName, MachineName},
};

use super::client::Client;
use crate::api::MachineView;

#[derive(Args)]
pub(super) struct Selection {
    /// Machines, patterns such as 'rack1-*', or clusters
    #[arg(value_name = "NAME", required_unless_present = "cluster", value_parser = word)]
    names: Vec<Word>,
    /// Every member of this cluster
    #[arg(long, value_name = "NAME")]
    cluster: Vec<ClusterName>,
}

#[derive(Clone)]
enum Word {
    Name(MachineName),
    Pattern(Pattern),
}

fn word(text: &str) -> anyhow::Result<Word> {
    Ok(match text.contains(['*', '?', '[']) {
        true => Word::Pattern(Pattern::new(&text.to_ascii_lowercase())?),
        false => Word::Name(text.parse()?),
    })
}

impl Selection {
    /// In the order given, each once. A word that fits no machine stops everything. A pattern passes over
    /// machines that lack `what`.
    pub async fn resolve(
        &self,
        client: &Client,
        what: &str,
        has_it: impl Fn(&MachineView) -> bool,
    ) -> anyhow::Result<Vec<MachineName>> {
        let mut all: Vec<MachineView> = client.get("/v1/machines").await?;
        all.retain(|machine| machine.state != State::Discovered);
        let members = |cluster: &str| -> Vec<_> {
            all.iter().filter(|machine| machine.cluster.as_ref().is_some_and(|it| it.as_str() == cluster)).collect()
        };
        let mut chosen = Vec::new();
        for word in &self.names {
            chosen.extend(match word {
                Word::Name(name) => match (all.iter().find(|machine| machine.name == *name), members(name.as_str())) {
                    (Some(machine), _) => vec![machine],
                    (None, members) if !members.is_empty() => members,
                    _ => bail!("no machine or cluster is named {name}; `muster machine list` shows the machines"),
                },
                Word::Pattern(pattern) => {
                    let fitting = all.iter().filter(|machine| pattern.matches(machine.name.as_str()));
                    let (able, others): (Vec<_>, Vec<_>) = fitting.partition(|machine| has_it(machine));
                    ensure!(
                        !able.is_empty(),
                        "no machine with {what} fits {pattern}; `muster machine list` shows them"
                    );
                    if !others.is_empty() {
                        eprintln!(
                            "muster: machines that fit {pattern}, lack {what} and are left out: {}",
                            others.len()
                        );
                    }
                    able
                }
            });
        }
        for cluster in &self.cluster {
            let members = members(cluster.as_str());
            ensure!(!members.is_empty(), "no machine is in a cluster {cluster}; `muster cluster list` shows them");
            chosen.extend(members);
        }
        let mut seen = std::collections::HashSet::new();
        Ok(chosen.into_iter().map(|machine| machine.name.clone()).filter(|name| seen.insert(name.clone())).collect())
    }
}
