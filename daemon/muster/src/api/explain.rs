//! A machine's last boot as one story, from what the servers saw and what the store holds.

use axum::{
    Json,
    extract::{Path, State},
};
use jiff::Timestamp;
use muster_core::schema::Time;
use muster_core::{
    dhcp::ClientId,
    discovery::Discovered,
    lifecycle::{self, Record},
    mac::MacAddr,
    name::MachineName,
    trail::{Cause, Entry, Finding, diagnose},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ApiError, MachineView, NetworksView};
use crate::{
    app::App,
    config::{DhcpMode, ImageFiles, Machine},
    power,
    store::events::{self, Event, Source},
    tracker::declared,
    witness::Protocol,
};

const STRANGERS_NAMED: usize = 5;
/// The events that mark a netboot. Its steps say the same in more detail.
const NETBOOT_STAGES: [&str; 3] = ["firmware-boot", "netboot", "boot-disk"];

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    /// `None` for a MAC that is neither declared nor discovered, as is `state`.
    pub name: Option<MachineName>,
    pub mac: Vec<MacAddr>,
    pub state: Option<lifecycle::State>,
    /// Packets from before this are forgotten.
    #[schemars(with = "Time")]
    pub listening_since: Timestamp,
    pub timeline: Vec<Moment>,
    #[serde(flatten)]
    pub finding: Finding,
    /// What else is amiss on the networks, what its BMC has said, and whether it waits for its cluster.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Moment {
    #[schemars(with = "Time")]
    pub time: Timestamp,
    /// `DHCP`, `TFTP`, `HTTP`, `event`, or `muster` for a decision.
    pub via: String,
    pub times: u32,
    pub summary: String,
}

pub(super) async fn explain(State(app): State<App>, Path(who): Path<String>) -> Result<Json<Explanation>, ApiError> {
    let asked = who.parse::<MacAddr>().ok();
    let machine = app.machine_by_name_or_mac(&who);
    let discovered = app.discovery.find(&who).await.filter(|_| machine.is_none());
    let mac: Vec<MacAddr> = match (&machine, &discovered) {
        (Some(machine), _) => machine.nics.iter().map(|nic| nic.mac).collect(),
        (None, Some(discovered)) => discovered.macs(),
        (None, None) => vec![asked.ok_or_else(|| ApiError::no_such_machine(&app, &who))?],
    };
    let boot = last_boot(mac.iter().map(|mac| app.witness.trail(&ClientId::Mac(*mac))).collect());
    let mut finding = diagnose(&boot, machine.as_deref().is_none_or(has_initrd));
    let mut timeline: Vec<Moment> = boot.iter().map(Moment::of_step).collect();
    let record = machine.as_ref().map(|machine| app.tracker.record(&machine.name));
    if let Some((machine, record)) = machine.as_ref().zip(record.as_ref()) {
        let name = machine.name.clone();
        let events = of_boot(app.store.run(move |db| events::latest(db, &name)).await?, &boot);
        let is_forgotten = Entry::last_progress(&boot).is_none() && events.iter().any(is_netboot);
        finding = match finding.cause {
            _ if record.awaits_its_bmc() => by_status(Cause::NotStarted, "its BMC has not started it", machine, record),
            _ if has_outrun(&events, &boot) => {
                by_status(Cause::Reported, "it has booted and reported", machine, record)
            }
            _ if is_forgotten => {
                by_status(Cause::StepsLost, "the steps of its last netboot went when muster restarted", machine, record)
            }
            Cause::SentToDisk if record.state == lifecycle::State::Rebooting => {
                Finding { why: record.status(&declared(machine)), ..finding }
            }
            Cause::SentToDisk => by_status(Cause::SentToDisk, &finding.stopped, machine, record),
            _ => finding,
        };
        timeline.extend(events.iter().map(Moment::of_event));
        timeline.sort_by_key(|moment| moment.time);
    }
    let last_step = Entry::last_progress(&boot).map(|entry| entry.at);
    if let Some(discovered) = discovered.as_ref().filter(|discovered| Some(discovered.last_heard()) >= last_step) {
        let summary = "its ramdisk was last heard from".to_owned();
        timeline.push(Moment { time: discovered.last_heard(), via: "event".to_owned(), times: 1, summary });
        timeline.sort_by_key(|moment| moment.time);
        finding = Finding {
            cause: Cause::Reported,
            stopped: "it has booted the ramdisk and reported".to_owned(),
            why: MachineView::of_discovered(&app, discovered).status,
            next: format!("see what it has in `muster machine show {}`", discovered.name()),
        };
    }
    let unwanted = machine.iter().zip(&record).filter(|(machine, record)| record.wants_berth(&declared(machine)));
    let unwanted =
        unwanted.map(|(it, record)| format!("a netboot would send it to its disk: {}", record.status(&declared(it))));
    let of_power = machine.iter().flat_map(|it| power_notes(&app, it, last_step));
    let notes = unwanted.chain(of_power).chain(notes(&app, finding.cause)).collect();
    Ok(Json(Explanation {
        name: machine.map(|machine| machine.name.clone()).or(discovered.as_ref().map(Discovered::name)),
        mac,
        state: record.map(|record| record.state).or(discovered.map(|_| lifecycle::State::Discovered)),
        listening_since: app.tracker.clock().listening_since,
        timeline,
        notes,
        finding,
    }))
}

