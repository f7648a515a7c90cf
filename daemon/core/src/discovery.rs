//! Machines that have netbooted without being declared.
//!
//! Anyone on the network can make one up, so their number and size are bounded, and they stay apart
//! from the lifecycle: nothing here can lead to an order.

use std::{collections::BTreeMap, net::Ipv4Addr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    facts::{Contents, Facts},
    lifecycle::{Clock, RamdiskBoot, Refusal, Report, Stage},
    mac::MacAddr,
    name::MachineName,
    secret::Secret,
};

pub const MOST_DISCOVERED: usize = 1024;
/// As JSON.
const MOST_FACT_BYTES: usize = 32 << 10;
/// Of each, where the facts are too large.
const DISKS_AND_NICS_KEPT: usize = 64;

/// The JSON of this type is a stored format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Discovered {
    /// The one that it first netbooted from, which names it.
    pub card: MacAddr,
    pub token: Secret,
    pub since: Timestamp,
    /// Where it was last heard from.
    pub address: Ipv4Addr,
    pub boot: Option<RamdiskBoot>,
    /// Until these come, it is only a MAC that fetched a script, and is not shown.
    pub facts: Option<Facts>,
}

impl Discovered {
    pub fn name(&self) -> MachineName {
        MachineName::of_card(self.card)
    }

    /// [`Self::card`] comes first.
    pub fn macs(&self) -> Vec<MacAddr> {
        let mut macs = vec![self.card];
        for mac in self.facts.iter().flat_map(Facts::macs) {
            if !macs.contains(&mac) {
                macs.push(mac);
            }
        }
        macs
    }

    /// Tells whether it has changed by more than a sign of life.
    pub fn hear(&mut self, report: &Report, now: Timestamp) -> Result<bool, Refusal> {
        if report.stage == Stage::InstallStart {
            return Err(Refusal::NoSuchOrder);
        }
        let announces_itself = matches!(report.stage, Stage::EphemeralBoot | Stage::SshReady);
        self.boot.take_if(|boot| announces_itself && boot.id != report.boot_id);
        let boot = self.boot.get_or_insert_with(|| RamdiskBoot::new(report, now));
        if boot.id != report.boot_id {
            return Ok(false);
        }
        boot.hear(report, now);
        self.address = report.peer;
        if let Some(facts) = report.facts.as_ref().filter(|_| report.stage == Stage::SshReady) {
            self.facts = Some(abridged(facts.clone()));
        }
        // It is shown then, or nobody would learn why it never told its facts.
        if report.stage == Stage::Failed {
            self.facts.get_or_insert_default();
        }
        Ok(announces_itself || report.stage == Stage::Failed)
    }

    pub fn last_heard(&self) -> Timestamp {
        self.boot.as_ref().map_or(self.since, |boot| boot.heard)
    }

    pub fn status(&self, clock: Clock) -> String {
        let has_data = self.facts.iter().flat_map(|facts| &facts.disks).any(|disk| disk.contents != Contents::Blank);
        if let Some(problem) = self.boot.as_ref().and_then(|boot| boot.problem.as_ref()) {
            return format!("it is not declared, and its ramdisk has failed: {problem}");
        }
        let place = match &self.boot {
            Some(boot) if boot.is_alive(clock) && has_data => "waits in the ramdisk, and its disks hold data",
            Some(boot) if boot.is_alive(clock) => "waits in the ramdisk",
            _ => "has gone silent",
        };
        format!("it is not declared, and {place}; `muster machine add NAME --mac {}` adopts it", self.card)
    }
}

fn abridged(mut facts: Facts) -> Facts {
    let fits = |facts: &Facts| serde_json::to_vec(facts).is_ok_and(|json| json.len() <= MOST_FACT_BYTES);
    if !fits(&facts) {
        facts.disks.iter_mut().for_each(|disk| disk.links.clear());
    }
    if !fits(&facts) {
        facts.disks.truncate(DISKS_AND_NICS_KEPT);
        facts.nics.truncate(DISKS_AND_NICS_KEPT);
    }
    if fits(&facts) { facts } else { Facts::default() }
}

#[derive(Debug, Default)]
pub struct Discoveries(BTreeMap<MacAddr, Discovered>);

impl Discoveries {
    pub fn new(stored: Vec<Discovered>) -> Self {
        Self(stored.into_iter().map(|machine| (machine.card, machine)).collect())
    }

    pub fn all(&self) -> impl Iterator<Item = &Discovered> {
        self.0.values()
    }

    /// Those that have told what they are.
    pub fn reported(&self) -> impl Iterator<Item = &Discovered> {
        self.all().filter(|machine| machine.facts.is_some())
    }

