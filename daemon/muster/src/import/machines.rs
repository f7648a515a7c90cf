//! Declaring a file's machines, all in one new file of `machines.d`, so that no crash leaves a part of them.

use std::{
    collections::{BTreeSet, HashMap},
    net::Ipv4Addr,
    sync::Arc,
};

use muster_core::{lifecycle::Input, mac::MacAddr, name::MachineName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ImportError, dhcpd, dnsmasq,
    entry::Entry,
    findings::{Findings, Place},
    sheet,
};
use crate::{
    app::App,
    config::{Config, Machine, encoding},
    roster::{self, Addition, RosterError},
    tracker::Batch,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum SourceFormat {
    /// A spreadsheet with a header
    Csv,
    /// dhcp-host lines, or a dhcp-hostsfile
    Dnsmasq,
    /// The host blocks of dhcpd.conf
    Dhcpd,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Import {
    /// The whole file.
    pub text: String,
    /// Left out, it is told from the text.
    pub format: Option<SourceFormat>,
    /// For new machines that name none.
    pub profile: Option<String>,
    /// The `[bmc.NAME]` with the login for the file's BMC addresses, which are read only with it.
    pub bmc: Option<String>,
    #[serde(default)]
    pub ignore_columns: Vec<String>,
    /// They run a system already, unless their row says otherwise.
    #[serde(default)]
    pub installed: bool,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Imported {
    pub format: SourceFormat,
    pub dry_run: bool,
    pub machines: Vec<ImportedMachine>,
    /// What is left out, or taken in a way that may not be meant.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ImportedMachine {
    pub name: MachineName,
    pub mac: Vec<MacAddr>,
    /// Reserved.
    pub ip: Vec<Ipv4Addr>,
    pub profile: Option<String>,
    /// Otherwise it was declared already.
    pub added: bool,
    /// By this import.
    pub marked_installed: bool,
}

pub(super) fn read(import: &Import, findings: &mut Findings) -> (SourceFormat, Vec<Entry>) {
    let text = &encoding::decode(import.text.as_bytes()).text;
    let format = import.format.unwrap_or_else(|| match text {
        _ if dnsmasq::is_configuration(text) => SourceFormat::Dnsmasq,
        // A title may read like a block, and a comment like a header.
        _ if dhcpd::is_configuration(text) && (text.contains("hardware ethernet") || !sheet::has_header(text)) => {
            SourceFormat::Dhcpd
        }
        _ => SourceFormat::Csv,
    });
    let entries = match format {
        SourceFormat::Csv => sheet::read(text, &import.ignore_columns, import.bmc.is_some(), findings),
        SourceFormat::Dnsmasq => dnsmasq::read(text, findings),
        SourceFormat::Dhcpd => dhcpd::read(text, findings),
    };
    if format != SourceFormat::Csv && (import.bmc.is_some() || !import.ignore_columns.is_empty()) {
        findings.fault(Place::File, "`--bmc` and `--ignore-column` are for spreadsheets; leave them out");
    }
    (format, entries)
}

/// Run it in a task of its own, so that it is not left half done.
pub async fn import_machines(app: App, import: Import) -> Result<Imported, ImportError> {
    let _turn = app.reconfiguring.lock().await;
    let (running, mut findings) = (app.config(), Findings::default());
    let (format, entries) = tokio::task::block_in_place(|| read(&import, &mut findings));
    if entries.is_empty() && !findings.has_faults() {
        findings.fault(Place::File, "the file has no machine; if it includes other files, import those");
    }
    note_other_domains(&running, &entries, &mut findings);
    note_far_addresses(&app, &entries, &mut findings);
    let (known, new) = sort_out(&running, entries, &mut findings);
    let addition = check(&app, &import, &new, &mut findings)?;

    let added = new.iter().zip(addition.iter().flat_map(|addition| &addition.machines));
    let mut marking = Batch::default();
    let mut machines = Vec::new();
    for (entry, machine) in added.chain(known.iter().map(|(entry, machine)| (entry, machine))) {
        let (record, added) = (app.tracker.record(&machine.name), !running.machines.contains_key(&machine.name));
        let ip = Vec::from_iter(machine.nics.iter().filter_map(|nic| nic.ip));
        let marked_installed = entry.details.is_installed.unwrap_or(import.installed) && record.install.is_none();
        if marked_installed && record.order.is_some() {
            findings
                .fault(entry.place, format!("{0} has an order to install; run `muster cancel {0}` first", entry.name));
        } else if marked_installed {
            marking = marking.with(machine, Input::MarkInstalled(ip.first().copied()));
        }
        if import.installed && !marked_installed && record.install.is_none() {
            findings.note(entry.place, format!("{} is not marked as installed, as its row says no", entry.name));
        }
        let profile = machine.profile.as_ref().and_then(|profile| Some(profile.name.as_ref()?.to_string()));
        if !added && import.profile.is_some() && machine.profile.is_none() {
            let mend = format!("give them `profile` in {}, and reload", machine.file.display());
            findings
                .note(Place::File, format!("`--profile` does not change machines that are declared already; {mend}"));
        }
        note_leases_in_the_way(&app, entry, &mut findings);
        let mac = machine.nics.iter().map(|nic| nic.mac).collect();
        machines.push((
            entry.place,
            ImportedMachine { name: entry.name.clone(), mac, ip, profile, added, marked_installed },
        ));
    }
    machines.sort_by_key(|(place, _)| *place);
    let machines = Vec::from_iter(machines.into_iter().map(|(_, machine)| machine));
    let will_netboot = |it: &&ImportedMachine| {
        it.profile.is_some() && !it.marked_installed && app.tracker.record(&it.name).install.is_none()
    };
    if let count @ 1.. = machines.iter().filter(will_netboot).count() {
        let mend = "mark those that run a system, by `--installed` or by yes in a column `installed`";
        findings.note(Place::File, format!("machines that get their installer when they netboot: {count}; {mend}"));
    }
    let notes = findings.conclude()?;

    if !import.dry_run {
        let unmarking = addition.iter().flat_map(|addition| &addition.machines);
        let unmarking = unmarking.filter(|machine| app.tracker.record(&machine.name).install.is_none());
        let unmarking = unmarking.fold(Batch::default(), |batch, machine| batch.with(machine, Input::ForgetSystem));
        // First, since an installer could be booted from the moment that a machine is declared.
        app.tracker.apply_together(marking).await.map_err(RosterError::from)?;
        if let Some(addition) = addition {
            let made = addition.make(&app).await;
            if matches!(made, Err(RosterError::File { .. })) {
                let _ = app.tracker.apply_together(unmarking).await;
            }
            made?;
        }
    }
    Ok(Imported { format, dry_run: import.dry_run, machines, notes })
}

fn note_other_domains(config: &Config, entries: &[Entry], findings: &mut Findings) {
    let own = config.server.domain.as_ref().map(|domain| domain.as_str());
    let others: BTreeSet<_> =
        entries.iter().filter_map(|it| it.domain.as_deref()).filter(|it| Some(*it) != own).collect();
    for domain in others {
        findings.note(Place::File, format!("the domain {domain} is taken off the names, and is not `server.domain`"));
    }
}

/// Only a network that hands out addresses would refuse them, and while a lab moves in, none does yet.
fn note_far_addresses(app: &App, entries: &[Entry], findings: &mut Findings) {
    let addresses =
        entries.iter().flat_map(|entry| entry.cards.iter().filter_map(|card| Some((entry.place, card.ip?))));
    for (place, ip) in addresses.filter(|(_, ip)| app.network_of(*ip).is_none()) {
        findings.note(place, format!("{ip} lies in none of muster's networks; declare its network before DHCP is on"));
    }
}

fn note_leases_in_the_way(app: &App, entry: &Entry, findings: &mut Findings) {
    for (mac, ip) in entry.cards.iter().filter_map(|card| Some((card.mac, card.ip?))) {
        if let Some(other) = app.book.occupant(ip).map(|it| it.client).filter(|client| client.mac() != Some(mac)) {
            findings.note(entry.place, format!("{other} has {ip} now, and will be moved"));
        }
        if let Some(held) = app.book.held_by(mac).into_iter().find(|held| *held != ip) {
            findings.note(entry.place, format!("{mac} has {held} now, and will be moved to {ip}"));
        }
    }
}

type Known = Vec<(Entry, Arc<Machine>)>;

/// Those that are declared as the file has them, and the new ones.
fn sort_out(running: &Config, entries: Vec<Entry>, findings: &mut Findings) -> (Known, Vec<Entry>) {
    let owner = |machine: &Machine| format!("{}, which is declared in {}", machine.name, machine.file.display());
    let mut owners: HashMap<String, String> = HashMap::new();
    for machine in running.machines.values() {
        let marks = machine.nics.iter().flat_map(|nic| marks(nic.mac, nic.ip));
        owners.extend(marks.map(|mark| (mark, owner(machine))));
    }
    let (mut known, mut new, mut by_name) = (Known::new(), Vec::new(), HashMap::<MachineName, Entry>::new());
    for entry in entries {
        let (place, name) = (entry.place, &entry.name);
        if let Some(first) = by_name.get(name) {
            match (&first.cards, &first.details) == (&entry.cards, &entry.details) {
                true => findings.note(place, format!("left out, as it repeats {}", first.place)),
                false => findings.fault(
                    place,
                    format!(
                        "the name {name} is in {} too; rename one, or put a second card in columns mac2 and ip2",
                        first.place
                    ),
                ),
            }
            continue;
        }
        by_name.insert(name.clone(), entry.clone());
        if let Some(machine) = running.machines.get(name) {
            match entry.difference(machine) {
                Some(other) => findings.fault(
                    place,
                    format!("{}, has {other}; correct one of the two, or remove that machine", owner(machine)),
                ),
                None => known.push((entry, machine.clone())),
            }
            continue;
        }
        let mut is_free = true;
        for mark in entry.cards.iter().flat_map(|card| marks(card.mac, card.ip)) {
            if let Some(other) = owners.get(&mark) {
                findings.fault(place, format!("{mark} is also that of {other}; correct one of the two"));
                is_free = false;
            }
            owners.entry(mark).or_insert_with(|| format!("{name} in {place}"));
        }
        new.extend(is_free.then_some(entry));
    }
    (known, new)
}

/// What no two cards may share.
fn marks(mac: MacAddr, ip: Option<Ipv4Addr>) -> impl Iterator<Item = String> {
    [format!("the MAC {mac}")].into_iter().chain(ip.map(|ip| format!("the address {ip}")))
}

/// `None` where there is nothing to add, or `findings` has why it cannot be.
fn check(app: &App, import: &Import, new: &[Entry], findings: &mut Findings) -> Result<Option<Addition>, RosterError> {
    if new.is_empty() {
        return Ok(None);
    }
    let (mut text, mut places) = (String::new(), Vec::new());
    for entry in new {
        let table = entry.to_toml(import.profile.as_deref(), import.bmc.as_deref()) + "\n";
        places.extend(table.lines().map(|_| entry.place));
        text += &table;
    }
    let path = roster::unused_file(&app.config(), "_imported");
    let names = Vec::from_iter(new.iter().map(|entry| entry.name.clone()));
    match Addition::check(app, path.clone(), text, &names) {
        Ok(addition) => return Ok(Some(addition)),
        Err(RosterError::Invalid(problems)) => blame_lines(problems.by_line(&path), &places, findings),
        Err(RosterError::Mismatch(mismatch)) => {
            let place = new.iter().find(|entry| Some(&entry.name) == mismatch.machine()).map(|entry| entry.place);
            findings.fault(place.unwrap_or(Place::File), mismatch);
        }
        Err(other) => return Err(other),
    }
    Ok(None)
}

/// `places` has the origin of each line.
fn blame_lines(problems: impl Iterator<Item = (Option<usize>, String)>, places: &[Place], findings: &mut Findings) {
    for (line, problem) in problems {
        findings.fault(line.and_then(|line| places.get(line - 1).copied()).unwrap_or(Place::File), problem);
    }
}
