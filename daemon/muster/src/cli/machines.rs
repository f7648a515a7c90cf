//! `muster machine list` and `show`.

use muster_core::{
    name::MachineName,
    text::{byte_size, printable},
};

use super::{
    client::Client,
    output::{self, local_time, or_dash},
    selection::Filter,
};
use crate::api::MachineView;

pub(super) async fn list(client: &Client, filter: &Filter) -> anyhow::Result<()> {
    let machines = filter.machines(client).await?;
    if output::is_json() {
        return output::json(&machines);
    }
    let rows = machines.into_iter().map(|machine| {
        let MachineView { name, state, mac, ip, status, .. } = machine;
        [name.to_string(), state.to_string(), or_dash(mac.first()), or_dash(ip), status]
    });
    output::table(["NAME", "STATE", "MAC", "IP", "STATUS"], rows)
}

pub(super) async fn show(client: &Client, name: &MachineName) -> anyhow::Result<()> {
    let machine = client.machine(name).await?;
    if output::is_json() {
        return output::json(&machine);
    }
    describe(machine).into_iter().try_for_each(|(label, text)| output::line(&format!("{label:10} {text}")))
}

fn describe(machine: MachineView) -> Vec<(&'static str, String)> {
    let since = machine.since.map(|since| format!(" since {}", local_time(since))).unwrap_or_default();
    let mut lines = vec![
        ("name", machine.name.to_string()),
        ("state", format!("{}{since}", output::style_of(machine.state.name()).apply_to(machine.state))),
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