    /// By any of its cards. Some BMCs show every host the same MAC, which therefore names none.
    pub fn find(&self, mac: MacAddr) -> Option<&Discovered> {
        self.0.get(&mac).filter(|machine| machine.facts.is_some()).or_else(|| {
            let mut owners = self.reported().filter(|machine| machine.macs().contains(&mac));
            owners.next().filter(|_| owners.next().is_none())
        })
    }

    /// The machine whose loader asks from `card`, whether or not it has reported.
    pub fn booting(&self, card: MacAddr) -> Option<&Discovered> {
        self.find(card).or(self.0.get(&card))
    }

    pub fn with_token(&mut self, card: MacAddr, offered: &str) -> Option<&mut Discovered> {
        self.0.get_mut(&card).filter(|machine| machine.token.matches(offered))
    }

    /// Returns the one that had to make room. What has never reported goes first, and of that the
    /// address's own, so that one address cannot push out others however many MACs it names.
    pub fn admit(&mut self, new: Discovered) -> Option<MacAddr> {
        let is_superseded = |old: &Discovered| old.facts.is_none() && old.address == new.address;
        let least = self.all().min_by_key(|old| (!is_superseded(old), old.facts.is_some(), old.last_heard()));
        let dropped = least.filter(|old| is_superseded(old) || self.0.len() >= MOST_DISCOVERED).map(|old| old.card);
        if let Some(card) = dropped {
            self.0.remove(&card);
        }
        self.0.insert(new.card, new);
        dropped
    }

    pub fn forget(&mut self, card: MacAddr) {
        self.0.remove(&card);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn mac(number: u16) -> MacAddr {
        let [high, low] = number.to_be_bytes();
        MacAddr::new([0x52, 0x54, 0, 0, high, low])
    }

    fn booting(number: u16, address: u32) -> Discovered {
        let since = Timestamp::from_second(number.into()).unwrap();
        let token = Secret::new(number.to_string());
        Discovered { card: mac(number), token, since, address: address.into(), boot: None, facts: None }
    }

    fn reported(number: u16, facts: Value) -> Discovered {
        let mut machine = booting(number, number.into());
        let event = json!({"stage": "ssh-ready", "boot_id": "b", "facts": facts});
        let report = Report::read(event.as_object().unwrap(), machine.address, Ipv4Addr::LOCALHOST).unwrap();
        assert_eq!(machine.hear(&report, machine.since), Ok(true));
        machine
    }

    #[test]
    fn a_ramdisk_that_fails_before_it_tells_its_facts_is_shown_with_the_cause() {
        let mut machine = booting(1, 1);
        let event = json!({"stage": "failed", "boot_id": "b", "detail": "no sshd"});
        let report = Report::read(event.as_object().unwrap(), machine.address, Ipv4Addr::LOCALHOST).unwrap();
        let clock = Clock { now: machine.since, listening_since: machine.since };
        machine.hear(&report, clock.now).unwrap();
        let all = Discoveries::new(vec![machine]);
        assert!(all.reported().next().unwrap().status(clock).ends_with("has failed: no sshd"));
    }

    #[test]
    fn a_flood_of_macs_is_bounded_and_pushes_out_no_machine_that_has_reported() {
        let mut all = Discoveries::new(vec![reported(1, json!({}))]);
        (2..100).for_each(|number| _ = all.admit(booting(number, 7)));
        assert_eq!(all.all().count(), 2);
        (100..3000).for_each(|number| _ = all.admit(booting(number, number.into())));
        assert_eq!((all.all().count(), all.find(mac(1)).is_some()), (MOST_DISCOVERED, true));
        (3000..5000).for_each(|number| _ = all.admit(reported(number, json!({}))));
        assert_eq!((all.all().count(), all.find(mac(4999)).is_some()), (MOST_DISCOVERED, true));
    }

    #[test]
    fn any_card_finds_its_machine_unless_several_machines_show_it() {
        let cards = |own| json!({"nics": [{"mac": mac(own)}, {"mac": mac(99)}, {"mac": "00:00:00:00:00:00"}]});
        let all = Discoveries::new(vec![reported(1, cards(11)), reported(2, cards(12)), booting(11, 11)]);
        assert_eq!(all.booting(mac(11)).unwrap().macs(), [mac(1), mac(11), mac(99)]);
        assert_eq!(all.find(mac(99)), None);
    }

    #[test]
    fn facts_are_cut_down_to_size() {
        let disks = vec![json!({"path": "/dev/sda", "links": ["x".repeat(999)]}); 200];
        let facts = reported(1, json!({"serial": "S", "disks": disks})).facts.unwrap();
        assert_eq!((facts.serial.as_str(), facts.disks.len()), ("S", DISKS_AND_NICS_KEPT));
        assert_eq!(reported(1, json!({"serial": "x".repeat(99_999)})).facts, Some(Facts::default()));
    }
}
