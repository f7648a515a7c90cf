//! Giving a machine another name, with its state and its story.

use std::sync::Arc;

use muster_core::name::MachineName;
use tracing::info;

use super::{MODE, RosterError, change_file, is_ours, load, rewritten};
use crate::{
    app::App,
    config::{Edit, Machine, rewrite},
    durable,
    tracker::{ApplyError, declared},
};

/// A file of the operator's must have the new name already, unless this is a dry run.
pub async fn rename(app: App, old: Arc<Machine>, to: MachineName, dry_run: bool) -> Result<Arc<Machine>, RosterError> {
    let _turn = app.reconfiguring.lock().await;
    let (running, name, file) = (app.config(), old.name.clone(), old.file.clone());
    if let Some(other) = running.machines.get(&to) {
        return Err(RosterError::Taken { what: "the name", name: to, file: other.file.clone() });
    }
    let vm = old.vm.as_ref().map(|_| "its VM has this name");
    let bmc = old.bmc.as_ref().filter(|bmc| bmc.follows_machine_name);
    let bmc = bmc.map(|_| "its `bmc` finds it by this name; give that a `name`, and reload");
    if let Some(why) = vm.or(bmc).or(app.tracker.record(&name).tie_to_its_name(&declared(&old))) {
        return Err(RosterError::TiedToName { name, why });
    }
    let text = rewritten(&old, |text| rewrite::renamed(text, &name, &to)).ok();
    if text.is_some() && !is_ours(&running, &file) {
        return if dry_run { Ok(old) } else { Err(RosterError::NotRenamed { name, file }) };
    }
    let checked = load(&running, text.clone().map(|text| Edit::Change { path: file.clone(), text }))?;
    let has_its_cards = |new: &&Arc<Machine>| new.nics.iter().map(|nic| nic.mac).eq(old.nics.iter().map(|nic| nic.mac));
    let Some(new) = checked.machines.get(&to).filter(has_its_cards).cloned() else {
        return Err(RosterError::Stale { name, file });
    };
    if dry_run {
        return Ok(old);
    }

    // Both names have the record until the file has changed, so no crash leaves the machine without one.
    let (record, displaced) = (app.tracker.record(&name), app.tracker.record(&to));
    app.tracker.put(&to, record.clone()).await.map_err(ApplyError::from)?;
    text.map_or(Ok(()), |text| change_file(&file, || durable::replace(&file, text, MODE)))?;
    app.reconfigure(running.without_machine(&name).with_machines(std::slice::from_ref(&new)));
    info!(machine = %to, stage = "renamed", anew = true, "was named {name} until now");
    // That of a removed machine still keeps its cards from being installed unasked.
    let left = if displaced.cards == record.cards { Arc::default() } else { displaced };
    app.tracker.put(&name, left).await.map_err(ApplyError::from)?;
    app.tracker.move_story(&name, &to).await.map_err(ApplyError::from)?;
    Ok(new)
}
