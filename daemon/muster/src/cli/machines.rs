//! Commands that show machines and give them orders.

use std::process::ExitCode;

use hyper::Method;
use muster_core::{
    name::MachineName,
    text::{byte_size, printable},
};

use super::{
    arguments::Format,
    client::{Client, ClientError, RECONNECT},
    output::{self, local_time, or_dash},
};
use crate::{
    api::{Done, MachineView},
    store::leases::Lease,
};

pub(super) async fn list(client: &Client, format: Format) -> anyhow::Result<()> {
    let machines: Vec<MachineView> = client.get("/v1/machines").await?;
    if format.json {
        return output::json(&machines);
    }
    let rows = machines.into_iter().map(|machine| {
        let MachineView { name, state, mac, ip, status, .. } = machine;
        [name.to_string(), state.to_string(), or_dash(mac.first()), or_dash(ip), status]
    });
    output::table(["NAME", "STATE", "MAC", "IP", "STATUS"], rows)
}

pub(super) async fn show(client: &Client, name: &MachineName, format: Format) -> anyhow::Result<()> {
    let machine = client.machine(name).await?;
    if format.json {
        return output::json(&machine);
    }
    describe(machine).into_iter().try_for_each(|(label, text)| output::line(&format!("{label:10} {text}")))
}

fn describe(machine: MachineView) -> Vec<(&'static str, String)> {
    let since = machine.since.map(|since| format!(" since {}", local_time(since))).unwrap_or_default();
    let mut lines = vec![
        ("name", machine.name.to_string()),
        ("state", format!("{}{since}", machine.state)),
        ("status", machine.status),
    ];
    lines.extend(machine.failure.into_iter().flat_map(|failure| failure.log).map(|line| ("log", line)));
    lines.extend(machine.deadline.map(|deadline| ("deadline", local_time(deadline))));
    lines.extend(machine.last_seen.map(|seen| ("last seen", format!("{}: {}", local_time(seen.at), seen.what))));
    lines.extend(machine.mac.iter().map(|mac| ("mac", mac.to_string())));
    lines.extend([
        ("ip", or_dash(machine.ip)),
        ("profile", or_dash(machine.profile)),
        ("cluster", or_dash(machine.cluster.zip(machine.role).map(|(cluster, role)| format!("{cluster}, as {role}")))),
    ]);
    lines.push(("netboot", machine.netboot));
    lines.extend(machine.power.map(|power| super::power::describe(power, machine.conditions)).unwrap_or_default());
    lines.extend(machine.order.map(|order| {
        let what = match (order.hold, order.wipe) {
            (true, _) => "wait in the installer",
            (false, true) => "wipe and install",
            (false, false) => "install",
        };
        ("order", format!("{what}, until {}", local_time(order.expires)))
    }));
    lines.extend(machine.install.map(|install| {
        let disk = install.disk.map(|disk| format!(" on {}", printable(&disk.path, 64))).unwrap_or_default();
        let end = if install.completed { "completed" } else { "not completed" };
        ("install", format!("{}{disk}, begun {}, {end}", or_dash(install.id), local_time(install.began)))
    }));
    if let Some(facts) = machine.facts {
        let memory = byte_size(facts.memory_bytes);
        let hardware = format!(
            "{} {}, {} {}, {} CPUs, {memory}",
            facts.vendor, facts.product, facts.arch, facts.firmware, facts.cpus
        );
        lines.push(("hardware", printable(hardware.trim(), 200)));
        let texts = [("cpu", &facts.cpu_model), ("serial", &facts.serial)].into_iter();
        lines.extend(texts.filter(|(_, text)| !text.is_empty()).map(|(label, text)| (label, printable(text, 200))));
        lines.extend(facts.nics.iter().map(|nic| {
            let link = if nic.carrier { "link" } else { "no link" };
            ("nic", printable(&format!("{} {}, {link}", nic.name, nic.mac), 200))
        }));
        lines.extend(facts.disks.iter().map(|disk| ("disk", format!("{disk}, when last probed"))));
    }
    lines
}

pub(super) async fn leases(client: &Client, format: Format) -> anyhow::Result<()> {
    let leases: Vec<Lease> = client.get("/v1/leases").await?;
    if format.json {
        return output::json(&leases);
    }
    let rows = leases.into_iter().map(|lease| {
        let hostname = lease.hostname.map(|name| printable(&name, 64));
        [
            lease.ip.to_string(),
            or_dash(lease.mac),
            or_dash(hostname),
            lease.network.to_string(),
            local_time(lease.expires),
        ]
    });
    output::table(["IP", "MAC", "HOSTNAME", "NETWORK", "EXPIRES"], rows)
}

/// One machine's refusal does not stop the others, but a mistyped name stops everything.
pub(super) async fn command(client: &Client, names: &[MachineName], action: &str) -> anyhow::Result<ExitCode> {
    for name in names {
        client.machine(name).await?;
    }
    let mut exit = ExitCode::SUCCESS;
    let mut accepted = Vec::new();
    for name in names {
        match client.request(Method::POST, &format!("/v1/machines/{name}/{action}")).await {
            Ok(done) => accepted.push(done),
            Err(error @ ClientError::Refused(_)) => {
                eprintln!("muster: {error}");
                exit = ExitCode::FAILURE;
            }
            Err(error) => {
                eprintln!("muster: {name}: {error}");
                exit = ExitCode::FAILURE;
            }
        }
    }
    // Printed last, so that a closed pipe cannot leave some machines without their order.
    report(client, accepted, exit).await
}

/// Also waits for those that must leave their cluster, since a restart would cut their drain short.
pub(super) async fn report(client: &Client, accepted: Vec<Done>, exit: ExitCode) -> anyhow::Result<ExitCode> {
    let mut leaving = Vec::new();
    for Done { notes, machine, is_to_leave } in accepted {
        notes.iter().for_each(|note| say(&machine.name, note));
        if notes.is_empty() {
            say(&machine.name, &format!("nothing to do; it is {}", machine.state));
        } else if !notes.contains(&machine.status) {
            say(&machine.name, &machine.status);
        }
        leaving.extend((machine.leaving && is_to_leave).then_some(machine));
    }
    follow_departures(client, leaving, exit).await
}

fn say(name: &MachineName, text: &str) {
    let _ = output::line(&format!("{name}: {text}"));
}

pub(super) async fn follow_departures(
    client: &Client,
    mut leaving: Vec<MachineView>,
    mut exit: ExitCode,
) -> anyhow::Result<ExitCode> {
    while !leaving.is_empty() {
        tokio::time::sleep(RECONNECT).await;
        for machine in &mut leaving {
            let latest = match client.machine(&machine.name).await {
                Err(error) if error.may_be_a_restart() => continue,
                latest => latest?,
            };
            let has_stayed = latest.failure.is_some() || latest.lapsed_order != machine.lapsed_order;
            match (latest.leaving, has_stayed) {
                (true, _) if latest.status == machine.status => {}
                (true, _) => say(&latest.name, &latest.status),
                (false, false) => say(&latest.name, &format!("has left its cluster; {}", latest.status)),
                (false, true) => {
                    let why = if latest.failure.is_some() { &latest.status } else { "its order has ended" };
                    eprintln!("muster: {} stays in its cluster: {why}", latest.name);
                    exit = ExitCode::FAILURE;
                }
            }
            *machine = latest;
        }
        leaving.retain(|machine| machine.leaving);
    }
    Ok(exit)
}
