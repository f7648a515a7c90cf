//! `muster machine replace`. The daemon may not write the operator's files, so the MACs are changed from here.

use std::{fs, path::Path, process::ExitCode};

use anyhow::{Context, bail, ensure};
use clap::Args;
use muster_core::{mac::MacAddr, name::MachineName};

use super::{
    client::{Client, ClientError},
    completion,
    orders::Outcome,
    output,
};
use crate::{
    api::{Done, Replacement},
    config::{self, Machine},
    durable::overwrite,
};

#[derive(Args)]
pub(super) struct Wanted {
    #[arg(add = completion::machines())]
    name: MachineName,
    /// The new computer's, once for each card and in the order of `nics`
    #[arg(long, required = true, value_delimiter = ',')]
    mac: Vec<MacAddr>,
}

pub(super) async fn replace(
    config_path: &Path,
    client: &Client,
    Wanted { name, mac }: Wanted,
) -> anyhow::Result<ExitCode> {
    let config = config::preview(config_path)?;
    if !config.machines.contains_key(&name) {
        client.machine(&name).await?;
    }
    let machine = config.machines.get(&name).with_context(|| format!("no machine is named {name}"))?;
    let mut owners = mac.iter().filter_map(|mac| Some((mac, config.machines_by_mac.get(mac)?)));
    if let Some((mac, owner)) = owners.find(|(_, owner)| owner.name != name) {
        bail!(
            "{mac} is a card of {}, which is declared in {}; remove that machine first",
            owner.name,
            owner.file.display()
        );
    }
    let edit = edit(machine, &mac)?;
    let (route, file) = (format!("/v1/machines/{name}/replace"), machine.file.display());
    client.post::<Done>(&route, &Replacement { mac: mac.clone(), dry_run: true }).await?;

    if let Some((_, new)) = &edit {
        overwrite(&machine.file, new)
            .with_context(|| format!("cannot change {file}; put the new MACs there yourself, and run this again"))?;
    }
    let done = match (client.post::<Done>(&route, &Replacement { mac, dry_run: false }).await, &edit) {
        (Err(ClientError::Refused(why)), Some((old, _))) if why.starts_with(crate::reload::REFUSED) => {
            overwrite(&machine.file, old).with_context(|| format!("{why}\ncannot take back the change to {file}"))?;
            bail!("{why}");
        }
        (done, _) => {
            done.with_context(|| format!("{file} has the new MACs; run this again once the cause is mended"))?
        }
    };
    if edit.is_some() {
        output::line(&format!("{name}: its MACs are changed in {file}"))?;
    }
    if machine.profile.as_ref().is_some_and(|profile| profile.disk.is_some() || !profile.wipe_disks.is_empty()) {
        output::line(&format!("{name}: see that its `disk` and `wipe_disks` fit the new computer"))?;
    }
    Outcome::from(done).report(client).await
}

/// The file's text before and after. `None` where it has these MACs already.
fn edit(machine: &Machine, new: &[MacAddr]) -> anyhow::Result<Option<(String, String)>> {
    let (name, file) = (&machine.name, machine.file.display());
    let old: Vec<MacAddr> = machine.nics.iter().map(|nic| nic.mac).collect();
    ensure!(old.len() == new.len(), "{name} has {} in {file}; give `--mac` once for each card", cards_in_words(&old));
    if old == new {
        return Ok(None);
    }
    if let Some(kept) = new.iter().find(|mac| old.contains(mac)) {
        bail!(
            "{kept} is a card of {name} already; to change only some of its cards, edit {file} and run `muster reload`"
        );
    }
    let swaps: Vec<_> = old.into_iter().zip(new.iter().copied()).collect();
    let text = fs::read_to_string(&machine.file).ok();
    let edit = text.and_then(|text| Some((config::with_other_cards(&text, name, &swaps)?, text)));
    let (edited, text) =
        edit.with_context(|| format!("cannot edit {file}; put the new MACs there yourself, and run this again"))?;
    Ok(Some((text, edited)))
}

fn cards_in_words(cards: &[MacAddr]) -> String {
    format!(
        "the card{} {}",
        if cards.len() == 1 { "" } else { "s" },
        Vec::from_iter(cards.iter().map(MacAddr::to_string)).join(", ")
    )
}
