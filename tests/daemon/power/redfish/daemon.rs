//! The habits that the daemon meets above the driver, by waiting and by asking again.

use std::fs;

use anyhow::Result;
use axum::http::Method;
use muster_lab::{Daemon, Namespace, skip_unless_enabled, wait_until};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

use super::stand_in::{Habit, PASSWORD, SYSTEM, StandIn, TARGET, error};
use crate::{
    power::room::{Powered, serve},
    rig::PATIENCE,
};

fn start(habits: &[Habit]) -> Result<(Daemon, StandIn, (Runtime, TempDir))> {
    let (namespace, folder) = (Namespace::new()?, tempfile::tempdir()?);
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let bmc = namespace.run(|| runtime.block_on(StandIn::plain(habits)))?;
    fs::write(folder.path().join("kernel"), "")?;
    let tables = format!(
        "[image.own]\nkernel = 'kernel'\n[machine.a]\nmac = '52:54:00:00:00:01'\ninstaller = 'custom'\nimage = 'own'\n\
         bmc = {{ address = 'redfish+http://{}', username = 'root', password = '{PASSWORD}', auth = 'session' }}\n",
        bmc.address
    );
    Ok((serve(&namespace, folder.path(), &tables)?, bmc, (runtime, folder)))
}

#[test]
fn an_order_is_off_then_the_override_until_it_is_taken_then_on() -> Result<()> {
    skip_unless_enabled!();
    let (daemon, bmc, _kept) = start(&[])?;
    bmc.state().mishaps = vec![(Method::PATCH, 400, error("UnableToModifyDuringSystemPOST")); 2].into();
    daemon.cli(&["install", "a"])?;
    wait_until("it to be on again", PATIENCE, || {
        let system = bmc.body(SYSTEM);
        Ok(system["Boot"][TARGET] == "Pxe" && system["PowerState"] == "On" && bmc.state().sessions.is_empty())
    })?;
    let state = bmc.state();
    let changes = state.seen.iter().filter_map(|it| it.body["ResetType"].as_str().or(it.body["Boot"][TARGET].as_str()));
    assert_eq!(Vec::from_iter(changes), ["ForceOff", "Pxe", "Pxe", "Pxe", "On"]);
    Ok(())
}

#[test]
fn a_refusal_to_switch_to_the_present_state_is_a_success() -> Result<()> {
    skip_unless_enabled!();
    let (daemon, bmc, _kept) = start(&[])?;
    for (status, id) in [(409, "ActionNotSupported"), (400, "InvalidOperationForSystemState")] {
        bmc.state().habits = vec![Habit::RefusesResetAsNeedless(status, id)];
        assert_eq!([daemon.power("a off")?, daemon.power("a on")?], ["a off", "a on"]);
    }
    assert_eq!(bmc.seen(Method::POST, |it| it.body["ResetType"].is_string()).iter().filter(|it| **it).count(), 4);
    assert!(bmc.state().sessions.is_empty());
    Ok(())
}

#[test]
fn a_stop_in_the_middle_of_an_operation_ends_its_session() -> Result<()> {
    skip_unless_enabled!();
    let (mut daemon, bmc, _kept) = start(&[])?;
    bmc.state().mishaps = vec![(Method::PATCH, 500, error("SYS518")); 100].into();
    daemon.cli(&["install", "a"])?;
    wait_until("a try", PATIENCE, || Ok(bmc.state().mishaps.len() < 100))?;
    assert_eq!(bmc.state().sessions.len(), 1);
    assert!(daemon.take_process()?.terminate(PATIENCE)?.success());
    assert!(bmc.state().sessions.is_empty());
    Ok(())
}