fn has_initrd(machine: &Machine) -> bool {
    let files = machine.profile.as_ref().map(|profile| &profile.image.files);
    !matches!(files, Some(ImageFiles::Kernel { initrds, .. }) if initrds.is_empty())
}

/// The trail of the card that netbooted last, with what the other cards did since it began.
fn last_boot(trails: Vec<Vec<Entry>>) -> Vec<Entry> {
    let progress = |trail: &Vec<Entry>| Entry::last_progress(trail).map(|entry| entry.at);
    let began = trails.iter().max_by_key(|trail| progress(trail)).and_then(|trail| Some(trail.first()?.at));
    let mut boot: Vec<Entry> = trails.into_iter().flatten().filter(|entry| Some(entry.at) >= began).collect();
    boot.sort_by_key(|entry| entry.at);
    boot
}

fn is_netboot(event: &Event) -> bool {
    event.source == Source::Muster && NETBOOT_STAGES.contains(&event.stage.as_str())
}

fn of_boot(mut events: Vec<Event>, boot: &[Entry]) -> Vec<Event> {
    match Entry::last_progress(boot).and(boot.first()) {
        Some(first) => events.retain(|event| event.time >= first.at && !is_netboot(event)),
        None => drop(events.drain(..events.iter().rposition(is_netboot).unwrap_or(0))),
    }
    events
}

/// Whether the machine has been heard from since the last step of its netboot.
fn has_outrun(events: &[Event], boot: &[Entry]) -> bool {
    let last_step = Entry::last_progress(boot).map(|entry| entry.at);
    let is_from_machine = |event: &&Event| event.source == Source::Machine || event.stage == "installed";
    events.iter().rfind(is_from_machine).is_some_and(|event| Some(event.time) >= last_step)
}

fn by_status(cause: Cause, stopped: &str, machine: &Machine, record: &Record) -> Finding {
    let name = &machine.name;
    Finding {
        cause,
        stopped: stopped.to_owned(),
        why: record.status(&declared(machine)),
        next: match &record.failure {
            Some(failure) => format!("see its log in `muster machine show {name}`, then run `{}`", failure.resume),
            None => format!("follow it with `muster events {name} -f`"),
        },
    }
}

fn power_notes(app: &App, machine: &Machine, last_step: Option<Timestamp>) -> Vec<String> {
    let status = power::status(app, &machine.name);
    let since_then = status.reading.filter(|(_, at)| Some(*at) > last_step);
    let reading = since_then.map(|(reading, at)| format!("at {at:.0} its BMC gave its power as {reading}"));
    reading.into_iter().chain(status.fault.map(|fault| format!("its BMC fails: {fault}"))).collect()
}

fn notes(app: &App, cause: Cause) -> Vec<String> {
    let view = NetworksView::of(app);
    let has_booted = matches!(cause, Cause::Reported | Cause::SentToDisk);
    let mut notes = if has_booted { Vec::new() } else { view.problems };
    if matches!(cause, Cause::NeverSeen | Cause::NotNetbooting) {
        notes.extend(view.networks.iter().filter(|network| network.dhcp == DhcpMode::Off).map(|network| {
            format!("DHCP is off on network {}; its server needs the lines of `muster dhcp-config`", network.name)
        }));
        let strangers: Vec<_> =
            app.witness.netbooting_strangers(STRANGERS_NAMED).iter().map(ToString::to_string).collect();
        if !strangers.is_empty() {
            notes.push(format!("undeclared MACs that tried to netboot, the latest first: {}", strangers.join(", ")));
        }
        if let Some(count @ 1..) = view.malformed.get(&Protocol::Dhcp) {
            notes.push(format!("malformed DHCP requests that were dropped: {count}"));
        }
    }
    if !has_booted && cause != Cause::OtherServer {
        notes.extend(view.other_dhcp_servers.iter().rev().take(3).map(ToString::to_string));
    }
    notes
}

impl Moment {
    fn of_step(Entry { at, times, step }: &Entry) -> Self {
        Self { time: *at, via: step.protocol().to_owned(), times: *times, summary: step.to_string() }
    }

    fn of_event(event: &Event) -> Self {
        let via = if event.source == Source::Machine { "event" } else { "muster" };
        Self { time: event.time, via: via.to_owned(), times: 1, summary: event.summary.clone() }
    }
}
