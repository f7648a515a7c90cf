//! Asking whoever answers at a machine's address who it is.

use muster_core::lifecycle::{Identity, Outcome, SshTarget};

use super::first_boot;
use crate::{app::App, config::Machine, error::chain, ssh::SshError};

const WHO_ARE_YOU: &str = r#"echo "install-id=$(cat /etc/muster/install-id 2>/dev/null)"; echo "netbooted=$(grep -c 'muster\.status=' /proc/cmdline)""#;

/// `ip` also tells the own addresses of a bond's cards.
const CARDS: &str = "cat /sys/class/net/*/address; PATH=$PATH:/usr/sbin:/sbin ip -o link";

/// Tries the address from which the installer spoke, then the machine's others.
pub async fn find_system(app: &App, machine: &Machine, system: &SshTarget) -> Outcome {
    let first_error = match identify(app, machine, system.clone()).await {
        Ok(outcome) => return outcome,
        Err(error) => error,
    };
    let mut addresses = app.addresses(machine);
    let fixed: Vec<_> = machine.static_addresses().into_iter().filter(|it| !addresses.contains(it)).collect();
    addresses.extend(fixed);
    for address in addresses {
        if address != system.address
            && let Ok(outcome) = identify(app, machine, SshTarget { address, ..system.clone() }).await
        {
            return outcome;
        }
    }
    // An installer that is still up has another key too, but not for long.
    let has_answered_before = app.tracker.record(&machine.name).seat.is_some();
    let mend = match first_error {
        SshError::WrongHostKey(_) if has_answered_before => {
            format!(
                "; if it has been installed since, run `muster resume {} --from join --accept-new-key`",
                machine.name
            )
        }
        _ => String::new(),
    };
    Outcome::Trouble(chain(&first_error) + &mend)
}

async fn identify(app: &App, machine: &Machine, target: SshTarget) -> Result<Outcome, SshError> {
    let session = app.log_in(machine, &target).await?;
    // It has no install id to show, and any machine of muster's would let us in.
    if app.tracker.record(&machine.name).is_taken_over {
        let cards = session.run(CARDS, &[]).await?.output;
        if !machine.nics.iter().any(|nic| cards.contains(&nic.mac.to_string())) {
            let address = target.address;
            return Ok(Outcome::Trouble(format!(
                "the system at {address} has none of its MACs; correct `ip` or `mac`, and resume again"
            )));
        }
    }
    if let Some(outcome) = first_boot::unfinished(&session).await? {
        return Ok(outcome);
    }
    let answer = session.run(WHO_ARE_YOU, &[]).await?;
    Ok(Outcome::Found(Identity {
        ssh: SshTarget { host_keys: session.host_key().cloned().into_iter().collect(), ..target },
        install_id: answer.value("install-id").and_then(|id| id.parse().ok()),
        // What cannot say that it is not the installer might be.
        netbooted: answer.value("netbooted") != Some("0"),
    }))
}
