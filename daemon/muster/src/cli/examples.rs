//! The examples at the end of each command's help.

use clap::Command;

/// Each is shown for the command that it calls. A group shows the first of each of its commands.
const EXAMPLES: &[&str] = &[
    "muster serve",
    "muster serve --config lab/muster.toml --verbose",
    "muster reload",
    "muster init",
    "muster init --interface eth1 --gateway 192.168.25.1 --iso Rocky-9-x86_64-minimal.iso",
    "muster check",
    "muster check --config lab/muster.toml",
    "muster doctor",
    "muster render node1 kickstart",
    "muster dhcp-config dnsmasq",
    "muster machine list",
    "muster machine list 'rack1-*' --state failed,awaiting-install",
    "muster machine list --cluster prod --json",
    "muster machine show node1",
    "muster machine show 52:54:00:12:34:56 --json",
    "muster machine add node1 --mac 52:54:00:12:34:56 --ip 192.168.25.11 --profile node",
    "muster machine import lab.csv --dry-run",
    "muster machine import /etc/dnsmasq.conf --profile node --installed",
    "muster machine import /etc/dhcp/dhcpd.conf",
    "muster machine export > lab.csv",
    "muster machine export --format toml --added > machines.toml",
    "muster machine export --format ansible --state installed,joined > inventory.ini",
    "muster machine rename host-525400123456 node1",
    "muster machine replace node1 --mac 52:54:00:65:43:21",
    "muster machine remove node1",
    "muster machine remove --state discovered --yes",
    "muster cluster list",
    "muster cluster status prod --follow",
    "muster cluster create prod",
    "muster cluster rebuild prod --wipe --dry-run",
    "muster cluster destroy prod",
    "muster cluster kubeconfig prod > kubeconfig",
    "muster cluster zone prod",
    "muster cluster haproxy prod > haproxy.cfg",
    "muster redfish list",
    "muster redfish certificate > muster.pem",
    "muster install node1 --follow",
    "muster install 'rack1-*' --wipe --dry-run",
    "muster install --state failed --wipe --yes",
    "muster power node1 status",
    "muster power 'rack1-*' on",
    "muster power node1 cycle --netboot",
    "muster power --cluster prod shutdown",
    "muster vm create 'lab-*'",
    "muster vm destroy --cluster prod",
    "muster boot node1 --once rescue",
    "muster cancel node1 node2",
    "muster resume --state failed",
    "muster resume node1 --from join",
    "muster logs node1",
    "muster logs node1 prepare-node",
    "muster wait node1 --for done --timeout 20m",
    "muster wait 52:54:00:12:34:56 --for discovered",
    "muster events node1",
    "muster events --follow --json",
    "muster explain node1",
    "muster explain 52:54:00:12:34:56",
    "muster networks",
    "muster leases",
    "muster leases import /var/lib/misc/dnsmasq.leases --dry-run",
    "muster leases import /var/lib/dhcpd/dhcpd.leases",
    "muster ssh node1",
    "muster ssh node1 journalctl -b",
    "muster token create ops --admin",
    "muster token create wall-screen",
    "muster token list",
    "muster token revoke wall-screen",
    "muster backup muster-backup.tar",
    "muster restore muster-backup.tar",
    "muster image list",
    "muster image pull rocky9",
    "muster image remove rocky8",
    "muster image ramdisk",
    "muster ipxe list",
    "muster ipxe add snponly.efi ./snponly.efi",
    "muster ipxe remove snponly.efi",
    "muster ipxe rebuild",
    "muster completions bash > /etc/bash_completion.d/muster",
    "muster manual /usr/local/share/man",
];
const FIRST_STEPS: [&str; 5] = [
    "muster init",
    "muster machine import lab.csv",
    "muster install node1 --follow",
    "muster machine list",
    "muster explain node1",
];

/// `path` is how it is called, such as `muster machine`.
pub(super) fn add_to(command: Command, path: &str) -> Command {
    let calls =
        |path: String| EXAMPLES.iter().copied().filter(move |it| format!("{it} ").starts_with(&format!("{path} ")));
    let examples = match command.is_subcommand_required_set() {
        _ if !path.contains(' ') => FIRST_STEPS.to_vec(),
        true => command.get_subcommands().filter_map(|it| calls(format!("{path} {}", it.get_name())).next()).collect(),
        false => calls(path.to_owned()).collect(),
    };
    let notes = command.get_after_help().map(|notes| format!("{notes}\n\n")).unwrap_or_default();
    let command = command.after_help(format!("{notes}Examples:\n  {}", examples.join("\n  ")));
    command.mut_subcommands(|subcommand| {
        let path = format!("{path} {}", subcommand.get_name());
        add_to(subcommand, &path)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::arguments;

    fn examples_below(command: &Command) -> Vec<String> {
        let help = command.get_after_help().unwrap().to_string();
        let own = Vec::from_iter(help.lines().filter_map(|line| line.strip_prefix("  muster")).map(str::to_owned));
        assert!(!own.is_empty(), "{} has no example", command.get_name());
        own.into_iter().chain(command.get_subcommands().flat_map(examples_below)).collect()
    }

    #[test]
    fn every_command_has_examples_and_takes_them() {
        for example in examples_below(&arguments::command()) {
            let words = shlex::split(&format!("muster{}", example.split(" > ").next().unwrap())).unwrap();
            let matches =
                arguments::command().try_get_matches_from(words).unwrap_or_else(|error| panic!("{example}: {error}"));
            <arguments::Arguments as clap::FromArgMatches>::from_arg_matches(&matches).unwrap();
        }
    }
}
