//! An Ansible inventory. It has nothing that a machine has said, since Ansible would read that as a template.

use std::{collections::BTreeMap, sync::Arc};

use crate::{app::App, config::Machine};

pub(super) fn of(app: &App, machines: &[Arc<Machine>]) -> String {
    let mut inventory = "[muster]\n".to_owned();
    let mut groups: BTreeMap<String, String> = BTreeMap::new();
    for machine in machines {
        let name = &machine.name;
        let address = app.all_addresses(machine).first().map(|address| format!(" ansible_host={address}"));
        inventory += &format!("{name}{} muster_mac={}\n", address.unwrap_or_default(), machine.nics[0].mac);

        let profile =
            machine.profile.as_ref().and_then(|profile| profile.name.as_ref()).map(|it| format!("profile_{it}"));
        let places = machine
            .membership
            .iter()
            .flat_map(|it| [format!("cluster_{}", it.cluster.name), format!("role_{}", it.role)]);
        for group in profile.into_iter().chain(places).chain([format!("state_{}", app.tracker.record(name).state)]) {
            *groups.entry(group.replace(['-', '.'], "_")).or_default() += &format!("{name}\n");
        }
    }
    groups.iter().fold(inventory, |inventory, (group, members)| inventory + &format!("\n[{group}]\n{members}"))
}
