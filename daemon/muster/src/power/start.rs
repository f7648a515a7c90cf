//! Brings an ordered machine to a netboot: off, wait, set the boot device, on.
//!
//! No BMC's own restart is used: many lack one, and some refuse a boot device during the self-test.

use muster_core::{
    lifecycle::PowerInput,
    name::MachineName,
    power::{
        Boot,
        FaultKind::{Failed, Misconfigured, NotFound, Unsupported},
        PowerState, Reading,
    },
};

use super::{Fault, Session};

/// One try. The record says whether another is due.
pub(super) async fn attempt(session: &mut Session, name: &MachineName) -> Result<(), Fault> {
    let outcome = start(session, name).await;
    let input = match &outcome {
        Ok(None) => return Ok(()),
        Ok(Some(input)) => input.clone(),
        Err(fault) => PowerInput::NotStarted { cause: fault.to_string(), may_pass: fault.kind.may_pass() },
    };
    session.record(input).await?;
    outcome.map(drop)
}

async fn start(session: &mut Session, name: &MachineName) -> Result<Option<PowerInput>, Fault> {
    let tracker = session.app.tracker.clone();
    let is_due = || tracker.record(name).due_start().is_some();
    let may_cut = || tracker.record(name).may_be_restarted();
    let mut doubts = Vec::new();
    let reading = if may_cut() { session.state_to_cut().await? } else { session.steady_state().await? };
    if reading != Reading::Off {
        let is_cut = match session.record(PowerInput::Cutting).await? {
            true => session.switch(PowerState::Off, &may_cut).await,
            false => Ok(false),
        };
        match is_cut {
            Ok(false) if reading != Reading::Unknown => return Ok(Some(PowerInput::LeftOn)),
            Err(fault) if fault.kind == Unsupported && reading == Reading::Unknown => {
                doubts.push("if it was on already, it must be restarted by hand".to_owned());
            }
            other => drop(other?),
        }
    }
    session.stagger().await?;
    if !is_due() {
        return Ok(None);
    }
    if tracker.record(name).order.is_some() {
        match session.set_boot(Boot::NETWORK_ONCE).await {
            // Its boot order may do, and it is better on than left off.
            Err(fault) if matches!(fault.kind, Unsupported | Failed | Misconfigured | NotFound) => {
                doubts.push(format!("its boot order must begin with the network, since {fault}"));
            }
            other => other?,
        }
    }
    let doubt = Some(doubts.join("; ")).filter(|doubts| !doubts.is_empty());
    Ok(session.switch(PowerState::On, &is_due).await?.then_some(PowerInput::Started { doubt }))
}
