//! What on this host would stop a boot, and how to mend it. Nothing here changes the host.
//!
//! A check first observes, and then judges what it saw in a pure function.

mod account;
mod clock;
mod clusters;
mod configuration;
mod daemon;
mod finding;
mod firewall;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod images;
mod interfaces;
mod loaders;
mod other_dhcp;
mod patient;
mod permissions;
mod ports;
mod power;
mod program;
mod secrets;
mod selinux;
mod sockets;
mod space;
mod way_out;

pub use account::Account;
pub use finding::{Command, Finding, Level};
pub use patient::Patient;

use crate::{api::NetworksView, cluster::ClusterCheck};
use firewall::Firewall;

/// `served` and `clusters` are what the running daemon says, if one answers.
pub async fn examine(
    patient: &Patient,
    served: Option<&NetworksView>,
    clusters: Option<&[ClusterCheck]>,
) -> Vec<Finding> {
    // Both wait on the network.
    let (other_dhcp, images) = tokio::join!(other_dhcp::check(patient, served), images::check(patient));
    let firewall = Firewall::observe();
    let checks = [
        ("configuration", configuration::check(patient)),
        ("daemon", daemon::check(patient, served)),
        ("interfaces", interfaces::check(patient)),
        ("dhcp", other_dhcp),
        ("ports", ports::check(patient)),
        ("firewall", firewall::check(patient, &firewall)),
        ("way-out", way_out::check(patient, &firewall)),
        ("loaders", loaders::check(patient)),
        ("images", images.findings),
        ("space", space::check(patient, images.bytes_to_come)),
        ("permissions", permissions::check(patient)),
        ("secrets", secrets::check(patient)),
        ("selinux", selinux::check(patient)),
        ("power", power::check(patient)),
        ("clusters", clusters::check(patient, clusters)),
        ("clock", clock::check()),
    ];
    named(checks).collect()
}

/// What is amiss for a configuration that has just been written, of all that can be told at once.
pub fn first_obstacles(patient: &Patient) -> Vec<Finding> {
    let checks = [
        ("ports", ports::check(patient)),
        ("firewall", firewall::check(patient, &Firewall::observe())),
        ("permissions", permissions::check(patient)),
    ];
    named(checks).filter(|finding| finding.level >= Level::Warn).collect()
}

fn named(checks: impl IntoIterator<Item = (&'static str, Vec<Finding>)>) -> impl Iterator<Item = Finding> {
    checks.into_iter().flat_map(|(check, findings)| findings.into_iter().map(move |it| Finding { check, ..it }))
}
