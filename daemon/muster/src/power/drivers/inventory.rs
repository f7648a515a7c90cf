//! What Proxmox and vSphere have in common: whose a VM is, where a new one goes, and its boot order.

use muster_core::{mac::MacAddr, name::MachineName, power::BootDevice};

use super::Fault;

const MARK_START: &str = "Made by muster for the machine ";

/// A line of a VM's notes. It is kept on the hypervisor, so that it outlasts muster's database.
pub fn mark(machine: &MachineName) -> String {
    format!("{MARK_START}{machine}.")
}

/// For any machine, since that may have been renamed.
pub fn has_a_mark(notes: &str) -> bool {
    notes.lines().any(|line| line.trim().starts_with(MARK_START))
}

/// `vm` names it in the fault.
pub fn ensure_marked(vm: &str, notes: &str, machine: &MachineName) -> Result<(), Fault> {
    let mark = mark(machine);
    if notes.lines().any(|line| line.trim() == mark) {
        return Ok(());
    }
    Err(Fault::misconfigured(format!(
        "muster did not make {vm} for this machine, and leaves it alone: its notes lack the line \"{mark}\""
    )))
}

/// Names and ids are used again, so only a card tells that a VM is the machine.
pub fn ensure_has_card(vm: &str, found: &[MacAddr], declared: &[MacAddr]) -> Result<(), Fault> {
    if found.iter().any(|card| declared.contains(card)) { Ok(()) } else { Err(lacks_card(vm, found)) }
}

pub fn lacks_card(vm: &str, found: &[MacAddr]) -> Fault {
    Fault::misconfigured(format!(
        "{vm} has none of the machine's MACs, and is left alone; its own are {found:?}. \
         Correct the machine's `mac`, or the `name` of its `bmc`"
    ))
}

/// Taking it for gone would make a second VM with the same MACs, or forget the install of one that runs.
pub fn renamed(vm: &str) -> Fault {
    Fault::misconfigured(format!("{vm} has the machine's MAC and another name; give it as the `name` of the `bmc`"))
}

/// The one that the `vm` table names by `key`, or else the only one.
pub fn choose<T>(
    what: &str,
    key: &str,
    wanted: Option<&str>,
    offered: impl IntoIterator<Item = (String, T)>,
) -> Result<T, Fault> {
    let mut offered: Vec<_> = offered.into_iter().collect();
    offered.sort_by(|(a, _), (b, _)| a.cmp(b));
    let names = offered.iter().map(|(name, _)| format!("{name:?}")).collect::<Vec<_>>().join(", ");
    let mut fitting = offered.into_iter().filter(|(name, _)| wanted.is_none_or(|wanted| wanted == name));
    Err(Fault::misconfigured(match (fitting.next(), fitting.next(), wanted) {
        (Some((_, only)), None, _) => return Ok(only),
        _ if names.is_empty() => format!("the account sees no usable {what}; check its rights"),
        (None, _, Some(wanted)) => format!("there is no usable {what} {wanted:?}; give `{key}` one of {names}"),
        (_, _, Some(wanted)) => format!("more than one {what} is called {wanted:?}; rename one"),
        (_, _, None) => format!("there is more than one {what}; give the `vm` a `{key}`, one of {names}"),
    }))
}

/// Firmware tries only what is listed, so nothing is dropped, and disks are added where none was listed.
pub fn boot_order<T: Clone + PartialEq>(first: BootDevice, current: &[T], cards: &[T], disks: &[T]) -> Vec<T> {
    let (listed, others): (Vec<T>, Vec<T>) =
        current.iter().filter(|device| !cards.contains(device)).cloned().partition(|device| disks.contains(device));
    let disks = if listed.is_empty() { disks } else { &listed };
    match first {
        BootDevice::Network => [cards, disks, &others].concat(),
        BootDevice::Disk => [disks, &others, cards].concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mark_is_a_whole_line_for_one_machine() {
        let (n1, n10) = ("n1".parse().unwrap(), "n10".parse().unwrap());
        assert!(ensure_marked("it", &format!("Ask Ann.\r\n{}\r\n", mark(&n1)), &n1).is_ok());
        assert!(ensure_marked("it", &mark(&n10), &n1).is_err());
        assert!(ensure_marked("it", &format!("Not {}", mark(&n1)), &n1).is_err());
    }

    #[test]
    fn a_choice_is_made_only_where_it_is_clear() {
        let choice = |wanted, names: &[&'static str]| {
            choose("store", "storage", wanted, names.iter().map(|name| (name.to_string(), *name)))
                .map_or_else(|fault| fault.to_string(), str::to_owned)
        };
        assert_eq!(choice(None, &["a"]), "a");
        assert_eq!(choice(Some("b"), &["a", "b"]), "b");
        assert!(choice(None, &["b", "a"]).ends_with(r#"a `storage`, one of "a", "b""#));
        assert!(choice(Some("b"), &["a"]).starts_with(r#"there is no usable store "b""#));
        assert!(choice(Some("a"), &["a", "a"]).starts_with("more than one"));
        assert!(choice(None, &[]).contains("rights"));
    }

    #[test]
    fn a_boot_order_keeps_the_chosen_disk_and_other_devices() {
        let order = |first, current: &[&'static str]| boot_order(first, current, &["net"], &["sda", "sdb"]);
        assert_eq!(order(BootDevice::Network, &["cd", "sdb"]), ["net", "sdb", "cd"]);
        assert_eq!(order(BootDevice::Disk, &["net", "sdb", "cd"]), ["sdb", "cd", "net"]);
        assert_eq!(order(BootDevice::Network, &[]), ["net", "sda", "sdb"]);
    }
}
